//! Verdict files as people and models write them.

use work_package::{
    Code,
    model::verdict::{Grade::*, Verdict},
};

use crate::harness::{Sandbox, path, read, texts, token};

const PASSED: &str = "SPEC: PASS\nQUALITY: PASS\n";

/// Each says that SPEC passes and QUALITY fails, and has no finding.
pub const MIXED: &[&str] = &[
    "SPEC: PASS\nQUALITY: FAIL",
    "spec: pass\nquality: fail",
    "**SPEC:** PASS\n**QUALITY**: **FAIL**",
    "**SPEC: PASS**\n__QUALITY: FAIL__",
    "- SPEC: PASS\n* QUALITY: FAIL",
    "1. Spec: Passed\n2) Quality: Failed",
    "## SPEC: PASS\n## QUALITY: FAIL",
    "## Spec\n\n**PASS**\n\n## Quality\n\nFAIL - the error paths",
    "Spec\n----\nPass.\n\nQuality\n-------\nFail.",
    "SPEC: ✅ PASS\nQUALITY: ❌ FAIL",
    "✅ SPEC: PASS\n❌ QUALITY: FAIL",
    "SPEC: PASS ✓\nQUALITY: FAIL ✗",
    "SPEC: ✅\nQUALITY: ❌",
    "SPEC: `PASS`\nQUALITY: [FAIL]",
    "SPEC — PASS\nQUALITY - FAIL",
    "\x1b[1mSPEC:\x1b[0m PASS\nQUALITY: \x1b[31mFAIL\x1b[0m",
    "SPEC = PASS\nQUALITY FAIL",
    "SPEC：PASS\nQUALITY:\u{a0}FAIL",
    "    SPEC:\tPASS  \n    QUALITY :FAIL",
    "SPEC: PASS (it failed in round 1)\nQUALITY: FAIL, though the tests pass",
    "SPEC: PASS - fails cleanly on bad input\nQUALITY: FAIL - passes raw ids on",
    "SPEC: pass with one remark\nQuality: fails on an empty list",
    "SPEC: PASS, QUALITY: FAIL",
    "SPEC: PASS (42 PASS, 0 FAIL; the tests FAIL without it)\nQUALITY: FAIL",
    "SPEC: PASS (was FAIL)\nQUALITY: FAIL",
    "SPEC: PASS | QUALITY: FAIL",
    "SPEC: PASS (quality aside); QUALITY: FAIL",
    "Verdict: SPEC PASS, QUALITY FAIL",
    "Spec compliance: PASS\nCode quality: FAIL\nOverall: FAIL",
    "| Axis | Verdict |\n|---|---|\n| SPEC | PASS |\n| QUALITY | FAIL |",
    "- [x] SPEC: PASS\n- [ ] SPEC: FAIL\n- [ ] QUALITY: PASS\n- [x] QUALITY: FAIL",
    "SPEC:\n- [x] PASS\n- [ ] FAIL\nQUALITY:\n- [ ] PASS\n- [x] FAIL",
    "SPEC: PASS | FAIL\nQUALITY: PASS | FAIL\n\nSPEC: PASS\nQUALITY: FAIL",
    "SPEC: PASS\nQUALITY: FAIL\n\n## Summary\nSPEC: PASS\nQuality passes no lint.",
    "> SPEC: FAIL\n```\nQUALITY: PASS\n```\n<!-- QUALITY: PASS -->\nSPEC: PASS\nQUALITY: FAIL",
];

#[test]
fn every_form_of_a_grade_reads_the_same() {
    let reads = |text: &&&str| {
        Verdict::parse(text)
            .is_ok_and(|read| (read.spec, read.quality) == (Pass, Fail) && read.findings.is_empty())
    };
    let misread: Vec<_> =
        MIXED.iter().filter(|text| !reads(text)).map(|text| (text, Verdict::parse(text))).collect();
    assert!(misread.is_empty(), "{misread:#?}");
}

