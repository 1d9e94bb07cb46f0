//! Lets a confined worker move its own branch, and no other.
//!
//! Git moves a branch by renaming a file into the branch's directory, so that directory has to be
//! writable. But it also holds the branches of the run's other goals. So the worker gets a copy of
//! the directory. From outside the sandbox, we import the worker's objects and then move the real
//! branch to match the copy. Any other branch that the worker makes in the copy is kept as saved work.

use std::{
    cell::Cell,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use bstr::ByteSlice;
use rustix::io::Errno;

use super::{
    mounts::{Mount, Mounts, create_file_if_missing},
    objects::PrivateObjects,
    read_untrusted,
    stash::{PrivateStash, without_stash},
};
use crate::{
    Result,
    error::IoContext,
    git::{RefEdit, Repo},
    model::{
        event::AgentRole,
        ids::{Branch, GoalId, ObjectId, RunId},
        limits,
        path::RepoPath,
    },
    os::{
        disk::{self, SyncBatch},
        lock::Lock,
    },
    store::{Local, SAVED},
};

const PACKED_REFS: &str = "packed-refs";

/// How many of the other goals' branches get a read-only mount, since mounts are slow to make. A
/// write to any further branch succeeds in the copy, but has no effect on the real branch.
const MAX_READ_ONLY_BRANCHES: usize = 64;

/// A worker's copy of the directory that holds its branch, with its own objects and its own stash.
pub struct BranchCopy<'a> {
    repo: &'a Repo,
    /// The worker's lock, which is held for as long as the copy is in use.
    lock: &'a Lock,
    branch: Branch,
    goal: GoalId,
    /// The git directory of the goal's worktree.
    git_dir: PathBuf,
    /// The name of the branch's ref up to its last slash, which all the run's branches share.
    branch_prefix: String,
    /// The prefix of the refs under which the worker's stash and side branches are saved.
    saved_prefix: String,
    /// Holds the copy, the private objects, and our own notes about the copy.
    state_dir: PathBuf,
    objects: PrivateObjects<'a>,
    stash: PrivateStash<'a>,
    /// The modification time that the real `packed-refs` had when we last copied it.
    packed_refs_mtime: Cell<Option<SystemTime>>,
}

impl<'a> BranchCopy<'a> {
    /// Touches nothing on disk. The copy is made when a command is confined with it.
    pub fn new(repo: &'a Repo, git_dir: &Path, run: &RunId, goal: &GoalId, lock: &'a Lock) -> Self {
        let branch = Branch::of_goal(run, goal);
        let ref_name = branch.to_ref();
        let branch_prefix = ref_name[..ref_name.len() - goal.as_str().len()].to_owned();
        let state_dir = Self::state_dir_of(repo, run, goal);
        Self {
            repo,
            lock,
            branch,
            goal: goal.clone(),
            git_dir: git_dir.to_owned(),
            branch_prefix,
            saved_prefix: format!("{SAVED}{run}/{goal}/"),
            objects: PrivateObjects::new(repo, state_dir.join("store")),
            stash: PrivateStash::new(repo, git_dir),
            state_dir,
            packed_refs_mtime: Cell::new(None),
        }
    }

    /// The file that a goal's worker or reviewer keeps locked while it runs.
    pub fn lock_file(repo: &Repo, run: &RunId, goal: &GoalId, role: AgentRole) -> PathBuf {
        repo.local_dir().join(format!("locks/exec.{run}.{goal}.{role}"))
    }

    /// Closes the copy that a killed `exec` has left behind, if there is one.
    pub fn recover(repo: &Repo, git_dir: &Path, run: &RunId, goal: &GoalId) -> Result<()> {
        let state_dir = Self::state_dir_of(repo, run, goal);
        // We may be running inside a confined reviewer, which can look at the goal but cannot write.
        if !disk::exists(&state_dir)? || is_on_read_only_mount(&state_dir) {
            return Ok(());
        }
        match Lock::try_acquire(&Self::lock_file(repo, run, goal, AgentRole::Worker))? {
            Some(lock) => BranchCopy::new(repo, git_dir, run, goal, &lock).close(),
            // The worker is still running.
            None => Ok(()),
        }
    }

    fn state_dir_of(repo: &Repo, run: &RunId, goal: &GoalId) -> PathBuf {
        Local(repo.local_dir()).of_goal("exec", run, goal)
    }

    /// The directory that the worker sees in place of the real directory of branches.
    fn copy_dir(&self) -> PathBuf {
        self.state_dir.join("refs")
    }

    /// The file that holds the tip at which the copy and the real branch last agreed.
    fn synced_tip_file(&self) -> PathBuf {
        self.state_dir.join("carried")
    }

    /// The file that lists the branches that the copy started with. Each line is a tip, a space and a name.
    fn initial_branches_file(&self) -> PathBuf {
        self.state_dir.join("given")
    }

