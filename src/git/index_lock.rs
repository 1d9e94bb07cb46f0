//! Changes a checkout's index and files under git's own `index.lock`.
//!
//! While that lock is held, a commit, stash, switch or reset in the checkout fails cleanly. Our own
//! gits work on a copy of the index, which then takes its place in one step.

use std::{
    fs,
    io::Read,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use super::{Checkout, command::Git, trees::octal, writing::parallel_checkout};
use crate::{
    Code, Error, Result,
    error::IoContext,
    model::{ids::ObjectId, path::RepoPath, tree::TreeEntry},
    os::{
        disk,
        lock::{self, Lock, SlowWait},
        platform, process,
    },
};

/// What our lock file holds. Git's own holds an index, or nothing yet.
const TOKEN: &str = "work-package";

/// Makes the lock file, says so, and removes it once its input ends. So the lock goes even if we are killed.
const KEEPER: &str = r#"trap '' HUP INT PIPE TERM; set -C; { printf %s "$2" > "$1"; } 2> /dev/null || exit
echo; read _; rm -f "$1""#;

/// The git commands that go on to move HEAD after they have let go of the index, or read it before they take that.
const MOVERS: [&str; 8] = ["checkout", "commit", "merge", "pull", "rebase", "reset", "stash", "switch"];

/// A checkout's `index.lock`, held until this is dropped.
pub struct IndexLock {
    pub checkout: Checkout,
    keeper: Child,
    /// Keeps our own commands apart. Whoever has it knows that a lock file with our token was left by a crash.
    turn: Lock,
}

/// The copy of an index that [`IndexLock::change`] gives out.
pub struct Index<'l> {
    lock: &'l IndexLock,
    path: PathBuf,
}

impl Checkout {
    /// Takes the lock, or refuses if another git keeps it for five seconds.
    pub fn lock_index(&self) -> Result<IndexLock> {
        self.try_lock_index(Duration::from_secs(5))?.ok_or_else(|| {
            let cause = format!("another git holds {}", self.git_dir.join("index.lock").display());
            let hint = "Let it finish, and repeat the command. If no git is running, delete that file.";
            Error::new(Code::WorktreeBusy, cause, hint)
        })
    }

    /// Takes the lock, unless another git keeps it for longer than `patience`.
    pub fn try_lock_index(&self, patience: Duration) -> Result<Option<IndexLock>> {
        let (path, turn) = (
            self.git_dir.join("index.lock"),
            Lock::wait(
                &self.git_dir.join("work-package-turn"),
                "another command that updates this checkout",
            )?,
        );
        let has_our_size =
            path.metadata().if_exists(&path)?.is_some_and(|found| found.len() == TOKEN.len() as u64);
        if has_our_size && disk::read_regular(&path)?.as_deref() == Some(TOKEN.as_bytes()) {
            disk::remove_file(&path)?;
        }
        let started = Instant::now();
        let mut slow_wait = SlowWait::new(format!("another git ({})", path.display()));
        loop {
            if !disk::exists(&path)? {
                let mut command = process::command("sh");
                command.args(["-c", KEEPER, "sh"]).arg(&path).arg(TOKEN).process_group(0);
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(turn.share()?);
                let mut keeper = command.spawn().with_path("sh")?;
                if keeper.stdout.take().is_some_and(|mut said| said.read_exact(&mut [0]).is_ok()) {
                    lock::log_taken(&path, started.elapsed());
                    return Ok(Some(IndexLock { checkout: self.clone(), keeper, turn }));
                }
                keeper.wait().with_path("sh")?;
                // On a full disk, this gives the cause.
                tempfile::NamedTempFile::new_in(&self.git_dir)
                    .and_then(|trial| fs::write(&trial, TOKEN))
                    .with_path(&path)?;
            }
            if started.elapsed() >= patience {
                return Ok(None);
            }
            slow_wait.tick();
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        // Waiting closes the keeper's input first.
        let _ = self.keeper.wait();
    }
}

impl IndexLock {
    /// Gives the gits that are under way in these checkouts a second to finish, or to fail on the lock.
    pub fn settle(locks: &[Self]) {
        let dirs: Vec<_> = locks.iter().map(|lock| lock.checkout.dir.as_path()).collect();
        let started = Instant::now();
        for pid in platform::find_git_processes(&dirs, &MOVERS) {
            while platform::is_running(pid) && started.elapsed() < Duration::from_secs(1) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }

    /// Lets `edit` change a copy of the index, which replaces the index if all of that succeeds.
    pub fn change(&self, edit: impl FnOnce(&Index) -> Result<()>) -> Result<()> {
        let real = self.checkout.git_dir.join("index");
        let index = Index { lock: self, path: real.with_extension("work-package") };
        disk::remove_file(&index.path)?;
        disk::remove_file(&index.path.with_added_extension("lock"))?;
        if let Some(found) = real.metadata().if_exists(&real)? {
            disk::copy(&real, &index.path)?;
            // Git goes by this time to tell which entries may have been edited just after they were added.
            fs::File::open(&index.path)
                .and_then(|copy| copy.set_modified(found.modified()?))
                .with_path(&index.path)?;
        }
        edit(&index)?;
        let Some(copy) = fs::File::open(&index.path).if_exists(&index.path)? else { return Ok(()) };
        copy.sync_all().with_path(&index.path)?;
        disk::rename(&index.path, &real)
    }
}

impl Index<'_> {
    fn git(&self, args: &[&str]) -> Git<'_> {
        self.lock.checkout.git(args).env("GIT_INDEX_FILE", &self.path).holding(&self.lock.turn)
    }

    /// Stages these files as they are on disk.
    pub fn stage(&self, paths: &[RepoPath]) -> Result<()> {
        let git = self.git(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
        if paths.is_empty() {
            Ok(())
        } else {
            git.config(&["core.safecrlf=false"]).paths(paths).run().map(drop)
        }
    }

    /// Has git look again at the files that were only touched. It stages no edit.
    pub fn refresh(&self) -> Result<()> {
        self.git(&["update-index", "-q", "--ignore-submodules", "--refresh"]).run().map(drop)
    }

    /// Sets entries, each as `(path, stage, node)`, and touches no file. No node removes the path.
    pub fn set_entries(
        &self,
        entries: &[(RepoPath, usize, Option<TreeEntry>)],
        sample: ObjectId,
    ) -> Result<()> {
        let line = |(path, stage, node): &(RepoPath, usize, Option<TreeEntry>)| {
            let (mode, id) = node.map_or(("0", sample), |node| (octal(node.mode), node.id));
            [format!("{mode} {id} {stage}\t").as_bytes(), path.as_bytes(), b"\0"].concat()
        };
        let git = self
            .git(&["update-index", "-z", "--index-info"])
            .input(entries.iter().flat_map(line).collect::<Vec<_>>());
        if entries.is_empty() { Ok(()) } else { git.run().map(drop) }
    }

    /// Makes the index `tree`, and touches no file.
    pub fn reset(&self, tree: ObjectId) -> Result<()> {
        self.git(&["read-tree", "--reset", &tree.to_string()]).run().map(drop)
    }

    /// Carries the index and the files from one tree to another. Unrelated edits stay.
    pub fn switch(&self, from: ObjectId, to: ObjectId) -> Result<()> {
        let git = self.git(&["read-tree", "-m", "-u", &from.to_string(), &to.to_string()]);
        git.config(&[&parallel_checkout()]).run().map(drop)
    }

    /// Whether a git was killed while it changed this copy.
    pub fn was_cut_off(&self) -> Result<bool> {
        disk::exists(&self.path.with_added_extension("lock"))
    }
}
