//! `record`: changing a goal's status. The gates that refuse a change are tested in `gates`.

use serde_json::json;

use crate::harness::{PASS, TestRepo, read};

#[test]
fn an_edit_after_the_review_needs_a_new_round_and_a_new_verdict() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.review_with_verdict("g", PASS);
    repo.sh_in(&worktree, "chmod +x src/b.txt");
    repo.record_verified("g").refused(4, "stale_review");
    repo.write("repo/.scratch/work-packages/r/g/rounds/2/verdict.md", PASS);
    assert_eq!(repo.on_goal("g", "review").ok()["round"], 2);
    repo.record_verified("g").refused(4, "verdict_required");
}

#[test]
fn halted_goals_keep_their_work() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo kept > src/b.txt");
    repo.on_goal("g", "record --status blocked").refused(2, "usage");
    repo.on_goal("g", "record --status blocked --reason key --owner bob --next 'issue one'").ok();
    assert_eq!(repo.goal_status("g")["halt"], json!({"reason": "key", "owner": "bob", "next": "issue one"}));
    repo.on_goal("g", "record --status ready").ok();
    repo.on_goal("g", "start").ok();
    repo.on_goal("g", "record --status failed --reason stuck").ok();
    repo.on_goal("g", "record --status ready").refused(4, "same_brief");
    repo.write("better.md", "# Do it another way\n");
    repo.on_goal("g", "record --status ready --brief ~/better.md").ok();
    repo.on_goal("g", "start").ok();
    assert_eq!(repo.goal_status("g")["retries"], 2);
    repo.on_goal("g", "record --status cancelled").ok();
    repo.on_goal("g", "clean").refused(4, "unlanded_work");
    assert_eq!(read(worktree.join("src/b.txt")), "kept\n");
}

#[test]
fn a_verification_command_that_is_new_since_the_last_test_is_run() {
    let repo = TestRepo::new();
    let trust = |commands| {
        repo.configure(json!({"verify": commands}));
        repo.wp("init --trust").ok();
    };
    trust(vec!["true"]);
    repo.create_and_edit("a", "--path a", "echo work > a");
    repo.review_with_verdict("a", PASS);
    repo.on_goal("a", "verify").ok();
    trust(vec!["true", "false"]);
    repo.record_verified("a").refused(4, "verification_failed");
}
