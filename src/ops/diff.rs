//! `diff`: returns a round's patch, or what changed between two rounds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, FilePatch, Operation, Who};
use crate::{
    Code, Error, Result,
    formats::hints,
    git::{BinaryFiles, ObjectBatch},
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

/// A patch, or with `--stat` its line counts.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Diffed {
    /// The patch, byte for byte. JSON shows it as text.
    #[serde(serialize_with = "serialize_as_text")]
    #[schemars(with = "String")]
    Patch(Vec<u8>),
    /// The changed files, each with the number of lines added and removed.
    Files(Vec<FilePatch>),
}

fn serialize_as_text<S: serde::Serializer>(patch: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(patch))
}

impl Operation for Diff {
    type Outcome = Diffed;

    fn run(self, context: &Context) -> Result<Diffed> {
        let (run_id, goal_id) = self.who.goal_id(context)?;
        let run = context.store().open(&run_id)?;
        let goal = run.package(&goal_id)?.goal;
        let round = find_round(context, &goal, self.round.unwrap_or(goal.rounds.len()))?;

        // A round's whole patch was stored when it was frozen. Anything else is computed from the trees,
        // and so is a patch of which this clone has no copy.
        let wants_whole_patch = self.since.is_none() && !self.stat;
        if wants_whole_patch
            && let Some(patch) = run.content(&goal, &files::round_file(round.number, files::PATCH))?
        {
            return Ok(Diffed::Patch(patch));
        }

        let repo = &context.repo;
        let binaries = if self.stat { BinaryFiles::Named } else { BinaryFiles::Included };
        let files = match self.since {
            // Round 0 means the base.
            None | Some(0) => patches::of_round(repo, &round.frozen, binaries)?,
            Some(since) => {
                let earlier = find_round(context, &goal, since)?;
                patches::between(&ObjectBatch::new(repo), repo, &earlier.frozen, &round.frozen, binaries)?
            }
        };
        Ok(if self.stat { Diffed::Files(files) } else { Diffed::Patch(patches::text_of(files)) })
    }
}

/// The round with this number, counted from 1.
fn find_round<'g>(context: &Context, goal: &'g Goal, number: usize) -> Result<&'g Round> {
    if goal.rounds.is_empty() {
        let hint = hints::freeze_first(goal, context.options.confined);
        return Err(Error::new(Code::NotReviewed, format!("no round of {} is frozen", goal.id), hint));
    }
    if !(1..=goal.rounds.len()).contains(&number) {
        let hint = format!("It has {}, counted from 1.", counted(goal.rounds.len(), "round"));
        return Err(Error::usage(format!("{} has no round {number}", goal.id), hint));
    }
    Ok(&goal.rounds[number - 1])
}
