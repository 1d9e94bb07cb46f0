use serde_json::json;

use super::working;
use crate::{
    harness::{FAIL, PASS, Sandbox},
    plans::import,
};

const APPROVE: &str = "verdict --spec pass --quality pass";

#[test]
fn actor_required() {
    let (sandbox, plan) =
        (Sandbox::new(), "{policy: {requireActor: true}, goals: [{id: a, objective: A, paths: a}]}");
    import(&sandbox, plan, "").refused(4, "actor_required");
    import(&sandbox, plan, "--actor lead").ok();
    sandbox.on("a", "start").refused(4, "actor_required");
    sandbox.wp("uat --run r --defer later").refused(4, "actor_required");
    sandbox.on("a", "start --actor lead").ok();
}

#[test]
fn unknown_actor() {
    let sandbox = Sandbox::new();
    import(
        &sandbox,
        "{policy: {actors: [lead, w]}, goals: [{id: a, objective: A, paths: a}]}",
        "--actor lead",
    )
    .ok();
    sandbox.on("a", "start").refused(4, "actor_required");
    sandbox.on("a", "start --actor stranger").refused(4, "unknown_actor");
    sandbox.on("a", "start --actor lead --worker stranger").refused(4, "unknown_actor");
    sandbox.on("a", "start --actor Lead --worker w").ok();
    sandbox.on("a", "transfer --actor lead --to stranger").refused(4, "unknown_actor");
}

#[test]
fn own_work() {
    let (sandbox, worktree) = working(json!({}), json!({"worker": "w"}));
    sandbox.on("a", "review --actor w").ok();
    let rulings = [
        APPROVE,
        "scope --add b --reason mine",
        "decide --rounds 1 --reason mine",
        "record --status verified --verification ok",
        "record --status ready --brief ~/brief.md",
        "land",
    ];
    for line in rulings {
        sandbox.on("a", &format!("{line} --actor W")).refused(4, "own_work");
        sandbox.wp_in(&worktree, line).refused(4, "own_work");
    }
    sandbox.wp_in(&worktree, &format!("{APPROVE} --actor other")).ok();
}

#[test]
fn already_claimed() {
    let (sandbox, _) = working(json!({}), json!({"worker": " w "}));
    assert_eq!(sandbox.status("a")["worker"], "w");
    sandbox.on("a", "start --worker other").refused(4, "already_claimed");
    sandbox.on("a", "heartbeat --actor other").refused(4, "already_claimed");
    sandbox.on("a", "transfer --to other").ok();
    sandbox.on("a", "heartbeat --actor other").ok();
}

#[test]
fn invocation_required() {
    let (sandbox, _) = working(json!({"requireInvocation": true}), json!({}));
    sandbox.on("a", "review").refused(4, "invocation_required");
    sandbox.on("a", "review --invocation host:1").ok();
    sandbox.on("a", APPROVE).refused(4, "invocation_required");
    sandbox.on("a", &format!("{APPROVE} --invocation host:2")).ok();
}

#[test]
fn invocation_reused() {
    let (sandbox, worktree) = working(json!({}), json!({}));
    sandbox.on("a", "review --invocation host:1").ok();
    sandbox.on("a", &format!("{APPROVE} --invocation host:1")).refused(4, "invocation_reused");
    sandbox.on("a", &format!("{APPROVE} --invocation host:2")).ok();
    sandbox.sh_in(worktree, "echo more >> a");
    sandbox.on("a", "review --invocation host:2").refused(4, "invocation_reused");
}

#[test]
fn fresh_reviewer_required() {
    let (sandbox, worktree) = working(json!({"freshReviewer": true}), json!({}));
    sandbox.freeze("a", FAIL);
    sandbox.on("a", "verdict").ok();
    sandbox.sh_in(worktree, "echo more >> a");
    sandbox.freeze("a", PASS);
    sandbox.on("a", "verdict").refused(4, "fresh_reviewer_required");
    sandbox.on("a", APPROVE).refused(4, "fresh_reviewer_required");
    sandbox.on("a", &format!("{APPROVE} --actor third")).ok();
}
