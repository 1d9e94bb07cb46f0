//! `status` as a job summary and as JUnit XML, each read back by a parser.

use pulldown_cmark::{Event, Options, Parser, Tag};
use quick_xml::events::Event as Xml;

use super::annotations::commands;
use crate::harness::{FAIL, Sandbox};

const REASON: &str =
    "a|b <img src=x> [l](javascript:x) *e* `c` &amp; ]]> \"q\" ##[error] \\ https://a.example";

/// A run with a goal that is verified, one that failed review, one blocked and one cancelled.
fn mixed_run() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.work("done", "--path src", "echo x >> src/a.txt");
    sandbox.approve("done");
    sandbox.work("rework", "--path lib", "echo x >> lib/o.txt");
    sandbox.freeze("rework", FAIL);
    sandbox.on("rework", "verdict");
    for (goal, status) in [("stuck", "blocked"), ("dropped", "cancelled")] {
        sandbox.create(goal, &format!("--path {goal} --no-start")).ok();
        sandbox
            .on(goal, &format!("record --status {status} --reason '{REASON}\n::error::\u{1b}\u{ffff}'"))
            .ok();
    }
    sandbox
}

/// Each test case as `name`, or as `name problem`.
#[track_caller]
pub fn cases(xml: &str) -> Vec<String> {
    let (mut reader, mut cases) = (quick_xml::Reader::from_str(xml), Vec::<String>::new());
    loop {
        match reader.read_event().unwrap() {
            Xml::Start(tag) | Xml::Empty(tag) => match tag.name().as_ref() {
                "testcase" => cases.push(tag.try_get_attribute("name").unwrap().unwrap().value.into_owned()),
                "testsuite" | "testsuites" => {}
                problem => cases.last_mut().unwrap().extend([" ", problem]),
            },
            Xml::Eof => return cases,
            _ => {}
        }
    }
}

/// The cells of each row. Any markup but our own fails.
#[track_caller]
fn table(markdown: &str) -> Vec<Vec<String>> {
    let (mut rows, mut in_cell) = (Vec::<Vec<String>>::new(), false);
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
    let sandbox = mixed_run();
    for (flag, exit) in [("", 0), ("--require-complete", 4)] {
        let summary = sandbox.wp(&format!("status --run r --format markdown {flag}"));
        assert_eq!(summary.exit, Some(exit));
        assert!(summary.text().starts_with("## Run r is not complete\n") && commands(&summary).is_empty());
        let rows = table(&summary.text());
        let standings: Vec<_> = rows[1..].iter().map(|row| row[..2].join(" ")).collect();
        assert_eq!(standings, ["done verified", "rework in-progress", "stuck blocked", "dropped cancelled"]);
        assert!(rows[2][3].contains("F1 BLOCKER src/a.txt:41") && rows[3][3].contains(REASON), "{rows:?}");

        let report = sandbox.wp(&format!("status --run r --format junit {flag}"));
        let xml = report.text();
        assert_eq!(report.exit, Some(exit));
        assert_eq!(cases(&xml), ["done", "rework failure", "stuck failure", "dropped skipped"]);
        assert!(xml.contains(r#"<testsuite name="r" tests="4" failures="2" errors="0" skipped="1">"#));
        assert!(
            !xml.contains(['\u{1b}', '\u{ffff}']) && !xml.contains("<img") && commands(&report).is_empty()
        );
    }
}

#[test]
fn the_test_report_is_green_only_when_the_run_is_complete() {
    let sandbox = Sandbox::new();
    sandbox.work("g", "--path src", "echo x >> src/a.txt");
    sandbox.approve("g");
    let report = sandbox.wp("status --run r --require-complete --format junit");
    assert_eq!((report.exit, cases(&report.text())), (Some(0), vec!["g".to_owned()]));
    sandbox.wp("uat --run r --fix-now 'It is slow'").ok();
    assert_eq!(cases(&sandbox.wp("status --run r --format junit").text()), ["g", "(run) failure"]);
}

#[test]
fn with_no_run_named_each_run_is_a_row() {
    let sandbox = Sandbox::new();
    assert!(cases(&sandbox.wp("status --format junit").text()).is_empty());
    sandbox.create("g", "--path src").ok();
    assert_eq!(cases(&sandbox.wp("status --format junit").text()), ["r failure"]);
    assert_eq!(
        table(&sandbox.wp("status --format markdown").text())[1][..3],
        ["r", "incomplete", "1 in-progress"]
    );
}

#[test]
fn a_run_that_cannot_be_read_is_an_error_in_the_report() {
    let sandbox = Sandbox::new();
    let report = sandbox.wp("status --run missing --format junit");
    assert_eq!((report.exit, cases(&report.text())), (Some(2), vec!["status error".to_owned()]));
    assert!(sandbox.wp("status --run missing --format markdown").text().contains("unknown_run"));
}
