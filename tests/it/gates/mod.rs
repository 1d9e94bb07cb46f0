//! One test for each gate, named after its error code. Each shows that the gate refuses a step, and that
//! doing what the hint says opens it.

mod delivery;
mod order;
mod people;
mod review;
mod status;

use serde_json::{Value, json};

use work_package::Code;

use crate::harness::{TestRepo, field_of_each, plan_goal, project_file, read};

/// Makes a run whose one goal, `a`, is in progress with one edit. Returns the repository and the worktree.
fn with_goal_in_progress(policy: Value, fields: Value) -> (TestRepo, std::path::PathBuf) {
    let repo = TestRepo::with_plan(policy, &[plan_goal("a", fields)]);
    let worktree = repo.start_and_edit("a");
    (repo, worktree)
}

/// Makes a run in which `b` depends on `a`. Neither has started.
fn with_dependent_goal() -> TestRepo {
    TestRepo::with_plan(json!({}), &[plan_goal("a", json!({})), plan_goal("b", json!({"after": "a"}))])
}

#[test]
fn every_gate_has_its_test() {
    let files = ["delivery", "order", "people", "review", "status"];
    let source = files.map(|name| read(project_file(&format!("tests/it/gates/{name}.rs"))));
    let refusals = read(project_file("src/model/gates/refusal.rs"));
    let gates: Vec<_> =
        Code::ALL.iter().filter(|code| refusals.contains(&format!("Code::{code:?},"))).collect();
    assert!(gates.len() >= 33);
    for code in gates {
        assert!(source.concat().contains(&format!("#[test]\nfn {code}()")), "{code} has no test");
    }
}

#[test]
fn a_refusal_lists_every_closed_gate() {
    let blocked = plan_goal(
        "b",
        json!({"after": "a", "paths": "a", "uiDeliveryRole": "FIRST_VERTICAL_SLICE", "contractRefs": "UI"}),
    );
    let repo = TestRepo::with_plan(json!({"maxParallel": 1}), &[plan_goal("a", json!({})), blocked]);
    repo.start_and_edit("a");
    let error = repo.on_goal("b", "start").refused(4, "dependency_unmet");
    let codes = ["dependency_unmet", "scope_overlap", "max_parallel", "contract_not_ready"];
    assert_eq!(field_of_each(&error["gates"], "code"), codes);
    assert_eq!(repo.goal_status("b")["reasons"], error["gates"]);
    assert_eq!(repo.wp("next --run r").ok()["waiting"][0]["reasons"], error["gates"]);
}
