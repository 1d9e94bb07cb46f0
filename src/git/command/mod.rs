//! Runs the `git` program.

mod logging;

use std::{
    ffi::{OsStr, OsString},
    io::{self, BufReader, Seek, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

use bstr::ByteSlice;

use self::logging::log_exit;
pub(super) use self::logging::logged_output;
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

/// The oldest git that the tests run against.
const OLDEST: (u32, u32) = (2, 39);

/// Commands that read no working file and write none.
const NEVER_FILTER: [&str; 5] = ["commit-tree", "config", "symbolic-ref", "update-ref", "var"];

/// One run of git. It runs no hook, starts no daemon and takes no lock to read.
pub struct Git<'a> {
    command: Command,
    args: Vec<OsString>,
    input: Option<Vec<u8>>,
    lock: Option<&'a Lock>,
    /// An exit status besides 0 that is an answer, and no failure.
    accepted: Option<i32>,
    /// The checkout in which it may run filters.
    filtering: Option<Checkout>,
}

impl<'a> Git<'a> {
    pub(super) fn new(git_dir: &Path, work_dir: Option<&Path>, args: &[&str]) -> Self {
        let mut command = process::command("git");
        command.current_dir(work_dir.unwrap_or(git_dir)).env("GIT_DIR", as_typed(git_dir));
        command.envs(work_dir.map(|dir| ("GIT_WORK_TREE", dir)));
        command.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_REPLACE_OBJECTS", "1"), ("LANGUAGE", "en")]);
        let git = Self {
            command,
            args: args.iter().map(OsString::from).collect(),
            input: None,
            lock: None,
            accepted: None,
            filtering: work_dir
                .filter(|_| !args.first().is_some_and(|verb| NEVER_FILTER.contains(verb)))
                .map(|dir| Checkout { dir: dir.to_owned(), git_dir: git_dir.to_owned() }),
        };
        git.config(&[
            "core.hooksPath=/dev/null",
            // Newer gits also have hooks in the configuration. These are the events that our commands raise.
            "hook.reference-transaction.enabled=false",
            "hook.post-index-change.enabled=false",
            "hook.post-checkout.enabled=false",
            "maintenance.auto=false",
            "core.fsmonitor=false",
            "submodule.recurse=false",
            "core.filesRefLockTimeout=2000",
        ])
    }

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

    pub(super) fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    /// Gives an open file as input.
    pub(super) fn reading(mut self, file: std::fs::File) -> Self {
        self.command.stdin(file);
        self
    }

    /// Gives `paths` as input, each ended by NUL.
    pub(super) fn paths<'p>(self, paths: impl IntoIterator<Item = &'p RepoPath>) -> Self {
        self.input(paths.into_iter().flat_map(|path| [path.as_bytes(), b"\0"]).collect::<Vec<_>>().concat())
    }

    /// Takes this exit status as success too, if git has printed an answer.
    pub(super) fn accepting_status(mut self, status: i32) -> Self {
        self.accepted = Some(status);
        self
    }

    /// Throws its output away.
    pub(super) fn null_stdout(mut self) -> Self {
        self.command.stdout(Stdio::null());
        self
    }

    /// Has git hold `lock` for as long as it runs, even if we are killed.
    pub(super) fn sharing(mut self, lock: &'a Lock) -> Self {
        self.lock = Some(lock);
        self
    }

    /// Lets git finish even if our process group is killed, holding `lock` until it has. Git's own `.lock`
    /// files outlive a killed git, so every change to a ref or to an index runs this way.
    ///
    /// On a terminal git stays in our group. Outside it, asking for a password would stop git for good.
    pub(super) fn holding(mut self, lock: &'a Lock) -> Self {
        if std::fs::File::open("/dev/tty").is_err() {
            self.command.process_group(0);
        }
        self.sharing(lock)
    }

    /// Runs it, and gives its output.
    pub(super) fn run(mut self) -> Result<Vec<u8>> {
        self.finish_arguments()?;
        let started = Instant::now();
        let directory = self.command.get_current_dir().unwrap_or(Path::new("."));
        let mut slow_wait = SlowWait::new(format!("another git to release a lock ({})", directory.display()));
        loop {
            self.connect()?;
            let output = logged_output(&mut self.command).map_err(not_installed)?;
            // Git does not wait for another writer of an index, nor before 2.48 for one of a reftable.
            let contended = [
                "index.lock': File exists",
                "cannot lock references",
                "data is locked",
                "data concurrently modified",
            ];
            let is_answer =
                self.accepted.is_some() && output.status.code() == self.accepted && !output.stdout.is_empty();
            if output.status.success() || is_answer {
                return Ok(output.stdout);
            } else if started.elapsed() > Duration::from_secs(5)
                || !contended.iter().any(|text| output.stderr.contains_str(text))
            {
                return Err(self.failed(&output.stderr));
            }
            slow_wait.tick();
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Runs it, and passes on the `(done/total)` of its progress meter.
    pub(super) fn watch(mut self, progress: &dyn Progress) -> Result<()> {
        self.connect()?;
        self.finish_arguments()?;
        self.command.env("GIT_PROGRESS_DELAY", "0").stderr(Stdio::piped());
        let started = Instant::now();
        let spawned = self.command.spawn().inspect_err(|error| log_exit(&self.command, Err(error), started));
        let mut child = spawned.map_err(not_installed)?;
        let mut said = Vec::new();
        for update in child
            .stderr
            .take()
            .into_iter()
            .flat_map(|stderr| io::BufRead::split(BufReader::new(stderr), b'\r'))
        {
            for line in update.with_path("git")?.lines() {
                let counts = || {
                    let (done, total) =
                        line.to_str().ok()?.split_once("% (")?.1.split_once(')')?.0.split_once('/')?;
                    Some((done.parse().ok()?, total.parse().ok()?))
                };
                match counts() {
                    Some((done, total)) => progress.advance(done, total),
                    None => said.extend([line, b"\n"].concat()),
                }
            }
        }
        let status = child.wait();
        log_exit(&self.command, status.as_ref().copied(), started);
        if status.with_path("git")?.success() { Ok(()) } else { Err(self.failed(&said)) }
    }

    fn finish_arguments(&mut self) -> Result<()> {
        if let Some(checkout) = &self.filtering {
            for setting in checkout.filter_overrides(self.args[0] == "update-index")? {
                self.command.arg("-c").arg(setting);
            }
        }
        self.command.args(&self.args);
        Ok(())
    }

    fn connect(&mut self) -> Result<()> {
        if let Some(lock) = self.lock {
            failpoint::step("git")?;
            self.command.stdout(lock.share()?);
        }
        // Input comes from a file, so git never acts on the half of it that a pipe would deliver.
        if let Some(input) = &self.input {
            let file = tempfile::tempfile()
                .and_then(|mut file| file.write_all(input).and(file.rewind()).map(|()| file));
            self.command.stdin(file.with_path(std::env::temp_dir())?);
        }
        Ok(())
    }

    fn failed(&self, stderr: &[u8]) -> Error {
        let said: Vec<_> =
            stderr.lines().filter(|line| !line.is_empty()).take(8).map(|line| line.to_str_lossy()).collect();
        check_version()
            .err()
            .unwrap_or_else(|| failure(format!("git {} failed: {}", self.args[0].display(), said.join("; "))))
    }
}

/// `path` as the user's shell reaches it, if that is through a symbolic link. Git matches both spellings
/// against `includeIf "gitdir:…"`, but it can only know the second from us.
fn as_typed(path: &Path) -> PathBuf {
    /// The directory that the link leads to, and the link.
    static LINK: LazyLock<Option<(PathBuf, PathBuf)>> = LazyLock::new(|| {
        let mut typed = PathBuf::from(std::env::var_os("PWD")?);
        let mut real = typed.canonicalize().ok().filter(|real| *real != typed && typed.is_absolute())?;
        while real.file_name() == typed.file_name()
            && disk::parent(&typed).canonicalize().ok()? == disk::parent(&real)
        {
            if !(real.pop() && typed.pop()) {
                return None;
            }
        }
        Some((real, typed))
    });
    let respelled = LINK
        .as_ref()
        .and_then(|(real, typed)| Some(typed.iter().chain(path.strip_prefix(real).ok()?).collect()));
    respelled.unwrap_or_else(|| path.to_owned())
}

fn not_installed(error: std::io::Error) -> Error {
    Error::new(Code::Git, format!("git could not be run: {error}"), "Install git, and put it on the PATH.")
}

/// Refuses a git that is older than the oldest supported.
pub fn check_version() -> Result<()> {
    let said = logged_output(process::command("git").arg("version")).map_err(not_installed)?.stdout;
    let said = said.trim().to_str_lossy();
    let mut numbers = said.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
    if numbers.next().zip(numbers.next()).is_none_or(|version: (u32, u32)| version >= OLDEST) {
        return Ok(());
    }
    let wanted = format!("{}.{}", OLDEST.0, OLDEST.1);
    Err(Error::new(
        Code::GitTooOld,
        format!("{said} is older than {wanted}"),
        format!("Install git {wanted} or later."),
    ))
}

impl Repo {
    pub(super) fn git(&self, args: &[&str]) -> Git<'_> {
        Git::new(&self.common_dir, None, args)
    }

    /// The shell line of the pager that git would use, unless that is none.
    pub fn pager(&self) -> Option<OsString> {
        let checkout = self.nearest_checkout();
        let said = checkout.git(&["var", "GIT_PAGER"]).run().ok()?;
        Some(said.trim())
            .filter(|pager| !matches!(*pager, b"" | b"cat"))
            .and_then(|pager| Some(pager.to_os_str().ok()?.to_owned()))
    }
}
