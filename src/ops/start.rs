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

/// Where to find a goal's package and workspace. `create` returns this too, even if the goal has not started.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Started {
    /// The run that the goal belongs to.
    pub run_id: RunId,
    /// The goal that was created or started.
    pub goal_id: GoalId,
    /// The goal's status. A new goal that has not started is `ready`.
    pub status: Status,
    /// The directory that holds the goal's brief, report, journal and rounds.
    pub package_dir: PathBuf,
    /// The brief, which tells the worker what to do.
    pub brief_path: PathBuf,
    /// The report, which the worker fills in.
    pub report_path: PathBuf,
    /// The file that lists the entries of the scope.
    pub paths_path: PathBuf,
    /// The file to which `review` writes the patch of the latest round.
    pub review_package_path: PathBuf,
    /// The run's ledger, which summarises all of its goals.
    pub ledger_path: PathBuf,
    /// The SHA-256 of the scope, which changes whenever its entries do.
    pub scope_digest: Digest,
    /// The directory in which the worker edits, or `None` if the goal has no workspace.
    pub worktree_path: Option<PathBuf>,
    /// The branch that is checked out in the workspace, if there is one.
    pub branch: Option<Branch>,
    /// The commit that the worker's changes are compared with, once the goal has started.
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
