//! `status`: where every goal stands, and what to do next.

mod standing;
mod survey;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, whole_run};
use crate::{
    Code, Error, Result,
    model::{
        goal,
        ids::RunId,
        plan::{self, Task},
        run::RunState,
        text::some_of,
    },
    store::Run,
};

pub use self::standing::{GoalStatus, Standing};
pub(crate) use self::survey::Survey;

/// Show the runs, or a run's goals with the next step of each
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Status {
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

/// A run's goals.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunStatus {
    /// The run.
    pub run_id: RunId,
    /// Whether every goal is verified or cancelled, one is verified, none stands on reworked work, no
    /// fix-now item is open, and the combined work has passed verification.
    pub complete: bool,
    /// Why it is not.
    pub incomplete: Vec<String>,
    /// The command that verifies the whole run, once nothing else keeps it from being complete.
    pub next: Option<String>,
    /// Its goals, by wave.
    pub goals: Vec<GoalStatus>,
    /// Its contracts and acceptance items.
    #[serde(flatten)]
    pub state: RunState,
}

impl Operation for Status {
    type Outcome = Overview;

    fn run(self, context: &Context) -> Result<Overview> {
        let store = context.store();
        if context.optional_run(&self.who).is_none() && !self.require_complete && self.who.goal.is_none() {
            let runs =
                store.runs()?.iter().map(|id| summarise(context, &store.open(id)?)).collect::<Result<_>>()?;
            return Ok(Overview::Runs { runs });
        }
        let run = context.run_id(&self.who)?;
        let only = context.goal_in_view(&self.who, &run).filter(|_| !self.require_complete);
        let status = context.survey(&store.open(&run)?, only.as_ref())?.status(context)?;
        if self.require_complete && !status.complete {
            let message = format!("run {run} is not complete: {}", some_of(&status.incomplete));
            let hint = match &status.next {
                Some(next) => format!("Run `{next}`, which tests the goals together."),
                None => format!("`work-package status --run {run}` shows the next step of each goal."),
            };
            return Err(Error::new(Code::Incomplete, message, hint).with_outcome(status));
        }
        Ok(Overview::Run(status))
    }
}

fn summarise(context: &Context, run: &Run) -> Result<RunSummary> {
    let (ledger, mut counts) = (run.ledger()?, IndexMap::new());
    for goal in ledger.goals.values() {
        *counts.entry(goal.status.to_string()).or_default() += 1;
    }
    Ok(RunSummary {
        run_id: run.id.clone(),
        complete: run.state()?.incomplete(&ledger, |_| false).is_empty()
            && whole_run::unverified(context, run)?.is_empty(),
        counts,
    })
}

impl Survey<'_> {
    /// Where each surveyed goal stands, by wave.
    pub fn status(&mut self, context: &Context) -> Result<RunStatus> {
        let mut goals: Vec<_> =
            (0..self.packages.len()).map(|at| self.standing(context, at)).collect::<Result<_>>()?;
        if self.whole {
            let tasks: Vec<_> = self.packages.iter().map(|(package, _)| Task::of(&package.goal)).collect();
            for (goal, placement) in goals.iter_mut().zip(plan::schedule(&tasks).unwrap_or_default()) {
                goal.wave = Some(placement.wave);
            }
            goals.sort_by_key(|goal| goal.wave);
        }
        let mut incomplete =
            self.board.state.incomplete(&self.board.ledger, |id| self.board.landed.contains(id));
        for fault in self.damage.iter().chain(goals.iter().flat_map(|goal| &goal.damage)) {
            context.progress().warn(&format!("{fault}; see `work-package doctor`"));
            incomplete.push(fault.clone());
        }
        for (package, _) in self.packages.iter().filter(|(package, _)| package.goal.landed.is_none()) {
            let goal = &package.goal;
            let stops_landing =
                || package.waiting_form().map_or(true, |form| form.is_some_and(|form| form.fails(goal)));
            if goal.status == goal::Status::Verified && stops_landing() {
                incomplete.push(format!(
                    "{} has a verdict form that does not pass; run `{}`",
                    goal.id,
                    goal.command("verdict")
                ));
            }
        }
        let run_id = self.board.ledger.run_id.clone();
        let mut next = None;
        if incomplete.is_empty() {
            incomplete = whole_run::unverified(context, &context.store().open(&run_id)?)?;
            next = (!incomplete.is_empty()).then(|| format!("work-package verify --run {run_id}"));
        }
        Ok(RunStatus {
            run_id,
            next,
            complete: incomplete.is_empty(),
            incomplete,
            goals,
            state: self.board.state.clone(),
        })
    }
}
