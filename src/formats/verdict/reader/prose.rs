//! Reads a line that is not a field and does not continue a finding. Such a line may be a title, the start
//! of a finding, or prose that has to be searched for objections.

use super::{VerdictReader, findings::DraftFinding};
use crate::{
    formats::{
        markdown::MarkdownLine,
        pattern::pattern,
        verdict::{
            finding::{self, LabelledFinding},
            objection,
            section::{Section, is_bold_title, section_named, section_opened_by},
        },
    },
    model::{text::joined, verdict::Severity},
};

/// The heading level given to a title that is not a heading, such as `**Findings**`. It is the deepest
/// level, so any later heading or title ends the section.
const TITLE_LEVEL: usize = usize::MAX;

impl VerdictReader<'_> {
    pub(super) fn read_text(&mut self, line: &MarkdownLine, following: &[MarkdownLine]) {
        if let Some(section) = section_opened_by(line) {
            self.enter_section(line.heading.unwrap_or(TITLE_LEVEL), Some(section));
            return;
        }
        if let Some(level) = line.heading {
            self.enter_section(level, None);
        }
        // A blocking `Severity:` outside any finding suggests a finding that the reader has missed.
        if finding::parse_severity_field(&line.text).is_some_and(|severity| self.blocks(severity)) {
            self.add_doubt(line);
        }

        if let Some(severities) = objection::parse_tally(&line.text) {
            self.read_tally(line, &severities);
        } else if self.is_table_header(line) {
            // The names of the columns say nothing about the work.
        } else if let Some(labelled) = finding::parse_labelled(&line.text) {
            self.read_labelled(line, labelled);
        } else if let Some((section, value)) = split_inline_section(line) {
            self.enter_section(TITLE_LEVEL, Some(section));
            let value = MarkdownLine { text: value.to_owned(), heading: None, ..line.clone() };
            self.read_unlabelled(&value, following);
        } else {
            self.read_unlabelled(line, following);
        }
    }

    /// Reads a line that only counts findings. `severities` are those whose count is not zero.
    fn read_tally(&mut self, line: &MarkdownLine, severities: &[Severity]) {
        self.section_says_none |= objection::says_no_findings(&line.text);
        self.section_has_finding = true;
        if severities.iter().any(|severity| self.blocks(*severity)) {
            self.add_doubt(line);
        }
    }

    /// Whether the next line of the source is a table's `|---|` row.
    fn is_table_header(&self, line: &MarkdownLine) -> bool {
        self.source.get(line.number).is_some_and(|next| pattern!(r"^\s*\|[ :]*-").is_match(next))
    }

    /// Reads a line that starts with a severity.
    fn read_labelled(&mut self, line: &MarkdownLine, labelled: LabelledFinding) {
        let LabelledFinding { remark, uses_form_word, is_upper_case } = labelled;
        // "Critical: none" is not a finding.
        if remark.path.is_none() && objection::is_short_denial(&remark.text) {
            self.section_says_none = true;
            if objection::may_object(&remark.text) {
                self.add_doubt(line);
            }
            return;
        }

        let is_clearly_finding = remark.path.is_some() || self.is_in_findings_section();
        // In ordinary prose, "Important: I ran the tests" may only be emphasis.
        let may_be_emphasis = uses_form_word && remark.severity == Severity::Important && !is_upper_case;
        let is_in_prose = !is_clearly_finding
            && line.heading.is_none()
            && self.current_section() != Section::EarlierFindings;
        if may_be_emphasis && is_in_prose {
            self.add_doubt(line);
            return;
        }

        let mut draft = DraftFinding::new(remark, line);
        draft.follows_form = uses_form_word && (is_clearly_finding || (line.is_item && is_upper_case));
        self.open_finding = Some(draft);
    }

    /// Reads a line that does not start with a severity. It is a finding only if its section says so, or
    /// if it is a title with a `Severity:` line below it.
    fn read_unlabelled(&mut self, line: &MarkdownLine, following: &[MarkdownLine]) {
        let text = &line.text;
        let is_about_earlier_finding =
            self.current_section() == Section::EarlierFindings || finding::starts_with_finding_id(text);
        if is_about_earlier_finding && objection::says_unfixed(text) {
            self.add_doubt(line);
        }
        self.search_paragraph(line, following);
        if let Some(level) = line.heading
            && objection::is_praise(text)
        {
            self.enter_section(level, Some(Section::Notes));
            return;
        }

        let stated_severity = if is_title(line) { severity_below_title(following) } else { None };
        let severity = match self.current_section() {
            Section::Findings(section_severity) => stated_severity.or(section_severity),
            Section::Notes if stated_severity.is_some() => stated_severity,
            Section::Notes | Section::EarlierFindings => return,
        };
        if objection::says_no_findings(text) {
            self.section_says_none = true;
            return;
        }
        // A short title, such as a file's name, only groups the findings below it.
        let is_group_title = severity.is_none() && is_title(line) && text.split(' ').count() <= 2;
        if is_group_title
            || objection::is_praise(text)
            || (is_about_earlier_finding && objection::says_fixed(text))
        {
            return;
        }
        self.read_possible_finding(line, following, severity);
    }

    /// Reads a line that is where a finding could be, and is not known to be harmless. `severity` is the one
    /// that its section or its `Severity:` line states.
    fn read_possible_finding(
        &mut self,
        line: &MarkdownLine,
        following: &[MarkdownLine],
        severity: Option<Severity>,
    ) {
        let introduces_list = line.text.ends_with(':') && following.first().is_some_and(|next| next.is_item);
        let is_opening_statement = !self.section_has_finding && !self.section_says_none && !introduces_list;
        let looks_like_finding =
            line.is_item || is_title(line) || (severity.is_some() && is_opening_statement);
        if looks_like_finding && !self.section_says_none {
            let remark = finding::parse_unlabelled(&line.text, severity.unwrap_or(Severity::Important));
            self.open_finding = Some(DraftFinding::new(remark, line));
        }
        let may_block = severity.is_none_or(|severity| self.blocks(severity));
        if may_block && (looks_like_finding || is_opening_statement) {
            self.add_doubt(line);
        }
    }

    /// Searches for an objection in the paragraph that starts at `first`. The lines are joined first,
    /// because a sentence may be wrapped over several.
    fn search_paragraph(&mut self, first: &MarkdownLine, following: &[MarkdownLine]) {
        if first.number <= self.searched_to {
            return;
        }
        let mut paragraph = vec![first];
        for (next, adjacent_number) in following.iter().zip(first.number + 1..) {
            let continues_sentence = next.number == adjacent_number
                && first.heading.is_none()
                && next.heading.is_none()
                && !next.is_item
                && next.text.starts_with(char::is_lowercase);
            if !continues_sentence {
                break;
            }
            paragraph.push(next);
        }
        self.searched_to = first.number + paragraph.len() - 1;

        if objection::may_object(&joined(paragraph.iter().map(|line| &line.text), " ")) {
            // Point at the line with the objection, unless the objection spans lines.
            let objecting_line = paragraph.into_iter().find(|line| objection::may_object(&line.text));
            self.add_doubt(objecting_line.unwrap_or(first));
        }
    }
}

fn is_title(line: &MarkdownLine) -> bool {
    line.heading.is_some() || is_bold_title(line)
}

/// The severity that a `Severity:` line states within four lines of a title.
fn severity_below_title(following: &[MarkdownLine]) -> Option<Severity> {
    let mut details = following.iter().take(4).take_while(|line| line.heading.is_none());
    details.find_map(|line| finding::parse_severity_field(&line.text))
}

/// Splits a line such as "Findings: none", which holds both a section's title and its contents.
fn split_inline_section(line: &MarkdownLine) -> Option<(Section, &str)> {
    let (key, value) = line.field()?;
    let is_plural = key.ends_with('s');
    if line.is_item || !is_plural {
        return None;
    }
    match section_named(&key)? {
        section @ Section::Findings(_) => Some((section, value)),
        Section::EarlierFindings | Section::Notes => None,
    }
}
