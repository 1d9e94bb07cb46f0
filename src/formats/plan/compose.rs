//! Writes a goal's brief from its packet, so that the worker does not need to read the plan.

use super::{Packet, Prose};
use crate::{formats::brief::title_of, model::text::joined};

impl Packet {
    /// A title made from the first line of the objective. It is empty if there is no objective.
    pub(super) fn title_from_objective(&self) -> String {
        title_of(self.objective.items().flat_map(str::lines).next().unwrap_or_default())
    }

    /// Writes the brief: the brief file or else a title, and then a section for each field that is set.
    /// If the packet has a brief file and no prose of its own, the file is returned unchanged.
    pub(super) fn compose_brief(&self, brief_file: Option<&str>, title: &str) -> String {
        let prose_sections = self.prose_sections();
        let has_prose = prose_sections.iter().any(|(_, field)| field.is_set());
        let mut brief = match brief_file {
            Some(text) if !has_prose => return text.to_owned(),
            Some(text) => format!("{}\n", text.trim_end()),
            None => format!("# {title}\n"),
        };
        for (heading, field) in prose_sections {
            append_section(&mut brief, heading, &paragraph_or_list(field));
        }
        for (heading, field) in self.enforced_sections() {
            append_section(&mut brief, heading, &code_block(&field));
        }
        brief
    }

    /// The fields that are only for people and agents to read, each with its heading.
    fn prose_sections(&self) -> [(&str, &Prose); 15] {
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

    /// The fields that the tool enforces, each with its heading.
    fn enforced_sections(&self) -> [(&str, Prose); 5] {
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

fn append_section(brief: &mut String, heading: &str, body: &str) {
    if !body.is_empty() {
        *brief += &format!("\n## {heading}\n\n{body}\n");
    }
}

/// Formats a single item as a paragraph, and several as a bulleted list.
fn paragraph_or_list(field: &Prose) -> String {
    match field.items().collect::<Vec<_>>()[..] {
        [only] => only.to_owned(),
        ref items => joined(items.iter().map(|item| format!("- {}", item.replace('\n', "\n  "))), "\n"),
    }
}

fn code_block(field: &Prose) -> String {
    joined(field.items().flat_map(str::lines).map(|line| format!("    {line}")), "\n")
}
