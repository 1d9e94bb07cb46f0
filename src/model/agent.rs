//! Agents: what a name such as `claude` stands for, and the receipt for each time that one runs.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    event::AgentRole,
    ids::{AgentName, Invocation},
    usage::Usage,
};

/// An agent host that `exec` and `drive` know how to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BuiltInHost {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// Gemini CLI.
    Gemini,
    /// OpenCode.
    OpenCode,
    /// Copilot CLI.
    Copilot,
}

impl BuiltInHost {
    /// Every host.
    pub const ALL: [Self; 5] = [Self::Claude, Self::Codex, Self::Gemini, Self::OpenCode, Self::Copilot];
}

/// The host's name as an agent, which is also the name of its program.
impl fmt::Display for BuiltInHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What an agent's name stands for.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "AgentKeys")]
#[schemars(with = "AgentKeys")]
pub enum AgentDefinition {
    /// A built-in host.
    Host(HostSettings),
    /// A shell command, which gets the handoff on stdin.
    Command(String),
}

/// A built-in host, with the user's choices for it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct HostSettings {
    /// The host.
    pub host: BuiltInHost,
    /// The model, if not the host's own default.
    pub model: Option<String>,
    /// More arguments for the host's command line.
    pub args: Vec<String>,
}

impl From<BuiltInHost> for HostSettings {
    fn from(host: BuiltInHost) -> Self {
        Self { host, model: None, args: Vec::new() }
    }
}

/// An agent: either `host`, perhaps with `model` and `args`, or `command`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `host` or `command`")]
struct AgentKeys {
    /// The built-in host to run.
    host: Option<BuiltInHost>,
    /// The model, in the host's own spelling.
    model: Option<String>,
    /// More arguments for the host, one in each string. With `--no-sandbox` they must be approved with `init --trust`.
    #[serde(default)]
    args: Vec<String>,
    /// A shell command that gets the handoff on stdin. It must be approved with `init --trust`.
    command: Option<String>,
}

impl TryFrom<AgentKeys> for AgentDefinition {
    type Error = &'static str;

    fn try_from(keys: AgentKeys) -> Result<Self, &'static str> {
        let AgentKeys { host, model, args, command } = keys;
        match (host, command) {
            // The host would take such a model for an option, and options need approval.
            (Some(_), None)
                if model.as_ref().is_some_and(|name| name.trim().is_empty() || name.starts_with('-')) =>
            {
                Err("`model` is not the name of a model")
            }
            (Some(host), None) => Ok(Self::Host(HostSettings { host, model, args })),
            (None, Some(command)) if command.trim().is_empty() => Err("`command` is empty"),
            (None, Some(_)) if model.is_some() || !args.is_empty() => {
                Err("`model` and `args` go with `host`, so write them into the command")
            }
            (None, Some(command)) => Ok(Self::Command(command)),
            _ => Err("an agent needs either `host` or `command`"),
        }
    }
}

impl AgentDefinition {
    /// The text that `init --trust` approves for this agent, if it has a command or arguments.
    pub fn text_to_approve(&self) -> Option<String> {
        match self {
            Self::Command(command) => Some(command.clone()),
            Self::Host(HostSettings { args, .. }) if args.is_empty() => None,
            Self::Host(HostSettings { host, args, .. }) => {
                Some(format!("args of {host}: {}", serde_json::json!(args)))
            }
        }
    }
}

/// The receipt for one run of an agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentRun {
    /// The part that the agent played.
    pub role: AgentRole,
    /// The id of this run.
    pub invocation: Invocation,
    /// The agent's name, unless it was given as a command line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentName>,
    /// The file name of the program that ran.
    pub program: String,
    /// The exit status, as a shell reports it.
    pub exit: i32,
    /// How long it ran.
    pub millis: u64,
    /// Whether it ran in the sandbox.
    pub confined: bool,
    /// What it used, if its host reports that.
    #[serde(default, skip_serializing_if = "Usage::is_empty")]
    pub usage: Usage,
    /// Why it did not finish, where more is known than the exit status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<AgentFault>,
    /// The actions that the host refused by its own rules, each with the host's reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_by_host: Vec<String>,
}

impl AgentRun {
    /// Whether the agent came to the end of its task. A host may exit with 0 although it has failed.
    pub fn has_finished(&self) -> bool {
        self.exit == 0 && self.fault.is_none()
    }

    /// If the agent has not finished, why not. This completes a sentence that starts with the agent.
    pub(crate) fn failure(&self) -> Option<String> {
        match &self.fault {
            Some(fault) => Some(fault.to_string()),
            None => (self.exit != 0).then(|| format!("exited {}", self.exit)),
        }
    }
}

/// Why an agent did not finish.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentFault {
    /// The kind of cause, which decides what `drive` does.
    pub kind: FaultKind,
    /// The cause in the host's own words, where it gave any.
    pub message: String,
}

/// The kinds of [`AgentFault`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FaultKind {
    /// A rate limit, or the provider cannot be reached. It is likely to pass.
    Outage,
    /// The provider does not accept the login.
    Login,
    /// The quota or the credit is used up.
    Quota,
    /// The host was silent for too long, and was ended.
    Stalled,
    /// The agent reached its time limit, and was ended.
    TimedOut,
    /// Anything else.
    Crashed,
}

impl FaultKind {
    /// Whether the cause lies with the model's provider, so that it would stop any goal.
    pub fn lies_with_provider(self) -> bool {
        matches!(self, Self::Outage | Self::Login | Self::Quota)
    }
}

/// Completes a sentence that starts with the agent, such as "the worker".
impl fmt::Display for AgentFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = &self.message;
        match self.kind {
            FaultKind::Outage => write!(f, "met a rate limit or an outage: {message}"),
            FaultKind::Login => write!(f, "could not log in: {message}"),
            FaultKind::Quota => write!(f, "has no quota left: {message}"),
            FaultKind::Stalled => write!(f, "was silent for {message}"),
            FaultKind::TimedOut => write!(f, "timed out after {message}"),
            FaultKind::Crashed => write!(f, "crashed: {message}"),
        }
    }
}
