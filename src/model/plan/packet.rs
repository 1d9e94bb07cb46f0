//! One goal as it is asked for, and the spec and the brief that it becomes.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fault, Prose};
use crate::model::{
    brief::{Brief, goal_named},
    event::Spec,
    ids::{Actor, GoalId},
    scope::Scope,
    text::{joined, one_line},
    ui::UiFields,
};

/// A goal of a plan. It needs an `id`, a `brief` or an `objective`, and `paths` unless it is `reportOnly`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(transform = with_aliases)]
pub struct Packet {
    /// Its id.
    #[serde(alias = "taskId")]
    #[schemars(with = "GoalId", skip_serializing)]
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
    pub worker: Option<Actor>,
    /// Who reviews it.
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

const ALIASES: [(&str, &str); 6] = [
    ("id", "taskId"),
    ("paths", "writeSet"),
    ("after", "dependsOn"),
    ("uiDeliveryRole", "ui_delivery_role"),
    ("requiredGate", "required_gate"),
    ("contractRefs", "contract_refs"),
];

fn with_aliases(schema: &mut schemars::Schema) {
    if let Some(fields) = schema.get_mut("properties").and_then(|fields| fields.as_object_mut()) {
        for (name, alias) in ALIASES {
            fields.insert(alias.to_owned(), fields[name].clone());
        }
    }
}

/// A goal that is ready to be created.
#[derive(Debug, Clone)]
pub struct Resolved {
    /// Its id.
    pub id: GoalId,
    /// Its spec.
    pub spec: Spec,
    /// The text of its brief.
    pub brief: String,
}

impl Packet {
    /// What faults call it: its id, or else its position.
    pub fn name(&self) -> String {
        self.id.items().next().map_or_else(|| format!("#{}", self.position), str::to_owned)
    }

    /// Joins the fields with what the text of the brief file declares, on top of `defaults`.
    /// With faults, the result serves only to find those of other goals.
    pub fn resolve(
        &self,
        document: Option<&str>,
        defaults: &Spec,
        faults: &mut Vec<Fault>,
    ) -> Option<Resolved> {
        let mut fault = |field: &str, message: String| {
            let alias = ALIASES.iter().find(|(name, _)| *name == field).map(|(_, alias)| *alias);
            if !self.faulty.iter().any(|known| known == field || Some(known.as_str()) == alias) {
                faults.push(Fault::new(self.name(), field, message));
            }
        };
        let id = match &self.id.0[..] {
            [id] => id.parse::<GoalId>(),
            _ => Err("a goal needs one id".to_owned()),
        };
        let id = id.map_err(|cause| fault("id", cause)).ok();
        if self.brief.is_none() && document.is_none() && self.objective.items().next().is_none() {
            fault("brief", "a goal needs a brief or an objective".to_owned());
        }
        let paths = match (self.report_only, self.paths.0.is_empty()) {
            (true, true) => Ok(Scope::default()),
            (true, false) => Err("a report-only goal has no scope".to_owned()),
            (false, _) => Scope::new(&self.paths.0).map_err(|error| error.to_string()),
        };
        let paths = paths.map_err(|cause| fault("paths", cause)).unwrap_or_default();
        let mut declared = Brief::parse(document.unwrap_or_default());
        std::mem::take(&mut declared.faults).into_iter().for_each(|(header, cause)| fault(header, cause));
        for item in &self.after.0 {
            match goal_named(item.trim()) {
                Some(goal) => declared.after.push(goal),
                None => fault("after", format!("{item:?} is not a goal id")),
            }
        }
        declared.after.sort();
        declared.after.dedup();
        let refs =
            self.contract_refs.items().flat_map(|item| item.split(',')).map(|item| item.trim().to_owned());
        let ui = UiFields {
            role: self.ui_delivery_role.clone().or(declared.ui.role),
            gate: self.required_gate.clone().or(declared.ui.gate),
            refs: refs.chain(declared.ui.refs).collect(),
        };
        let ui = ui.resolve().map_err(|all| all.into_iter().for_each(|(field, cause)| fault(field, cause)));
        if self.verify.items().count() < self.verify.0.len() {
            fault("verify", "a command is empty".to_owned());
        }
        if self
            .worker
            .as_ref()
            .zip(self.reviewer.as_ref())
            .is_some_and(|(worker, reviewer)| worker.is(reviewer))
        {
            fault("reviewer", "a goal's worker cannot be its reviewer".to_owned());
        }
        let (id, listed) = (id?, &defaults.policy.actors);
        for (field, name) in [("worker", &self.worker), ("reviewer", &self.reviewer)] {
            if let Some(name) =
                name.as_ref().filter(|name| !listed.is_empty() && !listed.iter().any(|known| known.is(name)))
            {
                fault(field, format!("{name} is not among the policy's actors"));
            }
        }
        let brief = self.compose(document, &id);
        let spec = Spec {
            title: Some(Brief::parse(&brief).title)
                .filter(|title| !title.is_empty())
                .unwrap_or_else(|| id.to_string()),
            paths,
            after: declared.after,
            verify: self.verify.0.clone(),
            worker: self.worker.clone(),
            reviewer: self.reviewer.clone(),
            report_only: self.report_only,
            holds: declared.holds,
            unready: self.unready(!defaults.default_verify.is_empty()),
            ui: ui.unwrap_or_default(),
            ..defaults.clone()
        };
        Some(Resolved { id, spec, brief })
    }

