//! `verify`: runs a goal's verification commands on its frozen tree, or a whole run's on its combined work.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Context, Operation, Who,
    held::GoalTransaction,
    whole_run::{self, Repeat},
};
use crate::{
    Code, Detail, Error, Result,
    model::{
        event::Event,
        gates::{Attempt, Step},
        goal::Status,
        ids::{GoalId, ObjectId, RunId},
        round::{TestResult, TestRun},
        text::joined,
    },
    scan::Keep,
};

/// Run a goal's verification commands on its frozen tree, or without --goal the whole run's on its combined work
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Verify {
    /// First drop the caches and the output of setup that earlier verifications left
    #[arg(long)]
    pub clean: bool,
    /// The run, and the goal if it is one.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// How the verification commands went. If one failed, this stands beside the error.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verified {
    /// The goal, unless the whole run was verified.
    pub goal_id: Option<GoalId>,
    /// Whether all passed.
    pub passed: bool,
    /// The tree that they ran on.
    pub tree: ObjectId,
    /// Each that ran.
    pub results: Vec<Logged>,
    /// The goals whose commands failed.
    pub failed_goals: Vec<GoalId>,
}

impl Verified {
    pub(crate) fn empty(goal_id: Option<GoalId>, tree: ObjectId) -> Self {
        Self { goal_id, passed: true, tree, results: Vec::new(), failed_goals: Vec::new() }
    }
}

/// One command's result.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Logged {
    /// How it went.
    #[serde(flatten)]
    pub result: TestResult,
    /// Its output.
    pub log_path: PathBuf,
}

impl Operation for Verify {
    type Outcome = Verified;

    fn run(self, context: &Context) -> Result<Verified> {
        let run = context.run_id(&self.who)?;
        if context.optional_goal(&self.who, &run).is_none() && context.in_place_goal(Some(&run))?.is_none() {
            return self.whole_run(context, &run);
        }
        let mut held = context.hold(&self.who)?;
        let commands = context.verification_of(held.goal())?;
        let edited = !self.clean && held.goal().workspace.is_some() && held.is_edited()?;
        held.pass(Step::Test, Attempt { commands: commands.clone(), edited, ..Attempt::default() })?;
        held.verify_round(commands, self.clean)
    }
}

impl Verify {
    fn whole_run(&self, context: &Context, run: &RunId) -> Result<Verified> {
        let author = context.author(&self.who)?;
        if !context.store().open(run)?.ledger()?.goals.values().any(|goal| goal.status == Status::Verified) {
            let hint = "Pass --goal ID to test one goal's frozen round.";
            return Err(Error::new(Code::NotVerified, format!("no goal of run {run} is verified"), hint));
        }
        whole_run::verify(context, &author, run, Repeat::All { clean: self.clean })?.ok_or_else(|| {
            let cause = format!("the verified goals of run {run} have no verification commands");
            Error::new(Code::VerificationRequired, cause, "Set `verify` in .agent/work-package.json.")
        })
    }
}

impl GoalTransaction<'_> {
    /// Whether the workspace differs from the latest round. What the guard refuses is an error.
    pub(crate) fn is_edited(&self) -> Result<bool> {
        let Some(round) = self.goal().current_round() else { return Ok(false) };
        Ok(!self.context.guard(self.goal(), Keep::Stamps, false)?.equals(&self.package, round)?)
    }

    /// Runs `commands` on the latest round, seals the result, and refuses if one failed.
    pub(crate) fn verify_round(&mut self, commands: Vec<String>, clean: bool) -> Result<Verified> {
        let commit = self.goal().rounds.last().expect("the gates want a round").frozen.commit;
        let run = self.test(commit, commands, clean)?;
        self.commit(Event::Tested { run: run.clone() })?;
        self.require_passed(run)
    }

    /// The outcome of a run, or the refusal if it failed.
    pub(crate) fn require_passed(&self, run: TestRun) -> Result<Verified> {
        let goal = self.goal();
        let logged =
            |result: &TestResult| Logged { log_path: self.package.path(&result.log), result: result.clone() };
        let mut outcome = Verified::empty(Some(goal.id.clone()), run.tree);
        outcome.results = run.results.iter().map(logged).collect();
        if run.passed() {
            return Ok(outcome);
        }
        outcome.passed = false;
        outcome.failed_goals.push(goal.id.clone());
        let failed = outcome.results.iter().filter(|logged| !logged.result.passed);
        let hint = format!(
            "{}Read {}. Then fix the work and freeze a new round, or run `{}` to try again. A wrong command is replaced by `decide --verify CMD`.",
            run.advice(),
            joined(failed.map(|logged| logged.log_path.display()), " and "),
            goal.command("verify")
        );
        let error = Error::new(Code::VerificationFailed, run.failure(), hint);
        Err(error.with_detail(Detail::IgnoredPaths(run.ignored_paths)).with_outcome(outcome))
    }
}
