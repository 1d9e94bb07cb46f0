//! `verdict`: takes in a reviewer's verdict on the latest round.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Code, Error, Result,
    formats::verdict::{GivenFinding, VerdictFile},
    model::{
        gates::Step,
        goal::{Goal, Status},
        ids::{Actor, Confidence, GoalId, Invocation},
        limits,
        round::{Finding, Receipt},
        verdict::Grade,
    },
    workflow::{
        input,
        transaction::{self, GoalTransaction},
        verdicts::{self, ReadVerdict},
    },
};

/// Take in the verdict on the latest round, from its verdictPath unless told otherwise
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct GiveVerdict {
    /// Read the verdict from this file, which holds JSON or the Markdown form
    #[arg(long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Whether the work does what the brief asks, and no more
    #[arg(long, ignore_case = true)]
    pub spec: Option<Grade>,
    /// Whether the work is well made
    #[arg(long, ignore_case = true)]
    pub quality: Option<Grade>,
    /// With --spec and --quality, a finding such as "BLOCKER src/a.rs:4-9 It panics."; may be repeated
    #[arg(long = "finding", value_name = "TEXT")]
    pub findings: Vec<GivenFinding>,
    /// With --spec and --quality, anything else for the worker to read
    #[arg(long, value_name = "TEXT")]
    pub notes: Option<String>,
    /// The name that the verdict bears, whatever it calls its reviewer. `drive` names its own reviewers.
    #[arg(skip)]
    #[serde(skip)]
    pub reviewer: Option<Actor>,
    /// Refuse unless this is the latest round
    #[arg(long, value_name = "N")]
    pub round: Option<usize>,
    /// The host's id for the agent run that reviewed
    #[arg(long, value_name = "SOURCE:ID")]
    pub invocation: Option<Invocation>,
    /// How sure the reviewer is, where the verdict does not say
    #[arg(long, value_name = "0..10")]
    pub confidence: Option<Confidence>,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// A verdict that was recorded, and its effect on the goal.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct VerdictTaken {
    /// The goal that was reviewed.
    pub goal_id: GoalId,
    /// The goal's status after the verdict.
    pub status: Status,
    /// The number of the round that the verdict is on, counted from 1.
    pub round: usize,
    /// The reviewer's name, if the verdict has one.
    pub reviewer: Option<Actor>,
    /// The grade for whether the work does what the brief asks.
    pub spec: Grade,
    /// The grade for whether the work is well made.
    pub quality: Grade,
    /// Whether the verdict passes the round: both grades pass, and no finding blocks it.
    pub passed: bool,
    /// The result in words, with the reasons if the round failed.
    pub outcome: String,
    /// The findings that are still open, from this round and from earlier ones.
    pub findings: Vec<Finding>,
    /// How many more rounds may fail review, or `None` if there is no limit.
    pub rounds_left: Option<usize>,
}

impl Operation for GiveVerdict {
    type Outcome = VerdictTaken;

    fn run(self, context: &Context) -> Result<VerdictTaken> {
        transaction::on_goal(context, &self.who, |tx| {
            verdicts::require_latest_round(tx.goal(), self.round)?;
            let mut verdict = self.read(tx)?;
            if self.reviewer.is_some() {
                verdict.submission.verdict.reviewer = self.reviewer.clone();
            }
            // The form may hold another reviewer's verdict. If that fails the round, this one must not bury it.
            if let Ok(Some(form)) = verdicts::waiting_form(&tx.package)
                && form.digest != verdict.digest
            {
                verdicts::commit_if_failing(tx, form)?;
            }
            verdicts::record(
                tx,
                verdict,
                Receipt { invocation: self.invocation.clone(), confidence: self.confidence },
            )?;
            tx.commit()?;
            Ok(VerdictTaken::of(tx.goal()))
        })
    }
}

impl GiveVerdict {
    /// Reads the verdict from the file, from the flags, or if neither is given, from the round's form.
    fn read(&self, tx: &mut GoalTransaction) -> Result<ReadVerdict> {
        let has_details = !self.findings.is_empty() || self.notes.is_some();
        match (&self.file, self.spec, self.quality) {
            (Some(file), None, None) if !has_details => {
                let bytes = input::read(tx.context, file, limits::VERDICT)?;
                ReadVerdict::parse(&bytes, tx.goal()).map_err(|error| error.about(file.display()))
            }
            (None, Some(spec), Some(quality)) => self.read_flags(spec, quality),
            (None, None, None) if !has_details => read_form(tx),
            _ => Err(Error::usage(
                "a verdict comes from a file, or from both --spec and --quality",
                "Pass one or the other.",
            )),
        }
    }

    fn read_flags(&self, spec: Grade, quality: Grade) -> Result<ReadVerdict> {
        let as_file = VerdictFile {
            schema: None,
            round: None,
            reviewer: None,
            spec,
            quality,
            confidence: None,
            findings: Some(self.findings.clone()),
            notes: self.notes.clone(),
        };
        let submission = as_file.submission()?;
        limits::VERDICT.check(submission.text.len())?;
        Ok(ReadVerdict::typed(submission))
    }
}

fn read_form(tx: &mut GoalTransaction) -> Result<ReadVerdict> {
    if let Some(verdict) = verdicts::filled_form(&tx.package)? {
        return Ok(verdict);
    }
    if tx.goal().rounds.is_empty() {
        // With no round there is no form, and the gates say what to do first.
        tx.require(Step::Verdict { reviewer: None, invocation: None, passing: false })?;
    }
    let message = format!("{} is not filled in", verdicts::form_path(&tx.package).display());
    Err(Error::new(
        Code::VerdictRequired,
        message,
        "Have the reviewer fill it in, or pass --spec and --quality.",
    ))
}

impl VerdictTaken {
    fn of(goal: &Goal) -> Self {
        let judged = goal
            .rounds
            .last()
            .and_then(|round| round.verdicts.last())
            .expect("the round has just been judged");
        Self {
            goal_id: goal.id.clone(),
            status: goal.status,
            round: goal.rounds.len(),
            reviewer: judged.verdict.reviewer.clone(),
            spec: judged.verdict.spec,
            quality: judged.verdict.quality,
            passed: judged.passing,
            outcome: judged.verdict.outcome(&goal.spec.policy.blocking),
            findings: goal.open_findings().cloned().collect(),
            rounds_left: goal.rounds_left(),
        }
    }
}
