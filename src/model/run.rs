//! What belongs to a run and to none of its goals: its target, its UI contracts, the user's
//! acceptance, and the verification of its combined work.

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
pub enum Disposition {
    /// In this run, which is incomplete until then.
    FixNow,
    /// In a follow-up plan.
    Deferred,
    /// It has been.
    Resolved,
}

impl std::fmt::Display for Disposition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Something that the user found when trying the result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UatItem {
    /// `U1`, `U2` and so on.
    pub id: String,
    /// What the user said.
    pub text: String,
    /// When it is to be dealt with.
    pub disposition: Disposition,
    /// The scope of the goal that would deal with it.
    pub paths: Vec<String>,
}

/// One thing that happened to a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum RunEvent {
    /// A UI contract's state was recorded.
    Contract { name: String, state: Contract },
    /// An acceptance item was added or changed.
    Uat { item: UatItem, reason: Option<String> },
    /// From now on its goals land on this branch.
    Targeted { target: Branch },
    /// The verification commands ran on the combined work of the goals that land on `target`.
    Tested { run: TestRun, target: Option<Branch> },
    /// Someone said something.
    Commented { text: String },
}

/// The fold of a run's events.
#[derive(Debug, Clone, Default, Serialize)]
pub struct RunState {
    /// The branch that `--onto` has set for the whole run.
    pub target: Option<Branch>,
    /// Its UI contracts.
    pub contracts: BTreeMap<String, Contract>,
    /// Its acceptance items.
    pub uat: Vec<UatItem>,
    /// The verifications of the whole run, oldest first.
    #[serde(skip)]
    pub tests: Vec<TestRun>,
}

impl RunState {
    /// Folds in the next event.
    pub fn apply(&mut self, event: &RunEvent) {
        match event.clone() {
            RunEvent::Contract { name, state } => drop(self.contracts.insert(name, state)),
            RunEvent::Uat { item, .. } => match self.uat.iter_mut().find(|known| known.id == item.id) {
                Some(known) => *known = item,
                None => self.uat.push(item),
            },
            RunEvent::Targeted { target } => self.target = Some(target),
            RunEvent::Tested { run, .. } => self.tests.push(run),
            RunEvent::Commented { .. } => {}
        }
    }

    /// What keeps the run from being complete, apart from the verification of its combined work.
    /// `has_landed` knows of work that was merged by hand.
    pub(crate) fn incomplete(&self, ledger: &Ledger, has_landed: impl Fn(&GoalId) -> bool) -> Vec<String> {
        let open = ledger.goals.iter().filter(|(_, goal)| !goal.status.is_finished());
        let open: Vec<_> = open.map(|(id, goal)| format!("{id} is {}", goal.status)).collect();
        let urgent = self.uat.iter().filter(|item| item.disposition == Disposition::FixNow);
        let mut reasons: Vec<_> = urgent.map(|item| format!("fix-now item {} is open", item.id)).collect();
        let verified =
            ledger.goals.iter().filter(|(id, goal)| goal.status == Status::Verified && !has_landed(id));
        let stale: Vec<_> = verified
            .filter(|(_, goal)| !ledger.reworked(&goal.stacked_on).is_empty())
            .map(|(id, _)| id)
            .collect();
        reasons.extend(
            (!stale.is_empty())
                .then(|| format!("the work under {} was reworked or cancelled", some_of(&stale))),
        );
        if !open.is_empty() {
            reasons.insert(0, some_of(&open));
        } else if ledger.goals.values().all(|goal| goal.status != Status::Verified) {
            reasons.push("no goal is verified".to_owned());
        }
        reasons
    }
}
