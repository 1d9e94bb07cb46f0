//! `page`: all that a reviewer reads of a run, and the file that it is saved in.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Context, FilePatch, Operation, Who,
    status::{GoalStatus, Standing},
};
use crate::{
    Error, Result,
    error::IoContext,
    formats::{encoding, secret},
    git::{Binaries, ObjectBatch},
    model::{
        event::Event,
        files,
        goal::Goal,
        ids::RunId,
        journal::Entry,
        round::Round,
        run::{RunEvent, RunState},
    },
    os::disk,
    store::{FileCheck, Package, Run, round_ref},
    workflow::{
        patches,
        survey::{Survey, SurveyedGoal},
    },
};

/// Write a run's review page: one HTML file that works offline
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Page {
    /// The file to write [default: page.html in the run's directory]
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The run, and the goal if the page is to hold only one.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// Something that was read, or why it could not be.
pub type Read<T> = Result<T, String>;

/// All that a page shows. [`render::page::html`](crate::render::page::html) makes the page of it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Dossier {
    /// The run.
    pub run_id: RunId,
    /// Where the page belongs.
    pub page_path: PathBuf,
    /// Why the run is not complete.
    pub incomplete: Vec<String>,
    /// Its contracts and acceptance items.
    pub state: RunState,
    /// Its own journal.
    pub events: Vec<Entry<RunEvent>>,
    /// Its goals, by wave.
    pub goals: Vec<GoalDossier>,
    /// Whether a link at `page_path` is the caller's own choice, and so is followed.
    #[serde(skip)]
    named: bool,
}

/// All that a page shows of a goal.
#[derive(Debug, Serialize)]
pub struct GoalDossier {
    /// Where it stands, with the damage to any of its rounds.
    pub status: GoalStatus,
    /// Its sealed state.
    #[serde(skip)]
    pub goal: Goal,
    /// Its sealed journal.
    pub events: Vec<Entry<Event>>,
    /// Its sealed brief.
    pub brief: Read<String>,
    /// Its report as it stands.
    pub report: Read<String>,
    /// What goes with each of its rounds.
    pub rounds: Vec<RoundDossier>,
    /// The output of its verification commands, by path in the package.
    pub logs: BTreeMap<String, Read<String>>,
}

/// The documents and patches of a round.
#[derive(Debug, Serialize)]
pub struct RoundDossier {
    /// The ref of its commit.
    pub reference: String,
    /// The report as it was frozen.
    pub report: Read<String>,
    /// The file of each verdict.
    pub verdicts: Vec<Read<String>>,
    /// Its patch.
    pub patch: Read<Vec<FilePatch>>,
    /// What changed since the round before, if there is one.
    pub since: Option<Read<Vec<FilePatch>>>,
}

/// A page that was written.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Paged {
    /// The run.
    pub run_id: RunId,
    /// The file.
    pub page_path: PathBuf,
    /// Its size.
    pub bytes: usize,
}

impl Operation for Page {
    type Outcome = Dossier;

    fn run(self, context: &Context) -> Result<Dossier> {
        let run = context.store().open(&self.who.run_id(context)?)?;
        let page_path = self.destination(context, &run)?;
        context.progress().phase("Reading the run");
        let mut survey = Survey::of(context, &run, self.who.goal.as_ref())?;
        // A survey checks only the latest round against the seal, and the page shows them all.
        for SurveyedGoal { package, damage: faults } in &mut survey.goals {
            if package.goal.rounds.len() > 1 {
                *faults = run.inspect(&package.goal.id, FileCheck::All)?.1;
            }
        }
        let status = survey.status()?;
        let mut packages: HashMap<_, _> = survey
            .goals
            .into_iter()
            .map(|SurveyedGoal { package, .. }| (package.goal.id.clone(), package))
            .collect();
        let goals = status.goals.into_iter().filter_map(|status| {
            let package = packages.remove(&status.goal_id)?;
            Some(read_goal(context, &run, package, status))
        });
        Ok(Dossier {
            goals: goals.collect(),
            events: run.events()?,
            run_id: status.run_id,
            incomplete: status.incomplete,
            state: status.state,
            page_path,
            named: self.output.is_some(),
        })
    }
}

