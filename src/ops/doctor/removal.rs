//! Removes a run on purpose.

use crate::{
    Code, Error, Result,
    model::{goal::Status, ids::RunId, text::some_of},
    ops::{Context, landings::Landings},
    store::{FileCheck, SEALS},
};

/// Removes a run, and says whether there was one. Files that were rescued from it stay.
pub fn remove(context: &Context, id: &RunId, force: bool) -> Result<bool> {
    let (store, _turn) = (context.store(), context.store().local().lock_plan()?);
    let seal = context.repo.reference(&format!("{SEALS}{id}"))?;
    if force && seal.is_some_and(|seal| !context.repo.is_whole(&[seal])) {
        return store.remove(id, seal).map(|()| true);
    }
    let Some(run) = store.find(id)? else { return store.remove(id, None).map(|()| false) };
    let (mut landings, mut occupied, mut unlanded) = (Landings::new(&context.repo), Vec::new(), Vec::new());
    for goal in run.goals() {
        let goal = match run.package(&goal, FileCheck::Seal) {
            Err(_) if force => continue,
            package => package?.goal,
        };
        let only_copy = !goal.rounds.is_empty()
            && goal.status != Status::Cancelled
            && !landings.is_on_some_branch(&goal)?;
        if only_copy || !goal.saved_refs.is_empty() || !context.set_aside_by_worker(&goal)?.is_empty() {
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
    store.remove(id, Some(run.commit)).map(|()| true)
}
