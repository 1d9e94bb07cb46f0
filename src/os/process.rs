//! The one place that child processes come from, and the joining of threads.

use std::{
    ffi::OsStr,
    io::Read,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::{Result, error::IoContext};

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

/// How every confined command starts. Its own process namespace hides `/proc/PID/root` of the
/// unconfined, and ends all that it started. Its own session keeps it from typing into the terminal.
pub const BUBBLEWRAP: &str = "bwrap --ro-bind / / --dev /dev --unshare-pid --proc /proc --cap-drop ALL --new-session --die-with-parent";

/// The variable by which the user turns all confinement off.
pub const NO_SANDBOX: &str = "WORK_PACKAGE_NO_SANDBOX";

/// Whether the user has set [`NO_SANDBOX`].
pub fn is_sandbox_off() -> bool {
    std::env::var_os(NO_SANDBOX).is_some_and(|value| value == "1")
}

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
///
/// A read from the terminal would stop the group for good, since it is not in the foreground. The signal
/// for that interrupts the leader's wait, so the group ends instead.
pub struct Group {
    leader: Child,
    /// A variable that the group's commands inherit, by which those that have left it are found.
    marker: Option<String>,
}

impl Group {
    /// A group for a command that has a process namespace of its own, and so cannot leave anything behind.
    pub fn new() -> Result<Self> {
        Self::ended_by("kill -s KILL 0", None)
    }

    /// A group whose end also ends the processes that have left it, as a daemon does. That needs `/proc`.
    pub fn with_descendants() -> Result<Self> {
        let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id());
        let marker = format!("WORK_PACKAGE_GROUP_{random:016X}");
        Self::ended_by(&format!("{}; kill -s KILL 0", kill_marked(&marker)), Some(marker))
    }

    fn ended_by(script: &str, marker: Option<String>) -> Result<Self> {
        let mut leader = command("sh");
        let script = format!("trap '' HUP INT TERM QUIT; trap : TTIN TTOU; echo; read -r _; {script}");
        leader.args(["-c", &script]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut group = Self { leader: leader.stderr(Stdio::null()).spawn().with_path("sh")?, marker };
        // The leader prints a line once its traps are set.
        if let Some(mut ready) = group.leader.stdout.take() {
            ready.read_exact(&mut [0]).with_path("sh")?;
        }
        Ok(group)
    }

    /// Makes `command` a descendant that ends with the group, even if it is not started in it.
    pub fn adopt<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.envs(self.marker.iter().map(|marker| (marker, "1")))
    }

    /// Starts `command` in the group.
    pub fn spawn(&self, command: &mut Command) -> Result<Child> {
        self.adopt(command).process_group(self.leader.id() as i32).spawn().with_path(command.get_program())
    }

    /// Sends a signal to every process in the group.
    pub fn signal(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_child(&self.leader), signal);
    }

    /// Runs `command` and then ends all that it left running. `None` means that it passed `limit`.
    /// Then, or if we are killed, it is asked to end and has a second to tidy up.
    pub fn run(command: &mut Command, limit: Duration) -> Result<Option<ExitStatus>> {
        let group = Self::ended_by("kill -s TERM 0; sleep 1; kill -s KILL 0", None)?;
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
        status.transpose().with_path(command.get_program())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.leader.wait();
        if let Some(marker) = &self.marker {
            let _ = command("sh").args(["-c", &kill_marked(marker)]).stderr(Stdio::null()).status();
        }
    }
}

/// A script that kills each process with `marker` in its environment. It looks again, since one may have forked meanwhile.
fn kill_marked(marker: &str) -> String {
    let find = format!("grep -lszxF {marker}=1 /proc/[0-9]*/environ");
    let kill = r#"for file in $found; do file=${file%/*}; kill -s KILL "${file##*/}"; done"#;
    format!(r#"for _ in 1 2 3 4 5; do found=$({find}); test -n "$found" || break; {kill}; done"#)
}

/// What a thread gave. Its panic becomes ours.
pub fn join_thread<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
