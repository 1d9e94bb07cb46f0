//! Reads one finding, and the headings that announce findings.

use super::{Remark, Severity, Word};
use crate::model::{markdown::words, secret};

/// What the items of a section are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Section {
    /// What comes before any section: findings if they are marked with a severity.
    Top,
    /// Findings, of this severity unless they are marked.
    Findings(Severity),
    /// Notes, but for an item that [`is_shouted`].
    Other,
    /// Notes whatever they say, such as a list of findings that were fixed.
    Notes,
}

const FINDINGS: &[&str] =
    &["findings", "finding", "issues", "issue", "problems", "concerns", "defects", "bugs"];

/// Phrases of headings, and the words that they come to.
const SYNONYMS: &[(&str, &str)] = &[
    ("non blocking", "minor"),
    ("low severity", "minor"),
    ("medium severity", "important"),
    ("high severity", "important"),
    ("required changes", "findings"),
    ("requested changes", "findings"),
];

/// Words that leave a heading's meaning as it is.
const FILLERS: &[&str] = &[
    "and",
    "or",
    "new",
    "open",
    "review",
    "spec",
    "quality",
    "code",
    "found",
    "key",
    "main",
    "detailed",
    "other",
    "additional",
    "remaining",
    "outstanding",
    "unresolved",
    "security",
    "round",
    "must",
    "should",
    "fix",
    "nice",
    "to",
    "have",
    "optional",
    "if",
    "any",
    "none",
];

impl Section {
    /// What a heading announces, if its words say.
    pub fn titled(title: &str) -> Option<Self> {
        const SETTLED: &[&str] = &["resolved", "fixed", "closed", "addressed", "previous", "prior"];
        const ASIDES: &[&str] = &[
            "notes",
            "note",
            "summary",
            "strengths",
            "verification",
            "evidence",
            "conclusion",
            "assessment",
        ];
        let title = SYNONYMS.iter().fold(words(title), |title, (phrase, word)| title.replace(phrase, word));
        let telling = |word: &&str| !FILLERS.contains(word) && word.parse::<u32>().is_err();
        let (nouns, rest): (Vec<_>, Vec<_>) =
            title.split(' ').filter(telling).partition(|word| FINDINGS.contains(word));
        let all_among = |known: &[&str]| !rest.is_empty() && rest.iter().all(|word| known.contains(word));
        if all_among(SETTLED) {
            return Some(Self::Notes);
        } else if all_among(ASIDES) && nouns.is_empty() {
            return Some(Self::Other);
        }
        let severities: Vec<_> = rest.into_iter().map(severity_of).collect::<Option<_>>()?;
        match severities[..] {
            [] if nouns.is_empty() && !matches!(&*title, "must fix" | "should fix") => None,
            [first, ref rest @ ..] if rest.iter().all(|other| *other == first) => Some(Self::Findings(first)),
            _ => Some(Self::Findings(Severity::Important)),
        }
    }
}

fn severity_of(word: &str) -> Option<Severity> {
    match &*word.to_lowercase() {
        "blocker" | "blockers" | "blocking" | "critical" => Some(Severity::Blocker),
        "important" | "major" => Some(Severity::Important),
        "minor" | "suggestion" | "suggestions" | "nit" | "nits" => Some(Severity::Minor),
        _ => None,
    }
}

/// The first word of an item, after any id such as `F2`.
fn opening(text: &str) -> Word<'_> {
    let word = Word::first(text);
    let is_id = word.text.trim_start_matches('F').parse::<u32>().is_ok();
    if is_id { word.next() } else { word }
}

/// The severity that an item starts with, and the rest of it.
pub fn marked(text: &str) -> Option<(Severity, &str)> {
    let word = opening(text);
    let severity = severity_of(word.text).filter(|_| !word.is_joined())?;
    let rest = if word.before.ends_with('`') { word.after.trim_start_matches('`') } else { word.after };
    Some((severity, rest.trim_start_matches(|c: char| c.is_whitespace() || "*_])-–—:|,".contains(c))))
}

/// Whether an item starts with a severity that is no mere word of a sentence, as that of
/// `Critical paths are tested` is.
pub fn is_labelled(text: &str) -> bool {
    let word = opening(text);
    let set_off = word.after.trim_start().starts_with(['*', '`', ']', '(', ')', ':', '-', '–', '—', '|']);
    marked(text).is_some_and(|(_, rest)| {
        word.is_capitals() || word.is_any(&["nit"]) || set_off || located(rest).is_some()
    })
}

