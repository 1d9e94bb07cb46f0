//! `land`: commits verified goals to their target.
//!
//! The checkouts of the target are brought up to date first, and the branch moves last, all under
//! git's own lock on their indexes. Cut off
//! in between, a landing leaves its work in the checkout, where a retry finds it already in place; after
//! that, the work is seen on the target. So no goal lands twice, and no note of intent is needed.

mod advance;
mod checkouts;
mod late;
mod message;
mod submodules;

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, held::GoalTransaction, input::non_blank, whole_run};
use crate::{
    Code, Error, Result,
    formats::secret,
    model::{
        event::Event,
        gates::{Attempt, Step},
        goal::Status,
        ids::{Branch, GoalId, ObjectId, RunId},
        path::RepoPath,
        round::Receipt,
    },
    store::FileCheck,
};

/// Commit a verified goal to its target, or without --goal all of the run's, in order
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Land {
    /// The branch to land on, made if it is missing [default: the goal's target]
    #[arg(long, value_name = "BRANCH")]
    pub onto: Option<Branch>,
    /// The commit message [default: the brief's title]
    #[arg(long, short, value_name = "TEXT")]
    pub message: Option<String>,
    /// The run, and the goal if it is one.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// What is on the target. If a goal could not land, this stands beside the error.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Landed {
    /// The commit of the last goal.
    pub commit: Option<ObjectId>,
    /// Its branch.
    pub target: Option<Branch>,
    /// The goals that this command landed, in order.
    pub landed: Vec<GoalId>,
    /// Those, and the goals that had landed before.
    pub goals: Vec<Landing>,
}

/// One goal on its target.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Landing {
    /// The goal.
    pub goal_id: GoalId,
    /// The commit that holds its work. A report-only goal has none.
    pub commit: Option<ObjectId>,
    /// The branch.
    pub target: Option<Branch>,
    /// Edits in its workspace that are newer than its round. They stay there.
    pub late_edits: Vec<RepoPath>,
}

impl Operation for Land {
    type Outcome = Landed;

    fn run(self, context: &Context) -> Result<Landed> {
        let all = |run: &RunId| landing_order(context, run);
        let landed = context.for_each_goal(&self.who, all, Landed::default(), |held, outcome| {
            let (landing, is_new) = held.land(&self)?;
            outcome.add(landing, is_new);
            Ok(())
        })?;
        let run = context.run_id(&self.who)?;
        if context.optional_goal(&self.who, &run).is_none() {
            let verified = whole_run::verify_if_finished(context, &context.author(&self.who)?, &run);
            verified
                .map_err(|error| error.about("after the goals had landed").with_outcome(landed.clone()))?;
        }
        Ok(landed)
    }
}

impl Landed {
    fn add(&mut self, landing: Landing, is_new: bool) {
        if landing.commit.is_some() && (is_new || self.landed.is_empty()) {
            (self.commit, self.target) = (landing.commit, landing.target.clone());
        }
        self.landed.extend(is_new.then(|| landing.goal_id.clone()));
        self.goals.push(landing);
    }
}

/// The run's verified goals, each after those that it builds on, and otherwise as they were created.
fn landing_order(context: &Context, id: &RunId) -> Result<Vec<GoalId>> {
    enum Visit {
        Enter(GoalId),
        Leave(GoalId),
    }
    let run = context.store().open(id)?;
    let goals = run.ledger()?.goals;
    let verified =
        |goal: &&GoalId| goals.get(*goal).is_some_and(|summary| summary.status == Status::Verified);
    let mut stack: Vec<_> = goals.keys().rev().filter(verified).cloned().map(Visit::Enter).collect();
    let (mut order, mut seen) = (Vec::new(), HashSet::new());
    while let Some(visit) = stack.pop() {
        match visit {
            Visit::Leave(goal) => order.push(goal),
            Visit::Enter(goal) if seen.insert(goal.clone()) => {
                let package = run.package(&goal, FileCheck::Seal);
                stack.push(Visit::Leave(goal));
                // A goal that cannot be read is refused in its turn, and stops no other.
                let below = package.iter().flat_map(|package| package.goal.prerequisites());
                stack.extend(below.filter(verified).cloned().map(Visit::Enter));
            }
            Visit::Enter(_) => {}
        }
    }
    if order.is_empty() {
        let hint = format!("`work-package status --run {id}` shows the next step of each.");
        return Err(Error::new(Code::NotVerified, format!("no goal of run {id} is verified"), hint));
    }
    Ok(order)
}

impl GoalTransaction<'_> {
    /// Lands the goal, and says whether it was this call that did.
    fn land(&mut self, request: &Land) -> Result<(Landing, bool)> {
        if self.goal().landed.is_none()
            && let Some(form) = self.package.waiting_form()?
            && form.fails(self.goal())
        {
            self.take_verdict(form, Receipt::default())?;
            self.save()?;
            self.context.progress().warn("the verdict form fails the round, and is now on the record");
        }
        let (context, goal) = (self.context, self.goal().clone());
        let target = request.onto.as_ref().or(goal.destination());
        let mut landing = Landing {
            goal_id: goal.id.clone(),
            commit: None,
            target: target.cloned(),
            late_edits: Vec::new(),
        };
        let has_work = goal.status == Status::Verified && !goal.spec.report_only;
        let (Some(round), Some(base), true) = (goal.rounds.last(), &goal.base, has_work) else {
            self.pass_at(Step::Land, Attempt::default(), Some(context.target_tip(&goal)?))?;
            return Ok((landing, false));
        };
        let target = target.ok_or_else(|| {
            let cause = format!("{} was created on a detached HEAD, and has no target", goal.id);
            Error::usage(cause, "Pass --onto BRANCH.")
        })?;
        if context.repo.tip(target)?.is_none() && (request.onto.is_some() || goal.landed.is_none()) {
            if request.onto.is_none() && goal.workspace.as_ref().is_some_and(|place| place.had_target) {
                let hint = format!(
                    "Name the branch to land on with --onto. `--onto {target}` makes that one again."
                );
                return Err(Error::new(
                    Code::UnknownRevision,
                    format!("the branch {target} has been renamed or deleted"),
                    hint,
                ));
            }
            context.progress().warn(&format!("there is no branch {target} yet, so landing makes it"));
        }
        if request.message.as_ref().is_some_and(|message| secret::is_in(message.as_bytes())) {
            return Err(Error::new(
                Code::Secret,
                "the commit message holds a secret",
                "Leave the value out.",
            ));
        }
        context.progress().phase(&format!("Landing {}", goal.id));
        let message = message::compose(&goal, &round.frozen, non_blank(request.message.clone()));
        let cargo = advance::LandRequest {
            goal: &goal,
            frozen: &round.frozen,
            fork_point: base.fork_point,
            target,
            is_named: request.onto.is_some(),
            message,
        };
        let advance::Arrival { commit, tests, is_new } = self.deliver(&cargo)?;
        if goal.landed != Some((commit, target.clone())) {
            self.commit(Event::Landed { commit, target: target.clone(), tests })?;
        }
        landing.commit = Some(commit);
        if is_new {
            landing.late_edits = context.warn_of_late_edits(&goal, &round.frozen);
        }
        Ok((landing, is_new))
    }
}
