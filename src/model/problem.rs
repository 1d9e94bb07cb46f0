//! What `doctor` can find.

use std::fmt;

use serde::Serialize;

/// The kinds of problem.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProblemKind {
    /// A file or a seal is not as it was sealed.
    Damage,
    /// A goal's worktree is gone.
    MissingWorktree,
    /// A worktree belongs to no goal.
    OrphanedWorktree,
    /// A goal's worktree has lost its branch.
    MissingBranch,
    /// A goal's branch has outlived its worktree.
    OrphanedBranch,
    /// A spare cannot be used.
    BrokenSpare,
}

/// One thing that is wrong.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Problem {
    /// Its kind.
    pub kind: ProblemKind,
    /// What it is.
    pub message: String,
    /// The way out.
    pub hint: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.message, self.hint)
    }
}
