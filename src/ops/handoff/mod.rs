//! `handoff`: writes the message that tells a goal's worker or reviewer what to do.

mod background;
mod message;
mod reviewer;
mod worker;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::message::HandoffMessage;
pub(crate) use self::message::quoted;
use super::{Context, Operation, Who};
use crate::{
    Result,
    model::{
        event::AgentRole,
        ids::{GoalId, RunId},
    },
};

/// Print the message that dispatches a goal's worker or reviewer
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Handoff {
    /// Who the message is for
    #[arg(long, default_value = "worker")]
    pub role: AgentRole,
    /// Put the documents in the message, for a host that shares no files
    #[arg(long)]
    pub inline: bool,
    /// Whether `drive` or `exec --agent` hands the message straight to the agent.
    #[arg(skip)]
    #[serde(skip)]
    pub unattended: bool,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// The message to send to an agent, as its prompt.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Dispatch {
    /// The run that the goal belongs to.
    pub run_id: RunId,
    /// The goal that the agent is to work on or review.
    pub goal_id: GoalId,
    /// Whether the message is for the worker or for a reviewer.
    pub role: AgentRole,
    /// The message. It has at most 15 lines, followed by people's comments and the documents of `--inline`.
    pub text: String,
}

impl Operation for Handoff {
    type Outcome = Dispatch;

    fn run(self, context: &Context) -> Result<Dispatch> {
        let package = self.who.package(context)?;
        let mut message = HandoffMessage::new(&self, &package, self.unattended || context.options.confined);
        match self.role {
            AgentRole::Worker => worker::write(context, &package.goal, &mut message)?,
            AgentRole::Reviewer => reviewer::write(context, &package.goal, &mut message)?,
        }
        Ok(Dispatch {
            run_id: package.goal.run.clone(),
            goal_id: package.goal.id.clone(),
            role: self.role,
            text: message.into_text(),
        })
    }
}
