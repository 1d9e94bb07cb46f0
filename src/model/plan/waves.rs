//! Sorts goals into waves. The goals of one wave can run at the same time.

use std::{
    collections::{BTreeSet, HashMap},
    num::NonZeroUsize,
    sync::LazyLock,
};

use schemars::JsonSchema;
use serde::Serialize;

use super::{Fault, graph::DependencyGraph};
use crate::model::{
    goal::{Goal, Status},
    ids::GoalId,
    overlap::{Footprint, ScopeIndex},
    scope::Scope,
};

/// The facts about a goal that decide its wave.
#[derive(Debug, Clone, Copy)]
pub struct Task<'a> {
    /// The id by which other tasks depend on this one.
    pub id: &'a GoalId,
    /// The goals that must be in earlier waves.
    pub after: &'a [GoalId],
    /// Goals whose scopes overlap never share a wave.
    pub scope: &'a Scope,
    /// How many goals this goal's wave may hold.
    pub max_parallel: Option<NonZeroUsize>,
}

impl<'a> Task<'a> {
    /// The task for a goal that already exists.
    pub fn of(goal: &'a Goal) -> Self {
        static EMPTY_SCOPE: LazyLock<Scope> = LazyLock::new(Scope::default);
        let spec = &goal.spec;
        // A cancelled goal will change nothing, so its scope must not delay other goals.
        let scope = if goal.status == Status::Cancelled { &EMPTY_SCOPE } else { &spec.paths };
        Self { id: &goal.id, after: &spec.after, scope, max_parallel: spec.policy.max_parallel }
    }

    fn wave_size_limit(&self) -> usize {
        self.max_parallel.map_or(usize::MAX, NonZeroUsize::get)
    }
}

/// A goal's wave, and why the goal is not in an earlier one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Placement {
    /// The wave's number, counted from 1.
    pub wave: usize,
    /// What keeps the goal out of the previous wave. Empty in the first wave.
    pub reasons: Vec<String>,
}

/// Puts each task in the earliest wave that it can join, or returns a fault for each cycle of dependencies.
/// The placements are in the order of `tasks`. A dependency that is not among `tasks` is ignored.
pub fn schedule(tasks: &[Task]) -> Result<Vec<Placement>, Vec<Fault>> {
    let graph = DependencyGraph::new(tasks);
    let order = graph.topological_order()?;
    let mut placements = vec![Placement::default(); tasks.len()];
    // The scopes of the tasks placed so far, ranked by wave and numbered by their position in `order`.
    let mut scopes = ScopeIndex::default();
    let mut waves = Waves::new(tasks.iter().map(Task::wave_size_limit));
    for &index in &order {
        let footprint = Footprint::of(tasks[index].scope);
        let dependencies = graph.dependencies[index].iter();
        let last_dependency =
            dependencies.map(|&task| Predecessor { wave: placements[task].wave, task }).max();
        let last_overlap =
            scopes.highest(&footprint).map(|(wave, position)| Predecessor { wave, task: order[position] });
        let must_follow = last_dependency.max(last_overlap).map_or(0, |predecessor| predecessor.wave);
        let wave = waves.add_goal(must_follow + 1, tasks[index].wave_size_limit());

        let mut reasons = Vec::new();
        if let Some(dependency) = last_dependency
            && dependency.wave == must_follow
        {
            reasons.push(format!("it depends on {}", tasks[dependency.task].id));
        }
        if let Some(overlap) = last_overlap
            && overlap.wave == must_follow
        {
            reasons.push(format!("its scope overlaps that of {}", tasks[overlap.task].id));
        }
        if wave > must_follow + 1 {
            reasons.push(format!("wave {} is full (maxParallel)", wave - 1));
        }
        placements[index] = Placement { wave, reasons };
        scopes.insert(footprint, wave);
    }
    Ok(placements)
}

/// A task that is already placed, and that another task must come after. These sort by wave.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Predecessor {
    wave: usize,
    task: usize,
}

/// The waves so far, numbered from 1.
///
/// Each goal has its own limit on the size of its wave, because goals from two imports may have different
/// policies. A wave must respect the limits of all its goals.
struct Waves {
    occupancy: Vec<WaveOccupancy>,
    /// For each limit that some goal has, the waves that have room for a goal with that limit.
    with_room: HashMap<usize, BTreeSet<usize>>,
}

struct WaveOccupancy {
    goals: usize,
    /// The lowest limit among the wave's goals.
    limit: usize,
}

impl Waves {
    fn new(limits: impl Iterator<Item = usize>) -> Self {
        Self { occupancy: Vec::new(), with_room: limits.map(|limit| (limit, BTreeSet::new())).collect() }
    }

    /// Adds a goal to the first wave from `earliest` on that has room, and returns the number of that wave.
    fn add_goal(&mut self, earliest: usize, limit: usize) -> usize {
        let wave = match self.with_room[&limit].range(earliest..).next() {
            Some(&wave) => wave,
            None => {
                self.occupancy.push(WaveOccupancy { goals: 0, limit: usize::MAX });
                self.occupancy.len()
            }
        };
        let occupancy = &mut self.occupancy[wave - 1];
        occupancy.goals += 1;
        occupancy.limit = occupancy.limit.min(limit);
        for (&other_limit, waves) in &mut self.with_room {
            if occupancy.goals < occupancy.limit.min(other_limit) {
                waves.insert(wave);
            } else {
                waves.remove(&wave);
            }
        }
        wave
    }
}
