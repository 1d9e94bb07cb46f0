//! The checkouts that have the target, and must follow it.

use std::time::Duration;

use crate::{
    Code, Error, Result,
    git::{Checkout, IndexLock},
    model::{
        goal::Goal,
        ids::{Branch, ObjectId},
        round::Frozen,
        text::some_of,
        tree::{Change, TreeEntry},
    },
    ops::Context,
    store::FileCheck,
    worktree::{CheckoutUpdate, OnLocalEdit, WorktreeOwner},
};

impl Context {
    /// Locks the index of each checkout that has `target`, and of the user's others, which could switch to it.
    pub(super) fn lock_checkouts(&self, target: &Branch) -> Result<Vec<IndexLock>> {
        let (root, mut locks) = (self.site()?.root, Vec::new());
        for checkout in self.repo.checkouts()? {
            if checkout.has_branch(target)? {
                locks.push(checkout.lock_index()?);
            } else if !checkout.dir.starts_with(&root) && WorktreeOwner::of(&checkout.git_dir)?.is_none() {
                // It may be another user's, or have an editor open for a commit. Neither stops a landing elsewhere.
                locks.extend(checkout.try_lock_index(Duration::from_secs(1)).ok().flatten());
            }
        }
        IndexLock::settle(&locks);
        Ok(locks)
    }

    /// The checkouts that have `target`. None may be in the middle of something.
    pub(super) fn checkouts_of(&self, target: &Branch) -> Result<Vec<Checkout>> {
        let under_way = |operation: &str, checkout: &Checkout| {
            let cause = format!("a {operation} of {target} is under way in {}", checkout.dir.display());
            Error::new(Code::Conflict, cause, "Finish it or abort it, then repeat the command.")
        };
        let mut found = Vec::new();
        for checkout in self.repo.checkouts()? {
            if checkout.returns_to(target)? {
                return Err(under_way("rebase or bisection", &checkout));
            }
            if checkout.has_branch(target)? {
                match checkout.operation()? {
                    Some(operation) => return Err(under_way(operation, &checkout)),
                    None => found.push(checkout),
                }
            }
        }
        Ok(found)
    }

    /// How `checkout` gets from the first tree to the second, unless something is in the way.
    pub(super) fn plan_update(
        &self,
        goal: &Goal,
        checkout: &Checkout,
        trees: [ObjectId; 2],
    ) -> Result<CheckoutUpdate> {
        let index = checkout.index_against(trees[0])?;
        if !index.unmerged.is_empty() {
            let cause = format!("{} has conflicts in {}", checkout.dir.display(), some_of(&index.unmerged));
            return Err(Error::new(Code::Conflict, cause, "Resolve them, then repeat the command."));
        }
        let worked_here =
            goal.spec.in_place && goal.workspace.as_ref().is_none_or(|place| place.name == checkout.name());
        let later = if worked_here { self.rounds_built_on(goal)? } else { Vec::new() };
        let own = goal.rounds.last().filter(|_| worked_here).map(|round| &round.frozen);
        let stance = |change: &Change, version: Option<TreeEntry>| {
            let has_it = |frozen: &Frozen| self.repo.has_at(frozen.tree, &change.path, version);
            let replaced_it =
                |frozen: &Frozen| version.is_some_and(|node| frozen.superseded.contains(&node.id));
            if later.iter().any(has_it) {
                // The next in-place goal has edited the file further, and that lands in its own turn.
                OnLocalEdit::Leave
            } else if own.into_iter().chain(&later).any(replaced_it) {
                OnLocalEdit::Unstage
            } else {
                OnLocalEdit::Refuse
            }
        };
        CheckoutUpdate::plan(&self.repo, checkout, trees, &index.changes, stance)
    }

    /// The verified rounds of the in-place goals that stand on `goal`.
    pub(super) fn rounds_built_on(&self, goal: &Goal) -> Result<Vec<Frozen>> {
        let (run, mut rounds) = (self.store().open(&goal.run)?, Vec::new());
        for (id, summary) in run.ledger()?.goals {
            if summary.tree.is_some() && summary.stacked_on.contains_key(&goal.id) {
                let mut above = run.package(&id, FileCheck::Seal)?.goal;
                rounds.extend(above.rounds.pop().filter(|_| above.spec.in_place).map(|round| round.frozen));
            }
        }
        Ok(rounds)
    }
}
