//! A hunk's lines as markup. The style sheet lays the same rows out unified or side by side.

use std::fmt::Write;

use similar::{Algorithm, DiffTag};

use super::{inert::push_code, patch::Note, syntax::Colours};
use crate::{
    model::secret,
    render::diff::hunks::{Hunk, Kind, Line, NO_NEWLINE, removed_in, same_block},
};

/// Redacts the secrets in a hunk, keeps its number of lines, and says whether there were any.
pub fn redact(hunk: &mut Hunk) -> bool {
    let mut edits = Vec::new();
    // A key spans lines, so each side is searched whole, and both before either is changed.
    for absent in [Kind::Added, Kind::Removed] {
        let side = hunk.lines.iter().enumerate().filter(|(_, line)| line.kind != absent);
        let (places, lines): (Vec<_>, Vec<_>) = side.map(|(at, line)| (at, line.text.as_str())).unzip();
        let text = lines.join("\n");
        let clean = secret::redact(&text);
        if clean == text {
            continue;
        }
        let clean: Vec<_> = clean.split('\n').collect();
        let steps = similar::capture_diff_slices(Algorithm::Myers, &lines, &clean);
        for step in steps.iter().filter(|step| step.tag() != DiffTag::Equal) {
            let redacted = clean[step.new_range()].iter().copied().chain(std::iter::repeat("[redacted]"));
            edits.extend(places[step.old_range()].iter().copied().zip(redacted.map(str::to_owned)));
        }
    }
    let found = !edits.is_empty();
    edits.into_iter().for_each(|(at, text)| hunk.lines[at].text = text);
    found
}

/// The rows of a hunk, with each note below its line. `colours` is empty, or has an entry a line.
pub fn html(hunk: &Hunk, colours: &[Colours], notes: &[Note]) -> String {
    let (mut html, mut start) = (String::new(), 0);
    for block in hunk.lines.chunk_by(same_block) {
        let (old, new) = (start..start + removed_in(block), start + removed_in(block)..start + block.len());
        let class = if block[0].kind == Kind::Context { "same" } else { "change" };
        let height = old.len().max(new.len());
        let mut top = 0;
        // A note spans both columns, so both are cut below the row that it is about.
        for row in 0..height {
            let lines = [old.clone().nth(row), new.clone().nth(row)];
            let is_here = |note: &&Note| lines.iter().flatten().any(|&at| note.is_at(&hunk.lines[at]));
            let here: Vec<_> = notes.iter().filter(is_here).collect();
            if here.is_empty() && row + 1 < height {
                continue;
            }
            let _ = write!(html, "<div class=\"{class}\">");
            for at in [&old, &new].into_iter().flat_map(|side| side.clone().take(row + 1).skip(top)) {
                push_row(&mut html, &hunk.lines[at], colours.get(at).map_or(&[], Vec::as_slice));
            }
            html += "</div>";
            html.extend(here.iter().map(|note| note.to_string()));
            top = row + 1;
        }
        start += block.len();
    }
    html
}

fn push_row(html: &mut String, line: &Line, colours: &[(usize, &str)]) {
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
