//! Reads verdicts.
//!
//! A verdict is typed data. Flags, MCP and JSON files give it directly. The Markdown form has to be
//! read, and reading has three outcomes: the round passes, it fails, or the reviewer is asked to say
//! it again clearly.

mod finding;
mod grade;
mod objection;
mod reader;
mod typed;

pub use self::typed::{GivenFinding, VerdictFile};
use crate::{
    Result,
    formats::secret,
    model::verdict::{Severity, Verdict},
};

/// A regular expression that is compiled when it is first used.
macro_rules! pattern {
    ($($part:expr),+ $(,)?) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(&[$($part),+].concat()).expect("the pattern is fixed, and the tests use it")
        });
        &*PATTERN
    }};
}
pub(crate) use pattern;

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

/// The verdict with no secret in its findings, which go on the record for good.
pub fn redacted(mut verdict: Verdict) -> Verdict {
    for finding in &mut verdict.findings {
        finding.text = secret::redact(&finding.text);
        finding.path = finding.path.as_deref().map(secret::redact);
    }
    verdict
}
