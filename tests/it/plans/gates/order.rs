use serde_json::json;

use super::{pair, working};
use crate::{
    harness::Sandbox,
    plans::{finish, goal, next_step, planned, shut, work},
};

#[test]
fn stale_dependency() {
    let sandbox = pair();
    let worktree = finish(&sandbox, "a");
    finish(&sandbox, "b");
    sandbox.sh_in(worktree, "echo rework > a");
    sandbox.approve("a");
    sandbox.on("a", "land").ok();
    sandbox.on("b", "land").refused(4, "stale_dependency");
    assert_eq!(next_step(&sandbox, "b").unwrap(), "rebase");
    sandbox.on("b", "rebase").ok();
    assert_eq!(sandbox.approve("b")["changedPaths"], json!(["b"]));
    sandbox.on("b", "land").ok();
    assert_eq!(sandbox.sh("cat a b"), "rework\nwork");
}

#[test]
fn dependency_unmet() {
    let sandbox = pair();
    sandbox.on("b", "start").refused(4, "dependency_unmet");
    finish(&sandbox, "a");
    sandbox.on("b", "start").ok();
}

#[test]
fn dependency_unlanded() {
    let sandbox = pair();
    finish(&sandbox, "a");
    finish(&sandbox, "b");
    sandbox.on("b", "land").refused(4, "dependency_unlanded");
    assert_eq!(sandbox.wp("land --run r").ok()["landed"], json!(["a", "b"]));
}

#[test]
fn scope_overlap() {
    let (sandbox, _) = working(json!({}), json!({}));
    let create = "create --run other --goal b --brief ~/brief.md --path '*'";
    sandbox.wp(create).refused(4, "scope_overlap");
    sandbox.on("a", "record --status failed --reason stuck").ok();
    sandbox.wp(create).refused(4, "scope_overlap");
    sandbox.on("a", "record --status cancelled").ok();
    sandbox.wp(create).ok();
}

#[test]
fn checkout_busy() {
    let sandbox = Sandbox::new();
    sandbox.work("done", "--path done", "echo work > done");
    sandbox.approve("done");
    sandbox.work("a", "--path a --in-place", "echo work > a");
    sandbox.create("b", "--path b --in-place --no-start").ok();
    for (id, verb) in [("b", "start"), ("done", "land")] {
        sandbox.on(id, verb).refused(4, "checkout_busy");
        assert_eq!((next_step(&sandbox, id), shut(&sandbox, id)), (None, vec!["checkout_busy".into()]));
    }
    sandbox.approve("a");
    sandbox.on("b", "start").ok();
}

#[test]
fn max_parallel() {
    let sandbox = planned(json!({"maxParallel": 1}), &[goal("a", json!({})), goal("b", json!({}))]);
    assert_eq!(sandbox.wp("next --run r").ok()["ready"], json!(["a"]));
    work(&sandbox, "a");
    sandbox.on("b", "start").refused(4, "max_parallel");
    sandbox.on("a", "record --status blocked --reason waiting").ok();
    sandbox.on("b", "start").ok();
    sandbox.on("a", "record --status in-progress").refused(4, "max_parallel");
}
