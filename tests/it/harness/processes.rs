//! Starts, signals and waits for commands that run while the test goes on.

use std::{
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

use super::{CommandOutput, TestRepo};

/// A script that hangs for ten minutes, with a child process.
///
/// It creates `~/hanging` for [`TestRepo::wait_for_hang`], and keeps the FIFO `~/alive` open for
/// [`TestRepo::assert_hung_script_ends`].
pub const HANG: &str = "mkfifo ~/alive; exec 3<>~/alive; touch ~/hanging; sleep 600 & wait";

/// Starts a command with its stdout and stderr captured.
pub fn spawn_piped(mut command: Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Waits for a command that [`spawn_piped`] started.
pub fn wait_for_output(child: Child) -> CommandOutput {
    CommandOutput::new("the child".to_owned(), child.wait_with_output().unwrap())
}

/// Polls until `condition` is true. The time limit is long because the machine may be very busy.
#[track_caller]
pub fn wait_until(description: &str, condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(180), "timed out waiting until {description}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

impl TestRepo {
    /// Sends `child` the signal with this name, such as `INT`.
    pub fn signal(&self, child: &Child, name: &str) {
        self.sh(&format!("kill -s {name} {}", child.id()));
    }

    /// Waits until a script has reached [`HANG`].
    pub fn wait_for_hang(&self) {
        wait_until("the script hangs", || self.home.join("hanging").exists());
    }

    /// Waits until the script that ran [`HANG`] and its child have both ended.
    pub fn assert_hung_script_ends(&self) {
        // Once no process has the FIFO open, opening it for writing without blocking fails with ENXIO.
        let fifo = self.home.join("alive");
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        wait_until("the script and its child end", || {
            rustix::fs::open(&fifo, flags, Mode::empty()).err() == Some(Errno::NXIO)
        });
    }
}
