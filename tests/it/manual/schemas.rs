//! A real validator reads the JSON Schemas as we mean them.

use serde_json::json;

use crate::harness::{project_file, read};

const VALIDATE: &str = "
import json, sys, jsonschema, yaml
schema = json.load(open(sys.argv[1]))
jsonschema.Draft202012Validator.check_schema(schema)
print(jsonschema.Draft202012Validator(schema).is_valid(yaml.safe_load(sys.argv[2])))
";

fn is_valid(schema: &str, document: &str) -> bool {
    let schema = project_file(&format!("docs/schemas/{schema}.schema.json"));
    let output = std::process::Command::new("python3")
        .args(["-c", VALIDATE])
        .arg(schema)
        .arg(document)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout.starts_with(b"True")
}

#[test]
#[ignore = "needs python3 with jsonschema and yaml"]
fn the_schemas_accept_the_examples_and_refuse_mistakes() {
    for name in ["default.yaml", "clean-round.yaml", "audited.json"] {
        assert!(is_valid("plan", &read(project_file("fixtures/plans").join(name))), "{name}");
    }
    for plan in
        ["goals: [{id: a, pahts: a}]", "goals: [{objective: A}]", "{goals: [], policy: {maxRounds: many}}"]
    {
        assert!(!is_valid("plan", plan), "{plan}");
    }
    let policy =
        json!({"preset": "audited", "maxRounds": "unlimited", "maxParallel": null, "staleAfter": "1h"});
    assert!(is_valid(
        "config",
        &json!({"verify": ["make test"], "commandTimeout": "5m", "policy": policy}).to_string()
    ));
    assert!(!is_valid("config", r#"{"policy": {"preset": "strict"}}"#));
    let findings =
        json!([{"severity": "BLOCKER", "path": "a", "line": 1, "endLine": 2, "text": "x"}, "MINOR y"]);
    assert!(is_valid(
        "verdict",
        &json!({"spec": "pass", "quality": "fail", "findings": findings}).to_string()
    ));
    assert!(!is_valid("verdict", r#"{"spec": "pass"}"#));
}