    /// The file that the worker sees in place of the real `packed-refs`.
    fn packed_refs_copy(&self) -> PathBuf {
        self.state_dir.join(PACKED_REFS)
    }

    /// A file to keep in the real directory of branches. Git removes a directory of refs once it is
    /// empty, and our mount would go with it. Git does not read a name that ends in `.lock` as a ref.
    fn refs_placeholder(&self) -> PathBuf {
        self.repo.common_dir.join(self.placeholder_name())
    }

    /// The same as [`Self::refs_placeholder`], for the directory of the branches' reflogs.
    fn reflogs_placeholder(&self) -> PathBuf {
        self.repo.common_dir.join("logs").join(self.placeholder_name())
    }

    fn placeholder_name(&self) -> String {
        format!("{}exec.{}.lock", self.branch_prefix, self.goal)
    }

    /// Makes the copy and mounts it, along with the worker's own objects, stash and `packed-refs`.
    pub(super) fn mount(&self, mounts: &mut Mounts) -> Result<()> {
        self.mount_branches(mounts)?;
        // The worker's reflog is thrown away. The real one is written when we move the real branch.
        let reflogs_dir = create_placeholder(&self.reflogs_placeholder())?;
        mounts.set(reflogs_dir, Mount::Tmpfs);
        self.objects.mount(mounts)?;
        self.stash.mount(mounts)?;
        self.mount_packed_refs(mounts)
    }

    fn mount_branches(&self, mounts: &mut Mounts) -> Result<()> {
        let real_dir = create_placeholder(&self.refs_placeholder())?;
        let copy_dir = self.copy_dir();
        fs::create_dir_all(&copy_dir).with_path(&copy_dir)?;

        let branches = self.repo.references(&self.branch_prefix)?;
        let listing: String = branches.iter().map(|(name, tip)| format!("{tip} {name}\n")).collect();
        disk::replace(&self.initial_branches_file(), listing.as_bytes(), 0o666)?;

        let top_level_branches = branches.iter().filter(|(name, _)| !name.contains('/'));
        for (position, (name, tip)) in top_level_branches.enumerate() {
            let ref_file = copy_dir.join(name);
            let line = format!("{tip}\n");
            fs::write(&ref_file, &line).with_path(&ref_file)?;
            if name == self.goal.as_str() {
                disk::replace(&self.synced_tip_file(), line.as_bytes(), 0o666)?;
            } else if position < MAX_READ_ONLY_BRANCHES {
                mounts.set(real_dir.join(name), Mount::ReadOnlyFrom(ref_file));
            }
        }
        mounts.set(real_dir, Mount::WritableFrom(copy_dir));
        Ok(())
    }

    /// Mounts a read-only `packed-refs`, even if the repository has none. Otherwise the worker's
    /// `git gc` could move its branch into that file, where we would not look for it.
    fn mount_packed_refs(&self, mounts: &mut Mounts) -> Result<()> {
        create_file_if_missing(&self.packed_refs_copy())?;
        mounts.set(self.repo.common_dir.join(PACKED_REFS), Mount::ReadOnlyFrom(self.packed_refs_copy()));
        self.refresh_packed_refs()
    }

    /// Updates the worker's copy of `packed-refs` if the real file has changed.
    ///
    /// Git packs refs by replacing that file and deleting the loose refs. A mount of the real file
    /// would go on showing the old version, so the worker would lose sight of the newly packed refs.
    pub fn refresh_packed_refs(&self) -> Result<()> {
        let real_file = self.repo.common_dir.join(PACKED_REFS);
        let copy = self.packed_refs_copy();
        let mtime = real_file.metadata().and_then(|metadata| metadata.modified()).if_exists(&real_file)?;
        if mtime != self.packed_refs_mtime.get() && disk::exists(&copy)? {
            let packed_refs = fs::read(&real_file).if_exists(&real_file)?.unwrap_or_default();
            // Write in place, because the mount would not follow a replaced file.
            fs::write(&copy, without_stash(&packed_refs)).with_path(&copy)?;
            self.packed_refs_mtime.set(mtime);
        }
        Ok(())
    }

    /// Imports the worker's objects, and moves the real branch to match the worker's copy.
    pub fn sync_real_branch(&self) -> Result<()> {
        self.objects.import()?;
        self.move_real_branch()
    }

    /// Moves the real branch to the worker's tip. Fails if someone else has moved the real branch.
    fn move_real_branch(&self) -> Result<()> {
        let synced_tip = read_loose_ref(&self.synced_tip_file())?;
        let Some(worker_tip) = read_loose_ref(&self.copy_dir().join(self.goal.as_str()))? else {
            return Ok(());
        };
        if synced_tip == Some(worker_tip) {
            return Ok(());
        }
        if self.repo.tip(&self.branch)? != Some(worker_tip) {
            // Since the last import, the worker may have made another commit or deleted some objects.
            self.objects.import()?;
            self.repo.require_connected(worker_tip, synced_tip)?;
            self.update_ref(RefEdit::Swap { name: self.branch.to_ref(), old: synced_tip, new: worker_tip })?;
        }
        disk::replace(&self.synced_tip_file(), worker_tip.to_string().as_bytes(), 0o666)
    }

