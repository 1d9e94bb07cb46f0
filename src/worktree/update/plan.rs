//! Decides what an update does with each changed path, and finds the local work that is in its way.

use std::collections::{BTreeSet, HashMap};

use super::{CheckoutUpdate, OnLocalEdit, marker::UpdateMarker, on_disk::FilesOnDisk};
use crate::{
    Code, Detail, Error, Result,
    git::{Checkout, Repo},
    model::{
        ids::ObjectId,
        path::RepoPath,
        text::some_of,
        tree::{Change, TreeEntry, change_at, is_submodule},
    },
};

/// What an update does with one changed path.
enum PathAction {
    /// The index is already correct, and the sparse checkout leaves the file out.
    Nothing,
    /// The file already has its new content.
    Stage,
    /// Set the index entry to the new version, and leave the file alone.
    UpdateIndexOnly,
    /// The path has no local edit, so git can write it.
    Write,
    /// Delete the local version, then have git write the new one.
    Overwrite,
    /// A local edit is in the way.
    Refuse,
}

impl CheckoutUpdate {
    /// Plans the move of `checkout` from the tree `from` to the tree `to`, without changing the checkout.
    ///
    /// `staged` lists how the index differs from `from`. Leave it empty if staged versions do not matter.
    /// `on_local_edit` is passed a change and the checkout's version of that path, and says what to do if
    /// that version is a local edit.
    pub fn plan(
        repo: &Repo,
        checkout: &Checkout,
        [from, to]: [ObjectId; 2],
        staged: &[Change],
        on_local_edit: impl Fn(&Change, Option<TreeEntry>) -> OnLocalEdit,
    ) -> Result<Self> {
        let changes = repo.diff(from, to)?;
        let on_disk = FilesOnDisk::read(repo, checkout, from, &changes)?;
        let mut update = Self {
            checkout: checkout.clone(),
            marker: UpdateMarker::for_changes(checkout, &changes)?,
            from,
            to,
            to_write: Vec::new(),
            to_remove_first: Vec::new(),
            to_stage: Vec::new(),
            index_only: Vec::new(),
        };

        let mut conflicts = BTreeSet::new();
        for staged_change in staged {
            if staged_change.new.is_some()
                && has_file_above_or_below(&changes, &staged_change.path)
                && on_local_edit(staged_change, staged_change.new) == OnLocalEdit::Refuse
            {
                conflicts.insert(staged_change.path.clone());
            }
        }

        let staged_by_path: HashMap<_, _> = staged.iter().map(|change| (&change.path, change)).collect();
        for (change, mode) in changes.iter().zip(on_disk.modes()) {
            let staged = staged_by_path.get(&change.path).copied();
            let disk_version = on_disk.version_of(&change.path);
            let may_be_half_written = update.marker.was_interrupted && staged.is_none();
            let policy = if may_be_half_written && on_disk.is_half_written(repo, change, mode)? {
                OnLocalEdit::Overwrite
            } else {
                on_local_edit(change, disk_version)
            };
            if policy != OnLocalEdit::Leave || disk_version == change.new {
                conflicts.extend(on_disk.files_in_the_way(change, mode)?);
            }
            // The update replaces the index entry, which may be the only copy of a staged version.
            if let Some(version) = staged.and_then(|staged| staged.new)
                && Some(version) != disk_version
                && Some(version) != change.new
                && on_local_edit(change, Some(version)) == OnLocalEdit::Refuse
            {
                conflicts.insert(change.path.clone());
            }
            match choose_action(change, &on_disk, staged, policy) {
                PathAction::Nothing => {}
                PathAction::Stage => update.to_stage.push(change.path.clone()),
                PathAction::UpdateIndexOnly => update.index_only.push(change.clone()),
                PathAction::Write => update.to_write.push(change.clone()),
                PathAction::Overwrite => {
                    update.to_remove_first.push(change.path.clone());
                    update.to_write.push(change.clone());
                }
                PathAction::Refuse => {
                    conflicts.insert(change.path.clone());
                }
            }
        }
        if !conflicts.is_empty() {
            return Err(conflict_error(checkout, conflicts.into_iter().collect()));
        }

        if update.to_write.len() < changes.len() {
            let old_versions = update.to_write.iter().map(|change| (change.path.as_bytes(), change.old));
            update.from = repo.edit(Some(to), old_versions.collect())?;
        }
        Ok(update)
    }
}

/// `staged` is how the index differs from the old tree at this path, if it does. The first rule
/// that fits wins.
fn choose_action(
    change: &Change,
    on_disk: &FilesOnDisk,
    staged: Option<&Change>,
    policy: OnLocalEdit,
) -> PathAction {
    let disk_version = on_disk.version_of(&change.path);
    let new_version_is_staged = staged.is_some_and(|staged| staged.new == change.new);
    if disk_version.is_some() && disk_version == change.new {
        return PathAction::Stage;
    }
    if disk_version.is_none() && new_version_is_staged && on_disk.is_outside_sparse_checkout(&change.path) {
        return PathAction::Nothing;
    }
    if policy == OnLocalEdit::Leave {
        return PathAction::UpdateIndexOnly;
    }
    if staged.is_none() && on_disk.matches_old_tree(change) {
        return PathAction::Write;
    }
    let is_as_good_as_new = disk_version == change.new
        || on_disk.differs_only_in_ignored_mode(disk_version, change.new)
        || (is_submodule(change.new) && new_version_is_staged);
    if is_as_good_as_new {
        return PathAction::UpdateIndexOnly;
    }
    if policy == OnLocalEdit::Overwrite { PathAction::Overwrite } else { PathAction::Refuse }
}

/// Whether `changes`, which are sorted, put a file at a parent of `path` or below `path`. An index cannot
/// hold both that file and `path`: git calls this a directory/file conflict.
fn has_file_above_or_below(changes: &[Change], path: &RepoPath) -> bool {
    let writes_file = |change: &Change| change.new.is_some();
    if path.ancestors().any(|ancestor| change_at(changes, &ancestor).is_some_and(writes_file)) {
        return true;
    }
    let as_directory = RepoPath::new([path.as_bytes(), b"/"].concat());
    let first_below = changes.partition_point(|change| change.path < as_directory);
    changes[first_below..].iter().take_while(|change| change.path.is_within(path)).any(writes_file)
}

fn conflict_error(checkout: &Checkout, paths: Vec<RepoPath>) -> Error {
    let dir = checkout.dir.display();
    let cause = format!("unsaved, untracked or ignored files are in the way in {dir}: {}", some_of(&paths));
    let hint = "Commit them or move them away, then repeat the command.";
    Error::new(Code::Conflict, cause, hint).with_detail(Detail::Conflicts(paths))
}
