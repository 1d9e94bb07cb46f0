//! Scopes made of random pieces.

use fastrand::Rng;
use work_package::model::{
    overlap::{Footprint, ScopeIndex},
    path::RepoPath,
    scope::Scope,
};

use crate::harness::scaled;

fn pieces(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(1..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn fuzzed_scopes_read_back_and_no_overlap_is_missed() {
    let (mut rng, mut shared) = (Rng::with_seed(2), 0);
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
