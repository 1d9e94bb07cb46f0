//! Verdict files as people and models write them.

use super::Submission;
use crate::{
    Code, Result,
    model::verdict::{Grade::*, Severity, Verdict},
    test_support::sample_form_in_skill,
};

const PASSED: &str = "SPEC: PASS\nQUALITY: PASS\n";

const FAILED: &str = "SPEC: PASS\nQUALITY: FAIL\n";

/// Reads a verdict under the default policy.
pub fn parse(text: &str) -> Result<Verdict> {
    Submission::parse(text, &[Severity::Blocker, Severity::Important]).map(|read| read.verdict)
}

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
        parse(text).is_ok_and(|read| (read.spec, read.quality) == (Pass, Fail) && read.findings.is_empty())
    };
    let misread: Vec<_> = MIXED.iter().filter(|text| !reads(text)).map(|text| (text, parse(text))).collect();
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
        "QUALITY: PASS only if the migration is added",
        "QUALITY: PASS after the injection is fixed",
        "QUALITY: **PASS** (once the tests are in)",
        "QUALITY: PASS - with reservations",
        "QUALITY: PASS\nonly if the migration is added",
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
        parse(&format!("SPEC: PASS\n{text}\n")).is_err_and(|error| error.code() == Code::BadVerdict)
    };
    let taken: Vec<_> = unclear.into_iter().filter(|text| !is_refused(text)).collect();
    assert!(taken.is_empty(), "{taken:#?}");
}

/// Findings that mean what they say, whatever the grades are.
pub const AS_THE_FORM_SHOWS: &[(&str, &[&str])] = &[
    ("## Findings\n- BLOCKER src/a.rs:41 It panics.", &["BLOCKER src/a.rs:41 It panics."]),
    ("## Findings\n1. **Blocker:** `src/a.rs:4-9` — x", &["BLOCKER src/a.rs:4-9 x"]),
    ("## Findings\n* [minor] ./a.rs:L7: x\n* (Important) y", &["MINOR a.rs:7 x", "IMPORTANT y"]),
    ("## Findings\n- `MINOR` x\n- 🔴 BLOCKER y\n- F3 nit: z", &["MINOR x", "BLOCKER y", "MINOR z"]),
    ("## Findings\n- a.rs:4 BLOCKER: x", &["BLOCKER a.rs:4 x"]),
    ("## Suggestions\n- BLOCKER x", &["BLOCKER x"]),
    ("## Findings\n- nit spelling\n- Minor a.rs:4 x", &["MINOR spelling", "MINOR a.rs:4 x"]),
    ("## Findings\n### BLOCKER: x\nwhy\n\n- how\n### MINOR: y", &["BLOCKER x why - how", "MINOR y"]),
    (
        "## Findings\n- MINOR x is\n  important to me\n  - detail\n  - BLOCKER y",
        &["MINOR x is important to me - detail", "BLOCKER y"],
    ),
    ("## Findings\nI found one thing:\n- MINOR x\n\nGood work overall.", &["MINOR x"]),
    ("## Findings\n| Severity | Location | Issue |\n|--|--|--|\n| MINOR | a.rs:4 | x |", &["MINOR a.rs:4 x"]),
    (
        "1. `a.rs:1` - BLOCKER: x\n## Review\n1. a.rs:2 — **BLOCKER**: y",
        &["BLOCKER a.rs:1 x", "BLOCKER a.rs:2 y"],
    ),
    ("- BLOCKER x\nMinor: y", &["BLOCKER x", "MINOR y"]),
    ("## What I saw\n- BLOCKER x\n- y", &["BLOCKER x"]),
    (
        "## Findings\n- BLOCKER The path is resolved by guessing",
        &["BLOCKER The path is resolved by guessing"],
    ),
    (
        "## Findings\n- F2 BLOCKER The path is resolved by guessing",
        &["BLOCKER The path is resolved by guessing"],
    ),
    (
        "## Findings\n- BLOCKER No changes to the schema were made",
        &["BLOCKER No changes to the schema were made"],
    ),
    ("## Findings\n- BLOCKER No issues are ever closed", &["BLOCKER No issues are ever closed"]),
    ("## Suggestions\n- [a.rs:3](a.rs#L3) y\n- Rename it", &["MINOR a.rs:3 y", "MINOR Rename it"]),
    (
        "## Review\n### The name\n- Severity: Low\n- Rename it.",
        &["MINOR The name - Severity: Low - Rename it."],
    ),
    ("## Findings\n- [P3] x\n- Non-blocking: y", &["MINOR x", "MINOR y"]),
];

