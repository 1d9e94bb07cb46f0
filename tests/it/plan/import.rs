//! `plan`: what it creates, what it refuses, and importing again.

use serde_json::json;

use crate::harness::{TestRepo, as_path, as_str, plan_faults, plan_goal, read, strings};

const PLAN: &str = "
policy: {maxParallel: 2}
goals:
  - {id: api, objective: The API., paths: [src], after: [schema]}
  - {id: schema, objective: The schema., paths: [lib]}
  - {id: guide, objective: The guide., paths: [docs]}
  - {id: readme, objective: The readme., paths: [README.md]}
  - {id: prose, objective: All prose., paths: ['**/*.md']}
";

#[test]
fn waves_come_with_their_reasons_and_a_dry_run_creates_nothing() {
    let repo = TestRepo::new();
    let dry = repo.import_plan(PLAN, "--dry-run").ok();
    assert_eq!(dry["waves"], json!([["schema", "guide"], ["api", "readme"], ["prose"]]));
    let reasons: Vec<_> =
        dry["goals"].as_array().unwrap().iter().map(|goal| strings(&goal["reasons"]).concat()).collect();
    assert_eq!(
        reasons,
        ["it depends on schema", "", "", "wave 1 is full (maxParallel)", "its scope overlaps that of readme"]
    );
    assert_eq!(repo.sh("git for-each-ref refs/work-package; test ! -e .scratch"), "");
    assert_eq!(repo.import_plan(PLAN, "").ok()["waves"], dry["waves"]);
}

