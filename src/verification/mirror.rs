//! Imitates one directory in another, using symbolic links.

use std::{
    collections::HashSet,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::checkout::STATE_DIR;
use crate::{Result, error::IoContext, os::disk};

/// Puts a link beside `test_checkout` for each sibling of `scheduler_dir`, so that a dependency at
/// `../sibling` resolves. Anything else that a command has left beside the test checkout is removed.
pub(super) fn link_siblings(scheduler_dir: &Path, test_checkout: &Path, worktree_root: &Path) -> Result<()> {
    let slot_dir = disk::parent(test_checkout);
    let mut unlinked = siblings_of(scheduler_dir, worktree_root);
    for entry in disk::list(slot_dir)? {
        if entry == test_checkout || entry.ends_with(STATE_DIR) {
            continue;
        }
        match fs::read_link(&entry) {
            Ok(target) if unlinked.contains(&target) => {
                unlinked.remove(&target);
            }
            _ => disk::remove_tree(&entry)?,
        }
    }
    for sibling in unlinked {
        if !is_build_directory(&sibling) {
            let link = slot_dir.join(sibling.file_name().unwrap_or_default());
            symlink(&sibling, &link).with_path(&link)?;
        }
    }
    Ok(())
}

/// Lists what is beside `checkout`, except for a `.git`, our own state, and whatever holds the worktree root.
fn siblings_of(checkout: &Path, worktree_root: &Path) -> HashSet<PathBuf> {
    // We may not be allowed to list the parent, as with another user's home. Then there are no
    // siblings to link.
    let entries = disk::list(disk::parent(checkout)).unwrap_or_default();
    entries
        .into_iter()
        .filter(|entry| entry != checkout && !worktree_root.starts_with(entry))
        .filter(|entry| !entry.ends_with(".git") && !entry.ends_with(STATE_DIR))
        .collect()
}

fn is_build_directory(dir: &Path) -> bool {
    ["CACHEDIR.TAG", "CMakeCache.txt"].iter().any(|marker| dir.join(marker).exists())
}

/// Creates the directory `view`, with a link to each entry of `source`. The view will be mounted
/// over `covered`.
///
/// `holes` are the relative paths where the real contents of `covered` will be mounted back. The view gets a
/// mount point for each, and real directories instead of links on the way there.
pub(super) fn make_view(view: &Path, source: &Path, covered: &Path, holes: &[&Path]) -> Result<()> {
    let view_is_hole = holes.iter().any(|hole| hole.as_os_str().is_empty());
    if view_is_hole {
        return make_mount_point(view, covered);
    }
    fs::create_dir_all(view).with_path(view)?;
    let names_leading_to_holes: HashSet<_> = holes.iter().filter_map(|hole| hole.iter().next()).collect();
    for entry in disk::list(source)? {
        let name = entry.file_name().unwrap_or_default();
        if !names_leading_to_holes.contains(name) {
            let link = view.join(name);
            symlink(&entry, &link).with_path(&link)?;
        }
    }
    for name in names_leading_to_holes {
        let holes_below: Vec<_> = holes.iter().filter_map(|hole| hole.strip_prefix(name).ok()).collect();
        make_view(&view.join(name), &source.join(name), &covered.join(name), &holes_below)?;
    }
    Ok(())
}

/// Creates an empty directory or file at `path`. A mount point must be of the same kind as what
/// is mounted on it.
fn make_mount_point(path: &Path, to_mount: &Path) -> Result<()> {
    if to_mount.is_dir() { fs::create_dir(path).with_path(path) } else { fs::write(path, "").with_path(path) }
}
