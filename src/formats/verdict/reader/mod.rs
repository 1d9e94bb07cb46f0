//! Reads the Markdown form.
//!
//! One pass sorts the lines into grades, fields, findings and prose. A finding that is written as the
//! form shows it always counts. One in another shape counts beside a FAIL. Beside two passes it is a
//! doubt, as is prose that might be an objection, and any doubt sends the verdict back to its author.

use super::{
    finding::{self, Section},
    grade::{self, AXES, Reading},
    objection, pattern,
};
use crate::{
    Code, Detail, Error, Result,
    formats::{
        markdown::{self, Line},
        secret,
    },
    model::{
        ids::{Actor, Confidence},
        text::{joined, one_line},
        verdict::{Grade, Remark, Severity, Verdict},
    },
};

const GRADE_HINT: &str =
    "Write one line `SPEC: PASS` or `SPEC: FAIL`, and one such line for QUALITY, outside quotes and fences.";
const RESTATE_HINT: &str = "If the work must change, write the finding as `- BLOCKER src/api.rs:41 What is wrong.` \
    (or IMPORTANT), or give a FAIL. If it need not, write `- MINOR …`, or quote the line by starting it with `>`. \
    Leave PASS alone on its line.";

/// The heading level of a title such as `**Findings**`. Any heading or title ends its section.
const TITLE: usize = usize::MAX;

/// The verdict in `text`. `blocking` are the severities that would fail the round.
pub fn read(text: &str, blocking: &[Severity]) -> Result<Verdict> {
    // An agent's output may come with a terminal's colours, and pasted text with no-break spaces.
    let text =
        joined(text.lines().map(anstream::adapter::strip_str), "\n").replace(['\u{a0}', '\u{202f}'], " ");
    // A folded section's title is a heading, and an alert is the reviewer's own words, not a quotation.
    let text = pattern!(r"(<details[^>]*>)?<summary>(.*)</summary>").replace_all(&text, "### $2");
    let alert = pattern!(r"(?m)^> ?\[!(CAUTION|WARNING)\].*(\n>.*)*");
    let text = alert.replace_all(&text, |found: &regex::Captures| {
        pattern!(r"(?m)^> ?(\[!\w+\])?").replace_all(&found[0], "").into_owned()
    });
    let (lines, unclosed) = markdown::lines(&text);
    let mut reader = Reader { source: text.lines().collect(), blocking, ..Reader::default() };
    if let Some(number) = unclosed {
        return Err(reader.refuse(number, "opens a fence or comment that never closes", "Close it."));
    }
    for (at, line) in lines.iter().enumerate() {
        reader.take(line, &lines[at + 1..])?;
    }
    reader.finish()
}

#[derive(Default)]
struct Reader<'t> {
    source: Vec<&'t str>,
    blocking: &'t [Severity],
    reviewer: Option<Actor>,
    confidence: Option<Confidence>,
    grades: [Option<Grade>; 2],
    /// The axis whose name stood alone on the line before.
    awaited: Option<usize>,
    /// The open headings, with their levels.
    sections: Vec<(usize, Section)>,
    /// What the innermost section has said so far.
    has_said_none: bool,
    has_finding: bool,
    /// The finding that the next lines may continue.
    open: Option<Draft>,
    findings: Vec<Draft>,
    /// The number of the last line that was searched for objections.
    scanned: usize,
    /// The numbers of the lines that might be objections.
    doubts: Vec<usize>,
}

struct Draft {
    remark: Remark,
    first: Line,
    /// The number of its last line so far.
    last: usize,
    is_as_form_shows: bool,
}

