//! Checks out the submodules of a tested tree, from a copy on this machine wherever there is one.

use std::fs;

use crate::{
    Result,
    error::IoContext,
    git::Checkout,
    model::{ids::ObjectId, path::RepoPath},
    os::disk,
    worktree::{Survives, WorktreeRoot, remove_untracked},
};

/// Brings each of `pointers` in `tested` to its commit. Gives the untracked paths that survive in them.
pub fn update_all(
    site: &WorktreeRoot,
    tested: &Checkout,
    pointers: &[(RepoPath, ObjectId)],
    survives: Survives,
) -> Result<Vec<RepoPath>> {
    if pointers.is_empty() {
        return Ok(Vec::new());
    }
    let mut kept = Vec::new();
    let mut open = vec![(tested.clone(), pointers.to_vec(), site.repo.checkouts()?)];
    while let Some((parent, pointers, counterparts)) = open.pop() {
        for (path, commit) in pointers {
            let sources = counterparts.iter().filter_map(|other| other.nested(&path).transpose());
            let sources: Vec<_> = sources.collect::<Result<_>>()?;
            let submodule = match fetch(&parent, &path, commit, &sources) {
                Ok(Some(submodule)) => submodule,
                Ok(None) => continue,
                // No checkout has it, so the project is worked on without it.
                Err(error) if sources.is_empty() => {
                    site.progress
                        .warn(&format!("the submodule {path} stays empty in the test checkout: {error}"));
                    continue;
                }
                Err(error) => return Err(error.about(format!("the submodule {path}"))),
            };
            submodule.force_detach(commit)?;
            let prefix = RepoPath::of(&submodule.dir, &tested.dir);
            let untracked: Vec<_> =
                submodule.untracked()?.iter().map(|path| prefix.join(path.as_bytes())).collect();
            kept.extend(remove_untracked(&tested.dir, &untracked, survives)?);
            open.push((submodule.clone(), submodule.submodule_pointers()?, sources));
        }
    }
    Ok(kept)
}

/// The submodule at `path` once it has `commit`, unless `.gitmodules` says to leave it out.
fn fetch(
    parent: &Checkout,
    path: &RepoPath,
    commit: ObjectId,
    sources: &[Checkout],
) -> Result<Option<Checkout>> {
    let (own, dir) = (parent.nested(path)?, parent.dir.join(path));
    if let Some(own) = &own
        && own.has_commit(commit)?
    {
        return Ok(Some(own.clone()));
    }
    for source in sources {
        if source.has_commit(commit)? {
            let own = own.map_or_else(|| Checkout::init_like(&dir, source, commit), Ok)?;
            return own.fetch_commit(source, commit).map(|()| Some(own));
        }
    }
    disk::remove_tree(&dir)?;
    fs::create_dir(&dir).with_path(&dir)?;
    parent.clone_submodule(path)?;
    parent.nested(path)
}

/// The untracked paths of a checkout and of its submodules. A directory stands for all that is in it.
pub fn untracked_in_all(checkout: &Checkout) -> Result<Vec<RepoPath>> {
    let mut untracked = checkout.untracked()?;
    if checkout.dir.join(".gitmodules").exists() {
        for (path, submodule) in checkout.submodules()? {
            untracked.extend(untracked_in_all(&submodule)?.iter().map(|inner| path.join(inner.as_bytes())));
        }
    }
    Ok(untracked)
}
