//! Decides which commands are confined.
//!
//! `exec` and `drive` confine what they run. Once a run has had a confined worker, the `setup` and
//! verification commands of that run are confined whoever starts them, since they run that worker's code.

use std::path::PathBuf;

use super::{context::Context, project};
use crate::{
    Error, Result,
    error::IoContext,
    model::ids::RunId,
    os::disk::{self, SyncBatch},
    sandbox::Sandbox,
};

/// When `setup` and verification commands are confined.
#[derive(Debug, Clone, Default)]
pub enum Confining {
    /// In a run that has had a confined worker.
    #[default]
    AfterConfinedWorker,
    /// Always, by this sandbox.
    Always(Sandbox),
    /// Never: the user has asked for that.
    Never,
}

impl Confining {
    /// The sandbox that is always used, if there is one.
    pub(crate) fn sandbox(&self) -> Option<&Sandbox> {
        match self {
            Self::Always(sandbox) => Some(sandbox),
            Self::AfterConfinedWorker | Self::Never => None,
        }
    }
}

/// A sandbox with what the configuration grants, in which the directories `more` are writable too.
pub fn new_sandbox(context: &Context, more: Vec<PathBuf>) -> Result<Sandbox> {
    let site = project::worktree_root(context)?;
    project::require_trusted(context, &site.config.grants())?;
    Sandbox::new(site.config, &context.repo.home, &site.dir, more)
}

/// Holds a file for each run that has had a confined worker, with that worker's `--writable` directories.
fn confined_runs(context: &Context) -> PathBuf {
    context.repo.local_dir().join("confined")
}

/// Notes that a worker of `run` is about to start in `sandbox`.
pub fn note_confined_worker(context: &Context, run: &RunId, sandbox: &Sandbox) -> Result<()> {
    let note = confined_runs(context).join(run.as_str());
    let bytes =
        serde_json::to_vec(sandbox.writable_by_flag()).map_err(std::io::Error::from).with_path(&note)?;
    if disk::read_regular(&note)?.as_ref() == Some(&bytes) {
        return Ok(());
    }
    disk::save(&note, &bytes)?;
    let mut named = SyncBatch::default();
    named.add_directory(confined_runs(context));
    named.add_directory(context.repo.local_dir());
    named.sync()
}

/// What confines the `setup` and verification commands of `run`, if anything does.
pub fn sandbox_for(context: &Context, run: &RunId) -> Result<Option<Sandbox>> {
    if !matches!(context.options.sandbox, Confining::AfterConfinedWorker) {
        return Ok(context.options.sandbox.sandbox().cloned());
    }
    let note = confined_runs(context).join(run.as_str());
    let more = match disk::read_regular(&note)? {
        Some(bytes) => serde_json::from_slice(&bytes).map_err(|error| {
            Error::tampered(format!("{} cannot be read: {error}", note.display()))
                .with_hint("Write `[]` in it.")
        })?,
        // A reused worktree hands the paths in `keep` on from the worker of any run.
        None if !context.config()?.keep.is_empty() && !disk::list(&confined_runs(context))?.is_empty() => {
            Vec::new()
        }
        None => return Ok(None),
    };
    new_sandbox(context, more).map(Some)
}
