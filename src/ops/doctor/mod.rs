//! `doctor`: finds damage and leftovers, repairs what it can, and removes old runs.

mod machine;
mod objects;
mod packages;
mod removal;
mod worktrees;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Code, Detail, Error, Result, git,
    model::{
        ids::RunId,
        problem::{Problem, ProblemKind},
        text::counted,
    },
    os::disk,
    workflow::who,
};

pub use self::machine::{ConfinementCheck, HostCheck, Remedy};

/// Report damage, leftovers, disk use, agent hosts and confinement; repair, or remove an old run
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Doctor {
    /// Restore packages from their seals and make missing worktrees again. No work is discarded
    #[arg(long)]
    pub repair: bool,
    /// Remove a run whose worktrees are released, with its packages and all its refs
    #[arg(long, value_name = "ID", conflicts_with = "repair")]
    pub remove_run: Option<RunId>,
    /// With --remove-run, remove it even if it holds the only copy of some work
    #[arg(long, requires = "remove_run")]
    pub force: bool,
    /// The run to look at, if not all.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// What `doctor` found. If damage remains, the command fails and its error carries this outcome.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Diagnosis {
    /// Whether no problem remains.
    pub healthy: bool,
    /// The problems that remain.
    pub problems: Vec<Problem>,
    /// The problems that `--repair` has fixed.
    pub repaired: Vec<Problem>,
    /// The directories that keep a copy of each edited file that a repair replaced.
    pub rescued_paths: Vec<PathBuf>,
    /// The run that `--remove-run` removed, if it existed.
    pub removed_run: Option<RunId>,
    /// The size of each directory that this tool has made.
    pub disk_use: Vec<DiskUse>,
    /// Each built-in agent host, and whether it is installed.
    pub hosts: Vec<HostCheck>,
    /// Whether agents can be confined on this machine. If they cannot, the repository is healthy all the same.
    pub confinement: Option<ConfinementCheck>,
}

/// The size of one directory.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DiskUse {
    /// What the directory is: `run`, `worktree`, `orphan`, `spare`, `verification` or `rescued`.
    pub kind: &'static str,
    /// Where the directory is.
    pub path: PathBuf,
    /// The total size of its files.
    pub bytes: u64,
}

impl Operation for Doctor {
    type Outcome = Diagnosis;

    fn run(self, context: &Context) -> Result<Diagnosis> {
        if self.repair || self.remove_run.is_some() {
            who::require_unconfined(context)?;
        }
        let Some(run) = &self.remove_run else { return examine(context, &self) };
        let existed = removal::remove_run(context, run, self.force)?;
        let removed_run = if existed { Some(run.clone()) } else { None };
        Ok(Diagnosis { healthy: true, removed_run, ..Diagnosis::default() })
    }
}

fn examine(context: &Context, request: &Doctor) -> Result<Diagnosis> {
    git::check_version()?;
    context.progress().phase("Examining");

    // Each step needs the repairs of the one before: packages are read from objects, and they say which
    // worktrees should exist.
    let mut diagnosis = Diagnosis {
        hosts: machine::check_hosts(),
        confinement: Some(machine::check_confinement()),
        ..Diagnosis::default()
    };
    objects::examine(context, request, &mut diagnosis)?;
    let known_goals = packages::examine(context, request, &mut diagnosis)?;
    worktrees::examine(context, request, &mut diagnosis, &known_goals)?;
    diagnosis.healthy = diagnosis.problems.is_empty();

    // Only damage makes the command fail. Other problems are just reported.
    let problems = &diagnosis.problems;
    let Some(damage) = problems.iter().find(|problem| problem.kind == ProblemKind::Damage) else {
        return Ok(diagnosis);
    };
    let message = format!("{}, among them: {}", counted(problems.len(), "problem"), damage.message);
    let error =
        Error::new(Code::Tampered, message, &damage.hint).with_detail(Detail::Problems(problems.clone()));
    Err(error.with_outcome(diagnosis))
}

/// Adds `problems` to the diagnosis. With `--repair`, this first calls `repair`, which must fix them all.
/// If that fails, the problems remain, and their hint says why.
fn report_or_repair(
    request: &Doctor,
    diagnosis: &mut Diagnosis,
    problems: Vec<Problem>,
    repair: impl FnOnce(&mut Diagnosis) -> Result<()>,
) {
    if !request.repair || problems.is_empty() {
        diagnosis.problems.extend(problems);
        return;
    }
    match repair(diagnosis) {
        Ok(()) => diagnosis.repaired.extend(problems),
        Err(error) => {
            let hint = format!("The repair failed: {error}. {}", error.hint());
            for problem in problems {
                diagnosis.problems.push(Problem { hint: hint.clone(), ..problem });
            }
        }
    }
}

impl Doctor {
    /// Whether to examine the run with this name. Without `--run`, every run is examined.
    fn covers_run(&self, name: &str) -> bool {
        self.who.run.as_ref().is_none_or(|named| named.as_str() == name)
    }
}

impl Diagnosis {
    /// Measures a directory. One that cannot be read just now is left out.
    fn add_disk_use(&mut self, kind: &'static str, path: PathBuf) {
        if let Ok(bytes) = disk::size(&path) {
            self.disk_use.push(DiskUse { kind, path, bytes });
        }
    }
}

impl Problem {
    fn new(kind: ProblemKind, message: impl ToString, hint: impl ToString) -> Self {
        Self { kind, message: message.to_string(), hint: hint.to_string() }
    }

    fn repairable(kind: ProblemKind, message: impl ToString) -> Self {
        Self::new(kind, message, "Run `work-package doctor --repair`.")
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(ProblemKind::Damage, error.message(), error.hint())
    }
}
