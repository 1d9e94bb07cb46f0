//! Gates that make a goal wait for another.

use serde_json::json;

use super::{with_dependent_goal, with_goal_in_progress};
use crate::harness::{TestRepo, plan_goal};

#[test]
fn stale_dependency() {
    let repo = with_dependent_goal();
    let worktree = repo.start_and_approve("a");
    repo.start_and_approve("b");
    repo.sh_in(worktree, "echo rework > a");
    repo.approve("a");
    repo.on_goal("a", "land").ok();
    repo.on_goal("b", "land").refused(4, "stale_dependency");
    assert_eq!(repo.next_step("b").unwrap(), "rebase");
    repo.on_goal("b", "rebase").ok();
    assert_eq!(repo.approve("b")["changedPaths"], json!(["b"]));
    repo.on_goal("b", "land").ok();
    assert_eq!(repo.sh("cat a b"), "rework\nwork");
}

#[test]
fn dependency_unmet() {
    let repo = with_dependent_goal();
    repo.on_goal("b", "start").refused(4, "dependency_unmet");
    repo.start_and_approve("a");
    repo.on_goal("b", "start").ok();
}

#[test]
fn dependency_unlanded() {
    let repo = with_dependent_goal();
    repo.start_and_approve("a");
    repo.start_and_approve("b");
    repo.on_goal("b", "land").refused(4, "dependency_unlanded");
    assert_eq!(repo.wp("land --run r").ok()["landed"], json!(["a", "b"]));
}

#[test]
fn scope_overlap() {
    let (repo, _) = with_goal_in_progress(json!({}), json!({}));
    let create = "create --run other --goal b --brief ~/brief.md --path '*'";
    repo.wp(create).refused(4, "scope_overlap");
    repo.on_goal("a", "record --status failed --reason stuck").ok();
    repo.wp(create).refused(4, "scope_overlap");
    repo.on_goal("a", "record --status cancelled").ok();
    repo.wp(create).ok();
}

#[test]
fn checkout_busy() {
    let repo = TestRepo::new();
    repo.create_and_edit("done", "--path done", "echo work > done");
    repo.approve("done");
    repo.create_and_edit("a", "--path a --in-place", "echo work > a");
    repo.create("b", "--path b --in-place --no-start").ok();
    for (id, verb) in [("b", "start"), ("done", "land")] {
        repo.on_goal(id, verb).refused(4, "checkout_busy");
        assert_eq!(repo.next_step(id), None);
        assert_eq!(repo.closed_gates(id), ["checkout_busy"]);
    }
    repo.approve("a");
    repo.on_goal("b", "start").ok();
}

#[test]
fn max_parallel() {
    let repo = TestRepo::with_plan(
        json!({"maxParallel": 1}),
        &[plan_goal("a", json!({})), plan_goal("b", json!({}))],
    );
    assert_eq!(repo.wp("next --run r").ok()["ready"], json!(["a"]));
    repo.start_and_edit("a");
    repo.on_goal("b", "start").refused(4, "max_parallel");
    repo.on_goal("a", "record --status blocked --reason waiting").ok();
    repo.on_goal("b", "start").ok();
    repo.on_goal("a", "record --status in-progress").refused(4, "max_parallel");
}
