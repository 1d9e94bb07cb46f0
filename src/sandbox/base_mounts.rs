//! The mounts that every confined command gets, whatever its role.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use super::{home, mounts::Mounts};
use crate::{Result, git::Repo, os::disk, store::Store};

/// Returns mounts in which the temporary directories, the hosts' state, the caches and the user's
/// `writable` directories are writable, and nothing in the repository is.
pub(super) fn base_mounts(repo: &Repo, writable: &[PathBuf], worktree_root: &Path) -> Result<Mounts> {
    let temp_dirs = temp_directories();
    let home_dir = env::home_dir().and_then(|dir| dir.canonicalize().ok());
    let user_dirs = [&temp_dirs, writable, home_dir.as_slice()].concat();
    let repository_dirs = repository_directories(repo, worktree_root, &user_dirs)?;
    let may_be_writable = |dir: &Path| {
        let is_file_system_root = dir.parent().is_none();
        !is_file_system_root && !repository_dirs.iter().any(|protected| dir.starts_with(protected))
    };
    let contains_home = |dir: &Path| home_dir.as_ref().is_some_and(|home_dir| home_dir.starts_with(dir));

    let mut mounts = Mounts::default();
    // The home directory needs a mount of its own, because it may be inside a temporary directory.
    if let Some(home_dir) = &home_dir {
        mounts.make_read_only(home_dir);
    }
    for dir in temp_dirs.iter().filter(|dir| may_be_writable(dir)) {
        mounts.make_writable(dir);
    }
    // A cache's variable may name the home directory itself, which must not make all of it writable.
    home::make_state_writable(&mut mounts, writable, |dir| may_be_writable(dir) && !contains_home(dir))?;
    for dir in writable.iter().filter(|dir| may_be_writable(dir)) {
        mounts.make_writable(dir);
    }
    for dir in &repository_dirs {
        mounts.make_read_only(dir);
    }
    Ok(mounts)
}

fn temp_directories() -> Vec<PathBuf> {
    let dirs = ["/tmp".into(), "/var/tmp".into(), env::temp_dir()];
    dirs.iter().filter_map(|dir| dir.canonicalize().ok()).collect()
}

/// Lists the repository, its checkouts, and the directories in which later worktrees will be made.
///
/// If one of `user_dirs` is in the worktree root, the root is `/tmp` or the like. It is then not
/// ours to make read-only, and only our own directories in it are listed.
fn repository_directories(repo: &Repo, worktree_root: &Path, user_dirs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut dirs = vec![repo.home.clone(), repo.common_dir.clone()];
    dirs.extend(repo.checkouts()?.into_iter().map(|checkout| checkout.dir));
    if user_dirs.iter().any(|dir| dir.starts_with(worktree_root)) {
        dirs.extend(our_directories_in(worktree_root, repo)?);
    } else {
        // A failure is harmless: if we cannot make the root, the command cannot make it either.
        let _ = fs::create_dir_all(worktree_root);
        dirs.push(worktree_root.to_owned());
    }
    Ok(dirs)
}

/// Lists the directories of the runs, the spares and the test checkouts.
fn our_directories_in(worktree_root: &Path, repo: &Repo) -> Result<Vec<PathBuf>> {
    let runs = Store { repo }.runs()?;
    let mut dirs: Vec<_> = runs.iter().map(|run| worktree_root.join(run.as_str())).collect();
    dirs.push(worktree_root.join(".spares"));
    for entry in disk::list(worktree_root)? {
        if entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"verify.")) {
            dirs.push(entry);
        }
    }
    Ok(dirs)
}
