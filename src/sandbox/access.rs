//! The parts of the repository that a confined command may write.

use std::fs;

use super::{
    branch::BranchCopy,
    mounts::{Mount, Mounts, create_file_if_missing},
    objects::PrivateObjects,
};
use crate::{
    Result,
    error::IoContext,
    git::{CONFINE_FILTERS_FILE, Checkout, Repo},
    os::disk,
};

/// What a confined command may change in the repository.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    /// Nothing at all. This is for a reviewer.
    Nothing,
    /// The checkout's files and index, but no branch. This is for `setup` and verification commands.
    Files(&'a PrivateObjects<'a>),
    /// The checkout's files and index, and the goal's branch. This is for a worker.
    Commits(&'a BranchCopy<'a>),
    /// The user's own checkout and branch. This is for the worker of an in-place goal.
    InPlace,
}

/// Adds the mounts that give a command in `checkout` this `access`.
pub(super) fn grant(mounts: &mut Mounts, repo: &Repo, checkout: &Checkout, access: Access) -> Result<()> {
    match access {
        Access::Nothing => return Ok(()),
        Access::Files(objects) => {
            mount_common_dir_on_tmpfs(mounts, repo)?;
            objects.mount(mounts)?;
        }
        // A reftable stores all refs together, so there is no directory of branches to copy.
        Access::Commits(_) if repo.has_reftable() => {
            mount_common_dir_on_tmpfs(mounts, repo)?;
            make_objects_writable(mounts, repo)?;
            mounts.make_writable(repo.common_dir.join("reftable"));
        }
        Access::Commits(branch) => {
            mount_common_dir_on_tmpfs(mounts, repo)?;
            branch.mount(mounts)?;
        }
        Access::InPlace => {
            make_common_dir_writable(mounts, repo)?;
            make_objects_writable(mounts, repo)?;
        }
    }
    make_checkout_writable(mounts, repo, checkout)
}

/// Makes a checkout and its own git directory writable, except for the files that tie the checkout
/// to its repository, its configuration and its goal.
fn make_checkout_writable(mounts: &mut Mounts, repo: &Repo, checkout: &Checkout) -> Result<()> {
    mounts.make_writable(&checkout.dir);
    let git_file = checkout.dir.join(".git");
    if git_file.is_file() {
        mounts.make_read_only(git_file);
    }
    let is_linked_worktree = checkout.git_dir != repo.common_dir;
    if is_linked_worktree {
        mounts.make_writable(&checkout.git_dir);
        create_file_if_missing(&checkout.git_dir.join("config.worktree"))?;
        for name in ["commondir", "gitdir", "config.worktree", "work-package.json"] {
            mounts.make_read_only(checkout.git_dir.join(name));
        }
    }
    mounts.make_read_only(checkout.git_dir.join(CONFINE_FILTERS_FILE));
    Ok(())
}

/// Makes the contents of git's common directory read-only, in a way that still lets git work.
///
/// To delete any ref, even a worktree's own `CHERRY_PICK_HEAD`, git creates `packed-refs.lock` at
/// the top of the common directory. So the top is a tmpfs, and each real entry is mounted in it.
fn mount_common_dir_on_tmpfs(mounts: &mut Mounts, repo: &Repo) -> Result<()> {
    mounts.set(repo.common_dir.clone(), Mount::Tmpfs);
    for entry in disk::list(&repo.common_dir)? {
        if entry.extension().is_some_and(|extension| extension == "lock") {
            continue;
        }
        let mount = match fs::read_link(&entry) {
            Ok(target) => Mount::Symlink(target),
            Err(_) => Mount::ReadOnly,
        };
        // If the entry is a symbolic link, this protects what the link points to.
        mounts.make_read_only(&entry);
        mounts.set(entry, mount);
    }
    Ok(())
}

/// Makes the real object directory writable, for a command whose commits go straight onto real refs.
fn make_objects_writable(mounts: &mut Mounts, repo: &Repo) -> Result<()> {
    let objects = repo.common_dir.join("objects");
    mounts.make_writable(repo.common_dir.join("lfs"));
    mounts.make_writable(&objects);
    mounts.make_read_only(objects.join("info"));
    // A partial clone fetches missing objects as packs, so it has to be able to add packs.
    let pack_files = disk::list(&objects.join("pack"))?;
    let is_partial_clone =
        pack_files.iter().any(|file| file.extension().is_some_and(|extension| extension == "promisor"));
    if !is_partial_clone {
        mounts.make_read_only(objects.join("pack"));
    }
    Ok(())
}

/// Makes git's common directory writable, because git replaces the main checkout's index at the top
/// of that directory. As much as possible inside it stays read-only.
fn make_common_dir_writable(mounts: &mut Mounts, repo: &Repo) -> Result<()> {
    const SETTINGS: [&str; 5] = ["config", "config.worktree", "info", "modules", "worktrees"];
    const REFS: [&str; 6] = [
        "packed-refs",
        "refs/heads/wp",
        "refs/tags",
        "refs/remotes",
        "refs/work-package",
        "refs/work-package-saved",
    ];

    mounts.make_writable(&repo.common_dir);
    // A directory has to exist before it can be made read-only.
    for name in ["hooks", "info"] {
        let dir = repo.common_dir.join(name);
        fs::create_dir_all(&dir).with_path(&dir)?;
    }
    for name in SETTINGS.into_iter().chain(REFS) {
        mounts.make_read_only(repo.common_dir.join(name));
    }
    mounts.make_read_only(repo.local_dir());
    Ok(())
}
