//! `clean`: releases worktrees, and loses nothing.

mod release;
mod secrets;
mod unlanded;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Result,
    model::{ids::GoalId, path::RepoPath},
    store::Run,
    workflow::transaction,
};

/// Release a goal's worktree and branch, or without --goal those of the run's finished goals
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Clean {
    /// Release it even with unlanded work, which is first saved under a ref
    #[arg(long)]
    pub force: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The run, and the goal if it is one.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// What was released. If a goal could not be, this stands beside the error.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cleaned {
    /// The goals whose workspaces were released, or in a dry run would be.
    pub released: Vec<GoalId>,
    /// Where the unlanded work of the last goal that had any was saved.
    pub saved_ref: Option<String>,
    /// Where the ignored files of the last goal that had any are kept.
    pub rescued_path: Option<PathBuf>,
    /// Whether nothing was changed.
    pub dry_run: bool,
    /// Each of those goals.
    pub goals: Vec<Release>,
}

/// What became of one goal's workspace.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// The goal.
    pub goal_id: GoalId,
    /// Its unlanded work, in words.
    pub unlanded: Vec<String>,
    /// Where that was saved.
    pub saved_ref: Option<String>,
    /// The ignored files that are kept.
    pub rescued: Vec<RepoPath>,
    /// Where they are.
    pub rescued_path: Option<PathBuf>,
    /// The ignored directories that are deleted.
    pub deleted: Vec<RepoPath>,
    /// Whether the worktree became a spare.
    pub spare: bool,
}

impl Operation for Clean {
    type Outcome = Cleaned;

    fn run(self, context: &Context) -> Result<Cleaned> {
        let finished = |run: &Run| {
            let goals = run.ledger()?.goals.into_iter();
            Ok(goals.filter(|(_, goal)| goal.status.is_finished()).map(|(id, _)| id).collect())
        };
        let outcome = Cleaned { dry_run: self.dry_run, ..Cleaned::default() };
        transaction::on_each_goal(context, &self.who, finished, outcome, |tx, outcome| {
            if let Some(release) = release::release(tx, &self)? {
                outcome.add(release);
            }
            Ok(())
        })
    }
}

impl Cleaned {
    fn add(&mut self, release: Release) {
        self.saved_ref = release.saved_ref.clone().or(self.saved_ref.take());
        self.rescued_path = release.rescued_path.clone().or(self.rescued_path.take());
        self.released.push(release.goal_id.clone());
        self.goals.push(release);
    }
}
