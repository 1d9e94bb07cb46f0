//! Validates a packet, and builds the spec and the brief that its goal is created with.

use super::Packet;
use crate::{
    formats::{
        brief::{BLOCKED_BY, Brief, parse_goal_reference},
        ui_fields::UiFields,
    },
    model::{event::Spec, ids::GoalId, plan::Fault, policy::Policy, scope::Scope, ui::UiSlice},
};

/// A goal that is ready to be created.
#[derive(Debug, Clone)]
pub struct ResolvedGoal {
    /// The id, which is valid but may already be in use.
    pub id: GoalId,
    /// The scope, dependencies, commands and policy that the goal's first event records.
    pub spec: Spec,
    /// The full text of the goal's brief.
    pub brief: String,
}

impl Packet {
    /// Combines the packet's fields with what its brief declares, and takes the rest from `defaults`.
    ///
    /// `exists` tells whether the run has, or will have, a goal with some id. `brief_file` is the text of
    /// the file that the packet's `brief` names.
    ///
    /// Returns `None` if the packet has no valid id. If any fault was added, the goal must not be created:
    /// the result is then only good for finding faults in other goals.
    pub fn resolve(
        &self,
        exists: &dyn Fn(&GoalId) -> bool,
        brief_file: Option<&str>,
        defaults: &Spec,
        faults: &mut Vec<Fault>,
    ) -> Option<ResolvedGoal> {
        let mut validator = PacketValidator { packet: self, faults };
        let id = validator.read_id();
        let declared = validator.read_brief(brief_file);
        let paths = validator.read_scope();

        let mut declared_dependencies = declared.after;
        for mentioned in declared.mentioned {
            if exists(&mentioned) && Some(&mentioned) != id.as_ref() {
                declared_dependencies.push(mentioned);
            }
        }
        let after = validator.read_dependencies(declared_dependencies, exists);
        let ui = validator.read_ui_slice(declared.ui);
        validator.check_commands();
        validator.check_people(&defaults.policy);

        let id = id?;
        let mut title = declared.title;
        if title.is_empty() {
            title = self.title_from_objective();
        }
        if title.is_empty() {
            title = id.to_string();
        }
        let brief = self.compose_brief(brief_file, &title);
        let spec = Spec {
            title,
            paths,
            after,
            verify: self.verify.0.clone(),
            worker: self.worker.clone(),
            reviewer: self.reviewer.clone(),
            agent: self.agent.clone(),
            review_agent: self.review_agent.clone(),
            report_only: self.report_only,
            holds: declared.holds,
            unready: self.missing_for_ready(&defaults.default_verify),
            ui,
            ..defaults.clone()
        };
        Some(ResolvedGoal { id, spec, brief })
    }
}

/// Reads the fields of one packet, and collects their faults.
struct PacketValidator<'a> {
    packet: &'a Packet,
    faults: &'a mut Vec<Fault>,
}