#[test]
fn what_is_no_clear_grade_is_refused() {
    let unclear = [
        "",
        "QUALITY:",
        "QUALITY: PASS | FAIL",
        "QUALITY: **PASS** / **FAIL**",
        "QUALITY: <PASS or FAIL>",
        "QUALITY: ✅ | ❌",
        "QUALITY: ✅?",
        "QUALITY: PASS?",
        "QUALITY: PASS for the API, FAIL for the CLI",
        "QUALITY: PASS. Correction: FAIL",
        "QUALITY: PASS, if the migration is added",
        "QUALITY: ☐ PASS",
        "QUALITY: [ ] PASS",
        "QUALITY: ❌ PASS",
        "❌ QUALITY: PASS",
        "QUALITY: NOT PASS",
        "QUALITY: does not pass",
        "QUALITY: PASSABLE",
        "QUALITY: PASS-ish",
        "QUALITY: partial pass",
        "QUALITY: ~~PASS~~",
        "QUALITY: ~~PASS~~ FAIL, on a second look",
        "QUALITY: PASS -> FAIL on a second look",
        "~~QUALITY: PASS~~",
        "- [ ] QUALITY: PASS",
        "> QUALITY: PASS",
        "- > QUALITY: PASS",
        "```\nQUALITY: PASS\n```",
        "~~~\nQUALITY: PASS\n~~~",
        "<!--\nQUALITY: PASS\n-->",
        "QUALITY: PASS\n```\nQUALITY: FAIL",
        "I would write QUALITY: PASS if it were tested.",
        "- Quality passes unchecked ids to the parser.",
        "- Quality: pass-through of ids is missing.",
        "## Quality\nPass the id on, or it panics.",
        "QUALITY: PASS\nQUALITY: FAIL",
        "QUALITY: PASS\n\x1b]\nQUALITY: FAIL",
        "QUALITY: PASS\n- **Quality:** failure",
        "QUALITY: PASS\n- Quality: not passed",
        "QUALITY: PASS\n- Quality: ❌ needs work",
        "QUALITY: PASS\nUpdate: QUALITY: FAIL",
        "QUALITY: PASS\nVerdict: FAIL",
        "QUALITY: PASS\n**Verdict: Request changes**",
        "QUALITY:\n- [x] PASS\n- [x] FAIL",
        "QUALITY: PASS\nReviewer: ann\nReviewer: bob",
        "QUALITY: PASS\nConfidence: 90%",
        "QUALITY: PASS\nConfidence: 5 out of 5",
        "QUALITY: PASS\nConfidence: 11",
    ];
    let is_refused = |text: &&str| {
        Verdict::parse(&format!("SPEC: PASS\n{text}\n")).is_err_and(|error| error.code() == Code::BadVerdict)
    };
    let taken: Vec<_> = unclear.into_iter().filter(|text| !is_refused(text)).collect();
    assert!(taken.is_empty(), "{taken:#?}");
}

