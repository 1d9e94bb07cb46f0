//! The pool of spares: released worktrees that wait to be reused.
//!
//! A spare is only a directory of files and their stat cache. Git does not know about it, so each reuse
//! starts with a new git directory, and inherits no HEAD, index flag, unfinished merge or setting.
//!
//! ```text
//! <worktree root>/.spares/<tree>.<unique name>/
//!   files/    the worktree's files, without `.git`
//!   record    their stat cache
//! ```

use std::{
    fs,
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use super::{WorktreeRoot, fill::SparePolicy, temp_area::TempArea};
use crate::{
    Result,
    error::IoContext,
    git::Checkout,
    model::{ids::ObjectId, scope::Scope, tree::Mode},
    os::{disk, platform},
    scan::{Keep, Scan, ScanRequest, Workspace, ignore::IgnoreRules, stat_cache::StatCache},
};

const POOL_DIR: &str = ".spares";
const FILES_DIR: &str = "files";
const STAT_CACHE_FILE: &str = "record";

/// A spare in the pool.
pub struct Spare {
    pub dir: PathBuf,
    /// The tree that its stat cache describes. The files may still hold the last worker's edits.
    pub tree: ObjectId,
}

impl Spare {
    /// Returns `None` if `dir` is not named like a spare.
    fn from_dir(dir: PathBuf) -> Option<Self> {
        let tree = dir.file_stem()?.to_str()?.parse().ok()?;
        Some(Self { dir, tree })
    }

    /// Whether the spare has both its files and a readable stat cache.
    pub fn is_intact(&self) -> bool {
        self.dir.join(FILES_DIR).is_dir() && StatCache::read(&self.dir.join(STAT_CACHE_FILE)).is_some()
    }
}

/// A spare that this process has taken out of the pool. Dropping this deletes whatever remains of it.
pub(super) struct TakenSpare<'a> {
    temp_area: TempArea<'a>,
}

impl TakenSpare<'_> {
    pub fn dir(&self) -> PathBuf {
        self.temp_area.spare_dir()
    }

    pub fn files_dir(&self) -> PathBuf {
        self.dir().join(FILES_DIR)
    }

    pub fn read_stat_cache(&self) -> Option<StatCache> {
        StatCache::read(&self.dir().join(STAT_CACHE_FILE))
    }
}

impl<'a> WorktreeRoot<'a> {
    /// Lists the spares in the pool.
    pub fn spares(&self) -> Result<Vec<Spare>> {
        Ok(disk::list(&self.dir.join(POOL_DIR))?.into_iter().filter_map(Spare::from_dir).collect())
    }

    /// The configuration's `keep` patterns, which select the ignored paths that stay in a reused checkout.
    pub fn keep_rules(&self) -> IgnoreRules {
        IgnoreRules::new(self.config.keep.join("\n"), false)
    }

