//! Runs an agent's process to its end: passes signals on, and keeps to its time limit.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::IsTerminal,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex, PoisonError, mpsc},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::{
    Result,
    error::IoContext,
    os::process::{self, ProcessGroup},
    sandbox::{self, Confinement},
};

/// How long an agent under `drive` has between being asked to end and being killed.
pub(crate) const GRACE: Duration = Duration::from_secs(5);
/// How soon a signal is noticed.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The signals that the caller has received, for the commands that run on its behalf.
#[derive(Debug, Clone, Default)]
pub struct Signals(Arc<Mutex<Vec<i32>>>);

impl Signals {
    /// Passes on the signal with this number.
    pub fn raise(&self, number: i32) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(number);
    }

    /// The signal that came after `seen` others.
    pub(crate) fn after(&self, seen: usize) -> Option<i32> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(seen).copied()
    }
}

/// What an agent that nobody watches reads, writes and is held to.
pub(super) struct Unattended {
    pub input: File,
    pub log: File,
    pub limit: Duration,
}

/// A process that is about to run.
pub(super) struct Process {
    command: Command,
    /// Where bubblewrap says how the sandbox fares, if there is one.
    status_file: Option<tempfile::NamedTempFile>,
}

/// How a process ended.
pub(super) struct Ending {
    /// Its status, as a shell reports it.
    pub exit: i32,
    pub timed_out: bool,
    pub elapsed: Duration,
}

impl Process {
    /// `words` in `dir`. `scratch` is a directory that a confined command cannot write.
    pub fn new(
        words: &[OsString],
        dir: &Path,
        confinement: Option<Confinement>,
        scratch: PathBuf,
    ) -> Result<Self> {
        let (mut command, mut status_file) = (process::command("sh"), None);
        if let Some(confinement) = confinement {
            let file = tempfile::NamedTempFile::with_prefix_in("sandbox.", &scratch).with_path(&scratch)?;
            // Only a shell can hand a child a fourth descriptor without unsafe code.
            command.args(["-c", r#"exec "$@" 9>"$0""#]).arg(file.path());
            command.args(confinement.into_args()).args(["--json-status-fd", "9", "--", "sh"]);
            status_file = Some(file);
        }
        // Through a shell, a program that is missing ends in 127 whether confined or not.
        command.args(["-c", r#"exec "$@""#, "work-package"]).args(words).current_dir(dir).env("PWD", dir);
        Ok(Self { command, status_file })
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) {
        self.command.env(name, value);
    }

    /// A number that bubblewrap has reported so far.
    fn reported(&self, key: &str) -> Option<i64> {
        let lines = fs::read_to_string(self.status_file.as_ref()?).ok()?;
        let mut documents = serde_json::Deserializer::from_str(&lines).into_iter::<serde_json::Value>();
        documents.find_map(|document| document.ok()?[key].as_i64())
    }

    /// Runs it, and calls `tick` about once a second. Whatever it leaves running is ended.
    pub fn run(
        mut self,
        unattended: Option<Unattended>,
        signals: &Signals,
        mut tick: impl FnMut(),
    ) -> Result<Ending> {
        let (limit, confined) = (unattended.as_ref().map(|terms| terms.limit), self.status_file.is_some());
        // Outside the terminal's own process group, reading from it would stop the command.
        let foreground = unattended.is_none() && !confined && std::io::stdin().is_terminal();
        match unattended {
            Some(Unattended { input, log, .. }) => {
                self.command.stdin(input).stderr(log.try_clone().with_path("the log")?).stdout(log)
            }
            None => self.command.stdin(Stdio::inherit()),
        };
        let group = if confined { ProcessGroup::new()? } else { ProcessGroup::with_descendants()? };
        let started = Instant::now();
        let mut child = if foreground {
            group.adopt(&mut self.command).spawn().with_path("sh")?
        } else {
            group.spawn(&mut self.command)?
        };
        let pid = Pid::from_child(&child);
        let (ended, ending) = mpsc::channel();
        std::thread::spawn(move || ended.send(child.wait()));

        // Says whether the signal is dealt with. Bubblewrap would die of it, so it goes to the
        // session within, which may not be there yet.
        let send = |signal: Signal| {
            if confined {
                let session = self.reported("child-pid").and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
                return session.is_some_and(|session| kill_process_group(session, signal).is_ok());
            }
            if !foreground {
                group.signal(signal);
            } else if ![Signal::INT, Signal::QUIT, Signal::WINCH].contains(&signal) {
                // The terminal has sent those three to the command itself.
                let _ = kill_process(pid, signal);
            }
            true
        };
        let (mut passed_on, mut timed_out, mut asked_to_end, mut ticked) = (0, false, None, started);
        let status = loop {
            if let Ok(status) = ending.recv_timeout(POLL_INTERVAL) {
                break status.with_path("the command")?;
            }
            if let Some(number) = signals.after(passed_on) {
                passed_on += usize::from(Signal::from_named_raw(number).is_none_or(send));
                asked_to_end = asked_to_end.or(limit.map(|_| Instant::now()));
            }
            if asked_to_end.is_none() && limit.is_some_and(|limit| started.elapsed() > limit) {
                send(Signal::TERM);
                (timed_out, asked_to_end) = (true, Some(Instant::now()));
            }
            if asked_to_end.is_some_and(|asked| asked.elapsed() > GRACE) {
                group.signal(Signal::KILL);
                let _ = kill_process(pid, Signal::KILL);
            }
            if ticked.elapsed() >= Duration::from_secs(1) {
                tick();
                ticked = Instant::now();
            }
        };
        if confined && status.code() == Some(1) && self.reported("exit-code").is_none() {
            return Err(sandbox::unavailable("bubblewrap could not make its mounts"));
        }
        let exit = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default());
        Ok(Ending { exit, timed_out, elapsed: started.elapsed() })
    }
}
