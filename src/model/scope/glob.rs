//! The glob syntax of scope entries: the wildcards `*`, `**` and `?`, and alternatives in braces.
//!
//! Square brackets are literal, because directories such as `app/[id]` are common.

use crate::{
    Result,
    model::{limits, text::joined},
};

/// Whether the entry has a wildcard or alternatives in braces. Such an entry still matches literally too.
pub fn is_glob(entry: &str) -> bool {
    has_wildcard(entry) || (entry.contains('{') && first_brace_group(entry).is_some())
}

pub fn has_wildcard(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, b'*' | b'?'))
}

/// Whether the last component has no wildcard, as in `packages/*/src`. Such a pattern may name a
/// directory, so it also covers everything inside whatever it matches.
pub fn ends_in_literal_name(pattern: &str) -> bool {
    !has_wildcard(pattern.rsplit('/').next().unwrap_or_default())
}

/// The patterns that an entry stands for: each expansion of its braces, and the entry as written.
pub fn patterns_of(entry: &str) -> Vec<String> {
    let expansions = expand_braces(entry).unwrap_or_default();
    let mut patterns: Vec<_> = expansions.iter().map(|expansion| clean_path(expansion)).collect();
    patterns.push(entry.to_owned());
    patterns.retain(|pattern| !pattern.is_empty());
    patterns.dedup();
    patterns
}

/// Turns `{a,b}/c` into `a/c` and `b/c`. Fails as soon as there are more expansions than a scope may have.
pub fn expand_braces(entry: &str) -> Result<Vec<String>> {
    let mut expanded = Vec::new();
    let mut pending = vec![entry.to_owned()];
    while let Some(text) = pending.pop() {
        match first_brace_group(&text) {
            None => expanded.push(text),
            Some(delimiters) => {
                let before = &text[..delimiters[0]];
                let after = &text[delimiters[delimiters.len() - 1] + 1..];
                for pair in delimiters.windows(2) {
                    let alternative = text[pair[0] + 1..pair[1]].trim();
                    pending.push(format!("{before}{alternative}{after}"));
                }
            }
        }
        limits::SCOPE_GLOBS.check(expanded.len() + pending.len())?;
    }
    Ok(expanded)
}

/// Finds the `{a,b}` group that closes first, and returns the offsets of its braces and commas.
/// Braces with no comma between them, as in `{a}`, are plain text.
fn first_brace_group(text: &str) -> Option<Vec<usize>> {
    let mut open_groups: Vec<Vec<usize>> = Vec::new();
    for (offset, delimiter) in text.match_indices(['{', ',', '}']) {
        if delimiter == "{" {
            open_groups.push(vec![offset]);
        } else if delimiter == "," {
            if let Some(group) = open_groups.last_mut() {
                group.push(offset);
            }
        } else if let Some(mut group) = open_groups.pop() {
            let has_comma = group.len() > 1;
            if has_comma {
                group.push(offset);
                return Some(group);
            }
        }
    }
    None
}

/// Escapes square brackets and braces, so that `globset` matches them literally.
pub fn escape_brackets(pattern: &str) -> String {
    let mut escaped = String::with_capacity(pattern.len());
    for c in pattern.chars() {
        if "[]{}".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Removes empty and `.` components, so that `./src//a/` becomes `src/a`.
pub fn clean_path(path: &str) -> String {
    joined(path.split('/').filter(|component| !matches!(*component, "" | ".")), "/")
}
