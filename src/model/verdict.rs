//! A reviewer's verdict on one round.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ids::{Actor, Confidence},
    text::one_line,
};

/// The grade that a reviewer gives for SPEC or for QUALITY.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// The work is acceptable in this respect.
    #[serde(alias = "PASS", alias = "Pass")]
    Pass,
    /// The work must change in this respect.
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
    /// The problem should be fixed before the work lands.
    #[serde(alias = "important", alias = "Important")]
    Important,
    /// The work could be better.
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
    /// How much the finding matters.
    pub severity: Severity,
    /// The file that the finding is about, relative to the repository's root.
    pub path: Option<String>,
    /// The line in that file, or the first line of a range.
    pub line: Option<u32>,
    /// The last line of the range.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_line: Option<u32>,
    /// What is wrong. The text may have several lines, and code blocks.
    pub text: String,
}

impl Remark {
    /// The line or range that the finding is about, written as `41` or `41-48`.
    pub fn lines(&self) -> Option<String> {
        let first = self.line?;
        match self.end_line {
            Some(last) => Some(format!("{first}-{last}")),
            None => Some(first.to_string()),
        }
    }

    /// The whole finding as the verdict form writes it, without the bullet. Lines after the first are indented.
    pub fn to_markdown(&self) -> String {
        let location = match (&self.path, self.lines()) {
            (Some(path), Some(lines)) => format!("{}:{lines} ", one_line(path)),
            (Some(path), None) => format!("{} ", one_line(path)),
            (None, _) => String::new(),
        };
        format!("{} {location}{}", self.severity, self.text.replace('\n', "\n  "))
    }
}

/// Writes the finding on one line.
impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(&self.to_markdown()))
    }
}

/// What a reviewer decided. Anything else that they wrote stays in the round's copy of the verdict.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The reviewer's name, if the verdict states one.
    pub reviewer: Option<Actor>,
    /// Whether the work does what the brief asks, and no more.
    pub spec: Grade,
    /// Whether the work is well made.
    pub quality: Grade,
    /// How sure the reviewer is.
    pub confidence: Option<Confidence>,
    /// What the reviewer found.
    pub findings: Vec<Remark>,
}

impl Verdict {
    /// Whether SPEC or QUALITY is FAIL.
    pub fn has_failing_grade(&self) -> bool {
        [self.spec, self.quality].contains(&Grade::Fail)
    }

    /// Whether SPEC and QUALITY both pass, and no finding has one of the `blocking` severities.
    pub fn passes(&self, blocking: &[Severity]) -> bool {
        !self.has_failing_grade() && !self.findings.iter().any(|finding| blocking.contains(&finding.severity))
    }

    /// Describes the result of the round, such as `failed, because QUALITY is FAIL`.
    pub fn outcome(&self, blocking: &[Severity]) -> String {
        let mut causes = Vec::new();
        if self.spec == Grade::Fail {
            causes.push("SPEC is FAIL".to_owned());
        }
        if self.quality == Grade::Fail {
            causes.push("QUALITY is FAIL".to_owned());
        }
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
}
