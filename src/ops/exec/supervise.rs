//! Runs an agent's process until it ends, forwarding signals to it and ending it if its watcher says so.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, IsTerminal},
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex, PoisonError, mpsc},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::NamedTempFile;

use crate::{
    Result,
    error::IoContext,
    model::agent::AgentFault,
    os::process::{self, ProcessGroup},
    sandbox::{self, Confinement},
};

/// How long an unattended agent has to exit after it is asked to, before it is killed.
pub(crate) const GRACE_PERIOD: Duration = Duration::from_secs(5);
/// How often a waiting loop checks for a signal or a free lock.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The exit status of an agent that we ended for taking too long. The program `timeout` uses the same number.
pub(super) const EXIT_TIMED_OUT: i32 = 124;

/// The signals that the caller has received, in order. They are forwarded to the agents that run on its behalf.
#[derive(Debug, Clone, Default)]
pub struct Signals(Arc<Mutex<Vec<i32>>>);

impl Signals {
    /// Has the signal with this number forwarded to the agents.
    pub fn raise(&self, number: i32) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(number);
    }

    /// The first signal that was received, if any was.
    pub(crate) fn first(&self) -> Option<i32> {
        self.after(0)
    }

    /// The next signal for a reader that has already handled `handled` of them.
    fn after(&self, handled: usize) -> Option<i32> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(handled).copied()
    }
}

/// The standard streams of an agent that runs with nobody watching.
pub(super) struct Streams {
    pub input: File,
    pub stdout: File,
    pub stderr: File,
}

/// An agent's command that has not been started yet.
pub(super) struct AgentCommand {
    command: Command,
    /// `None` if the command is not confined.
    sandbox_status: Option<SandboxStatus>,
    streams: Option<Streams>,
}

/// How an agent's process ended.
pub(super) struct AgentExit {
    /// The exit status as a shell reports it, or [`EXIT_TIMED_OUT`].
    pub status: i32,
    /// The fault for which we ended the agent, if we did.
    pub ended_for: Option<AgentFault>,
    /// Whether an unattended agent was stopped by a signal that we had received.
    pub was_interrupted: bool,
    pub elapsed: Duration,
}

impl AgentCommand {
    /// Prepares to run the program and arguments `words` in `dir`.
    ///
    /// Bubblewrap's status file goes in `protected_dir`, which a confined command must not be able to write.
    pub fn new(
        words: &[OsString],
        dir: &Path,
        confinement: Option<Confinement>,
        protected_dir: &Path,
    ) -> Result<Self> {
        let mut command = process::command("sh");
        let mut sandbox_status = None;
        if let Some(confinement) = confinement {
            let file = NamedTempFile::with_prefix_in("sandbox.", protected_dir).with_path(protected_dir)?;
            // A shell opens the file as descriptor 9. Passing a child an extra descriptor ourselves would
            // need unsafe code.
            command.args(["-c", r#"exec "$@" 9>"$0""#]).arg(file.path());
            command.args(confinement.into_args()).args(["--json-status-fd", "9", "--", "sh"]);
            sandbox_status = Some(SandboxStatus(file));
        }
        // A shell starts the program, so that a missing program exits with 127 whether it is confined or not.
        command.args(["-c", r#"exec "$@""#, "work-package"]).args(words).current_dir(dir).env("PWD", dir);
        Ok(Self { command, sandbox_status, streams: None })
    }

    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.command.env(name, value);
    }

    pub fn set_variables(&mut self, variables: impl IntoIterator<Item = (impl AsRef<OsStr>, OsString)>) {
        self.command.envs(variables);
    }

    /// Without this, the agent shares our standard streams.
    pub fn set_unattended(&mut self, streams: Streams) {
        self.streams = Some(streams);
    }

    pub fn is_confined(&self) -> bool {
        self.sandbox_status.is_some()
    }

    /// Runs the command. Any process that it leaves running is killed.
    ///
    /// `watch` is called many times a second, with the time so far. If it returns a fault, the command is ended.
    pub fn run(
        mut self,
        signals: &Signals,
        watch: impl FnMut(Duration) -> Option<AgentFault>,
    ) -> Result<AgentExit> {
        let is_unattended = self.streams.is_some();
        // A process that reads the terminal from outside the foreground process group is stopped. So an
        // interactive command stays in our own group.
        let in_foreground = !is_unattended && !self.is_confined() && io::stdin().is_terminal();
        match self.streams.take() {
            Some(Streams { input, stdout, stderr }) => {
                self.command.stdin(input).stdout(stdout).stderr(stderr)
            }
            None => self.command.stdin(Stdio::inherit()),
        };

        let group = if self.is_confined() { ProcessGroup::new()? } else { ProcessGroup::with_descendants()? };
        let started = Instant::now();
        let child = if in_foreground {
            group.adopt(&mut self.command).spawn().with_path("sh")?
        } else {
            group.spawn(&mut self.command)?
        };
        let mut supervisor = Supervisor {
            pid: Pid::from_child(&child),
            group: &group,
            sandbox_status: self.sandbox_status.as_ref(),
            in_foreground,
            started,
            is_unattended,
            signals_forwarded: 0,
            asked_to_exit_at: None,
            ended_for: None,
        };
        let status = supervisor.wait(child, signals, watch)?;
        if let Some(sandbox_status) = &self.sandbox_status {
            sandbox_status.require_command_ran(status)?;
        }

        let ended_for = supervisor.ended_for;
        // An unattended agent that was interrupted has not finished its job, even if it exits with 0.
        let interrupted_by = signals.first().filter(|_| is_unattended && ended_for.is_none());
        let status = match interrupted_by {
            Some(signal) => status_for_signal(signal),
            None if ended_for.is_some() => EXIT_TIMED_OUT,
            None => status.code().unwrap_or_else(|| status_for_signal(status.signal().unwrap_or_default())),
        };
        Ok(AgentExit {
            status,
            ended_for,
            was_interrupted: interrupted_by.is_some(),
            elapsed: started.elapsed(),
        })
    }
}

/// The exit status that a shell reports for a process that this signal has killed.
fn status_for_signal(number: i32) -> i32 {
    128 + number
}

/// Watches an agent's process while it runs.
struct Supervisor<'a> {
    /// Our direct child. If the agent is confined, this is bubblewrap.
    pid: Pid,
    group: &'a ProcessGroup,
    sandbox_status: Option<&'a SandboxStatus>,
    /// Whether the agent is in our own process group, which the terminal sends signals to.
    in_foreground: bool,
    started: Instant,
    is_unattended: bool,
    signals_forwarded: usize,
    /// When the grace period began.
    asked_to_exit_at: Option<Instant>,
    ended_for: Option<AgentFault>,
}

impl Supervisor<'_> {
    fn wait(
        &mut self,
        mut child: Child,
        signals: &Signals,
        mut watch: impl FnMut(Duration) -> Option<AgentFault>,
    ) -> Result<ExitStatus> {
        // `Child::wait` has no timeout, so another thread calls it.
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(child.wait()));

        loop {
            if let Ok(status) = receiver.recv_timeout(POLL_INTERVAL) {
                return status.with_path("the command");
            }
            self.forward_next_signal(signals);
            if let Some(fault) = watch(self.started.elapsed()) {
                self.end_for(fault);
            }
            self.kill_after_grace_period();
        }
    }

