//! Gates on UI contracts, and on the order in which slices are delivered.

use serde_json::{Value, json};

use crate::harness::{CommandOutput, PASS, TestRepo, as_path, plan_goal, read};

const EVIDENCE: &str = "--evidence auth=README.md --evidence success=README.md --evidence failure=lib/o.txt";

/// Makes a run with one goal for each delivery role. No goal depends on another, so only the roles order
/// them.
fn with_each_role(refs: &str) -> TestRepo {
    let roles = [
        ("enabler", "CONTRACT_ENABLER"),
        ("first", "FIRST_VERTICAL_SLICE"),
        ("more", "SCALE_OUT_SLICE"),
        ("last", "HARDENING"),
        ("plain", "NOT_APPLICABLE"),
    ];
    let goals: [Value; 5] =
        roles.map(|(id, role)| plan_goal(id, json!({"uiDeliveryRole": role, "contractRefs": refs})));
    TestRepo::with_plan(json!({}), &goals)
}

fn make_ready(repo: &TestRepo, revision: &str) {
    let state = "--readiness READY_FOR_SLICE --baseline VALIDATED";
    repo.wp(&format!("contract --run r --name UI --revision {revision} {state}")).ok();
}

fn record(repo: &TestRepo, id: &str, flags: &str) -> CommandOutput {
    repo.on_goal(id, &format!("record --status verified --verification ok {flags}"))
}

fn prove_first_slice(repo: &TestRepo) {
    repo.start_and_edit("first");
    repo.review_with_verdict("first", PASS);
    record(repo, "first", &format!("{EVIDENCE} --backend real")).ok();
}

#[test]
fn contract_not_ready() {
    let repo = with_each_role("UI@1");
    for state in ["", "--revision 1", "--readiness blocked"] {
        repo.wp(&format!("contract --run r --name UI {state}")).ok();
        assert_eq!(repo.wp("next --run r").ok()["ready"], json!(["enabler", "plain"]));
        repo.on_goal("first", "start").refused(4, "contract_not_ready");
    }
    repo.wp("contract --run r --name UI --readiness READY_FOR_SLICE").ok();
    prove_first_slice(&repo);
    repo.on_goal("more", "start").refused(4, "contract_not_ready");
    repo.wp("contract --run r --name UI --baseline VALIDATED").ok();
    repo.on_goal("more", "start").ok();
}

#[test]
fn stale_contract() {
    let repo = with_each_role("UI@1#C-1");
    make_ready(&repo, "1");
    repo.start_and_edit("first");
    repo.review_with_verdict("first", PASS);
    make_ready(&repo, "2");
    let proof = format!("{EVIDENCE} --backend real");
    record(&repo, "first", &proof).refused(4, "stale_contract");
    repo.on_goal("first", "contract --name UI --repin").refused(2, "usage");
    repo.on_goal("first", "contract --name UI --repin --reason 'only wording changed'").ok();
    record(&repo, "first", &proof).ok();
}

#[test]
fn slice_unverified() {
    let repo = with_each_role("UI");
    make_ready(&repo, "1");
    repo.on_goal("more", "start").refused(4, "slice_unverified");
    assert_eq!(repo.next_step("more"), None);
    prove_first_slice(&repo);
    repo.start_and_approve("enabler");
    repo.on_goal("last", "start").refused(4, "slice_unverified");
    repo.start_and_edit("more");
    repo.review_with_verdict("more", PASS);

    // The first slice was verified against revision 1, which says nothing about revision 2.
    make_ready(&repo, "2");
    repo.record_verified("more").refused(4, "slice_unverified");
    assert_eq!(repo.next_step("more").unwrap(), "plan --file FILE");
    make_ready(&repo, "1");
    repo.record_verified("more").ok();
    assert_eq!(repo.closed_gates("last"), [""; 0]);
}

#[test]
fn evidence_required() {
    let repo = with_each_role("UI@1");
    make_ready(&repo, "1");
    repo.start_and_edit("first");
    repo.review_with_verdict("first", PASS);
    for flags in [EVIDENCE, &format!("{EVIDENCE} --backend mock"), "--evidence auth=README.md --backend real"]
    {
        record(&repo, "first", flags).refused(4, "evidence_required");
    }
    record(&repo, "first", &format!("{EVIDENCE} --backend real")).ok();
    let copy = as_path(&repo.goal_status("first")["packageDir"]).join("rounds/1/evidence/failure.txt");
    assert_eq!(read(&copy), "other\n");

    for id in ["enabler", "more"] {
        repo.on_goal(id, "record --status cancelled").ok();
    }
    repo.start_and_edit("last");
    repo.review_with_verdict("last", PASS);
    record(&repo, "last", "--final-ref run-7").refused(4, "evidence_required");
    record(&repo, "last", "--final-ref run-7 --business-owner sales").ok();

    repo.sh(&format!("rm -f '{0}'; echo forged > '{0}'", copy.display()));
    repo.wp("log --run r --check").refused(3, "tampered");
}
