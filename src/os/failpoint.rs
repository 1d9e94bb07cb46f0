//! The places at which the crash tests stop a command.

use crate::Result;

/// Marks a durable step. Outside the tests it is nothing.
#[cfg(not(all(feature = "failpoints", debug_assertions)))]
pub fn step(_name: &str) -> Result<()> {
    Ok(())
}

/// Marks a durable step. `WORK_PACKAGE_FAIL=kill:N` kills the process at its Nth step, and
/// `full:N` makes that step find the disk full.
#[cfg(all(feature = "failpoints", debug_assertions))]
pub fn step(name: &str) -> Result<()> {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use rustix::process::{Signal, getpid, kill_process};

    use crate::error::IoContext;

    static PASSED: AtomicUsize = AtomicUsize::new(0);
    let number = PASSED.fetch_add(1, Ordering::Relaxed) + 1;
    let order = std::env::var("WORK_PACKAGE_FAIL").unwrap_or_default();
    match order.strip_suffix(&format!(":{number}")) {
        Some("kill") => kill_process(getpid(), Signal::KILL),
        Some("full") => Err(rustix::io::Errno::NOSPC),
        _ => Ok(()),
    }
    .with_path(format!("fail point {name}"))
}
