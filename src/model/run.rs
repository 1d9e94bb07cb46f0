//! The state of a run as a whole: its target, its UI contracts, the user's acceptance items, and the
//! verification of its goals' combined work.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    goal::Status,
    ids::{Branch, GoalId},
    ledger::Ledger,
    round::TestRun,
    text::some_of,
    ui::Contract,
};

/// When an acceptance item is to be dealt with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Disposition {
    /// In this run. The run is incomplete until the item is resolved.
    FixNow,
    /// In a follow-up plan.
    Deferred,
    /// The item has already been dealt with.
    Resolved,
}

impl std::fmt::Display for Disposition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// An acceptance item: something that the user found when trying the run's result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct UatItem {
    /// `U1`, `U2` and so on.
    pub id: String,
    /// What the user said.
    pub text: String,
    /// When the item is to be dealt with.
    pub disposition: Disposition,
    /// The scope that a goal would need in order to deal with the item.
    pub paths: Vec<String>,
}

/// An event in the run's own journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
#[non_exhaustive]
pub enum RunEvent {
    /// A UI contract's state was recorded.
    Contract { name: String, state: Contract },
    /// An acceptance item was added or changed.
    Uat { item: UatItem, reason: Option<String> },
    /// From now on, the run's goals land on this branch.
    Targeted { target: Branch },
    /// The verification commands ran on the combined work of the goals that land on `target`.
    Tested { run: TestRun, target: Option<Branch> },
    /// Someone commented on the run.
    Commented { text: String },
}

/// The state that results from applying a run's events in order.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RunState {
    /// The branch that `--onto` has set for the whole run.
    pub target: Option<Branch>,
    /// The UI contracts, by name.
    pub contracts: BTreeMap<String, Contract>,
    /// The acceptance items, in the order in which they were added.
    pub uat: Vec<UatItem>,
    /// The verifications of the whole run, oldest first.
    #[serde(skip)]
    pub tests: Vec<TestRun>,
}

impl RunState {
    /// Updates the state with the next event.
    pub fn apply(&mut self, event: &RunEvent) {
        match event.clone() {
            RunEvent::Contract { name, state } => {
                self.contracts.insert(name, state);
            }
            RunEvent::Uat { item, .. } => match self.uat.iter_mut().find(|existing| existing.id == item.id) {
                Some(existing) => *existing = item,
                None => self.uat.push(item),
            },
            RunEvent::Targeted { target } => self.target = Some(target),
            RunEvent::Tested { run, .. } => self.tests.push(run),
            RunEvent::Commented { .. } => {}
        }
    }

    /// Lists the reasons why the run is not complete. The caller checks the verification of the combined work.
    ///
    /// `has_landed` must also recognise work that was merged by hand.
    pub(crate) fn incomplete(&self, ledger: &Ledger, has_landed: impl Fn(&GoalId) -> bool) -> Vec<String> {
        let mut unfinished = Vec::new();
        let mut on_reworked_goals = Vec::new();
        let mut any_verified = false;
        for (id, goal) in &ledger.goals {
            if !goal.status.is_finished() {
                // Only the first few are shown, so the words are put together only then.
                unfinished.push(std::fmt::from_fn(move |f| write!(f, "{id} is {}", goal.status)));
            }
            if goal.status == Status::Verified {
                any_verified = true;
                if !has_landed(id) && !ledger.reworked(&goal.stacked_on).is_empty() {
                    on_reworked_goals.push(id);
                }
            }
        }

        let mut reasons = Vec::new();
        if !unfinished.is_empty() {
            reasons.push(some_of(&unfinished));
        }
        for item in self.uat.iter().filter(|item| item.disposition == Disposition::FixNow) {
            reasons.push(format!("fix-now item {} is open", item.id));
        }
        if !on_reworked_goals.is_empty() {
            reasons.push(format!("the work under {} was reworked or cancelled", some_of(&on_reworked_goals)));
        }
        if unfinished.is_empty() && !any_verified {
            reasons.push("no goal is verified".to_owned());
        }
        reasons
    }
}