/// Text that is refused beside two passes, and the findings that it has beside a FAIL.
pub const IN_OTHER_SHAPES: &[(&str, &[&str])] = &[
    ("## Findings\n1. **Critical:** `src/a.rs:4-9` — x", &["BLOCKER src/a.rs:4-9 x"]),
    ("## Findings\n- x\n- minor.rs is empty", &["IMPORTANT x", "IMPORTANT minor.rs is empty"]),
    ("## Findings\n- Minor versions differ", &["IMPORTANT Minor versions differ"]),
    ("## Critical / Important Findings\n- x\n## Suggestions\n- y", &["IMPORTANT x", "MINOR y"]),
    ("## Issues\n### Critical (must fix)\n1. x\n### Minor (nice to have)\n1. y", &["BLOCKER x", "MINOR y"]),
    ("## Blocking issues\n- x\n## Non-blocking\n- y", &["BLOCKER x", "MINOR y"]),
    ("## Key findings (2)\n- x\n## Concerns\n- y", &["IMPORTANT x", "IMPORTANT y"]),
    ("**Findings**\n- x\n\n**Suggestions:**\n- y\n\nNotes:\n- z", &["IMPORTANT x", "MINOR y"]),
    ("## Findings\n### Spec\n- x\n### Quality\n- Slow on y", &["IMPORTANT x", "IMPORTANT Slow on y"]),
    ("## Findings\n### src/a.rs\n- x\n### Strengths\n- y", &["IMPORTANT x"]),
    ("## Findings\n### The id panics\n## Notes\nz", &["IMPORTANT The id panics"]),
    ("## Findings\n- **Critical:**\n  - x\n- Minor:\n  - y", &["BLOCKER x", "MINOR y"]),
    ("## Findings\n### 1. Injection\n**Severity:** Critical", &["BLOCKER Injection **Severity:** Critical"]),
    ("## Findings\n- None of it is tested", &["IMPORTANT None of it is tested"]),
    ("## Findings\n- None, but the id panics", &["IMPORTANT None, but the id panics"]),
    ("## Findings\n- No fix for the security issue", &["IMPORTANT No fix for the security issue"]),
    (
        "## Important — the cache is never emptied\n\nIt grows.",
        &["IMPORTANT the cache is never emptied It grows."],
    ),
    ("## Blocker 1 — totals are off", &["BLOCKER totals are off"]),
    ("## P1\n\n### [P1] A failed save stays", &["IMPORTANT A failed save stays"]),
    ("## [MUST-FIX] Take it out", &["BLOCKER Take it out"]),
    ("## Security review\n- **High:** a.rs:1 x\n- Important: I read it all", &["IMPORTANT a.rs:1 x"]),
    ("## Findings\nThe id panics here:\n```\nid.unwrap()\n```", &[]),
    ("## Findings\nNo issues found.\n\n- The patch matches the brief.", &[]),
    ("Findings: the id panics", &[]),
    ("FINDINGS: Critical 1; Important 0; Minor 2.", &[]),
    ("| Critical | 2 |", &[]),
    ("## Previous findings\n- BLOCKER f:1 still panics on empty input", &[]),
    ("## Status of previous findings\n- F2 is only partly fixed", &[]),
    ("F1 is fixed, but F2 is not.", &[]),
    ("**Ready to merge?** With fixes", &[]),
    ("Recommendation: request changes", &[]),
    ("Do not merge this yet.", &[]),
    ("I can't approve it.", &[]),
    ("Approved once the migration is added.", &[]),
    ("The missing lock is a blocker for me.", &[]),
    ("There is one critical security issue in the parser.", &[]),
    ("The race must be fixed before merging.", &[]),
    ("Pagination ❌", &[]),
];

