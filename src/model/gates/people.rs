//! Gates on who acts, and on the agent runs that they name.

use super::{Caller, Refusal};
use crate::model::{
    goal::Goal,
    ids::{Actor, Invocation},
    round::Judged,
};

fn actor_of(caller: &Caller) -> Option<&Actor> {
    match caller {
        Caller::Command { actor, .. } => actor.as_ref(),
        Caller::Preview => None,
    }
}

pub fn actor_required(goal: &Goal, caller: &Caller) -> Option<Refusal> {
    let is_unnamed = matches!(caller, Caller::Command { actor: None, .. });
    (is_unnamed && goal.spec.policy.requires_actor()).then_some(Refusal::ActorRequired)
}

/// `named` is the worker or reviewer that the step names.
pub fn unknown_actor(goal: &Goal, caller: &Caller, named: Option<&Actor>) -> Option<Refusal> {
    let mut names = actor_of(caller).into_iter().chain(named);
    let stranger = names.find(|name| !goal.spec.policy.allows_actor(name))?;
    Some(Refusal::UnknownActor(stranger.clone()))
}

pub fn own_work(goal: &Goal, caller: &Caller, named: Option<&Actor>) -> Option<Refusal> {
    let Caller::Command { actor, in_worktree } = caller else { return None };
    if let Some(worker) = actor.iter().chain(named).find(|name| goal.was_worked_on_by(name)) {
        return Some(Refusal::OwnWork(Some(worker.clone())));
    }
    (actor.is_none() && *in_worktree).then_some(Refusal::OwnWork(None))
}

pub fn already_claimed(goal: &Goal) -> Option<Refusal> {
    goal.status.is_active().then_some(Refusal::AlreadyClaimed)
}

pub fn claimed_by_another(goal: &Goal, caller: &Caller) -> Option<Refusal> {
    let worker = goal.worker.as_ref()?;
    let actor = actor_of(caller)?;
    (!worker.is(actor)).then_some(Refusal::AlreadyClaimed)
}

pub fn invocation_required(goal: &Goal, caller: &Caller, invocation: Option<&Invocation>) -> Option<Refusal> {
    let is_missing = matches!(caller, Caller::Command { .. }) && invocation.is_none();
    (is_missing && goal.spec.policy.require_invocation).then_some(Refusal::InvocationRequired)
}

/// An agent run that worked on the goal cannot review it.
pub fn invocation_has_worked(goal: &Goal, invocation: Option<&Invocation>) -> Option<Refusal> {
    let invocation = invocation?;
    goal.worker_invocations.contains(invocation).then(|| Refusal::InvocationReused(invocation.clone()))
}

/// An agent run that reviewed the goal cannot work on it.
pub fn invocation_has_reviewed(goal: &Goal, invocation: Option<&Invocation>) -> Option<Refusal> {
    let invocation = invocation?;
    let mut verdicts = goal.rounds.iter().flat_map(|round| &round.verdicts);
    let has_reviewed = verdicts.any(|judged| judged.invocation.as_ref() == Some(invocation));
    has_reviewed.then(|| Refusal::InvocationReused(invocation.clone()))
}

pub fn fresh_reviewer_required(
    goal: &Goal,
    reviewer: Option<&Actor>,
    invocation: Option<&Invocation>,
) -> Option<Refusal> {
    if !goal.spec.policy.fresh_reviewer {
        return None;
    }
    let (_latest, earlier_rounds) = goal.rounds.split_last()?;
    let Some(reviewer) = reviewer else { return Some(Refusal::ReviewerUnnamed) };
    let is_theirs = |judged: &Judged| {
        judged.verdict.reviewer.as_ref().is_some_and(|name| name.is(reviewer))
            || (invocation.is_some() && judged.invocation.as_ref() == invocation)
    };
    let round = earlier_rounds.iter().find(|round| round.verdicts.iter().any(is_theirs))?;
    Some(Refusal::ReviewerNotFresh { reviewer: reviewer.clone(), judged_round: round.number })
}
