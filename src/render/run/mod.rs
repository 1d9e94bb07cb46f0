//! The outcomes of the commands on a run.

mod status;

use super::text::{BOLD, DIM, GOOD, PLAIN, Render, Text};
use crate::{
    model::{
        run::UatItem,
        text::{counted, joined},
        ui::Contract,
    },
    ops::{contract::Contracts, next::Queue, plan::Planned, uat::Acceptance},
};

/// Describes a UI contract in one line.
pub(super) fn describe_contract(name: &str, state: &Contract) -> String {
    let baseline = if state.baseline_validated { "VALIDATED" } else { "UNVALIDATED" };
    format!("{name}@{} is {}, with its baseline {baseline}", state.revision, state.readiness)
}

/// Describes an acceptance item in one line.
pub(super) fn describe_uat_item(item: &UatItem) -> String {
    format!("{} ({}) {}", item.id, item.disposition, item.text)
}

impl Render for Queue {
    fn render(&self, text: &mut Text) {
        if self.ready.is_empty() {
            text.line("No goal may start now");
        } else {
            text.put(GOOD, "Ready").line(format!(": {}", joined(&self.ready, " ")));
        }
        for goal in &self.waiting {
            text.put(BOLD, &goal.goal_id).line(" waits");
            for gate in &goal.reasons {
                text.put(PLAIN, format!("  {}", gate.message))
                    .put(DIM, format!("  [{}]", gate.code))
                    .line("");
            }
        }
    }
}

impl Render for Planned {
    fn render(&self, text: &mut Text) {
        let mut goals: Vec<_> = self.goals.iter().collect();
        let width = goals.iter().map(|goal| goal.goal_id.as_str().len()).max().unwrap_or(0);
        goals.sort_by_key(|goal| goal.placement.wave);
        for wave in goals.chunk_by(|a, b| a.placement.wave == b.placement.wave) {
            text.put(BOLD, format!("Wave {}", wave[0].placement.wave)).line("");
            for goal in wave {
                let reasons = goal.placement.reasons.join("; ");
                if reasons.is_empty() {
                    text.line(format!("  {}", goal.goal_id));
                } else {
                    text.put(PLAIN, format!("  {:width$}  ", goal.goal_id)).put(DIM, reasons).line("");
                }
            }
        }
        let created = counted(self.created.len(), "goal");
        let updated = self.updated.len();
        if self.dry_run {
            text.line(format!("Would create {created} in run {}, and update {updated}", self.run_id));
        } else {
            text.line(format!("Created {created} in run {}, and updated {updated}", self.run_id));
        }
    }
}

impl Render for Contracts {
    fn render(&self, text: &mut Text) {
        if self.contracts.is_empty() {
            text.line("No contract is recorded");
        }
        for (name, state) in &self.contracts {
            text.line(describe_contract(name, state));
        }
    }
}

impl Render for Acceptance {
    fn render(&self, text: &mut Text) {
        text.line(counted(self.items.len(), "acceptance item"))
            .fields("items", self.items.iter().map(describe_uat_item));
        text.fields("plan", self.followup_path.iter().map(|path| path.display()));
    }
}
