//! The pool of released worktrees.
//!
//! A spare is only files and their scan record. Git does not know of it, so each reuse starts
//! with a new git directory, and no HEAD, index flag, merge or setting can carry over.

use std::{
    fs,
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use super::{WorktreeRoot, fill::Reuse, temp_area::TempArea};
use crate::{
    Result,
    error::IoContext,
    git::Checkout,
    model::{ids::ObjectId, tree::Mode},
    os::{disk, platform},
    scan::{Keep, Scan, ScanRequest, Workspace, ignore::Rules, stat_cache::StatCache},
};

const POOL: &str = ".spares";
const FILES: &str = "files";
const RECORD: &str = "record";

/// A worktree that waits to be reused.
pub struct Spare {
    pub dir: PathBuf,
    /// The tree that it last had.
    pub tree: ObjectId,
}

impl Spare {
    /// Whether it has its files and their record.
    pub fn is_whole(&self) -> bool {
        self.dir.join(FILES).is_dir() && StatCache::read(&self.dir.join(RECORD)).is_some()
    }
}

/// A spare that has left the pool. What is left of it is deleted when this is dropped.
pub(super) struct Taken<'s>(TempArea<'s>);

impl Taken<'_> {
    pub fn dir(&self) -> PathBuf {
        self.0.dir.join("spare")
    }

    pub fn files(&self) -> PathBuf {
        self.dir().join(FILES)
    }

    pub fn record(&self) -> Option<StatCache> {
        StatCache::read(&self.dir().join(RECORD))
    }
}

impl<'a> WorktreeRoot<'a> {
    pub fn spares(&self) -> Result<Vec<Spare>> {
        let spare = |dir: PathBuf| Some(Spare { tree: dir.file_stem()?.to_str()?.parse().ok()?, dir });
        Ok(disk::list(&self.root.join(POOL))?.into_iter().filter_map(spare).collect())
    }

    /// The rules that pick the ignored paths which a spare keeps.
    pub fn kept(&self) -> Rules {
        Rules::new(self.config.keep.join("\n"), false)
    }

    /// The spares that no process works in, nearest to `tree` first. Each leaves the pool when it is asked for.
    pub(super) fn take_spares(&'a self, tree: ObjectId) -> Result<impl Iterator<Item = Taken<'a>>> {
        let mut spares = self.spares()?;
        spares.sort_by_cached_key(|spare| {
            self.repo.diff(spare.tree, tree).map_or(usize::MAX, |changes| changes.len())
        });
        // Of several commands that want a spare, one rename succeeds.
        let take = |spare: Spare| {
            self.bin().ok().map(Taken).filter(|taken| fs::rename(&spare.dir, taken.dir()).is_ok())
        };
        Ok(spares.into_iter().filter(|spare| !platform::in_use(&spare.dir)).filter_map(take))
    }

    /// Takes a worktree's files away, into the pool if it has room, and says whether it had.
    /// `scan` is the latest, and against `tree`.
    pub fn retire(&'a self, workspace: &Workspace, scan: &Scan, tree: ObjectId, room: usize) -> Result<bool> {
        let (dir, bin) = (&workspace.checkout.dir, self.bin()?);
        let reusable = self.spares()?.len() < room && workspace.record.exists();
        let spare = bin.dir.join("spare");
        let files = spare.join(FILES);
        if disk::rename(dir, &files).is_err() {
            // The root has been moved to another file system since this worktree was made.
            return remove_in_place(dir).map(|()| false);
        }
        self.progress.phase("Deleting");
        let keep = self.kept();
        let strip = || {
            let extras =
                scan.extras.par_iter().filter(|(path, mode)| !keep.selects(path, *mode == Some(Mode::Tree)));
            extras.try_for_each(|(path, _)| disk::remove_tree(&files.join(path)))?;
            scan.submodules.iter().try_for_each(|(path, _)| disk::remove_tree(&files.join(path)))?;
            disk::remove_file(&files.join(".git"))?;
            disk::rename(&workspace.record, &spare.join(RECORD))
                .or_else(|_| disk::copy(&workspace.record, &spare.join(RECORD)))
        };
        if !reusable || strip().is_err() {
            return Ok(false);
        }
        let _turn = self.local.lock_worktrees()?;
        let name = format!("{tree}.{}", bin.dir.file_name().unwrap_or_default().display());
        Ok(self.spares()?.len() < room && disk::rename(&spare, &self.root.join(POOL).join(name)).is_ok())
    }

    /// Checks `commit` out afresh as a spare, if the pool has `room`.
    pub fn add_spare(&'a self, commit: ObjectId, room: usize) -> Result<()> {
        let (bin, tree) = (self.bin()?, self.repo.tree_of(commit)?);
        let (dir, local) = (bin.dir.join("checkout"), &self.local);
        let register = |from: &Checkout| from.add_worktree(&dir, commit, None, &local.lock_worktrees()?);
        let workspace = self.fill(register, tree, bin.dir.join(RECORD), Reuse::Never)?;
        let look = ScanRequest {
            base: tree,
            scope: &Default::default(),
            keep: Keep::Nothing,
            rehash: false,
            limit: None,
        };
        self.retire(&workspace, &workspace.scan(look)?, tree, room).map(drop)
    }

    /// Deletes a spare, unless another command has taken it.
    pub fn discard(&'a self, spare: &Spare) -> Result<()> {
        let bin = self.bin()?;
        fs::rename(&spare.dir, bin.dir.join("spare")).if_exists(&spare.dir)?;
        self.prune()
    }

    /// Removes the pool's directory and then the root, if they are empty.
    pub fn prune(&self) -> Result<()> {
        let _turn = self.local.lock_worktrees()?;
        disk::prune(&self.root.join(POOL), &self.root);
        Ok(())
    }
}

/// Renames a directory away beside itself, so that no half of it is left under its name, and deletes it.
fn remove_in_place(dir: &Path) -> Result<()> {
    let aside = dir.with_added_extension("released");
    disk::remove_tree(&aside)?;
    disk::rename(dir, &aside)?;
    disk::remove_tree(&aside)
}
