//! Gates on a goal's status and brief.

use serde_json::json;

use super::with_goal_in_progress;
use crate::harness::{FAIL, TestRepo, as_str, plan_goal, read};

#[test]
fn already_landed() {
    let (repo, _) = with_goal_in_progress(json!({}), json!({}));
    repo.approve("a");
    repo.on_goal("a", "land").ok();
    for status in ["in-progress", "ready", "cancelled", "blocked --reason late"] {
        repo.on_goal("a", &format!("record --status {status}")).refused(4, "already_landed");
    }
}

#[test]
fn rounds_exhausted() {
    let (repo, worktree) = with_goal_in_progress(json!({"maxRounds": 1}), json!({}));
    repo.review_with_verdict("a", FAIL);
    assert_eq!(repo.on_goal("a", "verdict").ok()["status"], "blocked");
    repo.sh_in(worktree, "echo more >> a");
    for line in ["review", "record --status ready", "record --status in-progress"] {
        repo.on_goal("a", line).refused(4, "rounds_exhausted");
    }
    repo.on_goal("a", "decide --rounds 1 --reason nearly").ok();
    repo.approve("a");
}

#[test]
fn wrong_status() {
    let (repo, _) = with_goal_in_progress(json!({}), json!({}));
    repo.on_goal("a", "record --status blocked").refused(2, "usage");
    repo.on_goal("a", "record --status blocked --reason 'no key' --owner ops --next 'issue one'").ok();
    assert_eq!(
        repo.goal_status("a")["halt"],
        json!({"reason": "no key", "owner": "ops", "next": "issue one"})
    );
    repo.on_goal("a", "review").refused(4, "wrong_status");
    repo.on_goal("a", "start").refused(4, "wrong_status");
    repo.on_goal("a", "record --status ready").ok();
    repo.on_goal("a", "start").ok();
    assert_eq!(repo.on_goal("a", "review").ok()["changedPaths"], json!(["a"]));
    assert_eq!(repo.goal_status("a")["retries"], 1);
}

#[test]
fn not_verified() {
    let (repo, _) = with_goal_in_progress(json!({}), json!({}));
    repo.on_goal("a", "land").refused(4, "not_verified");
    repo.approve("a");
    repo.on_goal("a", "land").ok();
}

#[test]
fn same_brief() {
    let (repo, _) = with_goal_in_progress(json!({}), json!({}));
    repo.on_goal("a", "record --status failed --reason stuck").ok();
    let brief = read(format!("{}/brief.md", as_str(&repo.goal_status("a")["packageDir"])));
    repo.write("same.md", brief.replace('\n', " \r\n"));
    for flags in ["ready", "ready --brief ~/same.md", "in-progress"] {
        repo.on_goal("a", &format!("record --status {flags}")).refused(4, "same_brief");
    }
    repo.on_goal("a", "record --status ready --brief ~/brief.md").ok();
    assert_eq!(repo.goal_status("a")["title"], "Do the thing");
}

#[test]
fn brief_blocked() {
    let repo = TestRepo::new();
    repo.write("a.md", "# A\n\n## OPEN-1 Which currency?\nStatus: OPEN\n");
    repo.import_plan("goals: [{id: a, brief: a.md, paths: a}]", "").ok();
    repo.on_goal("a", "start").refused(4, "brief_blocked");
    assert_eq!(repo.next_step("a").unwrap(), "record --status ready --brief FILE");
    repo.on_goal("a", "record --status ready --brief ~/brief.md").ok();
    repo.on_goal("a", "start").ok();
}

#[test]
fn not_ready() {
    let mut fields = json!({"planRef": "x", "expectedFiles": "a", "acceptanceCriteria": "x", "verify": "true",
        "approvedScope": "x", "stopConditions": "x", "reviewer": "second", "risk": " "});
    let policy = json!({"requireReady": true});
    let repo = TestRepo::with_plan(policy.clone(), &[plan_goal("a", fields.clone())]);
    assert!(
        as_str(&repo.on_goal("a", "start").refused(4, "not_ready")["message"]).ends_with("rollback, risk")
    );
    assert_eq!(repo.next_step("a").unwrap(), "plan --file FILE");
    fields["risk"] = json!("low");
    fields["rollback"] = json!("revert");
    repo.import_plan(&json!({"policy": policy, "goals": [plan_goal("a", fields)]}).to_string(), "").ok();
    repo.on_goal("a", "start").ok();
}
