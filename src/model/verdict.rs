//! A reviewer's verdict on one round.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ids::{Actor, Confidence},
    text::one_line,
};

/// The answer on one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
}
