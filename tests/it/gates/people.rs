//! Gates on who may take a step.

use serde_json::json;

use super::with_goal_in_progress;
use crate::harness::{FAIL, PASS, TestRepo};

const APPROVE: &str = "verdict --spec pass --quality pass";

#[test]
fn actor_required() {
    let repo = TestRepo::new();
    let plan = "{policy: {requireActor: true}, goals: [{id: a, objective: A, paths: a}]}";
    repo.import_plan(plan, "").refused(4, "actor_required");
    repo.import_plan(plan, "--actor lead").ok();
    repo.on_goal("a", "start").refused(4, "actor_required");
    repo.wp("uat --run r --defer later").refused(4, "actor_required");
    repo.on_goal("a", "start --actor lead").ok();
}

#[test]
fn unknown_actor() {
    let repo = TestRepo::new();
    repo.import_plan(
        "{policy: {actors: [lead, w]}, goals: [{id: a, objective: A, paths: a}]}",
        "--actor lead",
    )
    .ok();
    repo.on_goal("a", "start").refused(4, "actor_required");
    repo.on_goal("a", "start --actor stranger").refused(4, "unknown_actor");
    repo.on_goal("a", "start --actor lead --worker stranger").refused(4, "unknown_actor");
    repo.on_goal("a", "start --actor Lead --worker w").ok();
    repo.on_goal("a", "transfer --actor lead --to stranger").refused(4, "unknown_actor");
}

#[test]
fn own_work() {
    let (repo, worktree) = with_goal_in_progress(json!({}), json!({"worker": "w"}));
    repo.on_goal("a", "review --actor w").ok();
    let rulings = [
        APPROVE,
        "scope --add b --reason mine",
        "decide --rounds 1 --reason mine",
        "record --status verified --verification ok",
        "record --status ready --brief ~/brief.md",
        "land",
    ];
    for line in rulings {
        repo.on_goal("a", &format!("{line} --actor W")).refused(4, "own_work");
        repo.wp_in(&worktree, line).refused(4, "own_work");
    }
    repo.wp_in(&worktree, &format!("{APPROVE} --actor other")).ok();
}

#[test]
fn already_claimed() {
    let (repo, _) = with_goal_in_progress(json!({}), json!({"worker": " w "}));
    assert_eq!(repo.goal_status("a")["worker"], "w");
    repo.on_goal("a", "start --worker other").refused(4, "already_claimed");
    repo.on_goal("a", "heartbeat --actor other").refused(4, "already_claimed");
    repo.on_goal("a", "transfer --to other").ok();
    repo.on_goal("a", "heartbeat --actor other").ok();
}

#[test]
fn invocation_required() {
    let (repo, _) = with_goal_in_progress(json!({"requireInvocation": true}), json!({}));
    repo.on_goal("a", "review").refused(4, "invocation_required");
    repo.on_goal("a", "review --invocation host:1").ok();
    repo.on_goal("a", APPROVE).refused(4, "invocation_required");
    repo.on_goal("a", &format!("{APPROVE} --invocation host:2")).ok();
}

#[test]
fn invocation_reused() {
    let (repo, worktree) = with_goal_in_progress(json!({}), json!({}));
    repo.on_goal("a", "review --invocation host:1").ok();
    repo.on_goal("a", &format!("{APPROVE} --invocation host:1")).refused(4, "invocation_reused");
    repo.on_goal("a", &format!("{APPROVE} --invocation host:2")).ok();
    repo.sh_in(worktree, "echo more >> a");
    repo.on_goal("a", "review --invocation host:2").refused(4, "invocation_reused");
}

#[test]
fn fresh_reviewer_required() {
    let (repo, worktree) = with_goal_in_progress(json!({"freshReviewer": true}), json!({}));
    repo.review_with_verdict("a", FAIL);
    repo.on_goal("a", "verdict").ok();
    repo.sh_in(worktree, "echo more >> a");
    repo.review_with_verdict("a", PASS);
    repo.on_goal("a", "verdict").refused(4, "fresh_reviewer_required");
    repo.on_goal("a", APPROVE).refused(4, "fresh_reviewer_required");
    repo.on_goal("a", &format!("{APPROVE} --actor third")).ok();
}
