//! Gates on the goals that must come before this one.

use super::{OtherGoals, Refusal};
use crate::model::{
    goal::{Goal, Status},
    ids::GoalId,
};

/// A goal does not start on a dependency that is itself stacked on reworked goals.
pub fn dependency_is_stale(goal: &Goal, others: &OtherGoals) -> Option<Refusal> {
    if goal.base.is_some() {
        return None;
    }
    let stale = goal.spec.after.iter().find(|dependency| others.is_stale(dependency))?;
    Some(Refusal::StaleDependency {
        stale: stale.clone(),
        reworked: others.reworked_below(stale),
        dependency_is_cancelled: others.any_cancelled(&goal.spec.after),
    })
}

/// A goal does not land if its base has work that was since reworked or cancelled.
pub fn base_is_stale(goal: &Goal, others: &OtherGoals) -> Option<Refusal> {
    let reworked = others.ledger.reworked(&goal.base.as_ref()?.stacked_on);
    if reworked.is_empty() {
        return None;
    }
    let dependency_is_cancelled = others.any_cancelled(&goal.spec.after);
    Some(Refusal::StaleDependency { stale: goal.id.clone(), reworked, dependency_is_cancelled })
}

/// Every declared dependency must be verified.
pub fn dependency_unmet(goal: &Goal, others: &OtherGoals) -> Option<Refusal> {
    waiting_for(goal, others, |id, status| status != Status::Verified && goal.spec.after.contains(id))
}

/// A rebase also waits for the goals that this one is stacked on only because their scopes overlap.
/// If such a goal is cancelled, the rebase drops it from the base.
pub fn prerequisite_unfinished(goal: &Goal, others: &OtherGoals) -> Option<Refusal> {
    waiting_for(goal, others, |id, status| match status {
        Status::Verified => false,
        Status::Cancelled => goal.spec.after.contains(id),
        _ => true,
    })
}

fn waiting_for(
    goal: &Goal,
    others: &OtherGoals,
    is_awaited: impl Fn(&GoalId, Status) -> bool,
) -> Option<Refusal> {
    let prerequisites = goal.prerequisites().into_iter().map(|id| (id, others.status_of(id)));
    let unmet: Vec<_> = prerequisites
        .filter(|(id, status)| is_awaited(id, *status))
        .map(|(id, status)| (id.clone(), status))
        .collect();
    if unmet.is_empty() {
        return None;
    }
    Some(Refusal::DependencyUnmet { unmet, dependency_is_cancelled: others.any_cancelled(&goal.spec.after) })
}

/// Goals land in order.
pub fn dependency_unlanded(goal: &Goal, others: &OtherGoals) -> Option<Refusal> {
    let unlanded = unlanded_prerequisites(goal, others);
    (!unlanded.is_empty()).then_some(Refusal::DependencyUnlanded(unlanded))
}

/// A worktree is made with the work of its dependencies in it, but an in-place goal has only what its
/// checkout has. So each dependency must have landed, or have been done in that same checkout.
pub fn missing_from_checkout(goal: &Goal, others: &OtherGoals, checkout: Option<&str>) -> Option<Refusal> {
    if !goal.spec.in_place {
        return None;
    }
    let was_done_here = |id: &GoalId| {
        let its_checkout = others.summary(id).and_then(|summary| summary.checkout.as_deref());
        its_checkout.is_some() && (checkout.is_none() || its_checkout == checkout)
    };
    let mut missing = unlanded_prerequisites(goal, others);
    missing.retain(|id| !was_done_here(id));
    (!missing.is_empty()).then_some(Refusal::DependencyUnlanded(missing))
}

fn unlanded_prerequisites(goal: &Goal, others: &OtherGoals) -> Vec<GoalId> {
    let is_unlanded = |id: &&GoalId| others.ledger.is_verified(id) && !others.landed.contains(id);
    goal.prerequisites().into_iter().filter(is_unlanded).cloned().collect()
}
