//! `diff`: a round's patch.

use std::ffi::OsString;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, FilePatch, Operation, Who};
use crate::{
    Code, Error, Result,
    git::{Binaries, Repo},
    model::{
        files,
        goal::Goal,
        round::{Frozen, Round},
        text::counted,
    },
    store::FileCheck,
};

/// Print a round's patch
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Diff {
    /// The round [default: the latest]
    #[arg(long, value_name = "N")]
    pub round: Option<usize>,
    /// Show only what changed since this round
    #[arg(long, value_name = "N")]
    pub since: Option<usize>,
    /// Count the lines of each file in place of showing them
    #[arg(long)]
    pub stat: bool,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// A patch, or its counts.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Diffed {
    /// The patch, byte for byte. JSON shows it as text.
    #[serde(serialize_with = "as_text")]
    Patch(Vec<u8>),
    /// Its files.
    Files(Vec<FilePatch>),
}

fn as_text<S: serde::Serializer>(patch: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(patch))
}

impl Operation for Diff {
    type Outcome = Diffed;

    fn run(self, context: &Context) -> Result<Diffed> {
        let (repo, (run, id)) = (&context.repo, context.goal_id(&self.who)?);
        let run = context.store().open(&run)?;
        let goal = run.package(&id, FileCheck::Current)?.goal;
        let round = numbered(&goal, self.round.unwrap_or(goal.rounds.len()))?;
        let stored = (self.since.is_none() && !self.stat)
            .then(|| run.content(&goal, &files::round_file(round.number, files::PATCH)));
        if let Some(patch) = stored.transpose()?.flatten() {
            return Ok(Diffed::Patch(patch));
        }
        let binaries = if self.stat { Binaries::Named } else { Binaries::Included };
        let files = match self.since.filter(|since| *since > 0) {
            Some(since) => between(repo, &numbered(&goal, since)?.frozen, &round.frozen, binaries)?,
            None => files_of(repo, &round.frozen, binaries)?,
        };
        Ok(if self.stat { Diffed::Files(files) } else { Diffed::Patch(text_of(files)) })
    }
}

impl Context {
    /// The shell command that git would page its own output with, unless that is none.
    pub fn pager(&self) -> Option<OsString> {
        self.repo.pager()
    }
}

fn numbered(goal: &Goal, number: usize) -> Result<&Round> {
    goal.rounds.get(number.wrapping_sub(1)).ok_or_else(|| match goal.rounds.len() {
        0 => Error::new(
            Code::NotReviewed,
            format!("no round of {} is frozen", goal.id),
            format!("Run `{}` first.", goal.command("review")),
        ),
        rounds => Error::usage(
            format!("{} has no round {number}", goal.id),
            format!("It has {}, counted from 1.", counted(rounds, "round")),
        ),
    })
}

/// A round's patch, a file at a time.
pub(crate) fn files_of(repo: &Repo, frozen: &Frozen, binaries: Binaries) -> Result<Vec<FilePatch>> {
    repo.patch(&repo.diff(repo.tree_of(frozen.base_commit)?, frozen.tree)?, binaries)
}

/// What the worker changed from one round to another. If the base moved in between, the earlier
/// round is first carried onto the later base, so that other people's commits do not show.
pub(crate) fn between(
    repo: &Repo,
    earlier: &Frozen,
    later: &Frozen,
    binaries: Binaries,
) -> Result<Vec<FilePatch>> {
    let mut from = earlier.tree;
    if earlier.base_commit != later.base_commit {
        let base = repo.tree_of(later.base_commit)?;
        let merge = repo.merge(repo.tree_of(earlier.base_commit)?, base, earlier.tree)?;
        let as_they_were =
            merge.conflicts.iter().map(|(path, conflict)| (path.as_bytes(), conflict.sides[2]));
        from = repo.edit(Some(merge.write(repo, base)?), as_they_were.collect())?;
    }
    repo.patch(&repo.diff(from, later.tree)?, binaries)
}

/// The whole patch.
pub(crate) fn text_of(files: Vec<FilePatch>) -> Vec<u8> {
    let texts = files.into_iter().map(|file| file.text);
    texts
        .reduce(|mut whole, mut text| {
            whole.append(&mut text);
            whole
        })
        .unwrap_or_default()
}
