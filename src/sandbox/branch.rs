//! Lets a confined worker move its own branch, and no other.
//!
//! Git moves a branch by renaming a file into its directory, and that directory also holds the
//! branches of the run's other goals. So the worker gets a copy of the directory, and its own
//! branch alone is carried over to the real one, after the objects that it needs. Any other branch
//! that it makes there is kept as saved work.

use std::{
    cell::Cell,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use bstr::ByteSlice;

use super::{
    mounts::{Mount, Mounts},
    objects::PrivateObjects,
    read_untrusted,
    stash::{Stash, without_stash},
    touch,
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

const PACKED: &str = "packed-refs";

/// A worker's copy of the directory of its branch, with its own objects and its own stash.
pub struct BranchCopy<'a> {
    repo: &'a Repo,
    /// Held for as long as the copy is in use.
    lock: &'a Lock,
    branch: Branch,
    goal: GoalId,
    /// That of the goal's worktree.
    git_dir: PathBuf,
    /// The real directory, as the start of a ref's name.
    prefix: String,
    /// Holds the copy, and beside it the tip that was last carried over.
    dir: PathBuf,
    /// How the names of the refs start that keep the worker's stash and side branches.
    saved_as: String,
    objects: PrivateObjects<'a>,
    stash: Stash<'a>,
    /// When the real `packed-refs` was written, as of the last time that it was copied.
    packed_at: Cell<Option<SystemTime>>,
}

impl<'a> BranchCopy<'a> {
    pub fn new(repo: &'a Repo, git_dir: &Path, run: &RunId, goal: &GoalId, lock: &'a Lock) -> Self {
        let branch = Branch::of_goal(run, goal);
        let name = branch.to_ref();
        let prefix = name[..name.len() - goal.as_str().len()].to_owned();
        let dir = Self::directory(repo, run, goal);
        let objects = PrivateObjects::new(repo, dir.join("store"));
        let stash = Stash::new(repo, git_dir);
        Self {
            repo,
            lock,
            branch,
            goal: goal.clone(),
            git_dir: git_dir.to_owned(),
            prefix,
            dir,
            saved_as: format!("{SAVED}{run}/{goal}/"),
            objects,
            stash,
            packed_at: Cell::new(None),
        }
    }

    fn directory(repo: &Repo, run: &RunId, goal: &GoalId) -> PathBuf {
        Local(repo.local_dir()).of_goal("exec", run, goal)
    }

    /// The lock that a goal's worker or reviewer holds while it runs.
    pub fn lock_file(repo: &Repo, run: &RunId, goal: &GoalId, role: AgentRole) -> PathBuf {
        repo.local_dir().join(format!("locks/exec.{run}.{goal}.{role}"))
    }

    /// Closes the copy that a killed `exec` has left, if there is one.
    pub fn recover(repo: &Repo, git_dir: &Path, run: &RunId, goal: &GoalId) -> Result<()> {
        // A confined reviewer may look at the goal, and can write nothing.
        let dir = Self::directory(repo, run, goal);
        if !disk::exists(&dir)?
            || rustix::fs::access(&dir, rustix::fs::Access::WRITE_OK) == Err(rustix::io::Errno::ROFS)
        {
            return Ok(());
        }
        match Lock::attempt(&Self::lock_file(repo, run, goal, AgentRole::Worker))? {
            Some(lock) => BranchCopy::new(repo, git_dir, run, goal, &lock).close(),
            None => Ok(()),
        }
    }

    fn copy(&self) -> PathBuf {
        self.dir.join("refs")
    }

    fn carried(&self) -> PathBuf {
        self.dir.join("carried")
    }

    /// Lists the branches that the copy started with, each as its tip, a space and its name.
    fn given(&self) -> PathBuf {
        self.dir.join("given")
    }

    /// Files that keep git from pruning the real directory and that of its reflogs, and with them
    /// the mounts. Git reads no ref from a name with this ending.
    fn doorstops(&self) -> [PathBuf; 2] {
        let name = format!("{}exec.{}.lock", self.prefix, self.goal);
        [self.repo.common_dir.join(&name), self.repo.common_dir.join("logs").join(&name)]
    }

    /// Makes the copy, and mounts it.
    pub(super) fn mount(&self, mounts: &mut Mounts) -> Result<()> {
        // Mounts are slow to make. Past this many, a write to another branch only has no effect.
        const MOST_REFUSED: usize = 64;
        let (copy, [among_refs, among_logs]) = (self.copy(), self.doorstops());
        let held_open = |doorstop: PathBuf| {
            touch(&doorstop)?;
            disk::parent(&doorstop).canonicalize().with_path(&doorstop)
        };
        let real = held_open(among_refs)?;
        fs::create_dir_all(&copy).with_path(&copy)?;
        let branches = self.repo.references(&self.prefix)?;
        let given: String = branches.iter().map(|(name, tip)| format!("{tip} {name}\n")).collect();
        disk::replace(&self.given(), given.as_bytes(), 0o666)?;
        for (at, (name, tip)) in branches.iter().filter(|(name, _)| !name.contains('/')).enumerate() {
            let (file, line) = (copy.join(name), format!("{tip}\n"));
            fs::write(&file, &line).with_path(&file)?;
            if name == self.goal.as_str() {
                disk::replace(&self.carried(), line.as_bytes(), 0o666)?;
            } else if at < MOST_REFUSED {
                mounts.set(real.join(name), Mount::FixedSubstitute(file));
            }
        }
        mounts.set(real, Mount::Substitute(copy));
        // The real reflog is written when the branch is carried over.
        mounts.set(held_open(among_logs)?, Mount::Scratch);
        self.objects.mount(mounts)?;
        self.stash.mount(mounts)?;
        // Even if empty, it stops `git gc` from moving the branch to where it would not be carried over.
        touch(&self.dir.join(PACKED))?;
        mounts.set(self.repo.common_dir.join(PACKED), Mount::FixedSubstitute(self.dir.join(PACKED)));
        self.follow_packed_refs()
    }

    /// Brings the worker's view of the packed refs up to date. Git replaces that file, and a mount
    /// would go on showing the old one, without the refs that were loose until then.
    pub fn follow_packed_refs(&self) -> Result<()> {
        let (real, shown) = (self.repo.common_dir.join(PACKED), self.dir.join(PACKED));
        let written = real.metadata().and_then(|found| found.modified()).if_exists(&real)?;
        if written != self.packed_at.get() && disk::exists(&shown)? {
            fs::write(&shown, without_stash(&fs::read(&real).if_exists(&real)?.unwrap_or_default()))
                .with_path(&shown)?;
            self.packed_at.set(written);
        }
        Ok(())
    }

    /// Brings the worker's objects over, and moves the real branch to where the worker has put its copy.
    pub fn carry_over(&self) -> Result<()> {
        self.objects.bring_over()?;
        self.move_branch()
    }

    /// Moves the real branch, unless someone else has moved it.
    fn move_branch(&self) -> Result<()> {
        let old = tip_in(&self.carried())?;
        let Some(new) = tip_in(&self.copy().join(self.goal.as_str()))?.filter(|new| Some(*new) != old) else {
            return Ok(());
        };
        if self.repo.tip(&self.branch)? != Some(new) {
            // The worker may have committed since its objects were last brought over, or deleted some.
            self.objects.bring_over()?;
            self.repo.require_whole(new, old)?;
            let swap = [RefEdit::Swap { name: self.branch.to_ref(), old, new }];
            self.repo.update_refs(&swap, "work-package: exec", SyncBatch::default(), self.lock)?;
        }
        disk::replace(&self.carried(), new.to_string().as_bytes(), 0o666)
    }

    /// Keeps `commit` from `git gc`, under a ref that `kind` labels. The repository has its objects by now.
    fn save(&self, kind: &str, commit: ObjectId) -> Result<()> {
        let name = format!("{}{kind}-{}", self.saved_as, &commit.to_string()[..12]);
        if self.repo.reference(&name)?.is_some() {
            return Ok(());
        }
        self.repo.require_whole(commit, self.repo.head()?.commit)?;
        let create = [RefEdit::Swap { name, old: None, new: commit }];
        self.repo.update_refs(&create, "work-package: exec", SyncBatch::default(), self.lock)
    }

    /// Saves each branch that the worker has made or moved beside its own. A HEAD that is on one is detached there.
    fn save_side_branches(&self) -> Result<()> {
        let Some(given) = disk::read_regular(&self.given())? else { return Ok(()) };
        let (copy, head) = (self.copy(), self.git_dir.join("HEAD"));
        for file in disk::files_below(&copy) {
            let file = file?.into_path();
            let name = RepoPath::of(&file, &copy).to_string();
            let Some(tip) = tip_in(&file)?.filter(|_| name != self.goal.as_str()) else { continue };
            if !given.lines().any(|line| line == format!("{tip} {name}").as_bytes()) {
                self.save("branch", tip)?;
                let on_it = format!("ref: {}{name}\n", self.prefix);
                if read_untrusted(&head, limits::CONFIG)?.is_some_and(|line| line == on_it.as_bytes()) {
                    disk::replace(&head, format!("{tip}\n").as_bytes(), 0o666)?;
                }
            }
        }
        Ok(())
    }

    /// Gives the worktree a HEAD again if the worker has deleted it. Without one, `git fsck` and `git gc` fail for the user.
    fn restore_head(&self) -> Result<()> {
        let head = self.git_dir.join("HEAD");
        if disk::exists(&self.dir)? && disk::exists(&self.git_dir.join("commondir"))? && !disk::exists(&head)?
        {
            disk::replace(&head, format!("ref: {}\n", self.branch.to_ref()).as_bytes(), 0o666)?;
        }
        Ok(())
    }

    /// Carries the branch over for the last time, and removes the copy if there is one.
    pub fn close(&self) -> Result<()> {
        // After a failure here the copy stays, since it may hold the only copy of a commit.
        self.objects.bring_over()?;
        self.restore_head()?;
        let carried =
            self.move_branch().map_err(|error| error.about(format!("{} stays where it is", self.branch)));
        let stashed = self
            .stash
            .entries()
            .and_then(|all| all.into_iter().try_for_each(|entry| self.save("stash", entry)));
        let saved = stashed
            .and(self.save_side_branches())
            .map_err(|error| error.about("the worker's stash or side branch is not saved"));
        disk::remove_tree(&self.dir)?;
        self.doorstops().iter().try_for_each(|doorstop| disk::remove_file(doorstop))?;
        carried.and(saved)
    }
}

/// The commit that a loose ref names, if the file is there and names one.
fn tip_in(file: &Path) -> Result<Option<ObjectId>> {
    let line = read_untrusted(file, limits::CONFIG)?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&line).trim().parse().ok())
}
