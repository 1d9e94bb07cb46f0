//! `status` tells a scheduler that has lost its context what to do.

use std::fs;

use serde_json::json;

use super::{finish, goal, next_step, planned, work};
use crate::harness::{FAIL, PASS, Sandbox, path, texts};

#[test]
fn the_screen_shows_each_wave_with_its_next_steps() {
    let goals =
        [goal("api", json!({"worker": "w"})), goal("db", json!({})), goal("ui", json!({"after": "api"}))];
    let sandbox = planned(json!({}), &goals);
    let worktree = work(&sandbox, "api");
    sandbox.freeze("api", FAIL);
    sandbox.on("api", "verdict").ok();
    sandbox.on("db", "record --status blocked --reason 'No password.' --owner ops --next 'Issue one.'").ok();
    let screen = sandbox.wp("status --run r --format text").text();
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
    let sandbox = planned(json!({}), &[goal("a", json!({}))]);
    sandbox.on("a", "record --status cancelled").ok();
    let refused = sandbox.wp("status --run r --require-complete");
    refused.refused(4, "incomplete");
    assert_eq!(refused.json()["incomplete"], json!(["no goal is verified"]));
    assert_eq!(
        sandbox.wp("status").ok()["runs"],
        json!([{"runId": "r", "complete": false, "counts": {"cancelled": 1}}])
    );
}

#[test]
fn a_conflict_with_the_target_leads_to_a_rebase() {
    let sandbox = planned(json!({}), &[goal("a", json!({}))]);
    finish(&sandbox, "a");
    sandbox.sh("echo other > other; git add other; git commit -qm other");
    assert_eq!(next_step(&sandbox, "a").unwrap(), "land");
    sandbox.sh("echo theirs > a; git add a; git commit -qm theirs");
    sandbox.on("a", "land").refused(4, "conflict");
    assert_eq!(next_step(&sandbox, "a").unwrap(), "rebase");
    sandbox.on("a", "rebase").ok();
    assert_eq!(next_step(&sandbox, "a").unwrap(), "review");
}

#[test]
fn a_merge_that_fails_its_tests_leads_to_a_rebase() {
    let sandbox = planned(json!({}), &[goal("a", json!({"verify": "test ! -e other"}))]);
    finish(&sandbox, "a");
    sandbox.sh("echo other > other; git add other; git commit -qm other");
    sandbox.on("a", "land").refused(4, "verification_failed");
    assert_eq!(next_step(&sandbox, "a").unwrap(), "rebase");
}

#[test]
fn a_deleted_worktree_and_run_directory_come_back() {
    let sandbox = planned(json!({}), &[goal("a", json!({}))]);
    let worktree = work(&sandbox, "a");
    sandbox.on("a", "review").ok();
    fs::remove_dir_all(worktree).unwrap();
    sandbox.sh("git clean -qfdx");
    assert_eq!(next_step(&sandbox, "a").unwrap(), "start");
    sandbox.on("a", "start").ok();
    assert_eq!(next_step(&sandbox, "a").unwrap(), "verdict");
}

#[test]
fn a_damaged_goal_hides_no_other() {
    let sandbox = planned(json!({}), &[goal("a", json!({})), goal("b", json!({}))]);
    let brief = path(&sandbox.status("a")["packageDir"]).join("brief.md");
    fs::remove_file(&brief).and_then(|()| fs::write(&brief, "Do anything.")).unwrap();
    assert_eq!(texts(&sandbox.wp("status --run r").ok()["goals"], "status"), ["tampered", "ready"]);
    assert_eq!(sandbox.wp("next --run r").ok()["ready"], json!(["b"]));
    assert_eq!(next_step(&sandbox, "a").unwrap(), "doctor --repair");
}

#[test]
fn a_verification_command_that_is_new_since_the_last_test_is_run() {
    let sandbox = Sandbox::new();
    let trust = |commands| {
        sandbox.configure(json!({"verify": commands}));
        sandbox.wp("init --trust").ok();
    };
    trust(vec!["true"]);
    sandbox.work("a", "--path a", "echo work > a");
    sandbox.freeze("a", PASS);
    sandbox.on("a", "verify").ok();
    trust(vec!["true", "false"]);
    sandbox.record("a").refused(4, "verification_failed");
}
