//! The parts of the git directory that a confined command may write.

use std::fs;

use super::{
    mounts::{Mount, Mounts},
    touch,
};
use crate::{
    Result,
    error::IoContext,
    git::{CONFINED_MARK, Checkout, Repo},
    os::disk,
};

/// Opens a checkout and its own git directory, but not the files that say whose they are.
pub(super) fn open_checkout(mounts: &mut Mounts, repo: &Repo, checkout: &Checkout) -> Result<()> {
    mounts.open(&checkout.dir);
    if checkout.dir.join(".git").is_file() {
        mounts.protect(checkout.dir.join(".git"));
    }
    if checkout.git_dir != repo.common_dir {
        mounts.open(&checkout.git_dir);
        touch(&checkout.git_dir.join("config.worktree"))?;
        for name in ["commondir", "gitdir", "config.worktree", "work-package.json"] {
            mounts.protect(checkout.git_dir.join(name));
        }
    }
    mounts.protect(checkout.git_dir.join(CONFINED_MARK));
    Ok(())
}

/// Shows the shared git directory read-only, in a way that lets git work.
///
/// To delete any ref, even a worktree's own `CHERRY_PICK_HEAD`, git makes `packed-refs.lock` at the
/// top of that directory. So the top is a scratch directory, with each real entry mounted in it.
pub(super) fn shadow_git_directory(mounts: &mut Mounts, repo: &Repo) -> Result<()> {
    mounts.set(repo.common_dir.clone(), Mount::Scratch);
    for entry in disk::list(&repo.common_dir)? {
        if entry.extension().is_none_or(|ending| ending != "lock") {
            let mount = fs::read_link(&entry).map_or(Mount::ReadOnly, Mount::Link);
            mounts.protect(&entry);
            mounts.set(entry, mount);
        }
    }
    Ok(())
}

/// Opens the real object directory, for a command whose commits go straight onto real refs.
pub(super) fn open_objects(mounts: &mut Mounts, repo: &Repo) -> Result<()> {
    let objects = repo.common_dir.join("objects");
    mounts.open(repo.common_dir.join("lfs"));
    mounts.open(&objects);
    mounts.protect(objects.join("info"));
    // A partial clone fetches what it lacks, as packs.
    let packs = disk::list(&objects.join("pack"))?;
    if !packs.iter().any(|file| file.extension().is_some_and(|ending| ending == "promisor")) {
        mounts.protect(objects.join("pack"));
    }
    Ok(())
}

/// Opens the shared git directory, at whose top the main checkout's index is replaced, and shuts
/// what can be shut within it.
pub(super) fn open_git_directory(mounts: &mut Mounts, repo: &Repo) -> Result<()> {
    let at = |name| repo.common_dir.join(name);
    mounts.open(&repo.common_dir);
    for folder in ["hooks", "info"].map(at) {
        fs::create_dir_all(&folder).with_path(&folder)?;
    }
    let settings = ["config", "config.worktree", "info", "modules", "worktrees"];
    let refs = [
        "packed-refs",
        "refs/heads/wp",
        "refs/tags",
        "refs/remotes",
        "refs/work-package",
        "refs/work-package-saved",
    ];
    settings.into_iter().chain(refs).for_each(|name| mounts.protect(at(name)));
    mounts.protect(repo.local_dir());
    open_objects(mounts, repo)
}
