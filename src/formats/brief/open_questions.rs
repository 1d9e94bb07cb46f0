//! Finds the open questions in a brief.
//!
//! A brief may contain records with ids such as `ADR-12` or `OPEN-3`, each with a status of its own.
//! An `OPEN-…` record is a question, and the goal cannot start while its status is open.

use crate::formats::markdown::{MarkdownLine, words};

/// An `OPEN-…` record whose status has not been read yet.
#[derive(Clone, Copy)]
pub struct OpenQuestion<'a> {
    pub id: &'a str,
    /// The level of the heading that starts the record, if it starts with a heading.
    heading: Option<usize>,
}

/// The question that `line` belongs to. `previous` is the question that the line before belonged to.
pub fn question_at<'a>(
    line: &'a MarkdownLine,
    previous: Option<OpenQuestion<'a>>,
) -> Option<OpenQuestion<'a>> {
    let id = record_id(line);
    if let Some(id) = id
        && id.to_ascii_uppercase().starts_with("OPEN-")
    {
        return Some(OpenQuestion { id, heading: line.heading });
    }
    let question = previous?;
    let continues = match question.heading {
        // A record that starts with a heading lasts to the end of that section.
        Some(level) => line.heading.is_none_or(|line_level| line_level > level),
        // Any other record lasts until the next heading or the next record.
        None => line.heading.is_none() && id.is_none(),
    };
    continues.then_some(question)
}

/// Whether one line both starts a record and says that it is open. `OPEN-1 Which? Status: OPEN` does, and
/// so does a table row with a cell that reads `OPEN`.
pub fn has_inline_open_status(line: &MarkdownLine) -> bool {
    record_id(line).is_some()
        && (words(&line.text).ends_with(" status open")
            || line.text.split('|').skip(1).any(|cell| words(cell) == "open"))
}

/// The id of the record that the line starts, such as `OPEN-3` or `ADR-12`. A hyphenated word such as
/// `open-ended` is not an id.
fn record_id(line: &MarkdownLine) -> Option<&str> {
    let text = match line.field() {
        Some((key, value)) if key == "id" => value,
        _ => &line.text,
    };
    let text = text.trim_start_matches(['*', '`', '_', '[']);
    let id = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next()?;
    let (kind, rest) = id.split_once('-')?;
    if kind.len() < 2 || rest.is_empty() {
        return None;
    }
    let is_numbered_question =
        kind.eq_ignore_ascii_case("open") && rest.starts_with(|c: char| c.is_ascii_digit());
    let is_upper_case = kind.bytes().all(|byte| byte.is_ascii_uppercase());
    (is_numbered_question || is_upper_case).then_some(id)
}
