//! The user's checkouts that have the target checked out. Their files must follow the branch.

use std::{path::Path, time::Duration};

use crate::{
    Code, Error, Result,
    git::IndexLock,
    git::{Checkout, Repo},
    model::{
        goal::Goal,
        ids::{Branch, ObjectId},
        round::Frozen,
        text::some_of,
        tree::{Change, TreeEntry},
    },
    store::Store,
    worktree::{CheckoutUpdate, OnLocalEdit, WorktreeOwner},
};

/// The checkouts that have `target` checked out. Refuses if git is in the middle of something in one of them.
pub fn with_branch(repo: &Repo, target: &Branch) -> Result<Vec<Checkout>> {
    let busy = |operation: &str, checkout: &Checkout| {
        let message = format!("a {operation} of {target} is under way in {}", checkout.dir.display());
        Error::new(Code::Conflict, message, "Finish it or abort it, then repeat the command.")
    };
    let mut found = Vec::new();
    for checkout in repo.checkouts()? {
        if checkout.will_return_to(target)? {
            return Err(busy("rebase or bisection", &checkout));
        }
        if checkout.has_branch(target)? {
            if let Some(operation) = checkout.operation()? {
                return Err(busy(operation, &checkout));
            }
            found.push(checkout);
        }
    }
    Ok(found)
}

/// Takes git's `index.lock` in each checkout that has `target`, and in the user's other checkouts,
/// which could switch to it. The goals' worktrees, below `worktree_root`, are left alone.
pub fn lock_indexes(repo: &Repo, worktree_root: &Path, target: &Branch) -> Result<Vec<IndexLock>> {
    let mut locks = Vec::new();
    for checkout in repo.checkouts()? {
        if checkout.has_branch(target)? {
            locks.push(checkout.lock_index()?);
        } else if !checkout.dir.starts_with(worktree_root)
            && WorktreeOwner::read(&checkout.git_dir)?.is_none()
        {
            // The checkout may be another user's, or have an editor open for a commit. Neither should
            // stop a landing on another branch.
            if let Ok(Some(lock)) = checkout.try_lock_index(Duration::from_secs(1)) {
                locks.push(lock);
            }
        }
    }
    IndexLock::wait_for_running_gits(&locks);
    Ok(locks)
}

/// Works out how to bring `checkout` from the tree `from` to the tree `to`. Refuses if that would overwrite a local edit.
pub fn plan_update(
    store: Store,
    goal: &Goal,
    checkout: &Checkout,
    from: ObjectId,
    to: ObjectId,
) -> Result<CheckoutUpdate> {
    let repo = store.repo;
    let index = checkout.diff_index(from)?;
    if !index.unmerged.is_empty() {
        let message = format!("{} has conflicts in {}", checkout.dir.display(), some_of(&index.unmerged));
        return Err(Error::new(Code::Conflict, message, "Resolve them, then repeat the command."));
    }
    // If the goal was done in this very checkout, some local edits are its own work, or a later goal's.
    let was_done_here =
        goal.spec.in_place && goal.in_place_checkout().is_none_or(|name| name == checkout.name());
    let (own_round, later_rounds) = if was_done_here {
        (goal.rounds.last().map(|round| &round.frozen), in_place_rounds_above(store, goal)?)
    } else {
        (None, Vec::new())
    };
    let on_local_edit = |change: &Change, local: Option<TreeEntry>| {
        let has_this_version = |frozen: &Frozen| repo.has_file_at(frozen.tree, &change.path, local);
        let has_replaced_it =
            |frozen: &Frozen| local.is_some_and(|entry| frozen.superseded.contains(&entry.id));
        if later_rounds.iter().any(has_this_version) {
            // The next in-place goal has edited the file further, and that will land in its own turn.
            OnLocalEdit::Leave
        } else if own_round.into_iter().chain(&later_rounds).any(has_replaced_it) {
            // The worker staged this version, and then went on editing.
            OnLocalEdit::Unstage
        } else {
            OnLocalEdit::Refuse
        }
    };
    CheckoutUpdate::plan(repo, checkout, [from, to], &index.changes, on_local_edit)
}

/// The rounds of the verified in-place goals that are stacked on `goal`.
pub fn in_place_rounds_above(store: Store, goal: &Goal) -> Result<Vec<Frozen>> {
    let run = store.open(&goal.run)?;
    let mut rounds = Vec::new();
    for (id, summary) in run.waiting_to_land()?.goals {
        if summary.stacked_on.contains_key(&goal.id) {
            let mut above = run.goal(&id)?;
            if above.spec.in_place {
                rounds.extend(above.rounds.pop().map(|round| round.frozen));
            }
        }
    }
    Ok(rounds)
}
