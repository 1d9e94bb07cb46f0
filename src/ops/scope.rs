//! `scope`: shows a goal's scope, or amends it on the record.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Code, Error, Result,
    landing::stacking,
    model::{
        event::{Amendment, Event},
        gates::Step,
        goal::{Goal, Status},
        ids::{Digest, GoalId},
        scope::Scope,
    },
    workflow::{
        input::require_reason,
        transaction::{self, GoalTransaction},
        typos,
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

/// A goal's scope, including any amendment that this command has made.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Scoped {
    /// The goal whose scope this is.
    pub goal_id: GoalId,
    /// The goal's status. A goal that was paused for more scope goes on once it has some.
    pub status: Status,
    /// The entries that say which paths the goal may change.
    pub paths: Scope,
    /// The SHA-256 of the scope, which changes whenever the entries do.
    pub scope_digest: Digest,
    /// Every amendment to the scope so far, oldest first.
    pub amendments: Vec<Amendment>,
}

impl From<&Goal> for Scoped {
    fn from(goal: &Goal) -> Self {
        Self {
            goal_id: goal.id.clone(),
            status: goal.status,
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
            return Ok(Scoped::from(&self.who.package(context)?.goal));
        }
        let reason = require_reason(self.reason.clone(), "an amendment")?;
        transaction::on_goal(context, &self.who, |tx| {
            let (paths, amendment) = self.amended_scope(tx.goal(), &reason)?;
            typos::warn_of_typos(context, stacking::target_tip(&context.repo, tx.goal())?, &amendment.added)?;
            tx.require(Step::Amend { widened_scope: widens(&amendment).then(|| paths.clone()) })?;
            let answers_request = !tx.goal().requested_scope().is_empty() && widens(&amendment);
            if paths != tx.goal().spec.paths {
                tx.package.attach_scope(&paths);
                tx.record(Event::ScopeAmended { paths, amendment })?;
            }
            if answers_request {
                resume(tx)?;
            }
            tx.commit()?;
            Ok(Scoped::from(tx.goal()))
        })
    }
}

/// Gives a goal that was paused for more scope back to its worker. If the run has no seat for it, it joins the queue.
fn resume(tx: &mut GoalTransaction) -> Result<()> {
    let reason = Some("its scope has grown".to_owned());
    match tx.require(Step::RecordInProgress) {
        Ok(()) => tx.record(Event::Resumed { reason }),
        Err(error) if error.code() == Code::MaxParallel => tx.record(Event::Requeued { reason }),
        Err(error) => Err(error),
    }
}

impl AmendScope {
    /// The new scope, and those of the request's entries that really change the old one.
    fn amended_scope(&self, goal: &Goal, reason: &str) -> Result<(Scope, Amendment)> {
        let normalise = |entries: &[String]| {
            entries.iter().map(|entry| Scope::normalise(entry)).collect::<Result<Vec<_>>>()
        };
        let mut added = normalise(&self.add)?;
        let mut removed = normalise(&self.remove)?;
        if goal.spec.report_only {
            return Err(Error::usage(
                format!("{} is report-only, and has no scope", goal.id),
                "Create another goal for the change.",
            ));
        }
        let old = goal.spec.paths.entries();
        // A repeat of the last amendment names entries that are gone by now.
        let was_just_removed =
            |entry: &String| goal.amendments.last().is_some_and(|last| last.removed.contains(entry));
        if let Some(unknown) = removed.iter().find(|entry| !old.contains(entry) && !was_just_removed(entry)) {
            return Err(Error::usage(
                format!("`{unknown}` is not an entry of the scope"),
                format!("To leave out a part of an entry, pass --add '!{unknown}'."),
            ));
        }
        let entries: Vec<_> = old.iter().filter(|entry| !removed.contains(entry)).chain(&added).collect();
        let scope = Scope::new(&entries)?;
        added.retain(|entry| !old.contains(entry));
        removed.retain(|entry| old.contains(entry) && !scope.entries().contains(entry));
        Ok((scope, Amendment { added, removed, reason: reason.to_owned() }))
    }
}

/// Whether the amendment lets the goal change more paths. An entry that starts with `!` excludes paths.
fn widens(amendment: &Amendment) -> bool {
    amendment.added.iter().any(|entry| !entry.starts_with('!'))
        || amendment.removed.iter().any(|entry| entry.starts_with('!'))
}
