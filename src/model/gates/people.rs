//! Gates on who acts, and on their receipts.

use super::{Facts, Refusal, Step, refuse};
use crate::model::{ids::Actor, text::joined};

pub fn actor_required(_: Step, Facts { goal, attempt, .. }: Facts) -> Refusal {
    let unnamed = attempt.caller.as_ref()?.actor.is_none();
    (unnamed && goal.spec.policy.wants_actor()).then_some(())?;
    refuse("the policy wants a named actor", "Pass --actor NAME, or set WORK_PACKAGE_ACTOR.")
}

pub fn unknown_actor(_: Step, Facts { goal, attempt, .. }: Facts) -> Refusal {
    let policy = &goal.spec.policy;
    let mut names = attempt.caller.iter().flat_map(|caller| &caller.actor).chain(&attempt.named);
    let stranger = names.find(|name| !policy.admits(name))?;
    refuse(
        format!("{stranger} is not among the policy's actors"),
        format!("Use one of: {}.", joined(&policy.actors, ", ")),
    )
}

pub fn own_work(step: Step, Facts { goal, attempt, .. }: Facts) -> Refusal {
    let caller = attempt.caller.as_ref()?;
    let harmless = match step {
        // In place, a rebase forgives commits outside the scope.
        Step::Rebase => !goal.spec.in_place,
        // A new brief changes what the work is judged against, and renews its rounds.
        Step::Requeue => attempt.brief.is_none(),
        _ => false,
    };
    if harmless {
        return None;
    }
    let worked = |name: &&Actor| goal.worker.iter().chain(&goal.workers).any(|worker| worker.is(name));
    let hint = "Leave this to the scheduler or a reviewer, under their own --actor.";
    match caller.actor.iter().chain(&attempt.named).find(worked) {
        Some(name) => {
            refuse(format!("{name} is the worker of {}, and cannot rule on its own work", goal.id), hint)
        }
        None if caller.actor.is_none() && caller.in_worktree => {
            refuse(format!("an unnamed actor in the worktree of {} counts as its worker", goal.id), hint)
        }
        None => None,
    }
}

pub fn already_claimed(step: Step, Facts { goal, attempt, .. }: Facts) -> Refusal {
    let actor = attempt.caller.as_ref().and_then(|caller| caller.actor.as_ref());
    let claimed = match step {
        Step::Renew => goal.worker.as_ref().zip(actor).is_some_and(|(worker, actor)| !worker.is(actor)),
        _ => goal.status.is_active(),
    };
    let by = goal.worker.as_ref().map_or("an unnamed worker", Actor::as_str);
    claimed.then_some(())?;
    refuse(
        format!("{} is claimed by {by}", goal.id),
        format!("To take it over, run `{}`.", goal.command("transfer --to NAME")),
    )
}

pub fn invocation_required(_: Step, Facts { goal, attempt, .. }: Facts) -> Refusal {
    (goal.spec.policy.require_invocation && attempt.caller.is_some() && attempt.invocation.is_none())
        .then_some(())?;
    refuse("the policy wants the id of the agent run that did this", "Pass --invocation SOURCE:ID.")
}

pub fn invocation_reused(step: Step, Facts { goal, attempt, .. }: Facts) -> Refusal {
    let invocation = attempt.invocation.as_ref()?;
    let mut verdicts = goal.rounds.iter().flat_map(|round| &round.verdicts);
    let reused = match step {
        Step::Judge => goal.worker_invocations.contains(invocation),
        _ => verdicts.any(|judged| judged.invocation.as_ref() == Some(invocation)),
    };
    reused.then_some(())?;
    refuse(
        format!("{invocation} cannot be both worker and reviewer of {}", goal.id),
        "Use a separate agent run for each.",
    )
}

pub fn fresh_reviewer_required(_: Step, Facts { goal, attempt, .. }: Facts) -> Refusal {
    let (_, earlier) = goal.rounds.split_last().filter(|_| goal.spec.policy.fresh_reviewer)?;
    let hint = "Give the round to a new reviewer, named on the verdict's `Reviewer:` line.";
    let Some(reviewer) = &attempt.named else {
        return refuse("the policy wants each round's reviewer named", hint);
    };
    let seen = earlier.iter().find(|round| {
        round.verdicts.iter().any(|judged| {
            judged.verdict.reviewer.as_ref().is_some_and(|name| name.is(reviewer))
                || (judged.invocation.is_some() && judged.invocation == attempt.invocation)
        })
    })?;
    refuse(format!("{reviewer}, or its invocation, already judged round {}", seen.number), hint)
}
