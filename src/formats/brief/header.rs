//! The syntax of a header in a brief: a key, and a list of items that may run over several lines.

use crate::formats::markdown::{MarkdownLine, words};

/// Splits `Key: value`. A heading also counts as a key, with an empty value: its items are below it.
pub fn split_header(line: &MarkdownLine) -> Option<(String, &str)> {
    match line.field() {
        None if line.heading.is_some() => Some((words(&line.text), "")),
        field => field,
    }
}

/// The comma-separated items in a header's `value`, and in the `following` lines that continue it.
pub fn header_items<'a>(
    header: &'a MarkdownLine,
    value: &'a str,
    following: &'a [MarkdownLine],
) -> Vec<&'a str> {
    // Front matter writes a list as `[a, b]`.
    let in_brackets = value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let value = match in_brackets.map(str::trim) {
        Some("") => "None",
        Some(inner) => inner,
        None => value,
    };

    let mut texts = vec![value];
    let mut previous = header;
    for line in following.iter().take_while(|line| line.heading.is_none()) {
        let is_indented = line.indent > header.indent;
        let is_in_list = line.is_item && (is_indented || (value.is_empty() && !header.is_item));
        let is_item_expected = texts.last().is_some_and(|last| last.is_empty() || last.ends_with(','));
        let is_wrapped =
            line.number == previous.number + 1 && (is_indented || (value.is_empty() && !line.is_item));
        let continues_header = match line.field() {
            // A list item may contain a colon, as a link does. But a known header always starts afresh.
            Some((key, _)) => is_in_list && !is_known_header(&key),
            None => is_in_list || is_item_expected || is_wrapped,
        };
        if !continues_header {
            break;
        }
        texts.push(&line.text);
        previous = line;
    }

    let items = texts.into_iter().flat_map(|text| text.split(','));
    let unquoted = items.map(|item| item.trim().trim_matches(['`', '"', '\'', '*']));
    unquoted.filter(|item| !item.is_empty()).collect()
}

/// Whether the line has a `Blocked by` that would otherwise be missed, and its dependencies with it.
/// Either the key is decorated, as in `Blocked by (hard): a`, or it follows another header on the same line.
pub fn hides_blocked_by(line: &MarkdownLine, key: &str, value: &str) -> bool {
    let raw_key = line.text.split(':').next().unwrap_or_default();
    let is_decorated =
        key.contains("blocked by") && key.split(' ').count() <= 3 && raw_key.contains(['(', '<']);
    let mut texts_before_colons = value.split(':').rev().skip(1);
    is_decorated
        || (is_known_header(key) && texts_before_colons.any(|text| words(text).ends_with("blocked by")))
}

fn is_known_header(key: &str) -> bool {
    let key = key.replace(' ', "");
    ["blockedby", "status", "uideliveryrole", "contractgate", "requiredgate", "contractref", "contractrefs"]
        .contains(&key.as_str())
}

/// Whether the item says that the list is empty, as `None`, `N/A` and a dash do.
pub fn means_none(item: &str) -> bool {
    let is_dash = item.chars().all(|c| "-–—".contains(c));
    is_dash || matches!(&*words(item), "none" | "n a" | "not applicable" | "none can start immediately")
}
