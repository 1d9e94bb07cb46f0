//! The goals around a goal.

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

/// A goal of any run that holds its scope, or is in the act of claiming it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ScopeHolder {
    /// Its run.
    pub run: RunId,
    /// Its id.
    pub goal: GoalId,
    /// The scope that it holds.
    pub scope: Scope,
    /// The checkout that it works in, if it is in place.
    pub checkout: Option<String>,
    /// Whether it counts towards `maxParallel`.
    pub active: bool,
}

impl ScopeHolder {
    /// `goal` as it would be once under way, in `checkout` if it is in place.
    pub fn starting(goal: &Goal, checkout: Option<String>) -> Self {
        Self {
            run: goal.run.clone(),
            goal: goal.id.clone(),
            scope: goal.spec.paths.clone(),
            checkout,
            active: true,
        }
    }

    /// The holders in a run.
    pub fn all_in(ledger: &Ledger) -> impl Iterator<Item = Self> {
        ledger.goals.iter().filter_map(|(goal, summary)| {
            Some(Self {
                scope: summary.held_scope()?.clone(),
                run: ledger.run_id.clone(),
                goal: goal.clone(),
                checkout: summary.in_place.clone(),
                active: summary.status.is_active(),
            })
        })
    }
}

/// A run, and the scopes that are held in every run.
#[derive(Debug)]
pub struct OtherGoals {
    /// The run's goals.
    pub ledger: Ledger,
    /// The run's own state.
    pub state: RunState,
    /// The goals that are known to have landed, of those that the question involves.
    pub landed: HashSet<GoalId>,
    holders: Vec<ScopeHolder>,
    scopes: ScopeIndex,
    active: HashSet<GoalId>,
    checkouts: HashMap<String, Vec<usize>>,
    slices: OnceCell<HashMap<String, Slices>>,
}

/// The UI slices of one contract.
#[derive(Debug, Default)]
pub(super) struct Slices {
    /// The revisions that a first slice is verified at.
    pub proven: BTreeSet<String>,
    /// The slices that are not verified, hardening and cancelled ones aside.
    pub unverified: Vec<GoalId>,
    /// Whether a first slice is among those.
    pub first_is_pending: bool,
}

impl OtherGoals {
    /// A board on which no scope is held.
    pub fn new(ledger: Ledger, state: RunState) -> Self {
        Self {
            ledger,
            state,
            landed: HashSet::new(),
            holders: Vec::new(),
            scopes: ScopeIndex::default(),
            active: HashSet::new(),
            checkouts: HashMap::new(),
            slices: OnceCell::new(),
        }
    }

    /// Notes that a goal holds its scope.
    pub fn hold(&mut self, holder: ScopeHolder) {
        self.scopes.insert(Footprint::of(&holder.scope), 0);
        if holder.active && holder.run == self.ledger.run_id {
            self.active.insert(holder.goal.clone());
        }
        if let Some(checkout) = &holder.checkout {
            self.checkouts.entry(checkout.clone()).or_default().push(self.holders.len());
        }
        self.holders.push(holder);
    }

    pub(super) fn summary(&self, goal: &GoalId) -> Option<&Summary> {
        self.ledger.goals.get(goal)
    }

    pub(super) fn holders_of(&self, scope: &Scope) -> impl Iterator<Item = &ScopeHolder> {
        self.scopes.overlapping(&Footprint::of(scope)).into_iter().map(|at| &self.holders[at])
    }

    pub(super) fn last_holder_of(&self, scope: &Scope) -> Option<&ScopeHolder> {
        self.scopes.highest(&Footprint::of(scope)).map(|(_, at)| &self.holders[at])
    }

    pub(super) fn working_in(&self, checkout: &str) -> impl Iterator<Item = &ScopeHolder> {
        self.checkouts.get(checkout).into_iter().flatten().map(|&at| &self.holders[at])
    }

    pub(super) fn active_beside(&self, goal: &GoalId) -> usize {
        self.active.len() - usize::from(self.active.contains(goal))
    }

    pub(super) fn slices(&self, contract: &str) -> Option<&Slices> {
        let gather = || {
            let mut all: HashMap<String, Slices> = HashMap::new();
            for (id, goal) in &self.ledger.goals {
                for (contract, revision) in &goal.contracts {
                    let slices = all.entry(contract.clone()).or_default();
                    match (goal.ui_role, goal.status) {
                        (Some(Role::FirstVerticalSlice), Status::Verified) => {
                            slices.proven.extend(revision.clone())
                        }
                        (Some(Role::Hardening), _) | (_, Status::Verified | Status::Cancelled) => {}
                        (role, _) => {
                            slices.first_is_pending |= role == Some(Role::FirstVerticalSlice);
                            slices.unverified.push(id.clone());
                        }
                    }
                }
            }
            all
        };
        self.slices.get_or_init(gather).get(contract)
    }
}
