//! Whether scopes can hold the same path. The answer may be a false yes, never a false no.

use std::collections::{BTreeSet, HashMap};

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
        Self { stem: plain.flat_map(|part| [part, "/"]).collect(), is_plain: !has_wildcard(text), parts }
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

/// Whether some name fits both components, judged by the text before and after their wildcards.
fn names_meet(a: &str, b: &str) -> bool {
    fn ends(name: &str) -> (&str, &str) {
        let mut plain = name.split(['*', '?']);
        let head = plain.next().unwrap_or_default();
        (head, plain.next_back().unwrap_or(head))
    }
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

/// Many scopes, each with a rank, filed by stem so that a query meets only its neighbours.
#[derive(Debug, Default)]
pub struct ScopeIndex {
    footprints: Vec<Footprint>,
    stems: HashMap<String, Filed>,
}

/// `(rank, footprint, pattern)` for the patterns with exactly this stem, and with a longer one.
#[derive(Debug, Default)]
struct Filed {
    here: BTreeSet<(usize, usize, usize)>,
    below: BTreeSet<(usize, usize, usize)>,
}

impl ScopeIndex {
    /// Adds a scope. Scopes are numbered from 0 as they are added.
    pub fn insert(&mut self, footprint: Footprint, rank: usize) {
        for (at, pattern) in footprint.included.iter().enumerate() {
            for stem in pattern.stems() {
                let filed = self.stems.entry(stem.to_owned()).or_default();
                let set = if stem == pattern.stem { &mut filed.here } else { &mut filed.below };
                set.insert((rank, self.footprints.len(), at));
            }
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

    /// For each file that may hold an overlap, its overlaps from the highest rank down.
    fn matches(&self, query: &Footprint) -> impl Iterator<Item = impl Iterator<Item = (usize, usize)>> {
        query.included.iter().flat_map(move |pattern| {
            let above = pattern.stems().filter_map(|stem| self.stems.get(stem)).map(|filed| &filed.here);
            let below = self.stems.get(&pattern.stem).map(|filed| &filed.below);
            above.chain(below).map(move |set| {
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
            (&["{a,b}/x"], &["b"], true),
            (&["src", "!src/ui"], &["src/ui"], false),
            (&["src", "!src/**"], &["src"], true),
            (&["src", "!src/ui/**"], &["src/ui/**"], false),
            (&["src", "!src/ui/a"], &["src/ui"], true),
        ] {
            assert_eq!((overlap(a, b), overlap(b, a)), (expected, expected), "{a:?} and {b:?}");
        }
    }
}
