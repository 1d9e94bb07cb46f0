//! Process groups that never outlive the command that started them.

use std::{
    hash::{BuildHasher, RandomState},
    io::Read,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};

use super::command;
use crate::{Result, error::IoContext};

/// A process group that is killed when this value is dropped, and also when our own process is killed.
///
/// The group's leader is a shell that reads from a pipe whose other end we hold. However we end, the
/// pipe closes and the leader kills the group. So we need no signal handler.
///
/// The group is not in the foreground, so a member that reads from the terminal would stop the whole
/// group forever with SIGTTIN. That signal interrupts the leader's read, so the group is killed instead.
pub struct ProcessGroup {
    leader: Child,
    /// The name of an environment variable that the group's commands inherit. It lets us find the
    /// processes that have left the group.
    marker_variable: Option<String>,
}

impl ProcessGroup {
    /// Starts a group for a command that has its own process namespace, and so cannot leave a
    /// process behind.
    pub fn new() -> Result<Self> {
        Self::start_leader("kill -s KILL 0", None)
    }

    /// Starts a group that also kills the processes that have left it, as a daemon does. Finding
    /// those processes needs `/proc`.
    pub fn with_descendants() -> Result<Self> {
        let random = RandomState::new().hash_one(std::process::id());
        let marker_variable = format!("WORK_PACKAGE_GROUP_{random:016X}");
        let kill_script = format!("{}; kill -s KILL 0", script_to_kill_marked(&marker_variable));
        Self::start_leader(&kill_script, Some(marker_variable))
    }

    /// Starts the shell that leads the group, and that runs `kill_script` when its input closes.
    fn start_leader(kill_script: &str, marker_variable: Option<String>) -> Result<Self> {
        let script = format!("trap '' HUP INT TERM QUIT; trap : TTIN TTOU; echo; read -r _; {kill_script}");
        let leader = command("sh")
            .args(["-c", &script])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .with_path("sh")?;
        let mut group = Self { leader, marker_variable };
        // Wait for the line that the leader prints once its traps are set.
        if let Some(mut stdout) = group.leader.stdout.take() {
            stdout.read_exact(&mut [0]).with_path("sh")?;
        }
        Ok(group)
    }

    /// Marks `command` so that it is killed with the group, even if it is started outside the group.
    /// This only has an effect on a group from [`Self::with_descendants`].
    pub fn adopt<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        if let Some(name) = &self.marker_variable {
            command.env(name, "1");
        }
        command
    }

    /// Starts `command` in the group.
    pub fn spawn(&self, command: &mut Command) -> Result<Child> {
        self.adopt(command).process_group(self.leader.id() as i32);
        command.spawn().with_path(command.get_program())
    }

    /// Sends a signal to every process in the group.
    pub fn signal(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_child(&self.leader), signal);
    }

    /// Runs `command` in a new group, then kills whatever it left running. Returns `None` if the
    /// command timed out.
    ///
    /// On a timeout, or if we are killed, the group gets SIGTERM and a second to clean up before SIGKILL.
    pub fn run(command: &mut Command, timeout: Duration) -> Result<Option<ExitStatus>> {
        let group = Self::start_leader("kill -s TERM 0; sleep 1; kill -s KILL 0", None)?;
        let mut child = group.spawn(command)?;
        let (sender, receiver) = mpsc::channel();
        // This thread is never joined. If the command has left the group it survives the kill, and
        // a join would hang.
        std::thread::spawn(move || sender.send(child.wait()));
        if let Ok(status) = receiver.recv_timeout(timeout) {
            return Ok(Some(status.with_path(command.get_program())?));
        }
        group.signal(Signal::TERM);
        // Wait the full second. Bubblewrap exits at once, while the command inside may still be
        // cleaning up.
        std::thread::sleep(Duration::from_secs(1));
        Ok(None)
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.leader.wait();
        if let Some(name) = &self.marker_variable {
            let _ = command("sh").args(["-c", &script_to_kill_marked(name)]).stderr(Stdio::null()).status();
        }
    }
}

/// A shell script that kills every process with `marker_variable` in its environment. A process may
/// fork between the search and the kill, so the script searches up to five times.
fn script_to_kill_marked(marker_variable: &str) -> String {
    let find = format!("grep -lszxF {marker_variable}=1 /proc/[0-9]*/environ");
    let kill = r#"for file in $found; do file=${file%/*}; kill -s KILL "${file##*/}"; done"#;
    format!(r#"for _ in 1 2 3 4 5; do found=$({find}); test -n "$found" || break; {kill}; done"#)
}
