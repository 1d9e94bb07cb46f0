//! The problems that `doctor` reports.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

/// The kind of a [`Problem`]. Scripts match on its `snake_case` name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProblemKind {
    /// A file differs from its seal, or the seal itself is damaged.
    Damage,
    /// A goal's worktree is gone.
    MissingWorktree,
    /// A worktree belongs to no goal.
    OrphanedWorktree,
    /// A goal's worktree exists, but its branch does not.
    MissingBranch,
    /// A goal's branch exists, but its worktree does not.
    OrphanedBranch,
    /// A spare worktree cannot be reused.
    BrokenSpare,
}

/// Something that is wrong with a run or a worktree, and what to do about it.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Problem {
    /// The category, for scripts.
    pub kind: ProblemKind,
    /// What is wrong, for people.
    pub message: String,
    /// What to do about the problem.
    pub hint: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.message, self.hint)
    }
}
