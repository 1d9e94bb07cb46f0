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
        process::{self, Group},
    },
};

/// How the user's commands are run.
#[derive(Clone)]
pub struct Shell {
    pub limit: Duration,
    /// What is added to the environment. Of two with one name, the later counts.
    pub variables: Vec<(OsString, OsString)>,
}

/// How a command went.
pub struct Ran {
    /// `None` if it passed its time limit.
    pub status: Option<ExitStatus>,
    pub elapsed: Duration,
    /// The end of its output.
    pub log: Vec<u8>,
}

impl Ran {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }
}

impl Shell {
    /// This shell with more variables.
    pub fn with(&self, variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        Self { limit: self.limit, variables: self.variables.iter().cloned().chain(variables).collect() }
    }

    /// Runs `line` with `sh -c` in `dir`. `wrapper` is the program that confines it, with its arguments, if any does.
    pub fn run(&self, wrapper: Vec<OsString>, dir: &Path, line: &str) -> Result<Ran> {
        let words: Vec<_> = wrapper.into_iter().chain(["sh", "-c", line].map(OsString::from)).collect();
        let scratch = std::env::temp_dir();
        let mut output = tempfile::tempfile().with_path(&scratch)?;
        let mut command = process::command(&words[0]);
        command.args(&words[1..]).current_dir(dir).envs(self.variables.clone());
        command
            .stdout(output.try_clone().with_path(&scratch)?)
            .stderr(output.try_clone().with_path(&scratch)?);
        let started = Instant::now();
        let status = Group::run(&mut command, self.limit)?;
        Ok(Ran { status, elapsed: started.elapsed(), log: disk::log_tail(&mut output).with_path(&scratch)? })
    }
}
