//! The values from included files that this process has come to know.
//!
//! They are kept for the whole process, so that no place that redacts or seals text can be without them.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{PoisonError, RwLock},
};

use aho_corasick::{AhoCorasick, MatchKind};

pub const KIND: &str = "value from an included file";

static KNOWN: RwLock<(BTreeSet<String>, Option<AhoCorasick>)> = RwLock::new((BTreeSet::new(), None));

/// Treats these values as secrets from now on.
pub fn learn<'v>(values: impl IntoIterator<Item = &'v str>) {
    let (known, searcher) = &mut *KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    let before = known.len();
    known.extend(values.into_iter().filter(|value| !value.is_empty()).map(str::to_owned));
    if known.len() > before {
        let built = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(known.iter());
        *searcher = Some(built.expect("the values come from a few small files"));
    }
}

/// Where `text` has one of the values.
pub fn find(text: &[u8]) -> Vec<Range<usize>> {
    let (_, searcher) = &*KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    searcher.iter().flat_map(|searcher| searcher.find_iter(text)).map(|hit| hit.range()).collect()
}
