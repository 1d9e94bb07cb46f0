//! The summary that `drive` returns: whether the run is complete, and how far each goal got.

use std::{collections::HashMap, path::PathBuf};

use serde::Serialize;

use super::{DriveConfig, StopReason, runner::Pause};
use crate::{
    Code, Error, Result,
    model::{
        event::AgentRole,
        goal::{Goal, Status},
        ids::{Actor, AgentName, Confidence, GoalId, ObjectId, RunId},
        text::{joined, some_of},
        usage::Usage,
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
    /// The one goal that was driven, if `--goal` named one. Only its result then decides the exit status.
    pub goal_id: Option<GoalId>,
    /// Whether the run is complete. With `--land`, its work must also be on the target.
    pub complete: bool,
    /// The reasons why the run is not complete.
    pub incomplete: Vec<String>,
    /// What to do next, if the verification of the whole run has failed.
    pub next: Option<String>,
    /// The number of the signal that interrupted `drive`, if one did.
    pub signal: Option<i32>,
    /// Why `drive` stopped starting agents, if that has left something undone.
    pub stopped_by: Option<StopReason>,
    /// What the run's agents have used, under this `drive` and before it.
    pub usage: Usage,
    /// The ids of the run's goals, grouped by wave.
    pub waves: Vec<Vec<GoalId>>,
    /// How far each goal got, in the order of `waves`.
    pub goals: Vec<DrivenGoal>,
    /// What `drive` was asked to do and has not done.
    #[serde(skip)]
    shortfall: Option<String>,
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
    /// Who did the work, once the goal has started.
    pub worker: Option<Participant>,
    /// Who gave the last verdict.
    pub reviewer: Option<Participant>,
    /// What the goal's agents have used.
    pub usage: Usage,
    /// The verification commands that passed only on their second try.
    pub flaky: Vec<String>,
    /// The actions that the worker's host refused by its own rules.
    pub refused_by_host: Vec<String>,
    /// The scope entries that the goal is paused for.
    pub needs_scope: Vec<String>,
    /// Why the goal did not get further.
    pub reason: Option<String>,
    /// The command or advice that would move the goal forward.
    pub next: Option<String>,
    /// The directory of the goal's package, which holds the agents' logs.
    pub package_dir: PathBuf,
}

/// A goal's worker or reviewer.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Participant {
    /// The name on the record.
    pub name: Option<Actor>,
    /// The agent that last ran in this role, unless it was given as a command line.
    pub agent: Option<AgentName>,
    /// How sure they were of the work.
    pub confidence: Option<Confidence>,
}

impl Driven {
    /// `paused` says why each goal that is not done has stopped. `whole_run_error` is the error that the
    /// verification of the whole run ended in.
    pub(super) fn of(
        context: &Context,
        config: &DriveConfig,
        paused: &HashMap<GoalId, Pause>,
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
        let unlanded = if config.request.land { unlanded_goals(&survey) } else { Vec::new() };
        if !unlanded.is_empty() {
            incomplete.push(format!("not landed: {}", some_of(&unlanded)));
        }

        let by_id: HashMap<_, _> = all_goals(&survey).map(|goal| (&goal.id, goal)).collect();
        let mut goals = Vec::new();
        for goal_status in status.goals {
            let pause = paused.get(&goal_status.goal_id);
            goals.push(DrivenGoal::of(by_id[&goal_status.goal_id], goal_status, pause));
        }
        let shortfall =
            match config.only.as_ref().and_then(|id| goals.iter().find(|goal| goal.goal_id == *id)) {
                Some(goal) => goal.shortfall(unlanded.contains(&&goal.goal_id)),
                None if incomplete.is_empty() => None,
                None => Some(format!("run {} is not complete: {}", config.run, incomplete.join("; "))),
            };
        let has_held_a_goal_back = paused
            .values()
            .any(|pause| matches!(pause, Pause::NoMoreAgents | Pause::Suspected { .. }))
            || goals.iter().any(|goal| goal.status == Standing::Is(Status::Ready) && goal.reason.is_none());
        Ok(Self {
            run_id: config.run.clone(),
            goal_id: config.only.clone(),
            complete: incomplete.is_empty(),
            incomplete,
            next: whole_run_error.map(|error| error.hint().to_owned()),
            signal: config.request.signals.first(),
            stopped_by: config
                .dispatcher
                .stop_reason()
                .filter(|_| shortfall.is_some() && has_held_a_goal_back),
            usage: status.usage,
            waves: ids_by_wave(&goals),
            goals,
            shortfall,
        })
    }

