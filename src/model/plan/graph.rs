//! The graph of dependencies among tasks. A task is identified by its index in the list of tasks.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use super::{Fault, Task};
use crate::model::text::joined;

pub(super) struct DependencyGraph<'a> {
    tasks: &'a [Task<'a>],
    /// For each task, the tasks that it depends on.
    pub dependencies: Vec<Vec<usize>>,
}

/// The state of a task during the depth-first search for cycles.
#[derive(Clone, Copy, PartialEq)]
enum CycleSearchState {
    Unvisited,
    /// The task is on the search's stack, at this depth.
    OnStack(usize),
    Done,
}

impl<'a> DependencyGraph<'a> {
    /// Builds the graph. A dependency that is not among `tasks` is left out.
    pub fn new(tasks: &'a [Task<'a>]) -> Self {
        let index_of: HashMap<_, _> =
            tasks.iter().enumerate().map(|(index, task)| (task.id, index)).collect();
        let dependencies_of =
            |task: &Task| task.after.iter().filter_map(|id| index_of.get(id).copied()).collect();
        Self { tasks, dependencies: tasks.iter().map(dependencies_of).collect() }
    }

    /// Sorts the tasks so that each comes after its dependencies, and otherwise keeps their order.
    /// If cycles make that impossible, returns a fault for each.
    pub fn topological_order(&self) -> Result<Vec<usize>, Vec<Fault>> {
        let mut dependents = vec![Vec::new(); self.tasks.len()];
        for (task, dependencies) in self.dependencies.iter().enumerate() {
            for &dependency in dependencies {
                dependents[dependency].push(task);
            }
        }
        let mut unmet_count: Vec<_> = self.dependencies.iter().map(Vec::len).collect();
        let mut ready: BinaryHeap<_> =
            (0..self.tasks.len()).filter(|&task| unmet_count[task] == 0).map(Reverse).collect();
        let mut order = Vec::new();
        while let Some(Reverse(task)) = ready.pop() {
            order.push(task);
            for &dependent in &dependents[task] {
                unmet_count[dependent] -= 1;
                if unmet_count[dependent] == 0 {
                    ready.push(Reverse(dependent));
                }
            }
        }
        if order.len() == self.tasks.len() { Ok(order) } else { Err(self.cycle_faults()) }
    }

    /// Reports cycles that have no task in common. A list of every cycle could be far longer than the plan.
    fn cycle_faults(&self) -> Vec<Fault> {
        use CycleSearchState::{Done, OnStack, Unvisited};

        let mut states = vec![Unvisited; self.tasks.len()];
        let mut faults = Vec::new();
        for start in 0..states.len() {
            if states[start] != Unvisited {
                continue;
            }
            states[start] = OnStack(0);
            // Each frame is a task, and those of its dependencies that are still to be explored.
            let mut stack = vec![(start, self.dependencies[start].iter())];
            while let Some((task, unexplored)) = stack.last_mut() {
                let Some(&next) = unexplored.next() else {
                    states[*task] = Done;
                    stack.pop();
                    continue;
                };
                match states[next] {
                    Unvisited => {
                        states[next] = OnStack(stack.len());
                        stack.push((next, self.dependencies[next].iter()));
                    }
                    OnStack(depth) => {
                        let cycle: Vec<_> = stack.drain(depth..).map(|(task, _)| task).collect();
                        for &task in &cycle {
                            states[task] = Done;
                        }
                        faults.push(self.describe_cycle(&cycle));
                    }
                    Done => {}
                }
            }
        }
        faults
    }

    fn describe_cycle(&self, cycle: &[usize]) -> Fault {
        let first = self.tasks[cycle[0]].id;
        let ids = cycle.iter().map(|&task| self.tasks[task].id).chain([first]);
        Fault::new(first, "after", format!("a cycle: {}", joined(ids, " -> ")))
    }
}
