//! The secret values that this process has read from included files, which `.worktreeinclude` copies
//! into worktrees.
//!
//! The values are global to the process on purpose. If they were passed as an argument, some code that
//! redacts or seals text could be called without them.

use std::{
    collections::BTreeSet,
    sync::{PoisonError, RwLock},
};

use aho_corasick::{AhoCorasick, MatchKind};

use super::SecretMatch;

const KIND: &str = "value from an included file";

struct IncludedValues {
    values: BTreeSet<String>,
    /// Searches for all of `values`. `None` while there are none.
    searcher: Option<AhoCorasick>,
}

static INCLUDED: RwLock<IncludedValues> =
    RwLock::new(IncludedValues { values: BTreeSet::new(), searcher: None });

/// Treats these values as secrets for the rest of this process.
pub fn add_included_values<'v>(values: impl IntoIterator<Item = &'v str>) {
    let mut included = INCLUDED.write().unwrap_or_else(PoisonError::into_inner);
    let count_before = included.values.len();
    included.values.extend(values.into_iter().filter(|value| !value.is_empty()).map(str::to_owned));
    if included.values.len() > count_before {
        let searcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&included.values);
        included.searcher = Some(searcher.expect("the values come from a few small files"));
    }
}

/// Finds the learned values in `text`.
pub(super) fn find(text: &[u8]) -> Vec<SecretMatch> {
    let included = INCLUDED.read().unwrap_or_else(PoisonError::into_inner);
    let Some(searcher) = &included.searcher else { return Vec::new() };
    searcher.find_iter(text).map(|found| SecretMatch { kind: KIND, range: found.range() }).collect()
}
