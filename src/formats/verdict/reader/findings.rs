//! Gathers the lines of one finding, and decides at its end whether it is a new finding.

use super::VerdictReader;
use crate::{
    formats::{
        markdown::MarkdownLine,
        pattern::pattern,
        verdict::{
            finding, objection,
            section::{Section, is_bold_title, section_opened_by},
        },
    },
    model::{text::joined, verdict::Remark},
};

/// A finding, with what the reader needs to know about how it was written.
pub(super) struct DraftFinding {
    pub remark: Remark,
    pub first_line: MarkdownLine,
    /// The number of the last line that has been added so far.
    last_line_number: usize,
    /// Whether the finding is written as the form shows. Only such a finding can fail a round by itself.
    pub follows_form: bool,
}

impl DraftFinding {
    /// Starts a finding at `line`. It is assumed not to follow the form.
    pub fn new(remark: Remark, line: &MarkdownLine) -> Self {
        Self { remark, first_line: line.clone(), last_line_number: line.number, follows_form: false }
    }

    /// Whether `line` is inside this finding, judging by the layout alone.
    fn extends_to(&self, line: &MarkdownLine) -> bool {
        match (self.first_line.heading, line.heading) {
            // A finding that is a heading includes its subheadings, and any text up to a title of findings.
            (Some(level), Some(line_level)) => line_level > level,
            (Some(_), None) => !matches!(section_opened_by(line), Some(Section::Findings(_))),
            (None, Some(_)) => false,
            // A list item includes indented lines, and wrapped lines right below it.
            (None, None) if self.first_line.is_item => {
                line.indent > self.first_line.indent
                    || (!line.is_item && line.number == self.last_line_number + 1)
            }
            // A paragraph includes everything up to the next title.
            (None, None) => section_opened_by(line).is_none() && !is_bold_title(line),
        }
    }

    /// Whether this is a report that an earlier finding has been fixed.
    fn is_reported_fixed(&self) -> bool {
        if finding::starts_with_finding_id(&self.first_line.text) {
            objection::says_fixed(&self.remark.text)
        } else {
            !self.follows_form && objection::has_fixed_status(&self.remark.text)
        }
    }
}

impl VerdictReader<'_> {
    /// Adds the line to the open finding. Returns false if there is none, or the line is not part of it.
    pub(super) fn try_continue_finding(&mut self, line: &MarkdownLine) -> bool {
        let Some(draft) = &mut self.open_finding else { return false };
        if !draft.extends_to(line) {
            return false;
        }
        match finding::parse_severity_field(&line.text) {
            Some(severity) if severity != draft.remark.severity => {
                draft.remark.severity = severity;
                draft.follows_form = false;
            }
            // A line that starts with a severity is the next finding, even if it is indented.
            None if finding::parse_labelled(&line.text).is_some() => return false,
            _ => {}
        }
        draft.last_line_number = line.number;

        // A line that is not indented may be about the whole patch, and only happen to follow a finding.
        let is_indented = line.indent > draft.first_line.indent;
        if !is_indented && objection::may_object(&line.text) {
            self.add_doubt(line);
        }
        true
    }

    /// Ends the open finding, if there is one, just before the line numbered `end`.
    pub(super) fn close_finding(&mut self, end: usize) {
        let Some(mut draft) = self.open_finding.take() else { return };
        // The later lines are copied from the source, so that code blocks are kept.
        let later_lines = dedent(&self.source[draft.first_line.number..end - 1]);
        let first_line = draft.remark.text.trim_end_matches([' ', '|']);
        draft.remark.text = format!("{first_line}\n{later_lines}").trim().to_owned();

        if self.current_section() == Section::EarlierFindings || draft.is_reported_fixed() {
            self.check_earlier_finding(&draft);
        } else if draft.remark.path.is_some() || !objection::is_short_denial(&draft.remark.text) {
            self.add_finding(draft);
        }
    }

    /// A finding from an earlier round stays open until a verdict passes, so it is not added again. But a
    /// blocking one is a doubt, unless the reviewer says clearly that it is fixed.
    fn check_earlier_finding(&mut self, draft: &DraftFinding) {
        let text = &draft.remark.text;
        let is_settled = objection::says_fixed(text) && !objection::may_object(text);
        if !is_settled && self.blocks(draft.remark.severity) {
            self.add_doubt(&draft.first_line);
        }
    }

    fn add_finding(&mut self, mut draft: DraftFinding) {
        if objection::forbids_landing(&draft.remark.text) {
            self.add_doubt(&draft.first_line);
        }
        if self.may_mean_no_problem(&draft) {
            draft.follows_form = false;
        }
        self.section_has_finding = true;
        self.findings.push(draft);
    }

    /// "BLOCKER F1 is now fixed" has the form's shape, but probably means that there is no blocker. So does
    /// a finding that is struck out, or an earlier one that is ticked off.
    fn may_mean_no_problem(&self, draft: &DraftFinding) -> bool {
        let fixed_or_absent = pattern!(
            r"(?i)^[^[:alnum:]]*(F[0-9]+\b|(fixed|resolved|addressed)( in \w+ \w+)?[^[:alnum:]]*$|\w+ (was|were) not found\W*$)"
        );
        let line = &draft.first_line;
        let is_struck_out = line.text.starts_with("~~");
        let is_ticked_off = finding::starts_with_finding_id(&line.text)
            && self.source[line.number - 1].to_lowercase().contains("[x]");
        fixed_or_absent.is_match(&draft.remark.text) || is_struck_out || is_ticked_off
    }
}

/// Joins the lines, without the indentation that they share and without trailing white space.
fn dedent(lines: &[&str]) -> String {
    let indent_of = |line: &&str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let shared_indent = lines.iter().filter(|line| !line.trim().is_empty()).map(indent_of).min().unwrap_or(0);
    joined(lines.iter().map(|line| line.get(shared_indent..).unwrap_or_default().trim_end()), "\n")
}
