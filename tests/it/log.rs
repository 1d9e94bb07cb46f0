//! `log`: showing and checking the journal.

use std::fs;

use crate::harness::{FAIL, TestRepo, as_path, as_str};

#[test]
fn receipts_are_in_the_log_and_a_check_covers_earlier_rounds() {
    let repo = TestRepo::with_planned_goal();
    let worktree = repo.start_and_edit("a");
    repo.on_goal("a", "review --invocation host:1 --confidence 7").ok();
    let first = repo.review_with_verdict("a", FAIL);
    repo.on_goal("a", "verdict --invocation host:2 --confidence 8").ok();
    let shown = repo.on_goal("a", "log --format text").stdout_text();
    assert!(shown.contains("in host:1 with confidence 7"), "{shown}");
    assert!(shown.contains("in host:2 with confidence 8"), "{shown}");

    repo.sh_in(worktree, "echo more >> a");
    repo.approve("a");
    repo.wp("log --run r --check").ok();
    fs::remove_file(as_path(&first["patchPath"])).unwrap();
    let error = repo.wp("log --run r --check").refused(3, "tampered");
    assert!(as_str(&error["message"]).contains(as_str(&first["patchPath"])));
}
