//! A hunk's lines as markup. The style sheet lays the same rows out unified or side by side.

use std::fmt::Write;

use super::{inert::push_code, patch::Note, syntax::Colours};
use crate::render::diff::hunks::{Hunk, Kind, Line, NO_NEWLINE, removed_in, same_block};

/// The most rows in one element. Of a large file, a browser lays out only the elements in view.
const TALLEST_PART: usize = 300;

/// The removed line and the other line that stand side by side, by their place in the hunk.
type Row = [Option<usize>; 2];

/// The rows of a hunk, with each note below its line. `colours` is empty, or has an entry a line.
pub fn html(hunk: &Hunk, colours: &[Colours], notes: &[Note]) -> String {
    let notes_at = |row: &Row| {
        let lines = row.map(|at| at.map(|at| &hunk.lines[at]));
        notes.iter().filter(move |note| lines.iter().flatten().any(|line| note.is_at(line)))
    };
    let (mut html, mut start) = (String::new(), 0);
    for block in hunk.lines.chunk_by(same_block) {
        let class = if block[0].kind == Kind::Context { "same" } else { "change" };
        // A note spans both columns, so both are cut below the row that it is about.
        let rows = rows_of(block, start);
        let parts = rows.split_inclusive(|row| notes_at(row).next().is_some());
        for rows in parts.flat_map(|rows| rows.chunks(TALLEST_PART)) {
            let _ = write!(html, "<div class=\"{class}\">");
            for (side, gap) in ["gap left", "gap"].into_iter().enumerate() {
                let height = rows.iter().rposition(|row| row[side].is_some()).map_or(0, |last| last + 1);
                for row in &rows[..height] {
                    match row[side] {
                        Some(at) => {
                            push_line(&mut html, &hunk.lines[at], colours.get(at).map_or(&[], Vec::as_slice))
                        }
                        None => html += &format!("<div class=\"{gap}\"></div>"),
                    }
                }
            }
            html += "</div>";
            html.extend(rows.last().into_iter().flat_map(notes_at).map(Note::to_string));
        }
        start += block.len();
    }
    html
}

/// Lines up the block that begins at `start`, so that a line stands beside its other version.
fn rows_of(block: &[Line], start: usize) -> Vec<Row> {
    let mut sides = [0..removed_in(block), removed_in(block)..block.len()].map(Iterator::peekable);
    let next_row = || {
        let unpaired = sides.each_mut().map(|side| side.next_if(|at| !block[*at].paired));
        let row = if unpaired == [None; 2] { sides.each_mut().map(Iterator::next) } else { unpaired };
        (row != [None; 2]).then(|| row.map(|at| Some(start + at?)))
    };
    std::iter::from_fn(next_row).collect()
}

fn push_line(html: &mut String, line: &Line, colours: &[(usize, &str)]) {
    let (class, mark) = match line.kind {
        Kind::Context => ("line", ""),
        Kind::Removed => ("line old", "del"),
        Kind::Added => ("line new", "ins"),
    };
    let _ = write!(html, "<div class=\"{class}\"");
    for (name, number) in [("old", line.old), ("new", line.new)] {
        html.extend(number.map(|number| format!(" data-{name}=\"{number}\"")));
    }
    html.push('>');
    let mut from = 0;
    for words in &line.changed {
        push_coloured(html, &line.text[..words.start], from, colours);
        let _ = write!(html, "<{mark}>");
        push_coloured(html, &line.text[..words.end], words.start, colours);
        let _ = write!(html, "</{mark}>");
        from = words.end;
    }
    push_coloured(html, &line.text, from, colours);
    if line.unterminated {
        let _ = write!(html, "<span class=\"eof\">{NO_NEWLINE}</span>");
    }
    *html += "</div>";
}

/// Adds `text` from the byte `from` on.
fn push_coloured(html: &mut String, text: &str, mut from: usize, colours: &[(usize, &str)]) {
    while from < text.len() {
        let (begun, later) = colours.split_at(colours.partition_point(|(start, _)| *start <= from));
        let end = later.first().map_or(text.len(), |(start, _)| text.len().min(*start));
        match begun.last().map_or("", |(_, class)| class) {
            "" => push_code(html, &text[from..end]),
            class => {
                let _ = write!(html, "<span class=\"{class}\">");
                push_code(html, &text[from..end]);
                *html += "</span>";
            }
        }
        from = end;
    }
}
