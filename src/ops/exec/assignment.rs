//! Runs an agent with nobody watching: it gets its handoff on stdin, and its output goes to a log.

use std::{
    ffi::OsString,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
    time::Duration,
};

use super::{
    host_process::{HostProcess, HostSurroundings},
    supervise::{AgentExit, Streams},
};
use crate::{
    Result,
    error::IoContext,
    formats::secret,
    model::{
        agent::{AgentDefinition, AgentFault, FaultKind},
        policy::Span,
        text::{one_line, shortened},
        usage::Usage,
    },
    os::disk,
    workflow::agents::Agent,
};

/// A command exits with this to say "try later". It is `EX_TEMPFAIL` in sysexits.h.
const EXIT_TRY_LATER: i32 = 75;
/// How much of the end of a command's output is searched for its last line.
const TAIL_BYTES: u64 = 4 << 10;
const LONGEST_LINE: usize = 300;

/// What `drive` or `exec --agent` asks of an agent.
#[derive(Clone, Copy)]
pub(crate) struct Assignment<'a> {
    pub agent: &'a Agent,
    /// Text to put after the handoff.
    pub postscript: &'a str,
    pub time_limit: Option<Span>,
    /// How long a built-in host may be silent.
    pub stall_limit: Span,
    /// How long a built-in host may retry through an outage by itself.
    pub retry_limit: Span,
    pub observe: &'a dyn Fn(Activity),
}

/// What can be seen of an agent while it runs.
pub(crate) enum Activity {
    /// Its model has answered for the first time.
    ReachedModel,
    /// It has used this tool, or if it is a plain command, has printed this line.
    Action(String),
    /// Its host has met this outage, and has begun to retry by itself.
    Retrying(AgentFault),
}

/// What is known about an agent that has ended, beyond its exit status.
#[derive(Default)]
pub(super) struct Ending {
    pub usage: Usage,
    pub fault: Option<AgentFault>,
    pub refused_by_host: Vec<String>,
    /// A built-in host's final answer.
    pub answer: Option<String>,
    /// Whether the host could not go on with the worker's earlier session. The next run starts a new one.
    pub resume_failed: bool,
    /// For how long before its end the host had been retrying through an outage.
    pub time_retrying: Duration,
}

/// An assignment that is being carried out.
pub(super) struct UnattendedAgent<'a> {
    assignment: Assignment<'a>,
    handoff: String,
    log: File,
    /// `None` for a plain command.
    pub host: Option<HostProcess>,
    /// The size of a plain command's log when we last looked.
    log_size: u64,
}

impl<'a> UnattendedAgent<'a> {
    pub fn new(
        assignment: Assignment<'a>,
        handoff: String,
        log_path: &Path,
        surroundings: &HostSurroundings,
    ) -> Result<Self> {
        let host = match &assignment.agent.definition {
            AgentDefinition::Host(settings) => Some(HostProcess::prepare(settings, surroundings)?),
            AgentDefinition::Command(_) => None,
        };
        fs::create_dir_all(disk::parent(log_path)).with_path(log_path)?;
        let log =
            File::options().read(true).append(true).create_new(true).open(log_path).with_path(log_path)?;
        Ok(Self { assignment, handoff, log, host, log_size: 0 })
    }

    /// The program and its arguments.
    pub fn command(&self) -> Vec<OsString> {
        match (&self.assignment.agent.definition, &self.host) {
            (AgentDefinition::Command(line), _) => ["sh", "-c", line].map(OsString::from).into(),
            (_, host) => host.iter().flat_map(|host| host.launch.command.clone()).collect(),
        }
    }

    pub fn streams(&self) -> Result<Streams> {
        // The input is a file, because writing to a pipe could block for good if the agent never reads it.
        let input = disk::unnamed_file(format!("{}{}", self.handoff, self.assignment.postscript).as_bytes())?;

        let [stdout, stderr] = self.host.as_ref().map_or([&self.log, &self.log], HostProcess::output_files);
        let share = |file: &File| file.try_clone().with_path("the log");
        Ok(Streams { input, stdout: share(stdout)?, stderr: share(stderr)? })
    }

    /// Looks at the agent's new output. Returns the fault for which the agent must be ended, if there is one.
    pub fn watch(&mut self, elapsed: Duration) -> Option<AgentFault> {
        let Assignment { time_limit, stall_limit, retry_limit, observe, .. } = self.assignment;
        match &mut self.host {
            Some(host) => host.read_output(&mut self.log, observe),
            None => self.show_last_line(),
        }
        if let Some(limit) = time_limit.filter(|limit| elapsed > limit.0) {
            return Some(AgentFault { kind: FaultKind::TimedOut, message: limit.to_string() });
        }
        let host = self.host.as_ref()?;
        let has_stalled = host.silence() > stall_limit.0 || host.time_retrying() > Some(retry_limit.0);
        has_stalled.then(|| AgentFault { kind: FaultKind::Stalled, message: stall_limit.to_string() })
    }

    pub fn finish(mut self, exit: &AgentExit) -> Result<Ending> {
        if let Some(host) = self.host {
            return host.finish(exit, &mut self.log, self.assignment.observe);
        }
        let fault = if exit.status == EXIT_TRY_LATER {
            let last_words =
                self.last_line().map(|line| format!(", after printing \"{line}\"")).unwrap_or_default();
            Some(AgentFault {
                kind: FaultKind::Outage,
                message: format!("it exited {EXIT_TRY_LATER}{last_words}"),
            })
        } else {
            exit.ended_for.clone()
        };
        Ok(Ending { fault, ..Ending::default() })
    }

    fn show_last_line(&mut self) {
        let size = self.log.metadata().map_or(0, |log| log.len());
        if std::mem::replace(&mut self.log_size, size) != size
            && let Some(line) = self.last_line()
        {
            (self.assignment.observe)(Activity::Action(line));
        }
    }

    fn last_line(&self) -> Option<String> {
        let size = self.log.metadata().ok()?.len();
        let mut tail = vec![0; size.min(TAIL_BYTES) as usize];
        self.log.read_exact_at(&mut tail, size.saturating_sub(TAIL_BYTES)).ok()?;
        let tail =
            secret::redact(&String::from_utf8_lossy(&anstream::adapter::strip_bytes(&tail).into_vec()));
        let line = tail.lines().map(one_line).rfind(|line| !line.is_empty())?;
        Some(shortened(&line, LONGEST_LINE))
    }
}