impl PacketValidator<'_> {
    fn add_fault(&mut self, field: &str, message: impl ToString) {
        self.faults.push(Fault::new(self.packet.name(), field, message));
    }

    /// Adds a fault to the first of `fields`, which are the fields that could have supplied what is missing.
    /// If one of them was unreadable, it already has a fault, and nothing is added.
    fn add_fault_unless_unreadable(&mut self, fields: &[&str], message: &str) {
        if !fields.iter().any(|field| self.packet.is_unreadable(field)) {
            self.add_fault(fields[0], message);
        }
    }

    fn read_id(&mut self) -> Option<GoalId> {
        let [id] = &self.packet.id.0[..] else {
            self.add_fault_unless_unreadable(&["id"], "a goal needs one id");
            return None;
        };
        match id.parse() {
            Ok(id) => Some(id),
            Err(cause) => {
                self.add_fault("id", cause);
                None
            }
        }
    }

    /// What the brief file declares, together with any dependencies that the objective declares.
    fn read_brief(&mut self, brief_file: Option<&str>) -> Brief {
        if self.packet.brief.is_none() && brief_file.is_none() && !self.packet.objective.is_set() {
            self.add_fault_unless_unreadable(&["brief", "objective"], "a goal needs a brief or an objective");
        }
        let mut declared = Brief::parse(brief_file.unwrap_or_default());
        let objective = Brief::parse(&self.packet.objective.0.join("\n"));
        declared.after.extend(objective.after);
        declared.mentioned.extend(objective.mentioned);
        declared.faults.extend(objective.faults.into_iter().filter(|(header, _)| *header == BLOCKED_BY));
        for (header, cause) in &declared.faults {
            self.add_fault(header, cause);
        }
        declared
    }

    /// The goal's scope. It is empty for a report-only goal, and after a fault.
    fn read_scope(&mut self) -> Scope {
        let entries = &self.packet.paths.0;
        if self.packet.report_only {
            if !entries.is_empty() {
                self.add_fault("paths", "a report-only goal has no scope");
            }
            return Scope::default();
        }
        if entries.is_empty() {
            self.add_fault_unless_unreadable(
                &["paths", "reportOnly"],
                "a goal needs paths, unless it is reportOnly",
            );
            return Scope::default();
        }
        let first_error = match Scope::new(entries) {
            Ok(scope) => return scope,
            Err(error) => error,
        };
        // `Scope::new` stops at the first error, so check each entry to report them all.
        let mut errors: Vec<_> = entries.iter().filter_map(|entry| Scope::normalise(entry).err()).collect();
        if errors.is_empty() {
            errors.push(first_error);
        }
        for error in errors {
            self.add_fault("paths", error);
        }
        Scope::default()
    }

    /// The dependencies that the brief `declared` and those in the `after` field, sorted and unique.
    fn read_dependencies(&mut self, declared: Vec<GoalId>, exists: &dyn Fn(&GoalId) -> bool) -> Vec<GoalId> {
        // Each id is paired with the field that named it, for the fault if there is no such goal.
        let mut dependencies: Vec<_> = declared.into_iter().map(|id| (id, BLOCKED_BY)).collect();
        for item in &self.packet.after.0 {
            match parse_goal_reference(item.trim()) {
                Some(id) => dependencies.push((id, "after")),
                None => self.add_fault("after", format!("{item:?} is not a goal id")),
            }
        }
        dependencies.sort();
        dependencies.dedup_by(|(a, _), (b, _)| a == b);
        for (id, field) in &dependencies {
            if !exists(id) {
                self.add_fault(field, format!("there is no goal {id}"));
            }
        }
        dependencies.into_iter().map(|(id, _)| id).collect()
    }

    /// The packet's role and gate override those that the brief `declared`. The contracts of both count.
    fn read_ui_slice(&mut self, declared: UiFields) -> Option<UiSlice> {
        let packet = self.packet;
        let role = packet.ui_delivery_role.clone().or(declared.role.clone());
        // If the goal has no role, whatever the brief says about contracts is only prose.
        let declared = if role.is_some() { declared } else { UiFields::default() };
        let packet_refs = packet.contract_refs.items().flat_map(|item| item.split(','));
        let fields = UiFields {
            role,
            gate: packet.required_gate.clone().or(declared.gate),
            refs: packet_refs.map(|item| item.trim().to_owned()).chain(declared.refs).collect(),
        };
        match fields.resolve() {
            Ok(slice) => slice,
            Err(faults) => {
                for (field, cause) in faults {
                    self.add_fault_unless_unreadable(&[field], &cause);
                }
                None
            }
        }
    }

    fn check_commands(&mut self) {
        if self.packet.verify.0.iter().any(|command| command.trim().is_empty()) {
            self.add_fault("verify", "a command is empty");
        }
    }

    fn check_people(&mut self, policy: &Policy) {
        let Packet { worker, reviewer, .. } = self.packet;
        if let (Some(worker), Some(reviewer)) = (worker, reviewer)
            && worker.is(reviewer)
        {
            self.add_fault("reviewer", "a goal's worker cannot be its reviewer");
        }
        for (field, name) in [("worker", worker), ("reviewer", reviewer)] {
            if let Some(name) = name
                && !policy.allows_actor(name)
            {
                self.add_fault(field, format!("{name} is not among the policy's actors"));
            }
        }
    }
}
