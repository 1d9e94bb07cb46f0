//! Classifies the untracked paths of a workspace.
//!
//! A worker could hide a new file by adding an ignore rule for it. So every path is matched against
//! two sets of rules: the *current* ones, and the *pinned* ones, which applied before the worker
//! started. A path that both ignore is *ignored*. A path that only the current rules ignore is *hidden*.

use std::{collections::HashMap, fs, os::unix::ffi::OsStrExt, path::Path};

use rayon::prelude::*;

use super::{
    Workspace, host_files,
    ignore::{GITIGNORE, IgnoreRules, directories_above, read_gitignore},
    inputs::GitState,
};
use crate::{
    Result,
    error::IoContext,
    model::{ids::ObjectId, local::PinnedSettings, path::RepoPath, scope::RUN_DIRECTORY, tree::Mode},
    os::disk,
};

/// How the guard treats an untracked path. Callers compare kinds, so the order of the variants matters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum UntrackedKind {
    /// A file that the current rules do not ignore.
    Visible,
    /// A nested repository.
    Repository,
    /// A file that only the current rules ignore.
    HiddenFile,
    /// A new directory that only the current rules ignore as a whole. The scan does not enter it.
    HiddenDirectory,
    /// A file that both sets of rules ignore.
    IgnoredFile,
    /// A directory that both sets of rules ignore. The scan does not enter it.
    IgnoredDirectory,
}

impl UntrackedKind {
    /// Whether both the current and the pinned rules ignore the path.
    pub(super) fn is_ignored(self) -> bool {
        matches!(self, Self::IgnoredFile | Self::IgnoredDirectory)
    }

    /// Whether the current rules ignore the path.
    pub(super) fn is_hidden_or_ignored(self) -> bool {
        self.is_ignored() || matches!(self, Self::HiddenFile | Self::HiddenDirectory)
    }
}

impl Workspace<'_> {
    /// Classifies `extras`, the untracked paths that the walk found, and sorts them by path. A directory
    /// that no rule ignores is replaced by its contents.
    pub(super) fn classify_untracked(
        &self,
        base: ObjectId,
        extras: &[(RepoPath, Option<Mode>)],
        git: &GitState,
    ) -> Result<Vec<(RepoPath, UntrackedKind)>> {
        let root = &self.checkout.dir;
        let rules = self.rules_by_directory(base, extras, git)?;
        let run_directory = if *root == self.repo.home { Some(RepoPath::new(RUN_DIRECTORY)) } else { None };
        let classifier = UntrackedClassifier { root, settings: &self.settings, run_directory };
        let groups: Vec<_> = extras
            .par_iter()
            .map(|(path, mode)| classifier.classify(path, *mode, &rules[&path.parent()]))
            .collect::<Result<_>>()?;
        let mut classified = groups.concat();
        classified.par_sort();
        Ok(classified)
    }

    /// Loads the rules of every directory above a path in `extras`.
    fn rules_by_directory(
        &self,
        base: ObjectId,
        extras: &[(RepoPath, Option<Mode>)],
        git: &GitState,
    ) -> Result<HashMap<RepoPath, RulePair>> {
        let root = &self.checkout.dir;
        let excludes = RulePair::of_excludes(&git.current_settings.excludes, &self.settings);
        let mut rules = HashMap::new();
        for (path, _) in extras {
            if rules.contains_key(&path.parent()) {
                continue;
            }
            for directory in directories_above(path) {
                if rules.contains_key(&directory) {
                    continue;
                }
                let pinned = self.pinned_gitignore(base, &directory)?;
                // If a sparse checkout leaves a `.gitignore` out, git reads it from the index and obeys it.
                let file = directory.join(GITIGNORE);
                let is_left_out = git.sparse.leaves_out(&file) && !disk::exists(&root.join(&file))?;
                let current = if is_left_out { pinned.clone() } else { read_gitignore(root, &directory)? };

                let outer = rules.get(&directory.parent()).unwrap_or(&excludes);
                let inner = outer.enter(&directory, &current, &pinned);
                rules.insert(directory, inner);
            }
        }
        Ok(rules)
    }

    /// The text that the `.gitignore` of `directory` had before the worker started.
    pub(super) fn pinned_gitignore(&self, base_tree: ObjectId, directory: &RepoPath) -> Result<Vec<u8>> {
        match self.settings.ignore_files.get(directory) {
            Some(text) => Ok(text.clone().into_bytes()),
            None => Ok(self.repo.file_at(base_tree, &directory.join(GITIGNORE))?.unwrap_or_default()),
        }
    }
}

/// The current and the pinned rules of one directory.
struct RulePair {
    current: IgnoreRules,
    pinned: IgnoreRules,
    /// Whether both were parsed from the same texts, so that a path needs to be matched only once.
    identical: bool,
}

/// Which rules of a [`RulePair`] ignore a path.
enum IgnoredBy {
    /// The current rules do not ignore the path, so the pinned ones do not matter.
    Nothing,
    CurrentRules,
    Both,
}

