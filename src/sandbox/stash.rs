//! Gives a confined worker a stash of its own. Git has one for all worktrees, so a worker could
//! otherwise pop or drop the user's.

use std::{fs, path::PathBuf};

use bstr::ByteSlice;

use super::{
    mounts::{Mount, Mounts},
    read_untrusted,
};
use crate::{
    Result,
    error::IoContext,
    git::Repo,
    model::{ids::ObjectId, limits},
    os::disk,
};

/// The directories that hold `stash`, and what stands in for each.
const FOLDERS: [(&str, &str); 2] = [("refs", "refs"), ("logs/refs", "logs")];

pub(super) struct Stash<'a> {
    repo: &'a Repo,
    /// It is in the worktree's git directory, and so lasts as long as the worktree does.
    dir: PathBuf,
}

impl<'a> Stash<'a> {
    pub fn new(repo: &'a Repo, git_dir: &std::path::Path) -> Self {
        Self { repo, dir: git_dir.join("work-package-stash") }
    }

    /// Puts the worker's directories in place of the real ones, with all else in those mounted read-only.
    pub fn mount(&self, mounts: &mut Mounts) -> Result<()> {
        for (real, own) in FOLDERS.map(|(real, own)| (self.repo.common_dir.join(real), self.dir.join(own))) {
            let real = real.canonicalize().with_path(&real)?;
            fs::create_dir_all(&own).with_path(&own)?;
            for left in disk::list(&own)?.into_iter().filter(|entry| !entry.ends_with("stash")) {
                disk::remove_tree(&left)?;
            }
            for entry in disk::list(&real)? {
                if !entry.ends_with("stash") && entry.extension().is_none_or(|ending| ending != "lock") {
                    mounts.set(entry, Mount::ReadOnly);
                }
            }
            mounts.set(real, Mount::Substitute(own));
        }
        mounts.protect(&self.dir);
        Ok(())
    }

    /// The commits of its entries.
    pub fn entries(&self) -> Result<Vec<ObjectId>> {
        let log = read_untrusted(&self.dir.join("logs/stash"), limits::CONFIG)?.unwrap_or_default();
        let commit_in = |line: &[u8]| line.split_str(" ").nth(1)?.to_str().ok()?.parse::<ObjectId>().ok();
        Ok(log.lines().filter_map(commit_in).collect())
    }
}

/// The text of `packed-refs` without the user's stash.
pub(super) fn without_stash(packed: &[u8]) -> Vec<u8> {
    packed
        .lines_with_terminator()
        .filter(|line| !line.ends_with(b" refs/stash\n"))
        .flatten()
        .copied()
        .collect()
}
