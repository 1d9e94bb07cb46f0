//! Summaries of goals. A command on one goal learns about the others from these, without reading their journals.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{
    goal::{Goal, Status},
    ids::{GoalId, ObjectId},
    scope::Scope,
    ui::Role,
};

/// The summaries of a run's goals: all of them, or those that bear on one question.
#[derive(Debug, Clone, Default)]
pub struct Ledger {
    /// In the order in which the goals were created.
    pub goals: IndexMap<GoalId, Summary>,
}

/// What other goals need to know about one goal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub status: Status,
    /// The number of the latest round.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub round: Option<usize>,
    /// The frozen tree, while the goal is verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<ObjectId>,
    /// The scope, from the goal's start until it lands or is cancelled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paths: Option<Scope>,
    /// For the same time, git's name for the checkout that an in-place goal works in. That is a fact
    /// about this machine, so it is not stored with the rest.
    #[serde(skip)]
    pub checkout: Option<String>,
    #[serde(rename = "standsOn", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stacked_on: BTreeMap<GoalId, ObjectId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verification: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unreviewed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landed_commit: Option<ObjectId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ui_role: Option<Role>,
    /// The goal's UI contracts, each with the revision that the goal was verified at.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub contracts: BTreeMap<String, Option<String>>,
}

impl Summary {
    pub fn of(goal: &Goal) -> Self {
        let latest_round = goal.rounds.last();
        let mut summary = Self {
            status: goal.status,
            round: latest_round.map(|round| round.number),
            tree: None,
            paths: None,
            checkout: None,
            stacked_on: BTreeMap::new(),
            verification: goal.proof.as_ref().and_then(|proof| proof.verification.clone()),
            unreviewed: goal.is_unreviewed(),
            landed_commit: goal.landed.as_ref().map(|landed| landed.commit),
            ui_role: goal.spec.ui.as_ref().map(|slice| slice.role),
            contracts: BTreeMap::new(),
        };
        if goal.status == Status::Verified {
            summary.tree = latest_round.map(|round| round.frozen.tree);
        }
        if let Some(base) = &goal.base
            && goal.landed.is_none()
            && goal.status != Status::Cancelled
        {
            summary.paths = Some(goal.spec.paths.clone());
            summary.stacked_on = base.stacked_on.clone();
            summary.checkout = goal.in_place_checkout().map(str::to_owned);
        }
        for reference in goal.spec.ui.iter().flat_map(|slice| &slice.refs) {
            let revision = goal.proof.as_ref().and_then(|proof| proof.revisions.get(&reference.contract));
            summary.contracts.insert(reference.contract.clone(), revision.cloned());
        }
        summary
    }

    /// The scope that the goal keeps other goals out of.
    pub fn held_scope(&self) -> Option<&Scope> {
        if self.status.is_finished() { None } else { self.paths.as_ref() }
    }

    /// Whether the goal is verified, and `land` has yet to land it.
    pub fn waits_to_land(&self) -> bool {
        self.status == Status::Verified && self.paths.is_some()
    }
}

impl Ledger {
    pub fn is_verified(&self, goal: &GoalId) -> bool {
        self.goals.get(goal).is_some_and(|summary| summary.status == Status::Verified)
    }

    /// The goals in `stacked_on` that are no longer verified with the tree that was built on.
    pub fn reworked(&self, stacked_on: &BTreeMap<GoalId, ObjectId>) -> Vec<GoalId> {
        let verified_tree = |goal: &GoalId| self.goals.get(goal).and_then(|summary| summary.tree);
        let reworked = stacked_on.iter().filter(|(goal, tree)| verified_tree(goal) != Some(**tree));
        reworked.map(|(goal, _)| goal.clone()).collect()
    }
}
