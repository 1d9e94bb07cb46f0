//! Reads one finding.

use super::{
    Remark, Severity, Word,
    section::{among, says_none},
};
use crate::model::{
    markdown::{Line, words},
    secret,
};

pub fn severity_of(word: &str) -> Option<Severity> {
    match &*word.to_lowercase() {
        "blocker" | "blockers" | "blocking" | "critical" => Some(Severity::Blocker),
        "important" | "major" => Some(Severity::Important),
        "minor" | "suggestion" | "suggestions" | "nit" | "nits" | "nitpick" | "nitpicks" => {
            Some(Severity::Minor)
        }
        _ => None,
    }
}

/// The severity of a word that is one only where nothing but a severity can stand.
fn rank_of(word: &str) -> Option<Severity> {
    severity_of(word).or(match &*word.to_lowercase() {
        "p0" => Some(Severity::Blocker),
        "p1" | "p2" | "high" | "medium" => Some(Severity::Important),
        "p3" | "low" | "optional" => Some(Severity::Minor),
        _ => None,
    })
}

/// The severity that a line such as `**Severity:** Critical` gives, if it says no more.
pub fn stated(line: &Line) -> Option<Severity> {
    let (_, value) = line.field().filter(|(key, _)| key == "severity" || key == "priority")?;
    rank_of(&words(value))
}

/// The first word of an item, after any id such as `F2`.
fn opening(text: &str) -> Word<'_> {
    let word = Word::first(text);
    let is_id = word.text.trim_start_matches('F').parse::<u32>().is_ok();
    if is_id { word.next() } else { word }
}

/// The severity that an item starts with, and the rest of it.
pub fn marked(text: &str) -> Option<(Severity, &str)> {
    let (first, is_label) =
        (opening(text), |word: &Word| word.after.trim_start_matches('*').starts_with([':', ']']));
    let (severity, word) = match first.next() {
        second if first.is_any(&["non"]) && second.is_any(&["blocking"]) && is_label(&second) => {
            (Severity::Minor, second)
        }
        _ if is_label(&first) => (rank_of(first.text)?, first),
        _ => (severity_of(first.text).filter(|_| !first.is_joined())?, first),
    };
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

/// An item without the `path:line` that may stand before its severity.
pub fn after_place(text: &str) -> &str {
    located(text).filter(|_| marked(text).is_none()).map_or(text, |(.., rest)| rest)
}

/// Whether an item is marked as a blocker, or as important in capitals or with a place.
pub fn is_shouted(text: &str) -> bool {
    let text = after_place(text);
    marked(text).is_some_and(|(severity, rest)| match severity {
        Severity::Blocker => is_labelled(text),
        Severity::Important => opening(text).text == "IMPORTANT" || located(rest).is_some(),
        Severity::Minor => false,
    })
}

/// Whether an item says that something is not mended.
pub fn says_it_stands(text: &str) -> bool {
    let text = words(text);
    ["not fixed", "not resolved", "not addressed", "unresolved", "still open", "partially", "partly"]
        .iter()
        .any(|phrase| text.contains(phrase))
}

/// Whether an item starts with an earlier finding's id, and says that it is mended.
pub fn says_it_is_mended(text: &str) -> bool {
    let has_id = Word::first(text).text.strip_prefix('F').is_some_and(|number| number.parse::<u32>().is_ok());
    let mut clauses =
        text.split([':', '—', '–']).skip(1).map(|clause| Word::first(clause).text.to_lowercase());
    let has_doubts =
        says_it_stands(text) || words(text).split(' ').any(|word| among("but still however except", word));
    has_id && !has_doubts && clauses.any(|first| among("fixed resolved addressed", &first))
}

/// The severity that an item ends with, as `The id panics (Critical)` does.
fn trailing(text: &str) -> Option<Severity> {
    let (_, last) = text.trim_end_matches(['.', '*']).strip_suffix([')', ']'])?.rsplit_once(['(', '['])?;
    severity_of(last.trim_matches('*'))
}

/// The finding that an item states, if it states one. It is of `default` severity unless marked.
pub fn read(item: &str, default: Severity) -> Option<Remark> {
    let first = Word::first(item);
    let says_more = marked(first.after).is_some_and(|(_, rest)| !rest.is_empty());
    let item = if first.is_any(&["severity"]) && says_more { first.after } else { item };
    let (mut severity, mut text) =
        marked(item).map_or((None, item), |(severity, text)| (Some(severity), text));
    if says_none(text) || is_table_head(item) || says_it_is_mended(item) {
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
