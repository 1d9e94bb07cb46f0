//! Verdicts that arrive as typed data, from flags, MCP or a JSON file. Their prose is never interpreted.

use std::{convert::Infallible, fmt::Write, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;

use super::{Submission, finding};
use crate::{
    Code, Error, Result,
    formats::encoding::with_line_feeds,
    model::{
        ids::{Actor, Confidence},
        verdict::{Grade, Remark, Severity, Verdict},
    },
};

const JSON_HINT: &str = r#"Write it as in {"spec": "pass", "quality": "fail", "findings": [{"severity": "BLOCKER", "path": "src/api.rs", "line": 41, "text": "What is wrong."}]}."#;

/// A verdict on one round of a work-package goal.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VerdictFile {
    /// The schema that an editor checks this file against.
    #[serde(rename = "$schema")]
    pub schema: Option<String>,
    /// The round that was reviewed. The verdict is refused if this is not the latest round.
    pub round: Option<usize>,
    /// The reviewer's name.
    pub reviewer: Option<Actor>,
    /// Whether the work does what the brief asks, and no more.
    pub spec: Grade,
    /// Whether the work is well made.
    pub quality: Grade,
    /// How sure the reviewer is, from 0 to 10.
    pub confidence: Option<Confidence>,
    /// What the reviewer found.
    pub findings: Option<Vec<GivenFinding>>,
    /// Anything else for the worker to read. It has no effect on the outcome.
    pub notes: Option<String>,
}

/// A finding, written either as an object or as one string.
#[derive(Debug, Clone, JsonSchema)]
#[serde(untagged)]
pub enum GivenFinding {
    /// An object with a key for each part of the finding.
    Parts(Remark),
    /// A string such as "BLOCKER src/a.rs:4-9 It panics.". A finding with no severity is IMPORTANT.
    Text(String),
}

impl FromStr for GivenFinding {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self::Text(text.to_owned()))
    }
}

// Written by hand, because the error that serde derives for an untagged enum does not say which key is wrong.
impl<'de> Deserialize<'de> for GivenFinding {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        const KEYS: &[&str] = &["severity", "path", "line", "endLine", "text"];
        let value = Value::deserialize(input)?;
        if let Value::Object(object) = &value
            && let Some(unknown) = object.keys().find(|key| !KEYS.contains(&key.as_str()))
        {
            return Err(D::Error::unknown_field(unknown, KEYS));
        }
        match value {
            Value::String(text) => Ok(Self::Text(text)),
            parts => serde_path_to_error::deserialize(parts).map(Self::Parts).map_err(D::Error::custom),
        }
    }
}

impl GivenFinding {
    /// Normalises and validates the finding. An error completes the sentence "finding 1 …".
    fn into_remark(self) -> Result<Remark, &'static str> {
        let mut remark = match self {
            Self::Parts(remark) => remark,
            Self::Text(text) => match finding::parse_labelled(text.trim()) {
                Some(labelled) => labelled.remark,
                None => finding::parse_unlabelled(text.trim(), Severity::Important),
            },
        };
        remark.text = with_line_feeds(remark.text.trim());
        remark.path = remark.path.map(|path| path.trim_start_matches("./").to_owned());
        if remark.end_line == remark.line {
            remark.end_line = None;
        }
        if remark.text.is_empty() {
            return Err("has no text");
        }
        match (&remark.path, remark.line, remark.end_line) {
            (None, Some(_), _) => Err("has a line and no path"),
            (_, None, Some(_)) => Err("has an endLine and no line"),
            (_, Some(first), Some(last)) if last < first => Err("has a range that ends before it starts"),
            _ => Ok(remark),
        }
    }
}

impl VerdictFile {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let refuse = |cause: String| Error::new(Code::BadVerdict, cause, JSON_HINT);
        let mut json = serde_json::Deserializer::from_str(text);
        let file = serde_path_to_error::deserialize(&mut json).map_err(|error| refuse(error.to_string()))?;
        json.end().map_err(|error| refuse(error.to_string()))?;
        Ok(file)
    }

    /// Validates the findings, and writes the whole verdict as Markdown for the worker.
    pub(crate) fn submission(self) -> Result<Submission> {
        let Self { round, reviewer, spec, quality, confidence, findings: given, notes, .. } = self;
        let mut findings = Vec::new();
        for (number, finding) in (1..).zip(given.unwrap_or_default()) {
            let remark = finding.into_remark().map_err(|fault| {
                let hint = "Give each finding a severity and a text. A place is a path, or a path with a line or a range.";
                Error::new(Code::BadVerdict, format!("finding {number} {fault}"), hint)
            })?;
            findings.push(remark);
        }
        let verdict = Verdict { reviewer, spec, quality, confidence, findings };
        let notes = notes.as_deref().map(str::trim).filter(|notes| !notes.is_empty());
        let text = to_markdown(&verdict, notes);
        Ok(Submission { verdict, round, text, has_notes: notes.is_some() })
    }
}

fn to_markdown(verdict: &Verdict, notes: Option<&str>) -> String {
    let mut text = format!("SPEC: {}\nQUALITY: {}\n\n## Findings\n", verdict.spec, verdict.quality);
    for finding in &verdict.findings {
        let _ = writeln!(text, "- {}", finding.to_markdown());
    }
    if let Some(notes) = notes {
        let _ = writeln!(text, "\n## Notes\n\n{notes}");
    }
    text
}
