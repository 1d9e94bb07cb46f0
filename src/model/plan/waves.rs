//! Sorts goals into waves that can run side by side.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap, HashMap},
    num::NonZeroUsize,
};

use serde::Serialize;

use super::Fault;
use crate::model::{
    ids::GoalId,
    overlap::{Footprint, ScopeIndex},
    scope::Scope,
    text::joined,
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

/// A goal's wave, and why it is no earlier.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Placement {
    /// Its wave, from 1.
    pub wave: usize,
    /// What keeps it out of the wave before.
    pub reasons: Vec<String>,
}

/// Places each task, or gives every unknown dependency and every cycle.
pub fn schedule(tasks: &[Task]) -> Result<Vec<Placement>, Vec<Fault>> {
    let (order, below) = dependency_order(tasks)?;
    let mut placements = vec![Placement::default(); tasks.len()];
    let mut scopes = ScopeIndex::default();
    let mut waves = Waves::default();
    for &at in &order {
        let footprint = Footprint::of(tasks[at].scope);
        let dependency = below[at].iter().map(|&other| (placements[other].wave, other)).max();
        let overlap = scopes.highest(&footprint).map(|(wave, number)| (wave, order[number]));
        let floor = dependency.max(overlap).map_or(0, |(wave, _)| wave);
        let wave = waves.seat(floor + 1, tasks[at].max_parallel);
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

#[derive(Default)]
struct Waves {
    /// Each wave's size, and the tightest limit among its goals.
    sizes: Vec<(usize, usize)>,
    /// The waves that have room, from 1.
    open: BTreeSet<usize>,
}

impl Waves {
    /// Takes a seat in the first wave with room, from `earliest` on.
    fn seat(&mut self, earliest: usize, limit: Option<NonZeroUsize>) -> usize {
        let limit = limit.map_or(usize::MAX, NonZeroUsize::get);
        let roomy = self.open.range(earliest..).copied().find(|wave| self.sizes[wave - 1].0 < limit);
        let wave = roomy.unwrap_or_else(|| {
            self.sizes.push((0, usize::MAX));
            self.open.insert(self.sizes.len());
            self.sizes.len()
        });
        let (size, most) = &mut self.sizes[wave - 1];
        (*size, *most) = (*size + 1, limit.min(*most));
        if size >= most {
            self.open.remove(&wave);
        }
        wave
    }
}

/// Positions in the list of tasks.
type Positions = Vec<usize>;

/// The tasks' positions with dependencies first and otherwise as given, and each task's dependencies.
fn dependency_order(tasks: &[Task]) -> Result<(Positions, Vec<Positions>), Vec<Fault>> {
    let positions: HashMap<_, _> = tasks.iter().enumerate().map(|(at, task)| (task.id, at)).collect();
    let mut faults = Vec::new();
    let (mut below, mut above) = (vec![Vec::new(); tasks.len()], vec![Vec::new(); tasks.len()]);
    for (at, task) in tasks.iter().enumerate() {
        for id in task.after {
            let Some(&other) = positions.get(id) else {
                faults.push(Fault::new(task.id, "after", format!("there is no goal {id}")));
                continue;
            };
            below[at].push(other);
            above[other].push(at);
        }
    }
    let mut waiting: Vec<_> = below.iter().map(Vec::len).collect();
    let mut free: BinaryHeap<_> = (0..tasks.len()).filter(|&at| waiting[at] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(at)) = free.pop() {
        order.push(at);
        for &next in &above[at] {
            waiting[next] -= 1;
            free.extend((waiting[next] == 0).then_some(Reverse(next)));
        }
    }
    // Whatever still waits leads into a cycle, if one follows its dependencies that also wait.
    let mut seen = vec![false; tasks.len()];
    for start in (0..tasks.len()).filter(|&at| waiting[at] > 0) {
        let (mut trail, mut next) = (Vec::new(), Some(start));
        while let Some(at) = next.filter(|&at| !std::mem::replace(&mut seen[at], true)) {
            trail.push(at);
            next = below[at].iter().copied().find(|&other| waiting[other] > 0);
        }
        if let Some(first) = trail.iter().position(|&at| Some(at) == next) {
            let cycle = trail[first..].iter().chain([&trail[first]]).map(|&at| tasks[at].id);
            faults.push(Fault::new(
                tasks[trail[first]].id,
                "after",
                format!("a cycle: {}", joined(cycle, " -> ")),
            ));
        }
    }
    if faults.is_empty() { Ok((order, below)) } else { Err(faults) }
}
