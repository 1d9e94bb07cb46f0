//! Starts child processes and joins threads. Every child process is built by [`command`].

mod group;

use std::{
    ffi::OsStr,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    process::{Command, Stdio},
    thread::ScopedJoinHandle,
};

pub use self::group::ProcessGroup;

/// When we run from a git hook or alias, git has set some of these variables. A child that
/// inherited them would work on the wrong repository or index, or read its paths differently.
const REPOSITORY_VARIABLES: &[&str] = &[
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

/// The start of every confined command line.
///
/// The command gets its own process namespace. That hides `/proc/PID/root` of unconfined processes,
/// and makes everything that the command started end with it. The command also gets its own
/// session, so that it cannot type into the user's terminal.
pub const BUBBLEWRAP: &str = "bwrap --ro-bind / / --dev /dev --unshare-pid --proc /proc --cap-drop ALL --new-session --die-with-parent";

/// The environment variable that the user sets to `1` to turn all confinement off.
pub const NO_SANDBOX: &str = "WORK_PACKAGE_NO_SANDBOX";

/// Whether the user has turned confinement off with [`NO_SANDBOX`].
pub fn is_sandbox_off() -> bool {
    std::env::var_os(NO_SANDBOX).is_some_and(|value| value == "1")
}

/// Builds a command that has no standard input and inherits none of [`REPOSITORY_VARIABLES`].
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
    command.stdin(Stdio::null());
    command
}

/// The file that a shell would run for this name, if there is one on the PATH.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let is_executable =
        |path: &PathBuf| path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0);
    std::env::split_paths(&std::env::var_os("PATH")?).map(|dir| dir.join(name)).find(is_executable)
}

/// Waits for a thread and returns its result. If the thread panicked, the panic continues here.
pub fn join_thread<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
