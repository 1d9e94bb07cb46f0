//! Everything that differs between Linux and other Unix systems.
//!
//! `linux` and `portable` export the same items. The tests build both, so that the portable code is
//! tested on Linux too.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod portable;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(not(target_os = "linux"))]
pub use portable::*;

/// Makes all threads share one malloc arena if the address space is limited (`ulimit -v`). Call this
/// before any thread starts.
///
/// Glibc reserves 64 MB for each arena. Under a limit, an arena for each thread would leave no room
/// to read a large file.
pub fn limit_malloc_arenas() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if rustix::process::getrlimit(rustix::process::Resource::As).current.is_some() {
        // SAFETY: the call takes two integers, and only sets a limit of the allocator.
        #[expect(unsafe_code, reason = "the allocator's settings have no safe interface")]
        let _ = unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

#[cfg(test)]
mod tests {
    use std::{fs::File, os::unix::fs::MetadataExt};

    use super::*;
    use crate::os::process;

    #[test]
    fn a_new_file_is_never_older_than_the_file_clock() {
        for clock in [file_clock, portable::file_clock] {
            let before = clock();
            let stat = tempfile::tempfile().unwrap().metadata().unwrap();
            assert!(stat.ctime() * 1_000_000_000 + stat.ctime_nsec() >= before);
        }
    }

    #[test]
    #[ignore = "needs lsof"]
    fn the_working_directory_of_a_process_is_in_use() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().canonicalize().unwrap();
        let mut sleeper = process::command("sleep").arg("30").current_dir(&path).spawn().unwrap();
        let seen = [in_use(&path), portable::in_use(&path)];
        sleeper.kill().unwrap();
        sleeper.wait().unwrap();
        assert_eq!(seen, [true, true]);
        assert!(!in_use(&path));
    }

    #[test]
    #[ignore = "needs pgrep"]
    fn both_implementations_find_a_running_git() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().canonicalize().unwrap();
        let mut command = process::command("git");
        let mut git =
            command.arg("stripspace").current_dir(&path).stdin(std::process::Stdio::piped()).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(100));
        assert_eq!(find_git_processes(&[&path], &["stripspace"]), [git.id()]);
        assert!(portable::find_git_processes(&[&path], &["stripspace"]).contains(&git.id()));
        assert!(find_git_processes(&[&path], &["stash"]).is_empty());
        assert!(is_running(git.id()) && portable::is_running(git.id()));
        git.wait().unwrap();
        assert!(!is_running(git.id()) && !portable::is_running(git.id()));
    }

    #[test]
    fn both_implementations_recognise_a_signal_that_is_not_ignored() {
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
