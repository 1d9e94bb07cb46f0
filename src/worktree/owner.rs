//! The owner file, which marks a worktree as belonging to a goal.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    error::IoContext,
    model::ids::{GoalId, RunId},
    os::disk::SyncBatch,
};

/// The owner file's name in the worktree's git directory.
const OWNER_FILE: &str = "work-package.json";

/// The contents of the owner file: the goal that a worktree was made for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorktreeOwner {
    pub run: RunId,
    pub goal: GoalId,
    /// Git's name for the checkout that the goal was started from.
    pub scheduler: String,
}

impl WorktreeOwner {
    /// Reads the owner file in `git_dir`, or returns `None` if the worktree is not a goal's.
    ///
    /// The guard depends on this file, so a damaged one is an error and does not count as missing.
    pub fn read(git_dir: &Path) -> Result<Option<Self>> {
        let path = git_dir.join(OWNER_FILE);
        let Some(bytes) = fs::read(&path).if_exists(&path)? else { return Ok(None) };
        let owner = serde_json::from_slice(&bytes).map_err(|error| {
            let hint = r#"Write it again, as {"run": "RUN", "goal": "GOAL", "scheduler": ""}."#;
            Error::tampered(format!("{} cannot be read: {error}", path.display())).with_hint(hint)
        })?;
        Ok(Some(owner))
    }

    /// Writes the owner file in `git_dir`. The file is durable once `batch` is synced.
    pub(super) fn write(&self, git_dir: &Path, batch: &mut SyncBatch) -> Result<()> {
        let json = serde_json::json!(self).to_string();
        batch.write(&git_dir.join(OWNER_FILE), json.as_bytes(), 0o666)
    }
}
