//! Has git write files into a checkout, on all cores.
//!
//! Each git holds a lock on the checkout's directory, so that after a kill nobody clears that away under it.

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
    model::{event::PinnedSettings, ids::ObjectId, path::RepoPath, tree::TreeEntry},
    os::{disk, lock::Lock},
};

/// The files that one git is given: enough to pay for its start, and few enough that the cores end together.
const PART: usize = 1000;

/// Two workers a core, since each also waits for the file system.
pub(super) fn parallel_checkout() -> String {
    format!("checkout.workers={}", 2 * rayon::current_num_threads())
}

impl Repo {
    /// Whether [`Checkout::fill_in_parts`] is as good as one git for `files`, and quicker. One git is needed
    /// to fetch a partial clone's blobs or a filter's content together, and to notice names that collide.
    pub fn suits_parts(
        &self,
        files: &[(RepoPath, TreeEntry)],
        config: &GitConfig,
        settings: &PinnedSettings,
    ) -> Result<bool> {
        if files.len() <= PART || config.is_partial_clone() || settings.ignore_case || settings.may_filter {
            return Ok(false);
        }
        for (_, node) in files.iter().filter(|(path, node)| path.name() == ATTRIBUTES && node.mode.is_blob())
        {
            if may_filter(&self.blob(node.id)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Checkout {
    /// Fills a new worktree and its index with `tree`.
    pub fn fill(&self, tree: ObjectId, progress: &dyn Progress) -> Result<()> {
        let git = self.git(&["read-tree", "--reset", "-u", "-v", &tree.to_string()]);
        git.config(&[&parallel_checkout(), "core.splitIndex=false"])
            .sharing(&Lock::wait(&self.dir, "a git that is writing files in this checkout")?)
            .watch(progress)
    }

    /// Fills a new worktree with `files`, which are sorted, and leaves the index alone. Git's own parallel
    /// checkout makes every directory and looks for every file on one core before its workers start.
    pub fn fill_in_parts(&self, files: Vec<(RepoPath, TreeEntry)>, progress: &dyn Progress) -> Result<()> {
        let (attributes, files): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|(path, _)| path.name() == ATTRIBUTES);
        // A git fails if another makes a directory under its hands, or has not yet written the attributes.
        for shared in files.iter().step_by(PART).map(|(path, _)| self.dir.join(path.parent())) {
            fs::create_dir_all(&shared).with_path(&shared)?;
        }
        let lock = Lock::wait(&self.dir, "a git that is writing files in this checkout")?;
        // Nothing is forced, so no git can put a link where another has found a directory.
        let write = |number, part| self.write_part(number, part, &[], "checkout.workers=1", &lock);
        write(0, &attributes)?;
        let done = AtomicUsize::default();
        files.par_chunks(PART).with_max_len(1).enumerate().try_for_each(|(number, part)| {
            write(number, part)?;
            let done = done.fetch_add(part.len(), Ordering::Relaxed) + part.len();
            progress.advance(done as u64, files.len() as u64);
            Ok(())
        })
    }

    /// Writes `files`, which are sorted, and leaves the index alone.
    pub fn write_files(&self, files: &[(RepoPath, TreeEntry)]) -> Result<()> {
        self.write_part(
            0,
            files,
            &["--force"],
            &parallel_checkout(),
            &Lock::wait(&self.dir, "a git that is writing files in this checkout")?,
        )
    }

    fn write_part(
        &self,
        number: usize,
        files: &[(RepoPath, TreeEntry)],
        flags: &[&str],
        workers: &str,
        lock: &Lock,
    ) -> Result<()> {
        let Some((_, first)) = files.first() else { return Ok(()) };
        let (path, mut index) = (self.git_dir.join(format!("index.part{number}")), IndexFile::new(first.id));
        files.iter().for_each(|(file, node)| index.add(&[file.as_bytes()], *node, StatData::default()));
        index.write(&path)?;
        let git = self.git(&[&["checkout-index", "--all"], flags].concat());
        git.config(PLAIN_INDEX).config(&[workers]).env("GIT_INDEX_FILE", &path).sharing(lock).run()?;
        disk::remove_file(&path)
    }
}
