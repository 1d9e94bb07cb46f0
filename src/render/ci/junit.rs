//! Writes a status report as JUnit XML, with one test case for each goal.

use std::io;

use quick_xml::{
    Writer,
    events::{BytesDecl, BytesText, Event},
};

use super::{
    github::LEGACY_COMMAND_MARKER,
    status_report::{ReportRow, RowResult, StatusReport},
};
use crate::{model::text::joined, render::escape_invisible};

struct JunitCase<'a> {
    name: &'a str,
    /// The child element that says why the case did not pass: `failure`, `error` or `skipped`.
    problem: Option<&'static str>,
    message: String,
    lines: Vec<String>,
}

impl<'a> From<&'a ReportRow> for JunitCase<'a> {
    fn from(row: &'a ReportRow) -> Self {
        let problem = match row.result {
            RowResult::Passed => None,
            RowResult::Failed => Some("failure"),
            RowResult::Skipped => Some("skipped"),
        };
        let lines = row.notes.iter().map(|note| format!("{}: {}", note.label, note.text)).collect();
        Self { name: &row.id, problem, message: format!("{}: {}", row.status, row.about), lines }
    }
}

impl StatusReport {
    /// Writes the report as JUnit XML.
    pub fn junit(&self) -> String {
        let mut writer = Writer::new_with_indent(Vec::new(), ' ', 2);
        self.write_suite(&mut writer).expect("writing to memory cannot fail");
        let xml = String::from_utf8_lossy(writer.get_ref());
        xml.replace(LEGACY_COMMAND_MARKER, "##&#91;") + "\n"
    }

    fn cases(&self) -> Vec<JunitCase<'_>> {
        let mut cases: Vec<_> = self.rows.iter().map(JunitCase::from).collect();
        if let Some(error) = &self.error {
            let message = format!("{}: {}", error.code(), error.message());
            let lines = vec![format!("Hint: {}", error.hint())];
            cases.push(JunitCase { name: "status", problem: Some("error"), message, lines });
        }
        // A run can be incomplete though every goal passes, for example while an acceptance item is
        // open. The report must still fail.
        if !self.incomplete.is_empty() && self.rows.iter().all(|row| row.result != RowResult::Failed) {
            let message = self.heading.clone();
            let lines = self.incomplete.iter().map(|reason| format!("Not complete: {reason}")).collect();
            cases.push(JunitCase { name: "(run)", problem: Some("failure"), message, lines });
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
        let attributes = || totals.iter().map(|(key, value)| (*key, value.as_str()));
        writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        writer.create_element("testsuites").with_attributes(attributes()).write_inner_content(|writer| {
            let suite = writer.create_element("testsuite").with_attributes(attributes());
            suite.write_inner_content(|writer| {
                cases.iter().try_for_each(|case| case.write(&self.name, writer))
            })?;
            Ok(())
        })?;
        Ok(())
    }
}

impl JunitCase<'_> {
    fn write(&self, class_name: &str, writer: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let attributes = [("classname", class_name), ("name", self.name)];
        let case = writer.create_element("testcase").with_attributes(attributes);
        let Some(problem) = self.problem else {
            case.write_empty()?;
            return Ok(());
        };
        let message = valid_in_xml(&self.message);
        let body = joined(self.lines.iter().map(|line| valid_in_xml(line)), "\n");
        case.write_inner_content(|writer| {
            let element = writer.create_element(problem).with_attribute(("message", message.as_str()));
            element.write_text_content(BytesText::new(&body))?;
            Ok(())
        })?;
        Ok(())
    }
}

/// XML cannot hold control characters, U+FFFE or U+FFFF, not even as character references.
fn valid_in_xml(text: &str) -> String {
    escape_invisible(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
