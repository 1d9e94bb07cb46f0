use fastrand::Rng;

use super::*;
use crate::{model::path::RepoPath, test_support::scaled};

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
    let footprint =
        |n| Footprint::of(&Scope::new(&[format!("tests/m{n}_*.rs"), format!("src/**/*_m{n}.rs")]).unwrap());
    let mut index = ScopeIndex::default();
    for n in 0..500 {
        index.insert(footprint(n), n);
    }
    for pattern in &footprint(7).included {
        assert_eq!(index.candidates(pattern).into_iter().flatten().count(), 1);
    }
}

/// Between one and `most` random pieces, joined.
fn pieces(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(1..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn fuzzed_scopes_read_back_and_no_overlap_is_missed() {
    let mut rng = Rng::with_seed(2);
    let mut shared = 0;
    let syntax = [
        "a", "b", "a", "b", "/", "/", "*", "**", "?", "{", ",", "}", "{a,b}", "!", ".", "..", "[", "]", " ",
        "é", "\\",
    ];
    let paths: Vec<_> = (0..150)
        .map(|_| {
            RepoPath::new(
                (0..rng.usize(1..4)).map(|_| pieces(&mut rng, &["a", "b"], 2)).collect::<Vec<_>>().join("/"),
            )
        })
        .collect();
    let mut previous = Scope::new(&["a"]).unwrap();
    for _ in 0..scaled(3_000, 300_000) {
        let entries: Vec<_> = (0..rng.usize(1..4)).map(|_| pieces(&mut rng, &syntax, 5)).collect();
        let Ok(scope) = Scope::new(&entries) else { continue };
        assert_eq!(Scope::new(scope.entries()).ok().as_ref(), Some(&scope), "{entries:?}");
        let mut index = ScopeIndex::default();
        index.insert(Footprint::of(&previous), 0);
        if let Some(path) = paths.iter().find(|path| scope.contains(path) && previous.contains(path)) {
            assert!(
                index.highest(&Footprint::of(&scope)).is_some(),
                "{:?} and {:?} share {path}",
                scope.entries(),
                previous.entries()
            );
            shared += 1;
        }
        previous = scope;
    }
    assert!(shared > 10);
}
