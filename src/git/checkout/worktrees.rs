//! Adds linked worktrees, and finds the checkouts that a repository has.

use std::{
    fs,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use crate::{
    Result,
    error::IoContext,
    git::{Checkout, Repo, command::Git, failure},
    model::ids::{Branch, ObjectId},
    os::{disk, lock::Lock},
};

impl Checkout {
    /// Adds a linked worktree at `dir`, without checking out any file. Git copies this checkout's
    /// sparse settings to the new one.
    ///
    /// HEAD is at `commit`. It is on `branch`, which is created or moved there, or else detached.
    pub fn add_worktree(
        &self,
        dir: &Path,
        commit: ObjectId,
        branch: Option<&Branch>,
        lock: &Lock,
    ) -> Result<Checkout> {
        let git = Git::new(&self.git_dir, None, &["worktree", "add", "--quiet", "--no-checkout"]);
        let git = match branch {
            Some(branch) => git.arg("--no-track").arg("-B").arg(branch.as_str()),
            None => git.arg("--detach"),
        };
        git.arg(dir).arg(commit.to_string()).finishing_under_lock(lock).run()?;

        let Some(git_dir) = resolve_git_dir(dir)? else {
            return Err(failure(format!("git made no worktree at {}", dir.display())));
        };
        let worktree = Checkout { dir: dir.to_owned(), git_dir };
        // The new git directory is `COMMON_DIR/worktrees/NAME`.
        let common_dir = disk::parent(disk::parent(&worktree.git_dir));
        worktree.link_git_crypt_keys(common_dir)?;
        Ok(worktree)
    }

    /// Lets git-crypt work in this worktree. It looks for its keys in the worktree's own git
    /// directory, but they are only in the shared one.
    pub(in crate::git) fn link_git_crypt_keys(&self, common_dir: &Path) -> Result<()> {
        let keys = common_dir.join("git-crypt");
        if disk::exists(&keys)? {
            let link = self.git_dir.join("git-crypt");
            std::os::unix::fs::symlink(&keys, &link).with_path(&link)?;
        }
        Ok(())
    }
}

impl Repo {
    /// The main checkout. For a bare repository, both of its directories are the repository itself.
    pub fn main_checkout(&self) -> Checkout {
        Checkout { dir: self.home.clone(), git_dir: self.common_dir.clone() }
    }

    /// The checkout that the command was run in, or else the main checkout.
    pub fn nearest_checkout(&self) -> Checkout {
        self.here.clone().unwrap_or_else(|| self.main_checkout())
    }

    /// The git directory of the checkout with this [name](Checkout::name).
    pub fn git_dir_of(&self, name: &str) -> PathBuf {
        if name.is_empty() { self.common_dir.clone() } else { self.common_dir.join("worktrees").join(name) }
    }

    /// The linked worktree that has this git directory, at the path that git recorded for it.
    pub fn linked(&self, git_dir: &Path) -> Result<Option<Checkout>> {
        // The `gitdir` file holds the path of the worktree's `.git` file, which may be relative.
        let gitdir_file = git_dir.join("gitdir");
        let Some(text) = fs::read(&gitdir_file).if_exists(&gitdir_file)? else { return Ok(None) };
        let dot_git = git_dir.join(text.trim_end().to_path_lossy());
        let recorded_dir = disk::parent(&dot_git);
        let dir = recorded_dir.canonicalize().unwrap_or_else(|_| recorded_dir.to_owned());
        Ok(Some(Checkout { dir, git_dir: git_dir.to_owned() }))
    }

    /// Every checkout that git knows about, including those whose directory is missing.
    pub fn checkouts(&self) -> Result<Vec<Checkout>> {
        let mut checkouts = Vec::new();
        let is_bare = self.home == self.common_dir;
        if !is_bare {
            checkouts.push(self.main_checkout());
        }
        for git_dir in disk::list(&self.common_dir.join("worktrees"))? {
            if let Some(worktree) = self.linked(&git_dir)? {
                checkouts.push(worktree);
            }
        }
        Ok(checkouts)
    }
}

/// The canonical path of the git directory of `dir`: either `dir/.git` itself, or the directory that
/// the `.git` file names. Returns `None` if that directory does not exist.
pub fn resolve_git_dir(dir: &Path) -> Result<Option<PathBuf>> {
    let dot_git = dir.join(".git");
    let git_dir = match disk::read_regular(&dot_git)? {
        Some(text) => {
            let Some(named) = text.trim_end().strip_prefix(b"gitdir: ") else { return Ok(None) };
            dir.join(named.to_path_lossy())
        }
        None => dot_git,
    };
    git_dir.canonicalize().if_exists(&git_dir)
}
