use serde_json::{Value, json};

use crate::{
    harness::{PASS, Reply, Sandbox, path, read},
    plans::{finish, goal, next_step, planned, shut, work},
};

const EVIDENCE: &str = "--evidence auth=README.md --evidence success=README.md --evidence failure=lib/o.txt";

/// A goal for each role, and nothing but the roles to order them.
fn slices(refs: &str) -> Sandbox {
    let roles = [
        ("enabler", "CONTRACT_ENABLER"),
        ("first", "FIRST_VERTICAL_SLICE"),
        ("more", "SCALE_OUT_SLICE"),
        ("last", "HARDENING"),
        ("plain", "NOT_APPLICABLE"),
    ];
    let goals: [Value; 5] =
        roles.map(|(id, role)| goal(id, json!({"uiDeliveryRole": role, "contractRefs": refs})));
    planned(json!({}), &goals)
}

fn make_ready(sandbox: &Sandbox, revision: &str) {
    let state = "--readiness READY_FOR_SLICE --baseline VALIDATED";
    sandbox.wp(&format!("contract --run r --name UI --revision {revision} {state}")).ok();
}

fn record(sandbox: &Sandbox, id: &str, flags: &str) -> Reply {
    sandbox.on(id, &format!("record --status verified --verification ok {flags}"))
}

fn prove_first_slice(sandbox: &Sandbox) {
    work(sandbox, "first");
    sandbox.freeze("first", PASS);
    record(sandbox, "first", &format!("{EVIDENCE} --backend real")).ok();
}

#[test]
fn contract_not_ready() {
    let sandbox = slices("UI@1");
    for state in ["", "--revision 1", "--readiness blocked"] {
        sandbox.wp(&format!("contract --run r --name UI {state}")).ok();
        assert_eq!(sandbox.wp("next --run r").ok()["ready"], json!(["enabler", "plain"]));
        sandbox.on("first", "start").refused(4, "contract_not_ready");
    }
    sandbox.wp("contract --run r --name UI --readiness READY_FOR_SLICE").ok();
    prove_first_slice(&sandbox);
    sandbox.on("more", "start").refused(4, "contract_not_ready");
    sandbox.wp("contract --run r --name UI --baseline VALIDATED").ok();
    sandbox.on("more", "start").ok();
}

#[test]
fn stale_contract() {
    let sandbox = slices("UI@1#C-1");
    make_ready(&sandbox, "1");
    work(&sandbox, "first");
    sandbox.freeze("first", PASS);
    make_ready(&sandbox, "2");
    let proof = format!("{EVIDENCE} --backend real");
    record(&sandbox, "first", &proof).refused(4, "stale_contract");
    sandbox.on("first", "contract --name UI --repin").refused(2, "usage");
    sandbox.on("first", "contract --name UI --repin --reason 'only wording changed'").ok();
    record(&sandbox, "first", &proof).ok();
}

#[test]
fn slice_unverified() {
    let sandbox = slices("UI");
    make_ready(&sandbox, "1");
    sandbox.on("more", "start").refused(4, "slice_unverified");
    assert_eq!(next_step(&sandbox, "more"), None);
    prove_first_slice(&sandbox);
    finish(&sandbox, "enabler");
    sandbox.on("last", "start").refused(4, "slice_unverified");
    work(&sandbox, "more");
    sandbox.freeze("more", PASS);

    // The first slice proved the revision before this one.
    make_ready(&sandbox, "2");
    sandbox.record("more").refused(4, "slice_unverified");
    assert_eq!(next_step(&sandbox, "more").unwrap(), "plan --file FILE");
    make_ready(&sandbox, "1");
    sandbox.record("more").ok();
    assert_eq!(shut(&sandbox, "last"), [""; 0]);
}

#[test]
fn evidence_required() {
    let sandbox = slices("UI@1");
    make_ready(&sandbox, "1");
    work(&sandbox, "first");
    sandbox.freeze("first", PASS);
    for flags in [EVIDENCE, &format!("{EVIDENCE} --backend mock"), "--evidence auth=README.md --backend real"]
    {
        record(&sandbox, "first", flags).refused(4, "evidence_required");
    }
    record(&sandbox, "first", &format!("{EVIDENCE} --backend real")).ok();
    let copy = path(&sandbox.status("first")["packageDir"]).join("rounds/1/evidence/failure.txt");
    assert_eq!(read(&copy), "other\n");

    for id in ["enabler", "more"] {
        sandbox.on(id, "record --status cancelled").ok();
    }
    work(&sandbox, "last");
    sandbox.freeze("last", PASS);
    record(&sandbox, "last", "--final-ref run-7").refused(4, "evidence_required");
    record(&sandbox, "last", "--final-ref run-7 --business-owner sales").ok();

    sandbox.sh(&format!("rm -f '{0}'; echo forged > '{0}'", copy.display()));
    sandbox.wp("log --run r --check").refused(3, "tampered");
}
