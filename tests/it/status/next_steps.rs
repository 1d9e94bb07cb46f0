//! `status` tells a scheduler that remembers nothing what to do next.

use std::fs;

use serde_json::json;

use crate::harness::{FAIL, TestRepo, as_path, field_of_each, plan_goal};

#[test]
fn the_screen_shows_each_wave_with_its_next_steps() {
    let goals = [
        plan_goal("api", json!({"worker": "w"})),
        plan_goal("db", json!({})),
        plan_goal("ui", json!({"after": "api"})),
    ];
    let repo = TestRepo::with_plan(json!({}), &goals);
    let worktree = repo.start_and_edit("api");
    repo.review_with_verdict("api", FAIL);
    repo.on_goal("api", "verdict").ok();
    repo.on_goal("db", "record --status blocked --reason 'No password.' --owner ops --next 'Issue one.'")
        .ok();
    let screen = repo.wp("status --run r --format text").stdout_text();
    let expected = "\
Run r is not complete: 1 in-progress, 1 blocked, 1 ready

Wave 1
  api  in-progress  Write api.  (round 1, worker w)
       open         F1 BLOCKER src/a.txt:41 Wrong.
       worktree     WORKTREE
       next         work-package review --run r --goal api
  db   blocked      Write db.
       because      No password.
       owner        ops
       needs        Issue one.
       next         work-package record --run r --goal db --status ready

Wave 2
  ui   ready        Write ui.
       waits        ui waits for api (in-progress)
";
    assert_eq!(screen.replace(worktree.to_str().unwrap(), "WORKTREE"), expected);
}

#[test]
fn a_run_of_cancelled_goals_is_not_complete() {
    let repo = TestRepo::with_plan(json!({}), &[plan_goal("a", json!({}))]);
    repo.on_goal("a", "record --status cancelled").ok();
    let refused = repo.wp("status --run r --require-complete");
    refused.refused(4, "incomplete");
    assert_eq!(refused.json()["incomplete"], json!(["no goal is verified"]));
    assert_eq!(
        repo.wp("status").ok()["runs"],
        json!([{"runId": "r", "complete": false, "counts": {"cancelled": 1}}])
    );
}

#[test]
fn a_conflict_with_the_target_leads_to_a_rebase() {
    let repo = TestRepo::with_plan(json!({}), &[plan_goal("a", json!({}))]);
    repo.start_and_approve("a");
    repo.sh("echo other > other; git add other; git commit -qm other");
    assert_eq!(repo.next_step("a").unwrap(), "land");
    repo.sh("echo theirs > a; git add a; git commit -qm theirs");
    repo.on_goal("a", "land").refused(4, "conflict");
    assert_eq!(repo.next_step("a").unwrap(), "rebase");
    repo.on_goal("a", "rebase").ok();
    assert_eq!(repo.next_step("a").unwrap(), "review");
}

#[test]
fn a_merge_that_fails_its_tests_leads_to_a_rebase() {
    let repo = TestRepo::with_plan(json!({}), &[plan_goal("a", json!({"verify": "test ! -e other"}))]);
    repo.start_and_approve("a");
    repo.sh("echo other > other; git add other; git commit -qm other");
    repo.on_goal("a", "land").refused(4, "verification_failed");
    assert_eq!(repo.next_step("a").unwrap(), "rebase");
}

#[test]
fn a_deleted_worktree_and_run_directory_come_back() {
    let repo = TestRepo::with_plan(json!({}), &[plan_goal("a", json!({}))]);
    let worktree = repo.start_and_edit("a");
    repo.on_goal("a", "review").ok();
    fs::remove_dir_all(worktree).unwrap();
    repo.sh("git clean -qfdx");
    assert_eq!(repo.next_step("a").unwrap(), "start");
    repo.on_goal("a", "start").ok();
    assert_eq!(repo.next_step("a").unwrap(), "verdict");
}

#[test]
fn a_damaged_goal_hides_no_other() {
    let repo = TestRepo::with_plan(json!({}), &[plan_goal("a", json!({})), plan_goal("b", json!({}))]);
    let brief = as_path(&repo.goal_status("a")["packageDir"]).join("brief.md");
    fs::remove_file(&brief).and_then(|()| fs::write(&brief, "Do anything.")).unwrap();
    assert_eq!(field_of_each(&repo.wp("status --run r").ok()["goals"], "status"), ["tampered", "ready"]);
    assert_eq!(repo.wp("next --run r").ok()["ready"], json!(["b"]));
    assert_eq!(repo.next_step("a").unwrap(), "doctor --repair");
}
