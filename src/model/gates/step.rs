//! What a command wants to do to a goal.

use crate::model::{
    goal::{Goal, Status},
    ids::{Actor, Digest, Invocation},
    scope::Scope,
    ui::Proof,
};

/// A step is named after the command that takes it, and carries every fact that its gates need.
///
/// A `checkout` is git's name for one of the user's own checkouts. The main checkout's name is empty.
#[derive(Debug, Clone)]
pub enum Step {
    /// Creates the goal, or adds to its record without changing its status.
    Note,
    /// `start` on a goal that waits, or whose claim the caller wants. `checkout` is where it would work in place.
    Start {
        worker: Option<Actor>,
        checkout: Option<String>,
    },
    /// `start` on a goal that has started, where nobody's claim is contested.
    StartAgain {
        worker: Option<Actor>,
    },
    Heartbeat,
    Transfer {
        to: Actor,
    },
    /// `scope --add` or `--remove`, and `contract --repin`. `widened_scope` is the new scope, if it has more paths.
    Amend {
        widened_scope: Option<Scope>,
    },
    /// `review --allow-secret`.
    AllowSecret,
    /// `checkout` is where the goal works in place.
    Review {
        invocation: Option<Invocation>,
        report_is_blank: bool,
        checkout: Option<String>,
    },
    Rebase,
    Verdict {
        reviewer: Option<Actor>,
        invocation: Option<Invocation>,
        passing: bool,
    },
    Verify {
        edited_since_round: bool,
        has_commands: bool,
    },
    /// `decide --rounds`, `--waive` or `--accept`.
    Decide,
    /// `decide --verify`.
    ReplaceCommands,
    RecordVerified {
        edited_since_round: bool,
        has_commands: bool,
        proof: Proof,
    },
    RecordBlockedOrFailed,
    RecordReady {
        new_brief: Option<Digest>,
        /// Whether the project's commands or the target's tip have changed since the work failed.
        project_has_changed: bool,
    },
    RecordInProgress,
    RecordCancelled,
    /// `checkout` has the target checked out.
    Land {
        checkout: Option<String>,
    },
}

impl Step {
    /// The worker or reviewer that the step names.
    pub(super) fn named_actor(&self) -> Option<&Actor> {
        match self {
            Self::Start { worker, .. } | Self::StartAgain { worker } => worker.as_ref(),
            Self::Transfer { to } => Some(to),
            Self::Verdict { reviewer, .. } => reviewer.as_ref(),
            _ => None,
        }
    }

    /// The scope that the goal would hold after this step, if that has paths that it does not hold now.
    pub fn takes_scope<'a>(&'a self, goal: &'a Goal) -> Option<&'a Scope> {
        // A verified goal has given its scope up, so whatever reopens the goal takes the scope back.
        let is_verified = goal.status == Status::Verified;
        let takes_own_scope = match self {
            Self::Amend { widened_scope } if goal.holds_scope() => return widened_scope.as_ref(),
            Self::Start { .. } => goal.base.is_none(),
            Self::Verdict { passing, .. } => is_verified && !passing,
            Self::Review { .. }
            | Self::Rebase
            | Self::RecordBlockedOrFailed
            | Self::RecordReady { .. }
            | Self::RecordInProgress => is_verified,
            _ => false,
        };
        takes_own_scope.then_some(&goal.spec.paths)
    }

    /// Whether the step makes the goal count towards `maxParallel`.
    pub fn takes_seat(&self, goal: &Goal) -> bool {
        matches!(self, Self::Start { .. } | Self::RecordInProgress) && !goal.status.is_active()
    }

    /// Whether the step needs paths, a seat or a checkout that another goal may hold.
    pub fn competes(&self, goal: &Goal) -> bool {
        self.takes_scope(goal).is_some() || self.takes_seat(goal) || self.checkout().is_some()
    }

    /// The user's checkout that the step needs for itself.
    pub fn checkout(&self) -> Option<&str> {
        match self {
            Self::Start { checkout, .. } | Self::Review { checkout, .. } | Self::Land { checkout } => {
                checkout.as_deref()
            }
            _ => None,
        }
    }
}

/// Who asks the gates.
#[derive(Debug, Clone)]
pub enum Caller {
    /// Someone who wants to take the step now.
    Command {
        actor: Option<Actor>,
        /// Whether the command runs in the goal's own worktree.
        in_worktree: bool,
    },
    /// `status` and `next` ask whether anyone could take the step. So the gates on who acts, and on
    /// which flags they pass, do not apply.
    Preview,
}
