//! Predicts how a scan would treat a file that is about to be written.
//!
//! A hook asks this before each edit. Nothing here starts a process, reads an index or lists a
//! directory, so the answer takes no longer in a large repository.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use super::{
    Workspace,
    ignore::{IgnoreRules, directories_above, read_gitignore},
};
use crate::{
    Result,
    git::{Checkout, resolve_git_dir},
    model::{ids::ObjectId, path::RepoPath, tree::Mode},
    os::disk,
};

/// The number of symbolic links that Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Returns the file that a write to the absolute `path` would reach, or `None` if its links form a loop.
/// Unlike `canonicalize`, this follows a link to a file that does not exist yet.
pub fn resolve_write_path(path: &Path) -> Option<PathBuf> {
    let mut links_left = MAX_LINKS;
    resolve_links(PathBuf::new(), path, &mut links_left)
}

/// Appends `path` to `resolved` one component at a time, and replaces each link with its target.
fn resolve_links(mut resolved: PathBuf, path: &Path, links_left: &mut usize) -> Option<PathBuf> {
    for component in path.components() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if let Ok(target) = fs::read_link(&resolved) {
            *links_left = links_left.checked_sub(1)?;
            resolved.pop();
            resolved = resolve_links(resolved, &target, links_left)?;
        }
    }
    Some(resolved.components().collect())
}

/// The checkouts that contain `path`, innermost first. They may belong to different repositories.
pub fn checkouts_above(path: &Path) -> Result<Vec<Checkout>> {
    let mut checkouts = Vec::new();
    // `is_dir` also skips a directory that cannot be reached. That is safe: nothing can be written there.
    for dir in path.ancestors().filter(|dir| dir.is_dir()) {
        if let Some(git_dir) = resolve_git_dir(dir)? {
            checkouts.push(Checkout { git_dir, dir: dir.to_owned() });
        }
    }
    Ok(checkouts)
}

impl Workspace<'_> {
    /// Whether a scan against `base_commit` would ignore a file at `path`, so that writing it outside the
    /// scope is no violation. This must agree with `classify_untracked`, which handles existing files.
    ///
    /// Finding the current excludes files takes a `git` process, so this uses the pinned ones instead.
    pub fn would_ignore(&self, base_commit: ObjectId, path: &RepoPath) -> Result<bool> {
        let root = &self.checkout.dir;
        let excludes = IgnoreRules::new(&self.settings.excludes, self.settings.ignore_case);
        let is_directory = root.join(path).symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        if !excludes.ignores_in_checkout(root, path, is_directory)? {
            return Ok(false);
        }
        let base_tree = self.repo.tree_of(base_commit)?;
        // Ignore rules do not apply to a tracked file.
        if self.is_in_head_or_base(base_tree, path)? {
            return Ok(false);
        }

        let mut current = excludes.clone();
        let mut pinned = excludes;
        for directory in directories_above(path) {
            pinned = pinned.enter(&directory, &self.pinned_gitignore(base_tree, &directory)?);
            current = current.enter(&directory, &read_gitignore(root, &directory)?);
            match self.repo.entry_at(base_tree, &directory)?.map(|entry| entry.mode) {
                Some(Mode::Tree) => {}
                // The path is inside a submodule, where these rules do not apply.
                Some(_) => return Ok(false),
                // The directory is new. A scan does not enter it if it is ignored as a whole, and reports
                // it if it is a repository.
                None if current.directory_is_ignored => return Ok(true),
                None if disk::exists(&root.join(&directory).join(".git"))? => return Ok(false),
                None if current.ignores_everything_in(&directory) => return Ok(true),
                None => {}
            }
        }
        // A hidden directory is only pointed out to the reviewer, but a hidden file is a violation.
        Ok(is_directory || pinned.ignores(path, false))
    }

    fn is_in_head_or_base(&self, base_tree: ObjectId, path: &RepoPath) -> Result<bool> {
        if let Some(head) = self.checkout.head()?.commit
            && self.repo.entry_at(self.repo.tree_of(head)?, path)?.is_some()
        {
            return Ok(true);
        }
        Ok(self.repo.entry_at(base_tree, path)?.is_some())
    }
}
