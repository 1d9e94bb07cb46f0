//! What stays on this machine: locks, local facts, heartbeats, trust, and files that no seal holds.

use std::{fs, num::NonZeroUsize, path::PathBuf, time::Duration};

use jiff::Timestamp;

use crate::{
    Result,
    error::IoContext,
    model::{
        ids::{Branch, Digest, GoalId, RunId},
        local::LocalFacts,
    },
    os::{
        disk::{self, SyncBatch},
        lock::{Lock, SlowWait},
    },
};

/// The directory `work-package` in the git directory.
pub struct Local(pub PathBuf);

/// The locks, in the order in which they are taken. A command that holds one never waits for an earlier one.
impl Local {
    /// Held while a whole run is verified.
    pub fn lock_run_verification(&self, run: &RunId) -> Result<Lock> {
        self.lock(&format!("verify-run.{run}"), &format!("another verification of run {run}"))
    }

    /// Held by a command that changes a goal, for as long as it works on that goal.
    pub fn lock_goal(&self, run: &RunId, goal: &GoalId) -> Result<Lock> {
        self.lock(&format!("goal.{run}.{goal}"), &format!("another command on goal {goal}"))
    }

    /// As [`lock_goal`](Self::lock_goal), unless a command holds the lock.
    pub fn try_lock_goal(&self, run: &RunId, goal: &GoalId) -> Result<Option<Lock>> {
        Lock::try_acquire(&self.lock_file(&format!("goal.{run}.{goal}")))
    }

    /// Held while a goal lands on `target`.
    pub fn lock_target(&self, target: &Branch) -> Result<Lock> {
        self.lock(&format!("target.{}", Digest::of(target.as_str())), &format!("another landing on {target}"))
    }

