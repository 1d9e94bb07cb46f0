//! All that is specific to Linux, with the portable Unix way beside it.

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(not(target_os = "linux"))]
pub use portable::*;

/// Has all threads share one malloc arena if the address space is capped (`ulimit -v`). Call it before any thread starts.
///
/// Glibc reserves 64 MB for each arena. Under a cap, one for each thread leaves no room for a large file.
pub fn limit_malloc_arenas() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if rustix::process::getrlimit(rustix::process::Resource::As).current.is_some() {
        // SAFETY: the call takes two integers, and only sets a limit of the allocator.
        #[expect(unsafe_code, reason = "the allocator's settings have no safe interface")]
        let _ = unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{fs, fs::File, io, path::Path};

    use rustix::{
        fs::OFlags,
        time::{ClockId, clock_gettime},
    };

    /// The cheapest way to open a directory in which names are only to be looked up.
    pub const SEARCH_ONLY: OFlags = OFlags::PATH;

    /// A time, in nanoseconds, that no file changed from now on will be stamped before.
    pub fn file_clock() -> i64 {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        now.tv_sec * 1_000_000_000 + now.tv_nsec
    }

    /// Starts writing a file out, so that syncing many waits for the disk once.
    pub fn start_writeback(file: &File) {
        let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
    }

    /// Whether this process ignores the signal with this number.
    pub fn ignores_signal(number: i32) -> bool {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = status
            .lines()
            .find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        mask.is_some_and(|mask| mask >> (number - 1) & 1 == 1)
    }

    /// Syncs the whole file system that holds `file`.
    pub fn sync_file_system(file: &File) -> io::Result<()> {
        Ok(rustix::fs::syncfs(file)?)
    }

    /// Whether another process stands in `directory`, or has something in it open.
    pub fn in_use(directory: &Path) -> bool {
        let (Ok(processes), Ok(own)) = (fs::read_dir("/proc"), fs::read_link("/proc/self")) else {
            return true;
        };
        let inside = |link: &Path| fs::read_link(link).is_ok_and(|target| target.starts_with(directory));
        let is_other = |name: &std::ffi::OsStr| name != own && name.as_encoded_bytes()[0].is_ascii_digit();
        processes.flatten().filter(|entry| is_other(&entry.file_name())).any(|process| {
            let process = process.path();
            let program = match fs::read_link(process.join("exe")) {
                Ok(program) => program,
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    return may_be_inside(&process, directory);
                }
                // It is a kernel thread, or it has ended.
                Err(_) => return false,
            };
            program.starts_with(directory)
                || inside(&process.join("cwd"))
                || fs::read_dir(process.join("fd"))
                    .into_iter()
                    .flatten()
                    .flatten()
                    .any(|fd| inside(&fd.path()))
        })
    }

    /// The gits that run one of `commands` in one of `checkouts`.
    pub fn gits_in(checkouts: &[&Path], commands: &[&str]) -> Vec<u32> {
        let matching = |process: fs::DirEntry| {
            let pid = process.file_name().to_str()?.parse().ok()?;
            let dir = fs::read_link(process.path().join("cwd")).ok()?;
            checkouts.iter().find(|checkout| dir == **checkout)?;
            let line = fs::read(process.path().join("cmdline")).ok()?;
            let line = String::from_utf8_lossy(&line);
            let mut words = line.split('\0');
            (Path::new(words.next()?).ends_with("git") && words.any(|word| commands.contains(&word)))
                .then_some(pid)
        };
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(matching).collect()
    }

    /// Whether a process from [`gits_in`] has yet to end.
    pub fn is_running(pid: u32) -> bool {
        fs::read_link(format!("/proc/{pid}/cwd")).is_ok()
    }

    /// Whether a process that refuses to be inspected could have been started in `directory`. It could
    /// if it is younger than that, and is ours. Root may have started a process of any user.
    fn may_be_inside(process: &Path, directory: &Path) -> bool {
        let Ok(status) = fs::read_to_string(process.join("status")) else { return process.exists() };
        let field =
            |name: &str| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
        let user = rustix::process::getuid();
        // Kernel threads and zombies have no memory, and can write nothing.
        if field("VmSize:").is_none()
            || !(user.is_root() || field("Uid:") == Some(&user.as_raw().to_string()))
        {
            return false;
        }
        let is_younger = || {
            let stat = fs::read_to_string(process.join("stat")).ok()?;
            // The 22nd field is its start, in hundredths of a second since the machine's.
            let started: i64 = stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
            let age = clock_gettime(ClockId::Boottime).tv_sec - started / 100;
            Some(age <= directory.metadata().ok()?.created().ok()?.elapsed().ok()?.as_secs() as i64 + 1)
        };
        is_younger().unwrap_or(true)
    }
}

