//! Formats names, lists and counts for messages.

/// Whether a terminal would treat the character as a command, or show nothing for it.
pub fn is_invisible(c: char) -> bool {
    let changes_layout =
        matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let has_zero_width = matches!(c, '\u{200b}' | '\u{2060}' | '\u{feff}');
    c.is_control() || changes_layout || has_zero_width
}

/// Puts `text` on one line: each run of white space or invisible characters becomes one space, and the ends are trimmed.
pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || is_invisible(c));
    joined(words.filter(|word| !word.is_empty()), " ")
}

/// `text`, cut off after `most` characters with an ellipsis if it is longer.
pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Formats each item, and joins them with `separator`.
pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(separator)
}

/// Lists the first five items and counts the rest, as in `a, b, c, d, e and 3 more`.
pub fn some_of<T: ToString>(items: &[T]) -> String {
    const SHOWN: usize = 5;
    let shown = joined(items.iter().take(SHOWN).map(T::to_string), ", ");
    match items.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// A count with its noun in the singular or the plural, as in `1 file` and `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
