//! Runs the `git` program.

mod logging;
mod symlinked_path;
mod version;

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, BufReader},
    os::unix::process::CommandExt,
    path::Path,
    process::{ChildStderr, Command, Output, Stdio},
    time::{Duration, Instant},
};

use bstr::ByteSlice;

pub(super) use self::logging::logged_output;
pub use self::version::check_version;
use self::{logging::log_exit, symlinked_path::as_user_typed};
use super::{Checkout, Repo, failure};
use crate::{
    Code, Error, Progress, Result,
    error::IoContext,
    model::path::RepoPath,
    os::{
        disk, failpoint,
        lock::{Lock, SlowWait},
        process,
    },
};

/// The settings that every git of ours runs with.
const DEFAULT_SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    // Newer versions of git also read hooks from the configuration. Our commands trigger these three.
    "hook.reference-transaction.enabled=false",
    "hook.post-index-change.enabled=false",
    "hook.post-checkout.enabled=false",
    "maintenance.auto=false",
    "core.fsmonitor=false",
    "submodule.recurse=false",
    "core.filesRefLockTimeout=2000",
];

/// Subcommands that neither read nor write a working file, and so never run a filter.
const SUBCOMMANDS_WITHOUT_FILTERS: [&str; 5] = ["commit-tree", "config", "symbolic-ref", "update-ref", "var"];

/// What git prints when another writer holds a lock that it needs. Git does not wait for the lock
/// on an index, nor (before 2.48) for the lock on a reftable, so we retry.
const LOCK_CONTENTION_MESSAGES: [&str; 4] =
    ["index.lock': File exists", "cannot lock references", "data is locked", "data concurrently modified"];

/// How long we keep retrying after one of [`LOCK_CONTENTION_MESSAGES`].
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(5);

/// A git command that is being built. Git will run no hook, start no daemon and take no lock to read.
pub struct Git<'a> {
    command: Command,
    /// The subcommand and its arguments. They are added to `command` last, after every `-c` setting.
    args: Vec<OsString>,
    input: Option<Vec<u8>>,
    shared_lock: Option<&'a Lock>,
    /// An exit status other than 0 that does not mean failure.
    accepted_status: Option<i32>,
    /// The checkout whose clean and smudge filters this command may run.
    runs_filters_of: Option<Checkout>,
}

impl<'a> Git<'a> {
    pub(super) fn new(git_dir: &Path, work_dir: Option<&Path>, args: &[&str]) -> Self {
        let mut command = process::command("git");
        command.current_dir(work_dir.unwrap_or(git_dir));
        command.env("GIT_DIR", as_user_typed(git_dir));
        command.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_REPLACE_OBJECTS", "1"), ("LANGUAGE", "en")]);

        let mut runs_filters_of = None;
        if let Some(work_dir) = work_dir {
            command.env("GIT_WORK_TREE", work_dir);
            if !args.first().is_some_and(|subcommand| SUBCOMMANDS_WITHOUT_FILTERS.contains(subcommand)) {
                runs_filters_of = Some(Checkout { dir: work_dir.to_owned(), git_dir: git_dir.to_owned() });
            }
        }
        let git = Self {
            command,
            args: args.iter().map(OsString::from).collect(),
            input: None,
            shared_lock: None,
            accepted_status: None,
            runs_filters_of,
        };
        git.config(DEFAULT_SETTINGS)
    }

    /// Passes each `key=value` in `settings` with `-c`.
    pub(super) fn config(mut self, settings: &[impl AsRef<OsStr>]) -> Self {
        for setting in settings {
            self.command.arg("-c").arg(setting);
        }
        self
    }

    pub(super) fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub(super) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Passes `bytes` as standard input.
    pub(super) fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    /// Passes an open file as standard input.
    pub(super) fn input_file(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    /// Passes `paths` as standard input, each followed by a NUL byte.
    pub(super) fn input_paths<'p>(self, paths: impl IntoIterator<Item = &'p RepoPath>) -> Self {
        let mut bytes = Vec::new();
        for path in paths {
            bytes.extend_from_slice(path.as_bytes());
            bytes.push(0);
        }
        self.input(bytes)
    }

    /// Treats this exit status as success too, provided that git printed something to standard output.
    pub(super) fn accepting_status(mut self, status: i32) -> Self {
        self.accepted_status = Some(status);
        self
    }

    /// Discards git's standard output.
    pub(super) fn null_stdout(mut self) -> Self {
        self.command.stdout(Stdio::null());
        self
    }

    /// Has git hold `lock` for as long as it runs, even if we are killed. The lock takes the place
    /// of git's standard output.
    pub(super) fn sharing_lock(mut self, lock: &'a Lock) -> Self {
        self.shared_lock = Some(lock);
        self
    }

    /// Like [`Self::sharing_lock`], and also lets git finish if our whole process group is killed. A
    /// killed git leaves its `.lock` files behind, so every change to a ref or an index runs this way.
    ///
    /// If we have a terminal, git stays in our process group. In a background group, git would be
    /// stopped forever as soon as it asked for a password.
    pub(super) fn finishing_under_lock(mut self, lock: &'a Lock) -> Self {
        let has_terminal = File::open("/dev/tty").is_ok();
        if !has_terminal {
            self.command.process_group(0);
        }
        self.sharing_lock(lock)
    }