    fn unready(&self, has_default_verify: bool) -> Vec<String> {
        let set = |field: &Prose| field.items().next().is_some();
        let fields = [
            ("planRef", set(&self.plan_ref)),
            ("expectedFiles", set(&self.expected_files)),
            ("acceptanceCriteria", set(&self.acceptance_criteria)),
            ("verify", set(&self.verify) || has_default_verify),
            ("rollback", set(&self.rollback)),
            ("approvedScope", set(&self.approved_scope)),
            ("risk", set(&self.risk)),
            ("stopConditions", set(&self.stop_conditions)),
            ("reviewer", self.reviewer.is_some()),
        ];
        fields.iter().filter(|(_, set)| !set).map(|(name, _)| (*name).to_owned()).collect()
    }

    /// The brief file as it is, or with the packet's prose, a brief that needs no other document.
    fn compose(&self, document: Option<&str>, id: &GoalId) -> String {
        let prose = [
            ("Objective", &self.objective),
            ("Why it matters", &self.why_it_matters),
            ("Approved scope", &self.approved_scope),
            ("What to read", &self.allowed_reads),
            ("Expected files", &self.expected_files),
            ("Acceptance criteria", &self.acceptance_criteria),
            ("Verification", &self.verification),
            ("Stop and ask when", &self.stop_conditions),
            ("What the report must hold", &self.output_contract),
            ("Risk", &self.risk),
            ("Rollback", &self.rollback),
            ("Rejected alternatives", &self.rejected_alternatives),
            ("Why this worker", &self.why_worker),
            ("Why this reviewer", &self.why_reviewer),
            ("Plan", &self.plan_ref),
        ];
        let mut brief = match (document, self.objective.items().next().and_then(|text| text.lines().next())) {
            (Some(document), _) if prose.iter().all(|(_, field)| field.0.is_empty()) => {
                return document.to_owned();
            }
            (Some(document), _) => format!("{}\n", document.trim_end()),
            (None, title) => format!("# {}\n", title.map_or_else(|| id.to_string(), one_line)),
        };
        let people = [("Worker", &self.worker), ("Reviewer", &self.reviewer)];
        let people = Prose(
            people.iter().filter_map(|(part, name)| Some(format!("{part}: {}", name.as_ref()?))).collect(),
        );
        let delivery =
            [&self.ui_delivery_role, &self.required_gate].into_iter().flatten().chain(&self.contract_refs.0);
        let delivery = Prose(delivery.cloned().collect());
        let facts = [
            ("What you may change", &self.paths),
            ("Commands that must pass", &self.verify),
            ("Builds on", &self.after),
            ("UI delivery", &delivery),
            ("People", &people),
        ];
        for (at, (heading, field)) in prose.iter().chain(&facts).enumerate() {
            let body = match field.items().collect::<Vec<_>>()[..] {
                [] => continue,
                [only] if at < prose.len() => only.to_owned(),
                ref items if at < prose.len() => {
                    joined(items.iter().map(|item| format!("- {}", item.replace('\n', "\n  "))), "\n")
                }
                ref items => {
                    joined(items.iter().map(|item| format!("    {}", item.replace('\n', "\n    "))), "\n")
                }
            };
            brief += &format!("\n## {heading}\n\n{body}\n");
        }
        brief
    }
}
