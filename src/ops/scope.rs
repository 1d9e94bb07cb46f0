//! `scope`: shows a goal's scope, or amends it on the record.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, input::reason};
use crate::{
    Error, Result,
    model::{
        event::{Amendment, Event},
        gates::{Attempt, Step},
        goal::Goal,
        ids::{Digest, GoalId},
        scope::Scope,
    },
};

/// Show a goal's scope, or amend it
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct AmendScope {
    /// An entry to add; may be repeated
    #[arg(long, value_name = "PATH")]
    pub add: Vec<String>,
    /// An entry to remove; may be repeated
    #[arg(long, value_name = "PATH")]
    pub remove: Vec<String>,
    /// Why. The next round's reviewer sees it
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// A goal's scope.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scoped {
    /// The goal.
    pub goal_id: GoalId,
    /// Its entries.
    pub paths: Scope,
    /// Their digest.
    pub scope_digest: Digest,
    /// How it came to be.
    pub amendments: Vec<Amendment>,
}

impl From<&Goal> for Scoped {
    fn from(goal: &Goal) -> Self {
        Self {
            goal_id: goal.id.clone(),
            paths: goal.spec.paths.clone(),
            scope_digest: goal.spec.paths.digest(),
            amendments: goal.amendments.clone(),
        }
    }
}

impl Operation for AmendScope {
    type Outcome = Scoped;

    fn run(self, context: &Context) -> Result<Scoped> {
        if self.add.is_empty() && self.remove.is_empty() {
            return Ok((&context.package(&self.who)?.goal).into());
        }
        let (reason, mut held) = (reason(self.reason, "an amendment")?, context.hold(&self.who)?);
        let normal = |entries: &[String]| {
            entries.iter().map(|entry| Scope::normalise(entry)).collect::<Result<Vec<_>>>()
        };
        let (goal, mut added, mut removed) = (held.goal(), normal(&self.add)?, normal(&self.remove)?);
        if goal.spec.report_only {
            return Err(Error::usage(
                format!("{} is report-only, and has no scope", goal.id),
                "Create another goal for the change.",
            ));
        }
        let entries = goal.spec.paths.entries();
        let was_entry = |entry: &String| {
            entries.contains(entry) || goal.amendments.last().is_some_and(|last| last.removed.contains(entry))
        };
        if let Some(unknown) = removed.iter().find(|entry| !was_entry(entry)) {
            return Err(Error::usage(
                format!("`{unknown}` is not an entry of the scope"),
                format!("To leave out a part of an entry, pass --add '!{unknown}'."),
            ));
        }
        let paths = Scope::new(
            &entries.iter().filter(|entry| !removed.contains(entry)).chain(&added).collect::<Vec<_>>(),
        )?;
        added.retain(|entry| !entries.contains(entry));
        removed.retain(|entry| entries.contains(entry) && !paths.entries().contains(entry));
        context.warn_of_near_misses(context.repo.tree_of(context.target_tip(goal)?)?, &added)?;
        let widens = added.iter().any(|entry| !entry.starts_with('!'))
            || removed.iter().any(|entry| entry.starts_with('!'));
        held.pass(Step::Amend, Attempt { scope: widens.then(|| paths.clone()), ..Attempt::default() })?;
        if paths != held.goal().spec.paths {
            held.package.attach_scope(&paths);
            held.commit(Event::ScopeAmended { paths, amendment: Amendment { added, removed, reason } })?;
        }
        Ok(held.goal().into())
    }
}
