//! Colours a patch for a terminal, and highlights the words that changed.

pub(super) mod hunks;
pub(super) mod words;

use anstyle::Style;

use self::hunks::{DiffLine, FileDiff, LineKind};
use super::text::{BAD, BOLD, BUSY, DIM, GOOD, PLAIN, escape_invisible};

/// Returns the coloured text of each file in `patch`. The iterator is lazy, so a pager can show the
/// first file before the others are rendered.
pub fn coloured(patch: &[u8]) -> impl Iterator<Item = String> {
    hunks::split_by_file(patch).map(|text| {
        let mut file = FileDiff::parse(text);
        words::mark_changed_words(&mut file);
        paint_file(&file)
    })
}

fn paint_file(file: &FileDiff) -> String {
    let mut out = String::new();
    for line in &file.header {
        paint_line(&mut out, BOLD, line);
    }
    if file.binary {
        paint_line(&mut out, DIM, "Binary file: the piped patch holds its data");
    }
    for hunk in &file.hunks {
        paint_line(&mut out, BUSY, &hunk.header);
        for line in &hunk.lines {
            paint_diff_line(&mut out, line);
        }
    }
    out
}

fn paint_diff_line(out: &mut String, line: &DiffLine) {
    let (style, sign) = match line.kind {
        LineKind::Context => (PLAIN, ' '),
        LineKind::Removed => (BAD, '-'),
        LineKind::Added => (GOOD, '+'),
    };
    // The sign is painted together with the first stretch of unchanged text.
    let mut unchanged = String::from(sign);
    let mut from = 0;
    for words in &line.changed {
        unchanged += &line.text[from..words.start];
        paint(out, style, &unchanged);
        unchanged.clear();
        paint(out, style.invert(), &line.text[words.clone()]);
        from = words.end;
    }
    unchanged += &line.text[from..];
    paint_line(out, style, &unchanged);
    if line.unterminated {
        paint_line(out, DIM, hunks::NO_NEWLINE);
    }
}

fn paint_line(out: &mut String, style: Style, text: &str) {
    paint(out, style, text);
    out.push('\n');
}

/// Escapes every control character but the tab, which code needs and which cannot hide anything.
fn paint(out: &mut String, style: Style, text: &str) {
    if !text.is_empty() {
        let shown: Vec<_> = text.split('\t').map(escape_invisible).collect();
        *out += &format!("{style}{}{style:#}", shown.join("\t"));
    }
}
