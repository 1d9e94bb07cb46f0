//! `diff`: a round's patch.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, FilePatch, Operation, Who};
use crate::{
    Code, Error, Result,
    formats::commands::command_for,
    git::{Binaries, ObjectBatch},
    model::{files, goal::Goal, round::Round, text::counted},
    workflow::patches,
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
        let (repo, (run, id)) = (&context.repo, self.who.goal_id(context)?);
        let run = context.store().open(&run)?;
        let goal = run.package(&id)?.goal;
        let round = numbered(&goal, self.round.unwrap_or(goal.rounds.len()))?;
        let stored = (self.since.is_none() && !self.stat)
            .then(|| run.content(&goal, &files::round_file(round.number, files::PATCH)));
        if let Some(patch) = stored.transpose()?.flatten() {
            return Ok(Diffed::Patch(patch));
        }
        let binaries = if self.stat { Binaries::Named } else { Binaries::Included };
        let files = match self.since.filter(|since| *since > 0) {
            Some(since) => patches::between(
                &ObjectBatch::new(repo),
                repo,
                &numbered(&goal, since)?.frozen,
                &round.frozen,
                binaries,
            )?,
            None => patches::of_round(repo, &round.frozen, binaries)?,
        };
        Ok(if self.stat { Diffed::Files(files) } else { Diffed::Patch(patches::text_of(files)) })
    }
}

fn numbered(goal: &Goal, number: usize) -> Result<&Round> {
    goal.rounds.get(number.wrapping_sub(1)).ok_or_else(|| match goal.rounds.len() {
        0 => Error::new(
            Code::NotReviewed,
            format!("no round of {} is frozen", goal.id),
            format!("Run `{}` first.", command_for(goal, "review")),
        ),
        rounds => Error::usage(
            format!("{} has no round {number}", goal.id),
            format!("It has {}, counted from 1.", counted(rounds, "round")),
        ),
    })
}
