//! Turns the result of `status` into rows, which both the job summary and the JUnit report show.

use crate::{
    Error, Result,
    model::{
        goal::Status,
        text::{counted, joined},
    },
    ops::status::{GoalStatus, Overview, RunStatus, RunSummary, Standing},
};

/// The result of `status`, ready to be written as [Markdown](Self::markdown) or [JUnit XML](Self::junit).
#[derive(Debug)]
pub struct StatusReport {
    /// The run's id, or the program's name if the report is not about one run.
    pub(super) name: String,
    pub(super) heading: String,
    /// The heading of the first column: `Goal` or `Run`.
    pub(super) row_noun: &'static str,
    pub(super) rows: Vec<ReportRow>,
    /// Why the run is not complete.
    pub(super) incomplete: Vec<String>,
    /// The error that kept `status` from reading the run at all.
    pub(super) error: Option<Error>,
}

/// One goal of a run, or one run in the list of runs.
#[derive(Debug)]
pub(super) struct ReportRow {
    pub id: String,
    pub status: String,
    /// A goal's title, or a run's counts of goals.
    pub about: String,
    pub result: RowResult,
    pub notes: Vec<RowNote>,
}

/// A fact about a goal, shown as `label: text`.
#[derive(Debug)]
pub(super) struct RowNote {
    pub label: &'static str,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum RowResult {
    Passed,
    /// Unfinished work also counts as failed, so that a report is never green while the run is incomplete.
    Failed,
    Skipped,
}

impl StatusReport {
    /// Builds the report. When `--require-complete` fails, its error carries the run's status, and
    /// the report shows that status.
    pub fn of(result: &Result<Overview>) -> Self {
        match result {
            Ok(Overview::Run(run)) => Self::of_run(run),
            Ok(Overview::Runs { runs }) => Self {
                rows: runs.iter().map(run_row).collect(),
                ..Self::without_run(counted(runs.len(), "run"))
            },
            Err(error) => match error.outcome::<RunStatus>() {
                Some(run) => Self::of_run(run),
                None => Self {
                    error: Some(error.clone()),
                    ..Self::without_run("The status could not be read".to_owned())
                },
            },
        }
    }

    fn of_run(run: &RunStatus) -> Self {
        let state = if run.incomplete.is_empty() { "complete" } else { "not complete" };
        Self {
            name: run.run_id.to_string(),
            heading: format!("Run {} is {state}", run.run_id),
            row_noun: "Goal",
            rows: run.goals.iter().map(goal_row).collect(),
            incomplete: run.incomplete.clone(),
            error: None,
        }
    }

    fn without_run(heading: String) -> Self {
        Self {
            name: "work-package".to_owned(),
            heading,
            row_noun: "Run",
            rows: Vec::new(),
            incomplete: Vec::new(),
            error: None,
        }
    }
}

fn run_row(run: &RunSummary) -> ReportRow {
    let (status, result) =
        if run.complete { ("complete", RowResult::Passed) } else { ("incomplete", RowResult::Failed) };
    ReportRow {
        id: run.run_id.to_string(),
        status: status.to_owned(),
        about: joined(run.counts.iter().map(|(status, count)| format!("{count} {status}")), ", "),
        result,
        notes: Vec::new(),
    }
}

fn goal_row(goal: &GoalStatus) -> ReportRow {
    let result = match goal.status {
        _ if !goal.damage.is_empty() => RowResult::Failed,
        Standing::Is(Status::Verified) => RowResult::Passed,
        Standing::Is(Status::Cancelled) => RowResult::Skipped,
        _ => RowResult::Failed,
    };
    ReportRow {
        id: goal.goal_id.to_string(),
        status: goal.status.to_string(),
        about: goal.title.clone(),
        result,
        notes: goal_notes(goal),
    }
}

fn goal_notes(goal: &GoalStatus) -> Vec<RowNote> {
    let mut notes = Vec::new();
    let mut add = |label, text: &dyn ToString| notes.push(RowNote { label, text: text.to_string() });
    if goal.round > 0 {
        add("Round", &goal.round);
    }
    if goal.unreviewed {
        add("Review", &"none was asked for");
    }
    if goal.stale {
        add("Claim", &"stale");
    }
    if let Some(commit) = goal.landed_commit {
        add("Landed", &commit.short());
    }
    for damage in &goal.damage {
        add("Damage", damage);
    }
    for finding in &goal.open_findings {
        add("Open", finding);
    }
    if let Some(halt) = &goal.halt {
        add("Because", &halt.reason);
        if let Some(owner) = &halt.owner {
            add("Owner", owner);
        }
    } else {
        for gate in &goal.next.reasons {
            add("Waits", &gate.message);
        }
    }
    if let Some(command) = &goal.next.command {
        add("Next", command);
    }
    notes
}
