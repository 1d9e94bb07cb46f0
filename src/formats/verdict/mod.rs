//! Reads verdicts.
//!
//! Flags, MCP and JSON files supply a verdict as typed data, and no prose in it is interpreted. The
//! Markdown form has to be interpreted, with one of three results: the round passes, the round fails, or
//! the verdict is unclear and the reviewer is asked to restate it.

pub(crate) mod answer;
mod finding;
#[cfg(test)]
mod fuzz_tests;
mod grade;
mod objection;
mod reader;
mod section;
#[cfg(test)]
mod tests;
mod typed;

pub(super) use self::reader::parse_confidence;
pub use self::typed::{GivenFinding, VerdictFile};
use crate::{
    Result,
    formats::{pattern::pattern, secret},
    model::verdict::{Severity, Verdict},
};

/// A verdict as the reviewer submitted it.
#[derive(Debug, Clone)]
pub(crate) struct Submission {
    pub verdict: Verdict,
    /// The round that the reviewer says the verdict is for.
    pub round: Option<usize>,
    /// The whole submission as Markdown, for the worker to read.
    pub text: String,
    /// Whether `text` may hold more than the grades and the findings.
    pub has_notes: bool,
}

impl Submission {
    /// Reads a verdict file, as JSON if it starts with a brace and otherwise as the Markdown form.
    /// `blocking` lists the severities that would fail the round.
    pub fn parse(text: &str, blocking: &[Severity]) -> Result<Self> {
        if is_json(text) {
            return VerdictFile::parse(text)?.submission();
        }
        let verdict = reader::read(text, blocking)?;
        Ok(Self { verdict, round: None, text: text.to_owned(), has_notes: true })
    }
}

/// Whether a verdict file is meant to be JSON. Comments before the brace are allowed here, so that the
/// JSON parser refuses such a file and it is not misread as Markdown.
pub(crate) fn is_json(text: &str) -> bool {
    pattern!(r"^(\s|//.*|/\*(?s:.*?)\*/)*\{").is_match(text)
}

/// Redacts the secrets in a verdict's findings, because findings stay in the journal forever.
pub(crate) fn redacted(mut verdict: Verdict) -> Verdict {
    for finding in &mut verdict.findings {
        finding.text = secret::redact(&finding.text);
        finding.path = finding.path.as_deref().map(secret::redact);
    }
    verdict
}
