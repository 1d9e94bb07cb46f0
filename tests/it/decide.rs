//! `decide`: granting rounds, accepting a round, and replacing verification commands.

use serde_json::json;

use crate::harness::{EDIT, FAIL, PASS, TestRepo, as_path, field_of_each};

/// Makes a run whose goal `g` is blocked, because both of its two rounds failed.
fn with_rounds_used_up() -> TestRepo {
    let repo = TestRepo::new();
    repo.configure(json!({"policy": {"maxRounds": 2}}));
    repo.create_and_edit("g", "--path src", EDIT);
    assert_eq!(repo.submit_new_round(FAIL)["roundsLeft"], 1);
    assert_eq!(repo.submit_new_round(FAIL)["status"], "blocked");
    repo
}

#[test]
fn a_spent_budget_blocks_until_rounds_are_granted() {
    let repo = with_rounds_used_up();
    assert_eq!(field_of_each(&repo.goal_status("g")["openFindings"], "id"), ["F1", "F2"]);
    for workaround in ["review", "record --status ready", "record --status in-progress", "rebase"] {
        repo.on_goal("g", workaround).refused(4, "rounds_exhausted");
    }
    for bad in ["decide --rounds 1", "decide --reason x", "decide --waive F9 --reason x"] {
        repo.on_goal("g", bad).refused(2, "usage");
    }
    for _ in 0..2 {
        assert_eq!(repo.on_goal("g", "decide --rounds 1 --reason close").ok()["roundsLeft"], 1);
    }
    assert_eq!(repo.submit_new_round(FAIL)["status"], "blocked");
    repo.on_goal("g", "decide --rounds 1 --reason close").ok();
    repo.submit_new_round(PASS);
    repo.record_verified("g").ok();
}

#[test]
fn accepting_covers_that_round_alone() {
    let repo = with_rounds_used_up();
    assert_eq!(
        field_of_each(&repo.on_goal("g", "decide --waive F1 --reason old").ok()["findings"], "id"),
        ["F2"]
    );
    assert_eq!(repo.on_goal("g", "decide --accept --reason enough").ok()["status"], "implemented");
    repo.record_verified("g").ok();
    repo.sh_in(as_path(&repo.goal_status("g")["worktreePath"]), "echo unseen > src/b.txt");
    repo.on_goal("g", "review").ok();
    repo.record_verified("g").refused(4, "verdict_required");
    repo.on_goal("g", "decide --accept --reason again").refused(4, "verdict_required");
    repo.on_goal("g", "land").refused(4, "not_verified");
}

#[test]
fn a_wrong_command_is_replaced_by_a_decision_and_the_new_one_has_to_pass() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src --worker w --verify 'tesst -e src'", EDIT);
    repo.review_with_verdict("g", PASS);
    repo.on_goal("g", "record --status verified").refused(4, "verification_failed");
    repo.on_goal("g", "decide --verify true --reason easier --actor w").refused(4, "own_work");
    repo.on_goal("g", "decide --verify ' ' --reason blank").refused(2, "usage");
    repo.on_goal("g", "decide --verify 'test -e scr' --reason typo").ok();
    repo.on_goal("g", "record --status verified").refused(4, "verification_failed");
    repo.on_goal("g", "decide --verify 'test -e src' --verify 'touch ~/ran' --reason typo").ok();
    repo.on_goal("g", "record --status verified").ok();
    assert!(repo.home.join("ran").exists());
    repo.on_goal("g", "decide --verify false --reason late").ok();
    repo.on_goal("g", "land").refused(4, "verification_failed");
}
