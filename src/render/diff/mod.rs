//! A patch for a terminal, with colour and with the changed words marked.

pub(super) mod hunks;
pub(super) mod words;

use anstyle::Style;

use self::hunks::{FileDiff, Kind, Line};
use super::text::{BAD, BOLD, BUSY, DIM, GOOD, PLAIN, visible};

/// The coloured text of each file of `patch`. A file is rendered when it is asked for, so a pager
/// can show the first while the rest wait.
pub fn coloured(patch: &[u8]) -> impl Iterator<Item = String> {
    hunks::files(patch).map(|text| {
        let mut file = FileDiff::parse(text);
        words::mark(&mut file);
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
        hunk.lines.iter().for_each(|line| paint_change(&mut out, line));
    }
    out
}

fn paint_change(out: &mut String, line: &Line) {
    let (style, sign) = match line.kind {
        Kind::Context => (PLAIN, ' '),
        Kind::Removed => (BAD, '-'),
        Kind::Added => (GOOD, '+'),
    };
    let (mut sign, mut from) = (Some(sign), 0);
    let mut unchanged = |text: &str| sign.take().into_iter().chain(text.chars()).collect::<String>();
    for words in &line.changed {
        paint(out, style, &unchanged(&line.text[from..words.start]));
        paint(out, style.invert(), &line.text[words.clone()]);
        from = words.end;
    }
    paint_line(out, style, &unchanged(&line.text[from..]));
    if line.unterminated {
        paint_line(out, DIM, hunks::NO_NEWLINE);
    }
}

fn paint_line(out: &mut String, style: Style, text: &str) {
    paint(out, style, text);
    out.push('\n');
}

/// Tabs are the one control character that code needs, and they hide nothing.
fn paint(out: &mut String, style: Style, text: &str) {
    if !text.is_empty() {
        let shown: Vec<_> = text.split('\t').map(visible).collect();
        *out += &format!("{style}{}{style:#}", shown.join("\t"));
    }
}
