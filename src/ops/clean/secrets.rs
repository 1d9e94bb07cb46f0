//! Takes saved work that holds a secret out from under its ref, since `git push --mirror` sends every ref.

use std::path::{Path, PathBuf};

use crate::{
    Result,
    formats::secret,
    git::RefEdit,
    model::ids::ObjectId,
    os::disk::SyncBatch,
    scan::added_secrets,
    workflow::{saving, transaction::GoalTransaction},
};

/// Moves each such ref of the goal into a bundle among its rescued files. `rescued` is where those
/// are, if there are any yet. Gives the refs that are gone.
pub fn bundle_saved_secrets(tx: &GoalTransaction, rescued: &mut Option<PathBuf>) -> Result<Vec<String>> {
    let (context, goal, repo) = (tx.context, tx.goal(), &tx.context.repo);
    let mut gone = Vec::new();
    for saving::SavedRef { label, name } in saving::saved_refs(&context.repo, goal)? {
        let Some(tip) = repo.reference(&name)? else { continue };
        let anchors = goal.earlier_bases.iter().chain(&goal.base).map(|base| base.fork_point);
        let known: Vec<_> = anchors.filter(|commit| repo.has(*commit)).collect();
        if !holds_secret(tx, tip, &known)? {
            continue;
        }
        let dir: &Path = match rescued {
            Some(dir) => dir,
            None => rescued.insert(context.store().local().new_rescue(&goal.run, &goal.id)?),
        };
        let (file, mut batch) = (dir.join(format!("saved-{label}.bundle")), SyncBatch::default());
        batch.make_directory(dir)?;
        repo.bundle(&file, &name, &known)?;
        batch.add(file.clone());
        repo.update_refs(&[RefEdit::Delete(name.clone(), tip)], "work-package: clean", batch, &tx.lock)?;
        context.progress().warn(&format!("{name} held a secret, so it is now the bundle {}", file.display()));
        gone.push(name);
    }
    Ok(gone)
}

/// Whether a commit behind `tip` and none of `known` has a secret in its message, or adds one that nobody has allowed.
fn holds_secret(tx: &GoalTransaction, tip: ObjectId, known: &[ObjectId]) -> Result<bool> {
    let repo = &tx.context.repo;
    for commit in repo.commits_beyond(tip, known)? {
        if secret::contains_secret(repo.message_of(commit)?.as_bytes()) {
            return Ok(true);
        }
        let parent = repo.parents_of(commit)?.first().map(|parent| repo.tree_of(*parent));
        let changes =
            repo.diff(parent.unwrap_or_else(|| repo.edit(None, Vec::new()))?, repo.tree_of(commit)?)?;
        if added_secrets(repo, None, &changes)?
            .iter()
            .any(|secret| !tx.goal().allows_secret(&secret.path, &secret.fingerprint))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
