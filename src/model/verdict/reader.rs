//! Goes through a verdict file line by line, and keeps track of the section that it is in.

use super::{
    Grade, Remark, Severity, Verdict, Word,
    grade::{self, Axis, Reading},
    remark,
    section::{Section, says_none},
};
use crate::model::{
    ids::{Actor, Confidence},
    markdown::{self, Line, words},
    secret,
    text::joined,
};

/// The level of a title that is no heading, such as `**Findings**`. Any heading or title ends it.
const TITLE: usize = usize::MAX;

const REFUSALS: [&str; 4] = ["request changes", "changes requested", "reject", "needs work"];

/// The verdict in `text`, or why there is none.
pub fn read(text: &str) -> Result<Verdict, String> {
    // An agent's output may come with a terminal's colours. An escape that never ends hides only its own line.
    let plain = joined(text.lines().map(anstream::adapter::strip_str), "\n");
    let (lines, unclosed) = markdown::lines(&plain);
    if let Some(number) = unclosed {
        return Err(format!("line {number} opens a fence or comment that never closes"));
    }
    let mut reader = Reader::default();
    for (at, line) in lines.iter().enumerate() {
        reader.take(line, lines.get(at + 1)).map_err(|cause| format!("line {}: {cause}", line.number))?;
    }
    reader.finish()
}

#[derive(Default)]
struct Reader {
    reviewer: Option<Actor>,
    /// By [`Axis`].
    grades: [Option<Grade>; 2],
    /// The line that fails the work as a whole, as `Verdict: FAIL` does.
    failed_whole: Option<usize>,
    confidence: Option<Confidence>,
    findings: Vec<Remark>,
    /// The headings that are open, with their levels.
    sections: Vec<(usize, Section)>,
    /// Whether the section has had a list, or has said "None". A paragraph after that is a note.
    listed: bool,
    /// The indent and the severity of an item, such as `- Minor:`, that only heads those below it.
    group: Option<(usize, Severity)>,
    /// How many sections were open when the innermost said "None". Headings within that one head no findings.
    emptied: Option<usize>,
    /// The axis whose name stood alone on the line before.
    awaited: Option<Axis>,
    /// How the last finding may go on.
    open: Option<Open>,
}

#[derive(Clone, Copy)]
enum Open {
    /// It is an item or a paragraph, which goes on in deeper lines and in the very next one.
    Item { indent: usize, last_line: usize },
    /// It is a heading, and all below that belongs to it.
    Heading,
}

impl Reader {
    fn finish(mut self) -> Result<Verdict, String> {
        let grade = |axis: Axis| {
            self.grades[axis as usize].ok_or_else(|| format!("it gives no {} verdict", axis.name()))
        };
        let (spec, quality) = (grade(Axis::Spec)?, grade(Axis::Quality)?);
        if let Some(number) = self.failed_whole.filter(|_| [spec, quality] == [Grade::Pass; 2]) {
            return Err(format!("line {number} fails the work, but SPEC and QUALITY both pass it"));
        }
        for finding in &mut self.findings {
            finding.text = secret::redact(&finding.text);
        }
        Ok(Verdict {
            reviewer: self.reviewer,
            spec,
            quality,
            confidence: self.confidence,
            findings: self.findings,
        })
    }

    fn take(&mut self, line: &Line, next: Option<&Line>) -> Result<(), String> {
        if !self.take_awaited(line)? && !self.take_grades(line)? && !self.take_field(line)? {
            self.take_text(line, next);
        }
        Ok(())
    }

    fn section(&self) -> Section {
        self.sections.last().map_or(Section::Top, |(_, section)| *section)
    }

    fn is_among_findings(&self) -> bool {
        matches!(self.section(), Section::Findings(_))
    }

