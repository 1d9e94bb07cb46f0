//! The lines of a Markdown file that count, for the readers of verdicts and issue pointers.
//!
//! People and models indent, bold and bullet these files freely, so a line is judged by its look
//! and not by CommonMark's rules, under which an indented or lazily quoted `FAIL` would vanish.

/// A line that is not blank, quoted, fenced or in a comment.
#[derive(Debug, Clone)]
pub struct Line {
    /// Its number, from 1.
    pub number: usize,
    /// The bytes of white space before it.
    pub indent: usize,
    /// The level of its heading, if it is one.
    pub heading: Option<usize>,
    /// Whether it starts a list item or a table row.
    pub item: bool,
    /// Whether it starts with an empty tick box.
    pub unticked: bool,
    /// Its text, without the marks of a heading, an item or a tick box.
    pub text: String,
}

impl Line {
    /// `**Blocked-by:** a` as `("blocked by", "a")`.
    pub fn field(&self) -> Option<(String, &str)> {
        let (key, value) = self.text.split_once([':', '：', '|'])?;
        // A last `_` closes emphasis only if some was opened. Otherwise it is part of an id.
        let emphasised = key.starts_with('_') || value.trim_start().starts_with('_');
        let is_mark = |c: char| c.is_whitespace() || "*|".contains(c) || (emphasised && c == '_');
        Some((words(key), value.trim_matches(is_mark)))
    }
}

/// The letters and digits of `text`, as lower-case words with single spaces.
pub fn words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    crate::model::text::joined(words, " ").to_lowercase()
}

/// The lines that count, and the line of a fence or comment that is never closed.
pub fn lines(text: &str) -> (Vec<Line>, Option<usize>) {
    let mut lines: Vec<Line> = Vec::new();
    let (mut fence, mut comment): (Option<(usize, &str)>, Option<usize>) = (None, None);
    for (number, raw) in (1..).zip(text.lines()) {
        let trimmed = raw.trim();
        if let Some((_, marks)) = fence {
            let closes = trimmed.starts_with(marks) && trimmed.chars().all(|c| marks.starts_with(c));
            fence = fence.filter(|_| !closes);
            continue;
        }
        if comment.is_none() {
            fence = opening_fence(list_item(trimmed).unwrap_or(trimmed)).map(|marks| (number, marks));
            if fence.is_some() || trimmed.starts_with('>') {
                continue;
            }
        }
        let visible = uncommented(trimmed, number, &mut comment);
        let visible = visible.trim();
        if visible.chars().all(|c| "-=*_|: ".contains(c)) {
            let underlined = lines.last_mut().filter(|above| above.number + 1 == number && !above.item);
            if let Some(above) = underlined.filter(|above| visible.len() > 2 && above.field().is_none()) {
                above.heading = above.heading.or(Some(if visible.starts_with('=') { 1 } else { 2 }));
            }
            continue;
        }
        let unmarked = visible.trim_start_matches('#');
        let heading = Some(visible.len() - unmarked.len()).filter(|&level| level > 0);
        let item = list_item(unmarked.trim_start());
        let text = item.unwrap_or(unmarked).trim();
        if text.starts_with('>') {
            continue;
        }
        let boxed = ["[ ]", "[x]", "[X]"].iter().find_map(|mark| text.strip_prefix(mark));
        lines.push(Line {
            number,
            indent: raw.len() - raw.trim_start().len(),
            heading,
            item: item.is_some() && heading.is_none(),
            unticked: text.starts_with("[ ]"),
            text: boxed.unwrap_or(text).trim().to_owned(),
        });
    }
    (lines, fence.map(|(number, _)| number).or(comment))
}

fn opening_fence(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|c| "`~".contains(*c))?;
    let rest = line.trim_start_matches(mark);
    Some(&line[..line.len() - rest.len()]).filter(|marks| marks.len() >= 3 && !rest.contains('`'))
}

fn list_item(line: &str) -> Option<&str> {
    let after_digits = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = if after_digits.len() < line.len() {
        after_digits.strip_prefix(['.', ')'])
    } else {
        line.strip_prefix(['-', '*', '+', '•', '–'])
    };
    rest.filter(|rest| rest.starts_with(char::is_whitespace)).or(line.strip_prefix('|')).map(str::trim_start)
}

fn uncommented(mut line: &str, number: usize, open: &mut Option<usize>) -> String {
    let mut visible = String::new();
    loop {
        if open.is_some() {
            let Some((_, rest)) = line.split_once("-->") else { return visible };
            (line, *open) = (rest, None);
        }
        match line.split_once("<!--") {
            // In the middle of a line, an unclosed `<!--` is only being talked about.
            Some((before, rest)) if before.trim().is_empty() || rest.contains("-->") => {
                visible.push_str(before);
                (line, *open) = (rest, Some(number));
            }
            _ => return visible + line,
        }
    }
}
