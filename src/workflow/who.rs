//! Works out which run and goal a request is about, and who makes it.
//!
//! The request's own flags come first, then the environment, then the checkout that the caller is in.

use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use crate::{
    Code, Error, Result,
    git::Checkout,
    model::{
        gates::Caller,
        goal::Goal,
        ids::{Actor, GoalId, RunId},
    },
    store::{Author, Package},
};

/// Which goal a request is about, and who makes it.
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[command(next_help_heading = "Selection")]
pub struct Who {
    /// The run [default: WORK_PACKAGE_RUN, or that of the worktree you stand in]
    #[arg(long, value_name = "ID")]
    pub run: Option<RunId>,
    /// The goal [default: WORK_PACKAGE_GOAL, or that of the worktree you stand in]
    #[arg(long, value_name = "ID")]
    pub goal: Option<GoalId>,
    /// Who runs the command [default: WORK_PACKAGE_ACTOR]
    #[arg(long, value_name = "NAME")]
    pub actor: Option<Actor>,
}

impl Who {
    /// A goal of a run, with no actor.
    pub fn goal(run: &RunId, goal: &GoalId) -> Self {
        Self { run: Some(run.clone()), goal: Some(goal.clone()), actor: None }
    }

    /// The same actor, on another goal.
    pub(crate) fn on_goal(&self, run: &RunId, goal: &GoalId) -> Self {
        Self { actor: self.actor.clone(), ..Self::goal(run, goal) }
    }

    /// The run that a flag, the environment or the caller's worktree names.
    pub(crate) fn named_run(&self, context: &Context) -> Option<RunId> {
        let of_worktree = context.owner.as_ref().map(|owner| &owner.run);
        self.run.as_ref().or(context.options.defaults.run.as_ref()).or(of_worktree).cloned()
    }

    /// The goal of `run` that a flag, the environment or the caller's worktree names.
    pub(crate) fn named_goal(&self, context: &Context, run: &RunId) -> Option<GoalId> {
        let of_worktree = context.owner.as_ref().filter(|owner| owner.run == *run).map(|owner| &owner.goal);
        self.goal.as_ref().or(context.options.defaults.goal.as_ref()).or(of_worktree).cloned()
    }

    /// The goal that `status` and `log` are narrowed to. `--run` alone asks for the whole run, wherever the caller is.
    pub(crate) fn goal_to_show(&self, context: &Context, run: &RunId) -> Option<GoalId> {
        let wants_whole_run = self.run.is_some() && self.goal.is_none();
        if wants_whole_run { None } else { self.named_goal(context, run) }
    }

    /// The named run, or else the run of the in-place goal in the caller's checkout.
    pub(crate) fn run_id(&self, context: &Context) -> Result<RunId> {
        match self.named_run(context) {
            Some(run) => Ok(run),
            None => in_place_goal(context, None)?.map(|(run, _)| run).ok_or_else(|| not_named("run")),
        }
    }

    /// The named goal, or else the in-place goal in the caller's checkout.
    pub(crate) fn goal_id(&self, context: &Context) -> Result<(RunId, GoalId)> {
        let run = self.run_id(context)?;
        match self.named_goal(context, &run) {
            Some(goal) => Ok((run, goal)),
            None => in_place_goal(context, Some(&run))?.ok_or_else(|| not_named("goal")),
        }
    }

    /// As [`goal_id`](Self::goal_id), for a command that also works without a goal.
    pub(crate) fn goal_id_if_any(&self, context: &Context) -> Result<Option<(RunId, GoalId)>> {
        match self.goal_id(context) {
            Err(error) if error.code() == Code::Usage => Ok(None),
            found => found.map(Some),
        }
    }

    /// The goal's package, checked against its seal. This takes no lock, so it is for reading only.
    pub(crate) fn package(&self, context: &Context) -> Result<Package> {
        let (run, goal) = self.goal_id(context)?;
        context.store().open(&run)?.package(&goal)
    }

    /// The author of a change. Inside `exec`, where nothing may be changed, this refuses.
    pub(crate) fn author(&self, context: &Context) -> Result<Author> {
        require_unconfined(context)?;
        let actor = self.actor.clone().or(context.options.defaults.actor.clone());
        Ok(Author { actor, clock: context.options.clock })
    }
}

/// Refuses a command that changes state inside `exec`.
pub fn require_unconfined(context: &Context) -> Result<()> {
    if !context.options.confined {
        return Ok(());
    }
    Err(Error::new(
        Code::Confined,
        "this command changes the run's state, which `exec` keeps read-only",
        "Only `check`, `status`, `diff` and `log` work here. Say what you need in your report, and end.",
    ))
}

/// `author` as the gates of `goal` see them.
pub fn caller(context: &Context, author: &Author, goal: &Goal) -> Caller {
    let in_worktree =
        context.owner.as_ref().is_some_and(|owner| owner.run == goal.run && owner.goal == goal.id);
    Caller::Command { actor: author.actor.clone(), in_worktree }
}

/// The in-place goal that is under way in the caller's checkout, in the run `within` or in any.
pub fn in_place_goal(context: &Context, within: Option<&RunId>) -> Result<Option<(RunId, GoalId)>> {
    let Some(checkout) = context.repo.here.as_ref().map(Checkout::name) else { return Ok(None) };
    let holders = context.store().scope_holders(|run| within.is_none_or(|within| within == run))?;
    let here = holders.into_iter().find(|holder| holder.checkout.as_ref() == Some(&checkout));
    Ok(here.map(|holder| (holder.run, holder.goal)))
}

fn not_named(what: &str) -> Error {
    let variable = format!("WORK_PACKAGE_{}", what.to_uppercase());
    let hint = format!("Pass --{what} ID, set {variable}, or run the command in the goal's worktree.");
    Error::usage(format!("no {what} is named"), hint)
}
