//! What the gates know about everything but the goal itself.

use std::{
    cell::OnceCell,
    collections::{BTreeSet, HashMap, HashSet},
};

use serde::{Deserialize, Serialize};

use crate::model::{
    goal::{Goal, Status},
    ids::{GoalId, RunId},
    ledger::{Ledger, Summary},
    overlap::{Footprint, ScopeIndex},
    run::RunState,
    scope::Scope,
    ui::Role,
};

/// A goal of any run that holds its scope, or that is claiming it just now.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ScopeHolder {
    pub run: RunId,
    pub goal: GoalId,
    pub scope: Scope,
    /// The checkout that the goal works in, if it is in place.
    pub checkout: Option<String>,
    /// Whether the goal counts towards `maxParallel`.
    pub active: bool,
}

impl ScopeHolder {
    /// `goal` as it will be once it has started.
    pub fn starting(goal: &Goal, checkout: Option<&str>) -> Self {
        Self {
            run: goal.run.clone(),
            goal: goal.id.clone(),
            scope: goal.spec.paths.clone(),
            checkout: checkout.map(str::to_owned),
            active: true,
        }
    }

    /// The goals in `ledger` that hold their scope.
    pub fn all_in(run: &RunId, ledger: &Ledger) -> Vec<Self> {
        let holder = |(goal, summary): (&GoalId, &Summary)| {
            Some(Self {
                scope: summary.held_scope()?.clone(),
                run: run.clone(),
                goal: goal.clone(),
                checkout: summary.checkout.clone(),
                active: summary.status.is_active(),
            })
        };
        ledger.goals.iter().filter_map(holder).collect()
    }

    pub(super) fn is(&self, goal: &Goal) -> bool {
        self.run == goal.run && self.goal == goal.id
    }
}

/// The rest of a goal's run, and the scopes that are held in any run.
#[derive(Debug)]
pub struct OtherGoals {
    pub run: RunId,
    /// At least the goal's prerequisites, the goals that those are stacked on, and the run's scope holders.
    pub ledger: Ledger,
    pub run_state: RunState,
    /// The goals whose work is on the target, among the goal itself and its prerequisites. Only git can
    /// tell, since work may be merged by hand.
    pub landed: HashSet<GoalId>,
    holders: Holders,
    slices: OnceCell<HashMap<String, Slices>>,
}

/// The scope holders, indexed for each question that the gates ask.
#[derive(Debug, Default)]
struct Holders {
    all: Vec<ScopeHolder>,
    /// Gives positions in `all`, as `by_checkout` does.
    by_scope: ScopeIndex,
    by_checkout: HashMap<String, Vec<usize>>,
    active_in_this_run: HashSet<GoalId>,
}

/// The goals that deliver one UI contract.
#[derive(Debug, Default)]
pub(super) struct Slices {
    /// The revisions that a first slice is verified at.
    pub proven: BTreeSet<String>,
    /// The slices that are neither verified nor cancelled, apart from hardening.
    pub unverified: Vec<GoalId>,
    /// Whether a first slice is among the unverified ones.
    pub first_is_pending: bool,
}

impl OtherGoals {
    /// Starts with no scope holders and no landed goals.
    pub fn new(run: RunId, ledger: Ledger, run_state: RunState) -> Self {
        Self {
            run,
            ledger,
            run_state,
            landed: HashSet::new(),
            holders: Holders::default(),
            slices: OnceCell::new(),
        }
    }

    pub fn add_holders(&mut self, holders: impl IntoIterator<Item = ScopeHolder>) {
        let Holders { all, by_scope, by_checkout, active_in_this_run } = &mut self.holders;
        for holder in holders {
            by_scope.insert(Footprint::of(&holder.scope), 0);
            if let Some(checkout) = &holder.checkout {
                by_checkout.entry(checkout.clone()).or_default().push(all.len());
            }
            if holder.active && holder.run == self.run {
                active_in_this_run.insert(holder.goal.clone());
            }
            all.push(holder);
        }
    }

    pub(super) fn summary(&self, goal: &GoalId) -> Option<&Summary> {
        self.ledger.goals.get(goal)
    }

    pub(super) fn status_of(&self, goal: &GoalId) -> Status {
        self.summary(goal).map_or(Status::Ready, |summary| summary.status)
    }

    pub fn any_cancelled(&self, goals: &[GoalId]) -> bool {
        goals.iter().any(|goal| self.status_of(goal) == Status::Cancelled)
    }

    /// The goals that `goal` is stacked on, and that were reworked or cancelled since.
    pub(super) fn reworked_below(&self, goal: &GoalId) -> Vec<GoalId> {
        self.summary(goal).map(|summary| self.ledger.reworked(&summary.stacked_on)).unwrap_or_default()
    }

    /// Whether `goal` has to be rebased before it can land.
    pub fn is_stale(&self, goal: &GoalId) -> bool {
        !self.landed.contains(goal) && !self.reworked_below(goal).is_empty()
    }

    /// The holders whose scope overlaps `scope`.
    pub(super) fn holders_of(&self, scope: &Scope) -> impl Iterator<Item = &ScopeHolder> {
        let positions = self.holders.by_scope.overlapping(&Footprint::of(scope));
        positions.into_iter().map(|position| &self.holders.all[position])
    }

    /// Of those holders, the one that was added last.
    pub(super) fn last_holder_of(&self, scope: &Scope) -> Option<&ScopeHolder> {
        let (_, position) = self.holders.by_scope.highest(&Footprint::of(scope))?;
        Some(&self.holders.all[position])
    }

    pub(super) fn working_in(&self, checkout: &str) -> impl Iterator<Item = &ScopeHolder> {
        let positions = self.holders.by_checkout.get(checkout).into_iter().flatten();
        positions.map(|&position| &self.holders.all[position])
    }

    /// How many goals of this run are active, not counting `goal`.
    pub(super) fn active_besides(&self, goal: &GoalId) -> usize {
        let active = &self.holders.active_in_this_run;
        active.len() - usize::from(active.contains(goal))
    }

    /// How many active goals are stacked on `goal`.
    pub(super) fn active_above(&self, goal: &GoalId) -> usize {
        let active = self.holders.active_in_this_run.iter().filter_map(|id| self.summary(id));
        active.filter(|summary| summary.stacked_on.contains_key(goal)).count()
    }

    pub(super) fn slices(&self, contract: &str) -> Option<&Slices> {
        self.slices.get_or_init(|| slices_by_contract(&self.ledger)).get(contract)
    }
}

fn slices_by_contract(ledger: &Ledger) -> HashMap<String, Slices> {
    let mut by_contract: HashMap<String, Slices> = HashMap::new();
    for (id, goal) in &ledger.goals {
        let is_first = goal.ui_role == Some(Role::FirstVerticalSlice);
        for (contract, revision) in &goal.contracts {
            let slices = by_contract.entry(contract.clone()).or_default();
            if is_first && goal.status == Status::Verified {
                slices.proven.extend(revision.clone());
            } else if !goal.status.is_finished() && goal.ui_role != Some(Role::Hardening) {
                slices.first_is_pending |= is_first;
                slices.unverified.push(id.clone());
            }
        }
    }
    by_contract
}