#[cfg(any(test, not(target_os = "linux")))]
mod portable {
    use std::{fs::File, io, path::Path};

    /// The cheapest way to open a directory in which names are only to be looked up.
    pub const SEARCH_ONLY: rustix::fs::OFlags = rustix::fs::OFlags::RDONLY;

    /// A time, in nanoseconds, that no file changed from now on will be stamped before.
    pub fn file_clock() -> i64 {
        // Kernels stamp files from a clock that ticks at least a hundred times a second.
        jiff::Timestamp::now().as_nanosecond() as i64 - 25_000_000
    }

    /// Starts writing a file out, where the system can.
    pub fn start_writeback(_file: &File) {}

    /// Whether this process ignores the signal with this number. A shell inherits that, and survives it.
    pub fn ignores_signal(number: i32) -> bool {
        let trial = crate::os::process::command("sh").args(["-c", &format!("kill -{number} $$")]).status();
        trial.is_ok_and(|status| status.success())
    }

    /// The gits that run one of `commands`. Where they run cannot be told here.
    pub fn gits_in(_checkouts: &[&Path], commands: &[&str]) -> Vec<u32> {
        let pattern = format!("(^|/)git .*({})", commands.join("|"));
        let listing =
            crate::os::process::command("pgrep").args(["-f", &pattern]).output().map(|said| said.stdout);
        String::from_utf8_lossy(&listing.unwrap_or_default())
            .lines()
            .filter_map(|pid| pid.parse().ok())
            .collect()
    }

    /// Whether a process from [`gits_in`] has yet to end.
    pub fn is_running(pid: u32) -> bool {
        rustix::process::Pid::from_raw(pid as i32)
            .is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok())
    }

    /// Syncs the whole file system that holds `file`.
    pub fn sync_file_system(file: &File) -> io::Result<()> {
        rustix::fs::sync();
        file.sync_all()
    }

    /// Whether another process stands in `directory`, or has something in it open.
    pub fn in_use(directory: &Path) -> bool {
        let Ok(listing) = crate::os::process::command("lsof").args(["-w", "-Fn"]).output() else {
            return true;
        };
        let listing = String::from_utf8_lossy(&listing.stdout);
        listing
            .lines()
            .filter_map(|line| line.strip_prefix('n'))
            .any(|name| Path::new(name).starts_with(directory))
    }
}

#[cfg(test)]
mod tests {
    use std::{fs::File, os::unix::fs::MetadataExt};

    use super::*;

    #[test]
    fn no_new_file_is_stamped_before_the_clock() {
        for clock in [file_clock, portable::file_clock] {
            let before = clock();
            let stat = tempfile::tempfile().unwrap().metadata().unwrap();
            assert!(stat.ctime() * 1_000_000_000 + stat.ctime_nsec() >= before);
        }
    }

    #[test]
    #[ignore = "needs lsof"]
    fn a_directory_that_a_process_stands_in_is_in_use() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().canonicalize().unwrap();
        let mut sleeper = crate::os::process::command("sleep").arg("30").current_dir(&path).spawn().unwrap();
        let seen = [in_use(&path), portable::in_use(&path)];
        sleeper.kill().and_then(|()| sleeper.wait()).unwrap();
        assert_eq!(seen, [true, true]);
        assert!(!in_use(&path));
    }

    #[test]
    #[ignore = "needs pgrep"]
    fn both_ways_find_a_running_git() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().canonicalize().unwrap();
        let mut command = crate::os::process::command("git");
        let mut git =
            command.arg("stripspace").current_dir(&path).stdin(std::process::Stdio::piped()).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(100));
        assert_eq!(gits_in(&[&path], &["stripspace"]), [git.id()]);
        assert!(portable::gits_in(&[&path], &["stripspace"]).contains(&git.id()));
        assert!(
            gits_in(&[&path], &["stash"]).is_empty()
                && is_running(git.id())
                && portable::is_running(git.id())
        );
        git.wait().unwrap();
        assert!(!is_running(git.id()) && !portable::is_running(git.id()));
    }

    #[test]
    fn both_ways_tell_a_signal_that_is_not_ignored() {
        let number = signal_hook::consts::SIGUSR1;
        assert_eq!([ignores_signal(number), portable::ignores_signal(number)], [false, false]);
    }

    #[test]
    fn the_portable_sync_succeeds() {
        let file = File::from(
            rustix::fs::open(std::env::temp_dir(), portable::SEARCH_ONLY, rustix::fs::Mode::empty()).unwrap(),
        );
        portable::start_writeback(&file);
        assert!(portable::sync_file_system(&file).is_ok());
    }
}
