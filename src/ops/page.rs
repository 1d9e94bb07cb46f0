//! `page`: collects everything that a run's review page shows, and saves the page.
//!
//! The HTML is made in between, by `render::page`.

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
    git::{BinaryFiles, ObjectBatch},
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
    workflow::{patches, survey::Survey},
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

/// Content that was read, or else the message that the page shows in its place.
pub type ContentOrError<T> = Result<T, String>;

/// Everything that a page shows. [`render::page::html`](crate::render::page::html) turns it into HTML.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PageContent {
    /// The run that the page shows.
    pub run_id: RunId,
    /// The file that [`save`](Self::save) writes.
    pub page_path: PathBuf,
    /// The reasons why the run is not complete.
    pub incomplete: Vec<String>,
    /// The run's contracts and acceptance items.
    pub state: RunState,
    /// The run's own journal.
    pub events: Vec<Entry<RunEvent>>,
    /// The goals, sorted by wave.
    pub goals: Vec<GoalContent>,
    /// Whether the caller chose `page_path` with `--output`. Only then is a symlink there followed.
    #[serde(skip)]
    path_was_named: bool,
}

/// Everything that a page shows of one goal.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct GoalContent {
    /// The goal's status. It reports damage to any round, and not only to the latest.
    pub status: GoalStatus,
    /// The goal's state, from the seal.
    #[serde(skip)]
    pub goal: Goal,
    /// The goal's journal, from the seal.
    pub events: Vec<Entry<Event>>,
    /// The brief, from the seal.
    pub brief: ContentOrError<String>,
    /// The worker's report as it is now, which may be newer than the last round.
    pub report: ContentOrError<String>,
    /// The documents and patches of each round, oldest first.
    pub rounds: Vec<RoundContent>,
    /// The output of the verification commands, by path in the package.
    pub logs: BTreeMap<String, ContentOrError<String>>,
}

/// The documents and patches of a round.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct RoundContent {
    /// The ref that points at the round's commit.
    pub reference: String,
    /// The report as it was frozen.
    pub report: ContentOrError<String>,
    /// The text of each verdict on the round, oldest first.
    pub verdicts: Vec<ContentOrError<String>>,
    /// What the round changes in its base.
    pub patch: ContentOrError<Vec<FilePatch>>,
    /// What changed since the round before, if there is one.
    pub since: Option<ContentOrError<Vec<FilePatch>>>,
}

/// A page that was written.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Paged {
    /// The run that the page shows.
    pub run_id: RunId,
    /// Where the page was written.
    pub page_path: PathBuf,
    /// The size of the HTML.
    pub bytes: usize,
}

impl Operation for Page {
    type Outcome = PageContent;

    fn run(self, context: &Context) -> Result<PageContent> {
        let run = context.store().open(&self.who.run_id(context)?)?;
        let page_path = choose_path(context, &self, &run)?;
        context.progress().phase("Reading the run");
        let mut survey = Survey::of(context, &run, self.who.goal.as_ref())?;
        // A survey checks only the latest round against the seal, but the page shows them all.
        for surveyed in &mut survey.goals {
            let goal = &surveyed.package.goal;
            if goal.rounds.len() > 1 {
                let (_, damage) = run.inspect(&goal.id, FileCheck::All)?;
                surveyed.damage = damage;
            }
        }
        let run_status = survey.status()?;

        // The status has the goals in the order that the page needs, and the survey has their packages.
        let mut packages = HashMap::new();
        for surveyed in survey.goals {
            packages.insert(surveyed.package.goal.id.clone(), surveyed.package);
        }
        let mut goals = Vec::new();
        for status in run_status.goals {
            if let Some(package) = packages.remove(&status.goal_id) {
                goals.push(read_goal(context, &run, package, status));
            }
        }
        Ok(PageContent {
            run_id: run_status.run_id,
            page_path,
            incomplete: run_status.incomplete,
            state: run_status.state,
            events: run.events()?,
            goals,
            path_was_named: self.output.is_some(),
        })
    }
}

