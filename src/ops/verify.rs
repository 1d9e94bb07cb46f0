//! `verify`: runs a goal's verification commands on its frozen tree, or a whole run's on its combined work.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Operation, Who};
use crate::{
    Code, Error, Result,
    model::{gates::Step, goal::Status, ids::RunId},
    scan::Keep,
    verification::suite,
    workflow::{
        inspection, testing,
        transaction::{self, GoalTransaction},
        who,
        whole_run::{self, CommandSelection},
    },
};

pub use crate::workflow::testing::{LoggedResult, Verified};

/// Run a goal's verification commands on its frozen tree, or without --goal the whole run's on its combined work
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Verify {
    /// First drop the caches and the output of setup that earlier verifications left
    #[arg(long)]
    pub clean: bool,
    /// The run, and the goal if it is one.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

impl Operation for Verify {
    type Outcome = Verified;

    fn run(self, context: &Context) -> Result<Verified> {
        let run = self.who.run_id(context)?;
        let has_goal = self.who.named_goal(context, &run).is_some()
            || who::in_place_goal(context, Some(&run))?.is_some();
        if has_goal {
            transaction::on_goal(context, &self.who, |tx| verify_goal(tx, self.clean))
        } else {
            verify_run(context, &self, &run)
        }
    }
}

fn verify_goal(tx: &mut GoalTransaction, clean: bool) -> Result<Verified> {
    let context = tx.context;
    let commands = suite::commands_for_round(tx.goal(), &context.config()?.verify);
    // Someone who has edited the workspace since the round would think that the edits were tested.
    let edited_since_round = !clean
        && tx.goal().workspace.is_some()
        && inspection::is_edited_since_round(context, &tx.package, Keep::StatData)?;
    tx.require(Step::Verify { edited_since_round, has_commands: !commands.is_empty() })?;
    testing::verify_round(tx, commands, clean)
}

fn verify_run(context: &Context, request: &Verify, run: &RunId) -> Result<Verified> {
    let author = request.who.author(context)?;
    if !context.store().open(run)?.ledger()?.goals.values().any(|goal| goal.status == Status::Verified) {
        let hint = "Pass --goal ID to test one goal's frozen round.";
        return Err(Error::new(Code::NotVerified, format!("no goal of run {run} is verified"), hint));
    }
    whole_run::verify(context, &author, run, CommandSelection::All { clean: request.clean })?.ok_or_else(
        || {
            let message = format!("the verified goals of run {run} have no verification commands");
            Error::new(Code::VerificationRequired, message, "Set `verify` in .agent/work-package.json.")
        },
    )
}
