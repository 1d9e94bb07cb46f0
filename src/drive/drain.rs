//! `drive --drain`: asks a running `drive` to start no more agents.

use std::path::PathBuf;

use serde::Serialize;

use crate::{
    Result,
    model::ids::RunId,
    ops::{Context, Operation, Who},
    os::{disk, lock::Lock},
    workflow::who,
};

/// A request that the `drive` of a run start no more agents. Those that are running finish.
#[derive(Debug, Clone, Default)]
pub struct Drain {
    /// The run.
    pub who: Who,
}

/// The answer to a [`Drain`]. It does not wait for the `drive` to end.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Draining {
    /// The run.
    pub run_id: RunId,
    /// Whether a `drive` was running.
    pub draining: bool,
}

/// A `drive` holds this lock while it runs.
pub(super) fn lock_file(context: &Context, run: &RunId) -> PathBuf {
    context.store().local().lock_file(&format!("drive.{run}"))
}

/// The file whose existence is the request. A new `drive` removes it, so it applies to one `drive` only.
pub(super) fn request_file(context: &Context, run: &RunId) -> PathBuf {
    context.store().local().0.join("drain").join(run.as_str())
}

impl Operation for Drain {
    type Outcome = Draining;

    fn run(self, context: &Context) -> Result<Draining> {
        who::require_unconfined(context)?;
        let run_id = context.store().open(&self.who.run_id(context)?)?.id;
        let draining = Lock::try_acquire(&lock_file(context, &run_id))?.is_none();
        if draining {
            disk::save(&request_file(context, &run_id), b"")?;
        }
        Ok(Draining { run_id, draining })
    }
}
