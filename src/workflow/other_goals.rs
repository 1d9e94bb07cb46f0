//! Reads what the gates need to know about the rest of a run. The cost does not depend on the run's size.

use super::context::Context;
use crate::{
    Result,
    landing::landed::LandingFinder,
    model::{
        gates::{OtherGoals, ScopeHolder, Step},
        goal::Goal,
        ids::{ObjectId, RunId},
        ledger::Ledger,
        run::RunState,
    },
    store::Run,
};

/// For a step that a command takes. `tip` is the commit that the step builds on, if it builds on one.
pub fn for_step(
    context: &Context,
    run: Option<&Run>,
    goal: &Goal,
    step: &Step,
    tip: Option<ObjectId>,
) -> Result<OtherGoals> {
    let Some(run) = run else {
        return Ok(OtherGoals::new(goal.run.clone(), Ledger::default(), RunState::default()));
    };
    let mut others = around(run, goal)?;
    // Scopes can be large, so they are read only if a gate will look at them.
    if step.competes(goal) {
        add_holders_in_run(run, &mut others)?;
    }
    let mut finder = LandingFinder::new(context.store());
    // `land` has looked for the goal's own work on the branch before it asks the gates.
    if !matches!(step, Step::Land { .. }) && finder.landing_on_own_target(goal)?.is_some() {
        others.landed.insert(goal.id.clone());
    }
    if let Some(tip) = tip {
        for below in verified_prerequisites(run, goal, &others.ledger)? {
            if finder.landing_in_history_of(&below, tip)?.is_some() {
                others.landed.insert(below.id);
            }
        }
    }
    Ok(others)
}

/// The goal's prerequisites, and the goals that those are stacked on. Nothing is marked as landed yet.
pub fn around(run: &Run, goal: &Goal) -> Result<OtherGoals> {
    if goal.spec.ui.is_some() {
        // The gates on UI contracts look at every slice of the run.
        return Ok(OtherGoals::new(run.id.clone(), run.ledger()?, run.state()?));
    }
    let mut ledger = run.summaries(goal.prerequisites())?;
    let further_below = run.summaries(ledger.goals.values().flat_map(|below| below.stacked_on.keys()))?;
    ledger.goals.extend(further_below.goals);
    Ok(OtherGoals::new(run.id.clone(), ledger, RunState::default()))
}

pub fn add_holders_in_run(run: &Run, others: &mut OtherGoals) -> Result<()> {
    let holders = run.scope_holders()?;
    others.add_holders(ScopeHolder::all_in(&run.id, &holders));
    others.ledger.goals.extend(holders.goals);
    Ok(())
}

pub fn holders_in_other_runs(context: &Context, run: &RunId) -> Result<Vec<ScopeHolder>> {
    context.store().scope_holders(|other| other != run)
}

/// Only verified work can have landed, and `ledger` tells which that is without reading a journal.
pub fn verified_prerequisites(run: &Run, goal: &Goal, ledger: &Ledger) -> Result<Vec<Goal>> {
    goal.prerequisites().into_iter().filter(|id| ledger.is_verified(id)).map(|id| run.goal(id)).collect()
}

/// Marks those of the goal's prerequisites as landed whose work is on their own targets.
pub fn mark_landed_prerequisites(
    run: &Run,
    goal: &Goal,
    others: &mut OtherGoals,
    finder: &mut LandingFinder,
) -> Result<()> {
    for below in verified_prerequisites(run, goal, &others.ledger)? {
        if finder.landing_on_own_target(&below)?.is_some() {
            others.landed.insert(below.id);
        }
    }
    Ok(())
}