/// Text that holds no finding and no objection.
const HARMLESS: &[&str] = &[
    "## Findings\nNone",
    "## Findings\n- _None._\n\nNice work.\n## Suggestions\nN/A",
    "## Findings\nNo blocking issues found.\n## Suggestions\n(none)",
    "## Findings\n- Critical: none\n- None - it is all tested",
    "## Findings\nNice work, and well tested.",
    "## Findings\n### Spec\nNo actionable findings.\n### Quality\nNone.",
    "## Findings\nI found no issues. It does what is asked.",
    "## Findings\n- F1 is fixed.",
    "### Critical (must fix)\nNone.\n### Important\n- None",
    "Findings: none\n\nCritical paths are tested.",
    "FINDINGS: Critical 0; Important 0; Minor 0.",
    "FINDINGS: 0 Critical, 0 Important, 0 Minor.",
    "## Summary\n- Critical: 0\n| Critical | 0 |",
    "No critical, important or minor issues remain. Nothing here is a blocker.",
    "Important to say: the tests are good. It rejects an empty list, and the tests fail without it.",
    "## Resolved findings\n- F1 BLOCKER x is fixed",
    "## Follow-up\n- F1 (BLOCKER) x: fixed",
    "## Strengths\n- Clear\n\n**Ready to merge?** Yes",
    "## Findings\n> - BLOCKER x\n```\n- BLOCKER y\n```",
];

fn findings_in(text: &str) -> Vec<String> {
    parse(text).map_or_else(
        |error| vec![error.code().to_string()],
        |verdict| verdict.findings.iter().map(ToString::to_string).collect(),
    )
}

#[track_caller]
fn assert_findings<'a>(grades: &str, cases: impl IntoIterator<Item = (&'a str, &'a [&'a str])>) {
    let read =
        cases.into_iter().map(|(text, wanted)| (text, findings_in(&format!("{grades}\n{text}\n")), wanted));
    let misread: Vec<_> =
        read.filter(|(_, found, wanted)| found != wanted).map(|case| format!("{case:?}")).collect();
    assert!(misread.is_empty(), "{misread:#?}");
}

#[test]
fn findings_written_as_the_form_shows_mean_what_they_say() {
    assert_findings(PASSED, AS_THE_FORM_SHOWS.iter().copied());
    assert_findings(FAILED, AS_THE_FORM_SHOWS.iter().copied());
}

#[test]
fn beside_two_passes_what_may_be_an_objection_is_refused() {
    assert_findings(PASSED, IN_OTHER_SHAPES.iter().map(|(text, _)| (*text, &["bad_verdict"][..])));
}

#[test]
fn an_objection_in_prose_and_a_mended_finding_in_the_forms_shape_are_asked_again() {
    for text in [
        "QUALITY: PASS - add the migration first",
        "SPEC: PASS (partial: the delete endpoint is missing)",
        "## Must be fixed before merge\n- Add the migration",
        "**Severity:** High\nThe key is nullable.",
        "<details><summary>Critical (1)</summary>\n\nSQL injection\n</details>",
        "No blockers except the missing migration.",
        "I'm blocking this on the missing migration.",
        "On second thought, QUALITY should be FAIL.",
        "Safe to merge: no",
        "Approve with required changes.",
        "Hold off on merging: it deletes user data.",
        "Merge after fixing the null check.",
        "Fix the race, then merge.",
        "I withhold approval.",
        "This needs another round.",
        "## Findings\n- MINOR a:3 Naming. Do not merge until it is fixed.",
        "> [!CAUTION]\n> BLOCKER drops data.",
        "## Findings\n- BLOCKER F1 a:1 is now fixed",
        "## Findings\n- BLOCKER (F1): resolved",
        "## Findings\n- [x] F1 BLOCKER a:1 It panics.",
        "## Findings\n- ~~BLOCKER a:1 It panics.~~ fixed",
        "## Findings\n- BLOCKER a:1 (fixed in this round)",
        "## Findings\n- BLOCKER issues were not found.",
    ] {
        assert_eq!(findings_in(&format!("{PASSED}\n{text}\n")), ["bad_verdict"], "{text}");
    }
}

