//! Renders a hunk's lines as HTML. The style sheet shows the same markup unified or side by side.

use std::fmt::Write;

use super::{escape::push_code, patch::FindingNote, syntax::LineColours};
use crate::render::diff::hunks::{DiffLine, Hunk, LineKind, NO_NEWLINE, count_removed, same_block};

/// The most rows in one element. A large file is split into several elements, so that the browser
/// can lay out only those in view.
const MAX_ROWS_PER_ELEMENT: usize = 300;

/// One row of the side-by-side layout. Each side holds the index of a line in the hunk.
#[derive(Clone, Copy)]
struct SplitRow {
    /// A removed line.
    left: Option<usize>,
    /// An added line, or a line of context.
    right: Option<usize>,
}

/// Renders the rows of a hunk, with each note below its line. `colours` is either empty, or has one
/// entry for each line.
pub fn html(hunk: &Hunk, colours: &[LineColours], notes: &[FindingNote]) -> String {
    let notes_at = |row: &SplitRow| {
        let lines = [row.left, row.right].map(|side| side.map(|index| &hunk.lines[index]));
        notes.iter().filter(move |note| lines.iter().flatten().any(|line| note.is_at(line)))
    };
    let mut html = String::new();
    let mut block_start = 0;
    for block in hunk.lines.chunk_by(same_block) {
        let class = if block[0].kind == LineKind::Context { "same" } else { "change" };
        // A note spans both columns, so the element must end after the row that the note is about.
        let rows = align_rows(block, block_start);
        let parts = rows.split_inclusive(|row| notes_at(row).next().is_some());
        for rows in parts.flat_map(|rows| rows.chunks(MAX_ROWS_PER_ELEMENT)) {
            let _ = write!(html, "<div class=\"{class}\">");
            push_column(&mut html, hunk, colours, rows.iter().map(|row| row.left), "gap left");
            push_column(&mut html, hunk, colours, rows.iter().map(|row| row.right), "gap");
            html += "</div>";
            if let Some(last_row) = rows.last() {
                html.extend(notes_at(last_row).map(FindingNote::to_string));
            }
        }
        block_start += block.len();
    }
    html
}

/// Arranges a block in rows, so that paired lines are side by side. `block_start` is the block's
/// index in its hunk.
fn align_rows(block: &[DiffLine], block_start: usize) -> Vec<SplitRow> {
    let first_right = block_start + count_removed(block);
    let mut left = (block_start..first_right).peekable();
    let mut right = (first_right..block_start + block.len()).peekable();
    let is_unpaired = |index: &usize| !block[index - block_start].paired;
    let mut rows = Vec::new();
    while left.peek().is_some() || right.peek().is_some() {
        // A paired line waits until the unpaired lines before its partner have their rows.
        let mut row = SplitRow { left: left.next_if(is_unpaired), right: right.next_if(is_unpaired) };
        if row.left.is_none() && row.right.is_none() {
            row = SplitRow { left: left.next(), right: right.next() };
        }
        rows.push(row);
    }
    rows
}

/// Appends one side of some rows. A row with no line on this side gets a gap, unless no line follows.
fn push_column(
    html: &mut String,
    hunk: &Hunk,
    colours: &[LineColours],
    cells: impl Iterator<Item = Option<usize>>,
    gap_class: &str,
) {
    let mut pending_gaps = 0;
    for cell in cells {
        let Some(index) = cell else {
            pending_gaps += 1;
            continue;
        };
        for _ in 0..pending_gaps {
            let _ = write!(html, "<div class=\"{gap_class}\"></div>");
        }
        pending_gaps = 0;
        push_line(html, &hunk.lines[index], colours.get(index).map_or(&[], Vec::as_slice));
    }
}

fn push_line(html: &mut String, line: &DiffLine, colours: &[(usize, &str)]) {
    let (class, tag) = match line.kind {
        LineKind::Context => ("line", ""),
        LineKind::Removed => ("line old", "del"),
        LineKind::Added => ("line new", "ins"),
    };
    let _ = write!(html, "<div class=\"{class}\"");
    for (name, number) in [("old", line.old), ("new", line.new)] {
        if let Some(number) = number {
            let _ = write!(html, " data-{name}=\"{number}\"");
        }
    }
    html.push('>');
    let mut from = 0;
    for words in &line.changed {
        push_coloured(html, &line.text[..words.start], from, colours);
        let _ = write!(html, "<{tag}>");
        push_coloured(html, &line.text[..words.end], words.start, colours);
        let _ = write!(html, "</{tag}>");
        from = words.end;
    }
    push_coloured(html, &line.text, from, colours);
    if line.unterminated {
        let _ = write!(html, "<span class=\"eof\">{NO_NEWLINE}</span>");
    }
    *html += "</div>";
}

/// Appends `text[from..]`, with a `<span>` around each coloured part.
fn push_coloured(html: &mut String, text: &str, mut from: usize, colours: &[(usize, &str)]) {
    while from < text.len() {
        let (started, later) = colours.split_at(colours.partition_point(|(start, _)| *start <= from));
        let end = later.first().map_or(text.len(), |(start, _)| text.len().min(*start));
        match started.last().map_or("", |(_, class)| class) {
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
