//! Writes a packet's fields into a brief that needs no other document.

use super::{Packet, Prose};
use crate::{formats::brief::title_of, model::text::joined};

impl Packet {
    /// The title that its objective gives, which is empty if it has none.
    pub(super) fn headline(&self) -> String {
        title_of(self.objective.items().flat_map(str::lines).next().unwrap_or_default())
    }

    /// The brief file as it is, or with the packet's prose and its facts after it.
    pub(super) fn compose(&self, document: Option<&str>, title: &str) -> String {
        let prose = self.prose();
        let mut brief = match document {
            Some(document) if !prose.iter().any(|(_, field)| field.is_set()) => return document.to_owned(),
            Some(document) => format!("{}\n", document.trim_end()),
            None => format!("# {title}\n"),
        };
        let prose = prose.map(|(heading, field)| (heading, paragraph_or_list(field)));
        let facts = self.facts().map(|(heading, field)| (heading, code_block(&field)));
        for (heading, body) in prose.iter().chain(&facts).filter(|(_, body)| !body.is_empty()) {
            brief += &format!("\n## {heading}\n\n{body}\n");
        }
        brief
    }

    fn prose(&self) -> [(&str, &Prose); 15] {
        [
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
        ]
    }

    /// The fields that the tool acts on.
    fn facts(&self) -> [(&str, Prose); 5] {
        let delivery = self.ui_delivery_role.iter().chain(&self.required_gate).chain(&self.contract_refs.0);
        let worker = self.worker.iter().map(|name| format!("Worker: {name}"));
        let reviewer = self.reviewer.iter().map(|name| format!("Reviewer: {name}"));
        [
            ("What you may change", self.paths.clone()),
            ("Commands that must pass", self.verify.clone()),
            ("Builds on", self.after.clone()),
            ("UI delivery", Prose(delivery.cloned().collect())),
            ("People", Prose(worker.chain(reviewer).collect())),
        ]
    }
}

fn paragraph_or_list(field: &Prose) -> String {
    match field.items().collect::<Vec<_>>()[..] {
        [only] => only.to_owned(),
        ref items => joined(items.iter().map(|item| format!("- {}", item.replace('\n', "\n  "))), "\n"),
    }
}

fn code_block(field: &Prose) -> String {
    joined(field.items().flat_map(str::lines).map(|line| format!("    {line}")), "\n")
}
