//! The one place that child processes come from, and the joining of threads.

use std::{
    ffi::OsStr,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::{Result, error::At};

/// What a git hook or alias leaves in the environment. It would point a child at another repository.
const INHERITED: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_ATTR_SOURCE",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_INDEX_VERSION",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// A command with no standard input and none of git's inherited variables.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in INHERITED {
        command.env_remove(name);
    }
    command.stdin(Stdio::null());
    command
}

/// A process group that ends when this is dropped, and also when this process is killed.
///
/// Its leader waits on a pipe from us and kills the group when the pipe closes, so no signal
/// handler is needed.
pub struct Group(Child);

impl Group {
    pub fn new() -> Result<Self> {
        Self::ended_by("kill -s KILL 0")
    }

    fn ended_by(script: &str) -> Result<Self> {
        let mut leader = command("sh");
        leader.args(["-c", &format!("trap '' HUP INT TERM QUIT; read -r _; {script}")]).process_group(0);
        Ok(Self(leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().at("sh")?))
    }

    /// Starts `command` in the group.
    pub fn spawn(&self, command: &mut Command) -> Result<Child> {
        command.process_group(self.0.id() as i32).spawn().at(command.get_program())
    }

    /// Sends a signal to every process in the group.
    pub fn signal(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_child(&self.0), signal);
    }

    /// Runs `command` and then ends all that it left running. `None` means that it passed `limit`.
    /// Then, or if we are killed, it is asked to end and has a second to tidy up.
    pub fn run(command: &mut Command, limit: Duration) -> Result<Option<ExitStatus>> {
        let group = Self::ended_by("kill -s TERM 0; sleep 1; kill -s KILL 0")?;
        let mut child = group.spawn(command)?;
        let (ended, ending) = mpsc::channel();
        // A command that left the group outlives the group's end, so nothing waits for this thread.
        std::thread::spawn(move || ended.send(child.wait()));
        let status = ending.recv_timeout(limit).ok();
        if status.is_none() {
            group.signal(Signal::TERM);
            // Bubblewrap ends at once, so its end does not show that the command inside has tidied up.
            std::thread::sleep(Duration::from_secs(1));
        }
        status.transpose().at(command.get_program())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.0.wait();
    }
}

/// What a thread gave. Its panic becomes ours.
pub fn joined<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
