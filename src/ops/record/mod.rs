//! `record`: changes a goal's status.

mod requeue;
mod verified;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Code, Error, Result,
    formats::commands::command_for,
    model::{
        event::{Event, Halt},
        gates::Step,
        goal::Status,
        ids::{Actor, Confidence, GoalId, Invocation},
        ui::Backend,
    },
    workflow::{
        failure,
        input::{non_blank, require_reason},
        starting,
        transaction::{self, GoalTransaction},
        verdicts,
    },
};

pub use self::requeue::{Requeued, SkippedGoal};

/// Change a goal's status, or with --status ready and no --goal, requeue all that can be
#[derive(Debug, Clone, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Record {
    /// The new status
    #[arg(long, ignore_case = true)]
    pub status: Status,
    /// What goes on the record with it.
    #[command(flatten)]
    #[serde(flatten)]
    pub details: Details,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// What goes on the record with a status.
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Details {
    /// Verified: how it was tested. Needed where the goal has no verification commands
    #[arg(long, value_name = "TEXT")]
    pub verification: Option<String>,
    /// Why. Needed for blocked and failed
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// Blocked or failed: who can do something about it
    #[arg(long, value_name = "NAME")]
    pub owner: Option<Actor>,
    /// Blocked or failed: the action that would unblock it
    #[arg(long, value_name = "TEXT")]
    pub next: Option<String>,
    /// Ready: a new brief. Needed if the work has failed and nothing else has changed
    #[arg(long, value_name = "FILE")]
    pub brief: Option<PathBuf>,
    /// Verified: the reviewer's agent run, if verdictPath is taken in now
    #[arg(long, value_name = "SOURCE:ID")]
    pub invocation: Option<Invocation>,
    /// Verified: the reviewer's confidence, if verdictPath is taken in now and does not say
    #[arg(long, value_name = "0..10")]
    pub confidence: Option<Confidence>,
    /// Verified: a file to copy into the round; may be repeated
    #[arg(long, value_name = "KIND=PATH")]
    pub evidence: Vec<String>,
    /// Verified: what the evidence was gathered against
    #[arg(long, ignore_case = true)]
    pub backend: Option<Backend>,
    /// Verified: where a hardening goal's final verification is recorded; may be repeated
    #[arg(long = "final-ref", value_name = "REF")]
    pub final_refs: Vec<String>,
    /// Verified: who accepts a hardening goal for the business
    #[arg(long, value_name = "NAME")]
    pub business_owner: Option<String>,
}

/// The answer of `record`, which has one of two shapes.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum RecordOutcome {
    /// One goal was named.
    Goal(Recorded),
    /// A whole run was requeued.
    Run(Requeued),
}

/// A goal's status after `record`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Recorded {
    /// The run's ledger, which summarises all of its goals.
    pub ledger_path: PathBuf,
    /// The goal whose status was recorded.
    pub goal_id: GoalId,
    /// The status that the goal has now.
    pub status: Status,
    /// Whether the goal is verified without a verdict, which a policy with `maxRounds` 0 allows.
    pub unreviewed: bool,
}

impl Operation for Record {
    type Outcome = RecordOutcome;

    fn run(self, context: &Context) -> Result<RecordOutcome> {
        if self.details.brief.is_some() && self.status != Status::Ready {
            return Err(Error::usage(
                "--brief goes with --status ready",
                "Requeue the goal to give it a new brief.",
            ));
        }
        let is_plain_requeue = self.status == Status::Ready && self.details.brief.is_none();
        if is_plain_requeue && self.who.goal_id_if_any(context)?.is_none() {
            let reason = non_blank(self.details.reason);
            return requeue::requeue_all(context, &self.who, reason).map(RecordOutcome::Run);
        }
        transaction::on_goal(context, &self.who, |tx| {
            change_status(tx, self.status, &self.details)?;
            tx.commit()?;
            let goal = tx.goal();
            Ok(RecordOutcome::Goal(Recorded {
                ledger_path: context.store().ledger_path(&goal.run),
                goal_id: goal.id.clone(),
                status: goal.status,
                unreviewed: goal.is_unreviewed(),
            }))
        })
    }
}

fn change_status(tx: &mut GoalTransaction, status: Status, details: &Details) -> Result<()> {
    let current = tx.goal().status;
    let reason = non_blank(details.reason.clone());
    let (step, event) = match status {
        Status::Ready => return requeue::requeue(tx, details.brief.as_deref(), reason),
        _ if status == current => return check_repeat(tx),
        Status::Verified => return verified::record_verified(tx, details),
        Status::InProgress if current == Status::Ready => return starting::start(tx, None),
        Status::InProgress => (Step::RecordInProgress, Event::Resumed { reason }),
        Status::Blocked => (Step::RecordBlockedOrFailed, Event::Blocked { halt: details.halt(status)? }),
        Status::Failed => {
            let project_state = Some(failure::project_state(tx.context, tx.goal())?);
            (
                Step::RecordBlockedOrFailed,
                Event::Failed { halt: Halt { project_state, ..details.halt(status)? } },
            )
        }
        Status::Cancelled => (Step::RecordCancelled, Event::Cancelled { reason }),
        Status::Implemented => {
            let hint = format!("Run `{}`.", command_for(tx.goal(), "review"));
            return Err(Error::new(
                Code::NotReviewed,
                "a goal becomes implemented when a round is frozen",
                hint,
            ));
        }
    };
    tx.require(step)?;
    tx.record(event)
}

/// A repeat changes nothing. But it must not answer "verified" while a form that cannot be read may be meant to fail the round.
fn check_repeat(tx: &GoalTransaction) -> Result<()> {
    if tx.goal().status == Status::Verified && tx.goal().landed.is_none() {
        verdicts::waiting_form(&tx.package)?;
    }
    Ok(())
}

impl Details {
    fn halt(&self, status: Status) -> Result<Halt> {
        let reason = require_reason(self.reason.clone(), &format!("--status {status}"))?;
        Ok(Halt { reason, owner: self.owner.clone(), next: non_blank(self.next.clone()), ..Halt::default() })
    }
}
