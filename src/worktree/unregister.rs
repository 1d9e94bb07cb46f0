//! Removes what remains of a worktree after its files are gone: its git directory, branch and local state.

use std::path::{Path, PathBuf};

use super::{
    WorktreeRoot,
    create::{MARKERS_DIR, STAT_CACHES_DIR},
    root::resolve_parents,
};
use crate::{
    Result,
    git::RefEdit,
    model::ids::{Branch, GoalId, ObjectId, RunId},
    os::disk::{self, SyncBatch},
};

impl WorktreeRoot<'_> {
    /// Removes every trace of the goal's worktree, whose files at `dir` are already gone.
    ///
    /// The goal's branch is deleted only if it still points at `delete_branch_at`.
    pub fn unregister(
        &self,
        run: &RunId,
        goal: &GoalId,
        dir: &Path,
        delete_branch_at: Option<ObjectId>,
    ) -> Result<()> {
        self.remove_git_dir_of(dir)?;
        let branch = Branch::of_goal(run, goal);
        let lock = self.local.lock_worktrees()?;
        if let Some(tip) = self.repo.tip(&branch)?
            && Some(tip) == delete_branch_at
        {
            let delete = RefEdit::Delete(branch.to_ref(), tip);
            self.repo.update_refs(&[delete], "work-package: release", SyncBatch::default(), &lock)?;
        }
        disk::remove_empty_dirs(disk::parent(dir), &self.dir);
        for kind in [STAT_CACHES_DIR, "heartbeats", MARKERS_DIR] {
            disk::remove_file(&self.local.of_goal(kind, run, goal))?;
        }
        Ok(())
    }

    /// Deletes the git directory of the worktree at `dir`, as `git worktree prune` would for that one alone.
    pub(super) fn remove_git_dir_of(&self, dir: &Path) -> Result<()> {
        // Git names a git directory after its worktree, and adds a number if the name is taken.
        let dir_name = dir.file_name().unwrap_or_default().to_string_lossy();
        let has_matching_name = |git_dir: &PathBuf| {
            git_dir.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&*dir_name))
        };
        let git_dirs = disk::list(&self.repo.common_dir.join("worktrees"))?;
        for git_dir in git_dirs.into_iter().filter(has_matching_name) {
            if self.repo.linked(&git_dir)?.is_some_and(|checkout| resolve_parents(&checkout.dir) == dir) {
                // Rename first, so that git never sees a half-deleted git directory.
                let trash = self.local.0.join("forgotten");
                let _lock = self.local.lock_worktrees()?;
                disk::remove_tree(&trash)?;
                disk::rename(&git_dir, &trash)?;
                disk::remove_tree(&trash)?;
            }
        }
        Ok(())
    }
}
