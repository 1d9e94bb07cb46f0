//! The Linux implementation, which learns about processes from `/proc`.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use rustix::{
    fs::OFlags,
    time::{ClockId, clock_gettime},
};

/// The cheapest way to open a directory that is only used to look names up.
pub const SEARCH_ONLY: OFlags = OFlags::PATH;

/// The time, in nanoseconds, on the clock that the kernel uses for files. A file that changes after
/// this call gets no earlier timestamp.
pub fn file_clock() -> i64 {
    let now = clock_gettime(ClockId::RealtimeCoarse);
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}

/// Has the kernel start writing a file to the disk, and does not wait. If many files are started
/// before any is synced, their syncs wait for the disk only once.
pub fn start_writeback(file: &File) {
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
}

/// Syncs the whole file system that contains `file`.
pub fn sync_file_system(file: &File) -> io::Result<()> {
    Ok(rustix::fs::syncfs(file)?)
}

/// Whether this process ignores the signal with this number.
pub fn ignores_signal(number: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status_field(&status, "SigIgn:").and_then(|mask| u128::from_str_radix(mask, 16).ok());
    // The mask's lowest bit is for signal 1.
    ignored.is_some_and(|mask| (mask >> (number - 1)) & 1 == 1)
}

/// The first word after `name` in the text of `/proc/PID/status`.
fn status_field<'s>(status: &'s str, name: &str) -> Option<&'s str> {
    status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next())
}

/// Whether another process has its working directory, its program or an open file in `directory`.
/// If we cannot tell, the answer is yes.
pub fn in_use(directory: &Path) -> bool {
    let Ok(entries) = fs::read_dir("/proc") else { return true };
    let Ok(own_pid) = fs::read_link("/proc/self") else { return true };
    entries.flatten().any(|entry| {
        let name = entry.file_name();
        let is_other_process = name != own_pid && name.as_encoded_bytes()[0].is_ascii_digit();
        is_other_process && process_uses(&entry.path(), directory)
    })
}

/// [`in_use`] for one process. `proc_dir` is its `/proc/PID`.
fn process_uses(proc_dir: &Path, directory: &Path) -> bool {
    let program = match fs::read_link(proc_dir.join("exe")) {
        Ok(program) => program,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return could_have_started_in(proc_dir, directory);
        }
        // The process is a kernel thread, or has ended.
        Err(_) => return false,
    };
    let points_inside = |link: &Path| fs::read_link(link).is_ok_and(|target| target.starts_with(directory));
    if program.starts_with(directory) || points_inside(&proc_dir.join("cwd")) {
        return true;
    }
    let Ok(descriptors) = fs::read_dir(proc_dir.join("fd")) else { return false };
    descriptors.flatten().any(|descriptor| points_inside(&descriptor.path()))
}

/// Guesses for a process that we may not inspect. It could have been started in `directory` if our
/// user could have started it, and if it is younger than the directory.
fn could_have_started_in(proc_dir: &Path, directory: &Path) -> bool {
    let Ok(status) = fs::read_to_string(proc_dir.join("status")) else { return proc_dir.exists() };
    let user = rustix::process::getuid();
    // Kernel threads and zombies have no memory, and can write nothing.
    if status_field(&status, "VmSize:").is_none() {
        return false;
    }
    // Root may have started a process as any user.
    let could_be_ours = user.is_root() || status_field(&status, "Uid:") == Some(&user.as_raw().to_string());
    could_be_ours && is_younger_than(proc_dir, directory).unwrap_or(true)
}

/// Whether a process started after `directory` was created, to the second. `None` if either time is unknown.
fn is_younger_than(proc_dir: &Path, directory: &Path) -> Option<bool> {
    let stat = fs::read_to_string(proc_dir.join("stat")).ok()?;
    // The 2nd field is the program's name in parentheses, and may contain spaces. The 22nd is the
    // time at which the process started, in hundredths of a second since boot.
    let (_, from_third_field) = stat.rsplit_once(") ")?;
    let started: i64 = from_third_field.split(' ').nth(19)?.parse().ok()?;
    let process_age = clock_gettime(ClockId::Boottime).tv_sec - started / 100;
    let created = directory.metadata().ok()?.created().ok()?;
    let directory_age = created.elapsed().ok()?.as_secs() as i64;
    Some(process_age <= directory_age + 1)
}

/// The ids of the git processes that are running one of `subcommands` in one of `checkouts`.
pub fn find_git_processes(checkouts: &[&Path], subcommands: &[&str]) -> Vec<u32> {
    let Ok(entries) = fs::read_dir("/proc") else { return Vec::new() };
    let mut pids = Vec::new();
    for entry in entries.flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let proc_dir = entry.path();
        let Ok(working_dir) = fs::read_link(proc_dir.join("cwd")) else { continue };
        if checkouts.contains(&working_dir.as_path()) && is_git_running(&proc_dir, subcommands) {
            pids.push(pid);
        }
    }
    pids
}

/// Whether a process is git, with one of `subcommands` among its arguments.
fn is_git_running(proc_dir: &Path, subcommands: &[&str]) -> bool {
    let Ok(command_line) = fs::read(proc_dir.join("cmdline")) else { return false };
    let command_line = String::from_utf8_lossy(&command_line);
    let mut words = command_line.split('\0');
    let is_git = words.next().is_some_and(|program| Path::new(program).ends_with("git"));
    is_git && words.any(|word| subcommands.contains(&word))
}

/// Whether a process from [`find_git_processes`] is still running.
pub fn is_running(pid: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/cwd")).is_ok()
}
