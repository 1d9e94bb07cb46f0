//! `status` as a job summary and as JUnit XML, each read back by a parser.

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::harness::{FAIL, TestRepo, junit_cases, workflow_commands};

/// Text that needs escaping in Markdown, in XML and in a GitHub log.
const REASON: &str =
    "a|b <img src=x> [l](javascript:x) *e* `c` &amp; ]]> \"q\" ##[error] \\ https://a.example";

/// Makes a run with four goals: one verified, one that failed review, one blocked and one cancelled.
fn mixed_run() -> TestRepo {
    let repo = TestRepo::new();
    repo.create_and_edit("done", "--path src", "echo x >> src/a.txt");
    repo.approve("done");
    repo.create_and_edit("rework", "--path lib", "echo x >> lib/o.txt");
    repo.review_with_verdict("rework", FAIL);
    repo.on_goal("rework", "verdict");
    for (goal, status) in [("stuck", "blocked"), ("dropped", "cancelled")] {
        repo.create(goal, &format!("--path {goal} --no-start")).ok();
        repo.on_goal(goal, &format!("record --status {status} --reason '{REASON}\n::error::\u{1b}\u{ffff}'"))
            .ok();
    }
    repo
}

/// Parses a Markdown table into the text of its cells. Panics on a link, an image, emphasis or HTML, which
/// could only come from text that was not escaped.
#[track_caller]
fn markdown_rows(markdown: &str) -> Vec<Vec<String>> {
    let mut rows = Vec::<Vec<String>>::new();
    let mut in_cell = false;
    for event in Parser::new_ext(markdown, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
        match event {
            Event::Start(Tag::TableHead | Tag::TableRow) => rows.push(Vec::new()),
            Event::Start(Tag::TableCell) => {
                rows.last_mut().unwrap().push(String::new());
                in_cell = true;
            }
            Event::End(pulldown_cmark::TagEnd::TableCell) => in_cell = false,
            Event::Text(text) | Event::Code(text) if in_cell => {
                rows.last_mut().unwrap().last_mut().unwrap().push_str(&text);
            }
            Event::Start(Tag::Link { .. } | Tag::Image { .. } | Tag::Emphasis)
            | Event::InlineHtml(_)
            | Event::Html(_) => {
                panic!("{event:?} in {markdown}")
            }
            _ => {}
        }
    }
    rows
}

#[test]
fn both_reports_show_every_goal_even_when_status_refuses() {
    let repo = mixed_run();
    for (flag, exit) in [("", 0), ("--require-complete", 4)] {
        let summary = repo.wp(&format!("status --run r --format markdown {flag}"));
        assert_eq!(summary.exit, Some(exit));
        assert!(summary.stdout_text().starts_with("## Run r is not complete\n"));
        assert!(workflow_commands(&summary).is_empty());
        let rows = markdown_rows(&summary.stdout_text());
        let statuses: Vec<_> = rows[1..].iter().map(|row| row[..2].join(" ")).collect();
        assert_eq!(statuses, ["done verified", "rework in-progress", "stuck blocked", "dropped cancelled"]);
        assert!(rows[2][3].contains("F1 BLOCKER src/a.txt:41"), "{rows:?}");
        assert!(rows[3][3].contains(REASON), "{rows:?}");

        let report = repo.wp(&format!("status --run r --format junit {flag}"));
        let xml = report.stdout_text();
        assert_eq!(report.exit, Some(exit));
        assert_eq!(junit_cases(&xml), ["done", "rework failure", "stuck failure", "dropped skipped"]);
        assert!(xml.contains(r#"<testsuite name="r" tests="4" failures="2" errors="0" skipped="1">"#));
        assert!(!xml.contains(['\u{1b}', '\u{ffff}']));
        assert!(!xml.contains("<img"));
        assert!(workflow_commands(&report).is_empty());
    }
}

#[test]
fn the_test_report_is_green_only_when_the_run_is_complete() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.approve("g");
    let report = repo.wp("status --run r --require-complete --format junit");
    assert_eq!(report.exit, Some(0));
    assert_eq!(junit_cases(&report.stdout_text()), vec!["g".to_owned()]);
    repo.wp("uat --run r --fix-now 'It is slow'").ok();
    assert_eq!(junit_cases(&repo.wp("status --run r --format junit").stdout_text()), ["g", "(run) failure"]);
}

#[test]
fn with_no_run_named_each_run_is_a_row() {
    let repo = TestRepo::new();
    assert!(junit_cases(&repo.wp("status --format junit").stdout_text()).is_empty());
    repo.create("g", "--path src").ok();
    assert_eq!(junit_cases(&repo.wp("status --format junit").stdout_text()), ["r failure"]);
    assert_eq!(
        markdown_rows(&repo.wp("status --format markdown").stdout_text())[1][..3],
        ["r", "incomplete", "1 in-progress"]
    );
}

#[test]
fn a_run_that_cannot_be_read_is_an_error_in_the_report() {
    let repo = TestRepo::new();
    let report = repo.wp("status --run missing --format junit");
    assert_eq!(report.exit, Some(2));
    assert_eq!(junit_cases(&report.stdout_text()), vec!["status error".to_owned()]);
    assert!(repo.wp("status --run missing --format markdown").stdout_text().contains("unknown_run"));
}
