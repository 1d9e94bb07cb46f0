//! Issue pointers: their headers, and a directory of them as a plan.

use work_package::formats::brief::Brief;

use super::{faults, project_file};
use crate::harness::{Sandbox, read, scaled};

fn after(text: &str) -> Option<Vec<String>> {
    let brief = Brief::parse(text);
    brief.faults.is_empty().then(|| brief.after.iter().map(ToString::to_string).collect())
}

#[test]
fn dependencies_are_read_as_people_write_them() {
    for text in [
        "Blocked by: a, b_",
        "BLOCKED BY :  a ,b_  ",
        "- **Blocked by:** `a`, `b_`",
        "Blocked-by: ./a.md, issues/b_.MD\nStatus: ready",
        "Blocked by: [A](a.md), [B](../x/b_.md)",
        "Blocked by: a,\nb_\n\nSome prose.",
        "Blocked by: a\n  b_",
        "Blocked by:\n- a\n- b_\n- Status: ready",
        "## Blocked by\n\na\nb_\n\nSome prose.",
        "| Blocked by | a, b_ |",
        "---\nblocked_by: [a, b_]\n---",
    ] {
        assert_eq!(after(text).unwrap_or_default(), ["a", "b_"], "{text:?}");
    }
    for text in [
        "Blocked by: None",
        "blocked by: none.",
        "Blocked by: —",
        "We were blocked by rain.",
        "# Blocked by CORS: login fails",
        "## Blocked by CSP",
        "Blocked by: None\n- Refactor",
        "```\nBlocked by: a\n```",
    ] {
        assert_eq!(after(text), Some(vec![]), "{text:?}");
    }
}

#[test]
fn a_dependency_that_is_not_understood_is_a_fault() {
    for value in
        ["", "???", "…", "a and b", "a.md b.md", "a.md;x/b.md", "#12", "a (soon)", "[A](a.md)[B](x/b.md)"]
    {
        assert_eq!(after(&format!("Blocked by: {value}\nStatus: ready")), None, "{value:?}");
    }
    for text in [
        "```\nnever closed\n\nBlocked by: a",
        "**Status:** ready  **Blocked by:** a",
        "Blocked by (hard): a",
        "<b>Blocked by:</b> a",
    ] {
        assert_eq!(after(text), None, "{text:?}");
    }
}

#[test]
fn only_a_status_holds_a_goal() {
    for (text, held) in [
        ("status: Blocked (on legal)", true),
        ("## Status\n\nblocked", true),
        ("### OPEN-1 Which?\n- FR-2 is affected\n- Status: OPEN", true),
        ("- ID: OPEN-PAY-2\n  Status: open", true),
        ("OPEN-1\nStatus: RESOLVED\n\nStatus: blocked", true),
        ("### OPEN-1 Which?\nStatus: RESOLVED\n\nStatus: open", false),
        ("### OPEN-1 Which?\n### ADR-2\nStatus: OPEN", false),
        ("Stop at any OPEN-* record.\nStatus: open", false),
        ("Status: unblocked", false),
        ("- OPEN-1: currency. Status: OPEN", true),
        ("| OPEN-1 | currency | OPEN |", true),
        ("| OPEN-1 | currency | resolved |", false),
    ] {
        assert_eq!(!Brief::parse(text).holds.is_empty(), held, "{text:?}");
    }
}

#[test]
fn other_words_for_a_dependency_count_where_they_name_a_goal() {
    for text in [
        "Depends on: `a` (the schema) and b.",
        "blocked by a, b",
        "## Dependencies\n- a: its table\n- b",
        "Blocked by: None\n- a\n- b",
    ] {
        assert_eq!(
            Vec::from_iter(Brief::parse(text).mentioned.iter().map(|id| id.as_str())),
            ["a", "b"],
            "{text:?}"
        );
    }
    let sandbox = Sandbox::new();
    let goals = [("a", "A"), ("b", "B\nDependencies: serde, a"), ("c", "C\nBlocked by: b")];
    let goals =
        goals.map(|(id, objective)| serde_json::json!({"id": id, "objective": objective, "paths": id}));
    sandbox.write("plan.json", serde_json::json!({"goals": goals}).to_string());
    assert_eq!(
        sandbox.wp("plan --run r --file ~/plan.json").ok()["waves"].to_string(),
        r#"[["a"],["b"],["c"]]"#
    );
    sandbox.write("brief.md", "# D\nDepends on: tokio, c");
    assert_eq!(sandbox.create("d", "--path d").ok()["status"], "ready");
}

#[test]
fn a_directory_reports_each_fault_once() {
    let sandbox = Sandbox::new();
    let pointers =
        [("a", "Blocked by: ghost, b"), ("b", "# B"), ("c", "# C"), ("my issue", "# D"), ("README", "Index")];
    for (name, text) in pointers {
        sandbox.write(format!("issues/{name}.md"), text);
    }
    sandbox
        .write("scopes.json", r#"{"issues/a.md": ["a"], "c": [{}], "my issue.md": "d", "gone.md": ["e"]}"#);
    let reply = sandbox.wp("plan --run r --file ~/issues --paths-file ~/scopes.json");
    assert_eq!(faults(&reply), ["a Blocked by", "b paths", "c paths", "gone paths", "my issue id"]);
    sandbox.wp("plan --run r --file ~/issues").refused(2, "usage");
}

#[test]
fn create_reads_a_pointer_too() {
    let sandbox = Sandbox::new();
    sandbox.create("a", "--path a").ok();
    sandbox.write("b.md", "\u{feff}# B\r\n\r\nblocked BY: a.md  \r\n");
    assert_eq!(sandbox.on("b", "create --brief ~/b.md --path b").ok()["status"], "ready");
    assert_eq!(sandbox.status("b")["after"][0], "a");
}

/// However the rest is mangled, a plain header that the mangling leaves alone is read or is a fault.
#[test]
fn mangled_pointers_never_panic_or_lose_a_dependency() {
    let seeds = ["cart", "search", "polish"]
        .map(|name| read(project_file(&format!("fixtures/plans/pointers/{name}.md"))));
    let pieces = [
        "\n",
        "\n\n",
        "```",
        "~~~",
        "<!--",
        "-->",
        "> ",
        "- ",
        "# ",
        "|",
        ":",
        "：",
        ",",
        "**",
        "_",
        "[",
        "](",
        ")",
        "é",
        "—",
        "\t",
        "---",
        "OPEN-1",
        "Status:",
        "Blocked by:",
        "Contract refs:",
        "@",
        ".md",
        "\u{202e}",
    ];
    for seed in 0..scaled(2_000, 200_000) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text: Vec<char> = random.choice(&seeds).unwrap().chars().collect();
        for _ in 0..random.usize(1..12) {
            let start = random.usize(..=text.len());
            let end = (start + random.usize(..6)).min(text.len());
            text.splice(start..end, random.choice(pieces).unwrap().chars());
        }
        let text: String = text.into_iter().collect();
        let brief = Brief::parse(&format!("{text}\n\nBlocked by: witness\n"));
        let is_read = brief.after.iter().any(|id| id.as_str() == "witness");
        assert!(is_read || !brief.faults.is_empty(), "seed {seed}: {text:?}");
        assert!(!brief.title.contains(['\n', '\u{202e}']), "seed {seed}");
        let _ = brief.ui.resolve();
    }
}
