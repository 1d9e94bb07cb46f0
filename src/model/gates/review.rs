//! Gates on the latest round: its report, its verdict and its tests.

use super::{Caller, Refusal};
use crate::model::{event::AgentRole, goal::Goal, round::Round, ui::Proof};

/// The current round, unless `decide --accept` has lifted the gates on its verdict.
fn round_under_review(goal: &Goal) -> Option<&Round> {
    goal.current_round().filter(|round| !round.accepted)
}

pub fn not_reviewed(goal: &Goal) -> Option<Refusal> {
    goal.rounds.is_empty().then_some(Refusal::NotReviewed)
}

pub fn report_required(goal: &Goal, report_is_blank: bool) -> Option<Refusal> {
    (goal.spec.policy.require_report && report_is_blank).then_some(Refusal::ReportRequired)
}

pub fn stale_review(goal: &Goal, edited_since_round: bool) -> Option<Refusal> {
    let is_stale = edited_since_round || goal.current_round().is_none();
    (is_stale && !goal.rounds.is_empty()).then_some(Refusal::StaleReview)
}

pub fn verdict_required(goal: &Goal) -> Option<Refusal> {
    let round = round_under_review(goal)?;
    (goal.spec.policy.requires_verdict() && round.verdicts.is_empty()).then_some(Refusal::VerdictRequired)
}

/// A tree that has failed cannot be passed by asking another reviewer.
pub fn passes_a_failed_tree(goal: &Goal, passing: bool) -> Option<Refusal> {
    let is_under_review = round_under_review(goal).is_some();
    (is_under_review && passing && goal.tree_has_failed()).then_some(Refusal::VerdictFailed)
}

pub fn verdict_failed(goal: &Goal) -> Option<Refusal> {
    let round = round_under_review(goal)?;
    (goal.tree_has_failed() || round.has_failing_grade()).then_some(Refusal::VerdictFailed)
}

pub fn open_findings(goal: &Goal) -> Option<Refusal> {
    let round = round_under_review(goal)?;
    // The findings of earlier rounds do not count until this round's verdict has had the chance to close them.
    if round.verdicts.is_empty() && goal.spec.policy.requires_verdict() {
        return None;
    }
    let open: Vec<_> = goal.blocking_findings().map(|finding| finding.id.clone()).collect();
    (!open.is_empty()).then_some(Refusal::OpenFindings(open))
}

/// The reviewer must state a confidence that is high enough. The worker may leave its own unstated.
pub fn low_confidence(goal: &Goal) -> Option<Refusal> {
    let wanted = goal.spec.policy.min_confidence?;
    let round = round_under_review(goal)?;
    let of_reviewer = round.verdicts.last()?.verdict.confidence;
    let of_worker = round.receipt.confidence;
    if of_reviewer.is_none_or(|stated| stated < wanted) {
        Some(Refusal::LowConfidence { of: AgentRole::Reviewer, stated: of_reviewer, wanted })
    } else if of_worker.is_some_and(|stated| stated < wanted) {
        Some(Refusal::LowConfidence { of: AgentRole::Worker, stated: of_worker, wanted })
    } else {
        None
    }
}

pub fn no_commands(has_commands: bool) -> Option<Refusal> {
    (!has_commands).then_some(Refusal::VerificationRequired)
}

/// Without verification commands, the caller must say how the work was tested.
pub fn verification_required(caller: &Caller, has_commands: bool, proof: &Proof) -> Option<Refusal> {
    match caller {
        Caller::Command { .. } if proof.verification.is_none() => no_commands(has_commands),
        _ => None,
    }
}

pub fn verification_failed(goal: &Goal) -> Option<Refusal> {
    let run = goal.current_round()?.last_test()?;
    (!run.passed()).then(|| Refusal::VerificationFailed(run.clone()))
}
