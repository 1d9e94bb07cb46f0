//! Gates on the goal's own status and brief.

use super::{OtherGoals, Refusal, Step};
use crate::model::{
    files,
    goal::{Goal, Status},
    ids::Digest,
};

pub fn already_landed(goal: &Goal, others: &OtherGoals) -> Option<Refusal> {
    // A report-only goal counts as landed as soon as it is verified, but can still be reopened.
    (others.landed.contains(&goal.id) && !goal.spec.report_only).then_some(Refusal::AlreadyLanded)
}

pub fn rounds_exhausted(goal: &Goal) -> Option<Refusal> {
    goal.exhausted.then_some(Refusal::RoundsExhausted)
}

pub fn wrong_status(goal: &Goal, step: &Step) -> Option<Refusal> {
    let status = goal.status;
    let has_started = goal.base.is_some();
    let is_allowed = match step {
        Step::Note | Step::StartAgain { .. } | Step::RecordCancelled | Step::Land { .. } => true,
        _ if status == Status::Cancelled => false,
        Step::Start { .. } => status == Status::Ready || status.is_active(),
        Step::Heartbeat => has_started && !matches!(status, Status::Ready | Status::Verified),
        Step::Amend { .. } | Step::Transfer { .. } => status != Status::Verified,
        Step::Decide => status != Status::Failed,
        Step::RecordInProgress => has_started,
        Step::RecordBlockedOrFailed
        | Step::RecordReady { .. }
        | Step::ReplaceCommands
        | Step::Verify { .. } => true,
        Step::AllowSecret
        | Step::Review { .. }
        | Step::Rebase
        | Step::Verdict { .. }
        | Step::RecordVerified { .. } => {
            // If the rounds have run out, `rounds_exhausted` refuses with a better message.
            status.is_active() || status == Status::Verified || (status == Status::Blocked && goal.exhausted)
        }
    };
    (!is_allowed).then_some(Refusal::WrongStatus)
}

pub fn not_verified(goal: &Goal) -> Option<Refusal> {
    (goal.status != Status::Verified).then_some(Refusal::NotVerified)
}

/// Work that has failed is tried again only if something has changed since: the brief, the scope, the
/// commands or the base.
pub fn same_brief(goal: &Goal, new_brief: Option<&Digest>, project_has_changed: bool) -> Option<Refusal> {
    let failure = goal.failure.as_ref()?;
    let has_same_brief = new_brief.or(goal.files.get(files::BRIEF)) == failure.brief.as_ref();
    (has_same_brief && !failure.is_amended && !project_has_changed).then_some(Refusal::SameBrief)
}

/// Going straight back to the worker would avoid [`same_brief`], and the new budget that a requeue gives.
pub fn must_be_requeued(goal: &Goal) -> Option<Refusal> {
    goal.failure.as_ref()?;
    same_brief(goal, None, false).or(Some(Refusal::WrongStatus))
}

pub fn brief_blocked(goal: &Goal) -> Option<Refusal> {
    (!goal.spec.holds.is_empty()).then_some(Refusal::BriefBlocked)
}

pub fn not_ready(goal: &Goal) -> Option<Refusal> {
    (goal.spec.policy.require_ready && !goal.spec.unready.is_empty()).then_some(Refusal::NotReady)
}
