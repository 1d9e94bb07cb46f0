//! Lets the crash tests stop a command just before any step that changes the disk.
//!
//! Only a debug build with the `failpoints` feature has fail points. There, `WORK_PACKAGE_FAIL=kill:N`
//! kills the process at its Nth step, and `WORK_PACKAGE_FAIL=full:N` makes that step fail as if the
//! disk were full.

use crate::Result;

/// Marks a step that changes the disk. In this build it does nothing.
#[cfg(not(all(feature = "failpoints", debug_assertions)))]
pub fn step(_name: &str) -> Result<()> {
    Ok(())
}

/// Marks a step that changes the disk, and fails here if `WORK_PACKAGE_FAIL` has this step's number.
#[cfg(all(feature = "failpoints", debug_assertions))]
pub fn step(name: &str) -> Result<()> {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use rustix::process::{Signal, getpid, kill_process};

    use crate::error::IoContext;

    static STEPS_PASSED: AtomicUsize = AtomicUsize::new(0);
    let number = STEPS_PASSED.fetch_add(1, Ordering::Relaxed) + 1;
    let setting = std::env::var("WORK_PACKAGE_FAIL").unwrap_or_default();
    let result = match setting.strip_suffix(&format!(":{number}")) {
        Some("kill") => kill_process(getpid(), Signal::KILL),
        Some("full") => Err(rustix::io::Errno::NOSPC),
        _ => Ok(()),
    };
    result.with_path(format!("fail point {name}"))
}
