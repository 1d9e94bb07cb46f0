//! The implementation for systems without `/proc`, such as macOS. It asks `sh`, `pgrep` and `lsof`.

use std::{fs::File, io, path::Path};

use rustix::{
    fs::OFlags,
    process::{Pid, test_kill_process},
};

use crate::os::process::command;

/// The cheapest way to open a directory that is only used to look names up.
pub const SEARCH_ONLY: OFlags = OFlags::RDONLY;

/// A time, in nanoseconds, such that a file that changes after this call gets no earlier timestamp.
pub fn file_clock() -> i64 {
    // Kernels take file times from a coarse clock, which ticks at least a hundred times a second.
    const MARGIN_NANOSECONDS: i64 = 25_000_000;
    jiff::Timestamp::now().as_nanosecond() as i64 - MARGIN_NANOSECONDS
}

/// Does nothing: there is no portable way to start writing a file to the disk without waiting.
pub fn start_writeback(_file: &File) {}

/// Syncs the whole file system that contains `file`, by syncing all of them.
pub fn sync_file_system(file: &File) -> io::Result<()> {
    rustix::fs::sync();
    file.sync_all()
}

/// Whether this process ignores the signal with this number.
pub fn ignores_signal(number: i32) -> bool {
    // A child inherits ignored signals, so see whether a shell survives sending itself this one.
    let status = command("sh").args(["-c", &format!("kill -{number} $$")]).status();
    status.is_ok_and(|status| status.success())
}

/// Whether another process has its working directory or an open file in `directory`. If we cannot
/// tell, the answer is yes.
pub fn in_use(directory: &Path) -> bool {
    let Ok(output) = command("lsof").args(["-w", "-Fn"]).output() else { return true };
    let listing = String::from_utf8_lossy(&output.stdout);
    let mut open_paths = listing.lines().filter_map(|line| line.strip_prefix('n'));
    open_paths.any(|path| Path::new(path).starts_with(directory))
}

/// The ids of the git processes that are running one of `subcommands`. `pgrep` cannot tell where a
/// process runs, so this includes those in other checkouts.
pub fn find_git_processes(_checkouts: &[&Path], subcommands: &[&str]) -> Vec<u32> {
    let pattern = format!("(^|/)git .*({})", subcommands.join("|"));
    let Ok(output) = command("pgrep").args(["-f", &pattern]).output() else { return Vec::new() };
    String::from_utf8_lossy(&output.stdout).lines().filter_map(|pid| pid.parse().ok()).collect()
}

/// Whether a process from [`find_git_processes`] is still running.
pub fn is_running(pid: u32) -> bool {
    Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid).is_ok())
}