    /// Waits until one of `slots` test checkouts is free, and returns its number.
    pub fn lock_verification(&self, slots: NonZeroUsize) -> Result<(usize, Lock)> {
        const HOLDER: &str = "another verification to finish with its test checkout";
        if slots.get() == 1 {
            return Ok((0, self.lock("verify.0", HOLDER)?));
        }
        let mut wait = SlowWait::new(HOLDER);
        loop {
            for slot in 0..slots.get() {
                if let Some(lock) = self.try_lock_verification(slot)? {
                    return Ok((slot, lock));
                }
            }
            wait.tick();
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Takes one test checkout, unless a verification has it.
    pub fn try_lock_verification(&self, slot: usize) -> Result<Option<Lock>> {
        Lock::try_acquire(&self.lock_file(&format!("verify.{slot}")))
    }

    /// Held for a moment, while git's list of worktrees changes.
    pub fn lock_worktrees(&self) -> Result<Lock> {
        self.lock("worktrees", "another command that adds or removes a worktree")
    }

    /// Held for a moment, while a scope is checked and claimed.
    pub fn lock_claims(&self) -> Result<Lock> {
        self.lock("claims", "another command that claims a scope")
    }

    /// Held for a moment, while a run's seal moves and its directory is written.
    pub fn lock_run(&self, run: &RunId) -> Result<Lock> {
        self.lock(&format!("run.{run}"), &format!("another change to run {run}"))
    }

    fn lock(&self, name: &str, holder: &str) -> Result<Lock> {
        Lock::wait(&self.lock_file(name), holder)
    }

    pub fn lock_file(&self, name: &str) -> PathBuf {
        self.0.join("locks").join(name)
    }
}

/// Files that a journal names by their digest.
impl Local {
    const KEPT: &str = "kept";
    const FACTS: &str = "facts";

    /// Keeps a copy of a package file that no seal may hold. The caller holds the run's lock.
    pub(super) fn keep(
        &self,
        run: &RunId,
        digest: &Digest,
        content: &[u8],
        batch: &mut SyncBatch,
    ) -> Result<()> {
        let path = self.by_digest(Self::KEPT, run, digest);
        if disk::exists(&path)? { Ok(()) } else { batch.write(&path, content, 0o400) }
    }

    pub(super) fn read_kept(&self, run: &RunId, digest: &Digest) -> Result<Option<Vec<u8>>> {
        self.read_by_digest(Self::KEPT, run, digest)
    }

    /// The caller holds the run's lock.
    pub(super) fn write_facts(&self, run: &RunId, json: &[u8], batch: &mut SyncBatch) -> Result<()> {
        let digest = Digest::of(json);
        match self.read_by_digest(Self::FACTS, run, &digest)? {
            // The command that wrote the file may have been killed before it synced it.
            Some(_) => batch.add(self.by_digest(Self::FACTS, run, &digest)),
            None => batch.write(&self.by_digest(Self::FACTS, run, &digest), json, 0o444)?,
        }
        Ok(())
    }

    /// The local facts with this digest. They are empty if they were recorded on another machine.
    pub fn read_facts(&self, run: &RunId, digest: Option<&Digest>) -> Result<LocalFacts> {
        let Some(digest) = digest else { return Ok(LocalFacts::default()) };
        match self.read_by_digest(Self::FACTS, run, digest)? {
            Some(json) => serde_json::from_slice(&json).with_path(self.by_digest(Self::FACTS, run, digest)),
            None => Ok(LocalFacts::default()),
        }
    }

    pub(super) fn remove_files_of(&self, run: &RunId) -> Result<()> {
        disk::remove_tree(&self.0.join(Self::KEPT).join(run.as_str()))?;
        disk::remove_tree(&self.0.join(Self::FACTS).join(run.as_str()))
    }

    fn by_digest(&self, folder: &str, run: &RunId, digest: &Digest) -> PathBuf {
        self.0.join(folder).join(run.as_str()).join(digest.as_str())
    }

    /// A file that has been edited counts as missing.
    fn read_by_digest(&self, folder: &str, run: &RunId, digest: &Digest) -> Result<Option<Vec<u8>>> {
        let content = disk::read_regular(&self.by_digest(folder, run, digest))?;
        Ok(content.filter(|content| Digest::of(content) == *digest))
    }
}

/// Everything else.
impl Local {
    /// A goal's file in `folder`.
    pub fn of_goal(&self, folder: &str, run: &RunId, goal: &GoalId) -> PathBuf {
        self.0.join(folder).join(format!("{run}.{goal}"))
    }

    /// Where the id of the worker's session with its host is kept.
    pub fn session_file(&self, run: &RunId, goal: &GoalId) -> PathBuf {
        self.of_goal("sessions", run, goal)
    }

    /// The stat cache of one of the user's own checkouts, by git's name for that checkout.
    pub fn stat_cache_of_checkout(&self, name: &str) -> PathBuf {
        self.0.join(format!("records/@{name}"))
    }

    /// Where files are copied that `clean` or `doctor` would otherwise destroy.
    pub fn rescued(&self) -> PathBuf {
        self.0.join("rescued")
    }

    /// The path for a goal's next set of rescued files. The caller holds the goal's lock.
    pub fn new_rescue(&self, run: &RunId, goal: &GoalId) -> Result<PathBuf> {
        let folder = self.rescued().join(run.as_str()).join(goal.as_str());
        let earlier = disk::list(&folder)?;
        let numbers = earlier.iter().filter_map(|path| path.file_name()?.to_str()?.parse::<usize>().ok());
        Ok(folder.join((numbers.max().unwrap_or(0) + 1).to_string()))
    }

    pub fn write_heartbeat(&self, run: &RunId, goal: &GoalId, now: Timestamp) -> Result<()> {
        let _lock = self.lock("heartbeats", "another heartbeat")?;
        let mut batch = SyncBatch::default();
        batch.write(&self.of_goal("heartbeats", run, goal), now.to_string().as_bytes(), 0o666)?;
        batch.sync()
    }

    pub fn last_heartbeat(&self, run: &RunId, goal: &GoalId) -> Result<Option<Timestamp>> {
        let path = self.of_goal("heartbeats", run, goal);
        Ok(fs::read_to_string(&path).if_exists(&path)?.and_then(|text| text.parse().ok()))
    }

    /// Approves these exact commands.
    pub fn trust<'a>(&self, commands: impl IntoIterator<Item = &'a String>) -> Result<()> {
        let _lock = self.lock("trust", "another `init --trust`")?;
        let mut batch = SyncBatch::default();
        for command in commands {
            batch.write(&self.approval(command), command.as_bytes(), 0o666)?;
        }
        batch.sync()
    }

    pub fn is_trusted(&self, command: &str) -> Result<bool> {
        disk::exists(&self.approval(command))
    }

    fn approval(&self, command: &str) -> PathBuf {
        self.0.join("trust").join(Digest::of(command).as_str())
    }
}
