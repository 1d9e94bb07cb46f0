//! Reads a reviewer's verdict file. What is unclear is refused, never read as a pass.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ids::{Actor, Confidence},
    markdown::{self, Line, words},
    secret,
};
use crate::{Code, Error, Result};

/// The answer on one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// It passes.
    Pass,
    /// It fails.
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
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remark {
    /// How much it matters.
    pub severity: Severity,
    /// The file that it is about.
    pub path: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
    /// What is wrong, with any secret redacted.
    pub text: String,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.severity)?;
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{path}:{line} {}", self.text),
            _ => f.write_str(&self.text),
        }
    }
}

/// What a verdict file says. Its other sections stay in the file, as notes.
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
    /// Whether both axes pass, and no finding is of a `blocking` severity.
    pub fn passes(&self, blocking: &[Severity]) -> bool {
        [self.spec, self.quality] == [Grade::Pass; 2]
            && !self.findings.iter().any(|finding| blocking.contains(&finding.severity))
    }

    /// Reads a verdict file.
    pub fn parse(text: &str) -> Result<Self> {
        let (lines, unclosed) = markdown::lines(text);
        if let Some(number) = unclosed {
            return Err(bad(format!("line {number} opens a fence or comment that never closes")));
        }
        let mut reader = Reader::default();
        for line in &lines {
            reader.take(line).map_err(|cause| bad(format!("line {}: {cause}", line.number)))?;
        }
        let grade = |axis: usize| {
            reader.grades[axis].ok_or_else(|| bad(format!("it gives no {} verdict", AXES[axis])))
        };
        let (spec, quality) = (grade(0)?, grade(1)?);
        reader.findings.iter_mut().for_each(|finding| finding.text = secret::redact(&finding.text));
        let Reader { reviewer, confidence, findings, .. } = reader;
        Ok(Self { reviewer, spec, quality, confidence, findings })
    }
}

fn bad(message: String) -> Error {
    let hint = "Write one line `SPEC: PASS` or `SPEC: FAIL`, and one such line for QUALITY, outside quotes and fences.";
    Error::new(Code::BadVerdict, message, hint)
}

const AXES: [&str; 2] = ["SPEC", "QUALITY"];

/// What the items of a section are.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Section {
    /// Findings if they are marked with a severity.
    #[default]
    Top,
    /// Findings, of this severity unless marked.
    Findings(Severity),
    Notes,
}

#[derive(Default)]
struct Reader {
    reviewer: Option<Actor>,
    grades: [Option<Grade>; 2],
    confidence: Option<Confidence>,
    findings: Vec<Remark>,
    /// The headings that are open, by level.
    sections: Vec<(usize, Section)>,
    /// The axis whose name stood alone on the line before.
    awaited: Option<usize>,
    /// The indent and the latest line of the finding that the next line may continue.
    open: Option<(usize, usize)>,
}

impl Reader {
    fn take(&mut self, line: &Line) -> Result<(), String> {
        if let Some(axis) = self.awaited.take()
            && let Ok(Some(grade)) = grade_of(&line.text)
            && !line.unticked
        {
            return self.grade(axis, grade);
        }
        if self.grades_in(line)? {
            self.open = None;
            line.heading.inspect(|&level| self.enter(level, Some(Section::Top)));
            return Ok(());
        }
        let field = line.field().filter(|_| self.open.is_none_or(|(indent, _)| line.indent <= indent));
        match field.as_ref().map(|(key, value)| (key.as_str(), value.trim_matches('`'))) {
            Some(("reviewer" | "confidence", "")) => {}
            Some(("reviewer", name)) => {
                let name: Actor = name.parse()?;
                if self.reviewer.replace(name.clone()).is_some_and(|first| !first.is(&name)) {
                    return Err("it names a second reviewer".to_owned());
                }
            }
            Some(("confidence", value)) => self.confidence = Some(confidence_of(value)?),
            Some((key, rest)) if !line.item && matches!(key, "findings" | "suggestions") => {
                self.enter(line.heading.unwrap_or(usize::MAX), section_of(key));
                self.item(&Line { text: rest.to_owned(), ..line.clone() });
            }
            _ => self.body(line),
        }
        Ok(())
    }

