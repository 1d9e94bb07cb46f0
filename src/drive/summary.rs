//! Where a run stands when `drive` has ended.

use std::{collections::HashMap, path::PathBuf};

use serde::Serialize;

use super::DriveConfig;
use crate::{
    Code, Error, Result,
    model::{
        goal::Status,
        ids::{GoalId, ObjectId, RunId},
        text::{joined, some_of},
    },
    ops::{
        Context,
        status::{GoalStatus, Standing},
    },
    workflow::survey::Survey,
};

/// The end of a `drive`.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Driven {
    /// The run.
    pub run_id: RunId,
    /// Whether the run is complete, and with `--land` on its target.
    pub complete: bool,
    /// Why it is not.
    pub incomplete: Vec<String>,
    /// What to do about it, if the verification of the whole run is the cause.
    pub next: Option<String>,
    /// The number of the signal that ended it early.
    pub signal: Option<i32>,
    /// The ids of its goals, by wave.
    pub waves: Vec<Vec<GoalId>>,
    /// Its goals, in the same order.
    pub goals: Vec<DrivenGoal>,
}

/// Where `drive` left a goal.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DrivenGoal {
    /// The goal.
    pub goal_id: GoalId,
    /// Its wave, from 1.
    pub wave: usize,
    /// Where it stands.
    pub status: Standing,
    /// Its latest round, or 0.
    pub round: usize,
    /// The commit that landed it.
    pub landed_commit: Option<ObjectId>,
    /// Whether it is verified with no verification command run.
    pub untested: bool,
    /// Whether it is verified with no verdict.
    pub unreviewed: bool,
    /// Why it did not get further.
    pub reason: Option<String>,
    /// What would move it on.
    pub next: Option<String>,
    /// Its package, which holds the logs.
    pub package_dir: PathBuf,
}

impl Driven {
    /// `whole_run` is the refusal that the verification of the whole run ended in, if it did.
    pub(super) fn of(
        context: &Context,
        config: &DriveConfig,
        stopped: &HashMap<GoalId, Error>,
        whole_run: Option<Error>,
    ) -> Result<Self> {
        let mut survey = Survey::of(context, &context.store().open(&config.run)?, None)?;
        let status = survey.status()?;
        let (mut incomplete, mut untested, mut unlanded) = (status.incomplete, Vec::new(), Vec::new());
        for goal in survey.goals.iter().map(|surveyed| &surveyed.package.goal) {
            if goal.status != Status::Verified {
                continue;
            }
            if goal.results().next().is_none() {
                untested.push(&goal.id);
            }
            if config.request.land && !goal.spec.report_only && !survey.others.landed.contains(&goal.id) {
                unlanded.push(&goal.id);
            }
        }
        if let Some(error) =
            whole_run.as_ref().filter(|error| !incomplete.iter().any(|why| why == error.message()))
        {
            incomplete.push(error.to_string());
        }
        if !unlanded.is_empty() {
            incomplete.push(format!("not landed: {}", some_of(&unlanded)));
        }
        let describe = |goal: GoalStatus| {
            let (untested, error) = (untested.contains(&&goal.goal_id), stopped.get(&goal.goal_id));
            DrivenGoal::of(goal, untested, error)
        };
        let goals: Vec<_> = status.goals.into_iter().map(describe).collect();
        let waves = goals.chunk_by(|a, b| a.wave == b.wave);
        Ok(Self {
            run_id: config.run.clone(),
            complete: incomplete.is_empty(),
            incomplete,
            next: whole_run.map(|error| error.hint().to_owned()),
            signal: config.request.signals.after(0),
            waves: waves.map(|wave| wave.iter().map(|goal| goal.goal_id.clone()).collect()).collect(),
            goals,
        })
    }

    /// The refusal that an incomplete run ends in, with the summary beside it.
    pub fn refusal(&self) -> Option<Error> {
        let cause = format!("run {} is not complete: {}", self.run_id, self.incomplete.join("; "));
        let hint = match self.signal {
            Some(_) => "It was interrupted. The same command goes on from here.",
            None => self.next.as_deref().unwrap_or(
                "Settle what holds each goal up, then repeat the command. It redoes no finished work.",
            ),
        };
        (!self.complete).then(|| Error::new(Code::Incomplete, cause, hint).with_outcome(self.clone()))
    }
}

impl DrivenGoal {
    fn of(goal: GoalStatus, untested: bool, error: Option<&Error>) -> Self {
        let gates = goal.next.reasons.iter().map(|gate| &gate.message);
        let held_up = Some(joined(goal.damage.iter().chain(gates), "; ")).filter(|text| !text.is_empty());
        Self {
            goal_id: goal.goal_id,
            wave: goal.wave.unwrap_or(1),
            status: goal.status,
            round: goal.round,
            landed_commit: goal.landed_commit,
            untested,
            unreviewed: goal.unreviewed,
            reason: error.map(Error::to_string).or(goal.halt.map(|halt| halt.reason)).or(held_up),
            next: error.map(|error| error.hint().to_owned()).or(goal.next.command),
            package_dir: goal.package_dir,
        }
    }
}
