//! Changes a checkout's index and files while holding git's own `index.lock`.
//!
//! While we hold that lock, the user's commit, stash, switch or reset in the checkout fails cleanly.
//! Our own git commands would fail too, so they work on a copy of the index. One rename then puts the
//! copy in place.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use super::{Checkout, command::Git, trees::octal, writing::parallel_checkout_setting};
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

/// The content of an `index.lock` that we created. One that git created is empty or holds an index.
const OUR_LOCK_CONTENT: &str = "work-package";

/// Creates the lock file `$1` with the content `$2`, prints a line, and removes the file when its
/// input closes. Because a separate process does this, the lock is released even if we are killed.
const LOCK_HOLDER_SCRIPT: &str = r#"trap '' HUP INT PIPE TERM; set -C; { printf %s "$2" > "$1"; } 2> /dev/null || exit
echo; read _; rm -f "$1""#;

/// Git subcommands that `index.lock` does not fully exclude: they move HEAD after releasing the
/// lock, or read HEAD before taking it.
const SUBCOMMANDS_THAT_MOVE_HEAD: [&str; 8] =
    ["checkout", "commit", "merge", "pull", "rebase", "reset", "stash", "switch"];

const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// A checkout's `index.lock`, held until this is dropped.
pub struct IndexLock {
    pub checkout: Checkout,
    /// The shell that runs [`LOCK_HOLDER_SCRIPT`].
    holder: Child,
    /// An operating-system lock that only our own commands take, before they take `index.lock`.
    own_lock: Lock,
}

/// The copy of a checkout's index that [`IndexLock::change`] hands out for editing.
pub struct Index<'l> {
    lock: &'l IndexLock,
    path: PathBuf,
}

impl Checkout {
    /// Takes `index.lock`. Fails if another git holds it for five seconds.
    pub fn lock_index(&self) -> Result<IndexLock> {
        self.try_lock_index(Duration::from_secs(5))?.ok_or_else(|| {
            let cause = format!("another git holds {}", self.git_dir.join("index.lock").display());
            let hint = "Let it finish, and repeat the command. If no git is running, delete that file.";
            Error::new(Code::WorktreeBusy, cause, hint)
        })
    }

    /// Takes `index.lock`, or returns `None` if another git holds it for longer than `timeout`.
    pub fn try_lock_index(&self, timeout: Duration) -> Result<Option<IndexLock>> {
        let path = self.git_dir.join("index.lock");
        let own_lock_path = self.git_dir.join("work-package-turn");
        let own_lock = Lock::wait(&own_lock_path, "another command that updates this checkout")?;
        // No other command of ours can be using `index.lock` now. So if we created it, a crash left it.
        if was_created_by_us(&path)? {
            disk::remove_file(&path)?;
        }

        let started = Instant::now();
        let mut slow_wait = SlowWait::new(format!("another git ({})", path.display()));
        loop {
            if !disk::exists(&path)?
                && let Some(holder) = self.start_lock_holder(&path, &own_lock)?
            {
                lock::log_taken(&path, started.elapsed());
                return Ok(Some(IndexLock { checkout: self.clone(), holder, own_lock }));
            }
            if started.elapsed() >= timeout {
                return Ok(None);
            }
            slow_wait.tick();
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Starts the shell that creates the lock file at `path`. Returns `None` if a git got there first.
    fn start_lock_holder(&self, path: &Path, own_lock: &Lock) -> Result<Option<Child>> {
        let mut holder = process::command("sh")
            .args(["-c", LOCK_HOLDER_SCRIPT, "sh"])
            .arg(path)
            .arg(OUR_LOCK_CONTENT)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(own_lock.share()?)
            .spawn()
            .with_path("sh")?;
        let has_lock = holder.stdout.take().is_some_and(|mut stdout| stdout.read_exact(&mut [0]).is_ok());
        if has_lock {
            return Ok(Some(holder));
        }
        holder.wait().with_path("sh")?;
        // The shell does not say why it failed. Try a similar write, so that a full disk is reported
        // as such and not as a busy checkout.
        let probe = tempfile::NamedTempFile::new_in(&self.git_dir).with_path(path)?;
        fs::write(&probe, OUR_LOCK_CONTENT).with_path(path)?;
        Ok(None)
    }
}

fn was_created_by_us(lock_file: &Path) -> Result<bool> {
    // Compare the size first, since git's lock file can be as large as the index.
    let size = lock_file.metadata().if_exists(lock_file)?.map(|metadata| metadata.len());
    if size != Some(OUR_LOCK_CONTENT.len() as u64) {
        return Ok(false);
    }
    Ok(disk::read_regular(lock_file)?.as_deref() == Some(OUR_LOCK_CONTENT.as_bytes()))
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        // `wait` first closes the shell's input, which makes the shell remove the lock file.
        let _ = self.holder.wait();
    }
}

impl IndexLock {
    /// Waits for the git commands that could still move HEAD in these checkouts to finish, or to
    /// fail on the lock. Gives up after a second.
    pub fn wait_for_running_gits(locks: &[Self]) {
        let dirs: Vec<_> = locks.iter().map(|lock| lock.checkout.dir.as_path()).collect();
        let started = Instant::now();
        for pid in platform::find_git_processes(&dirs, &SUBCOMMANDS_THAT_MOVE_HEAD) {
            while platform::is_running(pid) && started.elapsed() < Duration::from_secs(1) {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
    }

    /// Calls `edit` with a copy of the index. If `edit` succeeds, the copy replaces the index.
    pub fn change(&self, edit: impl FnOnce(&Index) -> Result<()>) -> Result<()> {
        let original = self.checkout.git_dir.join("index");
        let copy = self.copy_index(&original)?;
        edit(&copy)?;
        // There is no copy if the checkout had no index and `edit` did not create one.
        let Some(file) = File::open(&copy.path).if_exists(&copy.path)? else { return Ok(()) };
        file.sync_all().with_path(&copy.path)?;
        disk::rename(&copy.path, &original)
    }

    fn copy_index(&self, original: &Path) -> Result<Index<'_>> {
        let copy = Index { lock: self, path: original.with_extension("work-package") };
        // An earlier command may have been killed before it finished with its copy.
        disk::remove_file(&copy.path)?;
        disk::remove_file(&copy.lock_file())?;
        if let Some(metadata) = original.metadata().if_exists(original)? {
            disk::copy(original, &copy.path)?;
            // Keep the index's mtime. Git uses it to find the "racily clean" entries, whose files
            // may have been edited just after they were added.
            File::open(&copy.path)
                .and_then(|file| file.set_modified(metadata.modified()?))
                .with_path(&copy.path)?;
        }
        Ok(copy)
    }
}

impl Index<'_> {
    fn git(&self, args: &[&str]) -> Git<'_> {
        self.lock
            .checkout
            .git(args)
            .env("GIT_INDEX_FILE", &self.path)
            .finishing_under_lock(&self.lock.own_lock)
    }

