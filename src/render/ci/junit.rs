//! A test report, with a test case for each goal.

use std::io;

use quick_xml::{
    Writer,
    events::{BytesDecl, BytesText, Event},
};

use super::{
    github::OLD_MARK,
    report::{Grade, Report, Row},
};
use crate::{model::text::joined, render::visible};

struct Case<'a> {
    name: &'a str,
    /// Its element, unless it passed: `failure`, `error` or `skipped`.
    problem: Option<&'static str>,
    message: String,
    lines: Vec<String>,
}

impl<'a> From<&'a Row> for Case<'a> {
    fn from(row: &'a Row) -> Self {
        let problem = match row.grade {
            Grade::Passed => None,
            Grade::Failed => Some("failure"),
            Grade::Skipped => Some("skipped"),
        };
        let lines = row.notes.iter().map(|(label, note)| format!("{label}: {note}")).collect();
        Self { name: &row.id, problem, message: format!("{}: {}", row.status, row.about), lines }
    }
}

impl Report {
    /// The report as JUnit XML.
    pub fn junit(&self) -> String {
        let mut writer = Writer::new_with_indent(Vec::new(), ' ', 2);
        self.write_suite(&mut writer).expect("writing to memory cannot fail");
        let xml = String::from_utf8_lossy(writer.get_ref());
        xml.replace(OLD_MARK, "##&#91;") + "\n"
    }

    fn cases(&self) -> Vec<Case<'_>> {
        let mut cases: Vec<_> = self.rows.iter().map(Case::from).collect();
        if let Some(error) = &self.error {
            let message = format!("{}: {}", error.code(), error.message());
            let lines = vec![format!("Hint: {}", error.hint())];
            cases.push(Case { name: "status", problem: Some("error"), message, lines });
        }
        // An open acceptance item, say, keeps a run incomplete though no goal is to blame.
        if !self.reasons.is_empty() && self.rows.iter().all(|row| row.grade != Grade::Failed) {
            let lines = self.reasons.iter().map(|reason| format!("Not complete: {reason}")).collect();
            cases.push(Case {
                name: "(run)",
                problem: Some("failure"),
                message: self.heading.clone(),
                lines,
            });
        }
        cases
    }

    fn write_suite(&self, writer: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let cases = self.cases();
        let count = |problem| cases.iter().filter(|case| case.problem == Some(problem)).count().to_string();
        let totals = [
            ("name", self.name.clone()),
            ("tests", cases.len().to_string()),
            ("failures", count("failure")),
            ("errors", count("error")),
            ("skipped", count("skipped")),
        ];
        let totals = || totals.iter().map(|(key, value)| (*key, value.as_str()));
        writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        writer.create_element("testsuites").with_attributes(totals()).write_inner_content(|writer| {
            let suite = writer.create_element("testsuite").with_attributes(totals());
            suite.write_inner_content(|writer| {
                cases.iter().try_for_each(|case| case.write(&self.name, writer))
            })?;
            Ok(())
        })?;
        Ok(())
    }
}

impl Case<'_> {
    fn write(&self, class: &str, writer: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let case =
            writer.create_element("testcase").with_attributes([("classname", class), ("name", self.name)]);
        let Some(problem) = self.problem else { return case.write_empty().map(drop) };
        let body = joined(self.lines.iter().map(|line| storable(line)), "\n");
        case.write_inner_content(|writer| {
            let element =
                writer.create_element(problem).with_attribute(("message", &*storable(&self.message)));
            element.write_text_content(BytesText::new(&body)).map(drop)
        })?;
        Ok(())
    }
}

/// XML has no way to hold control characters or these two, not even as references.
fn storable(text: &str) -> String {
    visible(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
