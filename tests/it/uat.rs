//! `uat`: what the user found when trying the result.

use std::fs;

use crate::harness::{FAIL, TestRepo, as_str, field_of_each};

#[test]
fn a_fix_now_item_keeps_the_run_incomplete() {
    let repo = TestRepo::with_planned_goal();
    repo.start_and_approve("a");
    for _ in 0..2 {
        let items = repo.wp("uat --run r --fix-now 'The total is wrong.' --defer 'Add a dark theme.'").ok();
        assert_eq!(field_of_each(&items["items"], "id"), ["U1", "U2"]);
    }
    repo.wp("status --run r --require-complete").refused(4, "incomplete");
    assert!(repo.wp("status --run r --format text").stdout_text().contains("uat --run r --resolve U1"));
    repo.wp("uat --run r --defer U9").refused(2, "usage");
    repo.wp("uat --run r --resolve u1 --reason fixed").ok();
    repo.wp("status --run r --require-complete").ok();
}

#[test]
fn the_follow_up_plan_holds_the_deferred_items_alone() {
    let repo = TestRepo::with_planned_goal();
    repo.start_and_edit("a");
    repo.review_with_verdict("a", FAIL);
    repo.on_goal("a", "verdict").ok();
    repo.wp("uat --run r --fix-now Now. --followup").refused(4, "no_changes");
    repo.wp("uat --run r --defer 'Add a dark theme.' --path docs").ok();
    let written = repo.wp("uat --run r --defer 'Why is it slow?' --followup").ok();
    let plan = as_str(&written["followupPath"]);
    repo.wp(&format!("plan --run later --file '{plan}'")).ok();
    let goals = repo.wp("status --run later").ok()["goals"].take();
    assert_eq!(field_of_each(&goals, "title"), ["Add a dark theme.", "Why is it slow?"]);

    fs::write(plan, "edited").unwrap();
    repo.wp("uat --run r --followup").refused(2, "usage");
    assert_eq!(fs::read_to_string(plan).unwrap(), "edited");
}
