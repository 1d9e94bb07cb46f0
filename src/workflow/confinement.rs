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
#[non_exhaustive]
pub enum ConfinementMode {
    /// Only in a run that has had a confined worker.
    #[default]
    AfterConfinedWorker,
    /// Always, by this sandbox.
    Always(Sandbox),
    /// Never, because the user has turned confinement off.
    Never,
}

impl ConfinementMode {
    /// Returns the sandbox of [`Always`](Self::Always), and otherwise `None`.
    pub(crate) fn sandbox(&self) -> Option<&Sandbox> {
        match self {
            Self::Always(sandbox) => Some(sandbox),
            Self::AfterConfinedWorker | Self::Never => None,
        }
    }
}

/// Builds a sandbox from the configuration, whose grants must have been approved. The directories in
/// `writable_by_flag` are writable too.
pub fn new_sandbox(context: &Context, writable_by_flag: Vec<PathBuf>) -> Result<Sandbox> {
    let root = project::worktree_root(context)?;
    project::require_trusted(context, &root.config.grants())?;
    Sandbox::new(root.config, &context.repo.home, &root.dir, writable_by_flag)
}

/// The directory that has a marker file for each run that has had a confined worker. The file lists that
/// worker's `--writable` directories, as JSON.
fn markers_dir(context: &Context) -> PathBuf {
    context.repo.local_dir().join("confined")
}

/// Records on this machine that a worker of `run` is about to start in `sandbox`.
pub fn record_confined_worker(context: &Context, run: &RunId, sandbox: &Sandbox) -> Result<()> {
    let marker = markers_dir(context).join(run.as_str());
    let content =
        serde_json::to_vec(sandbox.writable_by_flag()).map_err(std::io::Error::from).with_path(&marker)?;
    if disk::read_regular(&marker)?.as_ref() == Some(&content) {
        return Ok(());
    }
    disk::save(&marker, &content)?;
    // Sync the directories too. If a power cut lost the marker, the worker's code would later run unconfined.
    let mut directories = SyncBatch::default();
    directories.add_directory(markers_dir(context));
    directories.add_directory(context.repo.local_dir());
    directories.sync()
}

/// Returns the sandbox for the `setup` and verification commands of `run`, or `None` if they run unconfined.
pub fn sandbox_for(context: &Context, run: &RunId) -> Result<Option<Sandbox>> {
    match &context.options.sandbox {
        ConfinementMode::Always(sandbox) => Ok(Some(sandbox.clone())),
        ConfinementMode::Never => Ok(None),
        ConfinementMode::AfterConfinedWorker => sandbox_after_confined_worker(context, run),
    }
}

/// As [`sandbox_for`], for a test checkout, which may hold the work of any run.
pub fn sandbox_for_any_run(context: &Context) -> Result<Option<Sandbox>> {
    let markers = disk::list(&markers_dir(context))?;
    let confined_run = markers.iter().find_map(|marker| marker.file_name()?.to_str()?.parse().ok());
    match confined_run {
        Some(run) => sandbox_for(context, &run),
        None => Ok(context.options.sandbox.sandbox().cloned()),
    }
}

/// Returns a sandbox if the commands of `run` could run code that a confined worker wrote.
fn sandbox_after_confined_worker(context: &Context, run: &RunId) -> Result<Option<Sandbox>> {
    let marker = markers_dir(context).join(run.as_str());
    if let Some(content) = disk::read_regular(&marker)? {
        let writable_by_flag = serde_json::from_slice(&content).map_err(|error| {
            Error::tampered(format!("{} cannot be read: {error}", marker.display()))
                .with_hint("Write `[]` in it.")
        })?;
        return new_sandbox(context, writable_by_flag).map(Some);
    }
    // A reused worktree retains the paths in `keep`, which a confined worker of any run may have written.
    let keeps_paths = !context.config()?.keep.is_empty();
    if keeps_paths && !disk::list(&markers_dir(context))?.is_empty() {
        return new_sandbox(context, Vec::new()).map(Some);
    }
    Ok(None)
}
