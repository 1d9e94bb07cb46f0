//! The text of `status`, which shows a scheduler all that it needs to resume a run.

use std::fmt::Display;

use indexmap::IndexMap;

use super::{describe_contract, describe_uat_item};
use crate::{
    Code,
    model::{
        goal::Status,
        run::Disposition,
        text::{counted, joined, one_line, shortened},
    },
    ops::status::{GoalStatus, Overview, PostedComment, RunStatus, Standing},
    render::{
        goal::status_style,
        text::{BOLD, DIM, GOOD, PLAIN, Render, Text, WARN},
    },
};

/// The width of the status column. `in-progress` and `implemented` are the longest statuses.
const STATUS_WIDTH: usize = 11;
const COMMENTS_SHOWN: usize = 3;
const COMMENT_WIDTH: usize = 200;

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
            text.put(BOLD, format!("{:width$}  ", run.run_id)).put(PLAIN, describe_counts(&run.counts));
            text.put(GOOD, if run.complete { "  complete" } else { "" }).line("");
        }
        text.put(DIM, "`work-package status --run ID` shows a run's goals, with the next step of each.")
            .line("");
    }
}

fn describe_counts(counts: &IndexMap<String, usize>) -> String {
    if counts.is_empty() {
        return "no goals".to_owned();
    }
    joined(counts.iter().map(|(status, count)| format!("{count} {status}")), ", ")
}

impl Render for RunStatus {
    fn render(&self, text: &mut Text) {
        headline(self, text);
        text.fields("target", &self.state.target);
        if !self.usage.is_empty() && self.goals.len() > 1 {
            text.field("used", self.usage);
        }
        text.fields("comment", latest_comments(&self.comments));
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
                goal_row(goal, width, text);
                goal_details(goal, width, text);
            }
        }
        if !self.state.contracts.is_empty() || !self.state.uat.is_empty() {
            text.line("");
        }
        text.fields(
            "contracts",
            self.state.contracts.iter().map(|(name, state)| describe_contract(name, state)),
        );
        text.fields("uat", self.state.uat.iter().map(describe_uat_item));
        let fix_now = self.state.uat.iter().filter(|item| item.disposition == Disposition::FixNow);
        let resolve_command =
            |id| format!("work-package uat --run {} --resolve {id} --reason TEXT", self.run_id);
        text.fields("next", fix_now.map(|item| resolve_command(&item.id)));
    }
}

fn headline(run: &RunStatus, text: &mut Text) {
    text.put(BOLD, format!("Run {}", run.run_id));
    if run.complete {
        text.put(GOOD, " is complete");
    } else {
        text.put(PLAIN, " is not complete");
    }
    let mut counts = IndexMap::new();
    // When only one goal is shown, it has no wave. Counts would then mislead, so there are none.
    for goal in run.goals.iter().filter(|goal| goal.wave.is_some()) {
        let state = if goal.landed_commit.is_some() { "landed".to_owned() } else { goal.status.to_string() };
        *counts.entry(state).or_default() += 1;
    }
    text.line(if counts.is_empty() { String::new() } else { format!(": {}", describe_counts(&counts)) });
}

fn goal_row(goal: &GoalStatus, width: usize, text: &mut Text) {
    text.put(BOLD, format!("  {:width$}", goal.goal_id));
    text.put(status_style(goal.status), format!("  {:STATUS_WIDTH$}", goal.status.to_string()));
    text.put(PLAIN, format!("  {}", goal.title));
    let facts = goal_facts(goal);
    if !facts.is_empty() {
        text.put(DIM, format!("  ({})", facts.join(", ")));
    }
    text.put(WARN, if goal.stale { "  stale claim" } else { "" }).line("");
}

/// Returns the short facts that follow a goal's title.
fn goal_facts(goal: &GoalStatus) -> Vec<String> {
    let mut facts = Vec::new();
    if goal.round > 0 {
        facts.push(format!("round {}", goal.round));
    }
    if let Some(worker) = &goal.worker {
        facts.push(format!("worker {worker}"));
    }
    if let Some(behind) = goal.behind
        && behind > 0
    {
        facts.push(format!("{} behind", counted(behind, "commit")));
    }
    if goal.retries > 0 {
        facts.push(format!("requeued {}", counted(goal.retries as usize, "time")));
    }
    if goal.unreviewed {
        facts.push("unreviewed".to_owned());
    }
    if let Some(commit) = goal.landed_commit {
        facts.push(format!("landed as {}", commit.short()));
    }
    if !goal.usage.is_empty() {
        facts.push(goal.usage.to_string());
    }
    facts
}

/// One line for each of the last few comments. `log` has them all, in full.
fn latest_comments(comments: &[PostedComment]) -> impl Iterator<Item = String> {
    comments[comments.len().saturating_sub(COMMENTS_SHOWN)..].iter().map(|comment| {
        let author = comment.actor.as_ref().map(|actor| format!("{actor}: ")).unwrap_or_default();
        format!("{author}{}", shortened(&one_line(&comment.text), COMMENT_WIDTH))
    })
}

/// Adds the lines under a goal's row: what stops the goal, where its files are, and what to run next.
fn goal_details(goal: &GoalStatus, width: usize, text: &mut Text) {
    let mut line = |label: &str, value: &dyn Display| {
        text.put(DIM, format!("  {:width$}  {label:STATUS_WIDTH$}  ", "")).line(value);
    };
    let next_command = &goal.next.command;
    let shut_gates = &goal.next.reasons;

    for damage in &goal.damage {
        line("damage", damage);
    }
    if let Some(halt) = &goal.halt {
        line("because", &halt.reason);
        if let Some(owner) = &halt.owner {
            line("owner", owner);
        }
        // Skip this line if it would only repeat the next command.
        if let Some(needs) = &halt.next
            && !next_command.as_ref().is_some_and(|command| command.starts_with(needs))
        {
            line("needs", needs);
        }
    } else {
        for gate in shut_gates {
            line("waits", &gate.message);
        }
    }
    if goal.landed_commit.is_none() && goal.status != Standing::Is(Status::Cancelled) {
        for finding in &goal.open_findings {
            line("open", finding);
        }
        for refusal in &goal.refused_by_host {
            line("refused", refusal);
        }
    }
    for command in &goal.flaky {
        line("flaky", command);
    }
    for comment in latest_comments(&goal.comments) {
        line("comment", &comment);
    }
    if goal.status == Standing::Is(Status::InProgress) {
        for path in &goal.conflicts {
            line("conflict", path);
        }
        if let Some(path) = &goal.worktree_path {
            line("worktree", &path.display());
        }
    }
    let needs_verdict =
        shut_gates.iter().any(|gate| matches!(gate.code, Code::VerdictRequired | Code::LowConfidence));
    if needs_verdict && let Some(path) = &goal.verdict_path {
        line("form", &path.display());
    }
    if let Some(command) = next_command {
        line("next", command);
    }
}
