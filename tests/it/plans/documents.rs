//! The schemas and the table of codes match the program.

use std::fs;

use schemars::schema_for;
use serde_json::json;
use work_package::{
    Code,
    formats::{plan::Plan, verdict::VerdictFile},
    model::config::Config,
};

use super::project_file;
use crate::harness::read;

#[test]
fn the_schemas_are_those_of_the_types() {
    for (name, schema) in
        [("plan", schema_for!(Plan)), ("config", schema_for!(Config)), ("verdict", schema_for!(VerdictFile))]
    {
        let file = project_file(&format!("docs/schemas/{name}.schema.json"));
        let generated = format!("{:#}\n", schema.as_value());
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&file, &generated).unwrap();
        }
        assert!(read(&file) == generated, "{} is out of date; run UPDATE_DOCS=1 cargo test", file.display());
    }
}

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

#[test]
fn the_table_has_every_code_under_its_exit_status() {
    let (page, mut listed) = (read(project_file("docs/gates.md")), Vec::new());
    for section in page.split("\n## Exit ").skip(1) {
        let exit: u8 = section[..1].parse().unwrap();
        for row in section.lines().filter_map(|line| line.strip_prefix("| `")) {
            let cells: Vec<_> = row.trim_end_matches('|').split('|').map(str::trim).collect();
            assert!(cells.len() >= 3 && !cells.contains(&""), "{row} lacks its cause or its way out");
            listed.push((cells[0].trim_end_matches('`').to_owned(), exit));
        }
    }
    let mut known: Vec<_> = Code::ALL.iter().map(|code| (code.to_string(), code.exit())).collect();
    known.sort();
    listed.sort();
    assert_eq!(listed, known);
}
