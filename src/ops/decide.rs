//! `decide`: overrules the review of a goal, on the record.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, held::GoalTransaction, input::reason};
use crate::{
    Code, Error, Result,
    model::{
        event::{Event, Spec},
        gates::{Attempt, Step},
        goal::Status,
        ids::GoalId,
        round::{Finding, FindingState},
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

/// A goal after a decision.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Decided {
    /// The goal.
    pub goal_id: GoalId,
    /// Where it stands.
    pub status: Status,
    /// How many more rounds may fail, if there is a limit.
    pub rounds_left: Option<usize>,
    /// The findings that are still open.
    pub findings: Vec<Finding>,
    /// The commands of the project's suite that no longer run for it.
    pub set_aside: Vec<String>,
}

impl Operation for Decide {
    type Outcome = Decided;

    fn run(self, context: &Context) -> Result<Decided> {
        let overrules = self.rounds.is_some() || !self.waive.is_empty() || self.accept;
        if !overrules && self.verify.is_empty() {
            return Err(Error::usage(
                "there is nothing to decide",
                "Pass --rounds N, --waive ID, --accept or --verify CMD.",
            ));
        }
        let (reason, mut held) = (reason(self.reason, "a decision")?, context.hold(&self.who)?);
        if overrules {
            held.pass(Step::Decide, Attempt::default())?;
        }
        let (goal, waived) =
            (held.goal(), self.waive.iter().map(|id| id.trim().to_uppercase()).collect::<Vec<_>>());
        let waivable = |id: &String| {
            goal.findings.iter().any(|finding| finding.id == *id && finding.state != FindingState::Closed)
        };
        if let Some(unknown) = waived.iter().find(|id| !waivable(id)) {
            return Err(Error::usage(
                format!("{} has no open finding {unknown}", goal.id),
                format!("`{}` lists them.", goal.command("status")),
            ));
        }
        if self.accept
            && !goal.tree_has_failed()
            && goal.rounds.last().is_some_and(|round| round.verdicts.is_empty())
        {
            return Err(Error::new(
                Code::VerdictRequired,
                "the latest round has no verdict to overrule",
                "Have it reviewed first.",
            ));
        }
        if !self.verify.is_empty() {
            held.replace_verification(self.verify, &reason)?;
        }
        let event = Event::Decided {
            rounds: self.rounds.map(|rounds| rounds.get()),
            waived,
            accepted: self.accept,
            reason,
        };
        // A retry must not grant the rounds twice.
        if overrules && held.package.entries.last().is_none_or(|last| last.event != event) {
            held.record(event)?;
        }
        held.save()?;
        let goal = held.goal();
        Ok(Decided {
            goal_id: goal.id.clone(),
            status: goal.status,
            rounds_left: goal.rounds_left(),
            findings: goal.open_findings().cloned().collect(),
            set_aside: goal.spec.waived_verify.clone(),
        })
    }
}

impl GoalTransaction<'_> {
    fn replace_verification(&mut self, verify: Vec<String>, reason: &str) -> Result<()> {
        if verify.iter().any(|command| command.trim().is_empty()) {
            return Err(Error::usage("a verification command is empty", "Give --verify a command to run."));
        }
        self.pass(Step::ReplaceTests, Attempt::default())?;
        let goal = self.goal();
        // The suite stays in force, except for a command of it that is failing and that this decision does not repeat.
        let run_tests = self.context.store().open(&goal.run)?.state()?.tests;
        let is_failing = |command: &String| {
            let for_goal = goal.results().map(|(_, result)| result).rfind(|result| result.is_of(command));
            let for_run = run_tests.iter().flat_map(|run| &run.results).rfind(|result| result.is_of(command));
            for_goal.into_iter().chain(for_run).any(|result| !result.passed)
        };
        let mut waived = goal.suite(&self.context.config()?.verify);
        waived.retain(|command| is_failing(command) && !verify.contains(command));
        if verify == goal.spec.verify && waived.is_empty() {
            return Ok(());
        }
        let instead = if waived.is_empty() {
            String::new()
        } else {
            format!(", and not by the suite's `{}`", waived.join("`, `"))
        };
        let waived_verify = [goal.spec.waived_verify.clone(), waived].concat();
        let reason = format!("verified by `{}` from now on{instead}: {reason}", verify.join("`, `"));
        self.record(Event::Respecified {
            spec: Box::new(Spec { verify, waived_verify, ..self.goal().spec.clone() }),
            reason,
        })
    }
}
