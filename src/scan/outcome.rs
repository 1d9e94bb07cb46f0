//! What a scan returns.

use std::collections::BTreeMap;

use super::untracked::UntrackedKind;
use crate::{
    git::{Checkout, Head, Quarantine},
    model::{
        guard::Observation,
        path::RepoPath,
        tree::{Change, ChangeKind, Mode},
    },
};

/// Everything that a scan found in a workspace.
#[derive(Default)]
pub struct Scan {
    /// The differences from the base, which the guard judges.
    pub observation: Observation,
    pub head: Head,
    /// The paths that have a conflict in the index.
    pub(super) unmerged: Vec<RepoPath>,
    /// The submodules that are checked out.
    pub submodules: Vec<(RepoPath, Checkout)>,
    /// The content of the changed files, if the request asked to keep any.
    pub(super) quarantine: Option<Quarantine>,
    /// The untracked paths that do not count as changed files, sorted: those that are ignored or
    /// hidden, and nested repositories.
    pub untracked: Vec<(RepoPath, UntrackedKind)>,
    /// Every untracked path that lies directly in a tracked directory, as the walk found it.
    pub extras: Vec<(RepoPath, Option<Mode>)>,
}

/// How the working files differ from the base. Several stages of a scan add to this.
#[derive(Default)]
pub(super) struct WorkingDiff {
    /// In the order in which they were found, until [`Self::sort`] is called.
    pub changes: Vec<Change>,
    /// The changes that cannot be stored in a tree, each with the reason.
    pub unstorable: BTreeMap<RepoPath, ChangeKind>,
    /// The submodules that are checked out, whether they changed or not.
    pub submodules: Vec<(RepoPath, Checkout)>,
}

impl WorkingDiff {
    /// Sorts the changes by path, and leaves one change for each path.
    ///
    /// A file that became a submodule is found twice: as a deleted file and as a new submodule. The
    /// deletion sorts last, and its old side is merged into the addition.
    pub fn sort(&mut self) {
        self.changes.sort_by(|a, b| (&a.path, a.new.is_none()).cmp(&(&b.path, b.new.is_none())));
        self.changes.dedup_by(|deletion, addition| {
            let is_same_path = deletion.path == addition.path;
            if is_same_path {
                addition.old = deletion.old;
            }
            is_same_path
        });
    }
}