/// What follows two passing grades, and the findings in it.
pub const FINDINGS: &[(&str, &[&str])] = &[
    ("## Findings\n- BLOCKER src/a.rs:41 It panics.", &["BLOCKER src/a.rs:41 It panics."]),
    ("## Findings\n1. **Critical:** `src/a.rs:4-9` — x", &["BLOCKER src/a.rs:4 x"]),
    ("## Findings\n* [minor] ./a.rs:L7: x\n* (Important) y", &["MINOR a.rs:7 x", "IMPORTANT y"]),
    ("## Findings\n- `MINOR` x\n- 🔴 BLOCKER y\n- F3 nit: z", &["MINOR x", "BLOCKER y", "MINOR z"]),
    (
        "## Findings\n- a.rs:4 BLOCKER: x\n- a.rs:5 Minor version is wrong",
        &["BLOCKER a.rs:4 x", "IMPORTANT a.rs:5 Minor version is wrong"],
    ),
    ("## Findings\n- x\n- minor.rs is empty", &["IMPORTANT x", "IMPORTANT minor.rs is empty"]),
    ("## Critical / Important Findings\n- x\n## Suggestions\n- y", &["IMPORTANT x", "MINOR y"]),
    ("## Suggestions\n- BLOCKER x", &["BLOCKER x"]),
    (
        "## Findings\n- Minor versions differ\n- Suggestions page leaks",
        &["IMPORTANT Minor versions differ", "IMPORTANT Suggestions page leaks"],
    ),
    (
        "## Suggestions\n- Critical path is slow\n- Minor typo",
        &["BLOCKER Critical path is slow", "MINOR Minor typo"],
    ),
    ("## Findings\n- nit spelling\n- Minor a.rs:4 x", &["MINOR spelling", "MINOR a.rs:4 x"]),
    ("## Issues\n### Critical (must fix)\n1. x\n### Minor (nice to have)\n1. y", &["BLOCKER x", "MINOR y"]),
    ("## Blocking issues\n- x\n## Non-blocking\n- y", &["BLOCKER x", "MINOR y"]),
    ("## Key findings (2)\n- x\n## Concerns\n- y", &["IMPORTANT x", "IMPORTANT y"]),
    ("**Findings**\n- x\n\n**Suggestions:**\n- y\n\nNotes:\n- z", &["IMPORTANT x", "MINOR y"]),
    ("Findings: x\nSuggestions: y", &["IMPORTANT x", "MINOR y"]),
    ("## Findings\n### Spec\n- x\n### Quality\n- Fails on y", &["IMPORTANT x", "IMPORTANT Fails on y"]),
    ("## Findings\n### src/a.rs\n- x", &["IMPORTANT x"]),
    ("## Findings\n### The id panics\n## Notes\nz", &["IMPORTANT The id panics"]),
    ("## Findings\n### BLOCKER: x\nwhy\n\n- how\n### MINOR: y", &["BLOCKER x why how", "MINOR y"]),
    ("## Findings\n- **Critical:**\n  - x\n- Minor:\n  - y\n- z", &["BLOCKER x", "MINOR y", "IMPORTANT z"]),
    (
        "## Findings\n- MINOR x is\n  important to me\n  - detail\n  - BLOCKER y",
        &["MINOR x is important to me detail", "BLOCKER y"],
    ),
    ("## Findings\nI found one thing:\n- MINOR x\n\nGood work overall.", &["MINOR x"]),
    ("## Findings\nThe id panics here:\n```\nid.unwrap()\n```", &["IMPORTANT The id panics here:"]),
    ("## Findings\n| Severity | Location | Issue |\n|--|--|--|\n| MINOR | a.rs:4 | x |", &["MINOR a.rs:4 x"]),
    ("## Findings\n- Spec passes the id on", &["IMPORTANT Spec passes the id on"]),
    ("## Findings\n- None of it is tested", &["IMPORTANT None of it is tested"]),
    ("## Findings\n- None, but the id panics", &["IMPORTANT None, but the id panics"]),
    ("## Findings\n- None.unwrap() panics", &["IMPORTANT None.unwrap() panics"]),
    ("## Findings\n- No tests.\n- No review.", &["IMPORTANT No tests.", "IMPORTANT No review."]),
    (
        "## Security\n- Critical: x\n## Notes\n- BLOCKER y\n- Critical paths are tested",
        &["BLOCKER x", "BLOCKER y"],
    ),
    (
        "## High severity\n- x\n## Required changes\n- y\n## Low severity\n- z",
        &["IMPORTANT x", "IMPORTANT y", "MINOR z"],
    ),
    ("## Suggestions\n- Severity: BLOCKER, x\n- [a.rs:3](a.rs#L3) y", &["BLOCKER x", "MINOR a.rs:3 y"]),
    ("## Findings\n### 1. The id panics (Critical)\nSee x.", &["BLOCKER The id panics (Critical) See x."]),
    ("## Findings\n### Fit to the brief\nNo issues.", &[]),
    ("## Findings\n### 1. Injection\n**Severity:** Critical\nBind it.", &["BLOCKER Injection Bind it."]),
    ("## Review\n### Naming\n- Severity: Low\n- Rename it.", &["MINOR Naming Rename it."]),
    ("## Findings\n- x\n  - Severity: Critical\n- y", &["BLOCKER x", "IMPORTANT y"]),
    (
        "1. `a.rs:1` - BLOCKER: x\n## Review\n1. a.rs:2 — **BLOCKER**: y",
        &["BLOCKER a.rs:1 x", "BLOCKER a.rs:2 y"],
    ),
    (
        "## Critical issues (must fix before merge)\n- x\n## Findings (ordered by severity)\n- High: y",
        &["BLOCKER x", "IMPORTANT y"],
    ),
    ("**Minor**\n- x\n\n**Must fix before merge**\n- y", &["MINOR x", "IMPORTANT y"]),
    (
        "## Findings\n- [P3] x\n- Non-blocking: y\n- Low memory crashes it",
        &["MINOR x", "MINOR y", "IMPORTANT Low memory crashes it"],
    ),
    (
        "## Status of previous findings\n### F1 BLOCKER: x\nFixed.\n- F2 BLOCKER y is NOT fixed",
        &["BLOCKER y is NOT fixed"],
    ),
    ("## Follow-up\n- F1 (BLOCKER) x: fixed\n- F2 (BLOCKER) y: fixed, but z", &["BLOCKER y: fixed, but z"]),
    ("## Findings\nI found no issues. It does what is asked.\n### Why this passes\nIt is tested.", &[]),
    ("## Findings\n### Spec\nNo actionable findings.\n### Quality\n- x", &["IMPORTANT x"]),
    ("## Summary\n- Critical: 0\n| Critical | 0 |", &[]),
    ("## Findings\n- No fix for the security issue", &["IMPORTANT No fix for the security issue"]),
    ("## Security review\n- **High:** a.rs:1 x\n- Important: I read it all", &["IMPORTANT a.rs:1 x"]),
    ("- BLOCKER x\nMinor: y", &["BLOCKER x", "MINOR y"]),
    ("## What I saw\n- BLOCKER x\n- y", &["BLOCKER x"]),
    ("## Findings\nNone", &[]),
    ("## Findings\n- _None._\n\nNice work.\n## Suggestions\nN/A", &[]),
    ("## Findings\nNo blocking issues found.\n## Suggestions\n(none)", &[]),
    ("## Findings\n- Critical: none\n- None - it is all tested", &[]),
    ("Findings: none\n\nCritical paths are tested.", &[]),
    ("Important to say: the tests are good.", &[]),
    ("## Findings\n## Notes\n- Important: I ran the tests.\n## Strengths\n- Clear", &[]),
    ("## Resolved findings\n- F1 BLOCKER x is fixed", &[]),
    ("## Findings\n> - BLOCKER x\n```\n- BLOCKER y\n```", &[]),
];

