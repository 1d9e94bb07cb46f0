//! Lets a confined worker move its own branch, and no other.
//!
//! Git moves a branch by renaming a file into its directory, and that directory also holds the
//! branches of the run's other goals. So the worker gets a copy of the directory, and its own
//! branch alone is carried over to the real one.

use std::{cell::Cell, fs, path::PathBuf, time::SystemTime};

use super::{
    mounts::{Mount, Mounts},
    read_untrusted, touch,
};
use crate::{
    Result,
    disk::{self, Batch, Lock},
    error::At,
    git::{RefEdit, Repo},
    model::{
        ids::{Branch, GoalId, ObjectId, RunId},
        limits,
    },
    store::Local,
};

const PACKED: &str = "packed-refs";

/// A worker's copy of the directory of its branch.
pub struct BranchCopy<'a> {
    repo: &'a Repo,
    /// Held for as long as the copy is in use.
    lock: &'a Lock,
    branch: Branch,
    goal: GoalId,
    /// The real directory, as the start of a ref's name.
    prefix: String,
    /// Holds the copy, and beside it the tip that was last carried over.
    dir: PathBuf,
    /// When the real `packed-refs` was written, as of the last time that it was copied.
    packed_at: Cell<Option<SystemTime>>,
}

impl<'a> BranchCopy<'a> {
    pub fn new(repo: &'a Repo, run: &RunId, goal: &GoalId, lock: &'a Lock) -> Self {
        let branch = Branch::of_goal(run, goal);
        let name = branch.to_ref();
        let prefix = name[..name.len() - goal.as_str().len()].to_owned();
        let dir = Local(repo.local_dir()).of_goal("exec", run, goal);
        Self { repo, lock, branch, goal: goal.clone(), prefix, dir, packed_at: Cell::new(None) }
    }

    fn copy(&self) -> PathBuf {
        self.dir.join("refs")
    }

    fn carried(&self) -> PathBuf {
        self.dir.join("carried")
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
            disk::parent(&doorstop).canonicalize().at(&doorstop)
        };
        let real = held_open(among_refs)?;
        fs::create_dir_all(&copy).at(&copy)?;
        let branches = self.repo.references(&self.prefix)?;
        for (at, (name, tip)) in branches.iter().filter(|(name, _)| !name.contains('/')).enumerate() {
            let (file, line) = (copy.join(name), format!("{tip}\n"));
            fs::write(&file, &line).at(&file)?;
            if name == self.goal.as_str() {
                disk::replace(&self.carried(), line.as_bytes(), 0o666)?;
            } else if at < MOST_REFUSED {
                mounts.set(real.join(name), Mount::FixedSubstitute(file));
            }
        }
        mounts.set(real, Mount::Substitute(copy));
        // The real reflog is written when the branch is carried over.
        mounts.set(held_open(among_logs)?, Mount::Scratch);
        // Even if empty, it stops `git gc` from moving the branch to where it would not be carried over.
        touch(&self.dir.join(PACKED))?;
        mounts.set(self.repo.common_dir.join(PACKED), Mount::FixedSubstitute(self.dir.join(PACKED)));
        self.follow_packed_refs()
    }

    /// Brings the worker's view of the packed refs up to date. Git replaces that file, and a mount
    /// would go on showing the old one, without the refs that were loose until then.
    pub fn follow_packed_refs(&self) -> Result<()> {
        let (real, shown) = (self.repo.common_dir.join(PACKED), self.dir.join(PACKED));
        let written = real.metadata().and_then(|found| found.modified()).if_there(&real)?;
        if written != self.packed_at.get() && disk::exists(&shown)? {
            fs::write(&shown, fs::read(&real).if_there(&real)?.unwrap_or_default()).at(&shown)?;
            self.packed_at.set(written);
        }
        Ok(())
    }

    /// Moves the real branch to where the worker has put its copy, unless someone else has moved it.
    pub fn carry_over(&self) -> Result<()> {
        let tip_in = |file: PathBuf| -> Result<Option<ObjectId>> {
            let line = read_untrusted(&file, limits::CONFIG)?.unwrap_or_default();
            Ok(String::from_utf8_lossy(&line).trim().parse().ok())
        };
        let old = tip_in(self.carried())?;
        let Some(new) = tip_in(self.copy().join(self.goal.as_str()))?.filter(|new| Some(*new) != old) else {
            return Ok(());
        };
        if self.repo.tip(&self.branch)? != Some(new) {
            let swap = [RefEdit::Swap { name: self.branch.to_ref(), old, new }];
            self.repo.update_refs(&swap, "work-package: exec", Batch::default(), self.lock)?;
        }
        disk::replace(&self.carried(), new.to_string().as_bytes(), 0o666)
    }

    /// Carries the branch over for the last time, and removes the copy if there is one.
    pub fn close(&self) -> Result<()> {
        let carried =
            self.carry_over().map_err(|error| error.about(format!("{} stays where it is", self.branch)));
        disk::remove_tree(&self.dir)?;
        self.doorstops().iter().try_for_each(|doorstop| disk::remove_file(doorstop))?;
        carried
    }
}