impl Reader<'_> {
    fn finish(mut self) -> Result<Verdict> {
        self.close_finding(self.source.len() + 1);
        let grade = |axis: usize| {
            let missing =
                || Error::new(Code::BadVerdict, format!("it gives no {} verdict", AXES[axis]), GRADE_HINT);
            self.grades[axis].ok_or_else(missing)
        };
        let (spec, quality) = (grade(0)?, grade(1)?);
        let blockers = || self.findings.iter().filter(|draft| self.blocking.contains(&draft.remark.severity));
        let fails = [spec, quality].contains(&Grade::Fail) || blockers().any(|draft| draft.is_as_form_shows);
        let first_doubt = blockers().map(|draft| draft.first.number).chain(self.doubts.iter().copied()).min();
        if !fails && let Some(number) = first_doubt {
            return Err(self.refuse(
                number,
                "may be an objection, though SPEC and QUALITY both pass",
                RESTATE_HINT,
            ));
        }
        let findings = self.findings.into_iter().map(|draft| draft.remark).collect();
        Ok(Verdict { reviewer: self.reviewer, spec, quality, confidence: self.confidence, findings })
    }

    fn refuse(&self, number: usize, cause: &str, hint: &str) -> Error {
        let quoted: String = one_line(&secret::redact(self.source[number - 1])).chars().take(200).collect();
        Error::new(Code::BadVerdict, format!("line {number} {cause}: \"{quoted}\""), hint)
            .with_detail(Detail::Line(number))
    }

    fn section(&self) -> Section {
        self.sections.last().map_or(Section::Notes, |(_, section)| *section)
    }

    fn doubt_if(&mut self, is_doubtful: bool, line: &Line) {
        if is_doubtful {
            self.doubts.push(line.number);
        }
    }

    fn take(&mut self, line: &Line, following: &[Line]) -> Result<()> {
        if self.take_grades(line)? || self.take_field(line)? {
            self.close_finding(line.number);
            if let Some(level) = line.heading {
                self.enter(level, Some(Section::Notes));
            }
        } else if !self.continue_finding(line) {
            self.close_finding(line.number);
            self.take_text(line, following);
        }
        Ok(())
    }

    /// Takes the grades that the line gives, and says whether it is a line of grades.
    fn take_grades(&mut self, line: &Line) -> Result<bool> {
        let text = line.text.replace("__", "");
        let mut readings = grade::readings(&text);
        if let Some(axis) = self.awaited.take().filter(|_| readings.is_empty()) {
            readings.push((axis, grade::read(&text)));
            // In a list of tick boxes, more than one may be ticked.
            self.awaited = line.item.then_some(axis);
        }
        // Once both grades are given, "- Spec: fails to sort" under Findings is a finding.
        let is_finding =
            line.item && matches!(self.section(), Section::Findings(_)) && !self.grades.contains(&None);
        if is_finding || readings.is_empty() || readings[0].1 == Reading::Prose {
            self.awaited = None;
            return Ok(false);
        }
        for (axis, reading) in readings.into_iter().filter(|_| !line.unticked) {
            match reading {
                Reading::Given(grade, remark) => {
                    if self.grades[axis].replace(grade).is_some_and(|first| first != grade) {
                        let cause = format!("contradicts an earlier {} grade", AXES[axis]);
                        return Err(self.refuse(line.number, &cause, GRADE_HINT));
                    }
                    self.doubt_if(objection::limits_a_pass(remark), line);
                }
                Reading::Doubtful => {
                    return Err(self.refuse(line.number, "leaves its grade in doubt", GRADE_HINT));
                }
                // A heading such as "### Spec" under Findings only sorts the findings.
                Reading::Empty if line.heading.is_some() => {
                    self.awaited = Some(axis);
                    return Ok(false);
                }
                Reading::Empty => self.awaited = Some(axis),
                Reading::Blank | Reading::Prose => {}
            }
        }
        Ok(true)
    }

    /// Takes a `Reviewer:` or `Confidence:` line, and says whether the line is one.
    fn take_field(&mut self, line: &Line) -> Result<bool> {
        // Some reviewers rate each finding, and that is not their confidence in the verdict.
        let belongs_to_finding = self
            .open
            .as_ref()
            .is_some_and(|open| open.first.heading.is_some() || line.indent > open.first.indent);
        let Some((key, value)) = line.field() else { return Ok(false) };
        match (key.as_str(), value.trim_matches('`')) {
            ("reviewer" | "confidence", "") => {}
            ("reviewer", name) => {
                let is_same = |name: &Actor| self.reviewer.as_ref().is_none_or(|first| first.is(name));
                let refusal =
                    || self.refuse(line.number, "is not the one reviewer's name", "Give one short name.");
                self.reviewer = Some(name.parse().ok().filter(is_same).ok_or_else(refusal)?);
            }
            ("confidence", value) if !belongs_to_finding => {
                let hint = "Write a number from 0 to 10, as in `Confidence: 8`.";
                let stated =
                    confidence_of(value).ok_or_else(|| self.refuse(line.number, "is no confidence", hint))?;
                self.confidence = self.confidence.filter(|earlier| *earlier < stated).or(Some(stated));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Adds the line to the open finding if it belongs there, and says whether it does.
    fn continue_finding(&mut self, line: &Line) -> bool {
        let Some(open) = &mut self.open else { return false };
        let stated = finding::stated_severity(&line.text);
        let is_indented = line.indent > open.first.indent;
        let belongs = match (open.first.heading, line.heading) {
            (Some(level), Some(lower)) => lower > level,
            (None, Some(_)) => false,
            (None, None) if open.first.item => is_indented || (!line.item && line.number == open.last + 1),
            (None, None) => title_of(line).is_none() && !is_bold_title(line),
            (Some(_), None) => !matches!(title_of(line), Some(Section::Findings(_))),
        };
        if !belongs || (stated.is_none() && finding::labelled(&line.text).is_some()) {
            return false;
        }
        open.last = line.number;
        if let Some(severity) = stated.filter(|severity| *severity != open.remark.severity) {
            open.remark.severity = severity;
            open.is_as_form_shows = false;
        }
        self.doubt_if(!is_indented && objection::is_in(&line.text), line);
        true
    }

    /// Ends the open finding before the line `end`. Its text is taken from the source, code blocks included.
    fn close_finding(&mut self, end: usize) {
        let Some(mut draft) = self.open.take() else { return };
        let body = &self.source[draft.first.number..end - 1];
        let indent_of = |line: &&str| line.len() - line.trim_start_matches([' ', '\t']).len();
        let margin = body.iter().filter(|line| !line.trim().is_empty()).map(indent_of).min().unwrap_or(0);
        let body = joined(body.iter().map(|line| line.get(margin..).unwrap_or_default().trim_end()), "\n");
        draft.remark.text =
            format!("{}\n{body}", draft.remark.text.trim_end_matches([' ', '|'])).trim().to_owned();

        let names_earlier = pattern!(r"^[^[:alnum:]]*F[0-9]+\b").is_match(&draft.first.text);
        let is_reported_fixed = match names_earlier {
            true => objection::says_fixed(&draft.remark.text),
            false => !draft.is_as_form_shows && objection::is_marked_fixed(&draft.remark.text),
        };
        if self.section() == Section::Earlier || is_reported_fixed {
            // An earlier finding stays open until a verdict passes, so it is not added again.
            let is_settled =
                objection::says_fixed(&draft.remark.text) && !objection::is_in(&draft.remark.text);
            self.doubt_if(!is_settled && self.blocking.contains(&draft.remark.severity), &draft.first);
        } else if !objection::is_bare_denial(&draft.remark.text) || draft.remark.path.is_some() {
            self.doubt_if(objection::forbids_landing(&draft.remark.text), &draft.first);
            // "BLOCKER F1 is now fixed" has the form's shape, and may well mean the opposite.
            let looks_back = pattern!(
                r"(?i)^[^[:alnum:]]*(F[0-9]+\b|(fixed|resolved|addressed)( in \w+ \w+)?[^[:alnum:]]*$|\w+ (was|were) not found\W*$)"
            );
            draft.is_as_form_shows &= !(looks_back.is_match(&draft.remark.text)
                || draft.first.text.starts_with("~~")
                || (names_earlier && self.source[draft.first.number - 1].to_lowercase().contains("[x]")));
            self.has_finding = true;
            self.findings.push(draft);
        }
    }

    /// Opens a section. One whose title says nothing continues the section around it.
    fn enter(&mut self, level: usize, section: Option<Section>) {
        self.sections.retain(|&(open, _)| open < level);
        self.sections.push((level, section.unwrap_or(self.section())));
        self.has_said_none = false;
        self.has_finding = false;
    }

    /// Takes a line that is no grade, no field and no part of a finding.
    fn take_text(&mut self, line: &Line, following: &[Line]) {
        if let Some(section) = title_of(line) {
            return self.enter(line.heading.unwrap_or(TITLE), Some(section));
        }
        if let Some(level) = line.heading {
            self.enter(level, None);
        }
        let stated = finding::stated_severity(&line.text);
        self.doubt_if(stated.is_some_and(|severity| self.blocking.contains(&severity)), line);
        if let Some(counted) = objection::tally(&line.text) {
            self.has_said_none |= objection::says_none(&line.text);
            self.has_finding = true;
            return self.doubt_if(counted.iter().any(|severity| self.blocking.contains(severity)), line);
        }
        let is_table_head =
            self.source.get(line.number).is_some_and(|next| pattern!(r"^\s*\|[ :]*-").is_match(next));
        if is_table_head {
            return;
        }
        if let Some(labelled) = finding::labelled(&line.text) {
            return self.take_labelled(line, labelled);
        }
        // "Findings: none" is a title and its section on one line.
        if let Some((key, value)) = line.field().filter(|(key, _)| !line.item && key.ends_with('s'))
            && let Some(section @ Section::Findings(_)) = finding::section_of(&key)
        {
            self.enter(TITLE, Some(section));
            let value = Line { text: value.to_owned(), heading: None, ..line.clone() };
            return self.take_unlabelled(&value, following);
        }
        self.take_unlabelled(line, following);
    }

    fn take_labelled(&mut self, line: &Line, labelled: finding::Labelled) {
        let finding::Labelled { remark, is_forms_word, is_capitals } = labelled;
        let is_marked_out = remark.path.is_some() || matches!(self.section(), Section::Findings(_));
        if objection::is_bare_denial(&remark.text) && remark.path.is_none() {
            self.has_said_none = true;
            return self.doubt_if(objection::is_in(&remark.text), line);
        }
        // Elsewhere, "Important: I ran the tests" may only be emphasis.
        let may_be_emphasis = is_forms_word && remark.severity == Severity::Important && !is_capitals;
        if may_be_emphasis && !is_marked_out && line.heading.is_none() && self.section() != Section::Earlier {
            return self.doubt_if(true, line);
        }
        let is_as_form_shows = is_forms_word && (is_marked_out || (line.item && is_capitals));
        self.open = Some(Draft { remark, first: line.clone(), last: line.number, is_as_form_shows });
    }

    /// Looks for an objection in the paragraph that `line` starts. A sentence may run over several lines.
    fn scan_paragraph(&mut self, line: &Line, following: &[Line]) {
        if line.number <= self.scanned {
            return;
        }
        let goes_on = |(next, number): &(&Line, usize)| {
            next.number == *number
                && next.heading.or(line.heading).is_none()
                && !next.item
                && next.text.starts_with(char::is_lowercase)
        };
        let rest = following.iter().zip(line.number + 1..).take_while(goes_on).map(|(next, _)| next);
        let paragraph: Vec<_> = [line].into_iter().chain(rest).collect();
        self.scanned = line.number + paragraph.len() - 1;
        if objection::is_in(&joined(paragraph.iter().map(|part| &part.text), " ")) {
            self.doubts
                .push(paragraph.iter().find(|part| objection::is_in(&part.text)).unwrap_or(&line).number);
        }
    }

    fn take_unlabelled(&mut self, line: &Line, following: &[Line]) {
        let text = &line.text;
        let is_title = line.heading.is_some() || is_bold_title(line);
        let details = following.iter().take(4).take_while(|next| is_title && next.heading.is_none());
        let stated = details.into_iter().find_map(|next| finding::stated_severity(&next.text));
        let is_on_earlier =
            self.section() == Section::Earlier || pattern!(r"^[^[:alnum:]]*F[0-9]+\b").is_match(text);
        self.doubt_if(is_on_earlier && objection::says_unfixed(text), line);
        self.scan_paragraph(line, following);
        if let Some(level) = line.heading.filter(|_| objection::is_praise(text)) {
            return self.enter(level, Some(Section::Notes));
        }

        let severity = match self.section() {
            Section::Findings(severity) => stated.or(severity),
            Section::Notes if stated.is_some() => stated,
            Section::Notes | Section::Earlier => return,
        };
        self.has_said_none |= objection::says_none(text);
        // A short heading, such as a file's name, only sorts the findings below it.
        let is_label = stated.is_none() && severity.is_none() && is_title && text.split(' ').count() <= 2;
        if is_label
            || objection::says_none(text)
            || objection::is_praise(text)
            || (is_on_earlier && objection::says_fixed(text))
        {
            return;
        }
        let is_first_paragraph = !self.has_finding && !self.has_said_none;
        let introduces_list = text.ends_with(':') && following.first().is_some_and(|next| next.item);
        let is_finding =
            line.item || is_title || (severity.is_some() && is_first_paragraph && !introduces_list);
        if is_finding && !self.has_said_none {
            let remark = finding::unlabelled(text, severity.unwrap_or(Severity::Important));
            self.open =
                Some(Draft { remark, first: line.clone(), last: line.number, is_as_form_shows: false });
        }
        let may_block = severity.is_none_or(|severity| self.blocking.contains(&severity));
        self.doubt_if(may_block && (is_finding || (is_first_paragraph && !introduces_list)), line);
    }
}

/// The section that the line opens, if it is a heading or a title such as `**Suggestions**` or `Notes:`.
fn title_of(line: &Line) -> Option<Section> {
    let bare = line.text.trim_end_matches('*');
    let is_title =
        line.heading.is_some() || is_bold_title(line) || bare.ends_with(':') || !bare.contains(' ');
    if !line.item && bare.ends_with(':') && objection::says_fixed(bare) {
        return Some(Section::Earlier);
    }
    let section = is_title.then(|| finding::section_of(&line.text))??;
    // `**Issue:**` labels a part of one finding, and among items only a severity such as "- Minor:" heads a group.
    let is_part = line.heading.is_none()
        && pattern!(r"(?i)^[*_]*(issue|finding|problem|concern|bug)[*_:]*$").is_match(&line.text);
    (!is_part && (!line.item || matches!(section, Section::Findings(Some(_))))).then_some(section)
}

fn is_bold_title(line: &Line) -> bool {
    !line.item && pattern!(r"^\*\*[^*]*[^*:]\*\*$").is_match(&line.text)
}

/// Reads `9`, `8.5`, `9/10` or `9 (the tests are thorough)`, and no other scale.
fn confidence_of(value: &str) -> Option<Confidence> {
    let found =
        pattern!(r"^(?<number>[0-9]+([.,][0-9]+)?)\s*(?<scale>%|(/|out of)\s*[0-9]+)?").captures(value)?;
    let is_out_of_ten = found.name("scale").is_none_or(|scale| pattern!(r"\b10$").is_match(scale.as_str()));
    found["number"].replace(',', ".").parse().ok().filter(|_| is_out_of_ten)
}
