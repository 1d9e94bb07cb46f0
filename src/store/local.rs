//! What stays on this machine: locks, heartbeats, scan records, trust and rescued files.

use std::{fs, num::NonZeroUsize, path::PathBuf, time::Duration};

use jiff::Timestamp;

use crate::{
    Result,
    error::IoContext,
    model::ids::{Branch, Digest, GoalId, RunId},
    os::{
        disk::{self, SyncBatch},
        lock::Lock,
    },
};

/// The directory `work-package` in the git directory.
pub struct Local(pub PathBuf);

impl Local {
    fn lock(&self, name: &str) -> Result<Lock> {
        Lock::wait(&self.0.join("locks").join(name), name)
    }

    /// Held by a command that changes where a goal stands, for as long as it runs.
    pub fn lock_goal(&self, run: &RunId, goal: &GoalId) -> Result<Lock> {
        self.lock(&format!("goal.{run}.{goal}"))
    }

    /// As [`lock_goal`](Self::lock_goal), unless a command holds it.
    pub fn try_lock_goal(&self, run: &RunId, goal: &GoalId) -> Result<Option<Lock>> {
        Lock::attempt(&self.0.join(format!("locks/goal.{run}.{goal}")))
    }

    /// Held for the moment in which a run's seal moves and its files follow.
    pub fn lock_run(&self, run: &RunId) -> Result<Lock> {
        self.lock(&format!("run.{run}"))
    }

    /// Held while a change to a run's own state, or to its set of goals, is decided.
    pub fn lock_plan(&self) -> Result<Lock> {
        self.lock("plan")
    }

    /// Held for the moment in which a scope is checked and claimed.
    pub fn lock_claims(&self) -> Result<Lock> {
        self.lock("claims")
    }

    /// Held for the moment in which git's list of worktrees changes.
    pub fn lock_worktrees(&self) -> Result<Lock> {
        self.lock("worktrees")
    }

    /// Held while a goal lands on `target`.
    pub fn lock_target(&self, target: &Branch) -> Result<Lock> {
        self.lock(&format!("target.{}", Digest::of(target.as_str())))
    }

    /// Waits until one of `slots` test checkouts is free, and gives its number.
    pub fn lock_verification(&self, slots: NonZeroUsize) -> Result<(usize, Lock)> {
        if slots.get() == 1 {
            return Ok((0, self.lock("verify.0")?));
        }
        loop {
            for slot in 0..slots.get() {
                if let Some(lock) = self.try_lock_verification(slot)? {
                    return Ok((slot, lock));
                }
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Takes one test checkout, unless a verification has it.
    pub fn try_lock_verification(&self, slot: usize) -> Result<Option<Lock>> {
        Lock::attempt(&self.0.join(format!("locks/verify.{slot}")))
    }

    /// Held while a whole run is verified.
    pub fn lock_run_verification(&self, run: &RunId) -> Result<Lock> {
        self.lock(&format!("verify-run.{run}"))
    }

    /// The file of this `kind` that belongs to a goal.
    pub fn of_goal(&self, kind: &str, run: &RunId, goal: &GoalId) -> PathBuf {
        self.0.join(kind).join(format!("{run}.{goal}"))
    }

    /// The scan record of a checkout that is the user's, by git's name for it.
    pub fn checkout_record(&self, name: &str) -> PathBuf {
        self.0.join(format!("records/@{name}"))
    }

    /// The copy of a package file that no seal holds.
    pub fn kept(&self, run: &RunId, digest: &Digest) -> PathBuf {
        self.kept_dir(run).join(digest.as_str())
    }

    pub(super) fn kept_dir(&self, run: &RunId) -> PathBuf {
        self.0.join("kept").join(run.as_str())
    }

    /// Where files are kept that would otherwise be lost.
    pub fn rescued(&self) -> PathBuf {
        self.0.join("rescued")
    }

    /// The path for a goal's next set of rescued files. The caller holds the goal's lock.
    pub fn new_rescue(&self, run: &RunId, goal: &GoalId) -> Result<PathBuf> {
        let folder = self.rescued().join(run.as_str()).join(goal.as_str());
        let numbers = disk::list(&folder)?
            .into_iter()
            .filter_map(|path| path.file_name()?.to_str()?.parse::<usize>().ok());
        Ok(folder.join((numbers.max().unwrap_or(0) + 1).to_string()))
    }

    /// Renews a goal's claim.
    pub fn beat(&self, run: &RunId, goal: &GoalId, now: Timestamp) -> Result<()> {
        let (path, _lock) = (self.of_goal("heartbeats", run, goal), self.lock("heartbeats")?);
        let mut batch = SyncBatch::default();
        batch.write(&path, now.to_string().as_bytes(), 0o666)?;
        batch.sync()
    }

    /// When a goal's claim was last renewed.
    pub fn last_beat(&self, run: &RunId, goal: &GoalId) -> Result<Option<Timestamp>> {
        let path = self.of_goal("heartbeats", run, goal);
        Ok(fs::read_to_string(&path).if_exists(&path)?.and_then(|text| text.parse().ok()))
    }

    fn approval(&self, command: &str) -> PathBuf {
        self.0.join("trust").join(Digest::of(command).as_str())
    }

    /// Approves these exact commands.
    pub fn trust<'a>(&self, commands: impl IntoIterator<Item = &'a String>) -> Result<()> {
        let (mut batch, _lock) = (SyncBatch::default(), self.lock("trust")?);
        commands
            .into_iter()
            .try_for_each(|command| batch.write(&self.approval(command), command.as_bytes(), 0o666))?;
        batch.sync()
    }

    pub fn is_trusted(&self, command: &str) -> Result<bool> {
        disk::exists(&self.approval(command))
    }
}
