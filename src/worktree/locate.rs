//! Finds a goal's workspace, which may have been moved, deleted or replaced since the goal started.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{SetupSettings, WorktreeOwner, WorktreeRoot, root::resolve_parents};
use crate::{
    Error, Result,
    error::IoContext,
    git::{Checkout, Repo, resolve_git_dir},
    model::{
        ids::{GoalId, RunId},
        local::LocalWorkspace,
    },
    sandbox::BranchCopy,
};

impl WorktreeRoot<'_> {
    /// Returns the directory where a goal's workspace is or was, and its checkout if it still exists.
    ///
    /// This also repairs the worktree. It undoes what a killed `setup` or `exec` left behind, and rewrites
    /// the links between the worktree and its git directory if moving the repository has broken them.
    pub fn locate(
        repo: &Repo,
        run: &RunId,
        goal: &GoalId,
        workspace: &LocalWorkspace,
        in_place: bool,
    ) -> Result<(PathBuf, Option<Checkout>)> {
        let is_main_checkout = workspace.name.is_empty();
        if is_main_checkout {
            return Ok((repo.home.clone(), Some(repo.main_checkout())));
        }
        // There are two candidates: the directory that we recorded, and the one that git has registered.
        let recorded = resolve_parents(&repo.home.join(&workspace.path));
        let git_dir = repo.git_dir_of(&workspace.name);
        SetupSettings::recover(&git_dir)?;
        BranchCopy::recover(repo, &git_dir, run, goal)?;

        let mut registered = repo.linked(&git_dir)?.map(|checkout| resolve_parents(&checkout.dir));
        // After a worktree is pruned, git may reuse its name for another. So if git has a different directory
        // under this name, only the owner file can tell whether the goal's worktree was moved there.
        let candidates_differ = registered.as_ref().is_some_and(|dir| *dir != recorded);
        if !in_place && candidates_differ && !is_owned_by(&git_dir, run, goal)? {
            registered = None;
        }

        let dir = match &registered {
            _ if recorded.symlink_metadata().is_ok() => recorded,
            Some(dir) if dir.symlink_metadata().is_ok() => dir.clone(),
            _ => return Ok((registered.unwrap_or(recorded), None)),
        };
        let checkout = Checkout { dir, git_dir };
        check_and_repair_links(&checkout, registered.as_deref())?;
        Ok((checkout.dir.clone(), Some(checkout)))
    }
}

fn is_owned_by(git_dir: &Path, run: &RunId, goal: &GoalId) -> Result<bool> {
    Ok(WorktreeOwner::read(git_dir)?.is_some_and(|owner| owner.run == *run && owner.goal == *goal))
}

/// Makes the worktree and its git directory point at each other, as `git worktree repair` does. Fails if
/// something else has taken the worktree's path. `registered` is the directory that git has on record.
fn check_and_repair_links(checkout: &Checkout, registered: Option<&Path>) -> Result<()> {
    let Checkout { dir, git_dir } = checkout;
    let link_target = resolve_git_dir(dir)?;
    let links_elsewhere = link_target.as_ref().is_some_and(|target| target != git_dir);
    if registered.is_none() || !dir.symlink_metadata().with_path(dir)?.is_dir() || links_elsewhere {
        let cause = format!("{} is no longer a worktree of this repository", dir.display());
        let hint = "Move that directory away, keeping what you need from it. `start` then makes the worktree again from the last round.";
        return Err(Error::tampered(cause).with_hint(hint));
    }
    if link_target.is_none() || registered != Some(dir) {
        fs::write(dir.join(".git"), format!("gitdir: {}\n", git_dir.display())).with_path(dir)?;
        fs::write(git_dir.join("gitdir"), format!("{}/.git\n", dir.display())).with_path(git_dir)?;
    }
    Ok(())
}