/// Whether an item is marked as a blocker, or starts with `IMPORTANT` in capitals.
pub fn is_shouted(text: &str) -> bool {
    marked(text).is_some_and(|(severity, _)| match severity {
        Severity::Blocker => is_labelled(text),
        Severity::Important => opening(text).is_capitals(),
        Severity::Minor => false,
    })
}

/// The severity that an item ends with, as `The id panics (Critical)` does.
fn trailing(text: &str) -> Option<Severity> {
    let (_, last) = text.trim_end_matches(['.', '*']).strip_suffix([')', ']'])?.rsplit_once(['(', '['])?;
    severity_of(last.trim_matches('*'))
}

/// The finding that an item states, if it states one. It is of `default` severity unless marked.
pub fn read(item: &str, default: Severity) -> Option<Remark> {
    let first = Word::first(item);
    let item = if first.is_any(&["severity"]) && marked(first.after).is_some() { first.after } else { item };
    let (mut severity, mut text) =
        marked(item).map_or((None, item), |(severity, text)| (Some(severity), text));
    if says_none(text) || is_table_head(item) {
        return None;
    }
    // The first word of `Minor versions are compared as text` belongs to the sentence, and lowers nothing.
    if !is_labelled(item) {
        (severity, text) = (severity.filter(|severity| *severity != Severity::Minor), item);
    }
    let (path, line, mut text) = match located(text) {
        Some((path, line, rest)) => (Some(secret::redact(path)), Some(line), rest),
        None => (None, None, text),
    };
    if let Some((late, rest)) = marked(text).filter(|_| severity.is_none() && is_labelled(text)) {
        (severity, text) = (Some(late), rest);
    }
    let text = text.trim_end_matches([' ', '|']).to_owned();
    Some(Remark { severity: severity.or(trailing(&text)).unwrap_or(default), path, line, text })
}

/// A leading `path:line`, and the text after it.
fn located(text: &str) -> Option<(&str, u32, &str)> {
    let (place, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let (path, line) = place.trim_matches(['`', '*', '(', ')']).trim_start_matches('[').split_once(':')?;
    let line = Word::first(line).text.trim_start_matches('L').parse().ok()?;
    let rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "-–—:|".contains(c));
    Some((path.trim_start_matches("./"), line, rest))
}

fn is_table_head(row: &str) -> bool {
    const COLUMNS: &[&str] =
        &["severity", "priority", "id", "file", "line", "location", "where", "description"];
    let cells: Vec<_> = row.split('|').map(words).collect();
    let is_short = |cell: &String| cell.split(' ').count() <= 2;
    let names_column = |cell: &String| COLUMNS.contains(&cell.as_str());
    let is_row = cells.iter().any(|cell| severity_of(cell).is_some());
    cells.len() > 2 && !is_row && cells.iter().all(is_short) && cells.iter().any(names_column)
}

/// Whether the text says that there is no finding, and takes nothing of that back.
fn says_none(text: &str) -> bool {
    const EXCEPTIONS: &[&str] =
        &["but", "except", "however", "although", "though", "besides", "apart", "aside", "than"];
    const PADDING: &[&str] =
        &["identified", "noted", "remain", "report", "further", "at", "this", "time", "in"];
    let clause_ends =
        [". ", ", ", "; ", " (", "—", " – ", " - "].into_iter().filter_map(|end| text.find(end));
    let (clause, rest) = text.split_at(clause_ends.min().unwrap_or(text.len()));
    let clause = words(clause);
    let is_padding = |word: &str| {
        [FINDINGS, FILLERS, PADDING].iter().any(|list| list.contains(&word)) || severity_of(word).is_some()
    };
    let denies = match clause.split_once(' ').unwrap_or((&clause, "")) {
        ("", _) => words(rest).is_empty(),
        ("n", "a") | ("none" | "nothing" | "lgtm", "") => true,
        ("none" | "nothing", tail) => tail.split(' ').all(is_padding),
        ("no", tail) => {
            let names_findings = |word: &str| FINDINGS.contains(&word) || severity_of(word).is_some();
            tail.split(' ').all(is_padding) && tail.split(' ').any(names_findings)
        }
        _ => false,
    };
    denies && !words(rest).split(' ').any(|word| EXCEPTIONS.contains(&word))
}
