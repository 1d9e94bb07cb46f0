//! `exec`: runs an agent in a goal's workspace, confined, and then collects its report or verdict.

mod assignment;
mod collect;
mod host_process;
mod outbox;
mod session;
pub(crate) mod supervise;
mod temp_files;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde::Serialize;

use super::{ConfinementMode, Context, Operation, Sandbox, Who};
use crate::{
    Code, Error, Result,
    model::{
        agent::AgentRun,
        event::AgentRole,
        ids::{AgentName, Digest, GoalId, Invocation},
        policy::Span,
    },
    os::lock::Lock,
    workflow::{agents::Agent, confinement, who},
};

pub(crate) use self::assignment::{Activity, Assignment};
use self::session::{Job, Session};
pub use self::supervise::Signals;

/// How long a built-in host may be silent, unless `--stall` says otherwise.
pub(crate) const DEFAULT_STALL: Span = Span(Duration::from_secs(10 * 60));

/// Run an agent or a command in a goal's worktree, where it can write only what its role needs
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Exec {
    /// The part that the command plays
    #[arg(long, default_value = "worker")]
    pub role: AgentRole,
    /// The host's id for this agent run [default: a new one]
    #[arg(long, value_name = "SOURCE:ID")]
    pub invocation: Option<Invocation>,
    /// Give the handoff to this agent: claude, codex, gemini, opencode, copilot, or a name from `agents`
    #[arg(long, value_name = "NAME", conflicts_with = "command")]
    pub agent: Option<AgentName>,
    /// With --agent, end a built-in host that has been silent for this long [default: 10m]
    #[arg(long, value_name = "TIME", conflicts_with = "command")]
    pub stall: Option<Span>,
    /// The program and its arguments
    #[arg(value_name = "CMD", required_unless_present = "agent", trailing_var_arg = true)]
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
    /// What the journal records. After a timeout or a stall, its exit status is 124.
    #[serde(flatten)]
    pub receipt: AgentRun,
    /// A built-in host's final answer.
    pub answer: Option<String>,
    /// Whether the agent wrote a report or verdict that was accepted into the package.
    pub taken_in: bool,
    /// Why the agent's report or verdict was refused, if it was.
    pub refusal: Option<Error>,
    /// The log of the command's output. A command that shares our streams has none.
    pub log_path: Option<PathBuf>,
    #[serde(skip)]
    resume_failed: bool,
    /// For how long before its end a built-in host had been retrying through an outage.
    #[serde(skip)]
    pub(crate) time_retrying: std::time::Duration,
}

impl Operation for Exec {
    type Outcome = Executed;

    fn run(self, context: &Context) -> Result<Executed> {
        if self.command.is_empty() == self.agent.is_none() {
            return Err(Error::usage(
                "name either an agent or a command",
                "Pass --agent NAME, or put the command after `--`.",
            ));
        }
        who::require_unconfined(context)?;
        let confining = self.confine.sandbox(context)?;
        let sandbox = confining.sandbox();
        let new_id = || self.invocation.clone().unwrap_or_else(|| new_invocation("exec"));
        let Some(name) = &self.agent else {
            let session = Session::open(context, &self.who, self.role, new_id())?;
            return session.run(Job::Command(&self.command), sandbox, &self.signals);
        };

        let agent = &Agent::named(context, name, sandbox.is_some())?;
        let observe = &|activity| match activity {
            Activity::Action(action) => context.progress().phase(&format!("{agent}: {action}")),
            Activity::Retrying(fault) => {
                context.progress().warn(&format!("{agent} {fault}; it keeps trying"))
            }
            Activity::ReachedModel => {}
        };
        let stall_limit = self.stall.unwrap_or(DEFAULT_STALL);
        let assignment = Assignment {
            agent,
            postscript: "",
            time_limit: None,
            stall_limit,
            retry_limit: stall_limit,
            observe,
        };
        let executed =
            run_assignment(context, &self.who, self.role, &new_id, assignment, sandbox, &self.signals)?;
        match &executed.receipt.fault {
            Some(fault) if fault.kind.lies_with_provider() => {
                Err(agent.unavailable(fault).with_outcome(executed.clone()))
            }
            _ => Ok(executed),
        }
    }
}

/// Runs an agent with nobody watching. If a worker's session cannot be resumed, it starts afresh.
pub(crate) fn run_assignment(
    context: &Context,
    who: &Who,
    role: AgentRole,
    new_id: &dyn Fn() -> Invocation,
    assignment: Assignment,
    sandbox: Option<&Sandbox>,
    signals: &Signals,
) -> Result<Executed> {
    let run =
        || Session::open(context, who, role, new_id())?.run(Job::Assignment(assignment), sandbox, signals);
    let executed = run()?;
    if !executed.resume_failed {
        return Ok(executed);
    }
    context.progress().warn(&format!("{} could not resume its session, and starts afresh", assignment.agent));
    run()
}

/// Makes a unique id for one execution of an agent. `source` names the command that starts the agent.
pub(crate) fn new_invocation(source: &str) -> Invocation {
    let unique =
        format!("{} {} {:?}", jiff::Timestamp::now(), std::process::id(), std::thread::current().id());
    format!("{source}:{}", &Digest::of(unique).as_str()[..16]).parse().expect("both parts are plain words")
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
