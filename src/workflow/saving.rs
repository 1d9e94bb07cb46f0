//! Keeps a goal's work under a ref, before `rebase` rewrites its worktree or `clean` removes it.

use super::{context::Context, inspection::Inspection, transaction::GoalTransaction};
use crate::{
    Result,
    git::{RefEdit, Repo},
    model::{
        goal::Goal,
        ids::{Branch, ObjectId},
    },
    os::disk::SyncBatch,
    store,
};

/// A ref that keeps some of a goal's work.
pub struct SavedRef {
    pub name: String,
    /// The last part of the name. That is a number, unless the ref keeps a confined worker's stash or branch.
    pub label: String,
}

/// Commits all the working files that `inspection` has kept, in scope or not. The worker's HEAD, branch
/// and index are the commit's parents.
pub fn snapshot(context: &Context, goal: &Goal, inspection: &Inspection) -> Result<ObjectId> {
    let repo = &context.repo;
    let Inspection { scan, base_tree, .. } = inspection;
    let edits: Vec<_> = scan.observation.edits(&inspection.baseline).cloned().collect();
    let branch = repo.tip(&Branch::of_goal(&goal.run, &goal.id))?;
    let mut parents: Vec<_> =
        [scan.head.commit, branch, Some(inspection.base.commit)].into_iter().flatten().collect();
    parents.extend(inspection.workspace.checkout.unreferenced_commits()?);
    let index_has_own_content =
        scan.observation.staged != scan.observation.committed && scan.observation.staged != edits;
    if index_has_own_content {
        let index = repo.apply(*base_tree, &scan.observation.staged)?;
        parents.push(repo.commit(index, &parents[..1], "The index", context.now())?);
    }
    let tree = repo.write_now(|objects| scan.freeze(objects, *base_tree, &edits))?;
    let all_versions = edits.iter().chain(&scan.observation.staged).chain(&scan.observation.committed);
    context.store().keep_lfs_content(repo.reader(), &goal.run, all_versions)?;
    commit_work(context, goal, tree, &parents)
}

/// A commit of `tree`, which keeps `parents` reachable.
pub fn commit_work(context: &Context, goal: &Goal, tree: ObjectId, parents: &[ObjectId]) -> Result<ObjectId> {
    context.repo.commit(tree, parents, &format!("The work of {}/{}", goal.run, goal.id), context.now())
}

/// Keeps `commit` under a new ref, and returns the ref's name.
pub fn save(tx: &GoalTransaction, commit: ObjectId) -> Result<String> {
    let (repo, goal) = (&tx.context.repo, tx.goal());
    let numbers = saved_refs(repo, goal)?.into_iter().filter_map(|saved| saved.label.parse::<usize>().ok());
    let name = format!("{}{}", prefix_of(goal), numbers.max().unwrap_or(0) + 1);
    let create = [RefEdit::Swap { name: name.clone(), old: None, new: commit }];
    repo.update_refs(&create, "work-package: save", SyncBatch::default(), &tx.lock)?;
    Ok(name)
}

pub fn saved_refs(repo: &Repo, goal: &Goal) -> Result<Vec<SavedRef>> {
    let prefix = prefix_of(goal);
    let refs = repo.references(&prefix)?.into_iter();
    Ok(refs.map(|(label, _)| SavedRef { name: format!("{prefix}{label}"), label }).collect())
}

/// The names of the refs that keep a confined worker's stashes and side branches.
pub fn set_aside_by_worker(repo: &Repo, goal: &Goal) -> Result<Vec<String>> {
    let refs = saved_refs(repo, goal)?.into_iter();
    Ok(refs.filter(|saved| saved.label.parse::<usize>().is_err()).map(|saved| saved.name).collect())
}

fn prefix_of(goal: &Goal) -> String {
    format!("{}{}/{}/", store::SAVED, goal.run, goal.id)
}
