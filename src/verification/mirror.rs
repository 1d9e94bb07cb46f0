//! Directories of symbolic links that stand in for other directories.

use std::{
    collections::HashSet,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::checkout::OWN;
use crate::{Result, error::IoContext, os::disk};

/// Gives the test checkout `tested` the neighbours that the checkout `home` has, so that a dependency
/// at `../sibling` resolves. Anything else that a command has left beside it is removed.
pub fn link_siblings(home: &Path, tested: &Path, worktree_root: &Path) -> Result<()> {
    let (source, parent) = (disk::parent(home), disk::parent(tested));
    // A directory may be closed to listing, as other users' homes are. Then it has no siblings to offer.
    let mut missing: HashSet<_> = disk::list(source).unwrap_or_default().into_iter().collect();
    missing.retain(|sibling| sibling != home && !worktree_root.starts_with(sibling));
    missing.retain(|sibling| !sibling.ends_with(".git") && !sibling.ends_with(OWN));
    for entry in disk::list(parent)?.into_iter().filter(|entry| entry != tested && !entry.ends_with(OWN)) {
        if !fs::read_link(&entry).is_ok_and(|target| missing.remove(&target)) {
            disk::remove_tree(&entry)?;
        }
    }
    let is_build =
        |dir: &PathBuf| ["CACHEDIR.TAG", "CMakeCache.txt"].iter().any(|mark| dir.join(mark).exists());
    for sibling in missing.into_iter().filter(|sibling| !is_build(sibling)) {
        let link = parent.join(sibling.file_name().unwrap_or_default());
        symlink(&sibling, &link).with_path(&link)?;
    }
    Ok(())
}

/// Fills the new directory `view` with a link to each entry of `source`. At each of `holes`, which are
/// relative, it gets an empty file or directory like the one in `covered`, for that to be mounted on.
pub fn make_view(view: &Path, source: &Path, covered: &Path, holes: &[&Path]) -> Result<()> {
    if holes.iter().any(|hole| hole.as_os_str().is_empty()) {
        return if covered.is_dir() { fs::create_dir(view) } else { fs::write(view, "") }.with_path(view);
    }
    fs::create_dir_all(view).with_path(view)?;
    let on_the_way: HashSet<_> = holes.iter().filter_map(|hole| hole.iter().next()).collect();
    for entry in disk::list(source)? {
        let name = entry.file_name().unwrap_or_default();
        if !on_the_way.contains(name) {
            symlink(&entry, view.join(name)).with_path(view.join(name))?;
        }
    }
    for name in on_the_way {
        let below: Vec<_> = holes.iter().filter_map(|hole| hole.strip_prefix(name).ok()).collect();
        make_view(&view.join(name), &source.join(name), &covered.join(name), &below)?;
    }
    Ok(())
}
