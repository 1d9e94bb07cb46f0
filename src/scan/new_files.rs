//! Decides which untracked files count as changes, and queues them for hashing.

use std::collections::HashSet;

use super::{
    Workspace,
    hashing::{HashQueue, QueuedFile},
    inputs::GitState,
    untracked::UntrackedKind,
    walk::mode_at,
};
use crate::{
    Result,
    model::{
        path::RepoPath,
        scope::Scope,
        tree::{ChangeKind, Mode},
    },
};

/// The untracked paths that do not count as changed files. Each list is sorted.
#[derive(Default)]
pub(super) struct ExcludedPaths {
    /// All of them, including those in the two lists below.
    pub paths: Vec<(RepoPath, UntrackedKind)>,
    /// The files that are ignored only by rules newer than the base.
    pub hidden_files: Vec<RepoPath>,
    /// The directories that are ignored only by newer rules, and the ignored ones that the scope names.
    pub hidden_directories: Vec<RepoPath>,
}

impl Workspace<'_> {
    /// Queues the files that count only because the index or the scope names them.
    pub(super) fn queue_explicit_files(
        &self,
        scope: &Scope,
        git: &GitState,
        untracked: &[(RepoPath, UntrackedKind)],
        queue: &mut HashQueue,
    ) -> Result<()> {
        let mut queue_if_on_disk = |path: &RepoPath, old| -> Result<()> {
            if mode_at(&self.checkout.dir, path)?.is_some_and(Mode::is_blob) {
                queue.insert(path.clone(), QueuedFile { old, stat: None });
            }
            Ok(())
        };

        // A file that the worker added to the index counts, whichever rule ignores it.
        let added = git.staged.iter().filter(|change| change.old.is_none()).map(|change| &change.path);
        for path in added.chain(&git.unmerged) {
            if kind_at(untracked, path).is_some_and(UntrackedKind::is_hidden_or_ignored) {
                queue_if_on_disk(path, None)?;
            }
        }
        // So does an ignored file that the scope names.
        for path in scope.literal_paths() {
            if kind_at(untracked, &path).is_some_and(UntrackedKind::is_ignored) && scope.contains(&path) {
                queue_if_on_disk(&path, None)?;
            }
        }
        // If the file system has no executable bit, a change of mode shows only in the index.
        if !self.settings.file_mode {
            for change in git.staged.iter().filter(|change| change.kind() == ChangeKind::Mode) {
                queue_if_on_disk(&change.path, change.old)?;
            }
        }
        Ok(())
    }
}

/// Queues the untracked files that no rule ignores. Returns the paths that are still not in the queue.
pub(super) fn queue_visible_files(
    scope: &Scope,
    untracked: Vec<(RepoPath, UntrackedKind)>,
    queue: &mut HashQueue,
) -> ExcludedPaths {
    let named_by_scope = ignored_directories_named_by(scope, &untracked, queue);
    let mut excluded = ExcludedPaths::default();
    for (path, kind) in untracked {
        match kind {
            UntrackedKind::Visible => {
                queue.insert(path, QueuedFile { old: None, stat: None });
                continue;
            }
            UntrackedKind::Repository => {}
            // The index or the scope names this file, so it counts although a rule ignores it.
            _ if queue.contains_key(&path) => continue,
            UntrackedKind::HiddenFile => excluded.hidden_files.push(path.clone()),
            UntrackedKind::HiddenDirectory => excluded.hidden_directories.push(path.clone()),
            UntrackedKind::IgnoredDirectory if named_by_scope.contains(&path) => {
                excluded.hidden_directories.push(path.clone());
            }
            UntrackedKind::IgnoredFile | UntrackedKind::IgnoredDirectory => {}
        }
        excluded.paths.push((path, kind));
    }
    excluded
}

/// If a scope entry is an ignored directory or points into one, that directory probably holds work,
/// and the reviewer should hear of it. Returns those entries and every directory above them.
fn ignored_directories_named_by(
    scope: &Scope,
    untracked: &[(RepoPath, UntrackedKind)],
    queue: &HashQueue,
) -> HashSet<RepoPath> {
    let mut named = HashSet::new();
    for entry in scope.literal_paths() {
        if !queue.contains_key(&entry) && kind_at(untracked, &entry) == Some(UntrackedKind::IgnoredDirectory)
        {
            named.extend(entry.ancestors());
            named.insert(entry);
        }
    }
    named
}

/// Looks up `path`, or a directory that holds it, in the sorted list `untracked`.
fn kind_at(untracked: &[(RepoPath, UntrackedKind)], path: &RepoPath) -> Option<UntrackedKind> {
    let lookup = |wanted: &RepoPath| {
        let position = untracked.binary_search_by_key(&wanted, |(path, _)| path).ok()?;
        Some(untracked[position].1)
    };
    path.ancestors().find_map(|directory| lookup(&directory)).or_else(|| lookup(path))
}
