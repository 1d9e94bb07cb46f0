//! `doctor`: finds damage and leftovers, repairs what it can, and removes old runs.

mod objects;
mod packages;
mod removal;
mod worktrees;

use std::{collections::HashSet, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Code, Detail, Error, Result,
    model::{
        ids::RunId,
        problem::{Problem, ProblemKind},
        text::counted,
    },
};

/// Report damage, leftovers and disk use; repair them, or remove an old run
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

/// What `doctor` found. If damage remains, this stands beside the error.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    /// Whether no problem remains.
    pub healthy: bool,
    /// What is wrong.
    pub problems: Vec<Problem>,
    /// What was wrong, and is repaired.
    pub repaired: Vec<Problem>,
    /// Where the edited files that a repair replaced are kept.
    pub rescued_paths: Vec<PathBuf>,
    /// The run that was removed.
    pub removed_run: Option<RunId>,
    /// What takes up room.
    pub disk_use: Vec<DiskUse>,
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

/// The size of one directory.
#[derive(Debug, Clone, Serialize)]
pub struct DiskUse {
    /// `run`, `worktree`, `orphan`, `spare`, `verification` or `rescued`.
    pub kind: &'static str,
    /// The directory.
    pub path: PathBuf,
    /// The size of its files.
    pub bytes: u64,
}

/// One pass over the repository.
struct Examination<'c> {
    context: &'c Context,
    request: &'c Doctor,
    found: Diagnosis,
    /// The runs that could not be read whole. Nobody can say which worktrees and branches are theirs.
    unreadable: HashSet<RunId>,
}

impl Examination<'_> {
    fn covers(&self, run: &str) -> bool {
        self.request.who.run.as_ref().is_none_or(|only| only.as_str() == run)
    }

    /// Notes `problems`. Under `--repair` it tries `cure`, and says why if that fails.
    fn treat(&mut self, problems: Vec<Problem>, cure: impl FnOnce(&mut Diagnosis) -> Result<()>) {
        match (self.request.repair && !problems.is_empty()).then(|| cure(&mut self.found)) {
            None => self.found.problems.extend(problems),
            Some(Ok(())) => self.found.repaired.extend(problems),
            Some(Err(error)) => {
                let hint = format!("The repair failed: {error}. {}", error.hint());
                self.found
                    .problems
                    .extend(problems.into_iter().map(|problem| Problem { hint: hint.clone(), ..problem }));
            }
        }
    }

    /// Notes the size of a directory, unless it cannot be read just now.
    fn measure(&mut self, kind: &'static str, path: PathBuf) {
        self.found.disk_use.extend(crate::os::disk::size(&path).ok().map(|bytes| DiskUse {
            kind,
            path,
            bytes,
        }));
    }
}

impl Operation for Doctor {
    type Outcome = Diagnosis;

    fn run(self, context: &Context) -> Result<Diagnosis> {
        if self.repair || self.remove_run.is_some() {
            self.who.author(context)?;
        }
        if let Some(run) = &self.remove_run {
            let removed_run = removal::remove(context, run, self.force)?.then(|| run.clone());
            return Ok(Diagnosis { healthy: true, removed_run, ..Diagnosis::default() });
        }
        crate::git::check_version()?;
        context.progress().phase("Examining");
        let mut examination =
            Examination { context, request: &self, found: Diagnosis::default(), unreadable: HashSet::new() };
        examination.objects()?;
        let goals = examination.packages()?;
        examination.worktrees(&goals)?;
        let found = Diagnosis { healthy: examination.found.problems.is_empty(), ..examination.found };
        let Some(damage) = found.problems.iter().find(|problem| problem.kind == ProblemKind::Damage) else {
            return Ok(found);
        };
        let message = format!("{}, among them: {}", counted(found.problems.len(), "problem"), damage.message);
        Err(Error::new(Code::Tampered, message, &damage.hint)
            .with_detail(Detail::Problems(found.problems.clone()))
            .with_outcome(found.clone()))
    }
}
