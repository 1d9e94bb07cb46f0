//! Moves saved work that holds a secret from its ref into a bundle file. A ref is no place for a secret,
//! because `git push --mirror` sends every ref.

use std::path::{Path, PathBuf};

use crate::{
    Result,
    formats::secret,
    git::{RefEdit, Repo},
    model::{goal::Goal, ids::ObjectId},
    os::disk::SyncBatch,
    scan::added_secrets,
    workflow::{
        saving::{self, SavedRef},
        transaction::GoalTransaction,
    },
};

/// Replaces each of the goal's saved refs that holds a secret with a bundle, and returns the names of
/// the deleted refs.
///
/// The bundles go into `rescue_dir`, beside the goal's rescued files. If that is `None`, the first bundle
/// sets it.
pub(super) fn bundle_refs_with_secrets(
    tx: &GoalTransaction,
    rescue_dir: &mut Option<PathBuf>,
) -> Result<Vec<String>> {
    let context = tx.context;
    let repo = &context.repo;
    let goal = tx.goal();
    let mut deleted_refs = Vec::new();
    for SavedRef { label, name } in saving::saved_refs(repo, goal)? {
        let Some(tip) = repo.reference(&name)? else { continue };
        let fork_points = existing_fork_points(repo, goal);
        if !history_has_secret(repo, goal, tip, &fork_points)? {
            continue;
        }
        let dir: &Path = match rescue_dir {
            Some(dir) => dir,
            None => rescue_dir.insert(context.store().local().new_rescue(&goal.run, &goal.id)?),
        };
        let bundle = dir.join(format!("saved-{label}.bundle"));

        // `update_refs` syncs the batch first, so the bundle is on disk before the ref is deleted.
        let mut batch = SyncBatch::default();
        batch.make_directory(dir)?;
        repo.bundle(&bundle, &name, &fork_points)?;
        batch.add(bundle.clone());
        repo.update_refs(&[RefEdit::Delete(name.clone(), tip)], "work-package: clean", batch, &tx.lock)?;
        let warning = format!("{name} held a secret, so it is now the bundle {}", bundle.display());
        context.progress().warn(&warning);
        deleted_refs.push(name);
    }
    Ok(deleted_refs)
}

/// The fork points of the goal's current and earlier bases, except for any that git has pruned.
fn existing_fork_points(repo: &Repo, goal: &Goal) -> Vec<ObjectId> {
    let bases = goal.earlier_bases.iter().chain(&goal.base);
    bases.map(|base| base.fork_point).filter(|commit| repo.has(*commit)).collect()
}

/// Whether a commit between `fork_points` and `tip` has a secret in its message, or adds a secret that
/// nobody has allowed.
fn history_has_secret(repo: &Repo, goal: &Goal, tip: ObjectId, fork_points: &[ObjectId]) -> Result<bool> {
    for commit in repo.commits_beyond(tip, fork_points)? {
        if secret::contains_secret(repo.message_of(commit)?.as_bytes()) {
            return Ok(true);
        }
        let parent_tree = match repo.parents_of(commit)?.first() {
            Some(parent) => repo.tree_of(*parent)?,
            // A root commit is compared with the empty tree.
            None => repo.edit(None, Vec::new())?,
        };
        let changes = repo.diff(parent_tree, repo.tree_of(commit)?)?;
        let secrets = added_secrets(repo, None, &changes)?;
        if secrets.iter().any(|secret| !goal.allows_secret(&secret.path, &secret.fingerprint)) {
            return Ok(true);
        }
    }
    Ok(false)
}
