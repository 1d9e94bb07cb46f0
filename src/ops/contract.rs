//! `contract`: records the state of a run's UI contracts, and pins goals to their revisions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Error, Result,
    model::{
        event::Event,
        gates::Step,
        run::{RunEvent, RunState},
        ui::{Contract, Readiness, is_contract_word},
    },
    workflow::{
        input::require_reason,
        transaction::{self, GoalTransaction},
    },
};

/// Whether a contract's baseline has been validated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum BaselineState {
    /// It has.
    Validated,
    /// It has not.
    Unvalidated,
}

/// Show a run's UI contracts, record the state of one, or pin a goal to its current revision
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct RecordContract {
    /// The contract, such as FSD-SHOP
    #[arg(long, value_name = "NAME")]
    pub name: Option<String>,
    /// Its revision. A new one starts as DRAFT with an unvalidated baseline, unless told otherwise
    #[arg(long, value_name = "REVISION")]
    pub revision: Option<String>,
    /// How far it has come
    #[arg(long, ignore_case = true)]
    pub readiness: Option<Readiness>,
    /// Whether its baseline has been validated
    #[arg(long, ignore_case = true)]
    pub baseline: Option<BaselineState>,
    /// Pin the goal to the contract's current revision
    #[arg(long)]
    pub repin: bool,
    /// With --repin, why the goal still holds under that revision
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// The run, and with --repin the goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// A run's UI contracts.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Contracts {
    /// The current state of each contract, by name.
    pub contracts: BTreeMap<String, Contract>,
}

impl Operation for RecordContract {
    type Outcome = Contracts;

    fn run(self, context: &Context) -> Result<Contracts> {
        // The reason is checked first, so that a command which lacks one records nothing.
        let repin_reason =
            if self.repin { Some(require_reason(self.reason.clone(), "--repin")?) } else { None };
        let changes_contract = self.revision.is_some() || self.readiness.is_some() || self.baseline.is_some();
        let state = if changes_contract {
            transaction::on_run(context, &self.who, |state| events_to_record(&self, state))?
        } else {
            context.store().open(&self.who.run_id(context)?)?.state()?
        };
        if let Some(reason) = repin_reason {
            let name = contract_name(&self)?;
            let contract = state.contracts.get(name).ok_or_else(|| not_recorded(name))?;
            transaction::on_goal(context, &self.who, |tx| repin(tx, name, &contract.revision, &reason))?;
        }
        Ok(Contracts { contracts: state.contracts })
    }
}

/// Returns `--name`, after checking that it and `--revision` are single words.
fn contract_name(request: &RecordContract) -> Result<&str> {
    let revision_is_valid = request.revision.as_deref().is_none_or(is_contract_word);
    match &request.name {
        Some(name) if is_contract_word(name) && revision_is_valid => Ok(name),
        _ => Err(Error::usage(
            "a contract needs a --name, and that and its --revision are single words",
            "Write them as in --name FSD-SHOP --revision 1.1.0.",
        )),
    }
}

/// The event that records the contract's new state, or no event if the request changes nothing.
fn events_to_record(request: &RecordContract, run: &RunState) -> Result<Vec<RunEvent>> {
    let name = contract_name(request)?;
    let recorded = run.contracts.get(name);
    let mut contract = match (recorded, &request.revision) {
        (None, None) => return Err(not_recorded(name)),
        (Some(recorded), None) => recorded.clone(),
        (Some(recorded), Some(revision)) if recorded.revision == *revision => recorded.clone(),
        // A new revision inherits nothing from the one before.
        (_, Some(revision)) => {
            Contract { revision: revision.clone(), readiness: Readiness::Draft, baseline_validated: false }
        }
    };
    if let Some(readiness) = request.readiness {
        contract.readiness = readiness;
    }
    if let Some(baseline) = request.baseline {
        contract.baseline_validated = baseline == BaselineState::Validated;
    }
    if recorded == Some(&contract) {
        return Ok(Vec::new());
    }
    Ok(vec![RunEvent::Contract { name: name.into(), state: contract }])
}

/// Pins each of the goal's references to the contract `name` to `revision`.
fn repin(tx: &mut GoalTransaction, name: &str, revision: &str, reason: &str) -> Result<()> {
    let mut spec = tx.goal().spec.clone();
    let all_references = spec.ui.iter_mut().flat_map(|slice| &mut slice.refs);
    let references: Vec<_> = all_references.filter(|reference| reference.contract == name).collect();
    if references.is_empty() {
        return Err(Error::usage(
            format!("{} has no ref to {name}", tx.goal().id),
            "Name one of its contracts.",
        ));
    }
    for reference in references {
        reference.revision = Some(revision.to_owned());
    }
    if spec == tx.goal().spec {
        return Ok(());
    }
    tx.require(Step::Amend { widened_scope: None })?;
    let reason = format!("pinned to {name}@{revision}: {reason}");
    tx.record(Event::Respecified { spec: Box::new(spec), reason })?;
    tx.commit()
}

fn not_recorded(name: &str) -> Error {
    Error::usage(format!("contract {name} is not recorded"), "Record it with --revision.")
}
