//! Whether scopes can hold the same path. The answer may be a false yes, never a false no.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Bound,
};

use super::scope::{Scope, has_wildcard, names_directory, patterns};

/// A scope, prepared for comparing with others.
#[derive(Debug, Clone, Default)]
pub struct Footprint {
    included: Vec<Pattern>,
    /// The exclusions that take in all that is below their stem.
    excluded: Vec<Pattern>,
}

/// Path components, where `**` stands for any number of them.
#[derive(Debug, Clone)]
struct Pattern {
    parts: Vec<String>,
    /// The leading components that have no wildcard, each followed by a slash.
    stem: String,
    /// The stem, and what follows it up to the first wildcard.
    head: Vec<u8>,
    /// What follows the last wildcard, backwards.
    tail: Vec<u8>,
    /// Whether it matches its stem itself, as `src` does and `src/**` does not.
    is_plain: bool,
}

impl Pattern {
    fn new(text: &str) -> Self {
        let mut parts: Vec<_> = text.split('/').map(str::to_owned).collect();
        if names_directory(text) {
            parts.push("**".to_owned());
        }
        let plain = parts.iter().take_while(|part| !has_wildcard(part));
        let stem: String = plain.flat_map(|part| [part, "/"]).collect();
        let whole = parts.join("/");
        let (head, tail) = ends(&whole);
        Self {
            stem,
            head: head.into(),
            tail: tail.bytes().rev().collect(),
            is_plain: !has_wildcard(text),
            parts,
        }
    }

    /// Its stem and each stem above that, down to the root's empty one.
    fn stems(&self) -> impl Iterator<Item = &str> {
        let ends = self.stem.match_indices('/').map(|(at, _)| at + 1);
        [0].into_iter().chain(ends).map(|end| &self.stem[..end])
    }
}

/// Whether some path fits both lists of components.
fn paths_meet(a: &[String], b: &[String]) -> bool {
    match (a.split_first(), b.split_first()) {
        (None, _) => b.iter().all(|part| part == "**"),
        (_, None) => a.iter().all(|part| part == "**"),
        // With `**` in play anything may stand in the middle, and only the ends can disagree.
        (Some((x, _)), Some((y, _))) if x == "**" || y == "**" => {
            let ends = a.iter().rev().zip(b.iter().rev());
            ends.take_while(|(x, y)| *x != "**" && *y != "**").all(|(x, y)| names_meet(x, y))
        }
        (Some((x, a)), Some((y, b))) => names_meet(x, y) && paths_meet(a, b),
    }
}

/// The text before the first wildcard and after the last.
fn ends(text: &str) -> (&str, &str) {
    let mut plain = text.split(['*', '?']);
    let head = plain.next().unwrap_or_default();
    (head, plain.next_back().unwrap_or(head))
}

/// Whether some name fits both components, judged by their [`ends`].
fn names_meet(a: &str, b: &str) -> bool {
    let ((a_head, a_tail), (b_head, b_tail)) = (ends(a), ends(b));
    match (has_wildcard(a), has_wildcard(b)) {
        (false, false) => a == b,
        (true, false) => b.starts_with(a_head) && b.ends_with(a_tail),
        (false, true) => names_meet(b, a),
        (true, true) => {
            (a_head.starts_with(b_head) || b_head.starts_with(a_head))
                && (a_tail.ends_with(b_tail) || b_tail.ends_with(a_tail))
        }
    }
}

impl Footprint {
    /// Prepares `scope`.
    pub fn of(scope: &Scope) -> Self {
        let is_whole = |text: &String| !has_wildcard(text.trim_end_matches("/**"));
        let excluded = scope.side(true).flat_map(patterns).filter(is_whole);
        let excluded = excluded.map(|text| Pattern::new(&text)).collect();
        let included = scope.side(false).flat_map(patterns).map(|text| Pattern::new(&text)).collect();
        Self { included, excluded }
    }

    fn excludes(&self, pattern: &Pattern) -> bool {
        self.excluded.iter().any(|whole| {
            let spares_stem = !whole.is_plain && pattern.is_plain && pattern.stem == whole.stem;
            pattern.stem.starts_with(&whole.stem) && !spares_stem
        })
    }
}

/// Many scopes, each with a rank, filed by the ends of their patterns so that a query meets only its neighbours.
#[derive(Debug, Default)]
pub struct ScopeIndex {
    footprints: Vec<Footprint>,
    heads: BTreeMap<Vec<u8>, Filed>,
    /// By stem, the patterns whose heads go on from it.
    below: HashMap<Vec<u8>, Ranked>,
}

/// Patterns as `(rank, footprint, pattern)`.
type Ranked = BTreeSet<(usize, usize, usize)>;

/// The patterns that have one head.
#[derive(Debug, Default)]
struct Filed {
    all: Ranked,
    tails: BTreeMap<Vec<u8>, Ranked>,
}

/// The values whose keys `key` begins with.
fn shorter<'m, V>(map: &'m BTreeMap<Vec<u8>, V>, key: &[u8]) -> impl Iterator<Item = &'m V> {
    (0..=key.len()).filter_map(|end| map.get(&key[..end]))
}

