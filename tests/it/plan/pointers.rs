//! Issue pointers: their headers, and a directory of them as a plan.

use crate::harness::{TestRepo, plan_faults};

#[test]
fn other_words_for_a_dependency_count_where_they_name_a_goal() {
    let repo = TestRepo::new();
    let goals = [("a", "A"), ("b", "B\nDependencies: serde, a"), ("c", "C\nBlocked by: b")];
    let goals =
        goals.map(|(id, objective)| serde_json::json!({"id": id, "objective": objective, "paths": id}));
    repo.write("plan.json", serde_json::json!({"goals": goals}).to_string());
    assert_eq!(
        repo.wp("plan --run r --file ~/plan.json").ok()["waves"].to_string(),
        r#"[["a"],["b"],["c"]]"#
    );
    repo.write("brief.md", "# D\nDepends on: tokio, c");
    assert_eq!(repo.create("d", "--path d").ok()["status"], "ready");
}

#[test]
fn a_directory_reports_each_fault_once() {
    let repo = TestRepo::new();
    let pointers =
        [("a", "Blocked by: ghost, b"), ("b", "# B"), ("c", "# C"), ("my issue", "# D"), ("README", "Index")];
    for (name, text) in pointers {
        repo.write(format!("issues/{name}.md"), text);
    }
    repo.write("scopes.json", r#"{"issues/a.md": ["a"], "c": [{}], "my issue.md": "d", "gone.md": ["e"]}"#);
    let output = repo.wp("plan --run r --file ~/issues --paths-file ~/scopes.json");
    assert_eq!(plan_faults(&output), ["a Blocked by", "b paths", "c paths", "gone paths", "my issue id"]);
    repo.wp("plan --run r --file ~/issues").refused(2, "usage");
}