impl RulePair {
    /// The rules from outside the tree: the user's excludes file and `info/exclude`.
    fn of_excludes(current_excludes: &str, settings: &PinnedSettings) -> Self {
        Self {
            current: IgnoreRules::new(current_excludes, settings.ignore_case),
            pinned: IgnoreRules::new(&settings.excludes, settings.ignore_case),
            identical: current_excludes == settings.excludes,
        }
    }

    /// Returns the rules of the subdirectory `directory`, given both versions of its `.gitignore`.
    fn enter(&self, directory: &RepoPath, current_text: &[u8], pinned_text: &[u8]) -> Self {
        let identical = self.identical && current_text == pinned_text;
        let current = self.current.enter(directory, current_text);
        let pinned = if identical { current.clone() } else { self.pinned.enter(directory, pinned_text) };
        Self { current, pinned, identical }
    }

    fn check(&self, path: &RepoPath, is_directory: bool) -> IgnoredBy {
        if !self.current.ignores(path, is_directory) {
            IgnoredBy::Nothing
        } else if self.identical || self.pinned.ignores(path, is_directory) {
            IgnoredBy::Both
        } else {
            IgnoredBy::CurrentRules
        }
    }
}

/// What the threads that classify paths share.
struct UntrackedClassifier<'a> {
    root: &'a Path,
    settings: &'a PinnedSettings,
    /// The tool's own directory of runs, if it is in this workspace. The scan skips it.
    run_directory: Option<RepoPath>,
}

impl UntrackedClassifier<'_> {
    /// Classifies `path`, or its contents if it is a directory that no rule ignores. `rules` are those of
    /// the directory that holds `path`.
    fn classify(
        &self,
        path: &RepoPath,
        mode: Option<Mode>,
        rules: &RulePair,
    ) -> Result<Vec<(RepoPath, UntrackedKind)>> {
        // A path without a mode is a FIFO, a socket or the like, which git cannot track.
        if mode.is_none() || self.run_directory.as_ref() == Some(path) {
            return Ok(Vec::new());
        }
        let is_directory = mode == Some(Mode::Tree);
        let kind = if path.name() == b".git" && !rules.pinned.directory_is_ignored {
            UntrackedKind::Repository
        } else if !is_directory && host_files::is_placeholder(self.root, path) {
            UntrackedKind::IgnoredFile
        } else {
            match rules.check(path, is_directory) {
                IgnoredBy::Nothing if is_directory => return self.classify_new_directory(path, rules),
                IgnoredBy::Nothing => UntrackedKind::Visible,
                IgnoredBy::CurrentRules if !host_files::is_ignored_by_host(path) => {
                    if is_directory {
                        UntrackedKind::HiddenDirectory
                    } else {
                        UntrackedKind::HiddenFile
                    }
                }
                _ if is_directory => UntrackedKind::IgnoredDirectory,
                _ => UntrackedKind::IgnoredFile,
            }
        };
        Ok(vec![(path.clone(), kind)])
    }

    /// Classifies a directory that the rules above it do not ignore. It may still be a repository, or
    /// have a `.gitignore` of its own that ignores everything in it.
    fn classify_new_directory(
        &self,
        path: &RepoPath,
        outer: &RulePair,
    ) -> Result<Vec<(RepoPath, UntrackedKind)>> {
        if disk::exists(&self.root.join(path).join(".git"))? {
            return Ok(vec![(path.clone(), UntrackedKind::Repository)]);
        }
        let pinned_text = self.settings.ignore_files.get(path).map_or("", String::as_str);
        let rules = outer.enter(path, &read_gitignore(self.root, path)?, pinned_text.as_bytes());
        if !rules.current.ignores_everything_in(path) {
            return self.classify_contents(path, &rules);
        }
        let was_ignored = rules.pinned.directory_is_ignored || rules.pinned.ignores_everything_in(path);
        let kind = if was_ignored { UntrackedKind::IgnoredDirectory } else { UntrackedKind::HiddenDirectory };
        Ok(vec![(path.clone(), kind)])
    }

    fn classify_contents(
        &self,
        directory: &RepoPath,
        rules: &RulePair,
    ) -> Result<Vec<(RepoPath, UntrackedKind)>> {
        let groups: Vec<_> = self
            .list(directory)?
            .par_iter()
            .map(|(path, mode)| self.classify(path, *mode, rules))
            .collect::<Result<_>>()?;
        Ok(groups.concat())
    }

    /// Lists `directory`, which counts as empty if it has just been removed. Links and executables are
    /// reported as plain files, because ignore rules treat them all alike.
    fn list(&self, directory: &RepoPath) -> Result<Vec<(RepoPath, Option<Mode>)>> {
        let full_path = self.root.join(directory);
        let Some(listing) = fs::read_dir(&full_path).if_exists(&full_path)? else { return Ok(Vec::new()) };
        let mut entries = Vec::new();
        for entry in listing {
            let entry = entry.with_path(&full_path)?;
            let file_type = entry.file_type().with_path(&full_path)?;
            let mode = if file_type.is_dir() {
                Some(Mode::Tree)
            } else if file_type.is_file() || file_type.is_symlink() {
                Some(Mode::File)
            } else {
                None
            };
            entries.push((directory.join(entry.file_name().as_bytes()), mode));
        }
        Ok(entries)
    }
}
