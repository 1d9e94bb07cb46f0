//! The headers of an issue pointer.

use super::Brief;
use crate::test_support::{read_project_file, scaled};

/// The goals after `Blocked by:`, or `None` if the brief has a fault.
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

/// However the text before it is mangled, a plain `Blocked by:` header is either read or reported as a fault.
#[test]
fn mangled_pointers_never_panic_or_lose_a_dependency() {
    let seeds = ["cart", "search", "polish"]
        .map(|name| read_project_file(&format!("fixtures/plans/pointers/{name}.md")));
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

#[test]
fn other_words_for_a_dependency_are_read_as_mentions() {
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
}
