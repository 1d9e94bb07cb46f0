//! Checks out the submodules of the tree under test, from a copy on this machine whenever there is one.

use std::fs;

use crate::{
    Result,
    error::IoContext,
    git::Checkout,
    model::{ids::ObjectId, path::RepoPath},
    os::disk,
    worktree::{PathPredicate, WorktreeRoot, remove_untracked},
};

/// A repository in the test checkout whose submodules have yet to be updated.
struct PendingSuperproject {
    checkout: Checkout,
    /// The path of each submodule, and the commit that it must be at.
    gitlinks: Vec<(RepoPath, ObjectId)>,
    /// The other checkouts of the same repository on this machine. Their submodules may have those commits.
    other_checkouts: Vec<Checkout>,
}

/// Checks out each of `gitlinks` at its commit, and then their own submodules. Untracked paths inside them
/// are removed unless `should_keep` accepts them. Returns the paths that were kept.
pub(super) fn update_recursively(
    worktree_root: &WorktreeRoot,
    test_checkout: &Checkout,
    gitlinks: &[(RepoPath, ObjectId)],
    should_keep: PathPredicate,
) -> Result<Vec<RepoPath>> {
    if gitlinks.is_empty() {
        return Ok(Vec::new());
    }
    let mut kept = Vec::new();
    let mut pending = vec![PendingSuperproject {
        checkout: test_checkout.clone(),
        gitlinks: gitlinks.to_vec(),
        other_checkouts: worktree_root.repo.checkouts()?,
    }];
    while let Some(superproject) = pending.pop() {
        for (path, commit) in superproject.gitlinks {
            let local_copies = submodules_at(&path, &superproject.other_checkouts)?;
            let submodule = match fetch_submodule(&superproject.checkout, &path, commit, &local_copies) {
                Ok(Some(submodule)) => submodule,
                Ok(None) => continue,
                // No checkout on this machine has the submodule, so the project evidently works without it.
                Err(error) if local_copies.is_empty() => {
                    let warning = format!("the submodule {path} stays empty in the test checkout: {error}");
                    worktree_root.progress.warn(&warning);
                    continue;
                }
                Err(error) => return Err(error.about(format!("the submodule {path}"))),
            };
            submodule.force_detach(commit)?;

            let prefix = RepoPath::of(&submodule.dir, &test_checkout.dir);
            let untracked: Vec<_> =
                submodule.untracked()?.iter().map(|path| prefix.join(path.as_bytes())).collect();
            kept.extend(remove_untracked(&test_checkout.dir, &untracked, should_keep)?);

            let gitlinks = submodule.submodule_pointers()?;
            pending.push(PendingSuperproject {
                checkout: submodule,
                gitlinks,
                other_checkouts: local_copies,
            });
        }
    }
    Ok(kept)
}

/// The submodule at `path` in each of `checkouts` that has it checked out.
fn submodules_at(path: &RepoPath, checkouts: &[Checkout]) -> Result<Vec<Checkout>> {
    let mut submodules = Vec::new();
    for checkout in checkouts {
        if let Some(submodule) = checkout.nested(path)? {
            submodules.push(submodule);
        }
    }
    Ok(submodules)
}

/// Makes sure that the submodule at `path` exists and has `commit`. It is cloned from its URL only if none of
/// `local_copies` has the commit. Returns `None` if `.gitmodules` says to leave the submodule out.
fn fetch_submodule(
    superproject: &Checkout,
    path: &RepoPath,
    commit: ObjectId,
    local_copies: &[Checkout],
) -> Result<Option<Checkout>> {
    let existing = superproject.nested(path)?;
    if let Some(submodule) = &existing
        && submodule.has_commit(commit)?
    {
        return Ok(existing);
    }
    let dir = superproject.dir.join(path);
    for source in local_copies {
        if source.has_commit(commit)? {
            let submodule = match existing {
                Some(submodule) => submodule,
                None => Checkout::init_like(&dir, source, commit)?,
            };
            submodule.fetch_commit(source, commit)?;
            return Ok(Some(submodule));
        }
    }
    disk::remove_tree(&dir)?;
    fs::create_dir(&dir).with_path(&dir)?;
    superproject.clone_submodule(path)?;
    superproject.nested(path)
}

/// Lists the untracked paths of `checkout` and of its submodules. A wholly untracked directory is one path.
pub(super) fn list_untracked_recursively(checkout: &Checkout) -> Result<Vec<RepoPath>> {
    let mut untracked = checkout.untracked()?;
    if checkout.dir.join(".gitmodules").exists() {
        for (prefix, submodule) in checkout.submodules()? {
            let in_submodule = list_untracked_recursively(&submodule)?;
            untracked.extend(in_submodule.iter().map(|path| prefix.join(path.as_bytes())));
        }
    }
    Ok(untracked)
}
