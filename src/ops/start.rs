//! `start`: claims a goal and gives it its workspace.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Result,
    model::{
        files,
        goal::Status,
        ids::{Actor, Branch, Digest, GoalId, ObjectId, RunId},
    },
    store::Package,
    workflow::{starting, transaction, workspace},
};

/// Claim a waiting goal and make its worktree, or make a missing one again
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Start {
    /// Who does the work
    #[arg(long, value_name = "NAME")]
    pub worker: Option<Actor>,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// A goal's package and workspace.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Started {
    /// The run.
    pub run_id: RunId,
    /// The goal.
    pub goal_id: GoalId,
    /// Where it stands.
    pub status: Status,
    /// The package.
    pub package_dir: PathBuf,
    /// What the worker reads.
    pub brief_path: PathBuf,
    /// What the worker writes.
    pub report_path: PathBuf,
    /// The scope.
    pub paths_path: PathBuf,
    /// Where the latest round's patch will be.
    pub review_package_path: PathBuf,
    /// The run's summary.
    pub ledger_path: PathBuf,
    /// The scope's digest.
    pub scope_digest: Digest,
    /// Where the worker edits, once the goal has started.
    pub worktree_path: Option<PathBuf>,
    /// The branch checked out there.
    pub branch: Option<Branch>,
    /// What changes are measured from.
    pub base_commit: Option<ObjectId>,
}

impl Started {
    pub(crate) fn of(context: &Context, package: &Package) -> Result<Self> {
        let goal = &package.goal;
        let workspace = workspace::find(context, goal)?;
        let branch = match &workspace {
            Some(workspace) if goal.spec.in_place => workspace.checkout.head()?.branch,
            Some(_) => Some(Branch::of_goal(&goal.run, &goal.id)),
            None => None,
        };
        Ok(Self {
            run_id: goal.run.clone(),
            goal_id: goal.id.clone(),
            status: goal.status,
            package_dir: package.dir.clone(),
            brief_path: package.path(files::BRIEF),
            report_path: package.path(files::REPORT),
            paths_path: package.path(files::PATHS),
            review_package_path: package.path(files::REVIEW_PATCH),
            ledger_path: context.store().ledger_path(&goal.run),
            scope_digest: goal.spec.paths.digest(),
            worktree_path: workspace.map(|workspace| workspace.checkout.dir),
            branch,
            base_commit: goal.base.as_ref().map(|base| base.commit),
        })
    }
}

impl Operation for Start {
    type Outcome = Started;

    fn run(self, context: &Context) -> Result<Started> {
        transaction::on_goal(context, &self.who, |tx| {
            starting::start(tx, self.worker.clone())?;
            Started::of(context, &tx.package)
        })
    }
}
