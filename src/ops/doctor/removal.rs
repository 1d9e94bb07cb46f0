//! Removes a run on purpose.

use crate::{
    Code, Error, Result,
    landing::landed::LandingFinder,
    model::{goal::Status, ids::RunId, text::some_of},
    ops::Context,
    store::{self},
    workflow::saving,
};

/// Removes a run, and says whether there was one. Files that were rescued from it stay.
pub fn remove(context: &Context, id: &RunId, force: bool) -> Result<bool> {
    let store = context.store();
    let seal = context.repo.reference(&store::seal_ref(id))?;
    let is_unreadable = |seal| {
        !context.repo.is_whole(&[seal]) || store.sealed(id).is_err_and(|error| error.code() == Code::Tampered)
    };
    if force && seal.is_some_and(is_unreadable) {
        return store.remove(id, seal).map(|()| true);
    }
    let Some(run) = store.find(id)? else { return store.remove(id, None).map(|()| false) };
    let (mut finder, mut occupied, mut unlanded) =
        (LandingFinder::new(context.store()), Vec::new(), Vec::new());
    for goal in run.goal_ids()? {
        let goal = match run.sealed_package(&goal) {
            Err(_) if force => continue,
            package => package?.goal,
        };
        let only_copy = !goal.rounds.is_empty()
            && goal.status != Status::Cancelled
            && !finder.is_on_some_branch(&goal)?;
        if only_copy
            || !goal.saved_refs.is_empty()
            || !saving::set_aside_by_worker(&context.repo, &goal)?.is_empty()
        {
            unlanded.push(goal.id.clone());
        }
        occupied.extend(
            (goal.workspace.is_some() && !(goal.spec.in_place && goal.status.is_finished()))
                .then_some(goal.id),
        );
    }
    if !occupied.is_empty() {
        let hint = format!("Finish or cancel them, and run `work-package clean --run {id}` first.");
        return Err(Error::new(
            Code::UnlandedWork,
            format!("these goals still have a workspace: {}", some_of(&occupied)),
            hint,
        ));
    }
    if !unlanded.is_empty() && !force {
        let message = format!("run {id} holds the only copy of work of {}", some_of(&unlanded));
        return Err(Error::new(
            Code::UnlandedWork,
            message,
            format!(
                "Land that work, look for it under refs/work-package-saved/{id}/, or pass --force to discard it."
            ),
        ));
    }
    store.remove(id, Some(run.seal)).map(|()| true)
}
