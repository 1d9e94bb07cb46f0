//! Sorts what is not tracked by two sets of ignore rules: today's, and those of the base.

use std::{collections::HashMap, fs, os::unix::ffi::OsStrExt, path::Path};

use rayon::prelude::*;

use super::{
    Workspace,
    ignore::{GITIGNORE, Rules, Sparseness, text_in},
};
use crate::{
    Result,
    error::IoContext,
    model::{event::PinnedSettings, ids::ObjectId, path::RepoPath, scope::RUN_DIRECTORY, tree::Mode},
    os::disk,
};

/// What an untracked path is to the guard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A file that is not ignored.
    Visible,
    /// A repository of its own.
    Repository,
    /// A file that only later rules hide.
    HiddenFile,
    /// A new directory that later rules hide whole.
    HiddenDirectory,
    /// A file that is ignored now, and was then.
    IgnoredFile,
    /// A directory that is ignored now, and was then. It is not entered.
    IgnoredDirectory,
}

#[derive(Clone)]
struct Level {
    now: Rules,
    then: Rules,
    /// Whether both were read from the same texts, so that one match serves for two.
    alike: bool,
}

impl Level {
    fn enter(&self, directory: &RepoPath, now: &[u8], then: &[u8]) -> Self {
        let (alike, now) = (self.alike && now == then, self.now.enter(directory, now));
        Self { then: if alike { now.clone() } else { self.then.enter(directory, then) }, now, alike }
    }

    /// `None` if the path is not ignored now, and else whether it was then.
    fn ignored(&self, path: &RepoPath, is_directory: bool) -> Option<bool> {
        self.now.ignores(path, is_directory).then(|| self.alike || self.then.ignores(path, is_directory))
    }
}

impl Workspace<'_> {
    /// Sorts `extras`, and all that is visible below them. `excludes` are today's rules from outside the tree.
    pub fn sort_untracked(
        &self,
        base: ObjectId,
        extras: &[(RepoPath, Option<Mode>)],
        excludes: &str,
        sparse: &Sparseness,
    ) -> Result<Vec<(RepoPath, Kind)>> {
        let (root, settings) = (&self.checkout.dir, &self.settings);
        let [now, then] = [excludes, &settings.excludes].map(|text| Rules::new(text, settings.ignore_case));
        let outermost = Level { now, then, alike: excludes == settings.excludes };
        let mut levels = HashMap::new();
        for (path, _) in extras {
            if levels.contains_key(&path.parent()) {
                continue;
            }
            for directory in [RepoPath::default()].into_iter().chain(path.ancestors()) {
                if !levels.contains_key(&directory) {
                    let then = match settings.ignore_files.get(&directory) {
                        Some(pinned) => pinned.clone().into_bytes(),
                        None => self.repo.file_at(base, &directory.join(GITIGNORE))?.unwrap_or_default(),
                    };
                    let outer = levels.get(&directory.parent()).unwrap_or(&outermost);
                    // Git reads a `.gitignore` that a sparse checkout leaves out from its index.
                    let file = directory.join(GITIGNORE);
                    let is_left_out = sparse.leaves_out(&file) && !disk::exists(&root.join(&file))?;
                    let now = if is_left_out { then.clone() } else { text_in(root, &directory)? };
                    let level = outer.enter(&directory, &now, &then);
                    levels.insert(directory, level);
                }
            }
        }
        let sorter =
            Sorter { root, settings, own: (*root == self.repo.home).then(|| RepoPath::new(RUN_DIRECTORY)) };
        let sorted: Vec<_> = extras
            .par_iter()
            .map(|(path, mode)| sorter.sort(path, *mode, &levels[&path.parent()]))
            .collect::<Result<_>>()?;
        let mut sorted = sorted.concat();
        sorted.par_sort();
        Ok(sorted)
    }
}

struct Sorter<'a> {
    root: &'a Path,
    settings: &'a PinnedSettings,
    /// The run directory, if it is in this workspace.
    own: Option<RepoPath>,
}

impl Sorter<'_> {
    fn sort(&self, path: &RepoPath, mode: Option<Mode>, level: &Level) -> Result<Vec<(RepoPath, Kind)>> {
        let Some(mode) = mode.filter(|_| self.own.as_ref() != Some(path)) else { return Ok(Vec::new()) };
        let kind = match (mode == Mode::Tree, level.ignored(path, mode == Mode::Tree)) {
            _ if path.name() == b".git" && !level.then.hidden => Kind::Repository,
            (false, None) => Kind::Visible,
            (false, Some(false)) => Kind::HiddenFile,
            (false, Some(true)) => Kind::IgnoredFile,
            (true, Some(false)) => Kind::HiddenDirectory,
            (true, Some(true)) => Kind::IgnoredDirectory,
            (true, None) if disk::exists(&self.root.join(path).join(".git"))? => Kind::Repository,
            (true, None) => {
                let then = self.settings.ignore_files.get(path).map_or("", String::as_str);
                let level = level.enter(path, &text_in(self.root, path)?, then.as_bytes());
                match (level.now.hide_all_of(path), level.then.hidden || level.then.hide_all_of(path)) {
                    (true, true) => Kind::IgnoredDirectory,
                    (true, false) => Kind::HiddenDirectory,
                    (false, _) => return self.sort_below(path, &level),
                }
            }
        };
        Ok(vec![(path.clone(), kind)])
    }

    fn sort_below(&self, directory: &RepoPath, level: &Level) -> Result<Vec<(RepoPath, Kind)>> {
        let place = self.root.join(directory);
        let entry = |entry: std::io::Result<fs::DirEntry>| {
            let (name, kind) =
                entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))).with_path(&place)?;
            let mode = if kind.is_dir() {
                Some(Mode::Tree)
            } else {
                (kind.is_file() || kind.is_symlink()).then_some(Mode::File)
            };
            Ok((directory.join(name.as_bytes()), mode))
        };
        let entries: Vec<_> = fs::read_dir(&place)
            .if_exists(&place)?
            .into_iter()
            .flatten()
            .map(entry)
            .collect::<Result<_>>()?;
        Ok(entries
            .par_iter()
            .map(|(path, mode)| self.sort(path, *mode, level))
            .collect::<Result<Vec<_>>>()?
            .concat())
    }
}
