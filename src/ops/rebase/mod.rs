//! `rebase`: carries a goal's work onto the target's tip.
//!
//! The move is worked out in memory, saved under a ref and put on the record before any file
//! changes, so that a retry can finish it.

mod setup;
mod worktree;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Error, Result,
    landing::stacking,
    model::{
        event::{Base, Event, RebasePlan},
        gates::Step,
        goal::{Goal, Status},
        ids::{GoalId, ObjectId},
        path::RepoPath,
        text::some_of,
    },
    scan::Keep,
    workflow::{
        inspection, saving,
        transaction::{self, GoalTransaction},
        workspace,
    },
};

/// Carry a goal's work, committed or not, onto the target's tip
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Rebase {
    /// The commit to move onto [default: the target's tip]
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// The state of a goal after its work was moved to a new base.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rebased {
    /// The goal that was rebased.
    pub goal_id: GoalId,
    /// The goal's status after the rebase.
    pub status: Status,
    /// The commit that the worker's changes are compared with from now on.
    pub base_commit: ObjectId,
    /// The files with conflicts, which the worker has to resolve.
    pub conflicts: Vec<RepoPath>,
    /// A ref that keeps the work as it was before the rebase, including the worker's commits. It is `None` if
    /// this command began no rebase of a worktree.
    pub saved_ref: Option<String>,
    /// The error from running `setup` again on the new base, if that failed. The rebase itself is done.
    pub setup_error: Option<Error>,
}

impl Operation for Rebase {
    type Outcome = Rebased;

    fn run(self, context: &Context) -> Result<Rebased> {
        transaction::on_goal(context, &self.who, |tx| rebase(tx, self.base.as_deref()))
    }
}

fn rebase(tx: &mut GoalTransaction, onto: Option<&str>) -> Result<Rebased> {
    let progress = tx.context.progress();
    let mut saved_ref = None;
    if tx.goal().unfinished_rebase().is_none()
        && let Some(base) = new_base(tx, onto)?
    {
        if tx.goal().spec.in_place {
            move_base_in_place(tx, base)?;
        } else {
            saved_ref = Some(begin(tx, base)?);
        }
    }

    let mut setup_error = None;
    if let Some(plan) = tx.goal().unfinished_rebase().cloned() {
        worktree::apply(tx, &plan)?;
        tx.record(Event::Rebased)?;
        tx.commit()?;
        // The rebase is done by now, and the worker may be the only one who can make `setup` work again.
        if let Err(error) = setup::run_again(tx, &plan) {
            progress.warn(&format!("the worktree's dependencies may be out of date: {error}"));
            setup_error = Some(error);
        }
    }

    let goal = tx.goal();
    let conflicts: Vec<_> = goal.conflicts().cloned().collect();
    if !conflicts.is_empty() {
        progress.warn(&format!("the worker has conflicts to resolve in {}", some_of(&conflicts)));
    }
    Ok(Rebased {
        goal_id: goal.id.clone(),
        status: goal.status,
        base_commit: base_of(goal).commit,
        conflicts,
        saved_ref,
        setup_error,
    })
}

fn base_of(goal: &Goal) -> &Base {
    goal.base.as_ref().expect("a goal with a workspace has started")
}

/// Asks the gates, and builds the base on the revision `onto` or the target's tip. Returns `None` if the goal has that base already.
fn new_base(tx: &mut GoalTransaction, onto: Option<&str>) -> Result<Option<Base>> {
    let (context, goal) = (tx.context, tx.goal().clone());
    let head = workspace::require(context, &goal)?.checkout.head()?.commit;
    let tip = match (onto, head) {
        (Some(revision), _) => context.repo.resolve(revision)?,
        (None, Some(head)) if goal.spec.in_place => head,
        (None, _) => stacking::target_tip(&context.repo, &goal)?,
    };
    tx.require_at(Step::Rebase, tip)?;
    let new =
        stacking::stack(context.store(), &goal, tip, goal.prerequisites().into_iter().cloned().collect())?;
    let is_same = |base: &Base| base.fork_point == new.fork_point && base.stacked_on == new.stacked_on;
    let old = base_of(&goal);
    let is_up_to_date =
        is_same(old) && is_same(&stacking::effective_base(context.store(), &goal, old, head)?);
    Ok(if is_up_to_date { None } else { Some(new) })
}

/// In place, the checkout has the new commits already, so no file changes. What those commits changed
/// outside the scope joins the base. What they changed inside it stays under review.
fn move_base_in_place(tx: &mut GoalTransaction, mut base: Base) -> Result<()> {
    let (repo, goal) = (&tx.context.repo, tx.goal());
    let new_tree = repo.tree_of(base.commit)?;
    let back_to_old = repo.diff(new_tree, repo.tree_of(base_of(goal).commit)?)?;
    let tree =
        repo.apply(new_tree, back_to_old.iter().filter(|change| goal.spec.paths.contains(&change.path)))?;
    if tree != new_tree {
        base.commit = repo.commit(
            tree,
            &[base.commit],
            "Without the commits in scope",
            repo.time_of(base.fork_point)?,
        )?;
    }
    tx.record(Event::BaseMoved { base })?;
    tx.commit()
}

/// Works out the rebase in git's objects, saves it under a ref, and commits the plan. Returns that ref.
fn begin(tx: &mut GoalTransaction, base: Base) -> Result<String> {
    let (context, goal) = (tx.context, tx.goal().clone());
    let repo = &context.repo;
    let inspection = inspection::inspect(context, &goal, Keep::All)?;
    inspection.workspace.require_no_conflicts(&inspection.scan, &goal.marked)?;

    let from = saving::snapshot(context, &goal, &inspection)?;
    let base_tree = repo.tree_of(base.commit)?;
    let merge = repo.reader().merge(inspection.base_tree, base_tree, repo.tree_of(from)?)?;
    let to = repo.write_now(|objects| {
        let tree = merge.add_to(objects, base_tree)?;
        objects.add_commit(
            tree,
            &[base.commit, from],
            &format!("Rebase {}/{}", goal.run, goal.id),
            context.now(),
        )
    })?;
    let conflicts = merge.conflicts.iter().map(|(path, conflict)| (path.clone(), conflict.marked)).collect();
    let plan = RebasePlan { base, from, to, conflicts };

    // If a file is in the way, we refuse now, while nothing has changed.
    worktree::plan_update(context, &goal, &plan)?;
    let saved_ref = saving::save(tx, to)?;
    if *base_of(&goal) != inspection.base {
        tx.record(Event::BaseMoved { base: inspection.base })?;
    }
    tx.record(Event::RebaseBegan { rebase: plan })?;
    tx.commit()?;
    Ok(saved_ref)
}
