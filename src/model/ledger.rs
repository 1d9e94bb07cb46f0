//! A run's summary. It is derived from the journals and sealed with them, so a command on one
//! goal learns of the others here and reads no journal but its own.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{
    goal::{Goal, Status},
    ids::{GoalId, ObjectId, RunId},
    journal::check_version,
    scope::Scope,
    ui::Role,
};
use crate::{Code, Error, Result};

const SCHEMA: &str = "work_package_ledger_v";
/// Versions 1 and 2 are the Node script's.
const VERSION: u32 = 3;

/// The content of `ledger.json`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    schema: String,
    /// The run.
    pub run_id: RunId,
    /// Its goals, in the order of their creation.
    pub goals: IndexMap<GoalId, Summary>,
}

/// What other goals need to know of one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields without a comment are the goal's own")]
pub struct Summary {
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub round: Option<usize>,
    /// The verified tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<ObjectId>,
    /// The scope, from the goal's start until it is cancelled or lands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paths: Option<Scope>,
    /// The checkout that it works in, by git's name for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_place: Option<String>,
    #[serde(rename = "standsOn", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stacked_on: BTreeMap<GoalId, ObjectId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verification: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unreviewed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landed_commit: Option<ObjectId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ui_role: Option<Role>,
    /// Its UI contracts, each with the revision that it was verified at.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub contracts: BTreeMap<String, Option<String>>,
}

impl Summary {
    /// Sums up `goal`.
    pub fn of(goal: &Goal) -> Self {
        let live = goal.base.is_some() && goal.landed.is_none() && goal.status != Status::Cancelled;
        let revision = |contract: &String| goal.proof.as_ref()?.revisions.get(contract).cloned();
        let refs = goal.spec.ui.iter().flat_map(|slice| &slice.refs);
        let verified_round = goal.rounds.last().filter(|_| goal.status == Status::Verified);
        let checkout = goal.workspace.as_ref().filter(|_| live && goal.spec.in_place);
        Self {
            status: goal.status,
            round: goal.rounds.last().map(|round| round.number),
            tree: verified_round.map(|round| round.frozen.tree),
            paths: live.then(|| goal.spec.paths.clone()),
            in_place: checkout.map(|place| place.name.clone()),
            stacked_on: goal.base.iter().filter(|_| live).flat_map(|base| base.stacked_on.clone()).collect(),
            verification: goal.proof.as_ref().and_then(|proof| proof.verification.clone()),
            unreviewed: goal.is_unreviewed(),
            landed_commit: goal.landed.as_ref().map(|(commit, _)| *commit),
            ui_role: goal.spec.ui.as_ref().map(|slice| slice.role),
            contracts: refs.map(|named| (named.contract.clone(), revision(&named.contract))).collect(),
        }
    }

    /// The scope that it keeps other goals out of.
    pub fn held_scope(&self) -> Option<&Scope> {
        self.paths.as_ref().filter(|_| !self.status.is_finished())
    }
}

impl Ledger {
    /// The goals among `stands_on` whose verified tree is no longer the one that was built on.
    pub fn reworked<'a>(&self, stacked_on: &'a BTreeMap<GoalId, ObjectId>) -> Vec<&'a GoalId> {
        let stale = |(id, tree): &(&GoalId, &ObjectId)| {
            self.goals.get(*id).is_none_or(|below| below.tree != Some(**tree))
        };
        stacked_on.iter().filter(stale).map(|(id, _)| id).collect()
    }

    /// The ledger of a run with no goals.
    pub fn new(run_id: RunId) -> Self {
        Self { schema: format!("{SCHEMA}{VERSION}"), run_id, goals: IndexMap::new() }
    }

    /// Reads `ledger.json`.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let ledger = serde_json::from_slice::<Self>(bytes);
        if !ledger.as_ref().is_ok_and(|ledger| ledger.schema == format!("{SCHEMA}{VERSION}")) {
            Self::check_schema(bytes)?;
        }
        ledger.map_err(|error| Error::tampered(format!("the ledger cannot be read: {error}")))
    }

    /// Refuses a ledger that the Node script or a later release wrote.
    pub fn check_schema(bytes: &[u8]) -> Result<()> {
        #[derive(Deserialize)]
        struct Named {
            schema: String,
        }
        let Ok(Named { schema }) = serde_json::from_slice(bytes) else { return Ok(()) };
        match schema.strip_prefix(SCHEMA).and_then(|version| version.parse().ok()) {
            Some(1 | 2) => Err(Error::new(
                Code::ForeignRun,
                format!("the run directory was written by the Node script ({schema})"),
                "Use another run id. That directory is left as it is.",
            )),
            version => check_version("ledger", version.unwrap_or(0), VERSION),
        }
    }

    /// Its file: JSON with a line for each goal.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes =
            format!(r#"{{"schema":"{}","runId":"{}","goals":{{"#, self.schema, self.run_id).into_bytes();
        for (at, (id, summary)) in self.goals.iter().enumerate() {
            bytes.extend([if at == 0 { "\n\"" } else { ",\n\"" }, id.as_str(), "\":"].concat().bytes());
            serde_json::to_writer(&mut bytes, summary).expect("a summary has only text for keys");
        }
        bytes.extend(b"\n}}\n");
        bytes
    }
}