impl Page {
    fn destination(&self, context: &Context, run: &Run) -> Result<PathBuf> {
        let Some(output) = &self.output else {
            let name = self.who.goal.as_ref().map_or("page.html".into(), |goal| format!("page-{goal}.html"));
            return Ok(run.dir.join(name));
        };
        let path = std::path::absolute(context.dir.join(output)).with_path(output)?;
        let refuse = |cause: &str| {
            let hint = "Pass --output the name of a file, such as review.html.";
            Err(Error::usage(format!("{} {cause}", path.display()), hint))
        };
        if path.is_dir() || output.to_string_lossy().ends_with('/') {
            return refuse("is a directory");
        }
        let is_page = |real: &Path| real.extension().is_some_and(|extension| extension == "html");
        match path.canonicalize() {
            Ok(real) if real.starts_with(context.store().root()) && !is_page(&real) => {
                refuse("is one of a run's own files")
            }
            _ => Ok(path),
        }
    }
}

impl Dossier {
    /// Writes the page. A regular file is replaced in one step, so a reader never sees half of one.
    pub fn save(&self, html: &str) -> Result<Paged> {
        let path = &self.page_path;
        if self.named && path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            fs::write(path, html).with_path(path)?;
        } else {
            disk::save(path, html.as_bytes())?;
        }
        Ok(Paged { run_id: self.run_id.clone(), page_path: path.clone(), bytes: html.len() })
    }
}

/// What cannot be read is said in its place, so that damage to one goal does not hide the others.
fn read_goal(context: &Context, run: &Run, package: Package, status: GoalStatus) -> GoalDossier {
    let goal = &package.goal;
    let sealed = |name: &str| match run.content(goal, name) {
        Ok(Some(bytes)) => Ok(readable(&bytes)),
        Ok(None) => Err(format!("this clone has no intact copy of {name}")),
        Err(error) => Err(error.to_string()),
    };
    let read_round = |(at, round): (usize, &Round)| {
        let file = |name: &str| sealed(&files::round_file(round.number, name));
        let before = at.checked_sub(1).map(|at| &goal.rounds[at].frozen);
        RoundDossier {
            reference: round_ref(&goal.run, &goal.id, round.number),
            report: file(files::REPORT),
            verdicts: (1..=round.verdicts.len()).map(|nth| file(&files::taken_verdict(nth))).collect(),
            patch: or_why(patches::of_round(&context.repo, &round.frozen, Binaries::Named)),
            since: before.map(|before| {
                or_why(patches::between(
                    &ObjectBatch::new(&context.repo),
                    &context.repo,
                    before,
                    &round.frozen,
                    Binaries::Named,
                ))
            }),
        }
    };
    let logs = goal.files.keys().filter(|name| name.ends_with(".log"));
    let report = match package.report() {
        Ok(bytes) if !bytes.is_empty() && status.status != Standing::Tampered => Ok(readable(&bytes)),
        Ok(_) => sealed(files::REPORT),
        Err(error) => Err(error.to_string()),
    };
    GoalDossier {
        brief: sealed(files::BRIEF),
        report,
        rounds: goal.rounds.iter().enumerate().map(read_round).collect(),
        logs: logs.map(|name| (name.clone(), sealed(name))).collect(),
        status,
        events: package.entries,
        goal: package.goal,
    }
}

fn or_why<T>(result: Result<T>) -> Read<T> {
    result.map_err(|error| error.to_string())
}

/// A document as text, in whatever form it was saved, and without its secrets.
fn readable(bytes: &[u8]) -> String {
    secret::redact(&encoding::decode_lossy(bytes))
}
