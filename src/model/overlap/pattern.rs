//! Compares two scope patterns. Only the literal text at the ends of a pattern is compared, so two
//! patterns may be said to overlap when they do not.

use crate::model::scope::glob::{ends_in_literal_name, has_wildcard};

/// One pattern of a scope, split up for comparing. The examples are for `src/api/get_*.rs`.
#[derive(Debug, Clone)]
pub struct Pattern {
    /// The path components, where `**` matches any number of components. A pattern that may name a
    /// directory has a `**` added.
    components: Vec<String>,
    /// The leading components that have no wildcard, each followed by a slash: `src/api/`.
    pub directory: String,
    /// The text before the first wildcard: `src/api/get_`.
    pub prefix: Vec<u8>,
    /// The text after the last wildcard, reversed so that a sorted map can search it: `sr.`.
    pub reversed_suffix: Vec<u8>,
    /// Whether the pattern has no wildcard. Only then does it match `directory` itself: `src` does, and
    /// `src/**` does not.
    is_literal: bool,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let mut components: Vec<_> = text.split('/').map(str::to_owned).collect();
        if ends_in_literal_name(text) {
            components.push("**".to_owned());
        }
        let literal_components = components.iter().take_while(|component| !has_wildcard(component));
        let directory = literal_components.flat_map(|component| [component, "/"]).collect();
        let whole = components.join("/");
        let (prefix, suffix) = literal_ends(&whole);
        Self {
            directory,
            prefix: prefix.into(),
            reversed_suffix: suffix.bytes().rev().collect(),
            is_literal: !has_wildcard(text),
            components,
        }
    }

    /// Every directory from the root, which is the empty string, down to `directory`.
    pub fn directories(&self) -> impl Iterator<Item = &str> {
        let ends = self.directory.match_indices('/').map(|(offset, _)| offset + 1);
        [0].into_iter().chain(ends).map(|end| &self.directory[..end])
    }

    /// Whether some path could match both patterns.
    pub fn may_overlap(&self, other: &Self) -> bool {
        paths_may_overlap(&self.components, &other.components)
    }

    /// Whether this pattern matches every path that `other` matches. It must be a pattern for a whole
    /// directory, such as `src` or `src/**`.
    pub fn covers(&self, other: &Self) -> bool {
        // `src/**` does not cover `src`, which could be a file.
        let misses_directory_itself =
            !self.is_literal && other.is_literal && other.directory == self.directory;
        other.directory.starts_with(&self.directory) && !misses_directory_itself
    }
}

/// Whether some path could match both lists of components.
fn paths_may_overlap(a: &[String], b: &[String]) -> bool {
    match (a.split_first(), b.split_first()) {
        (None, _) => b.iter().all(|component| component == "**"),
        (_, None) => a.iter().all(|component| component == "**"),
        // A `**` can match whatever the other pattern has in the middle, so only the last components
        // can rule an overlap out.
        (Some((a_first, _)), Some((b_first, _))) if a_first == "**" || b_first == "**" => {
            let from_the_end = a.iter().rev().zip(b.iter().rev());
            from_the_end.take_while(|(a, b)| *a != "**" && *b != "**").all(|(a, b)| names_may_overlap(a, b))
        }
        (Some((a_first, a_rest)), Some((b_first, b_rest))) => {
            names_may_overlap(a_first, b_first) && paths_may_overlap(a_rest, b_rest)
        }
    }
}

/// Whether some name could match both components, judging only by their [`literal_ends`].
fn names_may_overlap(a: &str, b: &str) -> bool {
    let (a_prefix, a_suffix) = literal_ends(a);
    let (b_prefix, b_suffix) = literal_ends(b);
    match (has_wildcard(a), has_wildcard(b)) {
        (false, false) => a == b,
        (true, false) => b.starts_with(a_prefix) && b.ends_with(a_suffix),
        (false, true) => a.starts_with(b_prefix) && a.ends_with(b_suffix),
        (true, true) => {
            (a_prefix.starts_with(b_prefix) || b_prefix.starts_with(a_prefix))
                && (a_suffix.ends_with(b_suffix) || b_suffix.ends_with(a_suffix))
        }
    }
}

/// The text before the first wildcard, and the text after the last. With no wildcard, both are all of `text`.
fn literal_ends(text: &str) -> (&str, &str) {
    let mut literals = text.split(['*', '?']);
    let prefix = literals.next().unwrap_or_default();
    (prefix, literals.next_back().unwrap_or(prefix))
}
