//! `contract`: records the state of a run's UI contracts.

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
    workflow::{input::require_reason, transaction},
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
#[derive(Debug, Clone, Serialize)]
pub struct Contracts {
    /// Each by its name.
    pub contracts: BTreeMap<String, Contract>,
}

impl Operation for RecordContract {
    type Outcome = Contracts;

    fn run(self, context: &Context) -> Result<Contracts> {
        // Nothing is recorded by a command that is then refused for its arguments.
        let repin = self.repin.then(|| require_reason(self.reason.clone(), "--repin")).transpose()?;
        let changes = self.revision.is_some() || self.readiness.is_some() || self.baseline.is_some();
        let state = match changes {
            true => transaction::on_run(context, &self.who, |state| self.events(state))?,
            false => context.store().open(&self.who.run_id(context)?)?.state()?,
        };
        if let Some(reason) = repin {
            self.pin(context, &state, &reason)?;
        }
        Ok(Contracts { contracts: state.contracts })
    }
}

impl RecordContract {
    fn name(&self) -> Result<&str> {
        let name = self.name.as_deref().filter(|name| is_contract_word(name));
        name.filter(|_| self.revision.as_deref().is_none_or(is_contract_word)).ok_or_else(|| {
            Error::usage(
                "a contract needs a --name, and that and its --revision are single words",
                "Write them as in --name FSD-SHOP --revision 1.1.0.",
            )
        })
    }

    fn events(&self, run: &RunState) -> Result<Vec<RunEvent>> {
        let name = self.name()?;
        let known = run.contracts.get(name);
        let mut state = match (known, &self.revision) {
            (None, None) => return Err(unrecorded(name)),
            (Some(known), None) => known.clone(),
            (Some(known), Some(revision)) if known.revision == *revision => known.clone(),
            (_, Some(revision)) => Contract {
                revision: revision.clone(),
                readiness: Readiness::Draft,
                baseline_validated: false,
            },
        };
        state.readiness = self.readiness.unwrap_or(state.readiness);
        if let Some(baseline) = self.baseline {
            state.baseline_validated = baseline == BaselineState::Validated;
        }
        Ok(if known == Some(&state) { vec![] } else { vec![RunEvent::Contract { name: name.into(), state }] })
    }

    /// Pins the goal's refs to the contract's current revision.
    fn pin(&self, context: &Context, run: &RunState, reason: &str) -> Result<()> {
        let name = self.name()?;
        let revision = &run.contracts.get(name).ok_or_else(|| unrecorded(name))?.revision;
        transaction::on_goal(context, &self.who, |tx| {
            let mut spec = tx.goal().spec.clone();
            let all_refs = spec.ui.iter_mut().flat_map(|slice| &mut slice.refs);
            let refs: Vec<_> = all_refs.filter(|reference| reference.contract == name).collect();
            if refs.is_empty() {
                return Err(Error::usage(
                    format!("{} has no ref to {name}", tx.goal().id),
                    "Name one of its contracts.",
                ));
            }
            for reference in refs {
                reference.revision = Some(revision.clone());
            }
            if spec == tx.goal().spec {
                return Ok(());
            }
            tx.require(Step::Amend { widened_scope: None })?;
            tx.record(Event::Respecified {
                spec: Box::new(spec),
                reason: format!("pinned to {name}@{revision}: {reason}"),
            })?;
            tx.commit()
        })
    }
}

fn unrecorded(name: &str) -> Error {
    Error::usage(format!("contract {name} is not recorded"), "Record it with --revision.")
}
