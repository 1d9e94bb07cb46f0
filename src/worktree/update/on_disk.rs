//! Reads what a checkout has on disk at the paths that an update changes.

use std::{collections::HashMap, path::Path};

use crate::{
    Result,
    git::{Checkout, FileToHash, GitConfig, Repo},
    model::{
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, Mode, TreeEntry, change_at, is_submodule},
    },
    os::disk,
    scan::{
        ignore::Sparseness,
        walk::{mode_at, stat_at},
    },
};

/// What is on disk at each changed path.
pub(super) struct FilesOnDisk<'a> {
    root: &'a Path,
    changes: &'a [Change],
    /// For each of `changes`, the kind of entry on disk, if there is one that git can store.
    modes: Vec<Option<Mode>>,
    /// The files and symbolic links at the changed paths, hashed as git would store them.
    versions: HashMap<RepoPath, TreeEntry>,
    sparseness: Sparseness,
    /// The value of `core.fileMode`.
    tracks_executable_bit: bool,
}

impl<'a> FilesOnDisk<'a> {
    pub fn read(
        repo: &Repo,
        checkout: &'a Checkout,
        old_tree: ObjectId,
        changes: &'a [Change],
    ) -> Result<Self> {
        let root = &checkout.dir;
        let config = GitConfig::read(checkout, &repo.common_dir)?;
        let settings = config.settings()?;
        let mut modes = Vec::with_capacity(changes.len());
        let mut to_hash = Vec::new();
        for change in changes {
            let mode = mode_at(root, &change.path)?;
            if mode.is_some_and(Mode::is_blob) {
                let tracked = change.old.filter(|entry| entry.mode.is_blob());
                to_hash.push(FileToHash { path: change.path.clone(), tracked });
            }
            modes.push(mode);
        }
        let sparseness = Sparseness::of(&config)?;
        let tree_if_sparse = sparseness.is_sparse().then_some(old_tree);
        let versions = repo.hash_files(checkout, &settings, &to_hash, None, tree_if_sparse)?;
        Ok(Self { root, changes, modes, versions, sparseness, tracks_executable_bit: settings.file_mode })
    }

    /// The kind of entry on disk for each change, in the order of the changes.
    pub fn modes(&self) -> impl Iterator<Item = Option<Mode>> {
        self.modes.iter().copied()
    }

    /// The file or symbolic link at a changed path, as git would store it.
    pub fn version_of(&self, path: &RepoPath) -> Option<TreeEntry> {
        self.versions.get(path).copied()
    }

    pub fn is_outside_sparse_checkout(&self, path: &RepoPath) -> bool {
        self.sparseness.leaves_out(path)
    }

    /// Lists the files that git would delete to make room for `change`: a file where a directory is needed,
    /// or the contents of a directory where a file is needed. `mode` is what is at the changed path.
    ///
    /// Git protects untracked files by itself, but would silently delete ignored ones.
    pub fn files_in_the_way(&self, change: &Change, mode: Option<Mode>) -> Result<Vec<RepoPath>> {
        let mut files = Vec::new();
        if change.new.is_none() {
            return Ok(files);
        }
        for ancestor in change.path.ancestors() {
            let stat = stat_at(self.root, &ancestor)?;
            if stat.is_some_and(|stat| Mode::from_bits(stat.mode) != Some(Mode::Tree)) {
                files.push(ancestor);
            }
        }
        if mode == Some(Mode::Tree) && !is_submodule(change.new) {
            for file in disk::files_below(&self.root.join(&change.path)) {
                files.push(RepoPath::of(file?.path(), self.root));
            }
        }
        // A file that the update deletes anyway is checked as a change of its own.
        let is_deleted =
            |path: &RepoPath| change_at(self.changes, path).is_some_and(|change| change.new.is_none());
        files.retain(|path| !is_deleted(path));
        Ok(files)
    }

    /// Whether the path has the old tree's version, or has no file and is not expected to have one.
    pub fn matches_old_tree(&self, change: &Change) -> bool {
        match self.version_of(&change.path) {
            Some(version) => Some(version) == change.old,
            None => {
                change.old.is_none()
                    || is_submodule(change.old)
                    || self.is_outside_sparse_checkout(&change.path)
            }
        }
    }

    /// Whether the path looks as if git was killed while writing it: the file is missing, or holds only the
    /// beginning of its new content. `mode` is what is at the changed path.
    pub fn is_half_written(&self, repo: &Repo, change: &Change, mode: Option<Mode>) -> Result<bool> {
        let Some(new) = change.new.filter(|new| new.mode.is_blob()) else { return Ok(false) };
        let version = self.version_of(&change.path);
        let is_complete = version.is_some() && (version == change.old || version == change.new);
        if is_complete {
            return Ok(false);
        }
        match disk::read_regular(&self.root.join(&change.path))? {
            Some(content) => Ok(repo.blob(new.id)?.starts_with(&content)),
            None => Ok(mode.is_none()),
        }
    }

    /// Whether two versions are files with the same content, in a checkout that ignores the executable bit.
    pub fn differs_only_in_ignored_mode(&self, a: Option<TreeEntry>, b: Option<TreeEntry>) -> bool {
        let (Some(a), Some(b)) = (a, b) else { return false };
        !self.tracks_executable_bit && a.id == b.id && a.mode.is_file() && b.mode.is_file()
    }
}
