use std::fs;

use serde_json::json;

use super::working;
use crate::{
    harness::{FAIL, PASS, path},
    plans::next_step,
};

#[test]
fn not_reviewed() {
    let (sandbox, _) = working(json!({}), json!({}));
    sandbox.record("a").refused(4, "not_reviewed");
    sandbox.on("a", "verdict --spec pass --quality pass").refused(4, "not_reviewed");
    sandbox.approve("a");
}

#[test]
fn report_required() {
    let (sandbox, _) = working(json!({"requireReport": true}), json!({}));
    sandbox.on("a", "review").refused(4, "report_required");
    fs::write(path(&sandbox.status("a")["packageDir"]).join("report.md"), "I wrote a.\n").unwrap();
    sandbox.on("a", "review").ok();
}

#[test]
fn stale_review() {
    let (sandbox, worktree) = working(json!({}), json!({}));
    sandbox.freeze("a", PASS);
    sandbox.sh_in(worktree, "echo late >> a");
    sandbox.record("a").refused(4, "stale_review");
    assert_eq!(next_step(&sandbox, "a").unwrap(), "review");
    sandbox.approve("a");
}

#[test]
fn verdict_required() {
    let (sandbox, _) = working(json!({}), json!({}));
    sandbox.on("a", "review").ok();
    sandbox.record("a").refused(4, "verdict_required");
    sandbox.approve("a");

    let (sandbox, _) = working(json!({"maxRounds": 0}), json!({}));
    sandbox.on("a", "review").ok();
    assert_eq!(sandbox.record("a").ok()["unreviewed"], true);
}

#[test]
fn verdict_failed() {
    let (sandbox, _) = working(json!({}), json!({}));
    sandbox.freeze("a", FAIL);
    sandbox.record("a").refused(4, "verdict_failed");
    sandbox.on("a", "verdict --spec pass --quality pass --actor third").refused(4, "verdict_failed");
    sandbox.on("a", "decide --accept --reason 'good enough'").ok();
    sandbox.record("a").ok();
}

#[test]
fn open_findings() {
    let (sandbox, _) = working(json!({"blocking": ["MINOR"]}), json!({}));
    sandbox.freeze("a", &format!("{PASS}\n## Findings\n- MINOR A name.\n- MINOR Another.\n"));
    sandbox.on("a", "verdict").ok();
    sandbox.on("a", "decide --waive F1 --reason taste").ok();
    sandbox.record("a").refused(4, "open_findings");
    sandbox.on("a", "decide --waive F2 --reason taste").ok();
    sandbox.record("a").ok();
}

#[test]
fn low_confidence() {
    let (sandbox, _) = working(json!({"minConfidence": 9}), json!({}));
    sandbox.on("a", "review --confidence 5").ok();
    sandbox.freeze("a", PASS);
    for verb in ["verdict", "review"] {
        sandbox.record("a").refused(4, "low_confidence");
        assert_eq!(next_step(&sandbox, "a").unwrap(), format!("{verb} --confidence N"));
        sandbox.on("a", &format!("{verb} --confidence 9")).ok();
    }
    sandbox.record("a").ok();
}

#[test]
fn verification_required() {
    let (sandbox, _) = working(json!({}), json!({"verification": "false"}));
    sandbox.freeze("a", PASS);
    sandbox.on("a", "record --status verified --verification ' '").refused(4, "verification_required");
    sandbox.record("a").ok();
}

#[test]
fn verification_failed() {
    let (sandbox, worktree) = working(json!({}), json!({"verify": "grep -q fixed a"}));
    sandbox.freeze("a", PASS);
    sandbox.record("a").refused(4, "verification_failed");
    assert_eq!(next_step(&sandbox, "a").unwrap(), "review");
    sandbox.sh_in(worktree, "echo fixed > a");
    sandbox.approve("a");
}
