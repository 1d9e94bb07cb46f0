//! Brings a goal's worktree, index and branch in line with a rebase that has been worked out.

use super::base_of;
use crate::{
    Result,
    git::{Checkout, RefEdit, Repo},
    model::{
        event::{Base, RebasePlan},
        goal::Goal,
        ids::Branch,
        path::RepoPath,
        tree::{Change, TreeEntry},
    },
    os::disk::SyncBatch,
    workflow::{context::Context, saving, transaction::GoalTransaction, workspace},
    worktree::{CheckoutUpdate, OnLocalEdit},
};

/// Every step here is safe to do twice, so an interrupted rebase is finished by doing all of them again.
pub fn apply(tx: &GoalTransaction, plan: &RebasePlan) -> Result<()> {
    let (context, goal) = (tx.context, tx.goal());
    let repo = &context.repo;
    let checkout = workspace::require(context, goal)?.checkout;
    let update = plan_update(context, goal, plan)?;
    let branch = Branch::of_goal(&goal.run, &goal.id);

    // The worker may have committed since an interruption, and the branch is about to be reset.
    if let Some(tip) = repo.tip(&branch)?
        && !repo.reaches(plan.to, tip)?
    {
        saving::save(tx, tip)?;
    }

    let old_tree = repo.tree_of(plan.from)?;
    let index_lock = checkout.lock_index()?;
    index_lock.change(|index| {
        index.reset(old_tree)?;
        update.run(index)?;
        if !plan.conflicts.is_empty() {
            checkout.write_files(&conflicts_outside_sparse_checkout(repo, &checkout, plan)?)?;
            index.set_entries(&unmerged_entries(repo, base_of(goal), plan)?, old_tree)?;
        }
        Ok(())
    })?;
    let reset = [RefEdit::Set(branch.to_ref(), plan.base.commit)];
    repo.update_refs(&reset, "work-package: rebase", SyncBatch::default(), &tx.lock)?;
    if checkout.head()?.branch.as_ref() != Some(&branch) {
        checkout.attach(&branch, &tx.lock)?;
    }
    drop(index_lock);

    for path in update.submodules() {
        if checkout.nested(path)?.is_some() {
            context.progress().warn(&format!(
                "the submodule {path} has stayed behind; run `git submodule update` in the worktree"
            ));
        }
    }
    Ok(())
}

/// Works out which files change, and refuses if one that is not the goal's work is in the way.
pub fn plan_update(context: &Context, goal: &Goal, plan: &RebasePlan) -> Result<CheckoutUpdate> {
    let repo = &context.repo;
    let trees = [repo.tree_of(plan.from)?, repo.tree_of(plan.to)?];
    let on_local_edit = |change: &Change, found| {
        let baseline = goal.workspace.as_ref().and_then(|workspace| workspace.baseline.get(&change.path));
        let was_made_by_setup = baseline.is_some_and(|entry| !entry.as_base && entry.working == found);
        if was_made_by_setup { OnLocalEdit::Overwrite } else { OnLocalEdit::Refuse }
    };
    CheckoutUpdate::plan(repo, &workspace::require(context, goal)?.checkout, trees, &[], on_local_edit)
}

/// The files in conflict that a sparse checkout has not written. The worker needs them to resolve the conflicts.
fn conflicts_outside_sparse_checkout(
    repo: &Repo,
    checkout: &Checkout,
    plan: &RebasePlan,
) -> Result<Vec<(RepoPath, TreeEntry)>> {
    let tree = repo.tree_of(plan.to)?;
    let mut missing = Vec::new();
    for path in plan.conflicts.keys() {
        if checkout.dir.join(path).symlink_metadata().is_err()
            && let Some(entry) = repo.entry_at(tree, path)?
            && entry.mode.is_blob()
        {
            missing.push((path.clone(), entry));
        }
    }
    Ok(missing)
}

/// The index entries, by path and stage, that show the conflicts to git and to merge tools.
fn unmerged_entries(
    repo: &Repo,
    old_base: &Base,
    plan: &RebasePlan,
) -> Result<Vec<(RepoPath, usize, Option<TreeEntry>)>> {
    let merge = repo.reader().merge(
        repo.tree_of(old_base.commit)?,
        repo.tree_of(plan.base.commit)?,
        repo.tree_of(plan.from)?,
    )?;
    let mut entries = Vec::new();
    for (path, conflict) in merge.conflicts {
        // Stage 0 is removed, and stages 1 to 3 are the ancestor's version, ours and theirs.
        entries.push((path.clone(), 0, None));
        for (stage, side) in (1..).zip(conflict.sides).filter(|(_, side)| side.is_some()) {
            entries.push((path.clone(), stage, side));
        }
    }
    Ok(entries)
}
