//! Sorts goals into waves that can run side by side.

use std::{
    collections::{BTreeSet, HashMap},
    num::NonZeroUsize,
    sync::LazyLock,
};

use serde::Serialize;

use super::{Fault, graph::Graph};
use crate::model::{
    goal::{Goal, Status},
    ids::GoalId,
    overlap::{Footprint, ScopeIndex},
    scope::Scope,
};

/// What the schedule needs to know of a goal.
#[derive(Debug, Clone, Copy)]
pub struct Task<'a> {
    /// Its id.
    pub id: &'a GoalId,
    /// Its dependencies.
    pub after: &'a [GoalId],
    /// Its scope.
    pub scope: &'a Scope,
    /// The most goals that its wave may hold.
    pub max_parallel: Option<NonZeroUsize>,
}

impl<'a> Task<'a> {
    /// The task that `goal` is.
    pub fn of(goal: &'a Goal) -> Self {
        static NOTHING: LazyLock<Scope> = LazyLock::new(Scope::default);
        let spec = &goal.spec;
        // A cancelled goal holds no other back by its scope.
        let scope = if goal.status == Status::Cancelled { &NOTHING } else { &spec.paths };
        Self { id: &goal.id, after: &spec.after, scope, max_parallel: spec.policy.max_parallel }
    }

    fn limit(&self) -> usize {
        self.max_parallel.map_or(usize::MAX, NonZeroUsize::get)
    }
}

/// A goal's wave, and why it is no earlier.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Placement {
    /// Its wave, from 1.
    pub wave: usize,
    /// What keeps it out of the wave before.
    pub reasons: Vec<String>,
}

/// Places each task, or gives the cycles. A dependency that is not among `tasks` orders nothing.
pub fn schedule(tasks: &[Task]) -> Result<Vec<Placement>, Vec<Fault>> {
    let graph = Graph::of(tasks);
    let order = graph.order()?;
    let mut placements = vec![Placement::default(); tasks.len()];
    let mut scopes = ScopeIndex::default();
    let mut waves = Waves::new(tasks.iter().map(Task::limit));
    for &at in &order {
        let footprint = Footprint::of(tasks[at].scope);
        let dependency = graph.below[at].iter().map(|&other| (placements[other].wave, other)).max();
        let overlap = scopes.highest(&footprint).map(|(wave, number)| (wave, order[number]));
        let floor = dependency.max(overlap).map_or(0, |(wave, _)| wave);
        let wave = waves.seat(floor + 1, tasks[at].limit());
        let binding = |cause: Option<(usize, usize)>| {
            cause.filter(|(wave, _)| *wave == floor).map(|(_, other)| tasks[other].id)
        };
        let reasons = [
            binding(dependency).map(|other| format!("it depends on {other}")),
            binding(overlap).map(|other| format!("its scope overlaps that of {other}")),
            (wave > floor + 1).then(|| format!("wave {} is full (maxParallel)", wave - 1)),
        ];
        placements[at] = Placement { wave, reasons: reasons.into_iter().flatten().collect() };
        scopes.insert(footprint, wave);
    }
    Ok(placements)
}

/// The waves so far, numbered from 1. Goals from two imports may bring different limits.
struct Waves {
    /// Each wave's size, and the tightest limit among its goals.
    sizes: Vec<(usize, usize)>,
    /// For each limit that a goal has, the waves with room for such a goal.
    open: HashMap<usize, BTreeSet<usize>>,
}

impl Waves {
    fn new(limits: impl Iterator<Item = usize>) -> Self {
        Self { sizes: Vec::new(), open: limits.map(|limit| (limit, BTreeSet::new())).collect() }
    }

    /// Takes a seat in the first wave with room, from `earliest` on.
    fn seat(&mut self, earliest: usize, limit: usize) -> usize {
        let roomy = self.open[&limit].range(earliest..).next().copied();
        let wave = roomy.unwrap_or_else(|| {
            self.sizes.push((0, usize::MAX));
            self.sizes.len()
        });
        let (size, tightest) = &mut self.sizes[wave - 1];
        (*size, *tightest) = (*size + 1, limit.min(*tightest));
        for (limit, open) in &mut self.open {
            if *size < *limit.min(tightest) {
                open.insert(wave);
            } else {
                open.remove(&wave);
            }
        }
        wave
    }
}