    /// Runs git and returns its standard output. Retries while another writer holds one of git's locks.
    pub(super) fn run(mut self) -> Result<Vec<u8>> {
        self.finish_arguments()?;
        let started = Instant::now();
        let directory = self.command.get_current_dir().unwrap_or(Path::new("."));
        let mut slow_wait = SlowWait::new(format!("another git to release a lock ({})", directory.display()));
        loop {
            self.connect_streams()?;
            let output = logged_output(&mut self.command).map_err(not_installed)?;
            if self.is_success(&output) {
                return Ok(output.stdout);
            }
            let was_locked_out = LOCK_CONTENTION_MESSAGES.iter().any(|text| output.stderr.contains_str(text));
            if !was_locked_out || started.elapsed() > LOCK_TIMEOUT {
                return Err(self.error_from(&output.stderr));
            }
            slow_wait.tick();
            std::thread::sleep(RETRY_INTERVAL);
        }
    }

    /// Runs git once, and reports the counts in its progress meter to `progress`.
    pub(super) fn run_with_progress(mut self, progress: &dyn Progress) -> Result<()> {
        self.connect_streams()?;
        self.finish_arguments()?;
        self.command.env("GIT_PROGRESS_DELAY", "0").stderr(Stdio::piped());

        let started = Instant::now();
        let spawned = self.command.spawn().inspect_err(|error| log_exit(&self.command, Err(error), started));
        let mut child = spawned.map_err(not_installed)?;
        let messages = match child.stderr.take() {
            Some(stderr) => forward_progress(stderr, progress),
            None => Ok(Vec::new()),
        };
        let messages = messages.inspect_err(|error| log_exit(&self.command, Err(error), started));
        let messages = messages.with_path("git")?;
        let status = child.wait();
        log_exit(&self.command, status.as_ref().copied(), started);

        if status.with_path("git")?.success() { Ok(()) } else { Err(self.error_from(&messages)) }
    }

    /// Adds the settings that confine filters, and then the subcommand and its arguments.
    fn finish_arguments(&mut self) -> Result<()> {
        if let Some(checkout) = &self.runs_filters_of {
            let stores_blobs = self.args[0] == "update-index";
            for setting in checkout.filter_overrides(stores_blobs)? {
                self.command.arg("-c").arg(setting);
            }
        }
        self.command.args(&self.args);
        Ok(())
    }

    /// Sets up standard input and output. Each attempt needs this afresh, since git consumes its input.
    fn connect_streams(&mut self) -> Result<()> {
        if let Some(lock) = self.shared_lock {
            failpoint::step("git")?;
            self.command.stdout(lock.share()?);
        }
        // The input comes from a file. If we were killed while writing to a pipe, git would act on
        // the part that had arrived.
        if let Some(input) = &self.input {
            self.command.stdin(disk::unnamed_file(input)?);
        }
        Ok(())
    }

    fn is_success(&self, output: &Output) -> bool {
        let has_accepted_status = self.accepted_status.is_some_and(|code| output.status.code() == Some(code));
        output.status.success() || (has_accepted_status && !output.stdout.is_empty())
    }

    /// The error for a failed command. If git is too old, that is the likely cause and is reported instead.
    fn error_from(&self, stderr: &[u8]) -> Error {
        const MAX_LINES: usize = 8;
        if let Err(error) = check_version() {
            return error;
        }
        let lines = stderr.lines().filter(|line| !line.is_empty()).take(MAX_LINES);
        let lines: Vec<_> = lines.map(|line| line.to_str_lossy()).collect();
        failure(format!("git {} failed: {}", self.args[0].display(), lines.join("; ")))
    }
}

/// Reads git's standard error to the end. Reports each update of the progress meter, and returns
/// the other lines.
fn forward_progress(stderr: ChildStderr, progress: &dyn Progress) -> io::Result<Vec<u8>> {
    let mut messages = Vec::new();
    // Git ends each update with a carriage return, so that the next one overwrites it.
    for update in io::BufRead::split(BufReader::new(stderr), b'\r') {
        for line in update?.lines() {
            if let Some((done, total)) = parse_progress(line) {
                progress.advance(done, total);
            } else {
                messages.extend_from_slice(line);
                messages.push(b'\n');
            }
        }
    }
    Ok(messages)
}

/// The two counts in a line such as `Updating files:  50% (10/20)`.
fn parse_progress(line: &[u8]) -> Option<(u64, u64)> {
    let (_, after_percentage) = line.to_str().ok()?.split_once("% (")?;
    let (counts, _) = after_percentage.split_once(')')?;
    let (done, total) = counts.split_once('/')?;
    Some((done.parse().ok()?, total.parse().ok()?))
}

fn not_installed(error: io::Error) -> Error {
    Error::new(Code::Git, format!("git could not be run: {error}"), "Install git, and put it on the PATH.")
}

impl Repo {
    /// Builds a git command that runs in the shared git directory, with no working files.
    pub(super) fn git(&self, args: &[&str]) -> Git<'_> {
        Git::new(&self.common_dir, None, args)
    }

    /// The shell command that git would use as its pager, or `None` if git would not page.
    pub fn pager(&self) -> Option<OsString> {
        let output = self.nearest_checkout().git(&["var", "GIT_PAGER"]).run().ok()?;
        match output.trim() {
            b"" | b"cat" => None,
            pager => Some(pager.to_os_str().ok()?.to_owned()),
        }
    }
}
