//! No wave holds goals that overlap or depend on each other, for any plan.

use std::num::NonZeroUsize;

use fastrand::Rng;

use super::{Task, schedule};
use crate::{
    model::{ids::GoalId, path::RepoPath, scope::Scope},
    test_support::scaled,
};

const NAMES: [&str; 5] = ["a", "b", "ab", "a.rs", "b.md"];
const PATTERNS: [&str; 8] = ["*", "**", "*.rs", "a*", "?", "{a,b}", "*b", "?.md"];

/// Every path of up to three of the names. Overlap is judged on these, and not by the code under test.
fn universe() -> Vec<RepoPath> {
    let deeper = |above: &[String]| -> Vec<String> {
        above.iter().flat_map(|path| NAMES.map(|name| format!("{path}/{name}"))).collect()
    };
    let one = NAMES.map(String::from).to_vec();
    let two = deeper(&one);
    [deeper(&two), two, one].concat().into_iter().map(RepoPath::from).collect()
}

fn scope(random: &mut Rng) -> Scope {
    let entry = |random: &mut Rng| {
        let part =
            |_| if random.u8(..4) == 0 { random.choice(PATTERNS) } else { random.choice(NAMES) }.unwrap();
        let parts: Vec<_> = (0..3).map(part).collect();
        parts[..random.usize(1..=3)].join("/")
    };
    let mut entries: Vec<_> = (0..random.usize(1..3)).map(|_| entry(random)).collect();
    if random.u8(..3) == 0 {
        entries.push(format!("!{}", entry(random)));
    }
    Scope::new(&entries).unwrap()
}

#[test]
fn no_wave_holds_overlapping_or_dependent_goals() {
    let universe = universe();
    let mut neighbours = 0;
    let mut overlaps = 0;
    for seed in 0..scaled(150, 15_000) {
        let mut random = Rng::with_seed(seed);
        let ids: Vec<GoalId> = (0..random.usize(2..14)).map(|at| format!("g{at}").parse().unwrap()).collect();
        let scopes: Vec<_> = ids.iter().map(|_| scope(&mut random)).collect();
        let earlier = |at| ids[..at].iter().filter(|_| random.u8(..8) == 0).cloned().collect();
        let after: Vec<Vec<GoalId>> = (0..ids.len()).map(earlier).collect();
        let task = |at: usize| Task {
            id: &ids[at],
            after: &after[at],
            scope: &scopes[at],
            max_parallel: NonZeroUsize::new(random.usize(..5)),
        };
        let mut tasks: Vec<_> = (0..ids.len()).map(task).collect();
        random.shuffle(&mut tasks);

        let placed: Vec<_> = tasks.iter().zip(schedule(&tasks).unwrap()).collect();
        for (task, place) in &placed {
            assert_eq!(place.reasons.is_empty(), place.wave == 1, "seed {seed}: {task:?} has {place:?}");
            let size = placed.iter().filter(|(_, other)| other.wave == place.wave).count();
            assert!(task.max_parallel.is_none_or(|most| size <= most.get()), "seed {seed}: {task:?}");
            let own: Vec<_> = universe.iter().filter(|path| task.scope.contains(path)).collect();
            for (other, there) in placed.iter().filter(|(other, _)| other.id != task.id) {
                assert!(!task.after.contains(other.id) || there.wave < place.wave, "seed {seed}: {task:?}");
                let shared = own.iter().find(|path| other.scope.contains(path));
                assert!(
                    shared.is_none() || there.wave != place.wave,
                    "seed {seed}: {task:?} and {other:?} share {shared:?}"
                );
                neighbours += usize::from(there.wave == place.wave);
                overlaps += usize::from(shared.is_some());
            }
        }
    }
    assert!(neighbours > 200 && overlaps > 200, "the plans test too little: {neighbours} and {overlaps}");
}
