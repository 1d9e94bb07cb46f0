//! Has git write files into a checkout, using all cores.
//!
//! Each git process holds a lock on the checkout's directory. If we are killed and git keeps
//! running, the lock stops the next command from deleting the directory while git is writing to it.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering},
};

use rayon::prelude::*;

use super::{
    ATTRIBUTES, Checkout, GitConfig, IndexFile, Repo, StatData,
    hashing::{PLAIN_INDEX, may_filter},
};
use crate::{
    Progress, Result,
    error::IoContext,
    model::{ids::ObjectId, local::PinnedSettings, path::RepoPath, tree::TreeEntry},
    os::{disk, lock::Lock},
};

/// How many files one git writes. That is enough to be worth starting a process for, and few enough
/// that all cores finish at about the same time.
const FILES_PER_PART: usize = 1000;

/// The setting that turns on git's parallel checkout. It asks for two workers for each core, because
/// a worker spends part of its time waiting for the file system.
pub(super) fn parallel_checkout_setting() -> String {
    format!("checkout.workers={}", 2 * rayon::current_num_threads())
}

impl Repo {
    /// Whether [`Checkout::fill_in_parts`] would write `files` correctly, and sooner than a single git.
    ///
    /// Only a single git can fetch a partial clone's blobs or a filter's content in one batch, and
    /// can notice names that differ only in case.
    pub fn can_fill_in_parts(
        &self,
        files: &[(RepoPath, TreeEntry)],
        config: &GitConfig,
        settings: &PinnedSettings,
    ) -> Result<bool> {
        let fits_one_part = files.len() <= FILES_PER_PART;
        if fits_one_part || config.is_partial_clone() || settings.ignore_case || settings.may_filter {
            return Ok(false);
        }
        for (path, entry) in files {
            if path.name() == ATTRIBUTES && entry.mode.is_blob() && may_filter(&self.blob(entry.id)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Checkout {
    /// Checks `tree` out into a new worktree and its index, with a single git.
    pub fn fill(&self, tree: ObjectId, progress: &dyn Progress) -> Result<()> {
        let lock = self.lock_directory()?;
        self.git(&["read-tree", "--reset", "-u", "-v", &tree.to_string()])
            .config(&[&parallel_checkout_setting(), "core.splitIndex=false"])
            .sharing_lock(&lock)
            .run_with_progress(progress)
    }

    /// Writes `files`, which must be sorted, into a new worktree, with one git for each part of the
    /// list. The index is not changed.
    ///
    /// This beats git's own parallel checkout, which creates every directory and looks for every file
    /// on one core before it starts its workers.
    pub fn fill_in_parts(&self, files: Vec<(RepoPath, TreeEntry)>, progress: &dyn Progress) -> Result<()> {
        let (attribute_files, files): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|(path, _)| path.name() == ATTRIBUTES);
        // Git fails if another process creates a directory that it was about to create. The list is
        // sorted, so two parts can only share the directories above the first file of a part.
        for (first_path, _) in files.iter().step_by(FILES_PER_PART) {
            let shared_dir = self.dir.join(first_path.parent());
            fs::create_dir_all(&shared_dir).with_path(&shared_dir)?;
        }

        let lock = self.lock_directory()?;
        // There is no `--force`, so no git can put a symbolic link where another has found a directory.
        let write = |number, part| self.checkout_index(number, part, &[], "checkout.workers=1", &lock);
        // Every git reads the attributes from disk, so they are written first.
        write(0, &attribute_files)?;
        let files_written = AtomicUsize::new(0);
        files.par_chunks(FILES_PER_PART).with_max_len(1).enumerate().try_for_each(|(number, part)| {
            write(number, part)?;
            let done = files_written.fetch_add(part.len(), Ordering::Relaxed) + part.len();
            progress.advance(done as u64, files.len() as u64);
            Ok(())
        })
    }

    /// Writes `files`, which must be sorted, over whatever is there. The index is not changed.
    pub fn write_files(&self, files: &[(RepoPath, TreeEntry)]) -> Result<()> {
        let lock = self.lock_directory()?;
        self.checkout_index(0, files, &["--force"], &parallel_checkout_setting(), &lock)
    }

    fn lock_directory(&self) -> Result<Lock> {
        Lock::wait(&self.dir, "a git that is writing files in this checkout")
    }

    /// Puts `files` in a temporary index, and runs `git checkout-index` on it. Calls that run at the
    /// same time need different values of `part_number`.
    fn checkout_index(
        &self,
        part_number: usize,
        files: &[(RepoPath, TreeEntry)],
        flags: &[&str],
        workers_setting: &str,
        lock: &Lock,
    ) -> Result<()> {
        let Some((_, first_entry)) = files.first() else { return Ok(()) };
        let mut index = IndexFile::new(first_entry.id);
        for (path, entry) in files {
            index.add(&[path.as_bytes()], *entry, StatData::default());
        }
        let index_path = self.git_dir.join(format!("index.part{part_number}"));
        index.write(&index_path)?;

        self.git(&[&["checkout-index", "--all"], flags].concat())
            .config(PLAIN_INDEX)
            .config(&[workers_setting])
            .env("GIT_INDEX_FILE", &index_path)
            .sharing_lock(lock)
            .run()?;
        disk::remove_file(&index_path)
    }
}
