//! One goal as it is asked for.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::Prose;
use crate::model::ids::{Actor, GoalId};

/// A goal of a plan. It needs an `id`, a `brief` or an `objective`, and `paths` unless it is `reportOnly`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(transform = with_other_names)]
pub struct Packet {
    /// Its id.
    #[serde(alias = "taskId")]
    #[schemars(with = "GoalId")]
    pub id: Prose,
    /// Its brief, relative to the plan file.
    pub brief: Option<PathBuf>,
    /// What to achieve.
    pub objective: Prose,
    /// What it may change.
    #[serde(alias = "writeSet")]
    pub paths: Prose,
    /// The goals that must be verified first.
    #[serde(alias = "dependsOn")]
    pub after: Prose,
    /// Shell commands that must pass on its frozen tree.
    pub verify: Prose,
    /// How to verify it, in words. This is shown and never run.
    pub verification: Prose,
    /// Why it is worth doing.
    pub why_it_matters: Prose,
    /// What the worker should read.
    pub allowed_reads: Prose,
    /// The files that should come out of it.
    pub expected_files: Prose,
    /// What must be true at the end.
    pub acceptance_criteria: Prose,
    /// How to undo it.
    pub rollback: Prose,
    /// When the worker should stop and ask.
    pub stop_conditions: Prose,
    /// What the report must hold.
    pub output_contract: Prose,
    /// What was agreed to be in and out.
    pub approved_scope: Prose,
    /// The document that it comes from.
    pub plan_ref: Prose,
    /// What could go wrong.
    pub risk: Prose,
    /// Who does it.
    #[serde(deserialize_with = "trimmed")]
    pub worker: Option<Actor>,
    /// Who reviews it.
    #[serde(deserialize_with = "trimmed")]
    pub reviewer: Option<Actor>,
    /// Why that worker.
    pub why_worker: Prose,
    /// Why that reviewer.
    pub why_reviewer: Prose,
    /// What was considered and turned down.
    pub rejected_alternatives: Prose,
    /// Whether its report is all of its work.
    pub report_only: bool,
    /// CONTRACT_ENABLER, FIRST_VERTICAL_SLICE, SCALE_OUT_SLICE, HARDENING or NOT_APPLICABLE.
    #[serde(alias = "ui_delivery_role")]
    pub ui_delivery_role: Option<String>,
    /// NOT_APPLICABLE, READY_FOR_SLICE or FIRST_VERTICAL_SLICE_VERIFIED.
    #[serde(alias = "required_gate")]
    pub required_gate: Option<String>,
    /// Its UI contracts, as in FSD-SHOP@1.1.0#CONTRACT-001.
    #[serde(alias = "contract_refs")]
    pub contract_refs: Prose,
    /// Its place in the plan, from 1.
    #[serde(skip)]
    pub position: usize,
    /// The fields that could not be read, and are already reported.
    #[serde(skip)]
    pub faulty: Vec<String>,
}

/// A name without the spaces around it, as on the command line.
fn trimmed<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Actor>, D::Error> {
    Option::<String>::deserialize(input)?.map(|name| name.parse().map_err(de::Error::custom)).transpose()
}

const ALIASES: [(&str, &str); 6] = [
    ("id", "taskId"),
    ("paths", "writeSet"),
    ("after", "dependsOn"),
    ("uiDeliveryRole", "ui_delivery_role"),
    ("requiredGate", "required_gate"),
    ("contractRefs", "contract_refs"),
];

/// Adds the aliases to the schema, and asks for an id under one of its names.
fn with_other_names(schema: &mut schemars::Schema) {
    schema.insert("oneOf".into(), serde_json::json!([{"required": ["id"]}, {"required": ["taskId"]}]));
    if let Some(fields) = schema.get_mut("properties").and_then(|fields| fields.as_object_mut()) {
        for (name, alias) in ALIASES {
            fields.insert(alias.to_owned(), fields[name].clone());
        }
    }
}

impl Packet {
    /// What faults call it: its id, or else its position.
    pub fn name(&self) -> String {
        self.id.items().next().map_or_else(|| format!("#{}", self.position), str::to_owned)
    }

    /// Whether `field` could not be read, under either of its names.
    pub(super) fn is_unread(&self, field: &str) -> bool {
        let is_alias = |known: &str| ALIASES.contains(&(field, known));
        self.faulty.iter().any(|known| known == field || is_alias(known))
    }

    /// The fields of the Definition of Ready that it lacks.
    pub(super) fn unready(&self, has_default_verify: bool) -> Vec<String> {
        let fields = [
            ("planRef", self.plan_ref.is_set()),
            ("expectedFiles", self.expected_files.is_set()),
            ("acceptanceCriteria", self.acceptance_criteria.is_set()),
            ("verify", self.verify.is_set() || has_default_verify),
            ("rollback", self.rollback.is_set()),
            ("approvedScope", self.approved_scope.is_set()),
            ("risk", self.risk.is_set()),
            ("stopConditions", self.stop_conditions.is_set()),
            ("reviewer", self.reviewer.is_some()),
        ];
        fields.iter().filter(|(_, set)| !set).map(|(name, _)| (*name).to_owned()).collect()
    }
}