/// The values whose keys go on from `key`.
fn longer<'m, V>(map: &'m BTreeMap<Vec<u8>, V>, key: &[u8]) -> impl Iterator<Item = &'m V> {
    let later = map.range::<[u8], _>((Bound::Excluded(key), Bound::Unbounded));
    later.take_while(move |(other, _)| other.starts_with(key)).map(|(_, value)| value)
}

impl ScopeIndex {
    /// Adds a scope. Scopes are numbered from 0 as they are added.
    pub fn insert(&mut self, footprint: Footprint, rank: usize) {
        for (at, pattern) in footprint.included.iter().enumerate() {
            let entry = (rank, self.footprints.len(), at);
            for stem in pattern.stems().filter(|stem| stem.len() < pattern.head.len()) {
                self.below.entry(stem.into()).or_default().insert(entry);
            }
            let filed = self.heads.entry(pattern.head.clone()).or_default();
            filed.all.insert(entry);
            filed.tails.entry(pattern.tail.clone()).or_default().insert(entry);
        }
        self.footprints.push(footprint);
    }

    /// The numbers of all the scopes that overlap `query`.
    pub fn overlapping(&self, query: &Footprint) -> BTreeSet<usize> {
        self.matches(query).flatten().map(|(_, number)| number).collect()
    }

    /// The rank and number of the highest-ranked scope that overlaps `query`.
    pub fn highest(&self, query: &Footprint) -> Option<(usize, usize)> {
        self.matches(query).filter_map(|mut found| found.next()).max()
    }

    /// The sets that hold every pattern whose ends agree with those of `pattern`.
    fn neighbours(&self, Pattern { stem, head, tail, .. }: &Pattern) -> Vec<&Ranked> {
        let is_stem = head == stem.as_bytes();
        let mut sets = Vec::from_iter(self.below.get(head).filter(|_| is_stem));
        for filed in shorter(&self.heads, head).chain(longer(&self.heads, head).take_while(|_| !is_stem)) {
            match tail.is_empty() {
                true => sets.push(&filed.all),
                false => sets.extend(shorter(&filed.tails, tail).chain(longer(&filed.tails, tail))),
            }
        }
        sets
    }

    /// For each set that may hold an overlap, its overlaps from the highest rank down.
    fn matches(&self, query: &Footprint) -> impl Iterator<Item = impl Iterator<Item = (usize, usize)>> {
        query.included.iter().flat_map(move |pattern| {
            self.neighbours(pattern).into_iter().map(move |set| {
                set.iter().rev().filter_map(move |&(rank, number, at)| {
                    let other = &self.footprints[number];
                    let theirs = &other.included[at];
                    let excluded = [query, other].iter().any(|f| f.excludes(pattern) || f.excludes(theirs));
                    (!excluded && paths_meet(&pattern.parts, &theirs.parts)).then_some((rank, number))
                })
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overlap(a: &[&str], b: &[&str]) -> bool {
        let mut index = ScopeIndex::default();
        index.insert(Footprint::of(&Scope::new(a).unwrap()), 0);
        index.highest(&Footprint::of(&Scope::new(b).unwrap())).is_some()
    }

    #[test]
    fn overlaps_are_found_and_plain_neighbours_are_not() {
        for (a, b, expected) in [
            (&["src"][..], &["src/a.txt"][..], true),
            (&["src"], &["src2"], false),
            (&["**/*.md"], &["docs"], true),
            (&["**/*.md"], &["src/**/*.rs"], false),
            (&["src/*.rs"], &["src/a*"], true),
            (&["src/*.rs"], &["src/*.ts"], false),
            (&["src/*.rs"], &["src/deep/a.rs"], false),
            (&["src/a*"], &["src/ab"], true),
            (&["src/a*/x"], &["src/ab*/*"], true),
            (&["**/*_test.rs"], &["src/**/*.rs"], true),
            (&["**/*_a.rs"], &["**/*_b.rs"], false),
            (&["{a,b}/x"], &["b"], true),
            (&["src", "!src/ui"], &["src/ui"], false),
            (&["src", "!src/**"], &["src"], true),
            (&["src", "!src/ui/**"], &["src/ui/**"], false),
            (&["src", "!src/ui/a"], &["src/ui"], true),
        ] {
            assert_eq!((overlap(a, b), overlap(b, a)), (expected, expected), "{a:?} and {b:?}");
        }
    }

    #[test]
    fn a_glob_is_not_compared_with_those_that_begin_or_end_otherwise() {
        let footprint = |n| {
            Footprint::of(&Scope::new(&[format!("tests/m{n}_*.rs"), format!("src/**/*_m{n}.rs")]).unwrap())
        };
        let mut index = ScopeIndex::default();
        (0..500).for_each(|n| index.insert(footprint(n), n));
        for pattern in &footprint(7).included {
            assert_eq!(index.neighbours(pattern).into_iter().flatten().count(), 1);
        }
    }
}
