//! Compares submodules and other nested repositories with the base.

use std::collections::HashSet;

use super::{
    Scan, Workspace,
    inputs::GitState,
    outcome::WorkingDiff,
    stat_cache::StatCache,
    untracked::UntrackedKind,
    walk::{Walk, mode_at},
};
use crate::{
    Result,
    git::Repo,
    model::{
        guard::Observation,
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, ChangeKind, Mode, TreeEntry, change_at, is_submodule},
    },
    os::disk,
};

impl Workspace<'_> {
    /// Corrects `walk` where a submodule has become a plain directory, or the reverse. The walk sees a
    /// directory either way, and only the index shows that the worker meant to convert it.
    pub(super) fn apply_submodule_conversions(
        &self,
        base: ObjectId,
        staged: &[Change],
        cache: &StatCache,
        walk: &mut Walk,
    ) -> Result<()> {
        for Change { path, old, new } in staged {
            if is_submodule(*old) == is_submodule(*new) {
                continue;
            }
            let is_repository = self.checkout.nested(path)?.is_some();
            if is_submodule(*old) && !is_repository {
                convert_submodule_to_directory(walk, path);
            } else if is_submodule(*new)
                && is_repository
                && self.repo.entry_at(base, path)?.is_some_and(|entry| entry.mode == Mode::Tree)
            {
                convert_directory_to_submodule(walk, path, cache);
            }
        }
        Ok(())
    }

    /// Adds to `diff` the changes to the submodules that the base has.
    pub(super) fn compare_submodules(
        &self,
        submodules: Vec<(RepoPath, TreeEntry)>,
        git: &GitState,
        diff: &mut WorkingDiff,
    ) -> Result<()> {
        for (path, old) in submodules {
            self.compare_submodule(path, Some(old), git, diff)?;
        }
        Ok(())
    }

    /// Adds to `diff` the repositories that the base does not have. One that is staged and listed in
    /// `.gitmodules` is a new submodule. Any other cannot be stored in a tree.
    pub(super) fn compare_nested_repositories(
        &self,
        untracked: &[(RepoPath, UntrackedKind)],
        git: &GitState,
        diff: &mut WorkingDiff,
    ) -> Result<()> {
        let mut nested: HashSet<_> = untracked
            .iter()
            .filter(|(_, kind)| *kind == UntrackedKind::Repository)
            .map(|(path, _)| path)
            .collect();
        for Change { path, old, new } in &git.staged {
            if is_submodule(*new)
                && !is_submodule(*old)
                && self.is_listed_in_gitmodules(path)?
                && mode_at(&self.checkout.dir, path)? == Some(Mode::Tree)
            {
                nested.remove(path);
                self.compare_submodule(path.clone(), None, git, diff)?;
            }
        }
        for path in nested {
            diff.unstorable.insert(path.clone(), ChangeKind::NestedRepository);
        }
        Ok(())
    }

    /// Compares the submodule at `path` with `old`, its entry in the base.
    fn compare_submodule(
        &self,
        path: RepoPath,
        old: Option<TreeEntry>,
        git: &GitState,
        diff: &mut WorkingDiff,
    ) -> Result<()> {
        let new;
        let has_edits;
        if let Some(submodule) = self.checkout.nested(&path)? {
            new = submodule.head()?.commit.map(|id| TreeEntry { mode: Mode::Submodule, id });
            has_edits = submodule.is_dirty()?;
            diff.submodules.push((path.clone(), submodule));
        } else {
            // The submodule is not checked out. Only the index can point it at another commit, and its
            // directory should hold no files.
            new = git.staged_at(&path).filter(|entry| entry.mode == Mode::Submodule);
            has_edits = disk::files_below(&self.checkout.dir.join(&path)).next().transpose()?.is_some();
        }
        if has_edits {
            diff.unstorable.insert(path.clone(), ChangeKind::Submodule);
        }
        if new.is_some() && new != old {
            diff.changes.push(Change { path, old, new });
        }
        Ok(())
    }

    /// A submodule that `.gitmodules` does not list has no URL, so nobody else could fetch its commit.
    fn is_listed_in_gitmodules(&self, path: &RepoPath) -> Result<bool> {
        let text = disk::read_regular(&self.checkout.dir.join(".gitmodules"))?.unwrap_or_default();
        let declares_path = |line: &str| {
            let Some((key, value)) = line.split_once('=') else { return false };
            key.trim() == "path" && value.trim().trim_matches('"').as_bytes() == path.as_bytes()
        };
        Ok(String::from_utf8_lossy(&text).lines().any(declares_path))
    }
}

/// Makes `walk` report the submodule at `path` as deleted, and its directory as untracked.
fn convert_submodule_to_directory(walk: &mut Walk, path: &RepoPath) {
    if let Some(position) = walk.submodules.iter().position(|(other, _)| other == path) {
        let submodule = walk.submodules.remove(position);
        walk.missing.push(submodule);
        walk.extras.push((path.clone(), Some(Mode::Tree)));
    }
}

/// Makes `walk` report every tracked file below `path` as deleted, and the directory as untracked.
fn convert_directory_to_submodule(walk: &mut Walk, path: &RepoPath, cache: &StatCache) {
    walk.suspects.retain(|file| !file.path.is_within(path));
    walk.extras.retain(|(other, _)| !other.is_within(path));
    walk.submodules.retain(|(other, _)| !other.is_within(path));
    walk.missing.retain(|(other, _)| !other.is_within(path));
    cache.files_below(path, &mut walk.missing);
    walk.extras.push((path.clone(), Some(Mode::Tree)));
}

impl Scan {
    /// Returns the submodules that an earlier base left behind, and removes them from the working changes.
    ///
    /// When a merge or a rebase moves or removes a submodule, git updates the index but leaves the
    /// submodule's checkout as it was. That looks like a change, but the worker did not make it.
    pub fn take_submodules_left_behind(
        &mut self,
        repo: &Repo,
        earlier_trees: &[ObjectId],
    ) -> Result<Vec<RepoPath>> {
        // A submodule that the base no longer has looks like a nested repository.
        let mut removed = nested_repositories(&self.observation);
        let Observation { working, staged, .. } = &mut self.observation;
        let moved = working.iter().filter(|change| is_submodule(change.new)).map(|change| &change.path);

        let mut earlier_entries = Vec::new();
        for path in moved.chain(&removed) {
            for tree in earlier_trees {
                if let Some(entry) = repo.entry_at(*tree, path)?
                    && entry.mode == Mode::Submodule
                {
                    earlier_entries.push((path.clone(), entry));
                }
            }
        }
        removed.retain(|path| earlier_entries.iter().any(|(submodule, _)| submodule == path));

        // If the worker staged the move back to an earlier commit, it was deliberate.
        let is_left_behind = |change: &mut Change| {
            change.new.is_some_and(|new| earlier_entries.contains(&(change.path.clone(), new)))
                && change_at(staged, &change.path).is_none()
        };
        let mut left_behind: Vec<_> =
            working.extract_if(.., is_left_behind).map(|change| change.path).collect();
        left_behind.extend(removed);
        Ok(left_behind)
    }
}

/// The top directory of each nested repository. One in a tracked directory is reported by its `.git`.
fn nested_repositories(observation: &Observation) -> Vec<RepoPath> {
    let nested = observation.unstorable.iter().filter(|(_, kind)| **kind == ChangeKind::NestedRepository);
    nested.map(|(path, _)| if path.name() == b".git" { path.parent() } else { path.clone() }).collect()
}
