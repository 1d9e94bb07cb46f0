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

pub use crate::workflow::survey::{GoalStatus, NextStep, RunStatus, Standing};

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

/// What `status` found.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Overview {
    /// No run was named.
    Runs {
        /// Every run.
        runs: Vec<RunSummary>,
    },
    /// One run.
    Run(RunStatus),
}

/// One line about a run.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    /// The run.
    pub run_id: RunId,
    /// Whether it is complete, by its seal.
    pub complete: bool,
    /// How many of its goals have each status.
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
