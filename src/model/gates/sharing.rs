//! Gates on what goals compete for: paths, the user's checkouts, and the seats of `maxParallel`.

use super::{Caller, OtherGoals, Refusal, ScopeHolder};
use crate::model::{goal::Goal, scope::Scope};

/// `scope` is what the goal would hold.
pub fn scope_overlap(goal: &Goal, others: &OtherGoals, scope: &Scope, caller: &Caller) -> Option<Refusal> {
    let holders: Vec<_> = match (caller, &goal.base) {
        // `status` asks this for every waiting goal, and naming all that each overlaps would be quadratic.
        (Caller::Preview, None) => others.last_holder_of(scope).into_iter().collect(),
        _ => others.holders_of(scope).collect(),
    };
    let rivals =
        holders.into_iter().filter(|holder| !holder.is(goal) && !is_in_same_stack(goal, holder, others));
    let mut rivals: Vec<_> = rivals.map(|holder| (holder.run.clone(), holder.goal.clone())).collect();
    rivals.sort();
    rivals.dedup();
    (!rivals.is_empty()).then_some(Refusal::ScopeOverlap(rivals))
}

/// A goal may be reopened while the goals that are stacked on it hold the same paths. They become stale.
fn is_in_same_stack(goal: &Goal, holder: &ScopeHolder, others: &OtherGoals) -> bool {
    let is_above =
        || others.summary(&holder.goal).is_some_and(|summary| summary.stacked_on.contains_key(&goal.id));
    let is_below = || goal.base.as_ref().is_some_and(|base| base.stacked_on.contains_key(&holder.goal));
    holder.run == goal.run && (is_above() || is_below())
}

pub fn checkout_busy(goal: &Goal, others: &OtherGoals, checkout: &str) -> Option<Refusal> {
    let holder = others.working_in(checkout).find(|holder| !holder.is(goal))?;
    Some(Refusal::CheckoutBusy(holder.run.clone(), holder.goal.clone()))
}

pub fn max_parallel(goal: &Goal, others: &OtherGoals) -> Option<Refusal> {
    let most = goal.spec.policy.max_parallel?.get();
    if goal.status.is_active() {
        return None;
    }
    // The goals that are stacked on this one cannot finish before it does. If it waited for their seats,
    // it would wait for ever.
    let waiting_for_it = if goal.base.is_some() { others.active_above(&goal.id) } else { 0 };
    let seats_taken = others.active_besides(&goal.id) - waiting_for_it;
    (seats_taken >= most).then_some(Refusal::MaxParallel(most))
}
