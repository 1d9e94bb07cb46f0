//! `contract`: records the state of a run's UI contracts.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, input::reason};
use crate::{
    Error, Result,
    model::{
        event::Event,
        gates::{Attempt, Step},
        run::RunEvent,
        ui::{Contract, Readiness, is_token},
    },
};

/// Whether a contract's baseline has been validated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Baseline {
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
    pub baseline: Option<Baseline>,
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
        let changes = self.revision.is_some() || self.readiness.is_some() || self.baseline.is_some();
        if (changes || self.repin)
            && !(self.name.as_deref().is_some_and(is_token) && self.revision.as_deref().is_none_or(is_token))
        {
            return Err(Error::usage(
                "a contract needs a --name, and that and its --revision are single words",
                "Write them as in --name FSD-SHOP --revision 1.1.0.",
            ));
        }
        let name = self.name.clone().unwrap_or_default();
        let unknown =
            || Error::usage(format!("contract {name} is not recorded"), "Record it with --revision.");
        let record = |state: &crate::model::run::RunState| {
            let known = state.contracts.get(&name);
            let revision =
                self.revision.as_ref().or(known.map(|known| &known.revision)).ok_or_else(unknown)?.clone();
            let same = known.filter(|known| known.revision == revision);
            let state = Contract {
                readiness: self.readiness.or(same.map(|same| same.readiness)).unwrap_or(Readiness::Draft),
                baseline_validated: self
                    .baseline
                    .map_or(same.is_some_and(|same| same.baseline_validated), |given| {
                        given == Baseline::Validated
                    }),
                revision,
            };
            Ok((known != Some(&state))
                .then(|| RunEvent::Contract { name: name.clone(), state })
                .into_iter()
                .collect())
        };
        let state = if changes {
            context.change_run(&self.who, record)?
        } else {
            context.store().open(&context.run_id(&self.who)?)?.state()?
        };
        if self.repin {
            let (reason, mut held) = (reason(self.reason.clone(), "--repin")?, context.hold(&self.who)?);
            let (current, mut spec) =
                (state.contracts.get(&name).ok_or_else(unknown)?, Box::new(held.goal().spec.clone()));
            let refs: Vec<_> = spec
                .ui
                .iter_mut()
                .flat_map(|slice| &mut slice.refs)
                .filter(|named| named.contract == name)
                .collect();
            if refs.is_empty() {
                return Err(Error::usage(
                    format!("{} has no ref to {name}", held.goal().id),
                    "Name one of its contracts.",
                ));
            }
            refs.into_iter().for_each(|named| named.revision = Some(current.revision.clone()));
            if *spec != held.goal().spec {
                held.pass(Step::Amend, Attempt::default())?;
                held.commit(Event::Respecified {
                    spec,
                    reason: format!("pinned to {name}@{}: {reason}", current.revision),
                })?;
            }
        }
        Ok(Contracts { contracts: state.contracts })
    }
}
