//! Keeps a goal's work under a ref, before `rebase` rewrites its worktree or `clean` removes it.

use super::{Context, observe::Observed};
use crate::{
    Result,
    git::RefEdit,
    model::{
        goal::Goal,
        ids::{Branch, ObjectId},
    },
    os::{disk::SyncBatch, lock::Lock},
    store::SAVED,
};

impl Context {
    /// A commit of all the working files that `observed` kept, in scope or not. Behind it stand the
    /// worker's HEAD, its branch and its index.
    pub(crate) fn snapshot(&self, goal: &Goal, observed: &Observed) -> Result<ObjectId> {
        let (repo, Observed { scan, base_tree, .. }) = (&self.repo, observed);
        let edits: Vec<_> = scan.seen.edits(&observed.baseline).cloned().collect();
        let branch = repo.tip(&Branch::of_goal(&goal.run, &goal.id))?;
        let mut parents: Vec<_> =
            [scan.head.commit, branch, Some(observed.base.commit)].into_iter().flatten().collect();
        parents.extend(observed.workspace.checkout.unreferenced_commits()?);
        if scan.seen.staged != scan.seen.committed && scan.seen.staged != edits {
            let index = repo.apply(*base_tree, &scan.seen.staged)?;
            parents.push(repo.commit(index, &parents[..1], "The index", self.now())?);
        }
        let tree = scan.freeze(repo, *base_tree, &edits)?;
        self.store()
            .keep_lfs_content(&goal.run, edits.iter().chain(&scan.seen.staged).chain(&scan.seen.committed))?;
        self.commit_work(goal, tree, &parents)
    }

    /// A commit of `tree` that keeps `parents` within reach.
    pub(crate) fn commit_work(&self, goal: &Goal, tree: ObjectId, parents: &[ObjectId]) -> Result<ObjectId> {
        self.repo.commit(tree, parents, &format!("The work of {}/{}", goal.run, goal.id), self.now())
    }

    /// The refs that keep work of a goal, each with the last part of its name. That is a number, or it
    /// tells of a stash or a branch that a confined worker made.
    pub(crate) fn saved_refs(&self, goal: &Goal) -> Result<Vec<(String, String)>> {
        let prefix = prefix_of(goal);
        let refs = self.repo.references(&prefix)?.into_iter();
        Ok(refs.map(|(label, _)| (label.clone(), format!("{prefix}{label}"))).collect())
    }

    /// The refs that keep a confined worker's stashes and side branches.
    pub(crate) fn set_aside_by_worker(&self, goal: &Goal) -> Result<Vec<String>> {
        let refs = self.saved_refs(goal)?.into_iter();
        Ok(refs.filter(|(label, _)| label.parse::<usize>().is_err()).map(|(_, name)| name).collect())
    }

    /// Keeps `commit` under a new ref, and gives its name.
    pub(crate) fn save_work(&self, goal: &Goal, commit: ObjectId, lock: &Lock) -> Result<String> {
        let numbers = self.saved_refs(goal)?.into_iter().filter_map(|(label, _)| label.parse::<usize>().ok());
        let number = numbers.max().unwrap_or(0) + 1;
        let name = format!("{}{number}", prefix_of(goal));
        let create = [RefEdit::Swap { name: name.clone(), old: None, new: commit }];
        self.repo.update_refs(&create, "work-package: save", SyncBatch::default(), lock)?;
        Ok(name)
    }
}

fn prefix_of(goal: &Goal) -> String {
    format!("{SAVED}{}/{}/", goal.run, goal.id)
}
