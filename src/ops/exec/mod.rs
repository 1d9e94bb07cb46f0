//! `exec`: runs an agent in a goal's workspace, confined, and then collects its report or verdict.

mod collect;
pub(crate) mod outbox;
mod session;
pub(crate) mod supervise;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde::Serialize;

use super::{ConfinementMode, Context, Operation, Who};
use crate::{
    Code, Error, Result,
    model::{
        event::AgentRole,
        ids::{GoalId, Invocation},
    },
    os::lock::Lock,
    workflow::{confinement, who},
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
    pub confine: ConfinementFlags,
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
pub struct ConfinementFlags {
    /// Do not confine: commands can write wherever you can, and see your credentials
    #[arg(long)]
    pub no_sandbox: bool,
    /// One more directory outside the repository that commands may write; may be repeated
    #[arg(long, value_name = "DIR")]
    pub writable: Vec<PathBuf>,
}

/// How an agent ended, and what became of its report or verdict.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Executed {
    /// The goal that the agent worked on or reviewed.
    pub goal_id: GoalId,
    /// The id under which the journal records this execution.
    pub invocation: Invocation,
    /// The command's exit status, as a shell reports it. After a timeout it is 124.
    pub exit: i32,
    /// Whether the command was stopped because it reached its time limit.
    pub timed_out: bool,
    /// Whether the agent wrote a report or verdict that was accepted into the package.
    pub taken_in: bool,
    /// Why the agent's report or verdict was refused, if it was.
    pub refusal: Option<Error>,
    /// The log of the command's output. Only an agent that `drive` runs has one.
    pub log_path: Option<PathBuf>,
}

impl Operation for Exec {
    type Outcome = Executed;

    fn run(self, context: &Context) -> Result<Executed> {
        if self.command.is_empty() {
            return Err(Error::usage("no command is named", "Put it after `--`."));
        }
        who::require_unconfined(context)?;
        let confining = self.confine.sandbox(context)?;
        let session = Session::open(context, &self.who, self.role, self.invocation)?;
        session.run(&self.command, confining.sandbox(), None, &self.signals)
    }
}

impl ConfinementFlags {
    /// Builds the sandbox that these flags ask for. Refuses if this machine cannot provide one.
    pub(crate) fn sandbox(&self, context: &Context) -> Result<ConfinementMode> {
        if self.no_sandbox || matches!(context.options.sandbox, ConfinementMode::Never) {
            return Ok(ConfinementMode::Never);
        }
        let writable: Vec<_> = self.writable.iter().map(|dir| context.dir.join(dir)).collect();
        if let Some(missing) = writable.iter().find(|dir| !dir.is_dir()) {
            let message = format!("--writable {}: there is no such directory", missing.display());
            return Err(Error::usage(message, "Make it first."));
        }
        crate::sandbox::require_bubblewrap()?;
        Ok(ConfinementMode::Always(confinement::new_sandbox(context, writable)?))
    }
}

/// Takes a lock that keeps a second worker, reviewer or `drive` from running. If another one holds the
/// lock, this refuses with `busy_message`.
///
/// It retries for a moment first. A child that another thread has just forked inherits our open locks, so
/// it can hold a lock that we have already released until it has loaded its program.
pub(crate) fn try_exclusive(path: &Path, busy_message: String) -> Result<Lock> {
    const RETRY_FOR: Duration = Duration::from_secs(2);
    let started = Instant::now();
    loop {
        if let Some(lock) = Lock::try_acquire(path)? {
            return Ok(lock);
        }
        if started.elapsed() >= RETRY_FOR {
            return Err(Error::new(Code::AlreadyClaimed, busy_message, "Wait for it to end, or stop it."));
        }
        std::thread::sleep(supervise::POLL_INTERVAL);
    }
}