fn findings_in(text: &str) -> Vec<String> {
    Verdict::parse(text).map_or_else(
        |error| vec![error.to_string()],
        |verdict| verdict.findings.iter().map(ToString::to_string).collect(),
    )
}

#[test]
fn no_finding_is_dropped_or_made_up() {
    let read =
        FINDINGS.iter().map(|(text, wanted)| (text, findings_in(&format!("{PASSED}\n{text}\n")), wanted));
    let misread: Vec<_> = read.filter(|(_, found, wanted)| found != *wanted).collect();
    assert!(misread.is_empty(), "{misread:#?}");
}

#[test]
fn a_finding_that_repeats_a_failed_grade_is_kept() {
    let text = "SPEC: FAIL\nQUALITY: PASS\n## Findings\n- Spec: fails to sort";
    assert_eq!(findings_in(text), ["IMPORTANT Spec: fails to sort"]);
}

#[test]
fn reviewer_and_confidence_are_read() {
    for (lines, confidence) in [
        ("Reviewer: ann\nConfidence: 9", "9"),
        ("- **Reviewer:** `ann`\n- **Confidence:** 8.5/10", "8.5"),
        ("reviewer: ann\nconfidence: 7,5 (I ran no tests)\nConfidence: 9 out of 10", "7.5"),
    ] {
        let verdict = Verdict::parse(&format!("{lines}\n{PASSED}")).unwrap();
        assert_eq!(verdict.reviewer.unwrap().as_str(), "ann");
        assert_eq!(verdict.confidence.unwrap().to_string(), confidence);
    }
}

#[test]
fn a_verdict_comes_from_the_form_a_file_or_flags() {
    let sandbox = Sandbox::new();
    sandbox.work("g", "--path src", super::EDIT);
    sandbox.on("g", "verdict").refused(4, "not_reviewed");
    let form = path(&sandbox.on("g", "review").ok()["verdictPath"]).to_owned();
    sandbox.on("g", "verdict").refused(4, "verdict_required");
    sandbox.write(&form, read(&form).replace("SPEC: PASS | FAIL", "SPEC: PASS"));
    sandbox.on("g", "verdict").refused(2, "bad_verdict");
    sandbox.on("g", "verdict --spec pass").refused(2, "usage");
    sandbox.on("g", "verdict --spec pass --quality pass --round 2").refused(4, "stale_review");

    let text = format!("\u{feff}SPEC: PASS\r\nQUALITY: PASS\r\n- MINOR It logs {}\r\n", token());
    sandbox.write("windows.md", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let taken = sandbox.on("g", "verdict --file ~/windows.md");
    assert_eq!(texts(&taken.ok()["findings"], "severity"), ["MINOR"]);
    assert!(!taken.text().contains(&token()));

    let flags = "--finding '> x' --finding '```' --finding 'Confidence: low' --finding 'critical a.rs:1 y'";
    let taken = sandbox.on("g", &format!("verdict --spec pass --quality pass {flags}")).ok();
    assert_eq!(texts(&taken["findings"], "text")[1..], ["> x", "Confidence: low", "y"]);
    assert_eq!((&taken["passed"], &taken["status"]), (&false.into(), &"in-progress".into()));
}