    /// Iterates over the spares that no process is using, starting with the one that differs least from
    /// `tree`. A spare leaves the pool only when the iterator reaches it.
    pub(super) fn take_spares(&'a self, tree: ObjectId) -> Result<impl Iterator<Item = TakenSpare<'a>>> {
        let mut spares = self.spares()?;
        spares.sort_by_cached_key(|spare| {
            self.repo.diff(spare.tree, tree).map_or(usize::MAX, |changes| changes.len())
        });
        let idle = spares.into_iter().filter(|spare| !platform::in_use(&spare.dir));
        Ok(idle.filter_map(|spare| self.try_take(&spare)))
    }

    /// If several commands want the same spare, the rename succeeds for exactly one. The others get `None`.
    fn try_take(&'a self, spare: &Spare) -> Option<TakenSpare<'a>> {
        let taken = TakenSpare { temp_area: self.temp_area().ok()? };
        fs::rename(&spare.dir, taken.dir()).ok()?;
        Some(taken)
    }

    /// Removes a worktree's files, and returns whether they became a spare. They do if they can be reused and
    /// the pool holds fewer than `pool_limit` spares. Otherwise they are deleted.
    ///
    /// `scan` must be the worktree's latest scan, with `tree` as its base.
    pub fn recycle_or_delete(
        &'a self,
        workspace: &Workspace,
        scan: &Scan,
        tree: ObjectId,
        pool_limit: usize,
    ) -> Result<bool> {
        let worktree_dir = &workspace.checkout.dir;
        // Whatever is still in the temporary area when this function returns is deleted.
        let temp_area = self.temp_area()?;
        let can_become_spare = self.spares()?.len() < pool_limit && workspace.stat_cache_path.exists();
        let spare_dir = temp_area.spare_dir();
        if disk::rename(worktree_dir, &spare_dir.join(FILES_DIR)).is_err() {
            // The worktree root has been moved to another file system since this worktree was made.
            remove_in_place(worktree_dir)?;
            return Ok(false);
        }
        self.progress.phase("Deleting");
        if !can_become_spare
            || prepare_spare(&spare_dir, scan, &workspace.stat_cache_path, &self.keep_rules()).is_err()
        {
            return Ok(false);
        }

        // Another command may have filled the pool meanwhile, so count again under the lock.
        let _lock = self.local.lock_worktrees()?;
        if self.spares()?.len() >= pool_limit {
            return Ok(false);
        }
        let name = format!("{tree}.{}", temp_area.unique_name().display());
        Ok(disk::rename(&spare_dir, &self.dir.join(POOL_DIR).join(name)).is_ok())
    }

    /// Makes a spare from a fresh checkout of `commit`. It is kept if the pool holds fewer than `pool_limit`.
    pub fn add_spare(&'a self, commit: ObjectId, pool_limit: usize) -> Result<()> {
        let temp_area = self.temp_area()?;
        let tree = self.repo.tree_of(commit)?;
        let dir = temp_area.worktree_dir();
        let local = &self.local;
        let register = |from: &Checkout| from.add_worktree(&dir, commit, None, &local.lock_worktrees()?);
        let workspace =
            self.fill(register, tree, temp_area.dir().join(STAT_CACHE_FILE), SparePolicy::Never)?;
        let request = ScanRequest {
            base: tree,
            scope: &Scope::default(),
            keep: Keep::Nothing,
            rehash: false,
            limit: None,
        };
        let scan = workspace.scan(request)?;
        self.recycle_or_delete(&workspace, &scan, tree, pool_limit)?;
        Ok(())
    }

    /// Deletes a spare. Does nothing to one that another command has already taken.
    pub fn delete_spare(&'a self, spare: &Spare) -> Result<()> {
        let temp_area = self.temp_area()?;
        fs::rename(&spare.dir, temp_area.spare_dir()).if_exists(&spare.dir)?;
        self.remove_if_empty()
    }

    /// Removes the pool's directory and then the worktree root, if they are empty.
    pub fn remove_if_empty(&self) -> Result<()> {
        let _lock = self.local.lock_worktrees()?;
        disk::remove_empty_dirs(&self.dir.join(POOL_DIR), &self.dir);
        Ok(())
    }
}

/// Turns the worktree that was moved into `spare_dir` into a spare. Deletes its `.git` file, its submodules
/// and the untracked paths that `keep` does not select, and moves its stat cache in.
fn prepare_spare(spare_dir: &Path, scan: &Scan, stat_cache_path: &Path, keep: &IgnoreRules) -> Result<()> {
    let files_dir = spare_dir.join(FILES_DIR);
    scan.extras
        .par_iter()
        .filter(|(path, mode)| !keep.selects(path, *mode == Some(Mode::Tree)))
        .try_for_each(|(path, _)| disk::remove_tree(&files_dir.join(path)))?;
    for (path, _) in &scan.submodules {
        disk::remove_tree(&files_dir.join(path))?;
    }
    disk::remove_file(&files_dir.join(".git"))?;
    // The stat cache is in the git directory, which may be on another file system.
    let destination = spare_dir.join(STAT_CACHE_FILE);
    disk::rename(stat_cache_path, &destination).or_else(|_| disk::copy(stat_cache_path, &destination))
}

/// Deletes `dir` without a temporary area. It is renamed first, so a crash leaves nothing under its own name.
fn remove_in_place(dir: &Path) -> Result<()> {
    let trash = dir.with_added_extension("released");
    disk::remove_tree(&trash)?;
    disk::rename(dir, &trash)?;
    disk::remove_tree(&trash)
}
