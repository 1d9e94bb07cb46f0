//! The branch that a whole run lands on, which `plan --onto` and `drive --onto` set for good.

use super::{Context, landings::Landings};
use crate::{
    Result,
    model::{
        event::{Event, Spec},
        gates::Step,
        goal::Status,
        ids::{Branch, RunId},
        journal::Entry,
        run::RunEvent,
    },
    store::{Author, FileCheck, Package},
};

/// The target that was set for the run, if the run exists and has one.
pub(crate) fn of_run(context: &Context, run: &RunId) -> Result<Option<Branch>> {
    Ok(context.store().sealed(run)?.map(|run| run.state()).transpose()?.and_then(|state| state.target))
}

/// Points each of `packages` that has not landed at `target`. Gives the run's own event, if that is
/// news. Nothing is stored until the caller seals them together.
pub(crate) fn retarget(
    context: &Context,
    author: &Author,
    run: &RunId,
    packages: &mut [&mut Package],
    target: &Branch,
) -> Result<Option<Entry<RunEvent>>> {
    let mut landings = Landings::new(&context.repo);
    for package in packages {
        let goal = &package.goal;
        if goal.spec.target.as_ref() == Some(target)
            || goal.status == Status::Cancelled
            || landings.of(goal)?.is_some()
        {
            continue;
        }
        context.pass_alone(Step::Note, author, goal)?;
        // If the new branch does not exist yet, the goal starts from where it would have started anyway.
        let created_at_commit = Some(context.target_tip(goal)?);
        let spec = Box::new(Spec { target: Some(target.clone()), created_at_commit, ..goal.spec.clone() });
        package
            .record(author, Event::Respecified { spec, reason: format!("the run now lands on {target}") })?;
    }
    if of_run(context, run)?.as_ref() == Some(target) {
        return Ok(None);
    }
    author.entry(RunEvent::Targeted { target: target.clone() }, Default::default()).map(Some)
}

/// Sets the target of a run that exists, and of its goals, in one step.
pub(crate) fn set(context: &Context, author: &Author, id: &RunId, target: &Branch) -> Result<()> {
    context.check_target(target)?;
    let _turn = context.store().local().lock_plan()?;
    let run = context.store().open(id)?;
    let mut packages: Vec<_> =
        run.goals().map(|goal| run.package(&goal, FileCheck::Seal)).collect::<Result<_>>()?;
    let mut packages: Vec<_> = packages.iter_mut().collect();
    let event = retarget(context, author, id, &mut packages, target)?;
    context.store().commit(id, &mut packages, event.as_slice())
}
