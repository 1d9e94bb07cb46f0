//! The screen that a scheduler resumes from.

use std::fmt::Display;

use indexmap::IndexMap;

use super::{contract, item};
use crate::{
    Code,
    model::{
        goal::Status,
        run::Disposition,
        text::{counted, joined},
    },
    ops::status::{GoalStatus, Overview, RunStatus, Standing},
    render::{
        goal::style_of,
        text::{BOLD, DIM, GOOD, PLAIN, Render, Text, WARN},
    },
};

/// The width of the status column, which `in-progress` and `implemented` fill.
const STATUS_WIDTH: usize = 11;

impl Render for Overview {
    fn render(&self, text: &mut Text) {
        let runs = match self {
            Self::Run(run) => return run.render(text),
            Self::Runs { runs } => runs,
        };
        if runs.is_empty() {
            text.line("There are no runs. `work-package create` or `work-package plan` makes one.");
            return;
        }
        let width = runs.iter().map(|run| run.run_id.as_str().len()).max().unwrap_or(0);
        for run in runs {
            text.put(BOLD, format!("{:width$}  ", run.run_id)).put(PLAIN, tally(&run.counts));
            text.put(GOOD, if run.complete { "  complete" } else { "" }).line("");
        }
        text.put(DIM, "`work-package status --run ID` shows a run's goals, with the next step of each.")
            .line("");
    }
}

fn tally(counts: &IndexMap<String, usize>) -> String {
    if counts.is_empty() {
        return "no goals".to_owned();
    }
    joined(counts.iter().map(|(status, count)| format!("{count} {status}")), ", ")
}

impl Render for RunStatus {
    fn render(&self, text: &mut Text) {
        headline(self, text);
        text.fields("target", &self.state.target);
        if let Some(next) = &self.next {
            text.fields("because", &self.incomplete).field("next", next);
        }
        let width = self.goals.iter().map(|goal| goal.goal_id.as_str().len()).max().unwrap_or(0);
        for wave in self.goals.chunk_by(|a, b| a.wave == b.wave) {
            text.line("");
            if let Some(number) = wave[0].wave {
                text.put(BOLD, format!("Wave {number}")).line("");
            }
            for goal in wave {
                row(goal, width, text);
                details(goal, width, text);
            }
        }
        if !self.state.contracts.is_empty() || !self.state.uat.is_empty() {
            text.line("");
        }
        text.fields("contracts", self.state.contracts.iter().map(|(name, state)| contract(name, state)));
        text.fields("uat", self.state.uat.iter().map(item));
        let urgent = self.state.uat.iter().filter(|item| item.disposition == Disposition::FixNow);
        let resolve = |id| format!("work-package uat --run {} --resolve {id} --reason TEXT", self.run_id);
        text.fields("next", urgent.map(|item| resolve(&item.id)));
    }
}

fn headline(run: &RunStatus, text: &mut Text) {
    text.put(BOLD, format!("Run {}", run.run_id));
    if run.complete {
        text.put(GOOD, " is complete")
    } else {
        text.put(PLAIN, " is not complete")
    };
    let mut counts = IndexMap::new();
    // A view of one goal has no waves, and cannot count the others.
    for goal in run.goals.iter().filter(|goal| goal.wave.is_some()) {
        let state = if goal.landed_commit.is_some() { "landed".to_owned() } else { goal.status.to_string() };
        *counts.entry(state).or_default() += 1;
    }
    text.line(if counts.is_empty() { String::new() } else { format!(": {}", tally(&counts)) });
}

fn row(goal: &GoalStatus, width: usize, text: &mut Text) {
    let behind = goal.behind.filter(|behind| *behind > 0);
    let facts = [
        (goal.round > 0).then(|| format!("round {}", goal.round)),
        goal.worker.as_ref().map(|worker| format!("worker {worker}")),
        behind.map(|behind| format!("{} behind", counted(behind, "commit"))),
        (goal.retries > 0).then(|| format!("requeued {}", counted(goal.retries as usize, "time"))),
        goal.unreviewed.then(|| "unreviewed".to_owned()),
        goal.landed_commit.map(|commit| format!("landed as {}", commit.short())),
    ];
    let facts = joined(facts.into_iter().flatten(), ", ");
    text.put(BOLD, format!("  {:width$}", goal.goal_id));
    text.put(style_of(goal.status), format!("  {:STATUS_WIDTH$}", goal.status.to_string()));
    text.put(PLAIN, format!("  {}", goal.title));
    if !facts.is_empty() {
        text.put(DIM, format!("  ({facts})"));
    }
    text.put(WARN, if goal.stale { "  stale claim" } else { "" }).line("");
}

/// The lines under a goal's row: what stops it, where its files are, and what to run.
fn details(goal: &GoalStatus, width: usize, text: &mut Text) {
    let mut line = |label: &str, value: &dyn Display| {
        text.put(DIM, format!("  {:width$}  {label:STATUS_WIDTH$}  ", "")).line(value);
    };
    let (command, reasons) = (&goal.next.command, &goal.next.reasons);
    goal.damage.iter().for_each(|fault| line("damage", fault));
    if let Some(halt) = &goal.halt {
        line("because", &halt.reason);
        halt.owner.iter().for_each(|owner| line("owner", owner));
        let is_news = |needs: &&String| command.as_ref().is_none_or(|command| !command.starts_with(*needs));
        halt.next.iter().filter(is_news).for_each(|needs| line("needs", needs));
    } else {
        reasons.iter().for_each(|gate| line("waits", &gate.message));
    }
    if goal.landed_commit.is_none() && goal.status != Standing::Is(Status::Cancelled) {
        goal.open_findings.iter().for_each(|finding| line("open", finding));
    }
    if goal.status == Standing::Is(Status::InProgress) {
        goal.conflicts.iter().for_each(|path| line("conflict", path));
        goal.worktree_path.iter().for_each(|path| line("worktree", &path.display()));
    }
    if reasons.iter().any(|gate| matches!(gate.code, Code::VerdictRequired | Code::LowConfidence)) {
        goal.verdict_path.iter().for_each(|path| line("form", &path.display()));
    }
    command.iter().for_each(|command| line("next", command));
}
