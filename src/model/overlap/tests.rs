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
