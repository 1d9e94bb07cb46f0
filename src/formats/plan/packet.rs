//! A packet: one goal as it is written in a plan, before validation.

use std::{path::PathBuf, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::Prose;
use crate::model::ids::{Actor, AgentName, GoalId};

/// A goal of a plan. It needs an `id`, a `brief` or an `objective`, and `paths` unless it is `reportOnly`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(transform = add_aliases_to_schema)]
pub struct Packet {
    /// The goal's id, unique within the run.
    #[serde(alias = "taskId")]
    #[schemars(with = "GoalId")]
    pub id: Prose,
    /// The path of the goal's brief, relative to the plan file.
    pub brief: Option<PathBuf>,
    /// What the goal must achieve.
    pub objective: Prose,
    /// The goal's scope: the paths that it may change.
    #[serde(alias = "writeSet")]
    pub paths: Prose,
    /// The goals that must be verified first.
    #[serde(alias = "dependsOn")]
    pub after: Prose,
    /// Shell commands that must pass on the goal's frozen tree.
    pub verify: Prose,
    /// How to verify the work, in words. This text goes into the brief, and is never run.
    pub verification: Prose,
    /// Why the goal is worth doing.
    pub why_it_matters: Prose,
    /// What the worker should read.
    pub allowed_reads: Prose,
    /// The files that the work should produce.
    pub expected_files: Prose,
    /// What must be true at the end.
    pub acceptance_criteria: Prose,
    /// How to undo the work.
    pub rollback: Prose,
    /// When the worker should stop and ask.
    pub stop_conditions: Prose,
    /// What the worker's report must contain.
    pub output_contract: Prose,
    /// What was agreed to be part of the work, and what was not.
    pub approved_scope: Prose,
    /// The document that the goal comes from.
    pub plan_ref: Prose,
    /// What could go wrong.
    pub risk: Prose,
    /// Who does the work.
    #[serde(deserialize_with = "trimmed_name")]
    pub worker: Option<Actor>,
    /// Who reviews the work.
    #[serde(deserialize_with = "trimmed_name")]
    pub reviewer: Option<Actor>,
    /// The agent that `drive` runs as the worker: a built-in host, or a name from the configuration's `agents`.
    #[serde(deserialize_with = "trimmed_name")]
    pub agent: Option<AgentName>,
    /// The agent that `drive` runs as the reviewer.
    #[serde(deserialize_with = "trimmed_name")]
    pub review_agent: Option<AgentName>,
    /// Why this worker was chosen.
    pub why_worker: Prose,
    /// Why this reviewer was chosen.
    pub why_reviewer: Prose,
    /// The approaches that were considered and rejected.
    pub rejected_alternatives: Prose,
    /// Whether the goal only writes a report, and changes no files.
    pub report_only: bool,
    /// CONTRACT_ENABLER, FIRST_VERTICAL_SLICE, SCALE_OUT_SLICE, HARDENING or NOT_APPLICABLE.
    #[serde(alias = "ui_delivery_role")]
    pub ui_delivery_role: Option<String>,
    /// NOT_APPLICABLE, READY_FOR_SLICE or FIRST_VERTICAL_SLICE_VERIFIED.
    #[serde(alias = "required_gate")]
    pub required_gate: Option<String>,
    /// The goal's UI contracts, as in FSD-SHOP@1.1.0#CONTRACT-001.
    #[serde(alias = "contract_refs")]
    pub contract_refs: Prose,
    /// The goal's position in the plan, counted from 1.
    #[serde(skip)]
    pub position: usize,
    /// The fields that could not be read. Each already has a fault, so it is not also reported as missing.
    #[serde(skip)]
    pub unreadable_fields: Vec<String>,
}

/// Reads a name and trims the spaces around it, as the command line does.
fn trimmed_name<'de, D: Deserializer<'de>, N: FromStr<Err = String>>(
    input: D,
) -> Result<Option<N>, D::Error> {
    match Option::<String>::deserialize(input)? {
        Some(name) => Ok(Some(name.parse().map_err(de::Error::custom)?)),
        None => Ok(None),
    }
}

/// Each `(field, alias)`. This list must match the `serde(alias)` attributes of [`Packet`].
const ALIASES: [(&str, &str); 6] = [
    ("id", "taskId"),
    ("paths", "writeSet"),
    ("after", "dependsOn"),
    ("uiDeliveryRole", "ui_delivery_role"),
    ("requiredGate", "required_gate"),
    ("contractRefs", "contract_refs"),
];

/// Adds the aliases, which schemars leaves out, and requires exactly one of `id` and `taskId`.
fn add_aliases_to_schema(schema: &mut schemars::Schema) {
    schema.insert("oneOf".into(), serde_json::json!([{"required": ["id"]}, {"required": ["taskId"]}]));
    if let Some(fields) = schema.get_mut("properties").and_then(|fields| fields.as_object_mut()) {
        for (name, alias) in ALIASES {
            fields.insert(alias.to_owned(), fields[name].clone());
        }
    }
}

impl Packet {
    /// The name that faults use for this goal: its id, or else its position, as in `#3`.
    pub fn name(&self) -> String {
        match self.id.items().next() {
            Some(id) => id.to_owned(),
            None => format!("#{}", self.position),
        }
    }

    /// Whether `field` could not be read, under its own name or its alias.
    pub(super) fn is_unreadable(&self, field: &str) -> bool {
        self.unreadable_fields.iter().any(|name| name == field || ALIASES.contains(&(field, name)))
    }

    /// The fields that the Definition of Ready requires and this goal lacks. `default_verify` is the suite of
    /// the project, which makes `verify` optional.
    pub(super) fn missing_for_ready(&self, default_verify: &[String]) -> Vec<String> {
        let fields = [
            ("planRef", self.plan_ref.is_set()),
            ("expectedFiles", self.expected_files.is_set()),
            ("acceptanceCriteria", self.acceptance_criteria.is_set()),
            ("verify", self.verify.is_set() || !default_verify.is_empty()),
            ("rollback", self.rollback.is_set()),
            ("approvedScope", self.approved_scope.is_set()),
            ("risk", self.risk.is_set()),
            ("stopConditions", self.stop_conditions.is_set()),
            ("reviewer", self.reviewer.is_some()),
        ];
        fields.iter().filter(|(_, is_set)| !is_set).map(|(name, _)| (*name).to_owned()).collect()
    }
}
