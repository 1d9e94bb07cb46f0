//! `land`: commits verified goals to their target.
//!
//! This file checks the request and records the result. `attempt.rs` has the landing itself: merge,
//! test, update the checkouts, and move the branch.

mod attempt;
mod late_edits;
mod submodules;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::attempt::{LandRequest, OnTarget};
use super::{Context, Operation, Who};
use crate::{
    Code, Error, Result,
    formats::secret,
    landing::{landed::LandingFinder, message, order, stacking},
    model::{
        event::Event,
        gates::Step,
        goal::{Goal, LandedAt, Status},
        ids::{Branch, GoalId, ObjectId},
        path::RepoPath,
        round::Receipt,
    },
    store::Run,
    workflow::{
        input::non_blank,
        transaction::{self, GoalTransaction},
        verdicts, whole_run,
    },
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

/// The goals that are on their targets. If a goal could not land, the error carries this as its outcome.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Landed {
    /// The commit of the last goal that this command landed. If it landed none, that of the last goal in
    /// `goals` that has a commit.
    pub commit: Option<ObjectId>,
    /// The branch that `commit` is on.
    pub target: Option<Branch>,
    /// The goals that this command landed, in order.
    pub landed: Vec<GoalId>,
    /// The details of those goals, and of the goals that were already on their targets or had nothing to land.
    pub goals: Vec<Landing>,
}

/// Where one goal's work has landed.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Landing {
    /// The goal whose work this is.
    pub goal_id: GoalId,
    /// The commit that brought the work to the target. A report-only goal has none.
    pub commit: Option<ObjectId>,
    /// The branch that the work is on. Only a report-only goal may have none.
    pub target: Option<Branch>,
    /// The files that were edited in the workspace after the round was frozen. Those edits have not landed,
    /// and stay in the workspace.
    pub late_edits: Vec<RepoPath>,
}

impl Operation for Land {
    type Outcome = Landed;

    fn run(self, context: &Context) -> Result<Landed> {
        let landed = transaction::on_each_goal(
            context,
            &self.who,
            verified_goals,
            Landed::default(),
            |tx, landed| land_goal(tx, &self, landed),
        )?;
        // Each goal was tested when it landed, but a later one may have broken an earlier one's tests.
        let run = self.who.run_id(context)?;
        if self.who.named_goal(context, &run).is_none()
            && let Err(error) = whole_run::verify_if_finished(context, &self.who.author(context)?, &run)
        {
            return Err(error.about("after the goals had landed").with_outcome(landed));
        }
        Ok(landed)
    }
}

fn verified_goals(run: &Run) -> Result<Vec<GoalId>> {
    let goals = order::landing_order(run)?;
    if goals.is_empty() {
        let hint = format!("`work-package status --run {}` shows the next step of each.", run.id);
        return Err(Error::new(Code::NotVerified, format!("no goal of run {} is verified", run.id), hint));
    }
    Ok(goals)
}

/// Lands one goal, unless its work is on the target already, and adds it to `outcome`.
fn land_goal(tx: &mut GoalTransaction, request: &Land, outcome: &mut Landed) -> Result<()> {
    commit_late_failing_verdict(tx)?;
    let (context, goal) = (tx.context, tx.goal().clone());
    if goal.status != Status::Verified || goal.spec.report_only {
        // The gates refuse a goal that is not verified. One that is report-only has nothing to commit.
        tx.require_without_recheck(
            Step::Land { checkout: None },
            stacking::target_tip(&context.repo, &goal)?,
        )?;
        let target = request.onto.as_ref().or(goal.destination()).cloned();
        outcome.add(Landing { goal_id: goal.id, commit: None, target, late_edits: Vec::new() }, false);
        return Ok(());
    }

    let frozen = &goal.rounds.last().expect("a verified goal has a round").frozen;
    let target = choose_target(context, request, &goal)?;
    if request.message.as_ref().is_some_and(|message| secret::contains_secret(message.as_bytes())) {
        return Err(Error::new(Code::Secret, "the commit message holds a secret", "Leave the value out."));
    }
    context.progress().phase(&format!("Landing {}", goal.id));
    let landing = LandRequest {
        goal: &goal,
        frozen,
        target,
        target_was_named: request.onto.is_some(),
        message: message::compose(&goal, frozen, non_blank(request.message.clone())),
    };
    let OnTarget { commit, tests, is_new } = attempt::put_on_target(tx, &landing)?;

    if goal.landed != Some(LandedAt { commit, branch: target.clone() }) {
        tx.record(Event::Landed { commit, target: target.clone(), tests })?;
        tx.commit()?;
    }
    let late_edits = if is_new { late_edits::find_and_warn(context, &goal, frozen) } else { Vec::new() };
    outcome.add(
        Landing { goal_id: goal.id.clone(), commit: Some(commit), target: Some(target.clone()), late_edits },
        is_new,
    );
    Ok(())
}

/// A reviewer may fill in the form after the goal was verified. If that fails the round, it reopens the goal.
fn commit_late_failing_verdict(tx: &mut GoalTransaction) -> Result<()> {
    if tx.goal().landed.is_some() {
        return Ok(());
    }
    let Some(form) = verdicts::waiting_form(&tx.package)? else { return Ok(()) };
    if !form.fails(tx.goal()) {
        return Ok(());
    }
    let progress = tx.context.progress();
    if LandingFinder::new(tx.context.store()).landing_on_own_target(tx.goal())?.is_some() {
        progress.warn("the verdict form fails the round, but the work is already on the target");
        return Ok(());
    }
    verdicts::record(tx, form, Receipt::default())?;
    tx.commit()?;
    progress.warn("the verdict form fails the round, and is now on the record");
    Ok(())
}

/// The branch to land on. A branch that is missing is made, unless it existed when the goal started.
fn choose_target<'a>(context: &Context, request: &'a Land, goal: &'a Goal) -> Result<&'a Branch> {
    let target = request.onto.as_ref().or(goal.destination()).ok_or_else(|| {
        Error::usage(
            format!("{} was created on a detached HEAD, and has no target", goal.id),
            "Pass --onto BRANCH.",
        )
    })?;
    let was_named = request.onto.is_some();
    let has_landed_there = !was_named && goal.landed.is_some();
    if has_landed_there || context.repo.tip(target)?.is_some() {
        return Ok(target);
    }
    if !was_named && goal.workspace.as_ref().is_some_and(|workspace| workspace.had_target) {
        let hint = format!("Name the branch to land on with --onto. `--onto {target}` makes that one again.");
        return Err(Error::new(
            Code::UnknownRevision,
            format!("the branch {target} has been renamed or deleted"),
            hint,
        ));
    }
    context.progress().warn(&format!("there is no branch {target} yet, so landing makes it"));
    Ok(target)
}

impl Landed {
    /// `is_new` says that it was this command that landed the goal.
    fn add(&mut self, landing: Landing, is_new: bool) {
        if landing.commit.is_some() && (is_new || self.landed.is_empty()) {
            self.commit = landing.commit;
            self.target = landing.target.clone();
        }
        if is_new {
            self.landed.push(landing.goal_id.clone());
        }
        self.goals.push(landing);
    }
}
