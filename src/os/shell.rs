//! Runs the user's `setup` and verification commands.

use std::{
    ffi::OsString,
    path::Path,
    process::ExitStatus,
    time::{Duration, Instant},
};

use crate::{
    Result,
    error::IoContext,
    os::{
        disk,
        process::{self, ProcessGroup},
    },
};

/// The time limit and the environment that the user's commands run with.
#[derive(Clone)]
pub struct Shell {
    /// How long one command may run before it is killed.
    pub timeout: Duration,
    /// Variables to add to the environment. If a name appears twice, the later value wins.
    pub variables: Vec<(OsString, OsString)>,
}

/// The outcome of one command.
pub struct CommandOutcome {
    /// `None` if the command timed out.
    pub status: Option<ExitStatus>,
    pub elapsed: Duration,
    /// The last part of what the command wrote to stdout and stderr.
    pub log: Vec<u8>,
}

impl CommandOutcome {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }
}

impl Shell {
    /// Returns a copy of this shell that also sets `variables`.
    pub fn with_variables(&self, variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let mut shell = self.clone();
        shell.variables.extend(variables);
        shell
    }

    /// Runs `command_line` with `sh -c` in `dir`.
    ///
    /// `wrapper` goes in front of `sh`. It is either empty, or a confining program and its arguments.
    pub fn run(&self, wrapper: Vec<OsString>, dir: &Path, command_line: &str) -> Result<CommandOutcome> {
        let mut argv = wrapper;
        argv.extend(["sh", "-c", command_line].map(OsString::from));

        // The log file has no name, so errors name the directory that it is in.
        let temp_dir = std::env::temp_dir();
        let mut log_file = disk::unnamed_file(b"")?;
        let mut command = process::command(&argv[0]);
        command.args(&argv[1..]).current_dir(dir).envs(self.variables.clone());
        command.stdout(log_file.try_clone().with_path(&temp_dir)?);
        command.stderr(log_file.try_clone().with_path(&temp_dir)?);

        let started = Instant::now();
        let status = ProcessGroup::run(&mut command, self.timeout)?;
        let elapsed = started.elapsed();
        let log = disk::log_tail(&mut log_file).with_path(&temp_dir)?;
        Ok(CommandOutcome { status, elapsed, log })
    }
}
