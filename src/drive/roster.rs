//! Chooses the agent for each goal and role.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use crate::{
    Error, Result,
    model::{event::AgentRole, goal::Goal, ids::AgentName},
    ops::Context,
    workflow::agents::Agent,
};

/// Which agents `drive` runs.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Agents")]
pub struct AgentFlags {
    /// The agent that works and reviews: claude, codex, gemini, opencode, copilot, or a name from `agents`
    #[arg(long, value_name = "NAME")]
    pub agent: Option<AgentName>,
    /// Another agent to review
    #[arg(long, value_name = "NAME", conflicts_with = "reviewer")]
    pub review_agent: Option<AgentName>,
    /// A shell command that does a goal, in its worktree and with the handoff on stdin
    #[arg(long, value_name = "CMD")]
    pub worker: Option<String>,
    /// A shell command that judges a round
    #[arg(long, value_name = "CMD")]
    pub reviewer: Option<String>,
}

pub struct Roster {
    flags: AgentFlags,
    is_confined: bool,
    /// The agents that have been looked up, so that each is checked and warned about once.
    by_name: Mutex<HashMap<AgentName, Agent>>,
}

impl Roster {
    pub fn new(flags: AgentFlags, is_confined: bool) -> Result<Self> {
        if flags.worker.iter().chain(&flags.reviewer).any(|command| command.trim().is_empty()) {
            return Err(Error::usage(
                "an agent's command is empty",
                "Give --worker and --reviewer a shell command.",
            ));
        }
        Ok(Self { flags, is_confined, by_name: Mutex::default() })
    }

    /// A choice for one goal beats one for all goals, and a choice for one role beats one for both.
    pub fn agent_for(&self, context: &Context, goal: &Goal, role: AgentRole) -> Result<Agent> {
        let (spec, flags) = (&goal.spec, &self.flags);
        let (name, command, name_for_both_roles) = match role {
            AgentRole::Worker => (spec.agent.as_ref(), &flags.worker, flags.agent.as_ref()),
            AgentRole::Reviewer => (
                spec.review_agent.as_ref().or(flags.review_agent.as_ref()),
                &flags.reviewer,
                spec.agent.as_ref().or(flags.agent.as_ref()),
            ),
        };
        match (name, command, name_for_both_roles) {
            (Some(name), _, _) | (None, None, Some(name)) => self.look_up(context, name),
            (None, Some(command), _) => Ok(Agent::from_command(command)),
            (None, None, None) => Err(Error::usage(
                format!("{} needs a {role}, and none is given", goal.id),
                format!("Pass --agent NAME or --{role} CMD."),
            )),
        }
    }

    /// The agents that `goals` will need. This refuses now what would otherwise fail in the middle of the night.
    pub fn agents_for<'g>(
        &self,
        context: &Context,
        goals: impl Iterator<Item = &'g Goal>,
    ) -> Result<Vec<Agent>> {
        for name in self.flags.agent.iter().chain(&self.flags.review_agent) {
            context.config()?.agent(name)?;
        }
        let mut agents = Vec::new();
        for goal in goals.filter(|goal| !goal.status.is_finished()) {
            let reviewer = goal.spec.policy.requires_verdict().then_some(AgentRole::Reviewer);
            for role in [AgentRole::Worker].into_iter().chain(reviewer) {
                let agent = self.agent_for(context, goal, role)?;
                if !agents.contains(&agent) {
                    agents.push(agent);
                }
            }
        }
        Ok(agents)
    }

    fn look_up(&self, context: &Context, name: &AgentName) -> Result<Agent> {
        let mut by_name = self.by_name.lock().unwrap_or_else(PoisonError::into_inner);
        if !by_name.contains_key(name) {
            by_name.insert(name.clone(), Agent::named(context, name, self.is_confined)?);
        }
        Ok(by_name[name].clone())
    }
}
