//! The rules that can refuse a step. Every command asks [`refusals`], and so do `status` and `drive`,
//! so no two of them can disagree.
//!
//! A gate is a function that takes the facts that it needs, and returns a [`Refusal`] if it is shut.
//! docs/architecture.md says how to add one.

mod delivery;
mod dependencies;
mod other_goals;
mod people;
mod refusal;
mod review;
mod sharing;
mod status;
mod step;

pub use self::{
    other_goals::{OtherGoals, ScopeHolder},
    refusal::{ContractLacks, EvidenceLacks, Refusal},
    step::{Caller, Step},
};
use super::goal::Goal;

/// Why `caller` may not take `step`. With no refusal, they may. The first refusal gives the error its code.
pub fn refusals(step: &Step, goal: &Goal, others: &OtherGoals, caller: &Caller) -> Vec<Refusal> {
    let for_every_step =
        [people::actor_required(goal, caller), people::unknown_actor(goal, caller, step.named_actor())];
    for_every_step.into_iter().chain(gates_of(step, goal, others, caller)).flatten().collect()
}

/// The answer of each gate that guards `step`.
fn gates_of(step: &Step, goal: &Goal, others: &OtherGoals, caller: &Caller) -> Vec<Option<Refusal>> {
    // These five guard many steps, and take the same arguments for all.
    let own_work = || people::own_work(goal, caller, step.named_actor());
    let already_landed = || status::already_landed(goal, others);
    let wrong_status = || status::wrong_status(goal, step);
    let scope_overlap = || sharing::scope_overlap(goal, others, step.takes_scope(goal)?, caller);
    let checkout_busy = || sharing::checkout_busy(goal, others, step.checkout()?);

    match step {
        Step::Note | Step::StartAgain { .. } => vec![],
        Step::Start { checkout, .. } => vec![
            people::already_claimed(goal),
            wrong_status(),
            status::brief_blocked(goal),
            status::not_ready(goal),
            dependencies::dependency_is_stale(goal, others),
            dependencies::dependency_unmet(goal, others),
            dependencies::missing_from_checkout(goal, others, checkout.as_deref()),
            scope_overlap(),
            checkout_busy(),
            sharing::max_parallel(goal, others),
            delivery::contract_not_ready(goal, others),
            delivery::stale_contract(goal, others),
            delivery::slice_unverified(goal, others),
        ],
        Step::Heartbeat => vec![people::claimed_by_another(goal, caller), wrong_status()],
        Step::Transfer { .. } => vec![wrong_status()],
        Step::Amend { .. } => vec![own_work(), already_landed(), wrong_status(), scope_overlap()],
        Step::AllowSecret | Step::ReplaceCommands => vec![own_work(), wrong_status()],
        Step::Review { invocation, report_is_blank, .. } => vec![
            already_landed(),
            status::rounds_exhausted(goal),
            wrong_status(),
            scope_overlap(),
            checkout_busy(),
            review::report_required(goal, *report_is_blank),
            people::invocation_required(goal, caller, invocation.as_ref()),
            people::invocation_has_reviewed(goal, invocation.as_ref()),
        ],
        Step::Rebase => vec![
            // In place, a rebase takes commits outside the scope into the base, where nobody reviews them.
            if goal.spec.in_place { own_work() } else { None },
            already_landed(),
            status::rounds_exhausted(goal),
            wrong_status(),
            dependencies::prerequisite_unfinished(goal, others),
            scope_overlap(),
        ],
        Step::Verdict { reviewer, invocation, passing } => vec![
            own_work(),
            already_landed(),
            status::rounds_exhausted(goal),
            review::not_reviewed(goal),
            wrong_status(),
            scope_overlap(),
            people::invocation_required(goal, caller, invocation.as_ref()),
            people::invocation_has_worked(goal, invocation.as_ref()),
            people::fresh_reviewer_required(goal, reviewer.as_ref(), invocation.as_ref()),
            review::passes_a_failed_tree(goal, *passing),
        ],
        Step::Verify { edited_since_round, has_commands } => vec![
            review::not_reviewed(goal),
            wrong_status(),
            review::stale_review(goal, *edited_since_round),
            review::no_commands(*has_commands),
        ],
        Step::Decide => vec![own_work(), already_landed(), review::not_reviewed(goal), wrong_status()],
        Step::RecordVerified { edited_since_round, has_commands, proof } => vec![
            own_work(),
            status::rounds_exhausted(goal),
            review::not_reviewed(goal),
            wrong_status(),
            delivery::contract_not_ready(goal, others),
            delivery::stale_contract(goal, others),
            delivery::slice_unverified(goal, others),
            review::stale_review(goal, *edited_since_round),
            review::verdict_required(goal),
            review::verdict_failed(goal),
            review::open_findings(goal),
            review::low_confidence(goal),
            review::verification_required(caller, *has_commands, proof),
            review::verification_failed(goal),
            delivery::evidence_required(goal, caller, proof),
        ],
        Step::RecordBlockedOrFailed => vec![already_landed(), wrong_status(), scope_overlap()],
        Step::RecordReady { new_brief, project_has_changed } => {
            let same_brief = status::same_brief(goal, new_brief.as_ref(), *project_has_changed);
            let renews_budget = goal.failure.is_some() && same_brief.is_none();
            vec![
                // A new brief also changes what the work is judged against.
                if new_brief.is_some() || renews_budget { own_work() } else { None },
                already_landed(),
                if goal.failure.is_some() { None } else { status::rounds_exhausted(goal) },
                wrong_status(),
                same_brief,
                scope_overlap(),
            ]
        }
        Step::RecordInProgress => vec![
            already_landed(),
            status::rounds_exhausted(goal),
            wrong_status(),
            status::must_be_requeued(goal),
            scope_overlap(),
            sharing::max_parallel(goal, others),
        ],
        Step::RecordCancelled => vec![already_landed()],
        Step::Land { .. } => vec![
            own_work(),
            status::not_verified(goal),
            dependencies::base_is_stale(goal, others),
            dependencies::dependency_unmet(goal, others),
            dependencies::dependency_unlanded(goal, others),
            checkout_busy(),
            review::verification_failed(goal),
        ],
    }
}
