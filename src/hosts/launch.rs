//! Builds the command that runs a built-in host with nobody watching.
//!
//! Whatever a host is told lasts only for that process: it goes into arguments, variables and a temporary
//! directory, and never into the user's settings.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{HOOK_COMMAND, Transcript};
use crate::{Result, error::IoContext, model::agent::HostSettings, os::disk};

/// How to run one host, and how to read what it prints.
pub(crate) trait HostRunner: Sync {
    /// The npm package that installs the host.
    fn package(&self) -> &'static str;

    /// What to do if the provider refuses the login.
    fn how_to_log_in(&self) -> &'static str;

    /// Whether the host says what a run has cost.
    fn reports_cost(&self) -> bool {
        false
    }

    /// Whether the host can be given the edit hook without our sandbox.
    fn takes_hook_unconfined(&self) -> bool {
        true
    }

    /// Adds what makes the host work on the handoff that it finds on stdin, and print JSON events.
    fn prepare(&self, request: &LaunchRequest, launch: &mut Launch) -> Result<()>;

    /// Takes note of one event from the host's stdout.
    fn read_event(&self, event: &Value, transcript: &mut Transcript);

    /// Takes note of what the host tells only when it has ended, by its exit status or in `temp_dir`.
    fn read_ending(&self, _exit: i32, _temp_dir: &Path, _transcript: &mut Transcript) {}
}

/// What a host is to be started with.
pub(crate) struct LaunchRequest<'a> {
    pub settings: &'a HostSettings,
    /// Whether our sandbox is around the host. Only then may it run any command without asking. Otherwise
    /// it may edit files, and the user's own settings decide the rest.
    pub is_confined: bool,
    /// Whether the final answer is to be a verdict.
    pub is_reviewer: bool,
    /// The id of a session to go on with.
    pub resume: Option<&'a str>,
    /// The directory that the host works in.
    pub workspace: &'a Path,
    /// The directory with the documents that the handoff names.
    pub run_dir: &'a Path,
    /// The directories outside the workspace that the agent has to write in.
    pub writable: &'a [&'a Path],
    /// An empty directory that lasts as long as the process.
    pub temp_dir: &'a Path,
    /// This program, if it is known to be `work-package`.
    pub own_program: Option<&'a Path>,
}

impl LaunchRequest<'_> {
    /// The value of a `hooks` key that runs our hook before the tools that `matcher` names.
    pub(super) fn hooks(&self, event: &str, matcher: &str) -> Value {
        json!({event: [{"matcher": matcher, "hooks": [{"type": "command", "command": self.hook_command()}]}]})
    }

    /// A host that cannot find the hook allows every edit, so the command has the program's full path.
    pub(super) fn hook_command(&self) -> String {
        match self.own_program.and_then(|path| shlex::try_quote(path.to_str()?).ok()) {
            Some(program) => format!("{program} hook"),
            None => HOOK_COMMAND.to_owned(),
        }
    }

    /// Every directory outside the workspace that the agent needs.
    pub(super) fn directories(&self) -> impl Iterator<Item = &Path> {
        let outside_run_dir = self.writable.iter().copied().filter(|dir| !dir.starts_with(self.run_dir));
        [self.run_dir].into_iter().chain(outside_run_dir)
    }

    /// Writes a file in the temporary directory, and returns its path.
    pub(super) fn write(&self, name: &str, content: impl ToString) -> Result<PathBuf> {
        let path = self.temp_dir.join(name);
        std::fs::create_dir_all(disk::parent(&path)).with_path(&path)?;
        std::fs::write(&path, content.to_string()).with_path(&path)?;
        Ok(path)
    }
}

/// A host's command, and what has to be arranged around it.
#[derive(Default)]
pub(crate) struct Launch {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub variables: Vec<(&'static str, OsString)>,
    /// A directory of ours, and the place in the host's settings where the sandbox is to show it.
    pub mount: Option<(PathBuf, &'static str)>,
    /// The project's files that the host is known to rewrite when it starts.
    pub rewrites: Vec<Rewrite>,
}

/// A file of the project's that a host rewrites. That is not the worker's edit, so it is undone.
pub(crate) struct Rewrite {
    pub path: PathBuf,
    pub original: String,
    pub rewritten: String,
}

impl Launch {
    pub fn new(request: &LaunchRequest) -> Result<Self> {
        let host = request.settings.host;
        let mut launch = Self { command: vec![host.to_string().into()], ..Self::default() };
        super::runner_of(host).prepare(request, &mut launch)?;
        Ok(launch)
    }

    pub(super) fn add<A: Into<OsString>>(&mut self, arguments: impl IntoIterator<Item = A>) {
        self.command.extend(arguments.into_iter().map(Into::into));
    }

    pub(super) fn add_option(&mut self, flag: &str, value: impl Into<OsString>) {
        self.add([flag.into(), value.into()]);
    }

    /// Adds the model and the arguments from the configuration. Every host takes `--model`.
    pub(super) fn add_users_choices(&mut self, settings: &HostSettings) {
        if let Some(model) = &settings.model {
            self.add_option("--model", model);
        }
        self.add(&settings.args);
    }

    /// Puts back each file that the host has rewritten, unless the agent has edited it too.
    pub fn undo_rewrites(&self) -> Result<()> {
        for Rewrite { path, original, rewritten } in &self.rewrites {
            if disk::read_regular(path)?.is_some_and(|now| now == rewritten.as_bytes()) {
                disk::save(path, original.as_bytes())?;
            }
        }
        Ok(())
    }
}
