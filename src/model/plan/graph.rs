//! The dependencies among tasks, which are known by their positions in a list.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use super::{Fault, Task};
use crate::model::text::joined;

pub(super) struct Graph<'a> {
    tasks: &'a [Task<'a>],
    /// Each task's dependencies.
    pub below: Vec<Vec<usize>>,
}

/// How far the search for cycles has come with a task.
#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Pending,
    /// It is on the trail, at this depth.
    OnTrail(usize),
    Done,
}

impl<'a> Graph<'a> {
    pub fn of(tasks: &'a [Task<'a>]) -> Self {
        let positions: HashMap<_, _> = tasks.iter().enumerate().map(|(at, task)| (task.id, at)).collect();
        let below = |task: &Task| task.after.iter().filter_map(|id| positions.get(id).copied()).collect();
        Self { tasks, below: tasks.iter().map(below).collect() }
    }

    /// The tasks with dependencies first and otherwise as given, or the cycles that prevent that.
    pub fn order(&self) -> Result<Vec<usize>, Vec<Fault>> {
        let mut above = vec![Vec::new(); self.tasks.len()];
        for (at, below) in self.below.iter().enumerate() {
            below.iter().for_each(|&other| above[other].push(at));
        }
        let mut waiting: Vec<_> = self.below.iter().map(Vec::len).collect();
        let mut free: BinaryHeap<_> =
            (0..waiting.len()).filter(|&at| waiting[at] == 0).map(Reverse).collect();
        let mut order = Vec::new();
        while let Some(Reverse(at)) = free.pop() {
            order.push(at);
            for &next in &above[at] {
                waiting[next] -= 1;
                if waiting[next] == 0 {
                    free.push(Reverse(next));
                }
            }
        }
        if order.len() == self.tasks.len() { Ok(order) } else { Err(self.cycles()) }
    }

    /// Cycles that share no task. Showing those that do could take more room than the plan.
    fn cycles(&self) -> Vec<Fault> {
        let mut visits = vec![Visit::Pending; self.tasks.len()];
        let mut faults = Vec::new();
        for start in 0..visits.len() {
            if visits[start] != Visit::Pending {
                continue;
            }
            visits[start] = Visit::OnTrail(0);
            let mut trail = vec![(start, self.below[start].iter())];
            while let Some((at, unexplored)) = trail.last_mut() {
                match unexplored.next().map(|&next| (next, visits[next])) {
                    None => {
                        visits[*at] = Visit::Done;
                        trail.pop();
                    }
                    Some((next, Visit::Pending)) => {
                        visits[next] = Visit::OnTrail(trail.len());
                        trail.push((next, self.below[next].iter()));
                    }
                    Some((_, Visit::OnTrail(depth))) => {
                        let cycle: Vec<_> = trail.drain(depth..).map(|(at, _)| at).collect();
                        cycle.iter().for_each(|&at| visits[at] = Visit::Done);
                        faults.push(self.fault(&cycle));
                    }
                    Some((_, Visit::Done)) => {}
                }
            }
        }
        faults
    }

    fn fault(&self, cycle: &[usize]) -> Fault {
        let round_trip = cycle.iter().chain(&cycle[..1]).map(|&at| self.tasks[at].id);
        Fault::new(self.tasks[cycle[0]].id, "after", format!("a cycle: {}", joined(round_trip, " -> ")))
    }
}
