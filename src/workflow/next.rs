//! Gathers from the disk and from git what [`next_action`] needs to know.

use super::{context::Context, failure, other_goals, workspace};
use crate::{
    Result,
    landing::{
        landed::LandingFinder,
        merging::{self, RoundMerge},
        stacking,
    },
    model::{
        gates::OtherGoals,
        goal::{Goal, Status},
        next_action::{NextAction, Observed, next_action},
    },
    verification::suite,
};

/// The next action of one goal, for `drive`.
///
/// This does not scan the workspace for late edits, since the verb that `drive` runs next finds them
/// anyway. Nor is the claim ever stale: `drive` is the one who holds it.
pub fn for_drive(context: &Context, goal: &Goal) -> Result<NextAction> {
    let run = context.store().open(&goal.run)?;
    let mut finder = LandingFinder::new(context.store());
    let mut others = other_goals::around(&run, goal)?;
    other_goals::add_holders_in_run(&run, &mut others)?;
    if finder.landing_on_own_target(goal)?.is_some() {
        others.landed.insert(goal.id.clone());
    }
    other_goals::mark_landed_prerequisites(&run, goal, &mut others, &mut finder)?;
    let has_workspace = workspace::find(context, goal)?.is_some();
    Ok(next_action(goal, &others, &observe(context, goal, &others, has_workspace)?))
}

/// What can be observed cheaply. It says that there are no late edits, and that the claim is fresh.
pub fn observe(context: &Context, goal: &Goal, others: &OtherGoals, has_workspace: bool) -> Result<Observed> {
    Ok(Observed {
        has_workspace,
        claim_is_stale: false,
        edited_since_round: false,
        conflicts_with_target: would_conflict(context, goal, others),
        project_has_changed: failure::project_has_changed(context, goal)?,
        starts_over_on_old_base: starts_over_on_old_base(context, goal)?,
        has_commands: !suite::commands_for_round(goal, &context.config()?.verify).is_empty(),
        checkout: checkout_needed_by(context, goal)?,
    })
}

fn starts_over_on_old_base(context: &Context, goal: &Goal) -> Result<bool> {
    // A goal that was given a commit to start from stays there, and one in place follows its checkout.
    let follows_target = goal.spec.base.is_none() && !goal.spec.in_place;
    match &goal.base {
        Some(base) if goal.attempts.starts_over && follows_target => {
            Ok(stacking::target_tip(&context.repo, goal)? != base.fork_point)
        }
        _ => Ok(false),
    }
}

/// Whether landing the goal now would conflict. If that cannot be told, `land` will say why.
fn would_conflict(context: &Context, goal: &Goal, others: &OtherGoals) -> bool {
    let is_next_to_land = goal.status == Status::Verified
        && !others.landed.contains(&goal.id)
        && goal.prerequisites().into_iter().all(|below| others.landed.contains(below));
    let (true, Some(round), Some(base)) = (is_next_to_land, goal.rounds.last(), &goal.base) else {
        return false;
    };
    match stacking::target_tip(&context.repo, goal) {
        Ok(tip) if tip != base.fork_point => matches!(
            merging::merge_round(&context.repo, goal, &round.frozen, tip),
            Ok(RoundMerge::Conflicts(_) | RoundMerge::LeavesScope(_))
        ),
        _ => false,
    }
}

/// The caller's checkout, if the goal is about to start in it or to land on its branch.
pub fn checkout_needed_by(context: &Context, goal: &Goal) -> Result<Option<String>> {
    let Some(here) = &context.repo.here else { return Ok(None) };
    let is_needed = match goal.status {
        Status::Ready => goal.spec.in_place,
        Status::Verified if goal.landed.is_none() && goal.spec.target.is_some() => {
            here.head()?.branch == goal.spec.target
        }
        _ => false,
    };
    Ok(is_needed.then(|| here.name()))
}
