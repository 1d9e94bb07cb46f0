//! Makes a goal's worktree, in a way that can be rolled back even after a crash.
//!
//! A marker file is synced before the worktree is begun, and removed once the goal's journal records the
//! worktree. While the marker exists, a later command may delete the worktree that it names.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{WorktreeOwner, WorktreeRoot, build_directories, fill::SparePolicy, root::hide_from_git};
use crate::{
    Code, Error, Result,
    git::Checkout,
    model::ids::{Branch, GoalId, ObjectId, RunId},
    os::{
        disk::{self, SyncBatch},
        failpoint,
        lock::Lock,
    },
    sandbox::Sandbox,
    scan::Workspace,
};

/// The directory of local state that holds the rollback markers, each named `<run>.<goal>`.
pub(super) const MARKERS_DIR: &str = "building";
/// The directory of local state that holds the stat caches of goals' worktrees.
pub(super) const STAT_CACHES_DIR: &str = "records";

/// What a later command needs to know to remove a half-made worktree.
#[derive(Serialize, Deserialize)]
struct RollbackMarker {
    dir: PathBuf,
    /// The commit that the goal's branch was created at, or `None` if the branch already existed.
    branched_at: Option<ObjectId>,
}

impl<'a> WorktreeRoot<'a> {
    /// Makes a goal's worktree, with HEAD at the commit `head` and the files of `tree`.
    ///
    /// Call [`cancel_rollback`](Self::cancel_rollback) once the journal records the worktree. Until then,
    /// [`roll_back`](Self::roll_back) removes it, even after a crash.
    ///
    /// If the goal `had_worktree` before, its branch is allowed to exist already. With a `sandbox`, git's
    /// filters run confined in the new worktree.
    pub fn create_worktree(
        &'a self,
        owner: &WorktreeOwner,
        head: ObjectId,
        tree: ObjectId,
        had_worktree: bool,
        sandbox: Option<&Sandbox>,
    ) -> Result<Workspace<'a>> {
        let WorktreeOwner { run, goal, .. } = owner;
        self.roll_back(run, goal)?;

        let dir = self.dir.join(run.as_str()).join(goal.as_str());
        let branch = Branch::of_goal(run, goal);
        let branch_exists = self.repo.tip(&branch)?.is_some();
        if let Some(name) = self.repo.branch_above(&branch)? {
            return Err(branch_in_the_way(&name, &branch));
        }
        if branch_exists && !had_worktree {
            return Err(branch_in_the_way(&branch.to_string(), &branch));
        }
        require_missing_or_empty(&dir)?;

        let marker = RollbackMarker { dir: dir.clone(), branched_at: (!branch_exists).then_some(head) };
        let unsynced_marker = self.write_marker(run, goal, &marker)?;
        self.remove_git_dir_of(&dir)?;

