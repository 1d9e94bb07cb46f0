//! A reviewer's verdict on one round.
//!
//! A verdict is typed data. Flags, MCP and JSON files give it directly. The Markdown form has to be
//! read, and reading has three outcomes: the round passes, it fails, or the reviewer is asked to say
//! it again clearly.

mod finding;
mod grade;
mod objection;
mod reader;
mod typed;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::typed::{GivenFinding, VerdictFile};
use super::{
    ids::{Actor, Confidence},
    secret,
    text::one_line,
};
use crate::Result;

/// A regular expression that is compiled when it is first used.
macro_rules! pattern {
    ($($part:expr),+ $(,)?) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(&[$($part),+].concat()).expect("the pattern is fixed, and the tests use it")
        });
        &*PATTERN
    }};
}
use pattern;

/// The answer on one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// It passes.
    #[serde(alias = "PASS", alias = "Pass")]
    Pass,
    /// It fails.
    #[serde(alias = "FAIL", alias = "Fail")]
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
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Remark {
    /// How much it matters.
    pub severity: Severity,
    /// The file that it is about, from the repository's root.
    pub path: Option<String>,
    /// The line in that file, or the first line of a range.
    pub line: Option<u32>,
    /// The last line of the range.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_line: Option<u32>,
    /// What is wrong. It may have several lines, and code blocks.
    pub text: String,
}

impl Remark {
    /// The lines that it is about, as `41` or `41-48`.
    pub fn lines(&self) -> Option<String> {
        let first = self.line?;
        Some(self.end_line.map_or(first.to_string(), |last| format!("{first}-{last}")))
    }

    /// The finding as the form shows it, without the bullet. Later lines are indented under the first.
    pub fn in_full(&self) -> String {
        let place = match (&self.path, self.lines()) {
            (Some(path), Some(lines)) => format!("{}:{lines} ", one_line(path)),
            (Some(path), None) => format!("{} ", one_line(path)),
            (None, _) => String::new(),
        };
        format!("{} {place}{}", self.severity, self.text.replace('\n', "\n  "))
    }
}

/// The finding on one line.
impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(&self.in_full()))
    }
}

/// What a reviewer decided. Anything else that they wrote stays in the round's copy of the verdict.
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

    /// Says plainly how the round went, such as `failed, because QUALITY is FAIL`.
    pub fn outcome(&self, blocking: &[Severity]) -> String {
        let grades = [("SPEC", self.spec), ("QUALITY", self.quality)];
        let failed = grades.iter().filter(|(_, grade)| *grade == Grade::Fail);
        let mut causes: Vec<_> = failed.map(|(axis, _)| format!("{axis} is FAIL")).collect();
        match self.findings.iter().filter(|finding| blocking.contains(&finding.severity)).count() {
            0 => {}
            1 => causes.push("1 finding blocks".to_owned()),
            count => causes.push(format!("{count} findings block")),
        }
        if causes.is_empty() {
            "passed".to_owned()
        } else {
            format!("failed, because {}", causes.join(" and "))
        }
    }

    /// The verdict with no secret in its findings, which go on the record for good.
    pub fn redacted(mut self) -> Self {
        for finding in &mut self.findings {
            finding.text = secret::redact(&finding.text);
            finding.path = finding.path.as_deref().map(secret::redact);
        }
        self
    }
}

/// A verdict as it was handed in.
#[derive(Debug, Clone)]
pub struct Submission {
    /// What it decides.
    pub verdict: Verdict,
    /// The round that it says it is for.
    pub round: Option<usize>,
    /// All of it as Markdown, for the worker to read.
    pub text: String,
    /// Whether that text may say more than the grades and the findings do.
    pub has_notes: bool,
}

impl Submission {
    /// Reads a verdict file: JSON if it starts with a brace, and otherwise the Markdown form.
    /// `blocking` are the severities that would fail the round.
    pub fn parse(text: &str, blocking: &[Severity]) -> Result<Self> {
        if is_json(text) {
            return VerdictFile::parse(text)?.submission();
        }
        Ok(Self {
            verdict: reader::read(text, blocking)?,
            round: None,
            text: text.to_owned(),
            has_notes: true,
        })
    }
}

/// Whether a verdict file is meant as JSON. One that opens with a comment is too, and JSON's parser refuses it.
pub fn is_json(text: &str) -> bool {
    pattern!(r"^(\s|//.*|/\*(?s:.*?)\*/)*\{").is_match(text)
}
