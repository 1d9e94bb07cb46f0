//! Gives a confined worker a stash of its own. Git has one stash for all worktrees, so a worker
//! could otherwise pop or drop the user's entries.

use std::{
    fs,
    path::{Path, PathBuf},
};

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

/// A worker's own `refs/stash`, with the reflog that lists the stash's entries.
pub(super) struct PrivateStash<'a> {
    repo: &'a Repo,
    /// This is inside the worktree's git directory, so the stash lasts as long as the worktree does.
    dir: PathBuf,
}

impl<'a> PrivateStash<'a> {
    pub fn new(repo: &'a Repo, git_dir: &Path) -> Self {
        Self { repo, dir: git_dir.join("work-package-stash") }
    }

    /// Replaces the two directories that hold a file named `stash`: that of the refs, and that of the reflogs.
    pub fn mount(&self, mounts: &mut Mounts) -> Result<()> {
        let common_dir = &self.repo.common_dir;
        replace_directory(mounts, &common_dir.join("refs"), self.dir.join("refs"))?;
        replace_directory(mounts, &common_dir.join("logs/refs"), self.dir.join("logs"))?;
        mounts.make_read_only(&self.dir);
        Ok(())
    }

    /// Lists the commit of each entry in the stash.
    pub fn commits(&self) -> Result<Vec<ObjectId>> {
        let reflog = read_untrusted(&self.dir.join("logs/stash"), limits::CONFIG)?.unwrap_or_default();
        Ok(reflog.lines().filter_map(new_commit_in_reflog_line).collect())
    }
}

/// Mounts `private_dir` in place of `real_dir`. Every real entry but `stash` stays visible, read-only.
fn replace_directory(mounts: &mut Mounts, real_dir: &Path, private_dir: PathBuf) -> Result<()> {
    let real_dir = real_dir.canonicalize().with_path(real_dir)?;
    fs::create_dir_all(&private_dir).with_path(&private_dir)?;
    // Of what an earlier command left here, only the stash is kept.
    for entry in disk::list(&private_dir)? {
        if !entry.ends_with("stash") {
            disk::remove_tree(&entry)?;
        }
    }
    for entry in disk::list(&real_dir)? {
        let is_lock = entry.extension().is_some_and(|extension| extension == "lock");
        if !entry.ends_with("stash") && !is_lock {
            mounts.set(entry, Mount::ReadOnly);
        }
    }
    mounts.set(real_dir, Mount::WritableFrom(private_dir));
    Ok(())
}

/// A line of a reflog starts with the old commit, a space and the new commit.
fn new_commit_in_reflog_line(line: &[u8]) -> Option<ObjectId> {
    let field = line.split_str(" ").nth(1)?;
    field.to_str().ok()?.parse().ok()
}

/// Returns the text of `packed-refs` without the user's stash.
pub(super) fn without_stash(packed_refs: &[u8]) -> Vec<u8> {
    packed_refs
        .lines_with_terminator()
        .filter(|line| !line.ends_with(b" refs/stash\n"))
        .flatten()
        .copied()
        .collect()
}
