//! `record`: changes a goal's status.

mod requeue;
mod verified;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Context, Operation, Who,
    held::GoalTransaction,
    input::{non_blank, reason},
};
use crate::{
    Code, Error, Result,
    model::{
        event::{Event, Halt},
        files,
        gates::{Attempt, Step},
        goal::Status,
        ids::{Actor, Confidence, GoalId, Invocation},
        ui::Backend,
    },
    os::disk,
};

/// Change a goal's status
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
    /// Ready: a new brief. Needed after failed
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

/// A goal's status.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Recorded {
    /// The run's summary.
    pub ledger_path: PathBuf,
    /// The goal.
    pub goal_id: GoalId,
    /// Where it stands.
    pub status: Status,
    /// Whether it is verified with no verdict, as `maxRounds` 0 allows.
    pub unreviewed: bool,
}

impl Operation for Record {
    type Outcome = Recorded;

    fn run(self, context: &Context) -> Result<Recorded> {
        let Self { status, details, who } = self;
        if details.brief.is_some() && status != Status::Ready {
            return Err(Error::usage(
                "--brief goes with --status ready",
                "Requeue the goal to give it a new brief.",
            ));
        }
        let mut held = context.hold(&who)?;
        let (before, reason) = (held.goal().status, non_blank(details.reason.clone()));
        match status {
            Status::Ready => held.requeue(details.brief.as_deref(), reason)?,
            // A repeat changes nothing, but must not say "verified" past a form that cannot be read.
            Status::Verified if before == status && held.goal().landed.is_none() => {
                drop(held.package.waiting_form()?)
            }
            _ if status == before => {}
            Status::InProgress if before == Status::Ready => held.start(None)?,
            Status::InProgress => held.take(Step::Resume, Event::Resumed { reason })?,
            Status::Implemented => {
                let hint = format!("Run `{}`.", held.goal().command("review"));
                return Err(Error::new(
                    Code::NotReviewed,
                    "a goal becomes implemented when a round is frozen",
                    hint,
                ));
            }
            Status::Verified => held.mark_verified(details)?,
            Status::Blocked => held.take(Step::Halt, Event::Blocked { halt: details.halt(status)? })?,
            Status::Failed => held.take(Step::Halt, Event::Failed { halt: details.halt(status)? })?,
            Status::Cancelled => held.take(Step::Cancel, Event::Cancelled { reason })?,
        }
        held.save()?;
        let goal = held.goal();
        Ok(Recorded {
            ledger_path: disk::parent(&held.package.dir).join(files::LEDGER),
            goal_id: goal.id.clone(),
            status: goal.status,
            unreviewed: goal.is_unreviewed(),
        })
    }
}

impl Details {
    fn halt(self, status: Status) -> Result<Halt> {
        let reason = reason(self.reason, &format!("--status {status}"))?;
        Ok(Halt { reason, owner: self.owner, next: non_blank(self.next), in_review: false })
    }
}

impl GoalTransaction<'_> {
    /// Takes a step that needs nothing but open gates.
    fn take(&mut self, step: Step, event: Event) -> Result<()> {
        self.pass(step, Attempt::default())?;
        self.record(event)
    }
}
