//! `doctor --remove-run`: removes a run, unless that would lose work.

use crate::{
    Code, Error, Result,
    landing::landed::LandingFinder,
    model::{
        goal::{Goal, Status},
        ids::{ObjectId, RunId},
        text::some_of,
    },
    ops::Context,
    store::{self, Run},
    workflow::saving,
};

/// Removes a run, and returns whether it existed. The files that were rescued from it stay.
pub(super) fn remove_run(context: &Context, id: &RunId, force: bool) -> Result<bool> {
    let store = context.store();
    let seal = context.repo.reference(&store::seal_ref(id))?;
    if force && seal.is_some_and(|seal| is_unreadable(context, id, seal)) {
        store.remove(id, seal)?;
        return Ok(true);
    }
    let Some(run) = store.find(id)? else {
        // An interrupted removal may have left something behind.
        store.remove(id, None)?;
        return Ok(false);
    };
    require_removable(context, &run, force)?;
    store.remove(id, Some(run.seal))?;
    Ok(true)
}

fn is_unreadable(context: &Context, id: &RunId, seal: ObjectId) -> bool {
    !context.repo.has_all_objects(&[seal])
        || context.store().sealed(id).is_err_and(|error| error.code() == Code::Tampered)
}

/// Refuses a run in which a goal still has a workspace. Without `force`, this also refuses a run that
/// holds the only copy of some work, or that has a goal which cannot be read.
fn require_removable(context: &Context, run: &Run, force: bool) -> Result<()> {
    let mut finder = LandingFinder::new(context.store());
    let mut with_workspace = Vec::new();
    let mut with_only_copy = Vec::new();
    for goal_id in run.goal_ids()? {
        let goal = match run.sealed_package(&goal_id) {
            Ok(package) => package.goal,
            Err(_) if force => continue,
            Err(error) => return Err(error),
        };
        if has_only_copy_of_work(context, &mut finder, &goal)? {
            with_only_copy.push(goal.id.clone());
        }
        let is_finished_in_place = goal.spec.in_place && goal.status.is_finished();
        if goal.workspace.is_some() && !is_finished_in_place {
            with_workspace.push(goal.id);
        }
    }

    let id = &run.id;
    if !with_workspace.is_empty() {
        let message = format!("these goals still have a workspace: {}", some_of(&with_workspace));
        let hint = format!("Finish or cancel them, and run `work-package clean --run {id}` first.");
        return Err(Error::new(Code::UnlandedWork, message, hint));
    }
    if !with_only_copy.is_empty() && !force {
        let message = format!("run {id} holds the only copy of work of {}", some_of(&with_only_copy));
        let hint = format!(
            "Land that work, look for it under refs/work-package-saved/{id}/, or pass --force to discard it."
        );
        return Err(Error::new(Code::UnlandedWork, message, hint));
    }
    Ok(())
}

/// Whether the goal has a round that is on no branch, or work that was saved under a ref.
fn has_only_copy_of_work(context: &Context, finder: &mut LandingFinder, goal: &Goal) -> Result<bool> {
    let has_wanted_round = !goal.rounds.is_empty() && goal.status != Status::Cancelled;
    if has_wanted_round && !finder.is_on_some_branch(goal)? {
        return Ok(true);
    }
    Ok(!goal.saved_refs.is_empty() || !saving::set_aside_by_worker(&context.repo, goal)?.is_empty())
}
