//! Reads a verdict from the Markdown form.
//!
//! One pass classifies each line as a grade, a field, part of a finding, or prose. The rules are:
//!
//! - A finding that is written as the form shows always counts.
//! - A finding in any other shape counts if the round fails anyway.
//! - If the round would otherwise pass, such a finding is a *doubt*, and so is prose that might be an
//!   objection. Any doubt makes the reader refuse the verdict, and ask the reviewer to restate it.
//!
//! So a guess about prose never passes or fails a round.

mod fields;
mod findings;
mod prose;

pub use self::fields::parse_confidence;
use self::findings::DraftFinding;
use super::{grade::Axis, section::Section};
use crate::{
    Code, Detail, Error, Result,
    formats::{
        markdown::{self, MarkdownLine, ParsedMarkdown},
        pattern::pattern,
        secret,
    },
    model::{
        ids::{Actor, Confidence},
        text::{joined, one_line},
        verdict::{Grade, Severity, Verdict},
    },
};

const GRADE_HINT: &str =
    "Write one line `SPEC: PASS` or `SPEC: FAIL`, and one such line for QUALITY, outside quotes and fences.";
const RESTATE_HINT: &str = "If the work must change, write the finding as `- BLOCKER src/api.rs:41 What is wrong.` \
    (or IMPORTANT), or give a FAIL. If it need not, write `- MINOR …`, or quote the line by starting it with `>`. \
    Leave PASS alone on its line.";

/// Reads the verdict in `text`. `blocking` lists the severities that would fail the round.
pub fn read(text: &str, blocking: &[Severity]) -> Result<Verdict> {
    let text = normalise(text);
    let ParsedMarkdown { lines, unclosed_at } = markdown::parse(&text);
    let mut reader = VerdictReader { source: text.lines().collect(), blocking, ..VerdictReader::default() };
    if let Some(number) = unclosed_at {
        return Err(reader.error_at(number, "opens a fence or comment that never closes", "Close it."));
    }
    for (index, line) in lines.iter().enumerate() {
        reader.read_line(line, &lines[index + 1..])?;
    }
    reader.finish()
}

/// Rewrites markup that would hide the reviewer's words from the reader. Line numbers do not change.
fn normalise(text: &str) -> String {
    // An agent's output may contain terminal colours, and pasted text may contain no-break spaces.
    let text = joined(text.lines().map(anstream::adapter::strip_str), "\n");
    let text = text.replace(['\u{a0}', '\u{202f}'], " ");
    // The summary of a collapsed section serves as a heading.
    let text = pattern!(r"(<details[^>]*>)?<summary>(.*)</summary>").replace_all(&text, "### $2");
    // A GitHub alert looks like a quotation, but holds the reviewer's own words.
    let alert = pattern!(r"(?m)^> ?\[!(CAUTION|WARNING)\].*(\n>.*)*");
    let unquote =
        |alert: &regex::Captures| pattern!(r"(?m)^> ?(\[!\w+\])?").replace_all(&alert[0], "").into_owned();
    alert.replace_all(&text, unquote).into_owned()
}

#[derive(Default)]
struct VerdictReader<'t> {
    /// Every line of the text, including those that the Markdown parser leaves out.
    source: Vec<&'t str>,
    blocking: &'t [Severity],

    reviewer: Option<Actor>,
    confidence: Option<Confidence>,
    spec: Option<Grade>,
    quality: Option<Grade>,
    findings: Vec<DraftFinding>,
    /// The numbers of the lines that might be objections.
    doubts: Vec<usize>,

    /// The axis that the previous line named without a grade. The next line may hold the grade.
    axis_awaiting_grade: Option<Axis>,
    /// The sections that contain the current line, outermost first.
    sections: Vec<OpenSection>,
    /// Whether the current section has said that there are no findings.
    section_says_none: bool,
    /// Whether the current section has had a finding, or a count of findings.
    section_has_finding: bool,
    /// The finding that the next lines may continue.
    open_finding: Option<DraftFinding>,
    /// The number of the last line that has been searched for objections.
    searched_to: usize,
}

struct OpenSection {
    /// The level of the heading that opened the section.
    level: usize,
    kind: Section,
}

impl VerdictReader<'_> {
    fn read_line(&mut self, line: &MarkdownLine, following: &[MarkdownLine]) -> Result<()> {
        if self.try_read_grades(line)? || self.try_read_field(line)? {
            self.close_finding(line.number);
            if let Some(level) = line.heading {
                self.enter_section(level, Some(Section::Notes));
            }
        } else if !self.try_continue_finding(line) {
            self.close_finding(line.number);
            self.read_text(line, following);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Verdict> {
        self.close_finding(self.source.len() + 1);
        let missing = |axis: Axis| {
            Error::new(Code::BadVerdict, format!("it gives no {} verdict", axis.name()), GRADE_HINT)
        };
        let spec = self.spec.ok_or_else(|| missing(Axis::Spec))?;
        let quality = self.quality.ok_or_else(|| missing(Axis::Quality))?;

        let blockers: Vec<_> =
            self.findings.iter().filter(|draft| self.blocks(draft.remark.severity)).collect();
        let clearly_fails =
            spec == Grade::Fail || quality == Grade::Fail || blockers.iter().any(|draft| draft.follows_form);
        if !clearly_fails {
            // Every blocking finding is in some other shape than the form's, so each is a doubt too.
            let blocker_lines = blockers.iter().map(|draft| draft.first_line.number);
            if let Some(first_doubt) = blocker_lines.chain(self.doubts.iter().copied()).min() {
                let cause = "may be an objection, though SPEC and QUALITY both pass";
                return Err(self.error_at(first_doubt, cause, RESTATE_HINT));
            }
        }
        let findings = self.findings.into_iter().map(|draft| draft.remark).collect();
        Ok(Verdict { reviewer: self.reviewer, spec, quality, confidence: self.confidence, findings })
    }

    /// A `bad_verdict` error that quotes the line `number`.
    fn error_at(&self, number: usize, cause: &str, hint: &str) -> Error {
        let quoted: String = one_line(&secret::redact(self.source[number - 1])).chars().take(200).collect();
        Error::new(Code::BadVerdict, format!("line {number} {cause}: \"{quoted}\""), hint)
            .with_detail(Detail::Line(number))
    }

    /// Whether a finding of this severity would fail the round.
    fn blocks(&self, severity: Severity) -> bool {
        self.blocking.contains(&severity)
    }

    fn add_doubt(&mut self, line: &MarkdownLine) {
        self.doubts.push(line.number);
    }

    fn current_section(&self) -> Section {
        self.sections.last().map_or(Section::Notes, |section| section.kind)
    }

    fn is_in_findings_section(&self) -> bool {
        matches!(self.current_section(), Section::Findings(_))
    }

    /// Starts a section at a heading of this level. If the heading does not say what `kind` of section it
    /// starts, the section is of the same kind as the one around it.
    fn enter_section(&mut self, level: usize, kind: Option<Section>) {
        self.sections.retain(|section| section.level < level);
        let kind = kind.unwrap_or(self.current_section());
        self.sections.push(OpenSection { level, kind });
        self.section_says_none = false;
        self.section_has_finding = false;
    }
}