    /// Takes a grade that stands below the name of its axis, and says whether the line was one.
    fn take_awaited(&mut self, line: &Line) -> Result<bool, String> {
        let Some(axis) = self.awaited.take() else { return Ok(false) };
        match grade::read(&line.text) {
            Reading::Given(_) if line.unticked => self.awaited = Some(axis),
            Reading::Given(grade) => {
                self.grade(axis, grade)?;
                // Of a list of boxes, more than one may be ticked.
                self.awaited = Some(axis).filter(|_| line.item && Word::first(&line.text).is_last());
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Takes the grades that the line gives, and says whether that is all there is to it.
    fn take_grades(&mut self, line: &Line) -> Result<bool, String> {
        let readings = grade::readings(&line.text);
        let mut is_finding = false;
        for &(axis, reading) in &readings {
            match reading {
                Reading::Given(_) if line.unticked => {}
                Reading::Given(grade) => {
                    // `- Spec: fails to handle an empty list`, below a verdict that has said so.
                    let explains =
                        self.grades[axis as usize] == Some(Grade::Fail) && self.is_among_findings();
                    is_finding = explains && line.item && words(&line.text).split(' ').count() > 2;
                    self.grade(axis, grade)?;
                }
                Reading::Empty => self.awaited = Some(axis),
                Reading::Blank => {}
                Reading::Unclear(cause) => return Err(format!("{} {cause}", axis.name())),
                Reading::Prose if is_grade_line(line, axis) => {
                    return Err(format!("{} is neither PASS nor FAIL", axis.name()));
                }
                Reading::Prose => return Ok(false),
            }
        }
        if readings.is_empty() || is_finding {
            return Ok(false);
        }
        self.open = None;
        if let Some(level) = line.heading {
            self.enter(level, None, Section::Top);
        }
        Ok(true)
    }

    fn grade(&mut self, axis: Axis, grade: Grade) -> Result<(), String> {
        match self.grades[axis as usize].replace(grade) {
            Some(first) if first != grade => Err(format!("{} is given as both PASS and FAIL", axis.name())),
            _ => Ok(()),
        }
    }

    /// Takes a line such as `Reviewer: ann`, and says whether it was one.
    fn take_field(&mut self, line: &Line) -> Result<bool, String> {
        let within_finding = matches!(self.open, Some(Open::Item { indent, .. }) if line.indent > indent);
        let Some((key, value)) = line.field().filter(|_| !within_finding) else { return Ok(false) };
        match (key.as_str(), value.trim_matches('`')) {
            ("reviewer" | "confidence", "") => {}
            ("reviewer", name) => {
                let name: Actor = name.parse()?;
                if self.reviewer.replace(name.clone()).is_some_and(|first| !first.is(&name)) {
                    return Err("it names a second reviewer".to_owned());
                }
            }
            ("confidence", value) => {
                let stated = confidence_of(value)?;
                self.confidence = self.confidence.filter(|earlier| *earlier < stated).or(Some(stated));
            }
            ("verdict" | "overall" | "result" | "overall verdict" | "final verdict", value) => {
                match grade::read(value) {
                    Reading::Given(Grade::Fail) => self.failed_whole = Some(line.number),
                    Reading::Given(Grade::Pass) => {}
                    _ if REFUSALS.iter().any(|refusal| words(value).starts_with(refusal)) => {
                        self.failed_whole = Some(line.number)
                    }
                    _ => return Ok(false),
                }
            }
            // `Findings: none`. A line that starts with a severity is one finding, and opens nothing.
            (key, _) if !line.item && (key == "suggestions" || remark::marked(key).is_none()) => {
                let Some(section @ Section::Findings(_)) = Section::titled(key) else { return Ok(false) };
                self.enter(line.heading.unwrap_or(TITLE), Some(section), Section::Other);
                if !value.is_empty() {
                    self.take_item(&Line { text: value.to_owned(), ..line.clone() }, None);
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn take_text(&mut self, line: &Line, next: Option<&Line>) {
        if let Some(level) = line.heading {
            return self.take_heading(line, level, next);
        }
        if let Some(section) = title_of(line) {
            return self.enter(TITLE, Some(section), Section::Other);
        }
        if let Some(severity) = remark::stated(line) {
            match self.findings.last_mut().filter(|_| self.open.is_some()) {
                Some(finding) => finding.severity = severity,
                None => (self.group, self.listed) = (Some((line.indent, severity)), false),
            }
            return;
        }
        if self.continue_finding(line) {
            return;
        }
        let introduces_list = line.text.ends_with(':') && next.is_some_and(|next| next.item);
        let is_aside = !line.item && (self.listed || introduces_list) && !remark::is_labelled(&line.text);
        if is_aside {
            self.open = None;
        } else {
            self.take_item(line, None);
        }
    }

    fn take_heading(&mut self, line: &Line, level: usize, next: Option<&Line>) {
        let section = Section::titled(&line.text);
        let outermost = if self.grades == [None; 2] { Section::Top } else { Section::Other };
        self.enter(level, section, outermost);
        let has_no_body = next.is_none_or(|next| next.heading.is_some_and(|next| next <= level));
        let is_prose = |next: &Line| !next.item && !remark::is_labelled(&next.text) && !says_none(&next.text);
        let heads_prose = line.text.split(' ').count() > 2 && next.is_some_and(is_prose);
        let stated = next.and_then(remark::stated);
        let is_finding = remark::is_labelled(&line.text)
            || stated.is_some()
            || (self.is_among_findings() && (has_no_body || heads_prose));
        if section.is_none() && is_finding {
            self.take_item(line, stated);
            self.open = self.open.and(Some(Open::Heading));
        }
    }

    /// Opens a section. One with no meaning of its own goes on with the findings around it, new or earlier, or is `otherwise`.
    fn enter(&mut self, level: usize, section: Option<Section>, otherwise: Section) {
        self.sections.retain(|&(open, _)| open < level);
        self.emptied.take_if(|depth| *depth > self.sections.len());
        let goes_on =
            (self.is_among_findings() && self.emptied.is_none()) || self.section() == Section::Earlier;
        let inherited = if goes_on { self.section() } else { otherwise };
        self.sections.push((level, section.unwrap_or(inherited)));
        (self.open, self.group, self.listed) = (None, None, false);
    }

    /// Adds the line to the last finding if it belongs there, and says whether it does.
    fn continue_finding(&mut self, line: &Line) -> bool {
        let starts_another =
            if line.item { remark::marked(&line.text).is_some() } else { remark::is_labelled(&line.text) };
        let (Some(open), Some(finding), false) = (&mut self.open, self.findings.last_mut(), starts_another)
        else {
            return false;
        };
        if let Open::Item { indent, last_line } = open {
            let wraps = !line.item && line.number == *last_line + 1;
            if line.indent <= *indent && !wraps {
                return false;
            }
            *last_line = line.number;
        }
        finding.text.push(' ');
        finding.text.push_str(&line.text);
        true
    }

    /// `stated` is the severity that a line of its own gives it.
    fn take_item(&mut self, line: &Line, stated: Option<Severity>) {
        self.open = None;
        self.group = self.group.filter(|(indent, _)| line.indent > *indent || !line.item);
        let default = match (self.section(), stated.or(self.group.map(|(_, severity)| severity))) {
            (Section::Earlier, _) if remark::says_it_stands(&line.text) => Severity::Important,
            (Section::Earlier, _) => return,
            (_, Some(severity)) | (Section::Findings(severity), _) => severity,
            (Section::Top, _) if remark::is_labelled(remark::after_place(&line.text)) => Severity::Important,
            (Section::Other, _) if remark::is_shouted(&line.text) => Severity::Important,
            _ => return,
        };
        if let Some((severity, "")) = remark::marked(&line.text) {
            (self.group, self.listed) = (Some((line.indent, severity)), false);
            return;
        }
        let finding = remark::read(&line.text, default);
        if !self.listed && says_none(&line.text) {
            self.emptied = Some(self.sections.len());
        }
        self.listed |= line.item || finding.is_none();
        self.open = finding.is_some().then_some(Open::Item { indent: line.indent, last_line: line.number });
        self.findings.extend(finding);
    }
}

/// Whether the line has the very form that a grade is given in.
fn is_grade_line(line: &Line, axis: Axis) -> bool {
    let is_plain = !line.item && line.heading.is_none();
    is_plain && Word::first(&line.text).text == axis.name() && line.field().is_some()
}

/// The section that a line such as `**Suggestions**` or `Notes:` opens.
fn title_of(line: &Line) -> Option<Section> {
    let is_bold = line.text.starts_with("**") && line.text.trim_end_matches(':').ends_with("**");
    let is_bare =
        ["findings", "suggestions", "notes"].iter().any(|name| line.text.eq_ignore_ascii_case(name));
    (!line.item && (is_bold || is_bare || line.text.ends_with(':'))).then(|| Section::titled(&line.text))?
}

/// Reads `9`, `8.5`, `9/10` or `9 (the tests are thorough)`, and no other scale.
fn confidence_of(value: &str) -> Result<Confidence, String> {
    let end = value.find(|c: char| !c.is_ascii_digit() && !".,".contains(c)).unwrap_or(value.len());
    let (number, rest) = value.split_at(end);
    let rest = rest.trim_start();
    let scale = rest.strip_prefix('/').or(rest.strip_prefix("out of")).map(|scale| Word::first(scale).text);
    if number.is_empty() || rest.starts_with('%') || scale.is_some_and(|scale| scale != "10") {
        return Err(format!("a confidence is a number from 0 to 10, not {value:?}"));
    }
    number.trim_end_matches(['.', ',']).replace(',', ".").parse()
}
