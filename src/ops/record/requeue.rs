//! `record --status ready`: puts a goal back in the queue, perhaps with a new brief, or all of a run's that can be.

use std::{collections::HashSet, path::Path};

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    Code, Error, Result,
    formats::{brief::Brief, hints},
    model::{
        event::{Event, Spec},
        files,
        gates::{Refusal, Step},
        goal::Status,
        ids::{Digest, GoalId, RunId},
    },
    ops::{Context, Who},
    os::disk,
    workflow::{
        failure, input, new_goal,
        transaction::{self, GoalTransaction},
    },
};

/// What became of a run's blocked and failed goals.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Requeued {
    /// The run.
    pub run_id: RunId,
    /// The goals that are ready again.
    pub requeued: Vec<GoalId>,
    /// The goals that need something else first.
    pub skipped: Vec<SkippedGoal>,
}

/// A goal that could not be requeued as it is.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SkippedGoal {
    /// The goal.
    pub goal_id: GoalId,
    /// Why not, and what to do.
    pub refusal: Error,
}

/// Requeues each blocked or failed goal of the run that the gates allow.
pub fn requeue_all(context: &Context, who: &Who, reason: Option<String>) -> Result<Requeued> {
    who.author(context)?;
    let run_id = who.run_id(context)?;
    let mut outcome = Requeued { run_id: run_id.clone(), requeued: Vec::new(), skipped: Vec::new() };
    for (goal_id, summary) in context.store().open(&run_id)?.ledger()?.goals {
        if !matches!(summary.status, Status::Blocked | Status::Failed) {
            continue;
        }
        let requeued = transaction::on_goal(context, &who.on_goal(&run_id, &goal_id), |tx| {
            // Requeuing would turn a request for scope down unseen. And the goal may have moved on since we looked.
            let goal = tx.goal();
            if !goal.requested_scope().is_empty() || goal.status != summary.status {
                hints::require_none(goal, &[Refusal::WrongStatus])?;
            }
            requeue(tx, None, reason.clone())?;
            tx.commit()
        });
        match requeued {
            Ok(()) => outcome.requeued.push(goal_id),
            Err(error) if is_about_the_goal(&error) => {
                outcome.skipped.push(SkippedGoal { goal_id, refusal: error })
            }
            Err(error) => return Err(error.about(goal_id).with_outcome(outcome)),
        }
    }
    Ok(outcome)
}

/// Whether a gate has refused this one goal. Any other error would stop every goal in the same way.
fn is_about_the_goal(error: &Error) -> bool {
    error.code().exit() == Code::SameBrief.exit()
        && !matches!(error.code(), Code::ActorRequired | Code::UnknownActor)
}

pub fn requeue(tx: &mut GoalTransaction, brief_file: Option<&Path>, reason: Option<String>) -> Result<()> {
    let new_brief = match brief_file {
        Some(file) => read_if_different(tx, file)?,
        None => None,
    };
    let is_ready = tx.goal().status == Status::Ready;
    if is_ready && new_brief.is_none() {
        return Ok(());
    }
    let project_has_changed = failure::project_has_changed(tx.context, tx.goal())?;
    tx.require(Step::RecordReady { new_brief: new_brief.as_ref().map(Digest::of), project_has_changed })?;
    if let Some(brief) = new_brief {
        let spec = respecified(&tx.goal().spec, Brief::parse(&brief))?;
        new_goal::record_respecified(&mut tx.package, &tx.author, spec, &brief, "a new brief")?;
    }
    if !is_ready {
        tx.record(Event::Requeued { reason })?;
    }
    Ok(())
}

/// The brief in `file`, unless it differs from the goal's only in white space.
fn read_if_different(tx: &GoalTransaction, file: &Path) -> Result<Option<String>> {
    let new = input::read_brief(tx.context, file)?;
    let old = disk::read_regular(&tx.package.path(files::BRIEF))?.unwrap_or_default();
    let is_same = new.split_whitespace().eq(String::from_utf8_lossy(&old).split_whitespace());
    Ok(if is_same { None } else { Some(new) })
}

/// `spec` under a new brief, whose headers may not change the goal's place in the run.
fn respecified(spec: &Spec, declared: Brief) -> Result<Spec> {
    let hint = "A new brief keeps the goal's dependencies and UI role. To change those, import the plan again if the goal has never started, or else create a new goal.";
    let refuse = |cause: String| Err(Error::new(Code::BadInput, cause, hint));
    if let Some((header, cause)) = declared.faults.first() {
        return refuse(format!("{header}: {cause}"));
    }
    let known: HashSet<_> = spec.after.iter().collect();
    if let Some(added) = declared.after.iter().find(|id| !known.contains(id)) {
        return refuse(format!("the brief adds the dependency {added}"));
    }
    if declared.ui.role.is_some() && declared.ui.resolve().ok().as_ref() != Some(&spec.ui) {
        return refuse("the brief changes the UI delivery headers".to_owned());
    }
    Ok(Spec { title: declared.title, holds: declared.holds, ..spec.clone() })
}
