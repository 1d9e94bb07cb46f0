//! Gates between a frozen round and `verified`.

use std::fs;

use serde_json::json;

use super::with_goal_in_progress;
use crate::harness::{FAIL, PASS, as_path};

#[test]
fn not_reviewed() {
    let (repo, _) = with_goal_in_progress(json!({}), json!({}));
    repo.record_verified("a").refused(4, "not_reviewed");
    repo.on_goal("a", "verdict --spec pass --quality pass").refused(4, "not_reviewed");
    repo.approve("a");
}

#[test]
fn report_required() {
    let (repo, _) = with_goal_in_progress(json!({"requireReport": true}), json!({}));
    repo.on_goal("a", "review").refused(4, "report_required");
    fs::write(as_path(&repo.goal_status("a")["packageDir"]).join("report.md"), "I wrote a.\n").unwrap();
    repo.on_goal("a", "review").ok();
}

#[test]
fn stale_review() {
    let (repo, worktree) = with_goal_in_progress(json!({}), json!({}));
    repo.review_with_verdict("a", PASS);
    repo.sh_in(worktree, "echo late >> a");
    repo.record_verified("a").refused(4, "stale_review");
    assert_eq!(repo.next_step("a").unwrap(), "review");
    repo.approve("a");
}

#[test]
fn verdict_required() {
    let (repo, _) = with_goal_in_progress(json!({}), json!({}));
    repo.on_goal("a", "review").ok();
    repo.record_verified("a").refused(4, "verdict_required");
    repo.approve("a");

    let (repo, _) = with_goal_in_progress(json!({"maxRounds": 0}), json!({}));
    repo.on_goal("a", "review").ok();
    assert_eq!(repo.record_verified("a").ok()["unreviewed"], true);
}

#[test]
fn verdict_failed() {
    let (repo, _) = with_goal_in_progress(json!({}), json!({}));
    repo.review_with_verdict("a", FAIL);
    repo.record_verified("a").refused(4, "verdict_failed");
    repo.on_goal("a", "verdict --spec pass --quality pass --actor third").refused(4, "verdict_failed");
    repo.on_goal("a", "decide --accept --reason 'good enough'").ok();
    repo.record_verified("a").ok();
}

#[test]
fn open_findings() {
    let (repo, _) = with_goal_in_progress(json!({"blocking": ["MINOR"]}), json!({}));
    repo.review_with_verdict("a", &format!("{PASS}\n## Findings\n- MINOR A name.\n- MINOR Another.\n"));
    repo.on_goal("a", "verdict").ok();
    repo.on_goal("a", "decide --waive F1 --reason taste").ok();
    repo.record_verified("a").refused(4, "open_findings");
    repo.on_goal("a", "decide --waive F2 --reason taste").ok();
    repo.record_verified("a").ok();
}

#[test]
fn low_confidence() {
    let (repo, _) = with_goal_in_progress(json!({"minConfidence": 9}), json!({}));
    repo.on_goal("a", "review --confidence 5").ok();
    repo.review_with_verdict("a", PASS);
    for verb in ["verdict", "review"] {
        repo.record_verified("a").refused(4, "low_confidence");
        assert_eq!(repo.next_step("a").unwrap(), format!("{verb} --confidence N"));
        repo.on_goal("a", &format!("{verb} --confidence 9")).ok();
    }
    repo.record_verified("a").ok();
}

#[test]
fn verification_required() {
    let (repo, _) = with_goal_in_progress(json!({}), json!({"verification": "false"}));
    repo.review_with_verdict("a", PASS);
    repo.on_goal("a", "record --status verified --verification ' '").refused(4, "verification_required");
    repo.record_verified("a").ok();
}

#[test]
fn verification_failed() {
    let (repo, worktree) = with_goal_in_progress(json!({}), json!({"verify": "grep -q fixed a"}));
    repo.review_with_verdict("a", PASS);
    repo.record_verified("a").refused(4, "verification_failed");
    assert_eq!(repo.next_step("a").unwrap(), "review");
    repo.sh_in(worktree, "echo fixed > a");
    repo.approve("a");
}
