//! The stable codes of errors, and the exit status of each.

use std::fmt;

use serde::Serialize;

/// Who can remove the cause of an error. This decides what `status` suggests and what `drive` does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MendedBy {
    /// The work has to change, so it goes back to the worker with the error's message and hint.
    Worker,
    /// The goal waits, and is tried again when another goal has moved on.
    AnotherGoal,
    /// The goal stays where it is until someone follows the hint.
    Person,
}

/// Defines [`Code`] from groups of variants, each under the exit status and the [`MendedBy`] that its codes share.
///
/// The variants' comments are also the table of codes in docs/commands.md.
macro_rules! codes {
    ($($exit:literal, $mended_by:ident => { $($(#[doc = $doc:literal])+ $code:ident,)+ })+) => {
        /// Why a command stopped. Scripts match on its `snake_case` name.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum Code { $($($(#[doc = $doc])+ $code,)+)+ }

        impl Code {
            /// Every code, in order of exit status.
            pub const ALL: &[Code] = &[$($(Code::$code,)+)+];

            /// The process exit status that goes with this code.
            pub fn exit(self) -> u8 {
                match self { $($(Code::$code)|+ => $exit,)+ }
            }

            pub(crate) fn mended_by(self) -> MendedBy {
                match self { $($(Code::$code)|+ => MendedBy::$mended_by,)+ }
            }
        }
    };
}

codes! {
    1, Person => {
        /// A file could not be read or written.
        Io,
        /// A git operation failed.
        Git,
        /// The installed git is older than the oldest supported version.
        GitTooOld,
        /// A `setup` command failed.
        SetupFailed,
        /// A `teardown` command failed.
        TeardownFailed,
        /// A command has to be confined, but the sandbox is not available.
        NoSandbox,
    }
    2, Person => {
        /// The arguments are invalid.
        Usage,
        /// The directory is not inside a git repository.
        NoRepository,
        /// The repository has no commit to start from.
        NoCommit,
        /// A revision does not name a commit.
        UnknownRevision,
        /// Two commits share no history in this clone.
        NoMergeBase,
        /// The run does not exist.
        UnknownRun,
        /// The goal does not exist.
        UnknownGoal,
        /// The goal already exists, and was created with different input.
        GoalExists,
        /// An input file is missing or malformed.
        BadInput,
        /// A scope entry is not allowed.
        BadScope,
        /// A verdict cannot be read.
        BadVerdict,
        /// A plan is invalid.
        BadPlan,
        /// The configuration cannot be read.
        BadConfig,
        /// An input exceeds a documented limit.
        TooLarge,
        /// The worktree's directory or branch cannot be made.
        BadWorktree,
        /// The run directory was written by another program.
        ForeignRun,
        /// A stored format is newer than this program.
        NewerFormat,
        /// The command would change state, which is not allowed inside `exec`.
        Confined,
    }
    3, Person => {
        /// The package differs from its seal.
        Tampered,
    }
    3, Worker => {
        /// Something changed outside the scope.
        OutOfScope,
        /// A change adds a secret.
        Secret,
        /// A change is in scope, but a patch cannot represent it.
        Unfreezable,
    }
    4, Worker => {
        /// The workspace has no changes.
        NoChanges,
        /// The report is not filled in.
        ReportRequired,
        /// The workspace differs from the frozen round.
        StaleReview,
        /// The round's tree has failed a review.
        VerdictFailed,
        /// A blocking finding is open.
        OpenFindings,
        /// A verification command failed.
        VerificationFailed,
        /// Work conflicts, a file is in the way, or a merge is under way.
        Conflict,
    }
    4, AnotherGoal => {
        /// A dependency is not verified.
        DependencyUnmet,
        /// The goal is stacked on work that has since been reworked or cancelled.
        StaleDependency,
        /// The goal is stacked on work that has not landed.
        DependencyUnlanded,
        /// Another goal holds part of the scope.
        ScopeOverlap,
        /// An in-place goal is under way in the checkout.
        CheckoutBusy,
        /// The run already has the maximum number of goals under way.
        MaxParallel,
        /// A UI slice that must come first is not verified.
        SliceUnverified,
    }
    4, Person => {
        /// The policy requires a named actor.
        ActorRequired,
        /// The policy does not list the actor.
        UnknownActor,
        /// A worker may not do this to its own goal.
        OwnWork,
        /// The goal's status does not allow the step.
        WrongStatus,
        /// Someone else has claimed the goal.
        AlreadyClaimed,
        /// The goal has already landed.
        AlreadyLanded,
        /// The goal has used up its rounds.
        RoundsExhausted,
        /// The goal's work has failed, and nothing has changed since.
        SameBrief,
        /// The brief says that the goal is blocked.
        BriefBlocked,
        /// The Definition of Ready is not met.
        NotReady,
        /// A UI contract has not reached the state that the goal needs.
        ContractNotReady,
        /// A UI contract's revision has changed.
        StaleContract,
        /// Evidence is missing, or is from a mock.
        EvidenceRequired,
        /// The policy requires an invocation receipt.
        InvocationRequired,
        /// One invocation is both worker and reviewer.
        InvocationReused,
        /// The policy requires a reviewer who has not judged an earlier round.
        FreshReviewerRequired,
        /// No round is frozen.
        NotReviewed,
        /// The round has no verdict.
        VerdictRequired,
        /// A reported confidence is below the policy's minimum.
        LowConfidence,
        /// There is no evidence that the work was tested.
        VerificationRequired,
        /// Commands from the configuration are not approved.
        Untrusted,
        /// The goal is not verified.
        NotVerified,
        /// The goal's worktree is gone.
        WorktreeMissing,
        /// Files kept changing while they were read, or the worktree is locked.
        WorktreeBusy,
        /// Releasing the worktree would lose work.
        UnlandedWork,
        /// An agent is not installed, cannot log in, has no quota left, stays unreachable or keeps crashing.
        AgentUnavailable,
        /// The run is not complete.
        Incomplete,
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
