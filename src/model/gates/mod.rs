//! What a goal may do next. Every command asks [`shut`], so no two can disagree.

mod board;
mod delivery;
mod next;
mod order;
mod people;
mod review;
mod standing;

use super::{
    goal::Goal,
    ids::{Actor, Digest, Invocation},
    scope::Scope,
    ui::Proof,
};
use crate::{Code, Detail, Error, Result, ShutGate};

pub use self::{
    board::{OtherGoals, ScopeHolder},
    next::{Next, Signs, next},
    order::takes_scope,
};

/// Something that a command wants to do to a goal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Create it, or add to its record without changing where it stands.
    Note,
    /// Claim it.
    Start,
    /// Renew its claim.
    Renew,
    /// Give its claim to another worker.
    Transfer,
    /// Change its scope or its contract revisions.
    Amend,
    /// Let a secret be frozen.
    AllowSecret,
    /// Freeze a round.
    Freeze,
    /// Move its work onto a new base.
    Rebase,
    /// Take in a verdict.
    Judge,
    /// Run its verification commands.
    Test,
    /// Grant rounds, waive findings or accept a round.
    Decide,
    /// Replace its verification commands.
    ReplaceTests,
    /// Record it as verified.
    Verify,
    /// Record it as blocked or failed.
    Halt,
    /// Record it as ready.
    Requeue,
    /// Record it as in progress.
    Resume,
    /// Record it as cancelled.
    Cancel,
    /// Land it.
    Land,
}

/// Who runs a command.
#[derive(Debug, Clone, Default)]
pub struct Caller {
    /// The name that they give.
    pub actor: Option<Actor>,
    /// Whether they stand in the goal's own worktree.
    pub in_worktree: bool,
}

/// What a command brings to a step, and what it has seen. What is left out is not judged.
#[derive(Debug, Clone, Default)]
pub struct Attempt {
    /// Who runs it. `status` and `next` ask on nobody's behalf.
    pub caller: Option<Caller>,
    /// The worker or the reviewer that it names.
    pub named: Option<Actor>,
    /// The agent run that did the work or gave the verdict.
    pub invocation: Option<Invocation>,
    /// Whether the verdict passes.
    pub passing: bool,
    /// The scope that the goal would have.
    pub scope: Option<Scope>,
    /// The brief that the goal would have.
    pub brief: Option<Digest>,
    /// The checkout that the goal would work in, or land on, by git's name for it.
    pub checkout: Option<String>,
    /// Whether the report is still blank.
    pub blank_report: bool,
    /// Whether the workspace differs from the frozen round.
    pub edited: bool,
    /// The verification commands in force.
    pub commands: Vec<String>,
    /// The proof offered.
    pub proof: Option<Proof>,
}

/// All that a gate looks at.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    /// The goal.
    pub goal: &'a Goal,
    /// The goals around it.
    pub board: &'a OtherGoals,
    /// What the command brings.
    pub attempt: &'a Attempt,
}

/// What a rule answers: nothing, or the cause and the way out.
type Refusal = Option<(String, String)>;
type Rule = fn(Step, Facts) -> Refusal;

fn refuse(message: impl Into<String>, hint: impl Into<String>) -> Refusal {
    Some((message.into(), hint.into()))
}

/// Each gate, the steps that it guards (all, if none is listed) and its rule, in the order of report.
const GATES: &[(Code, &[Step], Rule)] = {
    use Step::*;
    &[
        (Code::ActorRequired, &[], people::actor_required),
        (Code::UnknownActor, &[], people::unknown_actor),
        (
            Code::OwnWork,
            &[Amend, AllowSecret, Rebase, Judge, Decide, ReplaceTests, Verify, Requeue, Land],
            people::own_work,
        ),
        (Code::AlreadyClaimed, &[Start, Renew], people::already_claimed),
        (
            Code::AlreadyLanded,
            &[Amend, Freeze, Rebase, Judge, Decide, Halt, Requeue, Resume, Cancel],
            standing::already_landed,
        ),
        (
            Code::RoundsExhausted,
            &[Freeze, Rebase, Judge, Verify, Requeue, Resume],
            standing::rounds_exhausted,
        ),
        (Code::NotReviewed, &[Judge, Test, Decide, Verify], review::not_reviewed),
        (Code::WrongStatus, &[], standing::wrong_status),
        (Code::NotVerified, &[Land], standing::not_verified),
        (Code::SameBrief, &[Requeue, Resume], standing::same_brief),
        (Code::BriefBlocked, &[Start], standing::brief_blocked),
        (Code::NotReady, &[Start], standing::not_ready),
        (Code::StaleDependency, &[Start, Land], order::stale_dependency),
        (Code::DependencyUnmet, &[Start, Rebase, Land], order::dependency_unmet),
        (Code::DependencyUnlanded, &[Start, Land], order::dependency_unlanded),
        (Code::ScopeOverlap, &[], order::scope_overlap),
        (Code::CheckoutBusy, &[Start, Freeze, Land], order::checkout_busy),
        (Code::MaxParallel, &[Start, Resume], order::max_parallel),
        (Code::ContractNotReady, &[Start, Verify], delivery::contract_not_ready),
        (Code::StaleContract, &[Start, Verify], delivery::stale_contract),
        (Code::SliceUnverified, &[Start, Verify], delivery::slice_unverified),
        (Code::ReportRequired, &[Freeze], review::report_required),
        (Code::InvocationRequired, &[Freeze, Judge], people::invocation_required),
        (Code::InvocationReused, &[Freeze, Judge], people::invocation_reused),
        (Code::FreshReviewerRequired, &[Judge], people::fresh_reviewer_required),
        (Code::StaleReview, &[Test, Verify], review::stale_review),
        (Code::VerdictRequired, &[Verify], review::verdict_required),
        (Code::VerdictFailed, &[Judge, Verify], review::verdict_failed),
        (Code::OpenFindings, &[Verify], review::open_findings),
        (Code::LowConfidence, &[Verify], review::low_confidence),
        (Code::VerificationRequired, &[Test, Verify], review::verification_required),
        (Code::VerificationFailed, &[Verify, Land], review::verification_failed),
        (Code::EvidenceRequired, &[Verify], delivery::evidence_required),
    ]
};

/// The code of every gate, in the order of report.
pub fn codes() -> impl Iterator<Item = Code> {
    GATES.iter().map(|(code, ..)| *code)
}

/// Every gate that is shut to `step`.
pub fn shut(step: Step, facts: Facts) -> Vec<ShutGate> {
    let gates = GATES.iter().filter(|(_, steps, _)| steps.is_empty() || steps.contains(&step));
    gates
        .filter_map(|&(code, _, rule)| {
            rule(step, facts).map(|(message, hint)| ShutGate { code, message, hint })
        })
        .collect()
}

/// Refuses `step` unless every gate is open. The error has the first shut gate's code, and lists all.
pub fn pass(step: Step, facts: Facts) -> Result<()> {
    let shut = shut(step, facts);
    let Some(first) = shut.first() else { return Ok(()) };
    let error = Error::new(first.code, &first.message, &first.hint);
    Err(error.with_detail(Detail::Gates(shut)))
}
