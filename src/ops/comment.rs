//! `comment`: adds attributed text to a goal's or a run's timeline.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, input::non_blank};
use crate::{
    Error, Result,
    model::{
        event::Event,
        gates::Step,
        ids::{Actor, GoalId, RunId},
        limits,
        run::{RunEvent, RunState},
    },
    store::FileCheck,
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

/// A comment that is on the record.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Commented {
    /// The run.
    pub run_id: RunId,
    /// The goal, if it is on one.
    pub goal_id: Option<GoalId>,
    /// Who made it.
    pub actor: Option<Actor>,
}

impl Operation for Comment {
    type Outcome = Commented;

    fn run(self, context: &Context) -> Result<Commented> {
        let from_file =
            self.file.as_ref().map(|file| context.read_text(file, limits::EVENT_TEXT)).transpose()?;
        let given: Vec<_> = [self.words, self.text, from_file].into_iter().filter_map(non_blank).collect();
        let Ok([text]) = <[_; 1]>::try_from(given) else {
            return Err(Error::usage(
                "a comment needs its text, once",
                "Give it as an argument, or with --file FILE.",
            ));
        };
        limits::EVENT_TEXT.check(text.len())?;
        let (actor, run_id) = (context.author(&self.who)?.actor, context.run_id(&self.who)?);
        let goal_id = context.optional_goal(&self.who, &run_id);
        match goal_id {
            Some(_) => {
                context.note(&self.who, &mut context.package(&self.who)?, Event::Commented { text })?
            }
            None => drop(context.change_run(&self.who, |_| Ok(vec![RunEvent::Commented { text }]))?),
        }
        Ok(Commented { run_id, goal_id, actor })
    }
}

impl Context {
    /// Adds to a run's own journal the events that `decide` gives, and gives its state after them.
    /// The policy of the run's newest goal says who may.
    pub(crate) fn change_run(
        &self,
        who: &Who,
        decide: impl FnOnce(&RunState) -> Result<Vec<RunEvent>>,
    ) -> Result<RunState> {
        let (author, store, id) = (self.author(who)?, self.store(), self.run_id(who)?);
        self.check_run_case(&id)?;
        let _turn = store.local().lock_plan()?;
        let mut state = RunState::default();
        if let Some(run) = store.find(&id)? {
            state = run.state()?;
            if let Some((newest, _)) = run.ledger()?.goals.last() {
                self.pass_alone(Step::Note, &author, &run.package(newest, FileCheck::Seal)?.goal)?;
            }
        }
        let events = decide(&state)?;
        // A contract may be recorded before the plan that needs it. Anything else needs its run.
        if !events.iter().all(|event| matches!(event, RunEvent::Contract { .. })) {
            store.open(&id)?;
        }
        events.iter().for_each(|event| state.apply(event));
        let entries: Vec<_> =
            events.into_iter().map(|event| author.entry(event, Default::default())).collect::<Result<_>>()?;
        store.commit(&id, &mut [], &entries).map(|()| state)
    }
}
