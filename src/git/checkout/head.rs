//! A checkout's HEAD, and the rebase, merge or other operation that may be in progress there.

use std::time::{Duration, Instant};

use bstr::ByteSlice;

use crate::{
    Result,
    git::{Checkout, Repo, found, id, open_git_dir},
    model::ids::{Branch, ObjectId},
    os::{disk, lock::Lock},
};

/// The files in a git directory that show an operation to be in progress, each with that operation.
const OPERATION_FILES: [(&str, &str); 3] =
    [("rebase-merge", "rebase"), ("rebase-apply", "rebase"), ("MERGE_HEAD", "merge")];

/// Like [`OPERATION_FILES`], but these are refs. A repository with a reftable has no file for them.
const OPERATION_REFS: [(&str, &str); 2] = [("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")];

/// Where a checkout's HEAD points.
#[derive(Debug, Clone, Default)]
pub struct Head {
    /// `None` if the branch is unborn.
    pub commit: Option<ObjectId>,
    /// `None` if HEAD is detached.
    pub branch: Option<Branch>,
}

impl Checkout {
    pub fn head(&self) -> Result<Head> {
        read_head(&open_git_dir(&self.git_dir)?)
    }

    /// The name of the git operation that is in progress here, such as "rebase".
    pub fn operation(&self) -> Result<Option<&'static str>> {
        for (file, operation) in OPERATION_FILES {
            if disk::exists(&self.git_dir.join(file))? {
                return Ok(Some(operation));
            }
        }
        let has_reftable = self.git_dir.join("reftable").exists();
        let reftable = if has_reftable { Some(open_git_dir(&self.git_dir)?) } else { None };
        for (ref_name, operation) in OPERATION_REFS {
            let is_in_reftable = match &reftable {
                Some(repository) => found(repository.find_reference(ref_name))?.is_some(),
                None => false,
            };
            if is_in_reftable || disk::exists(&self.git_dir.join(ref_name))? {
                return Ok(Some(operation));
            }
        }
        Ok(None)
    }

    /// Whether a rebase or a bisection has detached HEAD from `branch`, and will go back to that
    /// branch when it ends.
    pub fn will_return_to(&self, branch: &Branch) -> Result<bool> {
        for file in ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"] {
            let content = disk::read_regular(&self.git_dir.join(file))?.unwrap_or_default();
            if content.to_str_lossy().trim().trim_start_matches("refs/heads/") == branch.as_str() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the checkout's directory exists and has `branch` checked out.
    pub fn has_branch(&self, branch: &Branch) -> Result<bool> {
        let is_linked = disk::parent(&self.git_dir).ends_with("worktrees");
        let started = Instant::now();
        loop {
            let error = match self.head() {
                Ok(head) => return Ok(head.branch.as_ref() == Some(branch) && disk::exists(&self.dir)?),
                Err(error) => error,
            };
            if is_linked && self.is_partly_missing()? {
                return Ok(false);
            }
            // `git worktree add` writes a worktree's files one by one, and HEAD cannot be read until
            // it is done. So for a linked worktree, an error counts only if it lasts.
            if !is_linked || started.elapsed() > Duration::from_secs(2) {
                return Err(error.about(self.dir.display()));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Whether a linked worktree lacks its directory or its `commondir` file. It does while another
    /// command is removing it, or has only begun to create it.
    fn is_partly_missing(&self) -> Result<bool> {
        Ok(!disk::exists(&self.dir)? || !disk::exists(&self.git_dir.join("commondir"))?)
    }

    /// Points HEAD at `branch`, without touching the index or any file.
    pub fn attach(&self, branch: &Branch, lock: &Lock) -> Result<()> {
        self.git(&["symbolic-ref", "HEAD", &branch.to_ref()]).finishing_under_lock(lock).run()?;
        Ok(())
    }
}

impl Repo {
    /// The HEAD of the checkout that the command was run in.
    pub fn head(&self) -> Result<Head> {
        read_head(self.worktree.as_ref().unwrap_or(&self.raw))
    }
}

fn read_head(repository: &git2::Repository) -> Result<Head> {
    let head = repository.find_reference("HEAD")?;
    let branch = head.symbolic_target_bytes().and_then(|name| Branch::from_ref(name.to_str().ok()?));
    let commit = found(repository.refname_to_id("HEAD"))?.map(id);
    Ok(Head { commit, branch })
}
