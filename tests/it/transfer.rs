//! `transfer`: giving a goal to another worker.

use serde_json::json;

use crate::harness::{TestRepo, as_path, field_of_each, plan_goal};

#[test]
fn a_stale_claim_keeps_its_scope_and_worktree_until_it_is_transferred() {
    let goals = [plan_goal("a", json!({"worker": "w1"})), plan_goal("b", json!({"paths": "a"}))];
    let repo = TestRepo::with_plan(json!({"staleAfter": "1ns"}), &goals);
    let worktree = repo.start_and_edit("a");
    assert_eq!(repo.goal_status("a")["stale"], true);
    assert_eq!(repo.next_step("a").unwrap(), "transfer --to NAME");
    repo.on_goal("b", "start").refused(4, "scope_overlap");
    for _ in 0..2 {
        assert_eq!(repo.on_goal("a", "transfer --to w2").ok()["worker"], "w2");
    }
    assert_eq!(field_of_each(&repo.logged_events("a"), "event"), ["created", "started", "transferred"]);
    assert_eq!(as_path(&repo.goal_status("a")["worktreePath"]), worktree);
    repo.on_goal("a", "review --actor w2").ok();
    repo.on_goal("a", "verdict --spec pass --quality pass --actor w1").refused(4, "own_work");
}
