//! Gates on the goals around: dependencies, held scopes and capacity.

use super::{Attempt, Facts, OtherGoals, Refusal, ScopeHolder, Step, refuse};
use crate::model::{
    goal::{Goal, Status},
    ids::GoalId,
    text::{counted, some_of},
};

/// The way out for a goal that has started, and whose dependency is cancelled.
const ORPHANED: &str =
    "A cancelled goal satisfies no dependency: cancel this one too, and plan its work as a new goal.";

/// The first unlanded goal among `below` that stands on reworked goals, with those.
pub(super) fn stale_among<'a>(
    board: &'a OtherGoals,
    below: impl IntoIterator<Item = &'a GoalId>,
) -> Option<(&'a GoalId, Vec<&'a GoalId>)> {
    below.into_iter().filter(|id| !board.landed.contains(id)).find_map(|id| {
        let stale = board.ledger.reworked(&board.summary(id)?.stacked_on);
        (!stale.is_empty()).then_some((id, stale))
    })
}

pub fn stale_dependency(step: Step, Facts { goal, board, .. }: Facts) -> Refusal {
    let (id, stale) = match (step, &goal.base) {
        (Step::Start, None) => stale_among(board, &goal.spec.after)?,
        (Step::Start, Some(_)) | (_, None) => return None,
        (_, Some(base)) => (&goal.id, board.ledger.reworked(&base.stacked_on)),
    };
    stale.first()?;
    let hint = match goal.base.is_some() && awaits_cancelled(goal, board) {
        true => ORPHANED.to_owned(),
        false => format!("Run `work-package rebase --run {} --goal {id}`, and review the result.", goal.run),
    };
    refuse(format!("{id} stands on work of {} that was since reworked or cancelled", some_of(&stale)), hint)
}

/// Whether a dependency is cancelled, so that waiting for it is of no use.
pub(super) fn awaits_cancelled(goal: &Goal, board: &OtherGoals) -> bool {
    goal.spec.after.iter().filter_map(|id| board.summary(id)).any(|below| below.status == Status::Cancelled)
}

pub fn dependency_unmet(step: Step, Facts { goal, board, .. }: Facts) -> Refusal {
    let status = |id| board.summary(id).map_or(Status::Ready, |summary| summary.status);
    // A goal that it only overlapped is dropped from the base if cancelled, and awaited if reopened.
    let awaited = |id| {
        if goal.spec.after.contains(id) {
            status(id) != Status::Verified
        } else {
            step == Step::Rebase && !status(id).is_finished()
        }
    };
    let unmet: Vec<_> = goal.prerequisites().into_iter().filter(|id| awaited(id)).collect();
    unmet.first()?;
    let hint = match (awaits_cancelled(goal, board), &goal.base) {
        (false, _) => "It can go on once they are verified.",
        (true, None) => {
            "A cancelled goal satisfies no dependency: import the plan again without it, or cancel this one too."
        }
        (true, Some(_)) => ORPHANED,
    };
    let unmet: Vec<_> = unmet.into_iter().map(|id| format!("{id} ({})", status(id))).collect();
    refuse(format!("{} waits for {}", goal.id, some_of(&unmet)), hint)
}

pub fn dependency_unlanded(step: Step, Facts { goal, board, attempt }: Facts) -> Refusal {
    // A worktree is built with its dependencies' work in it. A checkout has only what is there.
    (step == Step::Land || goal.spec.in_place).then_some(())?;
    let waits = |id: &&GoalId| {
        board.summary(id).is_some_and(|below| {
            let at_hand = step == Step::Start
                && below.in_place.is_some()
                && (attempt.checkout.is_none() || below.in_place == attempt.checkout);
            below.status == Status::Verified && !board.landed.contains(id) && !at_hand
        })
    };
    let unlanded: Vec<_> = goal.prerequisites().into_iter().filter(waits).collect();
    unlanded.first()?;
    refuse(
        format!("{} must land before {}", some_of(&unlanded), goal.id),
        format!(
            "Run `work-package land --run {}`, which lands them in order. If one has landed on another branch, add `--onto {}`.",
            goal.run,
            goal.destination().map_or("BRANCH", |branch| branch.as_str())
        ),
    )
}

fn is_other(goal: &Goal, holder: &ScopeHolder) -> bool {
    (&holder.run, &holder.goal) != (&goal.run, &goal.id)
}

/// Whether the step makes the goal hold paths that it does not hold now.
pub fn takes_scope(step: Step, goal: &Goal, attempt: &Attempt) -> bool {
    match step {
        Step::Start => goal.base.is_none(),
        Step::Amend => goal.holds_scope() && attempt.scope.is_some(),
        Step::Judge => goal.status == Status::Verified && !attempt.passing,
        Step::Freeze | Step::Rebase | Step::Halt | Step::Requeue | Step::Resume => {
            goal.status == Status::Verified
        }
        _ => false,
    }
}

pub fn scope_overlap(step: Step, Facts { goal, board, attempt }: Facts) -> Refusal {
    takes_scope(step, goal, attempt).then_some(())?;
    // A goal that is reopened shares its scope with those built on it, which become stale.
    let related = |holder: &ScopeHolder| {
        holder.run == goal.run
            && (board.summary(&holder.goal).is_some_and(|above| above.stacked_on.contains_key(&goal.id))
                || goal.base.as_ref().is_some_and(|base| base.stacked_on.contains_key(&holder.goal)))
    };
    let scope = attempt.scope.as_ref().unwrap_or(&goal.spec.paths);
    // A view asks this of every waiting goal, and naming all that each overlaps would be quadratic.
    let holders: Vec<_> = match (&attempt.caller, &goal.base) {
        (None, None) => board.last_holder_of(scope).into_iter().collect(),
        _ => board.holders_of(scope).collect(),
    };
    let rivals = holders.into_iter().filter(|holder| is_other(goal, holder) && !related(holder));
    let mut names: Vec<_> = rivals.map(|holder| format!("{}/{}", holder.run, holder.goal)).collect();
    names.sort();
    names.dedup();
    names.first()?;
    refuse(
        format!("the scope of {} overlaps that of {}, which goes first", goal.id, some_of(&names)),
        "Wait until that is verified or cancelled, or narrow the scope. `create` can queue a goal with --after GOAL or --no-start.",
    )
}

pub fn checkout_busy(_: Step, Facts { goal, board, attempt }: Facts) -> Refusal {
    let holder = board.working_in(attempt.checkout.as_ref()?).find(|holder| is_other(goal, holder))?;
    refuse(
        format!("the in-place goal {}/{} is under way in that checkout", holder.run, holder.goal),
        "Wait until it is verified or cancelled. `create` can queue a goal with --after GOAL or --no-start.",
    )
}

pub fn max_parallel(_: Step, Facts { goal, board, .. }: Facts) -> Refusal {
    let most = goal.spec.policy.max_parallel?.get();
    (!goal.status.is_active() && board.active_beside(&goal.id) >= most).then_some(())?;
    refuse(
        format!("run {} may have {} under way at once", goal.run, counted(most, "goal")),
        "Wait until one is verified. `create` can queue a goal with --after GOAL or --no-start.",
    )
}
