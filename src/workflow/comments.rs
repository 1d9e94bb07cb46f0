//! Finds people's comments in the journals, for handoffs and `status`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    Result,
    model::{event::Event, ids::Actor, journal::Entry, run::RunEvent},
    store::{Package, Run},
};

/// A comment on a goal or on a run.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PostedComment {
    /// When it was made.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Its author, if they gave a name.
    pub actor: Option<Actor>,
    /// The comment as it was given.
    pub text: String,
}

impl PostedComment {
    fn of<E>(entry: &Entry<E>, text: &str) -> Self {
        Self { at: entry.at, actor: entry.actor.clone(), text: text.to_owned() }
    }
}

/// The comments on a goal, oldest first.
pub fn on_goal(package: &Package) -> Vec<PostedComment> {
    let comments = package.entries.iter().filter_map(|entry| match &entry.event {
        Event::Commented { text } => Some(PostedComment::of(entry, text)),
        _ => None,
    });
    comments.collect()
}

/// The comments on the run as a whole, oldest first.
pub fn on_run(run: &Run) -> Result<Vec<PostedComment>> {
    let entries = run.events()?;
    let comments = entries.iter().filter_map(|entry| match &entry.event {
        RunEvent::Commented { text } => Some(PostedComment::of(entry, text)),
        _ => None,
    });
    Ok(comments.collect())
}