    /// The error to report if `drive` has not done all that it was asked to. The error carries this summary as its outcome.
    pub fn refusal(&self) -> Option<Error> {
        let shortfall = self.shortfall.as_ref()?;
        let hint = match (&self.stopped_by, &self.next) {
            _ if self.signal.is_some() => "It was interrupted. The same command goes on from here.",
            (Some(StopReason::AgentUnavailable(error)), _) => {
                return Some(error.clone().with_outcome(self.clone()));
            }
            (Some(StopReason::MaxCost), _) => "The run has reached --max-cost. Raise that to go on.",
            (Some(StopReason::MaxTokens), _) => "The run has reached --max-tokens. Raise that to go on.",
            (Some(StopReason::MaxTime), _) => "--max-time has passed. The same command goes on from here.",
            (Some(StopReason::Drain), _) => "It was drained. The same command goes on from here.",
            (None, Some(next)) => next,
            (None, None) => {
                "Settle what holds each goal up, then repeat the command. It redoes no finished work."
            }
        };
        Some(Error::new(Code::Incomplete, shortfall, hint).with_outcome(self.clone()))
    }
}

impl DrivenGoal {
    /// The state of one goal while `drive` is still running. `error` is what has stopped it.
    pub(super) fn read(context: &Context, run: &RunId, id: &GoalId, error: Option<&Error>) -> Result<Self> {
        let mut survey = Survey::of(context, &context.store().open(run)?, Some(id))?;
        let status = survey.status()?.goals.remove(0);
        Ok(Self::of(&survey.goals[0].package.goal, status, error.cloned().map(Pause::Refused).as_ref()))
    }

    fn of(goal: &Goal, status: GoalStatus, pause: Option<&Pause>) -> Self {
        let (reason, next) = match pause {
            // A request for scope says more than the refusal to grant it by policy.
            Some(Pause::Refused(error) | Pause::LandingPutOff(error)) if goal.halt.is_none() => {
                (Some(error.to_string()), Some(error.hint().to_owned()))
            }
            Some(Pause::Suspected { failure, .. }) => (Some(failure.reason.clone()), None),
            Some(Pause::NoMoreAgents) => {
                (Some("it needs an agent, and no more were started".to_owned()), None)
            }
            _ => (why_held_up(&status), status.next.command),
        };
        let participant = |role, name, confidence| {
            let agent = goal.last_agent_run(role).and_then(|run| run.agent.clone());
            Participant { name, agent, confidence }
        };
        let worker_confidence = goal.rounds.last().and_then(|round| round.receipt.confidence);
        let last_verdict =
            goal.rounds.iter().flat_map(|round| &round.verdicts).next_back().map(|last| &last.verdict);
        Self {
            goal_id: status.goal_id,
            wave: status.wave.unwrap_or(1),
            status: status.status,
            round: status.round,
            landed_commit: status.landed_commit,
            untested: goal.status == Status::Verified && goal.results().next().is_none(),
            unreviewed: status.unreviewed,
            worker: goal
                .base
                .is_some()
                .then(|| participant(AgentRole::Worker, goal.worker.clone(), worker_confidence)),
            reviewer: last_verdict.map(|verdict| {
                participant(AgentRole::Reviewer, verdict.reviewer.clone(), verdict.confidence)
            }),
            usage: status.usage,
            flaky: status.flaky,
            refused_by_host: status.refused_by_host,
            needs_scope: goal.requested_scope().to_vec(),
            reason,
            next,
            package_dir: status.package_dir,
        }
    }

    /// What is left to do for this goal, if it was the only one to be driven.
    fn shortfall(&self, should_have_landed: bool) -> Option<String> {
        let state = match self.status {
            _ if should_have_landed => "has not landed".to_owned(),
            Standing::Is(status) if status.is_finished() => return None,
            standing => format!("is {standing}"),
        };
        let because = self.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        Some(format!("{} {state}{because}", self.goal_id))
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

fn all_goals<'s>(survey: &'s Survey) -> impl Iterator<Item = &'s Goal> {
    survey.goals.iter().map(|surveyed| &surveyed.package.goal)
}

/// The verified goals that have work which is not on its target.
fn unlanded_goals<'s>(survey: &'s Survey) -> Vec<&'s GoalId> {
    let is_unlanded = |goal: &&Goal| !goal.spec.report_only && !survey.others.landed.contains(&goal.id);
    all_goals(survey)
        .filter(|goal| goal.status == Status::Verified)
        .filter(is_unlanded)
        .map(|goal| &goal.id)
        .collect()
}

/// `goals` must be sorted by wave.
fn ids_by_wave(goals: &[DrivenGoal]) -> Vec<Vec<GoalId>> {
    let waves = goals.chunk_by(|a, b| a.wave == b.wave);
    waves.map(|wave| wave.iter().map(|goal| goal.goal_id.clone()).collect()).collect()
}