        // `register` runs on another thread, which cannot share `self`, so it borrows only these parts.
        let Self { dir: root, local, .. } = self;
        let main_checkout = &self.repo.home;
        let branch_file = self.repo.common_dir.join(branch.to_ref());
        let mut registration = SyncBatch::default();
        let register = |from: &Checkout| {
            unsynced_marker.sync()?;
            let lock = local.lock_worktrees()?;
            fs::create_dir_all(&dir).map_err(|error| {
                cannot_create(format!("the worktree root {} cannot be written: {error}", root.display()))
            })?;
            hide_from_git(root, main_checkout)?;
            registration.add_with_ancestors(branch_file);
            let checkout = from.add_worktree(&dir, head, Some(&branch), &lock)?;
            drop(lock);
            checkout.confine_filters(sandbox.is_some())?;
            owner.write(&checkout.git_dir, &mut registration)?;
            add_administrative_files(&checkout, &mut registration);
            Ok(checkout)
        };
        let stat_cache_path = self.local.of_goal(STAT_CACHES_DIR, run, goal);
        let workspace =
            self.fill(register, tree, stat_cache_path, SparePolicy::Reuse { keep: self.keep_rules() })?;
        if build_directories::is_shared(&workspace.checkout.dir) {
            workspace.touch_tracked_files()?;
        }
        self.repo.sync_later(registration);
        Ok(workspace)
    }

    /// Writes a goal's rollback marker, and returns the batch that makes it durable.
    fn write_marker(&self, run: &RunId, goal: &GoalId, marker: &RollbackMarker) -> Result<SyncBatch> {
        let json = serde_json::to_vec(marker).map_err(|error| cannot_create(error.to_string()))?;
        let mut batch = SyncBatch::default();
        batch.write(&self.local.of_goal(MARKERS_DIR, run, goal), &json, 0o666)?;
        Ok(batch)
    }

    /// Cancels the rollback of a goal's new worktree. Call this once the journal records the worktree.
    pub fn cancel_rollback(&self, run: &RunId, goal: &GoalId) -> Result<()> {
        failpoint::step("adopt")?;
        disk::remove_file(&self.local.of_goal(MARKERS_DIR, run, goal))
    }

    /// The goals that have a rollback marker: their worktree is being made now, or the command was killed.
    pub fn half_made_worktrees(&self) -> Result<Vec<(RunId, GoalId)>> {
        let parse_name = |marker: PathBuf| {
            let run = marker.file_stem()?.to_str()?.parse().ok()?;
            let goal = marker.extension()?.to_str()?.parse().ok()?;
            Some((run, goal))
        };
        let markers = disk::list(&self.local.0.join(MARKERS_DIR))?;
        Ok(markers.into_iter().filter_map(parse_name).collect())
    }

    /// Removes a goal's half-made worktree. Does nothing if the goal has no rollback marker.
    pub fn roll_back(&self, run: &RunId, goal: &GoalId) -> Result<()> {
        let marker_path = self.local.of_goal(MARKERS_DIR, run, goal);
        let marker = disk::read_regular(&marker_path)?.and_then(|json| serde_json::from_slice(&json).ok());
        if let Some(RollbackMarker { dir, branched_at }) = marker {
            self.wait_for_orphaned_git(&dir)?;
            if disk::exists(&dir).unwrap_or(false) {
                disk::remove_tree(&dir)?;
            }
            self.unregister(run, goal, &dir, branched_at)?;
        }
        disk::remove_file(&marker_path)
    }

    /// A killed command may have left a git process working on `dir`. Such a process holds one of two locks,
    /// so taking and releasing each of them waits for it to end.
    fn wait_for_orphaned_git(&self, dir: &Path) -> Result<()> {
        drop(self.local.lock_worktrees()?);
        if dir.is_dir() {
            drop(Lock::wait(dir, "a git that is still writing the half-made worktree")?);
        }
        Ok(())
    }
}

fn require_missing_or_empty(dir: &Path) -> Result<()> {
    let exists = disk::exists(dir).map_err(|error| cannot_create(error.to_string()))?;
    if exists && !disk::list(dir).is_ok_and(|entries| entries.is_empty()) {
        return Err(cannot_create(format!("{} exists, and is not this goal's worktree", dir.display())));
    }
    Ok(())
}

/// Adds to `batch` the files that `git worktree add` wrote to link `checkout` with its repository.
fn add_administrative_files(checkout: &Checkout, batch: &mut SyncBatch) {
    batch.add_directory(disk::parent(&checkout.git_dir).to_owned());
    for name in ["HEAD", "commondir", "gitdir"] {
        batch.add(checkout.git_dir.join(name));
    }
    batch.add(checkout.dir.join(".git"));
}

fn branch_in_the_way(existing: &str, wanted: &Branch) -> Error {
    cannot_create(format!("the branch {existing} exists, so {wanted} cannot be made"))
}

fn cannot_create(cause: String) -> Error {
    let hint = "Use another goal id, clear the way, or set `worktreeRoot` or WORK_PACKAGE_WORKTREE_ROOT to a directory that you can write.";
    Error::new(Code::BadWorktree, cause, hint)
}