#[test]
fn beside_a_fail_plain_findings_are_taken_and_none_is_invented() {
    assert_findings(FAILED, IN_OTHER_SHAPES.iter().copied());
}

#[test]
fn denials_tallies_and_praise_are_no_objection() {
    for grades in [PASSED, FAILED] {
        assert_findings(grades, HARMLESS.iter().map(|text| (*text, &[][..])));
    }
}

#[test]
fn a_no_break_space_is_a_space() {
    assert!(parse(&format!("{PASSED}\nLooks good. Critical: none.\n").replace(' ', "\u{a0}")).is_ok());
}

#[test]
fn json_that_opens_with_a_comment_is_refused_and_not_read_as_markdown() {
    let json = "{\n\"spec\": \"pass\",\n\"quality\": \"fail\"\n}";
    assert!(parse(json).is_ok());
    for comment in ["// exported\n", "/* one\ntwo */ "] {
        assert_eq!(parse(&format!("{comment}{json}")).unwrap_err().code(), Code::BadVerdict);
    }
}

#[test]
fn a_refusal_quotes_the_line_and_shows_how_to_restate_it() {
    let refusal = parse("SPEC: PASS\nQUALITY: PASS only if the migration is added\n").unwrap_err();
    assert!(
        refusal.message().contains("line 2") && refusal.message().contains("only if the migration is added")
    );
    assert!(refusal.hint().contains("- BLOCKER src/api.rs:41"));
}

#[test]
fn a_suggestion_never_fails_a_round_in_which_every_finding_blocks() {
    let all = [Severity::Blocker, Severity::Important, Severity::Minor];
    let refusal = Submission::parse(&format!("{PASSED}## Suggestions\n- Rename it"), &all).unwrap_err();
    assert_eq!(refusal.code(), Code::BadVerdict);
}

#[test]
fn a_finding_keeps_its_lines_and_code_blocks() {
    let text = "## Findings\n- BLOCKER a.rs:4-9 It panics:\n  ```\n  if x {\n      - MINOR y\n  ```\n  Check first.\n- MINOR z";
    let findings = parse(&format!("{PASSED}{text}")).unwrap().findings;
    assert_eq!(findings[0].text, "It panics:\n```\nif x {\n    - MINOR y\n```\nCheck first.");
    assert_eq!((findings.len(), findings[0].line, findings[0].end_line), (2, Some(4), Some(9)));
}

#[test]
fn a_finding_that_repeats_a_failed_grade_is_kept() {
    let text = "SPEC: FAIL\nQUALITY: PASS\n## Findings\n- Spec: fails to sort";
    assert_eq!(findings_in(text), ["IMPORTANT Spec: fails to sort"]);
}

#[test]
fn the_sample_verdict_in_the_reviewers_skill_has_one_finding() {
    assert_eq!(parse(&sample_form_in_skill("reviewer")).unwrap().findings.len(), 1);
}

#[test]
fn reviewer_and_confidence_are_read() {
    for (lines, confidence) in [
        ("Reviewer: ann\nConfidence: 9", "9"),
        ("- **Reviewer:** `ann`\n- **Confidence:** 8.5/10", "8.5"),
        ("reviewer: ann\nconfidence: 7,5 (I ran no tests)\nConfidence: 9 out of 10", "7.5"),
    ] {
        let verdict = parse(&format!("{lines}\n{PASSED}")).unwrap();
        assert_eq!(verdict.reviewer.unwrap().as_str(), "ann");
        assert_eq!(verdict.confidence.unwrap().to_string(), confidence);
    }
}
