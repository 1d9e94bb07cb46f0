//! The branch that goals land on, and the one that `plan --onto` and `drive --onto` set for a whole run.

use super::{context::Context, transaction};
use crate::{
    Error, Result,
    git::ObjectBatch,
    landing::{landed::LandingFinder, stacking},
    model::{
        event::{Event, Spec},
        goal::Status,
        ids::{Branch, RunId},
        run::RunEvent,
    },
    store::{self, Author, Run, RunChange},
};

/// The target that was set for the whole run, if the run exists and has one.
pub fn of_run(context: &Context, run: &RunId) -> Result<Option<Branch>> {
    match context.store().sealed(run)? {
        Some(run) => Ok(run.state()?.target),
        None => Ok(None),
    }
}

/// Refuses a target that git could not make, and warns if the remote's branch of that name may be meant.
pub fn require_usable(context: &Context, branch: &Branch) -> Result<()> {
    let repo = &context.repo;
    if repo.tip(branch)?.is_some() {
        return Ok(());
    }
    if let Some(other) = repo.branch_above(branch)?.or(repo.branch_below(branch)?) {
        let message = format!("the branch {other} exists, so {branch} cannot be made");
        return Err(Error::usage(message, "Name another with --onto."));
    }
    let remote_tip = repo.reference(&format!("refs/remotes/origin/{branch}"))?;
    if remote_tip.is_some() && remote_tip != repo.head()?.commit {
        context.progress().warn(&format!(
            "there is no local branch {branch}, so it will be made from HEAD; \
             to build on origin/{branch}, run `git branch {branch} origin/{branch}` first"
        ));
    }
    Ok(())
}

/// Sets the target of an existing run and of its goals, in one transaction.
pub fn set(context: &Context, author: &Author, id: &RunId, target: &Branch) -> Result<()> {
    require_usable(context, target)?;
    context.store().transact(id, &ObjectBatch::new(&context.repo), |run| {
        let run = run.ok_or_else(|| store::unknown_run(id))?;
        let packages = run.goal_ids()?.iter().map(|goal| run.sealed_package(goal)).collect::<Result<_>>()?;
        let mut change = RunChange { packages, run_entries: Vec::new() };
        retarget(context, author, Some(run), &mut change, target)?;
        Ok(change)
    })?;
    Ok(())
}

/// Adds to `change` the events that point the run, and each of its packages that has not landed, at `target`.
pub fn retarget(
    context: &Context,
    author: &Author,
    run: Option<&Run>,
    change: &mut RunChange,
    target: &Branch,
) -> Result<()> {
    let mut finder = LandingFinder::new(context.store());
    for package in &mut change.packages {
        let goal = &package.goal;
        let stays = goal.spec.target.as_ref() == Some(target)
            || goal.status == Status::Cancelled
            || finder.landing_on_own_target(goal)?.is_some();
        if stays {
            continue;
        }
        transaction::require_may_note(context, author, goal)?;
        // If the new branch does not exist yet, the goal starts from where it would have started anyway.
        let created_at_commit = Some(stacking::target_tip(&context.repo, goal)?);
        let spec = Box::new(Spec { target: Some(target.clone()), created_at_commit, ..goal.spec.clone() });
        package
            .record(author, Event::Respecified { spec, reason: format!("the run now lands on {target}") })?;
    }
    let current = run.map(Run::state).transpose()?.and_then(|state| state.target);
    if current.as_ref() != Some(target) {
        change.run_entries.push(author.entry(RunEvent::Targeted { target: target.clone() })?);
    }
    Ok(())
}
