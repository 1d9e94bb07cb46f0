//! Tells whether the project has changed since a goal's work failed, so that another try may go differently.

use super::context::Context;
use crate::{
    Result,
    landing::stacking,
    model::{goal::Goal, ids::Digest},
};

/// A digest of what the work is tested with and built on: the project's commands, and the target's tip.
pub fn project_state(context: &Context, goal: &Goal) -> Result<Digest> {
    let config = context.config()?;
    Ok(Digest::of_json((&config.setup, &config.verify, stacking::target_tip(&context.repo, goal)?)))
}

pub fn project_has_changed(context: &Context, goal: &Goal) -> Result<bool> {
    match goal.failure.as_ref().and_then(|failure| failure.project_state.as_ref()) {
        Some(then) => Ok(*then != project_state(context, goal)?),
        None => Ok(false),
    }
}
