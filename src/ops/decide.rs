//! `decide`: overrules the review of a goal, on the record.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Code, Error, Result,
    formats::commands::command_for,
    model::{
        event::Event,
        gates::Step,
        goal::{Goal, Status},
        ids::GoalId,
        round::{Finding, FindingState, TestResult},
    },
    verification::suite,
    workflow::{
        input::require_reason,
        transaction::{self, GoalTransaction},
    },
};

/// Grant more rounds, waive findings, accept a round, or correct its tests
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Decide {
    /// Let this many more rounds fail
    #[arg(long, value_name = "N")]
    pub rounds: Option<std::num::NonZeroU32>,
    /// Set a finding aside; may be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub waive: Vec<String>,
    /// Accept the latest round whatever its verdict. Its verification must still pass
    #[arg(long)]
    pub accept: bool,
    /// A verification command, in place of the goal's own and of any that fail in the suite; may be repeated
    #[arg(long, value_name = "CMD")]
    pub verify: Vec<String>,
    /// Why
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// The state of a goal after a decision was recorded.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Decided {
    /// The goal that the decision is about.
    pub goal_id: GoalId,
    /// The goal's status after the decision.
    pub status: Status,
    /// How many more rounds may fail review, or `None` if there is no limit.
    pub rounds_left: Option<usize>,
    /// The findings that are neither closed nor waived.
    pub findings: Vec<Finding>,
    /// The commands of the project's suite that no longer run for this goal, because a decision replaced them.
    pub set_aside: Vec<String>,
}

impl Operation for Decide {
    type Outcome = Decided;

    fn run(self, context: &Context) -> Result<Decided> {
        if !self.overrules_review() && self.verify.is_empty() {
            return Err(Error::usage(
                "there is nothing to decide",
                "Pass --rounds N, --waive ID, --accept or --verify CMD.",
            ));
        }
        let reason = require_reason(self.reason.clone(), "a decision")?;
        transaction::on_goal(context, &self.who, |tx| decide(tx, &self, &reason))
    }
}

impl Decide {
    fn overrules_review(&self) -> bool {
        self.rounds.is_some() || !self.waive.is_empty() || self.accept
    }
}

fn decide(tx: &mut GoalTransaction, request: &Decide, reason: &str) -> Result<Decided> {
    if request.overrules_review() {
        tx.require(Step::Decide)?;
    }
    let waived = findings_to_waive(tx.goal(), &request.waive)?;
    if request.accept {
        require_verdict_to_overrule(tx.goal())?;
    }
    if !request.verify.is_empty() {
        replace_commands(tx, &request.verify, reason)?;
    }
    let rounds = request.rounds.map(|rounds| rounds.get());
    let event = Event::Decided { rounds, waived, accepted: request.accept, reason: reason.to_owned() };
    // A script that retries must not grant the rounds twice.
    let is_repeat = tx.package.entries.last().is_some_and(|last| last.event == event);
    if request.overrules_review() && !is_repeat {
        tx.record(event)?;
    }
    tx.commit()?;

    let goal = tx.goal();
    Ok(Decided {
        goal_id: goal.id.clone(),
        status: goal.status,
        rounds_left: goal.rounds_left(),
        findings: goal.open_findings().cloned().collect(),
        set_aside: goal.spec.waived_verify.clone(),
    })
}

/// The ids as the journal has them. A finding that is waived already may be named again.
fn findings_to_waive(goal: &Goal, typed: &[String]) -> Result<Vec<String>> {
    let ids: Vec<_> = typed.iter().map(|id| id.trim().to_uppercase()).collect();
    for id in &ids {
        if !goal.findings.iter().any(|finding| finding.id == *id && finding.state != FindingState::Closed) {
            let hint = format!("`{}` lists them.", command_for(goal, "status"));
            return Err(Error::usage(format!("{} has no open finding {id}", goal.id), hint));
        }
    }
    Ok(ids)
}

fn require_verdict_to_overrule(goal: &Goal) -> Result<()> {
    if !goal.tree_has_failed() && goal.rounds.last().is_some_and(|round| round.verdicts.is_empty()) {
        return Err(Error::new(
            Code::VerdictRequired,
            "the latest round has no verdict to overrule",
            "Have it reviewed first.",
        ));
    }
    Ok(())
}

/// Makes `commands` the goal's own. The suite stays in force, except for the commands in it that are
/// failing and that `commands` does not repeat.
fn replace_commands(tx: &mut GoalTransaction, commands: &[String], reason: &str) -> Result<()> {
    if commands.iter().any(|command| command.trim().is_empty()) {
        return Err(Error::usage("a verification command is empty", "Give --verify a command to run."));
    }
    tx.require(Step::ReplaceCommands)?;
    let goal = tx.goal();
    let mut waived = failing_in_suite(tx.context, goal)?;
    waived.retain(|command| !commands.contains(command));
    if commands == goal.spec.verify && waived.is_empty() {
        return Ok(());
    }
    let instead = if waived.is_empty() {
        String::new()
    } else {
        format!(", and not by the suite's `{}`", waived.join("`, `"))
    };
    let reason = format!("verified by `{}` from now on{instead}: {reason}", commands.join("`, `"));
    let mut spec = goal.spec.clone();
    spec.verify = commands.to_vec();
    spec.waived_verify.extend(waived);
    tx.record(Event::Respecified { spec: Box::new(spec), reason })
}

/// The commands of the suite that failed when they last ran for this goal, or for its whole run.
fn failing_in_suite(context: &Context, goal: &Goal) -> Result<Vec<String>> {
    let whole_run_tests = context.store().open(&goal.run)?.state()?.tests;
    let is_failing = |command: &String| {
        let is_its_result = |result: &&TestResult| suite::is_result_of(result, command);
        let for_goal = goal.results().map(|(_, result)| result).rfind(is_its_result);
        let for_run = whole_run_tests.iter().flat_map(|run| &run.results).rfind(is_its_result);
        for_goal.into_iter().chain(for_run).any(|result| !result.passed)
    };
    Ok(suite::suite_of(goal, &context.config()?.verify).into_iter().filter(is_failing).collect())
}
