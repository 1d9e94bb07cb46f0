//! The outcomes of the commands on a run.

use super::{
    goal::style_of,
    text::{BAD, BOLD, DIM, GOOD, PLAIN, Render, Text, WARN},
};
use crate::{
    model::{
        run::UatItem,
        text::{counted, joined},
        ui::Contract,
    },
    ops::{
        contract::Contracts,
        next::Queue,
        plan::Planned,
        status::{GoalStatus, Overview, RunStatus, Standing},
        uat::Acceptance,
    },
};

impl Render for Overview {
    fn render(&self, text: &mut Text) {
        let runs = match self {
            Self::Run(run) => return run.render(text),
            Self::Runs { runs } => runs,
        };
        if runs.is_empty() {
            text.line("There are no runs. `work-package create` or `work-package plan` makes one.");
        }
        for run in runs {
            let counts = joined(run.counts.iter().map(|(status, count)| format!("{count} {status}")), ", ");
            text.put(BOLD, &run.run_id)
                .put(GOOD, if run.complete { "  complete" } else { "" })
                .line(format!("  {counts}"));
        }
    }
}

impl Render for RunStatus {
    fn render(&self, text: &mut Text) {
        text.put(BOLD, format!("Run {}", self.run_id));
        match self.complete {
            true => text.put(GOOD, " is complete").line(""),
            false => text.line(" is not complete"),
        };
        let width = self.goals.iter().map(|goal| goal.goal_id.as_str().len()).max().unwrap_or(0);
        for wave in self.goals.chunk_by(|a, b| a.wave == b.wave) {
            text.line("");
            if let Some(number) = wave[0].wave {
                text.put(BOLD, format!("Wave {number}")).line("");
            }
            wave.iter().for_each(|goal| row(goal, width, text));
        }
        if !self.state.contracts.is_empty() || !self.state.uat.is_empty() {
            text.line("")
                .fields("contracts", self.state.contracts.iter().map(|(name, state)| contract(name, state)));
            text.fields("uat", self.state.uat.iter().map(item));
        }
    }
}

fn row(goal: &GoalStatus, width: usize, text: &mut Text) {
    let style = if let Standing::Is(status) = goal.status { style_of(status) } else { BAD };
    let facts = [
        (goal.round > 0).then(|| format!("round {}", goal.round)),
        goal.worker.as_ref().map(|worker| format!("worker {worker}")),
        goal.behind
            .filter(|behind| *behind > 0)
            .map(|behind| format!("{} behind", counted(behind, "commit"))),
        (goal.retries > 0).then(|| format!("requeued {}", counted(goal.retries as usize, "time"))),
        goal.unreviewed.then(|| "unreviewed".to_owned()),
        goal.landed_commit.map(|commit| format!("landed as {}", commit.short())),
    ];
    let facts = Some(joined(facts.into_iter().flatten(), ", ")).filter(|facts| !facts.is_empty());
    text.put(BOLD, format!("  {:<width$}", goal.goal_id))
        .put(style, format!("  {:<11}", goal.status.to_string()));
    text.put(PLAIN, format!("  {}", goal.title))
        .put(DIM, facts.map(|facts| format!("  ({facts})")).unwrap_or_default());
    text.put(WARN, if goal.stale { "  stale claim" } else { "" }).line("");
    let mut below =
        |label: &str, line: String| _ = text.put(DIM, format!("  {:width$}  {label:<11}  ", "")).line(line);
    goal.damage.iter().for_each(|fault| below("damage", fault.clone()));
    if let Some(halt) = &goal.halt {
        below("because", halt.reason.clone());
        halt.owner.iter().for_each(|owner| below("owner", owner.to_string()));
        halt.next
            .iter()
            .filter(|next| Some(*next) != goal.next.command.as_ref())
            .for_each(|next| below("needs", next.clone()));
    }
    goal.open_findings.iter().for_each(|finding| below("open", finding.to_string()));
    goal.next
        .reasons
        .iter()
        .filter(|_| goal.halt.is_none())
        .for_each(|gate| below("waits", gate.message.clone()));
    goal.next.command.iter().for_each(|command| below("next", command.clone()));
    goal.next
        .reasons
        .iter()
        .take(1)
        .filter(|_| goal.next.command.is_none() && goal.after.is_empty())
        .for_each(|gate| below("way out", gate.hint.clone()));
}

pub(super) fn contract(name: &str, state: &Contract) -> String {
    let baseline = if state.baseline_validated { "VALIDATED" } else { "UNVALIDATED" };
    format!("{name}@{} is {}, with its baseline {baseline}", state.revision, state.readiness)
}

pub(super) fn item(item: &UatItem) -> String {
    format!("{} ({}) {}", item.id, item.disposition, item.text)
}

impl Render for Queue {
    fn render(&self, text: &mut Text) {
        match self.ready.is_empty() {
            true => text.line("No goal may start now"),
            false => text.put(GOOD, "Ready").line(format!(": {}", joined(&self.ready, " "))),
        };
        for goal in &self.waiting {
            text.put(BOLD, &goal.goal_id).line(" waits");
            goal.reasons.iter().for_each(|gate| _ = text.line(format!("  {gate}")));
        }
    }
}

impl Render for Planned {
    fn render(&self, text: &mut Text) {
        let mut goals: Vec<_> = self.goals.iter().collect();
        goals.sort_by_key(|goal| goal.placement.wave);
        for wave in goals.chunk_by(|a, b| a.placement.wave == b.placement.wave) {
            text.put(BOLD, format!("Wave {}", wave[0].placement.wave)).line("");
            for goal in wave {
                text.put(PLAIN, format!("  {}  ", goal.goal_id))
                    .put(DIM, goal.placement.reasons.join("; "))
                    .line("");
            }
        }
        let (created, updated) = (counted(self.created.len(), "goal"), self.updated.len());
        text.line(format!(
            "{created} {} created in run {}, and {updated} updated",
            if self.dry_run { "would be" } else { "were" },
            self.run_id
        ));
    }
}

impl Render for Contracts {
    fn render(&self, text: &mut Text) {
        if self.contracts.is_empty() {
            text.line("No contract is recorded");
        }
        self.contracts.iter().for_each(|(name, state)| _ = text.line(contract(name, state)));
    }
}

impl Render for Acceptance {
    fn render(&self, text: &mut Text) {
        text.line(counted(self.items.len(), "acceptance item")).fields("items", self.items.iter().map(item));
        text.fields("plan", self.followup_path.iter().map(|path| path.display()));
    }
}
