//! Turns a spare into a new worktree, by changing only what differs from a fresh checkout.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, chown},
    path::Path,
};

use rayon::prelude::*;
use walkdir::WalkDir;

use super::{
    spares::TakenSpare,
    write_files::{IndexWriter, lstat},
};
use crate::{
    Result,
    error::IoContext,
    git::{Repo, StatData},
    model::{ids::ObjectId, tree::Mode},
    os::disk,
    scan::{
        Workspace,
        ignore::IgnoreRules,
        stat_cache::StatCache,
        walk::{Walk, WalkMode},
    },
};

/// A spare that has been compared with the tree that the new worktree needs.
pub(super) struct ComparedSpare<'a> {
    spare: TakenSpare<'a>,
    /// The spare's stat cache, already switched to the new tree.
    stat_cache: StatCache,
    /// Where the spare's files may differ from the new tree.
    walk: Walk,
}

impl<'a> ComparedSpare<'a> {
    /// Compares `spare` with `tree`. If the spare cannot be read, deletes it and returns `None`.
    pub fn new(spare: TakenSpare<'a>, repo: &Repo, tree: ObjectId) -> Option<Self> {
        let mut stat_cache = spare.read_stat_cache()?;
        stat_cache.retarget(repo, tree).ok()?;
        let walk = Walk::of(&spare.files_dir(), &stat_cache, WalkMode::TrustPristine).ok()?;
        Some(Self { spare, stat_cache, walk })
    }

    /// Moves the spare's files into the empty `workspace`, and resets them to the new tree.
    ///
    /// Returns `false` if the spare is unsuitable. Then the spare is deleted and `workspace` is still empty.
    /// `conditions` are the workspace's [checkout conditions](Workspace::checkout_conditions).
    pub fn try_move_into(self, workspace: &Workspace, conditions: &str, keep: &IgnoreRules) -> Result<bool> {
        let Self { spare, stat_cache, walk } = self;
        let worktree_dir = &workspace.checkout.dir;
        let spare_dir = spare.files_dir();
        let new_directory = lstat(worktree_dir)?;
        if stat_cache.origin != conditions || !stat_cache.was_made_under(&workspace.settings) {
            return Ok(false);
        }

        // A rename can replace only an empty directory, so the `.git` file moves into the spare first.
        let worktree_gitfile = worktree_dir.join(".git");
        let spare_gitfile = spare_dir.join(".git");
        if disk::remove_tree(&spare_gitfile).is_err()
            || fs::rename(&worktree_gitfile, &spare_gitfile).is_err()
        {
            return Ok(false);
        }
        disk::rename(&spare_dir, worktree_dir)?;

        let reset = reset_directory_permissions(worktree_dir, &walk, new_directory)
            .and_then(|()| reset_files(workspace, stat_cache, &walk, keep, &spare.dir()));
        if reset.is_ok() {
            return Ok(true);
        }
        // The spare is beyond repair. Move it out again, and restore the empty worktree.
        disk::rename(worktree_dir, &spare_dir)?;
        fs::create_dir(worktree_dir).with_path(worktree_dir)?;
        fs::rename(&spare_gitfile, &worktree_gitfile).with_path(worktree_dir)?;
        Ok(false)
    }
}

/// Gives each directory that may have changed the owner and mode of a newly created one.
fn reset_directory_permissions(root: &Path, walk: &Walk, new_directory: StatData) -> Result<()> {
    let StatData { mode, uid, gid, .. } = new_directory;
    for (path, stat, _) in &walk.listed {
        let has_right_owner = stat.uid == uid && stat.gid == gid;
        if has_right_owner && stat.mode == mode {
            continue;
        }
        let dir = root.join(path);
        if !has_right_owner {
            chown(&dir, Some(uid), Some(gid)).with_path(&dir)?;
        }
        fs::set_permissions(&dir, fs::Permissions::from_mode(mode)).with_path(&dir)?;
    }
    Ok(())
}

/// Makes the files that came from a spare match the tree of `stat_cache`. Untracked paths are removed, except
/// for ignored ones that `keep` selects.
fn reset_files(
    workspace: &Workspace,
    stat_cache: StatCache,
    walk: &Walk,
    keep: &IgnoreRules,
    temp_dir: &Path,
) -> Result<()> {
    let root = &workspace.checkout.dir;
    let needed = walk.needed_paths();
    let mut kept = Vec::new();
    let mut to_remove = Vec::new();
    for (path, mode) in &walk.extras {
        let is_directory = *mode == Some(Mode::Tree);
        if keep.selects(path, is_directory)
            && !needed.contains(path)
            && !is_tied_to_its_path(&root.join(path))
        {
            kept.push((path, is_directory));
        } else {
            to_remove.push(path);
        }
    }
    to_remove.extend(walk.submodules.iter().map(|(path, _)| path));
    to_remove.par_iter().try_for_each(|path| disk::remove_tree(&root.join(path)))?;

    let written = workspace.check_out_differences(walk, &walk.submodules, temp_dir)?;

    // The new tree's ignore rules are on disk only now. A kept cache that they do not ignore would look like
    // the worker's edit.
    let excludes = IgnoreRules::new(&workspace.settings.excludes, workspace.settings.ignore_case);
    for (path, is_directory) in kept {
        if !excludes.ignores_in_checkout(root, path, is_directory)? {
            disk::remove_tree(&root.join(path))?;
        }
    }
    workspace.record_checked_out_files(stat_cache, written, walk, IndexWriter::StatCache)
}

/// Whether `dir` holds a virtualenv, a conda environment or a CMake build. Their scripts contain the path of
/// the worktree that they were made in. In another worktree they would fail, or run the old worktree's code.
fn is_tied_to_its_path(dir: &Path) -> bool {
    const MARKERS: [&str; 3] = ["pyvenv.cfg", "conda-meta", "CMakeCache.txt"];
    let mut top_two_levels = WalkDir::new(dir).follow_root_links(false).max_depth(2).into_iter().flatten();
    top_two_levels.any(|entry| MARKERS.iter().any(|marker| entry.file_name() == *marker))
}
