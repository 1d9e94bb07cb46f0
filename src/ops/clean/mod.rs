//! `clean`: releases worktrees without losing work.
//!
//! `release.rs` has the steps for one goal. `unlanded.rs` finds the work that would be lost, and
//! `secrets.rs` keeps secrets out of the refs under which that work is saved.

mod release;
mod secrets;
mod unlanded;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Result,
    model::{goal::Goal, ids::GoalId, path::RepoPath},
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

/// What `clean` released. If it refused some goals, the error carries this outcome for the others.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Cleaned {
    /// The goals whose workspaces were released, or in a dry run would be.
    pub released: Vec<GoalId>,
    /// The last [`Release::saved_ref`] among `goals`.
    pub saved_ref: Option<String>,
    /// The last [`Release::rescued_path`] among `goals`.
    pub rescued_path: Option<PathBuf>,
    /// Whether this was a dry run, which changes nothing.
    pub dry_run: bool,
    /// The details for each goal in `released`.
    pub goals: Vec<Release>,
}

/// What became of one goal's workspace.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Release {
    /// The goal whose workspace was released.
    pub goal_id: GoalId,
    /// A phrase for each kind of unlanded work. Only `--force` releases a workspace that has any.
    pub unlanded: Vec<String>,
    /// The ref under which the unlanded work was saved.
    pub saved_ref: Option<String>,
    /// The ignored files that are copied out of the worktree before it is removed.
    pub rescued: Vec<RepoPath>,
    /// The directory that holds those copies, and any saved work that had to become a bundle.
    pub rescued_path: Option<PathBuf>,
    /// The ignored directories that are deleted with the worktree.
    pub deleted: Vec<RepoPath>,
    /// Whether the worktree became a spare.
    pub spare: bool,
}

impl Operation for Clean {
    type Outcome = Cleaned;

    fn run(self, context: &Context) -> Result<Cleaned> {
        let outcome = Cleaned { dry_run: self.dry_run, ..Cleaned::default() };
        transaction::on_each_goal(context, &self.who, finished_goals, outcome, |tx, outcome| {
            if let Some(release) = release::release(tx, &self)? {
                outcome.add(release);
            }
            Ok(())
        })
    }
}

fn finished_goals(run: &Run) -> Result<Vec<GoalId>> {
    let goals = run.ledger()?.goals.into_iter();
    Ok(goals.filter(|(_, summary)| summary.status.is_finished()).map(|(id, _)| id).collect())
}

impl Cleaned {
    fn add(&mut self, release: Release) {
        if release.saved_ref.is_some() {
            self.saved_ref = release.saved_ref.clone();
        }
        if release.rescued_path.is_some() {
            self.rescued_path = release.rescued_path.clone();
        }
        self.released.push(release.goal_id.clone());
        self.goals.push(release);
    }
}

impl Release {
    /// A release in which nothing has been saved or removed yet.
    fn new(goal: &Goal, unlanded: Vec<String>) -> Self {
        Self {
            goal_id: goal.id.clone(),
            unlanded,
            saved_ref: None,
            rescued: Vec::new(),
            rescued_path: None,
            deleted: Vec::new(),
            spare: false,
        }
    }
}
