//! `heartbeat`: renews a goal's claim.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Result,
    model::ids::{Actor, GoalId},
    workflow::transaction,
};

/// Say that the worker is still on a goal
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Heartbeat {
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// A goal's claim, after `heartbeat` has renewed it or `transfer` has moved it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Claimed {
    /// The goal that is claimed.
    pub goal_id: GoalId,
    /// The worker that holds the claim, if it has a name.
    pub worker: Option<Actor>,
    /// After `heartbeat`, the time of that heartbeat. After `transfer`, the time when the worker got the goal.
    #[schemars(with = "Option<String>")]
    pub heartbeat_at: Option<Timestamp>,
}

impl Operation for Heartbeat {
    type Outcome = Claimed;

    fn run(self, context: &Context) -> Result<Claimed> {
        let author = self.who.author(context)?;
        let goal = self.who.package(context)?.goal;
        transaction::require_may_renew(context, &author, &goal)?;
        let now = context.now();
        context.store().local().write_heartbeat(&goal.run, &goal.id, now)?;
        Ok(Claimed { goal_id: goal.id, worker: goal.worker, heartbeat_at: Some(now) })
    }
}
