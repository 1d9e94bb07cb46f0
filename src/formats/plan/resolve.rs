//! Checks a packet, and makes the spec that its goal is created with.

use super::Packet;
use crate::{
    formats::{
        brief::{BLOCKED_BY, Brief, goal_named},
        ui_fields::UiFields,
    },
    model::{event::Spec, ids::GoalId, plan::Fault, policy::Policy, scope::Scope, ui::Slice},
};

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
    /// Joins the fields with what the text of the brief file declares, on top of `defaults`.
    /// With faults, the result serves only to find those of other goals. `exists` knows the run's goals.
    pub fn resolve(
        &self,
        exists: &dyn Fn(&GoalId) -> bool,
        document: Option<&str>,
        defaults: &Spec,
        faults: &mut Vec<Fault>,
    ) -> Option<Resolved> {
        let mut check = Check { packet: self, faults };
        let id = check.id();
        let declared = check.brief(document);
        let paths = check.scope();
        let mentioned =
            declared.mentioned.into_iter().filter(|other| exists(other) && Some(other) != id.as_ref());
        let after =
            check.dependencies(&declared.after.into_iter().chain(mentioned).collect::<Vec<_>>(), exists);
        let ui = check.slice(declared.ui);
        check.commands();
        check.people(&defaults.policy);

        let id = id?;
        let title = [declared.title, self.headline()].into_iter().find(|title| !title.is_empty());
        let title = title.unwrap_or_else(|| id.to_string());
        let brief = self.compose(document, &title);
        let spec = Spec {
            title,
            paths,
            after,
            verify: self.verify.0.clone(),
            worker: self.worker.clone(),
            reviewer: self.reviewer.clone(),
            report_only: self.report_only,
            holds: declared.holds,
            unready: self.unready(!defaults.default_verify.is_empty()),
            ui,
            ..defaults.clone()
        };
        Some(Resolved { id, spec, brief })
    }
}

/// Reads one packet's fields, and gathers what is wrong with them.
struct Check<'a> {
    packet: &'a Packet,
    faults: &'a mut Vec<Fault>,
}

impl Check<'_> {
    fn fault(&mut self, field: &str, message: impl ToString) {
        self.faults.push(Fault::new(self.packet.name(), field, message));
    }

    /// Reports that something is missing, unless one of the `fields` that could give it was unreadable.
    fn lacks(&mut self, fields: &[&str], message: &str) {
        if !fields.iter().any(|field| self.packet.is_unread(field)) {
            self.fault(fields[0], message);
        }
    }

    fn id(&mut self) -> Option<GoalId> {
        let [id] = &self.packet.id.0[..] else {
            self.lacks(&["id"], "a goal needs one id");
            return None;
        };
        id.parse().map_err(|cause| self.fault("id", cause)).ok()
    }

    fn brief(&mut self, document: Option<&str>) -> Brief {
        if self.packet.brief.is_none() && document.is_none() && !self.packet.objective.is_set() {
            self.lacks(&["brief", "objective"], "a goal needs a brief or an objective");
        }
        let mut declared = Brief::parse(document.unwrap_or_default());
        let objective = Brief::parse(&self.packet.objective.0.join("\n"));
        declared.after.extend(objective.after);
        declared.mentioned.extend(objective.mentioned);
        declared.faults.extend(objective.faults.into_iter().filter(|(header, _)| *header == BLOCKED_BY));
        for (header, cause) in &declared.faults {
            self.fault(header, cause);
        }
        declared
    }

    fn scope(&mut self) -> Scope {
        let entries = &self.packet.paths.0;
        match (self.packet.report_only, entries.is_empty()) {
            (true, true) => {}
            (true, false) => self.fault("paths", "a report-only goal has no scope"),
            (false, true) => {
                self.lacks(&["paths", "reportOnly"], "a goal needs paths, unless it is reportOnly")
            }
            (false, false) => match Scope::new(entries) {
                Ok(scope) => return scope,
                Err(whole) => {
                    let each: Vec<_> =
                        entries.iter().filter_map(|entry| Scope::normalise(entry).err()).collect();
                    for error in if each.is_empty() { vec![whole] } else { each } {
                        self.fault("paths", error);
                    }
                }
            },
        }
        Scope::default()
    }

    fn dependencies(&mut self, declared: &[GoalId], exists: &dyn Fn(&GoalId) -> bool) -> Vec<GoalId> {
        let mut named: Vec<_> = declared.iter().map(|id| (id.clone(), BLOCKED_BY)).collect();
        for item in &self.packet.after.0 {
            match goal_named(item.trim()) {
                Some(id) => named.push((id, "after")),
                None => self.fault("after", format!("{item:?} is not a goal id")),
            }
        }
        named.sort();
        named.dedup_by(|a, b| a.0 == b.0);
        for (id, field) in named.iter().filter(|(id, _)| !exists(id)) {
            self.fault(field, format!("there is no goal {id}"));
        }
        named.into_iter().map(|(id, _)| id).collect()
    }

    fn slice(&mut self, declared: UiFields) -> Option<Slice> {
        let packet = self.packet;
        let role = packet.ui_delivery_role.clone().or(declared.role.clone());
        // With no role, a brief's words about contracts are only prose.
        let declared = if role.is_some() { declared } else { UiFields::default() };
        let refs = packet.contract_refs.items().flat_map(|item| item.split(','));
        let fields = UiFields {
            role,
            gate: packet.required_gate.clone().or(declared.gate),
            refs: refs.map(|item| item.trim().to_owned()).chain(declared.refs).collect(),
        };
        fields.resolve().unwrap_or_else(|faults| {
            faults.iter().for_each(|(field, cause)| self.lacks(&[field], cause));
            None
        })
    }

    fn commands(&mut self) {
        if self.packet.verify.0.iter().any(|command| command.trim().is_empty()) {
            self.fault("verify", "a command is empty");
        }
    }

    fn people(&mut self, policy: &Policy) {
        let Packet { worker, reviewer, .. } = self.packet;
        if matches!((worker, reviewer), (Some(worker), Some(reviewer)) if worker.is(reviewer)) {
            self.fault("reviewer", "a goal's worker cannot be its reviewer");
        }
        for (field, name) in [("worker", worker), ("reviewer", reviewer)] {
            if let Some(stranger) = name.as_ref().filter(|name| !policy.admits(name)) {
                self.fault(field, format!("{stranger} is not among the policy's actors"));
            }
        }
    }
}
