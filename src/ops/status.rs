//! `status`: where every goal stands, and what to do next.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Code, Error, Result,
    model::{ids::RunId, text::some_of},
    store::Run,
    workflow::{survey::Survey, whole_run},
};

pub use crate::workflow::{
    comments::PostedComment,
    survey::{GoalStatus, NextStep, RunStatus, Standing},
};

/// Show the runs, or a run's goals with the next step of each
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ShowStatus {
    /// Exit 4 unless every goal is verified or cancelled, at least one is verified, and their combined work has passed verification
    #[arg(long)]
    pub require_complete: bool,
    /// The run, and the goal if it is one.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// The answer of `status`, which has one of two shapes.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "a call makes only one")]
pub enum Overview {
    /// A list of the runs. This is the answer if no run was named.
    Runs {
        /// A summary of each run in the repository.
        runs: Vec<RunSummary>,
    },
    /// The details of the run that was named, and of its goals.
    Run(RunStatus),
}

/// One entry in the list of runs.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunSummary {
    /// The id to pass to `--run` for the details.
    pub run_id: RunId,
    /// Whether the run is complete. This is judged from the seal alone, without checking the files on disk.
    pub complete: bool,
    /// The number of goals with each status. A status that no goal has is left out.
    #[schemars(with = "std::collections::BTreeMap<String, usize>")]
    pub counts: IndexMap<String, usize>,
}

impl Operation for ShowStatus {
    type Outcome = Overview;

    fn run(self, context: &Context) -> Result<Overview> {
        let store = context.store();
        let wants_one_run =
            self.who.named_run(context).is_some() || self.who.goal.is_some() || self.require_complete;
        if !wants_one_run {
            let runs =
                store.runs()?.iter().map(|id| summarise(context, &store.open(id)?)).collect::<Result<_>>()?;
            return Ok(Overview::Runs { runs });
        }
        let run = self.who.run_id(context)?;
        let only = if self.require_complete { None } else { self.who.goal_to_show(context, &run) };
        let status = Survey::of(context, &store.open(&run)?, only.as_ref())?.status()?;
        if self.require_complete && !status.complete {
            return Err(incomplete(status));
        }
        Ok(Overview::Run(status))
    }
}

fn incomplete(status: RunStatus) -> Error {
    let run = &status.run_id;
    let message = format!("run {run} is not complete: {}", some_of(&status.incomplete));
    let hint = match &status.next {
        Some(next) => format!("Run `{next}`, which tests the goals together."),
        None => format!("`work-package status --run {run}` shows the next step of each goal."),
    };
    Error::new(Code::Incomplete, message, hint).with_outcome(status)
}

fn summarise(context: &Context, run: &Run) -> Result<RunSummary> {
    let ledger = run.ledger()?;
    let mut counts = IndexMap::new();
    for goal in ledger.goals.values() {
        *counts.entry(goal.status.to_string()).or_default() += 1;
    }
    let complete = run.state()?.incomplete(&ledger, |_| false).is_empty()
        && whole_run::why_unverified(context, run)?.is_empty();
    Ok(RunSummary { run_id: run.id.clone(), complete, counts })
}
