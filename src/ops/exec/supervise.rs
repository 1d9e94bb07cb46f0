//! Runs an agent's process until it ends, forwarding signals to it and enforcing its time limit.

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
    os::process::{self, ProcessGroup},
    sandbox::{self, Confinement},
};

/// How long an unattended agent has to exit after it is asked to, before it is killed.
pub(crate) const GRACE_PERIOD: Duration = Duration::from_secs(5);
/// How often a waiting loop checks for a signal or a free lock.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);
const TICK_INTERVAL: Duration = Duration::from_secs(1);

/// The exit status of an agent that reached its time limit. The program `timeout` uses the same number.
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

/// The standard streams and the time limit of an agent that runs with nobody watching.
pub(super) struct Unattended {
    pub input: File,
    /// Receives both stdout and stderr.
    pub log: File,
    pub time_limit: Duration,
}

/// An agent's command that has not been started yet.
pub(super) struct AgentCommand {
    command: Command,
    /// `None` if the command is not confined.
    sandbox_status: Option<SandboxStatus>,
    unattended: Option<Unattended>,
}

/// How an agent's process ended.
pub(super) struct AgentExit {
    /// The exit status as a shell reports it, or [`EXIT_TIMED_OUT`].
    pub status: i32,
    pub timed_out: bool,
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
        Ok(Self { command, sandbox_status, unattended: None })
    }

    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.command.env(name, value);
    }

    /// Without this, the agent shares our standard streams and has no time limit.
    pub fn set_unattended(&mut self, unattended: Unattended) {
        self.unattended = Some(unattended);
    }

    pub fn is_confined(&self) -> bool {
        self.sandbox_status.is_some()
    }

    /// Runs the command, and calls `tick` about once a second until it ends. Any process that the command
    /// leaves running is killed.
    pub fn run(mut self, signals: &Signals, tick: impl FnMut()) -> Result<AgentExit> {
        let time_limit = self.unattended.as_ref().map(|unattended| unattended.time_limit);
        // A process that reads the terminal from outside the foreground process group is stopped. So an
        // interactive command stays in our own group.
        let in_foreground = self.unattended.is_none() && !self.is_confined() && io::stdin().is_terminal();
        self.connect_streams()?;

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
            time_limit,
            signals_forwarded: 0,
            asked_to_exit_at: None,
            timed_out: false,
        };
        let status = supervisor.wait(child, signals, tick)?;
        if let Some(sandbox_status) = &self.sandbox_status {
            sandbox_status.require_command_ran(status)?;
        }

        let status = if supervisor.timed_out {
            EXIT_TIMED_OUT
        } else {
            status.code().unwrap_or_else(|| status_for_signal(status.signal().unwrap_or_default()))
        };
        Ok(AgentExit { status, timed_out: supervisor.timed_out, elapsed: started.elapsed() })
    }

    fn connect_streams(&mut self) -> Result<()> {
        if let Some(Unattended { input, log, .. }) = self.unattended.take() {
            let stderr = log.try_clone().with_path("the log")?;
            self.command.stdin(input).stdout(log).stderr(stderr);
        } else {
            self.command.stdin(Stdio::inherit());
        }
        Ok(())
    }
}

/// The exit status that a shell reports for a process that this signal has killed.
pub(super) fn status_for_signal(number: i32) -> i32 {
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
    /// Only an unattended agent has one.
    time_limit: Option<Duration>,
    signals_forwarded: usize,
    /// When the grace period began.
    asked_to_exit_at: Option<Instant>,
    timed_out: bool,
}

impl Supervisor<'_> {
    fn wait(&mut self, mut child: Child, signals: &Signals, mut tick: impl FnMut()) -> Result<ExitStatus> {
        // `Child::wait` has no timeout, so another thread calls it.
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(child.wait()));

        let mut last_tick = self.started;
        loop {
            if let Ok(status) = receiver.recv_timeout(POLL_INTERVAL) {
                return status.with_path("the command");
            }
            self.forward_next_signal(signals);
            self.enforce_time_limit();
            self.kill_after_grace_period();
            if last_tick.elapsed() >= TICK_INTERVAL {
                tick();
                last_tick = Instant::now();
            }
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
        let is_unattended = self.time_limit.is_some();
        if is_unattended && self.asked_to_exit_at.is_none() {
            self.asked_to_exit_at = Some(Instant::now());
        }
    }

    fn enforce_time_limit(&mut self) {
        let is_overdue = self.time_limit.is_some_and(|limit| self.started.elapsed() > limit);
        if is_overdue && self.asked_to_exit_at.is_none() {
            self.try_send(Signal::TERM);
            self.timed_out = true;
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
