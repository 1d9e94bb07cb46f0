//! Merges a round into a commit of its target.

use std::collections::HashSet;

use crate::{
    Result,
    git::{Merge, Repo},
    model::{
        goal::Goal,
        ids::ObjectId,
        path::RepoPath,
        round::Frozen,
        tree::{self, Change},
    },
};

/// What merging a round into a commit gives.
pub enum RoundMerge {
    Clean(Merge),
    Conflicts(Vec<RepoPath>),
    /// The target has renamed files, and the merge would follow them to these paths outside the scope.
    LeavesScope(Vec<RepoPath>),
}

/// Merges the round `frozen` into `tip`, in memory.
pub fn merge_round(repo: &Repo, goal: &Goal, frozen: &Frozen, tip: ObjectId) -> Result<RoundMerge> {
    let ancestor = merge_ancestor(repo, goal, frozen, tip)?;
    let merge = repo.reader().merge(ancestor, repo.tree_of(tip)?, frozen.tree)?;
    if !merge.conflicts.is_empty() {
        return Ok(RoundMerge::Conflicts(merge.conflicts.into_keys().collect()));
    }
    let mut out_of_scope = tree::paths(&merge.changes);
    out_of_scope.retain(|path| !goal.spec.paths.contains(path));
    Ok(if out_of_scope.is_empty() { RoundMerge::Clean(merge) } else { RoundMerge::LeavesScope(out_of_scope) })
}

/// The tree to use as the common ancestor when a round is merged into `tip`.
///
/// That is the round's base, except for an in-place goal whose worker has committed on the target
/// itself. What those commits changed in scope is in `tip` already, so it is added to the ancestor.
pub fn merge_ancestor(repo: &Repo, goal: &Goal, frozen: &Frozen, tip: ObjectId) -> Result<ObjectId> {
    let base_tree = repo.tree_of(frozen.base_commit)?;
    let (Some(head), Some(base)) = (frozen.head, &goal.base) else { return Ok(base_tree) };
    // After a reset, the worker's commits may have been pruned.
    let has_committed_on_target =
        goal.spec.in_place && head != frozen.base_commit && repo.has(head) && repo.reaches(tip, head)?;
    if !has_committed_on_target {
        return Ok(base_tree);
    }
    let head_tree = repo.tree_of(head)?;
    // HEAD also lacks the unlanded work that the base is stacked on, but no commit removed that work.
    let committed: HashSet<_> =
        tree::paths(&repo.diff(repo.tree_of(base.fork_point)?, head_tree)?).into_iter().collect();
    let is_workers = |change: &&Change| {
        goal.spec.paths.contains(&change.path)
            && (base.stacked_on.is_empty() || committed.contains(&change.path))
    };
    repo.apply(base_tree, repo.diff(base_tree, head_tree)?.iter().filter(is_workers))
}

/// What a round changes in its base.
pub fn changes_of(repo: &Repo, frozen: &Frozen) -> Result<Vec<Change>> {
    repo.diff(repo.tree_of(frozen.base_commit)?, frozen.tree)
}