    /// Takes the grades that the line gives, and says whether it is about them.
    fn grades_in(&mut self, line: &Line) -> Result<bool, String> {
        let Some((axis, value)) = axis_of(&line.text) else { return Ok(false) };
        // `SPEC: PASS, QUALITY: FAIL`
        let other =
            value.to_ascii_uppercase().find(AXES[1 - axis]).and_then(|at| Some((at, axis_of(&value[at..])?)));
        let other = other.filter(|(_, (_, value))| grade_of(value).is_ok());
        let first = (axis, &value[..other.map_or(value.len(), |(at, _)| at)]);
        for (axis, value) in [first].into_iter().chain(other.map(|(_, second)| second)) {
            match grade_of(value) {
                Ok(Some(Grade::Pass)) if line.text.starts_with('~') || line.unticked => {}
                Ok(Some(Grade::Pass)) if line.text.starts_with(CROSSES) => return Err(MIXED.to_owned()),
                Ok(Some(grade)) => self.grade(axis, grade)?,
                Ok(None) if words(value).is_empty() => self.awaited = Some(axis),
                Ok(None) => {}
                Err(cause)
                    if line.text.contains(AXES[axis])
                        && !line.item
                        && line.heading.is_none()
                        && line.field().is_some() =>
                {
                    return Err(format!("{} {cause}", AXES[axis]));
                }
                Err(_) => return Ok(false),
            }
        }
        Ok(true)
    }

    fn grade(&mut self, axis: usize, grade: Grade) -> Result<(), String> {
        match self.grades[axis].replace(grade) {
            Some(first) if first != grade => Err(format!("{} is given as both PASS and FAIL", AXES[axis])),
            _ => Ok(()),
        }
    }

    fn body(&mut self, line: &Line) {
        let bold = line.text.starts_with("**") && line.text.trim_end_matches(':').ends_with("**");
        let name = words(&line.text);
        let short = !line.item && name.split(' ').count() <= 4;
        let titled = short && (bold || line.text.ends_with(':') || name == "findings");
        let section = section_of(&name).or((name == "notes").then_some(Section::Notes));
        match line.heading {
            Some(level) if section.is_none() && marked(&line.text).is_some() => {
                self.enter(level, None);
                self.item(line);
                // All that stands under such a heading is the one finding.
                self.open = Some((0, usize::MAX));
            }
            Some(level) => self.enter(level, section),
            None if titled && section.is_some() => self.enter(usize::MAX, section),
            None => match (self.open, self.findings.last_mut()) {
                (Some((indent, last)), Some(finding))
                    if marked(&line.text).is_none()
                        && (line.indent > indent
                            || last == usize::MAX
                            || (!line.item && line.number == last + 1)) =>
                {
                    finding.text = format!("{} {}", std::mem::take(&mut finding.text), line.text);
                    self.open = Some((indent, last.max(line.number)));
                }
                _ => self.item(line),
            },
        }
    }

    /// Opens a section. One with no meaning of its own goes on with the findings around it.
    fn enter(&mut self, level: usize, section: Option<Section>) {
        self.sections.retain(|&(open, _)| open < level);
        let inherited = match self.sections.last() {
            Some(&(_, findings @ Section::Findings(_))) => findings,
            None if self.grades == [None; 2] => Section::Top,
            _ => Section::Notes,
        };
        self.sections.push((level, section.unwrap_or(inherited)));
        self.open = None;
    }

    fn item(&mut self, line: &Line) {
        self.open = None;
        let (severity, text) =
            match (self.sections.last().map_or(Section::Top, |open| open.1), marked(&line.text)) {
                (Section::Notes, _) | (Section::Top, None) => return,
                (_, Some(marked)) => marked,
                (Section::Findings(severity), None) => (severity, line.text.as_str()),
            };
        if !is_none(text) {
            let (path, number, text) = match located(text) {
                Some((path, number, text)) => (Some(secret::redact(path)), Some(number), text),
                None => (None, None, text),
            };
            self.findings.push(Remark { severity, path, line: number, text: text.to_owned() });
            self.open = Some((line.indent, line.number));
        }
    }
}

const TICKS: [char; 4] = ['✅', '✓', '✔', '☑'];
const CROSSES: [char; 4] = ['❌', '✗', '✘', '✖'];
const MIXED: &str = "has a mark and a word that disagree";

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(|c: char| !c.is_alphanumeric());
    text.split_at(text.find(|c: char| !c.is_alphanumeric()).unwrap_or(text.len()))
}

/// The axis that the line starts with, and the rest of the line.
fn axis_of(text: &str) -> Option<(usize, &str)> {
    let (mut word, mut rest) = first_word(text);
    if word.eq_ignore_ascii_case("code") {
        (word, rest) = first_word(rest);
    }
    let axis = AXES.iter().position(|axis| axis.eq_ignore_ascii_case(word))?;
    let (next, after) = first_word(rest);
    let padding = ["compliance", "verdict", "review"].contains(&&*next.to_lowercase());
    Some((axis, if padding { after } else { rest }))
}