#[test]
fn a_plan_reads_the_same_however_it_is_saved() {
    let repo = TestRepo::new();
    repo.import_plan(PLAN, "").ok();
    let windows = format!("\u{feff}{}", PLAN.replace('\n', "  \r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.into_bytes(), utf16] {
        repo.write("PLAN.YML", bytes);
        let again = repo.wp("plan --run r --file ~/PLAN.YML").ok();
        assert_eq!(again["created"], json!([]));
        assert_eq!(again["updated"], json!([]));
    }
}

#[test]
fn every_fault_is_reported_and_nothing_is_created() {
    let repo = TestRepo::new();
    let plan = "
policy: {maxParallel: 0, actors: [lead]}
colour: red
goals:
  - {id: a, objective: A, paths: [/etc, ../up, fine], after: [b, ghost]}
  - {id: b, brief: missing.md, paths: b, after: a, worker: stranger}
  - {id: c, objective: C, paths: c, after: [a, d]}
  - {id: d, objective: D, paths: d, after: c, uiDeliveryRole: HARDENING, requiredGate: READY_FOR_SLICE}
  - {id: D, objective: D, paths: d, after: nobody}
  - {objective: No id., paths: e, after: [not an id]}
";
    let output = repo.import_plan(plan, "");
    let expected = [
        "#6 after",
        "#6 id",
        "- colour",
        "- policy.maxParallel",
        "D after",
        "D id",
        "a after",
        "a after",
        "a paths",
        "a paths",
        "b brief",
        "b worker",
        "c after",
        "d contractRefs",
        "d requiredGate",
    ];
    assert_eq!(plan_faults(&output), expected);
    assert!(output.stderr.contains("a -> b -> a"), "{}", output.stderr);
    assert!(output.stderr.contains("c -> d -> c"), "{}", output.stderr);
    repo.wp("status --run r").refused(2, "unknown_run");
}

#[test]
fn one_fault_causes_no_follow_on_faults() {
    let repo = TestRepo::new();
    let dependent = "{id: z, objective: Z, paths: z, after: a}";
    for (first, expected) in [
        ("{id: a, objective: {x: y}, paths: a}", "a objective"),
        ("{id: a, objectve: A, paths: a}", "a objectve"),
        ("{id: a, objective: A, path: a}", "a path"),
        ("{id: a, objective: A, writeSet: [[a]]}", "a writeSet"),
        ("{id: a, objective: A, paths: [1.10]}", "a paths"),
        ("{id: a, objective: A, reportOnly: sure}", "a reportOnly"),
        ("{id: a, objective: A, paths: a, after: [], dependsOn: z}", "a dependsOn"),
        ("{id: a, objective: A, paths: a, after: [null]}", "a after"),
        (
            "{id: a, objective: A, paths: a, uiDeliveryRole: HARDENING, contractRefs: {x: y}}",
            "a contractRefs",
        ),
        ("a", "a goals"),
    ] {
        assert_eq!(
            plan_faults(&repo.import_plan(&format!("goals: [{first}, {dependent}]"), "")),
            [expected],
            "{first}"
        );
    }
    for budget in ["", ", maxRounds: many"] {
        let plan = format!(
            "{{policy: {{preset: clean-round{budget}}}, goals: [{{id: a, objective: A, paths: a}}]}}"
        );
        assert_eq!(plan_faults(&repo.import_plan(&plan, "")), ["- policy.maxRounds"]);
    }
}

#[test]
fn a_repeated_key_drops_no_dependency() {
    let repo = TestRepo::new();
    let plan = r#"{"goals": [{"id": "a", "objective": "A", "paths": "a", "after": ["b"], "after": []}]}"#;
    for name in ["plan.json", "plan.yaml"] {
        repo.write(name, plan);
        let error = repo.wp(&format!("plan --run r --file ~/{name}")).refused(2, "bad_plan");
        assert!(as_str(&error["message"]).contains("after"), "{error}");
    }
}

#[test]
fn yaml_drops_no_part_of_a_value() {
    let repo = TestRepo::new();
    let import = |field: &str| {
        repo.write("plan.yaml", format!("goals:\n  - id: a\n    objective: Do it!\n    {field}\n"));
        repo.wp("plan --run r --dry-run --file ~/plan.yaml")
    };
    for field in [
        "verify: ! grep -q TODO a\n    paths: a",
        "paths: [src, !src/gen ]",
        "risk: See #12 first\n    paths: a",
    ] {
        let error = import(field).refused(2, "bad_plan");
        assert!(as_str(&error["message"]).contains("line 4"), "{error}");
    }
    import("paths: [src, '!src/gen', !!str 1] # 3 entries").ok();
}

#[test]
fn importing_again_adds_and_updates_but_leaves_what_has_started() {
    let repo = TestRepo::with_plan(
        json!({}),
        &[plan_goal("a", json!({})), plan_goal("b", json!({})), plan_goal("same", json!({}))],
    );
    repo.start_and_edit("a");
    let wider = |id| plan_goal(id, json!({"paths": [id, "wider"]}));
    let plan = json!({"goals": [wider("a"), wider("b"), plan_goal("new", json!({"after": "same"}))]});
    let again = repo.import_plan(&plan.to_string(), "").ok();
    assert_eq!(
        [&again["kept"], &again["updated"], &again["created"]],
        [&json!(["a"]), &json!(["b"]), &json!(["new"])]
    );
    assert_eq!(repo.on_goal("a", "scope").ok()["paths"], json!(["a"]));
    assert_eq!(repo.on_goal("b", "scope").ok()["paths"], json!(["b", "wider"]));

    let cycle = json!({"goals": [plan_goal("same", json!({"after": "new"}))]});
    assert_eq!(plan_faults(&repo.import_plan(&cycle.to_string(), "")), ["same after"]);
}

#[test]
fn a_brief_holds_every_field_of_its_goal() {
    let names = [
        "whyItMatters",
        "allowedReads",
        "expectedFiles",
        "acceptanceCriteria",
        "rollback",
        "stopConditions",
        "outputContract",
        "approvedScope",
        "planRef",
        "risk",
        "worker",
        "reviewer",
        "whyWorker",
        "whyReviewer",
        "rejectedAlternatives",
        "verification",
        "verify",
    ];
    let fields = names.iter().map(|name| (name.to_string(), json!(format!("<{name}>")))).collect();
    let repo = TestRepo::with_plan(json!({}), &[plan_goal("a", serde_json::Value::Object(fields))]);
    let brief = read(as_path(&repo.goal_status("a")["packageDir"]).join("brief.md"));
    assert!(brief.starts_with("# Write a.\n"));
    for name in names {
        assert!(brief.contains(&format!("<{name}>")), "{name} is not in {brief}");
    }
}

#[test]
fn a_plan_overrides_the_configuration_and_its_policy_is_pinned() {
    let repo = TestRepo::new();
    repo.configure(json!({"policy": {"maxRounds": 7, "maxParallel": 1}}));
    let plan = json!({"policy": {"maxParallel": null}, "goals": [plan_goal("a", json!({})), plan_goal("b", json!({}))]});
    assert_eq!(repo.import_plan(&plan.to_string(), "").ok()["waves"], json!([["a", "b"]]));
    repo.configure(json!({"policy": {"maxRounds": 1}}));
    assert_eq!(repo.goal_status("a")["roundsLeft"], 7);
}
