//! A test for each gate, named by its code: the gate shuts, and its way out opens it.

mod delivery;
mod order;
mod people;
mod review;
mod standing;

use serde_json::{Value, json};

use super::{goal, planned, work};
use crate::harness::Sandbox;

/// A run whose one goal, `a`, is in progress with a change made.
fn working(policy: Value, fields: Value) -> (Sandbox, std::path::PathBuf) {
    let sandbox = planned(policy, &[goal("a", fields)]);
    let worktree = work(&sandbox, "a");
    (sandbox, worktree)
}

/// A run in which `b` depends on `a`.
fn pair() -> Sandbox {
    planned(json!({}), &[goal("a", json!({})), goal("b", json!({"after": "a"}))])
}

#[test]
fn every_gate_has_its_test() {
    let files = ["delivery", "order", "people", "review", "standing"];
    let source = files
        .map(|name| crate::harness::read(super::project_file(&format!("tests/it/plans/gates/{name}.rs"))));
    for code in work_package::model::gates::codes() {
        assert!(source.concat().contains(&format!("#[test]\nfn {code}()")), "{code} has no test");
    }
}

#[test]
fn a_refusal_lists_every_shut_gate() {
    let blocked = goal(
        "b",
        json!({"after": "a", "paths": "a", "uiDeliveryRole": "FIRST_VERTICAL_SLICE", "contractRefs": "UI"}),
    );
    let sandbox = planned(json!({"maxParallel": 1}), &[goal("a", json!({})), blocked]);
    work(&sandbox, "a");
    let error = sandbox.on("b", "start").refused(4, "dependency_unmet");
    let codes = ["dependency_unmet", "scope_overlap", "max_parallel", "contract_not_ready"];
    assert_eq!(crate::harness::texts(&error["gates"], "code"), codes);
    assert_eq!(sandbox.status("b")["reasons"], error["gates"]);
    assert_eq!(sandbox.wp("next --run r").ok()["waiting"][0]["reasons"], error["gates"]);
}
