//! Reads a reviewer's verdict file. What is unclear is refused, never read as a pass.

mod grade;
mod reader;
mod remark;
mod section;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ids::{Actor, Confidence},
    text::one_line,
};
use crate::{Code, Error, Result};

/// The answer on one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// It passes.
    Pass,
    /// It fails.
    Fail,
}

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Severity {
    /// The work is wrong.
    #[serde(alias = "blocker", alias = "Blocker")]
    Blocker,
    /// It should be fixed first.
    #[serde(alias = "important", alias = "Important")]
    Important,
    /// It could be better.
    #[serde(alias = "minor", alias = "Minor")]
    Minor,
}

impl fmt::Display for Grade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Pass { "PASS" } else { "FAIL" })
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One thing that a reviewer found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remark {
    /// How much it matters.
    pub severity: Severity,
    /// The file that it is about.
    pub path: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
    /// What is wrong, with any secret redacted.
    pub text: String,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.severity)?;
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{path}:{line} {}", self.text),
            _ => f.write_str(&self.text),
        }
    }
}

/// What a verdict file says. Its other sections stay in the file, as notes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// Who gave it.
    pub reviewer: Option<Actor>,
    /// Whether the work does what the brief asks, and no more.
    pub spec: Grade,
    /// Whether it is well made.
    pub quality: Grade,
    /// How sure the reviewer is.
    pub confidence: Option<Confidence>,
    /// What the reviewer found.
    pub findings: Vec<Remark>,
}

impl Verdict {
    /// Whether SPEC or QUALITY is FAIL.
    pub fn fails_an_axis(&self) -> bool {
        [self.spec, self.quality].contains(&Grade::Fail)
    }

    /// Whether both axes pass, and no finding is of a `blocking` severity.
    pub fn passes(&self, blocking: &[Severity]) -> bool {
        !self.fails_an_axis() && !self.findings.iter().any(|finding| blocking.contains(&finding.severity))
    }

    /// Reads a verdict file.
    pub fn parse(text: &str) -> Result<Self> {
        reader::read(text).map_err(|cause| {
            let hint = "Write one line `SPEC: PASS` or `SPEC: FAIL`, and one such line for QUALITY, \
                        outside quotes and fences.";
            Error::new(Code::BadVerdict, cause, hint)
        })
    }
}

/// The verdict file that gives these grades and findings.
pub fn file_of(spec: Grade, quality: Grade, findings: &[String]) -> String {
    let mut file = format!("SPEC: {spec}\nQUALITY: {quality}\n\n## Findings\n");
    for finding in findings.iter().map(|finding| one_line(finding)) {
        // With its severity in front, no text can read as a quotation, a fence or a grade.
        let (severity, text) = remark::marked(&finding)
            .filter(|_| remark::is_labelled(&finding))
            .unwrap_or((Severity::Important, &finding));
        file += &format!("- {severity} {text}\n");
    }
    file
}

/// The first run of letters and digits in `text`, with what stands before and after it.
struct Word<'t> {
    before: &'t str,
    text: &'t str,
    after: &'t str,
}

impl<'t> Word<'t> {
    fn first(text: &'t str) -> Self {
        let (before, rest) = text.split_at(text.find(char::is_alphanumeric).unwrap_or(text.len()));
        let (text, after) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len()));
        Self { before, text, after }
    }

    fn next(&self) -> Self {
        Self::first(self.after)
    }

    fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.text.eq_ignore_ascii_case(word))
    }

    fn is_capitals(&self) -> bool {
        !self.text.is_empty() && self.text.bytes().all(|byte| byte.is_ascii_uppercase())
    }

    fn is_last(&self) -> bool {
        self.next().text.is_empty()
    }

    /// Whether it only starts a longer name, such as `pass-through` or `minor.rs`.
    fn is_joined(&self) -> bool {
        let rest = self.after.strip_prefix(['-', '/', '.', '_']);
        rest.is_some_and(|rest| rest.starts_with(char::is_alphanumeric))
    }
}
