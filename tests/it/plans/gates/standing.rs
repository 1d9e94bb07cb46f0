use serde_json::json;

use super::working;
use crate::{
    harness::{FAIL, Sandbox, read, text},
    plans::{goal, import, next_step, planned},
};

#[test]
fn already_landed() {
    let (sandbox, _) = working(json!({}), json!({}));
    sandbox.approve("a");
    sandbox.on("a", "land").ok();
    for status in ["in-progress", "ready", "cancelled", "blocked --reason late"] {
        sandbox.on("a", &format!("record --status {status}")).refused(4, "already_landed");
    }
}

#[test]
fn rounds_exhausted() {
    let (sandbox, worktree) = working(json!({"maxRounds": 1}), json!({}));
    sandbox.freeze("a", FAIL);
    assert_eq!(sandbox.on("a", "verdict").ok()["status"], "blocked");
    sandbox.sh_in(worktree, "echo more >> a");
    for line in ["review", "record --status ready", "record --status in-progress"] {
        sandbox.on("a", line).refused(4, "rounds_exhausted");
    }
    sandbox.on("a", "decide --rounds 1 --reason nearly").ok();
    sandbox.approve("a");
}

#[test]
fn wrong_status() {
    let (sandbox, _) = working(json!({}), json!({}));
    sandbox.on("a", "record --status blocked").refused(2, "usage");
    sandbox.on("a", "record --status blocked --reason 'no key' --owner ops --next 'issue one'").ok();
    assert_eq!(sandbox.status("a")["halt"], json!({"reason": "no key", "owner": "ops", "next": "issue one"}));
    sandbox.on("a", "review").refused(4, "wrong_status");
    sandbox.on("a", "start").refused(4, "wrong_status");
    sandbox.on("a", "record --status ready").ok();
    sandbox.on("a", "start").ok();
    assert_eq!(sandbox.on("a", "review").ok()["changedPaths"], json!(["a"]));
    assert_eq!(sandbox.status("a")["retries"], 1);
}

#[test]
fn not_verified() {
    let (sandbox, _) = working(json!({}), json!({}));
    sandbox.on("a", "land").refused(4, "not_verified");
    sandbox.approve("a");
    sandbox.on("a", "land").ok();
}

#[test]
fn same_brief() {
    let (sandbox, _) = working(json!({}), json!({}));
    sandbox.on("a", "record --status failed --reason stuck").ok();
    let brief = read(format!("{}/brief.md", text(&sandbox.status("a")["packageDir"])));
    sandbox.write("same.md", brief.replace('\n', " \r\n"));
    for flags in ["ready", "ready --brief ~/same.md", "in-progress"] {
        sandbox.on("a", &format!("record --status {flags}")).refused(4, "same_brief");
    }
    sandbox.on("a", "record --status ready --brief ~/brief.md").ok();
    assert_eq!(sandbox.status("a")["title"], "Do the thing");
}

#[test]
fn brief_blocked() {
    let sandbox = Sandbox::new();
    sandbox.write("a.md", "# A\n\n## OPEN-1 Which currency?\nStatus: OPEN\n");
    import(&sandbox, "goals: [{id: a, brief: a.md, paths: a}]", "").ok();
    sandbox.on("a", "start").refused(4, "brief_blocked");
    assert_eq!(next_step(&sandbox, "a").unwrap(), "record --status ready --brief FILE");
    sandbox.on("a", "record --status ready --brief ~/brief.md").ok();
    sandbox.on("a", "start").ok();
}

#[test]
fn not_ready() {
    let mut fields = json!({"planRef": "x", "expectedFiles": "a", "acceptanceCriteria": "x", "verify": "true",
        "approvedScope": "x", "stopConditions": "x", "reviewer": "second", "risk": " "});
    let policy = json!({"requireReady": true});
    let sandbox = planned(policy.clone(), &[goal("a", fields.clone())]);
    assert!(text(&sandbox.on("a", "start").refused(4, "not_ready")["message"]).ends_with("rollback, risk"));
    assert_eq!(next_step(&sandbox, "a").unwrap(), "plan --file FILE");
    (fields["risk"], fields["rollback"]) = (json!("low"), json!("revert"));
    import(&sandbox, &json!({"policy": policy, "goals": [goal("a", fields)]}).to_string(), "").ok();
    sandbox.on("a", "start").ok();
}
