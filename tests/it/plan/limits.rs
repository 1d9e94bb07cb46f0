//! A plan that is too large is refused, and the output for a large plan grows only linearly.

use serde_json::{Value, json};
use work_package::model::limits;

use crate::harness::{CommandOutput, TestRepo, as_str, plan_faults, plan_goal};

/// Imports a plan with at most 2 GiB of address space and one minute of CPU time.
fn import_with_ulimits(name: &str, plan: &str) -> CommandOutput {
    let repo = TestRepo::new();
    let file = repo.write(name, plan);
    let script = r#"ulimit -v 2097152 -t 60; exec work-package plan --run r --file "$0""#;
    CommandOutput::new(
        name.into(),
        repo.command("bash", &repo.main).args(["-c", script, &file]).output().unwrap(),
    )
}

#[test]
fn a_plan_of_too_many_bytes_or_goals_is_refused() {
    let long = " ".repeat(limits::PLAN.max as usize + 1);
    let crowded = json!({"goals": vec![json!({}); limits::GOALS.max as usize + 1]}).to_string();
    for (plan, limit) in [(long, limits::PLAN), (crowded, limits::GOALS)] {
        let error = import_with_ulimits("plan.json", &plan).refused(2, "too_large");
        assert!(as_str(&error["message"]).contains(limit.what), "{error}");
    }
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |depth| format!("{{\"goals\": {}{}}}", "[".repeat(depth), "]".repeat(depth));
    import_with_ulimits("plan.yaml", &nested(limits::NESTING.max as usize + 1)).refused(2, "too_large");
    for name in ["plan.json", "plan.yaml"] {
        assert_eq!(import_with_ulimits(name, &nested(200_000)).exit, Some(2));
    }
}

#[test]
fn alias_bombs_are_refused() {
    let level =
        |index: usize| format!("l{index}: &l{index} [{}]\n", vec![format!("*l{}", index - 1); 10].join(", "));
    let many_nodes = format!("l0: &l0 x\n{}", (1..12).map(level).collect::<String>());
    let many_bytes = format!("text: &t {}\ngoals: [{}]", "x".repeat(1 << 20), vec!["*t"; 20_000].join(", "));
    for plan in [many_nodes, many_bytes] {
        import_with_ulimits("plan.yaml", &plan).refused(2, "too_large");
    }
}

#[test]
fn anchors_and_merge_keys_serve_a_plain_plan() {
    let plan = "goals:\n  - &first {id: a, objective: A, paths: a}\n  - {<<: *first, id: b}\n";
    assert_eq!(TestRepo::new().import_plan(plan, "").ok()["waves"], json!([["a"], ["b"]]));
}

#[test]
fn output_stays_in_proportion_to_the_goals() {
    const GOALS: usize = 300;
    let plan = |fields: fn(usize) -> Value| {
        json!({"goals": (0..GOALS).map(|index| plan_goal(&format!("g{index}"), fields(index))).collect::<Vec<_>>()})
            .to_string()
    };
    let one_path = plan(|_| json!({"paths": "src"}));
    let chain = plan(|index| json!({"after": index.checked_sub(1).map(|before| format!("g{before}"))}));
    for plan in [one_path, chain] {
        let repo = TestRepo::new();
        let outputs = [repo.import_plan(&plan, ""), repo.wp("next --run r"), repo.wp("status --run r")];
        assert_eq!(outputs[0].ok()["waves"].as_array().unwrap().len(), GOALS);
        assert_eq!(outputs[1].ok()["ready"], json!(["g0"]));
        assert!(outputs.iter().all(|output| output.exit == Some(0) && output.stdout.len() < GOALS * 1_000));
    }
    let tangle = plan(|index| json!({"after": [format!("g{}", (index + 1) % GOALS), "g0"]}));
    let refused = TestRepo::new().import_plan(&tangle, "");
    assert!(!plan_faults(&refused).is_empty());
    assert!(refused.stdout.len() < GOALS * 100);
}