    fn forward_next_signal(&mut self, signals: &Signals) {
        let Some(number) = signals.after(self.signals_forwarded) else { return };
        // A number that names no signal is skipped.
        let is_handled = Signal::from_named_raw(number).is_none_or(|signal| self.try_send(signal));
        if is_handled {
            self.signals_forwarded += 1;
        }
        // An interactive agent may handle a signal and go on. An unattended one has to exit.
        if self.is_unattended && self.asked_to_exit_at.is_none() {
            self.asked_to_exit_at = Some(Instant::now());
        }
    }

    fn end_for(&mut self, fault: AgentFault) {
        if self.asked_to_exit_at.is_none() {
            self.try_send(Signal::TERM);
            self.ended_for = Some(fault);
            self.asked_to_exit_at = Some(Instant::now());
        }
    }

    fn kill_after_grace_period(&self) {
        if self.asked_to_exit_at.is_some_and(|asked| asked.elapsed() > GRACE_PERIOD) {
            self.group.signal(Signal::KILL);
            let _ = kill_process(self.pid, Signal::KILL);
        }
    }

    /// Sends a signal to the agent. Returns `false` if the agent's sandbox has not started it yet.
    fn try_send(&self, signal: Signal) -> bool {
        if let Some(sandbox_status) = self.sandbox_status {
            // The signal would kill bubblewrap itself, so it goes to the process group inside the sandbox.
            return sandbox_status.child_pid().is_some_and(|pid| kill_process_group(pid, signal).is_ok());
        }
        if self.in_foreground {
            let terminal_has_sent_it = [Signal::INT, Signal::QUIT, Signal::WINCH].contains(&signal);
            if !terminal_has_sent_it {
                let _ = kill_process(self.pid, signal);
            }
        } else {
            self.group.signal(signal);
        }
        true
    }
}

/// The file to which bubblewrap writes a JSON object when it has started its child, and another when the
/// command has exited.
struct SandboxStatus(NamedTempFile);

impl SandboxStatus {
    fn child_pid(&self) -> Option<Pid> {
        Pid::from_raw(self.read_number("child-pid")?.try_into().ok()?)
    }

    /// Bubblewrap exits with 1 if it cannot set up the sandbox. The command may exit with 1 too, but then
    /// bubblewrap reports an exit code.
    fn require_command_ran(&self, status: ExitStatus) -> Result<()> {
        if status.code() == Some(1) && self.read_number("exit-code").is_none() {
            return Err(sandbox::unavailable("bubblewrap could not make its mounts"));
        }
        Ok(())
    }

    /// The value of `key`, if bubblewrap has reported it by now.
    fn read_number(&self, key: &str) -> Option<i64> {
        let text = fs::read_to_string(&self.0).ok()?;
        let mut objects = serde_json::Deserializer::from_str(&text).into_iter::<serde_json::Value>();
        objects.find_map(|object| object.ok()?[key].as_i64())
    }
}
