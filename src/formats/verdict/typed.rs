//! Verdicts that arrive as data: from flags, from MCP and from JSON files. No prose is interpreted.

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

const HINT: &str = r#"Write it as in {"spec": "pass", "quality": "fail", "findings": [{"severity": "BLOCKER", "path": "src/api.rs", "line": 41, "text": "What is wrong."}]}."#;

/// A verdict on one round of a work-package goal.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VerdictFile {
    /// The schema that an editor checks this file against.
    #[serde(rename = "$schema")]
    pub schema: Option<String>,
    /// The round that was reviewed. The verdict is refused if that is not the latest.
    pub round: Option<usize>,
    /// Who reviewed it.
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

/// A finding, with its parts apart or as one text.
#[derive(Debug, Clone, JsonSchema)]
#[serde(untagged)]
pub enum GivenFinding {
    /// Its parts.
    Parts(Remark),
    /// Text such as "BLOCKER src/a.rs:4-9 It panics.". Without a severity it is IMPORTANT.
    Text(String),
}

impl FromStr for GivenFinding {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self::Text(text.to_owned()))
    }
}

// Serde's own way with untagged enums would not say which key is wrong.
impl<'de> Deserialize<'de> for GivenFinding {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        const KEYS: &[&str] = &["severity", "path", "line", "endLine", "text"];
        let value = Value::deserialize(input)?;
        let mut keys = value.as_object().into_iter().flat_map(|object| object.keys());
        if let Some(unknown) = keys.find(|key| !KEYS.contains(&key.as_str())) {
            return Err(D::Error::unknown_field(unknown, KEYS));
        }
        match value {
            Value::String(text) => Ok(Self::Text(text)),
            parts => serde_path_to_error::deserialize(parts).map(Self::Parts).map_err(D::Error::custom),
        }
    }
}

impl GivenFinding {
    fn into_remark(self) -> Result<Remark, &'static str> {
        let mut remark = match self {
            Self::Parts(remark) => remark,
            Self::Text(text) => match finding::labelled(text.trim()) {
                Some(labelled) => labelled.remark,
                None => finding::unlabelled(text.trim(), Severity::Important),
            },
        };
        remark.text = with_line_feeds(remark.text.trim());
        remark.path = remark.path.map(|path| path.trim_start_matches("./").to_owned());
        remark.end_line = remark.end_line.filter(|last| Some(*last) != remark.line);
        match (&remark.path, remark.line, remark.end_line) {
            _ if remark.text.is_empty() => Err("has no text"),
            (None, Some(_), _) => Err("has a line and no path"),
            (_, None, Some(_)) => Err("has an endLine and no line"),
            (_, Some(first), Some(last)) if last < first => Err("has a range that ends before it starts"),
            _ => Ok(remark),
        }
    }
}

impl VerdictFile {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let refuse = |cause: String| Error::new(Code::BadVerdict, cause, HINT);
        let mut json = serde_json::Deserializer::from_str(text);
        let file = serde_path_to_error::deserialize(&mut json).map_err(|error| refuse(error.to_string()))?;
        json.end().map_err(|error| refuse(error.to_string()))?;
        Ok(file)
    }

    /// Checks the findings, and writes the whole verdict out for the worker.
    pub fn submission(self) -> Result<Submission> {
        let Self { round, reviewer, spec, quality, confidence, findings, notes, .. } = self;
        let check = |(number, given): (usize, GivenFinding)| {
            let hint = "Give each finding a severity and a text. A place is a path, or a path with a line or a range.";
            given
                .into_remark()
                .map_err(|fault| Error::new(Code::BadVerdict, format!("finding {number} {fault}"), hint))
        };
        let findings: Vec<_> = (1..).zip(findings.unwrap_or_default()).map(check).collect::<Result<_>>()?;
        let notes = notes.filter(|notes| !notes.trim().is_empty());

        let mut text = format!("SPEC: {spec}\nQUALITY: {quality}\n\n## Findings\n");
        for finding in &findings {
            let _ = writeln!(text, "- {}", finding.in_full());
        }
        if let Some(notes) = &notes {
            let _ = writeln!(text, "\n## Notes\n\n{}", notes.trim());
        }
        let verdict = Verdict { reviewer, spec, quality, confidence, findings };
        Ok(Submission { verdict, round, text, has_notes: notes.is_some() })
    }
}