/// The grade that `value` starts with. `None` is a blank, such as the form's `PASS | FAIL`.
fn grade_of(value: &str) -> Result<Option<Grade>, &'static str> {
    let named = |word: &str| match &*word.to_lowercase() {
        "pass" | "passed" | "passes" => Some(Grade::Pass),
        "fail" | "failed" | "fails" => Some(Grade::Fail),
        _ => None,
    };
    let (word, rest) = first_word(value);
    let (next, after) = first_word(rest);
    let marks =
        [&value[..value.len() - word.len() - rest.len()], &rest[..rest.len() - next.len() - after.len()]]
            .concat();
    let mark = match (marks.contains(TICKS), marks.contains(CROSSES)) {
        (true, false) => Some(Grade::Pass),
        (false, true) => Some(Grade::Fail),
        _ => None,
    };
    let alternative = if next.eq_ignore_ascii_case("or") { first_word(after).0 } else { next };
    match named(word) {
        None if word.is_empty() => Ok(mark),
        None => Err("is neither PASS nor FAIL"),
        Some(grade)
            if named(alternative).is_some_and(|other| other != grade)
                && (marks.contains(['|', '/']) || alternative != next || words(after).is_empty()) =>
        {
            Ok(None)
        }
        Some(_) if marks.contains(['?', '~']) || marks.contains("[ ]") => Err("is in doubt"),
        Some(grade) if mark.is_some_and(|mark| mark != grade) => Err(MIXED),
        Some(grade) => Ok(Some(grade)),
    }
}

fn confidence_of(value: &str) -> Result<Confidence, String> {
    let end = value.find(|c: char| !c.is_ascii_digit() && !".,".contains(c)).unwrap_or(value.len());
    let (number, rest) = value.split_at(end);
    let scale = rest.trim_start().strip_prefix('/').map(|scale| first_word(scale).0);
    if number.is_empty() || rest.starts_with('%') || scale.is_some_and(|scale| scale != "10") {
        return Err(format!("a confidence is a number from 0 to 10, not {value:?}"));
    }
    number.trim_end_matches(['.', ',']).replace(',', ".").parse()
}

fn severity_of(word: &str) -> Option<Severity> {
    match &*word.to_lowercase() {
        "blocker" | "blockers" | "critical" => Some(Severity::Blocker),
        "important" => Some(Severity::Important),
        "minor" | "suggestion" | "suggestions" | "nit" | "nits" => Some(Severity::Minor),
        _ => None,
    }
}

/// The findings that a heading announces, given its words.
fn section_of(name: &str) -> Option<Section> {
    let filler = |word: &str| {
        matches!(
            word,
            "findings" | "finding" | "issues" | "and" | "or" | "new" | "open" | "review" | "spec" | "quality"
        ) || word.parse::<u32>().is_ok()
    };
    let severities: Option<Vec<_>> = name.split(' ').filter(|word| !filler(word)).map(severity_of).collect();
    match severities?[..] {
        [] if !name.contains("finding") && !name.contains("issues") => None,
        [first, ref rest @ ..] if rest.iter().all(|other| *other == first) => Some(Section::Findings(first)),
        _ => Some(Section::Findings(Severity::Important)),
    }
}

/// The severity that an item starts with, after any id such as `F2`, and the rest of it.
fn marked(text: &str) -> Option<(Severity, &str)> {
    let (mut word, mut rest) = first_word(text);
    if word.trim_start_matches('F').parse::<u32>().is_ok() {
        (word, rest) = first_word(rest);
    }
    let joined =
        rest.strip_prefix(['-', '/', '.', '_']).is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    let rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "*_])-–—:|".contains(c));
    Some((severity_of(word).filter(|_| !joined)?, rest.strip_prefix("` ").unwrap_or(rest)))
}

/// A leading `path:line`, and the text after it.
fn located(text: &str) -> Option<(&str, u32, &str)> {
    let (place, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let (path, line) = place.trim_matches(['`', '*', '(', ')']).split_once(':')?;
    let rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "-–—:|".contains(c));
    Some((path.trim_start_matches("./"), first_word(line).0.trim_start_matches('L').parse().ok()?, rest))
}

fn is_none(text: &str) -> bool {
    let head = text.split(['.', ',', ';', '(', '—']).find(|part| !words(part).is_empty()).unwrap_or_default();
    let head = words(head);
    let head = ["found", "identified", "noted"]
        .iter()
        .fold(&*head, |head, verb| head.trim_end_matches(verb).trim_end());
    matches!(
        head,
        "" | "none" | "n a" | "nothing" | "no findings" | "no issues" | "no new findings" | "no suggestions"
    )
}
