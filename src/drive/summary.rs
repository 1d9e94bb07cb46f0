//! The summary that `drive` returns: whether the run is complete, and how far each goal got.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use serde::Serialize;

use super::DriveConfig;
use crate::{
    Code, Error, Result,
    model::{
        goal::{Goal, Status},
        ids::{GoalId, ObjectId, RunId},
        text::{joined, some_of},
    },
    ops::{
        Context,
        status::{GoalStatus, Standing},
    },
    workflow::survey::Survey,
};

/// The state of a run after `drive` has ended.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Driven {
    /// The run that was driven.
    pub run_id: RunId,
    /// Whether the run is complete. With `--land`, its work must also be on the target.
    pub complete: bool,
    /// The reasons why the run is not complete.
    pub incomplete: Vec<String>,
    /// What to do next, if the verification of the whole run has failed.
    pub next: Option<String>,
    /// The number of the signal that interrupted `drive`, if one did.
    pub signal: Option<i32>,
    /// The ids of the run's goals, grouped by wave.
    pub waves: Vec<Vec<GoalId>>,
    /// How far each goal got, in the order of `waves`.
    pub goals: Vec<DrivenGoal>,
}

/// The state of one goal after `drive` has ended.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DrivenGoal {
    /// The goal's id within the run.
    pub goal_id: GoalId,
    /// The goal's wave, counted from 1.
    pub wave: usize,
    /// The goal's status, as the command `status` shows it.
    pub status: Standing,
    /// The number of the goal's latest round, or 0 if none has been frozen.
    pub round: usize,
    /// The commit that brought the goal's work to its target, if it has landed.
    pub landed_commit: Option<ObjectId>,
    /// Whether the goal is verified although no verification command has run for it.
    pub untested: bool,
    /// Whether the goal is verified although it has no verdict.
    pub unreviewed: bool,
    /// Why the goal did not get further.
    pub reason: Option<String>,
    /// The command or advice that would move the goal forward.
    pub next: Option<String>,
    /// The directory of the goal's package, which holds the agents' logs.
    pub package_dir: PathBuf,
}

impl Driven {
    /// `goal_errors` has the error that stopped each goal, and `whole_run_error` the one that the
    /// verification of the whole run ended in.
    pub(super) fn of(
        context: &Context,
        config: &DriveConfig,
        goal_errors: &HashMap<GoalId, Error>,
        whole_run_error: Option<Error>,
    ) -> Result<Self> {
        let mut survey = Survey::of(context, &context.store().open(&config.run)?, None)?;
        let status = survey.status()?;

        let mut incomplete = status.incomplete;
        if let Some(error) = &whole_run_error
            && !incomplete.iter().any(|reason| reason == error.message())
        {
            incomplete.push(error.to_string());
        }
        if config.request.land {
            let unlanded = unlanded_goals(&survey);
            if !unlanded.is_empty() {
                incomplete.push(format!("not landed: {}", some_of(&unlanded)));
            }
        }

        let untested = untested_goals(&survey);
        let mut goals = Vec::new();
        for goal in status.goals {
            let error = goal_errors.get(&goal.goal_id);
            goals.push(DrivenGoal::of(goal, &untested, error));
        }
        Ok(Self {
            run_id: config.run.clone(),
            complete: incomplete.is_empty(),
            incomplete,
            next: whole_run_error.map(|error| error.hint().to_owned()),
            signal: config.request.signals.first(),
            waves: ids_by_wave(&goals),
            goals,
        })
    }

    /// The error to report if the run is not complete. The error carries this summary as its outcome.
    pub fn refusal(&self) -> Option<Error> {
        if self.complete {
            return None;
        }
        let message = format!("run {} is not complete: {}", self.run_id, self.incomplete.join("; "));
        let hint = if self.signal.is_some() {
            "It was interrupted. The same command goes on from here."
        } else if let Some(next) = &self.next {
            next
        } else {
            "Settle what holds each goal up, then repeat the command. It redoes no finished work."
        };
        Some(Error::new(Code::Incomplete, message, hint).with_outcome(self.clone()))
    }
}

impl DrivenGoal {
    /// `error` is the error that stopped `drive` from going on with this goal.
    fn of(goal: GoalStatus, untested: &HashSet<&GoalId>, error: Option<&Error>) -> Self {
        let reason = match error {
            Some(error) => Some(error.to_string()),
            None => why_held_up(&goal),
        };
        let next = match error {
            Some(error) => Some(error.hint().to_owned()),
            None => goal.next.command,
        };
        Self {
            untested: untested.contains(&goal.goal_id),
            goal_id: goal.goal_id,
            wave: goal.wave.unwrap_or(1),
            status: goal.status,
            round: goal.round,
            landed_commit: goal.landed_commit,
            unreviewed: goal.unreviewed,
            reason,
            next,
            package_dir: goal.package_dir,
        }
    }
}

/// The reason why the goal is blocked or has failed, or else the damage and the shut gates that stop it.
fn why_held_up(goal: &GoalStatus) -> Option<String> {
    if let Some(halt) = &goal.halt {
        return Some(halt.reason.clone());
    }
    let shut_gates = goal.next.reasons.iter().map(|gate| &gate.message);
    let reasons = joined(goal.damage.iter().chain(shut_gates), "; ");
    if reasons.is_empty() { None } else { Some(reasons) }
}

fn verified_goals<'s>(survey: &'s Survey) -> impl Iterator<Item = &'s Goal> {
    survey.goals.iter().map(|surveyed| &surveyed.package.goal).filter(|goal| goal.status == Status::Verified)
}

/// The verified goals that have work which is not on its target.
fn unlanded_goals<'s>(survey: &'s Survey) -> Vec<&'s GoalId> {
    let is_unlanded = |goal: &&Goal| !goal.spec.report_only && !survey.others.landed.contains(&goal.id);
    verified_goals(survey).filter(is_unlanded).map(|goal| &goal.id).collect()
}

/// The verified goals for which no verification command has run.
fn untested_goals<'s>(survey: &'s Survey) -> HashSet<&'s GoalId> {
    verified_goals(survey).filter(|goal| goal.results().next().is_none()).map(|goal| &goal.id).collect()
}

/// `goals` must be sorted by wave.
fn ids_by_wave(goals: &[DrivenGoal]) -> Vec<Vec<GoalId>> {
    let waves = goals.chunk_by(|a, b| a.wave == b.wave);
    waves.map(|wave| wave.iter().map(|goal| goal.goal_id.clone()).collect()).collect()
}
