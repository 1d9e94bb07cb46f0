//! Splits Markdown into lines, for the readers of verdicts, reports and briefs. Blank lines, quotations,
//! fenced code and HTML comments are left out.
//!
//! This is deliberately not a CommonMark parser. People and models indent, bold and bullet these files
//! freely, and CommonMark would treat an indented `FAIL` as code, or a `FAIL` right below a quotation as
//! part of the quotation. So each line is classified by how it looks.

use crate::model::text::joined;

/// A line that is not blank, quoted, fenced or in a comment.
#[derive(Debug, Clone)]
pub struct MarkdownLine {
    /// The line number in the file, counted from 1.
    pub number: usize,
    /// How many bytes of white space the line starts with.
    pub indent: usize,
    /// The heading level, if the line is a heading.
    pub heading: Option<usize>,
    /// Whether the line starts a list item or a table row.
    pub is_item: bool,
    /// Whether the line starts with an empty tick box, `[ ]`.
    pub is_unticked: bool,
    /// The text, without the markers of a heading, a list item or a tick box.
    pub text: String,
}

impl MarkdownLine {
    /// Splits a `Key: value` line, and normalises the key with [`words`]. For example, `**Blocked-by:** a`
    /// becomes `("blocked by", "a")`.
    pub fn field(&self) -> Option<(String, &str)> {
        let (key, value) = self.text.split_once([':', '：', '|'])?;
        // A trailing `_` ends emphasis only if the line began some. Otherwise it is part of an id.
        let has_emphasis = key.starts_with('_') || value.trim_start().starts_with('_');
        let is_markup = |c: char| c.is_whitespace() || "*|".contains(c) || (has_emphasis && c == '_');
        Some((words(key), value.trim_matches(is_markup)))
    }
}

/// Normalises text for comparing: lower-case words of letters and digits, with single spaces between them.
pub fn words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    joined(words, " ").to_lowercase()
}

pub struct ParsedMarkdown {
    pub lines: Vec<MarkdownLine>,
    /// The number of the line that opens a fence or a comment that is never closed. Everything after
    /// it is missing from `lines`.
    pub unclosed_at: Option<usize>,
}

pub fn parse(text: &str) -> ParsedMarkdown {
    let mut lines: Vec<MarkdownLine> = Vec::new();
    let mut fence: Option<CodeFence> = None;
    let mut comment_opened_at: Option<usize> = None;
    for (number, raw) in (1..).zip(text.lines()) {
        let trimmed = raw.trim();
        if let Some(open) = &fence {
            if open.is_closed_by(trimmed) {
                fence = None;
            }
            continue;
        }
        if comment_opened_at.is_none() {
            fence = CodeFence::opened_by(strip_item_marker(trimmed).unwrap_or(trimmed), number);
            if fence.is_some() || trimmed.starts_with('>') {
                continue;
            }
        }
        let visible = strip_comments(trimmed, number, &mut comment_opened_at);
        let visible = visible.trim();
        let is_blank_or_rule = visible.chars().all(|c| "-=*_|: ".contains(c));
        if is_blank_or_rule {
            if let Some(above) = lines.last_mut()
                && above.number + 1 == number
            {
                apply_underline(above, visible);
            }
            continue;
        }
        let indent = raw.len() - raw.trim_start().len();
        lines.extend(classify(visible, number, indent));
    }
    let unclosed_at = fence.map(|fence| fence.opened_at).or(comment_opened_at);
    ParsedMarkdown { lines, unclosed_at }
}

/// Reads the markers at the start of a line. Returns `None` for a quotation inside an item or a heading.
fn classify(visible: &str, number: usize, indent: usize) -> Option<MarkdownLine> {
    let after_hashes = visible.trim_start_matches('#');
    let level = visible.len() - after_hashes.len();
    let heading = if level > 0 { Some(level) } else { None };
    let item_text = strip_item_marker(after_hashes.trim_start());
    let text = item_text.unwrap_or(after_hashes).trim();
    if text.starts_with('>') {
        return None;
    }
    let after_tick_box = ["[ ]", "[x]", "[X]"].iter().find_map(|tick_box| text.strip_prefix(tick_box));
    Some(MarkdownLine {
        number,
        indent,
        heading,
        is_item: item_text.is_some() && heading.is_none(),
        is_unticked: text.starts_with("[ ]"),
        text: after_tick_box.unwrap_or(text).trim().to_owned(),
    })
}

/// Makes `above` a heading if the next line, `underline`, is a row of marks such as `===` or `---`.
fn apply_underline(above: &mut MarkdownLine, underline: &str) {
    if underline.len() > 2 && above.heading.is_none() && !above.is_item && above.field().is_none() {
        above.heading = Some(if underline.starts_with('=') { 1 } else { 2 });
    }
}

struct CodeFence<'t> {
    opened_at: usize,
    /// The run of backticks or tildes that opened the fence.
    marker: &'t str,
}

impl<'t> CodeFence<'t> {
    fn opened_by(line: &'t str, number: usize) -> Option<Self> {
        let first = line.chars().next().filter(|c| "`~".contains(*c))?;
        let rest = line.trim_start_matches(first);
        let marker = &line[..line.len() - rest.len()];
        // With more backticks later in the line, this is inline code.
        if marker.len() < 3 || rest.contains('`') {
            return None;
        }
        Some(Self { opened_at: number, marker })
    }

    fn is_closed_by(&self, line: &str) -> bool {
        line.starts_with(self.marker) && line.chars().all(|c| self.marker.starts_with(c))
    }
}

/// The text after a bullet, a list number or the first `|` of a table row. `None` for any other line.
fn strip_item_marker(line: &str) -> Option<&str> {
    let after_digits = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let after_marker = if after_digits.len() < line.len() {
        after_digits.strip_prefix(['.', ')'])
    } else {
        line.strip_prefix(['-', '*', '+', '•', '–'])
    };
    match after_marker {
        Some(rest) if rest.starts_with(char::is_whitespace) => Some(rest.trim_start()),
        _ => line.strip_prefix('|').map(str::trim_start),
    }
}

/// Removes HTML comments from a line. `opened_at` carries a comment from one line to the next: it holds
/// the number of the line on which the current comment began.
fn strip_comments(mut line: &str, number: usize, opened_at: &mut Option<usize>) -> String {
    let mut visible = String::new();
    loop {
        if opened_at.is_some() {
            let Some((_, rest)) = line.split_once("-->") else { return visible };
            line = rest;
            *opened_at = None;
        }
        match line.split_once("<!--") {
            // A `<!--` in the middle of a line, with no `-->` after it, is prose that mentions comments.
            Some((before, rest)) if before.trim().is_empty() || rest.contains("-->") => {
                visible.push_str(before);
                line = rest;
                *opened_at = Some(number);
            }
            _ => return visible + line,
        }
    }
}
