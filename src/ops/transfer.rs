//! `transfer`: gives a goal's claim to another worker.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Operation, Who, heartbeat::Claimed};
use crate::{
    Result,
    model::{event::Event, gates::Step, ids::Actor},
    workflow::transaction,
};

/// Give a goal to another worker, with its worktree as it is
#[derive(Debug, Clone, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Transfer {
    /// The new worker
    #[arg(long, value_name = "NAME")]
    pub to: Actor,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

impl Operation for Transfer {
    type Outcome = Claimed;

    fn run(self, context: &Context) -> Result<Claimed> {
        transaction::on_goal(context, &self.who, |tx| {
            let has_it_already = tx.goal().worker.as_ref().is_some_and(|worker| worker.is(&self.to));
            if !has_it_already {
                tx.require(Step::Transfer { to: self.to.clone() })?;
                tx.record(Event::Transferred { to: self.to.clone() })?;
                tx.commit()?;
            }
            let goal = tx.goal();
            Ok(Claimed {
                goal_id: goal.id.clone(),
                worker: goal.worker.clone(),
                heartbeat_at: goal.claimed_at,
            })
        })
    }
}
