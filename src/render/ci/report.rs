//! What `status` found, as the rows that a job summary and a test report both show.

use serde::Deserialize;

use crate::{
    Code, Error, Result,
    model::{
        event::Halt,
        ids::ObjectId,
        text::{counted, joined},
        verdict::Remark,
    },
    ops::status::Overview,
};

/// The result of `status`, ready to be written as [Markdown](Self::markdown) or [JUnit XML](Self::junit).
#[derive(Debug)]
pub struct Report {
    /// The name of the run, or of the whole list.
    pub(super) name: String,
    pub(super) heading: String,
    /// What each row stands for.
    pub(super) noun: &'static str,
    pub(super) rows: Vec<Row>,
    /// Why the run is not complete.
    pub(super) reasons: Vec<String>,
    /// What kept `status` from reading the run at all.
    pub(super) error: Option<Error>,
}

/// A goal, or a run in the list of runs.
#[derive(Debug)]
pub(super) struct Row {
    pub id: String,
    pub status: String,
    pub about: String,
    pub grade: Grade,
    /// Each with its label, such as `Next`.
    pub notes: Vec<(&'static str, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Grade {
    Passed,
    /// Unfinished work too: a report must not be green while the run is incomplete.
    Failed,
    Skipped,
}

impl Report {
    /// The report on what `status` gave, or on its refusal. `--require-complete` refuses with the
    /// run beside its error, so both are read from their JSON form.
    pub fn of(result: &Result<Overview>) -> Self {
        let document = match result {
            Ok(overview) => serde_json::json!(overview),
            Err(error) => error.to_json(),
        };
        match (Document::deserialize(document), result) {
            (Ok(Document::Run { run_id, incomplete, goals }), _) => Self {
                heading: format!(
                    "Run {run_id} is {}complete",
                    if incomplete.is_empty() { "" } else { "not " }
                ),
                name: run_id,
                noun: "Goal",
                rows: goals.into_iter().map(Row::from).collect(),
                reasons: incomplete,
                error: None,
            },
            (Ok(Document::Runs { runs }), _) => Self {
                heading: counted(runs.len(), "run"),
                rows: runs.into_iter().map(Row::from).collect(),
                ..Self::empty()
            },
            (Err(_), Err(error)) => Self::unread(error.clone()),
            (Err(cause), Ok(_)) => {
                Self::unread(Error::new(Code::Io, cause.to_string(), "Use --format json."))
            }
        }
    }

    fn unread(error: Error) -> Self {
        Self { heading: "The status could not be read".to_owned(), error: Some(error), ..Self::empty() }
    }

    fn empty() -> Self {
        Self {
            name: "work-package".to_owned(),
            heading: String::new(),
            noun: "Run",
            rows: Vec::new(),
            reasons: Vec::new(),
            error: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Document {
    Run { run_id: String, incomplete: Vec<String>, goals: Vec<Goal> },
    Runs { runs: Vec<Run> },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    run_id: String,
    complete: bool,
    counts: indexmap::IndexMap<String, usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Goal {
    goal_id: String,
    status: String,
    title: String,
    round: usize,
    unreviewed: bool,
    stale: bool,
    landed_commit: Option<ObjectId>,
    damage: Vec<String>,
    halt: Option<Halt>,
    open_findings: Vec<Finding>,
    reasons: Vec<Gate>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Finding {
    id: String,
    #[serde(flatten)]
    remark: Remark,
}

#[derive(Deserialize)]
struct Gate {
    message: String,
}

impl From<Run> for Row {
    fn from(run: Run) -> Self {
        let (status, grade) =
            if run.complete { ("complete", Grade::Passed) } else { ("incomplete", Grade::Failed) };
        let about = joined(run.counts.iter().map(|(status, count)| format!("{count} {status}")), ", ");
        Self { id: run.run_id, status: status.to_owned(), about, grade, notes: Vec::new() }
    }
}

impl From<Goal> for Row {
    fn from(goal: Goal) -> Self {
        let grade = match goal.status.as_str() {
            _ if !goal.damage.is_empty() => Grade::Failed,
            "verified" => Grade::Passed,
            "cancelled" => Grade::Skipped,
            _ => Grade::Failed,
        };
        let mut notes = Vec::new();
        notes.extend((goal.round > 0).then(|| ("Round", goal.round.to_string())));
        notes.extend(goal.unreviewed.then(|| ("Review", "none was asked for".to_owned())));
        notes.extend(goal.stale.then(|| ("Claim", "stale".to_owned())));
        notes.extend(goal.landed_commit.map(|commit| ("Landed", commit.short().to_string())));
        notes.extend(goal.damage.into_iter().map(|fault| ("Damage", fault)));
        notes.extend(goal.open_findings.iter().map(|open| ("Open", format!("{} {}", open.id, open.remark))));
        match goal.halt {
            Some(halt) => {
                notes.push(("Because", halt.reason));
                notes.extend(halt.owner.map(|owner| ("Owner", owner.to_string())));
            }
            None => notes.extend(goal.reasons.into_iter().map(|gate| ("Waits", gate.message))),
        }
        notes.extend(goal.next.map(|command| ("Next", command)));
        Self { id: goal.goal_id, status: goal.status, about: goal.title, grade, notes }
    }
}
