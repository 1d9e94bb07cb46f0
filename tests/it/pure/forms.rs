//! Reports and verdicts, as the skills show them and as models write them.

use std::path::Path;

use work_package::formats::forms;

use crate::harness::read;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn skill(role: &str) -> String {
    read(Path::new(ROOT).join(format!(".agent/skills/work-package-{role}/SKILL.md")))
}

#[test]
fn the_sample_forms_read_as_they_are_meant() {
    let sample =
        |role| skill(role).split("```markdown\n").nth(1).unwrap().split("```").next().unwrap().to_owned();
    assert_eq!(super::verdicts::parse(&sample("reviewer")).unwrap().findings.len(), 1);
    assert!(forms::report_blocker(&sample("worker")).is_some());
}

#[test]
fn a_report_that_only_mentions_a_block_declares_none() {
    for report in
        ["## Status\nBlocked users get a 403.", "## Status\n- Blocked: no", "Status: blocked_users is done"]
    {
        assert_eq!(forms::report_blocker(report), None, "{report:?}");
    }
}
