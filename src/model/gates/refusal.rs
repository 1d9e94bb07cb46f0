//! The ways in which a gate can refuse a step. `formats/hints.rs` puts each into words.

use crate::{
    Code,
    error::MendedBy,
    model::{
        event::AgentRole,
        goal::Status,
        ids::{Actor, Confidence, GoalId, Invocation, RunId},
        round::TestRun,
        ui::Readiness,
    },
};

/// Why a gate refuses. A variant has the facts that its message needs, apart from those in the goal itself.
#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    ActorRequired,
    UnknownActor(Actor),
    /// The worker wants to rule on its own work. With no name, the caller stands in the goal's worktree.
    OwnWork(Option<Actor>),
    AlreadyClaimed,
    AlreadyLanded,
    RoundsExhausted,
    NotReviewed,
    WrongStatus,
    NotVerified,
    SameBrief,
    BriefBlocked,
    NotReady,
    /// `stale` is stacked on the goals in `reworked`. It is the goal itself or one of its dependencies.
    StaleDependency {
        stale: GoalId,
        reworked: Vec<GoalId>,
        dependency_is_cancelled: bool,
    },
    DependencyUnmet {
        unmet: Vec<(GoalId, Status)>,
        dependency_is_cancelled: bool,
    },
    DependencyUnlanded(Vec<GoalId>),
    ScopeOverlap(Vec<(RunId, GoalId)>),
    CheckoutBusy(RunId, GoalId),
    MaxParallel(usize),
    ContractNotReady {
        contract: String,
        lacks: ContractLacks,
    },
    StaleContract {
        contract: String,
        pinned: String,
        current: String,
    },
    /// `is_planned` says whether some goal of the run is going to deliver the slice.
    FirstSliceUnverified {
        contract: String,
        revision: String,
        is_planned: bool,
    },
    OtherSlicesUnverified {
        contract: String,
        slices: Vec<GoalId>,
    },
    ReportRequired,
    InvocationRequired,
    InvocationReused(Invocation),
    ReviewerUnnamed,
    ReviewerNotFresh {
        reviewer: Actor,
        judged_round: usize,
    },
    StaleReview,
    VerdictRequired,
    VerdictFailed,
    OpenFindings(Vec<String>),
    LowConfidence {
        of: AgentRole,
        stated: Option<Confidence>,
        wanted: Confidence,
    },
    VerificationRequired,
    VerificationFailed(TestRun),
    EvidenceRequired(EvidenceLacks),
}

#[derive(Debug, Clone, PartialEq)]
pub enum ContractLacks {
    Record,
    /// It has only reached this state.
    Readiness(Readiness),
    ValidatedBaseline,
}

#[derive(Debug, Clone, PartialEq)]
pub enum EvidenceLacks {
    /// It is from a mock.
    RealBackend,
    Kinds(Vec<&'static str>),
    /// It does not say which backend it is from.
    StatedBackend,
    FinalAcceptance,
}

impl Refusal {
    /// Whether the gate opens only if the work changes.
    pub fn needs_worker(&self) -> bool {
        self.code().mended_by() == MendedBy::Worker
    }

    /// The gate's name, which is also the code of the error.
    pub fn code(&self) -> Code {
        match self {
            Self::ActorRequired => Code::ActorRequired,
            Self::UnknownActor(_) => Code::UnknownActor,
            Self::OwnWork(_) => Code::OwnWork,
            Self::AlreadyClaimed => Code::AlreadyClaimed,
            Self::AlreadyLanded => Code::AlreadyLanded,
            Self::RoundsExhausted => Code::RoundsExhausted,
            Self::NotReviewed => Code::NotReviewed,
            Self::WrongStatus => Code::WrongStatus,
            Self::NotVerified => Code::NotVerified,
            Self::SameBrief => Code::SameBrief,
            Self::BriefBlocked => Code::BriefBlocked,
            Self::NotReady => Code::NotReady,
            Self::StaleDependency { .. } => Code::StaleDependency,
            Self::DependencyUnmet { .. } => Code::DependencyUnmet,
            Self::DependencyUnlanded(_) => Code::DependencyUnlanded,
            Self::ScopeOverlap(_) => Code::ScopeOverlap,
            Self::CheckoutBusy(..) => Code::CheckoutBusy,
            Self::MaxParallel(_) => Code::MaxParallel,
            Self::ContractNotReady { .. } => Code::ContractNotReady,
            Self::StaleContract { .. } => Code::StaleContract,
            Self::FirstSliceUnverified { .. } | Self::OtherSlicesUnverified { .. } => Code::SliceUnverified,
            Self::ReportRequired => Code::ReportRequired,
            Self::InvocationRequired => Code::InvocationRequired,
            Self::InvocationReused(_) => Code::InvocationReused,
            Self::ReviewerUnnamed | Self::ReviewerNotFresh { .. } => Code::FreshReviewerRequired,
            Self::StaleReview => Code::StaleReview,
            Self::VerdictRequired => Code::VerdictRequired,
            Self::VerdictFailed => Code::VerdictFailed,
            Self::OpenFindings(_) => Code::OpenFindings,
            Self::LowConfidence { .. } => Code::LowConfidence,
            Self::VerificationRequired => Code::VerificationRequired,
            Self::VerificationFailed(_) => Code::VerificationFailed,
            Self::EvidenceRequired(_) => Code::EvidenceRequired,
        }
    }
}
