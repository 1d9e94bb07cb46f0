//! Finds scopes that could contain the same path.
//!
//! The answer errs on the safe side: two scopes may be reported as overlapping when they do not, but a
//! real overlap is never missed.

mod pattern;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Bound,
};

use self::pattern::Pattern;
use super::scope::{
    Scope,
    glob::{has_wildcard, patterns_of},
};

/// A scope, prepared for comparing with other scopes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Footprint {
    included: Vec<Pattern>,
    /// Only the exclusions of whole directories or files, such as `!src/ui` and `!src/ui/**`. Ignoring
    /// the others can only report too many overlaps.
    excluded: Vec<Pattern>,
}

impl Footprint {
    /// Expands the braces in `scope`, and splits up each pattern.
    pub fn of(scope: &Scope) -> Self {
        let is_whole_directory = |text: &String| !has_wildcard(text.trim_end_matches("/**"));
        let included = scope.inclusions().flat_map(patterns_of);
        let excluded = scope.exclusions().flat_map(patterns_of).filter(is_whole_directory);
        Self {
            included: included.map(|text| Pattern::new(&text)).collect(),
            excluded: excluded.map(|text| Pattern::new(&text)).collect(),
        }
    }

    /// Whether one of the exclusions covers every path that `pattern` matches.
    fn excludes(&self, pattern: &Pattern) -> bool {
        self.excluded.iter().any(|exclusion| exclusion.covers(pattern))
    }
}

/// Many scopes, each with a rank that the caller chooses.
///
/// Patterns are indexed by their literal prefix and suffix. A query is compared only with patterns whose
/// prefix and suffix are compatible with its own, so a large run does not compare every pair of goals.
#[derive(Debug, Default)]
pub(crate) struct ScopeIndex {
    footprints: Vec<Footprint>,
    by_prefix: BTreeMap<Vec<u8>, PrefixGroup>,
    /// For each directory, the patterns whose prefix goes on inside that directory. This saves a query
    /// such as `src` from visiting every group whose prefix starts with `src/`.
    inside_directory: HashMap<Vec<u8>, PatternSet>,
}

/// Identifies a pattern in the index. `rank` comes first, so that sets are sorted by rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PatternKey {
    rank: usize,
    /// The number of the scope.
    scope: usize,
    /// The position among that scope's included patterns.
    position: usize,
}

type PatternSet = BTreeSet<PatternKey>;

/// The patterns that have the same prefix.
#[derive(Debug, Default)]
struct PrefixGroup {
    all: PatternSet,
    by_reversed_suffix: BTreeMap<Vec<u8>, PatternSet>,
}

impl ScopeIndex {
    /// Adds a scope. Scopes are numbered from 0, in the order in which they are added.
    pub fn insert(&mut self, footprint: Footprint, rank: usize) {
        for (position, pattern) in footprint.included.iter().enumerate() {
            let key = PatternKey { rank, scope: self.footprints.len(), position };
            for directory in pattern.directories().filter(|directory| directory.len() < pattern.prefix.len())
            {
                self.inside_directory.entry(directory.into()).or_default().insert(key);
            }
            let group = self.by_prefix.entry(pattern.prefix.clone()).or_default();
            group.all.insert(key);
            group.by_reversed_suffix.entry(pattern.reversed_suffix.clone()).or_default().insert(key);
        }
        self.footprints.push(footprint);
    }

    /// The numbers of all the scopes that overlap `query`.
    pub fn overlapping(&self, query: &Footprint) -> BTreeSet<usize> {
        let mut scopes = BTreeSet::new();
        for pattern in &query.included {
            let candidates = self.candidates(pattern).into_iter().flatten();
            scopes.extend(candidates.filter(|key| self.overlaps(key, query, pattern)).map(|key| key.scope));
        }
        scopes
    }

    /// The rank and the number of the highest-ranked scope that overlaps `query`.
    pub fn highest(&self, query: &Footprint) -> Option<(usize, usize)> {
        let mut highest = None;
        for pattern in &query.included {
            for set in self.candidates(pattern) {
                // Each set is sorted by rank, so the search stops at the first overlap from the top.
                let found = set.iter().rev().find(|key| self.overlaps(key, query, pattern));
                highest = highest.max(found);
            }
        }
        highest.map(|key| (key.rank, key.scope))
    }

    /// Sets that together hold every pattern whose prefix and suffix are compatible with those of `pattern`.
    fn candidates(&self, pattern: &Pattern) -> Vec<&PatternSet> {
        let Pattern { directory, prefix, reversed_suffix, .. } = pattern;
        let mut sets = Vec::new();
        let mut groups: Vec<_> = with_key_that_starts(&self.by_prefix, prefix).collect();
        if prefix == directory.as_bytes() {
            sets.extend(self.inside_directory.get(prefix));
        } else {
            groups.extend(with_key_that_extends(&self.by_prefix, prefix));
        }
        for group in groups {
            if reversed_suffix.is_empty() {
                sets.push(&group.all);
            } else {
                sets.extend(with_key_that_starts(&group.by_reversed_suffix, reversed_suffix));
                sets.extend(with_key_that_extends(&group.by_reversed_suffix, reversed_suffix));
            }
        }
        sets
    }

    /// Whether the indexed pattern `key` overlaps `pattern`, which belongs to `query`. It does not if
    /// either scope excludes all of either pattern.
    fn overlaps(&self, key: &PatternKey, query: &Footprint, pattern: &Pattern) -> bool {
        let other_scope = &self.footprints[key.scope];
        let other_pattern = &other_scope.included[key.position];
        let excludes_either = |scope: &Footprint| scope.excludes(pattern) || scope.excludes(other_pattern);
        !excludes_either(query) && !excludes_either(other_scope) && pattern.may_overlap(other_pattern)
    }
}

/// The values whose key is `text` or a prefix of `text`.
fn with_key_that_starts<'m, V>(map: &'m BTreeMap<Vec<u8>, V>, text: &[u8]) -> impl Iterator<Item = &'m V> {
    (0..=text.len()).filter_map(|end| map.get(&text[..end]))
}

/// The values whose key starts with `text` and is longer.
fn with_key_that_extends<'m, V>(map: &'m BTreeMap<Vec<u8>, V>, text: &[u8]) -> impl Iterator<Item = &'m V> {
    let later = map.range::<[u8], _>((Bound::Excluded(text), Bound::Unbounded));
    later.take_while(move |(key, _)| key.starts_with(text)).map(|(_, value)| value)
}
