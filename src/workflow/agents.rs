//! Looks up an agent by its name, and checks that it can be run.

use std::fmt;

use super::{context::Context, project};
use crate::{
    Code, Error, Result, hosts,
    model::{
        agent::{AgentDefinition, AgentFault, BuiltInHost, FaultKind},
        ids::AgentName,
    },
    os::process,
};

/// An agent that is ready to be run.
#[derive(Debug, Clone, PartialEq)]
pub struct Agent {
    /// `None` for a command that was given with `--worker` or `--reviewer`.
    pub name: Option<AgentName>,
    pub definition: AgentDefinition,
}

impl Agent {
    pub fn from_command(command: &str) -> Self {
        Self { name: None, definition: AgentDefinition::Command(command.to_owned()) }
    }

    /// Refuses an agent that is unknown, is not approved or is not installed.
    pub fn named(context: &Context, name: &AgentName, is_confined: bool) -> Result<Self> {
        let definition = context.config()?.agent(name)?;
        let agent = Self { name: Some(name.clone()), definition };
        // Arguments can make a host run commands. In the sandbox, the agent may do that anyway.
        if agent.host().is_none() || !is_confined {
            project::require_trusted(context, &agent.definition.text_to_approve())?;
        }
        let Some(host) = agent.host() else { return Ok(agent) };
        let runner = hosts::runner_of(host);
        if process::find_program(&host.to_string()).is_none() {
            let hint = format!("Install it with `npm install --global {}`.", runner.package());
            return Err(Error::new(Code::AgentUnavailable, format!("{host} is not on the PATH"), hint));
        }
        if !is_confined && !runner.takes_hook_unconfined() {
            context.progress().warn(&format!(
                "with no sandbox, {host} runs the edit hook only if `init` has installed it and {host} trusts it; \
                 `review` still refuses edits outside the scope"
            ));
        }
        Ok(agent)
    }

    pub fn host(&self) -> Option<BuiltInHost> {
        match &self.definition {
            AgentDefinition::Host(settings) => Some(settings.host),
            AgentDefinition::Command(_) => None,
        }
    }

    pub fn reports_cost(&self) -> bool {
        self.host().is_some_and(|host| hosts::runner_of(host).reports_cost())
    }

    /// The error for a fault that is the provider's or the login's, and not the goal's.
    pub fn unavailable(&self, fault: &AgentFault) -> Error {
        let advice = match (fault.kind, self.host()) {
            (FaultKind::Login, Some(host)) => hosts::runner_of(host).how_to_log_in(),
            (FaultKind::Quota, _) => "Add credit, wait for the quota to renew, or name another agent.",
            _ => "Wait until the provider is back, or name another agent.",
        };
        let hint = format!("{advice} Then repeat the command. No goal has failed because of this.");
        Error::new(Code::AgentUnavailable, format!("{self} {fault}"), hint)
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name.as_ref().map_or("the agent", AgentName::as_str))
    }
}