    /// The lock file that git creates while it writes this copy.
    fn lock_file(&self) -> PathBuf {
        self.path.with_added_extension("lock")
    }

    /// Stages these files as they are on disk.
    pub fn stage(&self, paths: &[RepoPath]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.git(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"])
            .config(&["core.safecrlf=false"])
            .input_paths(paths)
            .run()?;
        Ok(())
    }

    /// Updates the stat data of the files whose content has not changed. This stages no edit.
    pub fn refresh(&self) -> Result<()> {
        self.git(&["update-index", "-q", "--ignore-submodules", "--refresh"]).run()?;
        Ok(())
    }

    /// Sets index entries without touching any file.
    ///
    /// Each item is `(path, merge stage, entry)`, and an entry of `None` removes the path. Git wants
    /// an id even for a removal, so `any_id` is any object id in this repository's format.
    pub fn set_entries(
        &self,
        entries: &[(RepoPath, usize, Option<TreeEntry>)],
        any_id: ObjectId,
    ) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let mut input = Vec::new();
        for (path, stage, entry) in entries {
            let fields = match entry {
                Some(entry) => format!("{} {} {stage}\t", octal(entry.mode), entry.id),
                None => format!("0 {any_id} {stage}\t"),
            };
            input.extend_from_slice(fields.as_bytes());
            input.extend_from_slice(path.as_bytes());
            input.push(0);
        }
        self.git(&["update-index", "-z", "--index-info"]).input(input).run()?;
        Ok(())
    }

    /// Makes the index match `tree`, without touching any file.
    pub fn reset(&self, tree: ObjectId) -> Result<()> {
        self.git(&["read-tree", "--reset", &tree.to_string()]).run()?;
        Ok(())
    }

    /// Updates the index and the files from one tree to another, and keeps unrelated local edits.
    pub fn switch(&self, from: ObjectId, to: ObjectId) -> Result<()> {
        self.git(&["read-tree", "-m", "-u", &from.to_string(), &to.to_string()])
            .config(&[parallel_checkout_setting()])
            .run()?;
        Ok(())
    }

    /// Whether a git was killed while it was changing this copy.
    pub fn was_interrupted(&self) -> Result<bool> {
        disk::exists(&self.lock_file())
    }
}
