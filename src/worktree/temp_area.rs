//! Temporary directories under the worktree root.
//!
//! They are on the same file system as the worktrees, so one rename moves a whole worktree in or out.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::WorktreeRoot;
use crate::{
    Result,
    error::IoContext,
    os::{disk, lock::Lock},
};

/// The directory under the worktree root that holds the temporary areas.
const AREAS_DIR: &str = ".tmp";
const NAME_PREFIX: &str = "work-package-";
/// The process that uses an area holds a lock on this file. Other programs may use the worktree root too, so
/// a directory without this file is not ours to delete.
const LOCK_FILE: &str = "work-package.lock";

/// A directory that is deleted when this is dropped. If the process is killed, a later one deletes it.
pub(super) struct TempArea<'a> {
    worktree_root: &'a WorktreeRoot<'a>,
    dir: PathBuf,
    _lock: Lock,
}

impl TempArea<'_> {
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The directory's name, which has a random part.
    pub fn unique_name(&self) -> &OsStr {
        self.dir.file_name().unwrap_or_default()
    }

    /// The path for a temporary git worktree. Dropping the area also removes that worktree's git directory.
    pub fn worktree_dir(&self) -> PathBuf {
        self.dir.join("checkout")
    }

    /// The path for a spare that is on its way into or out of the pool.
    pub fn spare_dir(&self) -> PathBuf {
        self.dir.join("spare")
    }

    fn remove_all_but_lock_file(&self) -> Result<()> {
        for path in disk::list(&self.dir)? {
            if !path.ends_with(LOCK_FILE) {
                disk::remove_tree(&path)?;
            }
        }
        Ok(())
    }
}

impl Drop for TempArea<'_> {
    fn drop(&mut self) {
        // Errors cannot be reported from here. While the lock file exists, a later command tries again.
        let is_unregistered = self.worktree_root.remove_git_dir_of(&self.worktree_dir()).is_ok();
        let _ = self.remove_all_but_lock_file();
        if is_unregistered && let Ok(_lock) = self.worktree_root.local.lock_worktrees() {
            let _ = disk::remove_file(&self.dir.join(LOCK_FILE));
            disk::remove_empty_dirs(&self.dir, &self.worktree_root.dir);
        }
    }
}

impl<'a> WorktreeRoot<'a> {
    /// Creates a temporary area, after deleting those that killed processes left behind.
    pub(super) fn temp_area(&'a self) -> Result<TempArea<'a>> {
        self.remove_abandoned_temp_areas()?;
        let parent = self.dir.join(AREAS_DIR);
        let _worktrees_lock = self.local.lock_worktrees()?;
        fs::create_dir_all(&parent).with_path(&parent)?;
        let dir = TempDir::with_prefix_in(NAME_PREFIX, &parent).with_path(&parent)?.keep();
        let lock = Lock::wait(&dir.join(LOCK_FILE), "the removal of old temporary files")?;
        Ok(TempArea { worktree_root: self, dir, _lock: lock })
    }

    /// Deletes the temporary areas that killed processes left behind.
    pub fn remove_abandoned_temp_areas(&'a self) -> Result<()> {
        let mut abandoned = Vec::new();
        let worktrees_lock = self.local.lock_worktrees()?;
        for dir in disk::list(&self.dir.join(AREAS_DIR))? {
            let name = dir.file_name().unwrap_or_default();
            if !name.as_encoded_bytes().starts_with(NAME_PREFIX.as_bytes()) {
                continue;
            }
            let lock_file = dir.join(LOCK_FILE);
            if !lock_file.is_file() {
                // A process may have been killed before it made the lock file. Only an empty directory goes.
                disk::remove_empty_dirs(&dir, &self.dir);
            } else if let Ok(Some(lock)) = Lock::try_acquire(&lock_file) {
                abandoned.push(TempArea { worktree_root: self, dir, _lock: lock });
            }
        }
        // Dropping an area deletes it, and takes the worktrees lock again.
        drop(worktrees_lock);
        drop(abandoned);
        Ok(())
    }
}