impl PageContent {
    /// Writes the page. A regular file is replaced in one step, so a reader never sees half of one.
    pub fn save(&self, html: &str) -> Result<Paged> {
        let path = &self.page_path;
        // If the caller named a symlink, a pipe or a device, write through it and do not replace it.
        if self.path_was_named && path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            fs::write(path, html).with_path(path)?;
        } else {
            disk::save(path, html.as_bytes())?;
        }
        Ok(Paged { run_id: self.run_id.clone(), page_path: path.clone(), bytes: html.len() })
    }
}

/// The file to write the page to. This refuses an `--output` that would overwrite one of a run's own files.
fn choose_path(context: &Context, request: &Page, run: &Run) -> Result<PathBuf> {
    let Some(output) = &request.output else {
        return Ok(match &request.who.goal {
            Some(goal) => run.dir.join(format!("page-{goal}.html")),
            None => run.dir.join("page.html"),
        });
    };
    let path = std::path::absolute(context.dir.join(output)).with_path(output)?;
    let hint = "Pass --output the name of a file, such as review.html.";
    if path.is_dir() || output.to_string_lossy().ends_with('/') {
        return Err(Error::usage(format!("{} is a directory", path.display()), hint));
    }
    if is_file_of_a_run(context, &path) {
        return Err(Error::usage(format!("{} is one of a run's own files", path.display()), hint));
    }
    Ok(path)
}

/// Whether `path` leads to an existing file in the store, other than an earlier page.
fn is_file_of_a_run(context: &Context, path: &Path) -> bool {
    let Ok(real_path) = path.canonicalize() else { return false };
    let is_page = real_path.extension().is_some_and(|extension| extension == "html");
    real_path.starts_with(context.store().root()) && !is_page
}

/// Reads a goal's documents and patches. This never fails: the page shows the error in place of whatever
/// cannot be read, so that damage to one goal does not hide the others.
fn read_goal(context: &Context, run: &Run, package: Package, status: GoalStatus) -> GoalContent {
    let goal = &package.goal;
    let report = match package.report() {
        Ok(bytes) if !bytes.is_empty() && status.status != Standing::Tampered => Ok(redacted_text(&bytes)),
        Ok(_) => read_sealed_file(run, goal, files::REPORT),
        Err(error) => Err(error.to_string()),
    };
    let brief = read_sealed_file(run, goal, files::BRIEF);

    let mut rounds = Vec::new();
    let mut previous = None;
    for round in &goal.rounds {
        rounds.push(read_round(context, run, goal, round, previous));
        previous = Some(round);
    }
    let log_names = goal.files.keys().filter(|name| name.ends_with(".log"));
    let logs = log_names.map(|name| (name.clone(), read_sealed_file(run, goal, name))).collect();
    GoalContent { status, goal: package.goal, events: package.entries, brief, report, rounds, logs }
}

fn read_round(
    context: &Context,
    run: &Run,
    goal: &Goal,
    round: &Round,
    previous: Option<&Round>,
) -> RoundContent {
    let repo = &context.repo;
    let read_file = |name: &str| read_sealed_file(run, goal, &files::round_file(round.number, name));
    let changes_since = |previous: &Round| {
        patches::between(&ObjectBatch::new(repo), repo, &previous.frozen, &round.frozen, BinaryFiles::Named)
            .map_err(|error| error.to_string())
    };
    RoundContent {
        reference: round_ref(&goal.run, &goal.id, round.number),
        report: read_file(files::REPORT),
        verdicts: (1..=round.verdicts.len())
            .map(|number| read_file(&files::recorded_verdict_file(number)))
            .collect(),
        patch: patches::of_round(repo, &round.frozen, BinaryFiles::Named).map_err(|error| error.to_string()),
        since: previous.map(changes_since),
    }
}

/// The text of a file in the goal's package, as it was sealed.
fn read_sealed_file(run: &Run, goal: &Goal, name: &str) -> ContentOrError<String> {
    match run.content(goal, name) {
        Ok(Some(bytes)) => Ok(redacted_text(&bytes)),
        Ok(None) => Err(format!("this clone has no intact copy of {name}")),
        Err(error) => Err(error.to_string()),
    }
}

/// Decodes a document, in whichever encoding it was saved, and hides its secrets.
fn redacted_text(bytes: &[u8]) -> String {
    secret::redact(&encoding::decode_lossy(bytes))
}
