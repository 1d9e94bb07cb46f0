//! `comment`: adds attributed text to a goal's or a run's timeline.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Error, Result,
    model::{
        event::Event,
        ids::{Actor, GoalId, RunId},
        limits,
        run::RunEvent,
    },
    workflow::{
        input::{self, non_blank},
        transaction,
    },
};

/// Add a comment to a goal, or without --goal to the run
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Comment {
    /// The comment, which is kept verbatim
    #[arg(value_name = "TEXT")]
    #[serde(skip)]
    pub words: Option<String>,
    /// The comment, as a flag
    #[arg(long, short = 'm', visible_alias = "message", value_name = "TEXT", allow_hyphen_values = true)]
    pub text: Option<String>,
    /// Read the comment from this file
    #[arg(long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// The run, and the goal if it is one.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// Says which journal a comment was added to.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Commented {
    /// The run that the comment is on, or that the goal belongs to.
    pub run_id: RunId,
    /// The goal that the comment is on, or `None` for a comment on the run itself.
    pub goal_id: Option<GoalId>,
    /// The comment's author, if the caller gave a name.
    pub actor: Option<Actor>,
}

impl Operation for Comment {
    type Outcome = Commented;

    fn run(self, context: &Context) -> Result<Commented> {
        let from_file =
            self.file.as_ref().map(|file| input::read_text(context, file, limits::EVENT_TEXT)).transpose()?;
        let given: Vec<_> = [self.words, self.text, from_file].into_iter().filter_map(non_blank).collect();
        let Ok([text]) = <[_; 1]>::try_from(given) else {
            return Err(Error::usage(
                "a comment needs its text, once",
                "Give it as an argument, or with --file FILE.",
            ));
        };
        limits::EVENT_TEXT.check(text.len())?;

        let who = &self.who;
        let actor = who.author(context)?.actor;
        let run_id = who.run_id(context)?;
        let goal_id = who.named_goal(context, &run_id);
        if goal_id.is_some() {
            transaction::add_note(context, who, who.package(context)?, Event::Commented { text })?;
        } else {
            transaction::on_run(context, who, |_| Ok(vec![RunEvent::Commented { text: text.clone() }]))?;
        }
        Ok(Commented { run_id, goal_id, actor })
    }
}