    fn update_ref(&self, edit: RefEdit) -> Result<()> {
        self.repo.update_refs(&[edit], "work-package: exec", SyncBatch::default(), self.lock)
    }

    /// Moves the real branch for the last time, saves the worker's other commits, and removes the
    /// copy if there is one.
    pub fn close(&self) -> Result<()> {
        // If the import fails, the copy has to stay, because it may hold the only copy of a commit.
        self.objects.import()?;
        self.restore_deleted_head()?;

        // Each of these three steps runs even if an earlier one has failed.
        let branch_moved = self.move_real_branch();
        let stash_saved = self.save_stash();
        let side_branches_saved = self.save_side_branches();

        disk::remove_tree(&self.state_dir)?;
        disk::remove_file(&self.refs_placeholder())?;
        disk::remove_file(&self.reflogs_placeholder())?;

        branch_moved.map_err(|error| error.about(format!("{} stays where it is", self.branch)))?;
        stash_saved
            .and(side_branches_saved)
            .map_err(|error| error.about("the worker's stash or side branch is not saved"))
    }

    /// Writes the worktree's HEAD again if the worker has deleted it. While a worktree has no HEAD,
    /// `git fsck` and `git gc` fail for the user.
    fn restore_deleted_head(&self) -> Result<()> {
        let head = self.git_dir.join("HEAD");
        if disk::exists(&self.state_dir)?
            && disk::exists(&self.git_dir.join("commondir"))?
            && !disk::exists(&head)?
        {
            disk::replace(&head, format!("ref: {}\n", self.branch.to_ref()).as_bytes(), 0o666)?;
        }
        Ok(())
    }

    fn save_stash(&self) -> Result<()> {
        for commit in self.stash.commits()? {
            self.save_commit("stash", commit)?;
        }
        Ok(())
    }

    /// Saves each branch that the worker has made or moved in the copy, other than its own.
    fn save_side_branches(&self) -> Result<()> {
        let Some(initial_branches) = disk::read_regular(&self.initial_branches_file())? else {
            return Ok(());
        };
        let copy_dir = self.copy_dir();
        for file in disk::files_below(&copy_dir) {
            let file = file?.into_path();
            let name = RepoPath::of(&file, &copy_dir).to_string();
            let Some(tip) = read_loose_ref(&file)? else { continue };
            if name == self.goal.as_str() {
                continue;
            }
            let listed_as = format!("{tip} {name}");
            let is_unchanged = initial_branches.lines().any(|line| line == listed_as.as_bytes());
            if !is_unchanged {
                self.save_commit("branch", tip)?;
                self.detach_head_if_on(&name, tip)?;
            }
        }
        Ok(())
    }

    /// A side branch disappears with the copy, so a HEAD that is on one is detached at the branch's tip.
    fn detach_head_if_on(&self, side_branch: &str, tip: ObjectId) -> Result<()> {
        let head = self.git_dir.join("HEAD");
        let on_side_branch = format!("ref: {}{side_branch}\n", self.branch_prefix);
        if read_untrusted(&head, limits::CONFIG)?.is_some_and(|line| line == on_side_branch.as_bytes()) {
            disk::replace(&head, format!("{tip}\n").as_bytes(), 0o666)?;
        }
        Ok(())
    }

    /// Points a ref at `commit`, so that `git gc` keeps it. The ref's name contains `label`. The
    /// commit's objects must already be imported.
    fn save_commit(&self, label: &str, commit: ObjectId) -> Result<()> {
        let name = format!("{}{label}-{}", self.saved_prefix, &commit.to_string()[..12]);
        if self.repo.reference(&name)?.is_some() {
            return Ok(());
        }
        self.repo.require_connected(commit, self.repo.head()?.commit)?;
        self.update_ref(RefEdit::Swap { name, old: None, new: commit })
    }
}

/// Creates a placeholder file, and returns the canonical path of the directory that it keeps in existence.
fn create_placeholder(file: &Path) -> Result<PathBuf> {
    create_file_if_missing(file)?;
    disk::parent(file).canonicalize().with_path(file)
}

fn is_on_read_only_mount(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK) == Err(Errno::ROFS)
}

/// Returns the commit that a loose ref names, or `None` if the file is missing or holds something else.
fn read_loose_ref(file: &Path) -> Result<Option<ObjectId>> {
    let line = read_untrusted(file, limits::CONFIG)?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&line).trim().parse().ok())
}
