//! `exec`: runs an agent in a goal's workspace, confined, and takes in what it wrote.

pub(crate) mod outbox;
mod session;
pub(crate) mod supervise;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde::Serialize;

use super::{Confining, Context, Operation, Who};
use crate::{
    Code, Error, Result,
    model::{
        event::AgentRole,
        ids::{GoalId, Invocation},
    },
    os::lock::Lock,
    workflow::confinement,
};

pub(crate) use self::session::{Assignment, Session, new_invocation};
pub use self::supervise::Signals;

/// Run a command in a goal's worktree, where it can write only what its role needs
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Exec {
    /// The part that the command plays
    #[arg(long, default_value = "worker")]
    pub role: AgentRole,
    /// The host's id for this agent run [default: a new one]
    #[arg(long, value_name = "SOURCE:ID")]
    pub invocation: Option<Invocation>,
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
    /// How it is confined.
    #[command(flatten)]
    pub confine: Confine,
    /// The goal, and the agent's name.
    #[command(flatten)]
    pub who: Who,
    /// The signals to pass on.
    #[arg(skip)]
    pub signals: Signals,
}

/// How agents are confined.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Confinement")]
pub struct Confine {
    /// Do not confine: commands can write wherever you can, and see your credentials
    #[arg(long)]
    pub no_sandbox: bool,
    /// One more directory outside the repository that commands may write; may be repeated
    #[arg(long, value_name = "DIR")]
    pub writable: Vec<PathBuf>,
}

/// How an agent's run went.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Executed {
    /// The goal.
    pub goal_id: GoalId,
    /// The id on its receipt.
    pub invocation: Invocation,
    /// The command's status, as a shell reports it.
    pub exit: i32,
    /// Whether it was ended at its time limit.
    pub timed_out: bool,
    /// Whether its report or verdict was taken in.
    pub taken_in: bool,
    /// Why what it wrote was not.
    pub refusal: Option<Error>,
    /// Its output, if that was kept.
    pub log_path: Option<PathBuf>,
}

impl Operation for Exec {
    type Outcome = Executed;

    fn run(self, context: &Context) -> Result<Executed> {
        if self.command.is_empty() {
            return Err(Error::usage("no command is named", "Put it after `--`."));
        }
        self.who.author(context)?;
        let sandbox = self.confine.sandbox(context)?;
        let session = Session::open(context, &self.who, self.role, self.invocation)?;
        session.run(&self.command, sandbox.sandbox(), None, &self.signals)
    }
}

impl Confine {
    /// The sandbox that is asked for, or the refusal if it is not to be had.
    pub(crate) fn sandbox(&self, context: &Context) -> Result<Confining> {
        if self.no_sandbox || matches!(context.options.sandbox, Confining::Never) {
            return Ok(Confining::Never);
        }
        let more: Vec<_> = self.writable.iter().map(|dir| context.dir.join(dir)).collect();
        if let Some(missing) = more.iter().find(|dir| !dir.is_dir()) {
            let cause = format!("--writable {}: there is no such directory", missing.display());
            return Err(Error::usage(cause, "Make it first."));
        }
        crate::sandbox::require_bubblewrap()?;
        confinement::new_sandbox(context, more).map(Confining::Always)
    }
}

/// Takes the lock that lets one of a kind run at a time, or refuses with `busy`.
pub(crate) fn try_exclusive(path: &Path, busy: String) -> Result<Lock> {
    // A child that another thread is just starting holds our last lock until its program is loaded.
    const PATIENCE: Duration = Duration::from_secs(2);
    let started = Instant::now();
    loop {
        match Lock::try_acquire(path)? {
            Some(lock) => return Ok(lock),
            None if started.elapsed() < PATIENCE => std::thread::sleep(supervise::POLL_INTERVAL),
            None => return Err(Error::new(Code::AlreadyClaimed, busy, "Wait for it to end, or stop it.")),
        }
    }
}
