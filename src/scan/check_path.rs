//! What a scan would make of a file that is not written yet. Nothing here starts a process, reads
//! an index or lists a directory, so the size of the repository does not matter.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use super::{
    Workspace,
    ignore::{GITIGNORE, Rules, text_in},
};
use crate::{
    Result,
    git::{Checkout, linked_git_dir},
    model::{ids::ObjectId, path::RepoPath, tree::Mode},
    os::disk,
};

/// The file that a write to the absolute `path` reaches. Unlike `canonicalize`, this follows a
/// link to a file that does not exist yet. Links that form a loop reach none.
pub fn destination(path: &Path) -> Option<PathBuf> {
    /// As many as Linux follows.
    const MOST_LINKS: usize = 40;
    follow(PathBuf::new(), path, &mut { MOST_LINKS })
}

fn follow(mut real: PathBuf, path: &Path, links_left: &mut usize) -> Option<PathBuf> {
    for part in path.components() {
        if part == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(part);
        if let Ok(target) = fs::read_link(&real) {
            *links_left = links_left.checked_sub(1)?;
            real.pop();
            real = follow(real, &target, links_left)?;
        }
    }
    Some(real.components().collect())
}

/// The checkouts that hold `place`, of any repository, innermost first.
pub fn checkouts_above(place: &Path) -> Result<Vec<Checkout>> {
    let mut checkouts = Vec::new();
    // Nothing can be written at a path that cannot be reached, so only what exists is looked at.
    for dir in place.ancestors().filter(|dir| dir.is_dir()) {
        checkouts.extend(linked_git_dir(dir)?.map(|git_dir| Checkout { git_dir, dir: dir.to_owned() }));
    }
    Ok(checkouts)
}

impl Workspace<'_> {
    /// Whether a scan against the commit `base` would let a file at `path` be, though it is outside
    /// the scope. It answers for one path what `sort_untracked` answers for those that exist.
    ///
    /// Finding today's excludes files takes a `git` process, so the pinned ones stand in for them.
    pub fn overlooks(&self, base: ObjectId, path: &RepoPath) -> Result<bool> {
        let (root, settings) = (&self.checkout.dir, &self.settings);
        let excludes = Rules::new(&settings.excludes, settings.ignore_case);
        let is_directory = root.join(path).symlink_metadata().is_ok_and(|found| found.is_dir());
        if !excludes.ignore_in(root, path, is_directory)? {
            return Ok(false);
        }
        let base = self.repo.tree_of(base)?;
        let head = self.checkout.head()?.commit.map(|commit| self.repo.tree_of(commit)).transpose()?;
        for tree in head.into_iter().chain([base]) {
            if self.repo.node_at(tree, path)?.is_some() {
                return Ok(false);
            }
        }

        let (mut now, mut then) = (excludes.clone(), excludes);
        for directory in [RepoPath::default()].into_iter().chain(path.ancestors()) {
            let pinned = match settings.ignore_files.get(&directory) {
                Some(text) => text.clone().into_bytes(),
                None => self.repo.file_at(base, &directory.join(GITIGNORE))?.unwrap_or_default(),
            };
            now = now.enter(&directory, &text_in(root, &directory)?);
            then = then.enter(&directory, &pinned);
            match self.repo.node_at(base, &directory)?.map(|node| node.mode) {
                Some(Mode::Tree) => {}
                // A submodule, whose files these rules do not govern.
                Some(_) => return Ok(false),
                None if now.hidden => return Ok(true),
                None if disk::exists(&root.join(&directory).join(".git"))? => return Ok(false),
                None if now.hide_all_of(&directory) => return Ok(true),
                None => {}
            }
        }
        Ok(is_directory || then.ignores(path, false))
    }
}
