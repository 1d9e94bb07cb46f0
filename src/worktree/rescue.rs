//! Decides which of the files that git does not hold must be saved before a worktree is removed.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{
    Result,
    error::IoContext,
    git::Checkout,
    model::{config::Config, guard::Baseline, path::RepoPath, scope::Scope},
    os::disk::{self, SyncBatch},
    scan::{
        Scan, Workspace,
        build_output::{has_file, is_cache, is_output, may_be_work},
        ignore::IgnoreRules,
        untracked::UntrackedKind,
    },
};

/// What a worktree holds that no commit can: ignored files, nested repositories and work inside submodules.
#[derive(Default)]
pub struct Leftovers {
    /// The paths to save before the worktree is removed.
    pub rescued: Vec<RepoPath>,
    /// The total size of `rescued`.
    pub bytes: u64,
    /// The ignored directories that are deleted, apart from any `rescued` paths inside them.
    pub deleted: Vec<RepoPath>,
    /// The submodules with commits that exist nowhere else.
    pub unpushed: Vec<RepoPath>,
    /// The git directories of unpushed or edited submodules, by submodule path. They must be saved because
    /// they are deleted along with the worktree's own git directory.
    pub git_dirs: Vec<(RepoPath, PathBuf)>,
}

impl Leftovers {
    /// Finds unpushed commits in submodules that have no files on disk, but still have a git directory inside
    /// that of `checkout`. The submodules in `checked_out` are skipped.
    pub fn in_removed_submodules(checkout: &Checkout, checked_out: &[(RepoPath, Checkout)]) -> Result<Self> {
        let mut leftovers = Self::default();
        for (name, git_dir) in checkout.submodule_git_dirs()? {
            let is_checked_out = checked_out.iter().any(|(_, submodule)| submodule.git_dir == git_dir);
            if !is_checked_out && Checkout::without_files(git_dir.clone()).has_unpushed_commits()? {
                leftovers.unpushed.push(name.clone());
                leftovers.git_dirs.push((name, git_dir));
            }
        }
        Ok(leftovers)
    }

    /// Copies everything that must be saved into `destination`, and syncs it. The worktree is not changed.
    pub fn rescue(&self, worktree_dir: &Path, destination: &Path) -> Result<()> {
        let mut batch = SyncBatch::default();
        for path in &self.rescued {
            batch.copy_tree(&worktree_dir.join(path), &destination.join(path))?;
        }
        for (path, git_dir) in &self.git_dirs {
            batch.copy_tree(git_dir, &destination.join(path).with_added_extension("git"))?;
        }
        batch.sync()
    }
}

impl Scan {
    /// Whether both scans found the same changes, the same HEAD and the same ignored paths.
    pub fn has_same_results(&self, other: &Self) -> bool {
        self.observation == other.observation
            && self.head.commit == other.head.commit
            && self.untracked == other.untracked
    }
}

impl Workspace<'_> {
    /// Sorts the paths that `scan` did not count as changes into those to save and those to delete.
    ///
    /// `copied_from` is the checkout that `.worktreeinclude` copies from. A file that is identical there does
    /// not need saving.
    pub fn leftovers(
        &self,
        scan: &Scan,
        scope: &Scope,
        baseline: &Baseline,
        config: &Config,
        copied_from: Option<&Path>,
    ) -> Result<Leftovers> {
        let root = &self.checkout.dir;
        let finder = LeftoverFinder {
            workspace: self,
            root,
            scan,
            scope,
            baseline,
            copied_from,
            disposable: IgnoreRules::new(config.disposable.join("\n"), false),
            kept_by_spares: IgnoreRules::new(config.keep.join("\n"), false),
        };
        let mut leftovers = Leftovers::in_removed_submodules(&self.checkout, &scan.submodules)?;
        finder.add_ignored_paths(&mut leftovers)?;
        leftovers.rescued.extend(scan.observation.unstorable.keys().cloned());
        finder.add_submodules(&mut leftovers)?;
        for path in &leftovers.rescued {
            leftovers.bytes += disk::size(&root.join(path))?;
        }
        Ok(leftovers)
    }
}

/// The facts that decide what to save from one worktree.
struct LeftoverFinder<'a> {
    workspace: &'a Workspace<'a>,
    root: &'a Path,
    scan: &'a Scan,
    scope: &'a Scope,
    baseline: &'a Baseline,
    copied_from: Option<&'a Path>,
    /// The configuration's `disposable` patterns: paths that are never saved.
    disposable: IgnoreRules,
    /// The configuration's `keep` patterns: directories that count as build output.
    kept_by_spares: IgnoreRules,
}

impl LeftoverFinder<'_> {
    fn add_ignored_paths(&self, leftovers: &mut Leftovers) -> Result<()> {
        for (path, kind) in &self.scan.untracked {
            match kind {
                UntrackedKind::IgnoredFile | UntrackedKind::HiddenFile => {
                    if self.is_worth_saving(path) {
                        leftovers.rescued.push(path.clone());
                    }
                }
                UntrackedKind::IgnoredDirectory | UntrackedKind::HiddenDirectory => {
                    let to_save = self.paths_to_save_in(path)?;
                    if !to_save.contains(path) {
                        leftovers.deleted.push(path.clone());
                    }
                    leftovers.rescued.extend(to_save);
                }
                UntrackedKind::Visible | UntrackedKind::Repository => {}
            }
        }
        Ok(())
    }

    fn add_submodules(&self, leftovers: &mut Leftovers) -> Result<()> {
        for (path, submodule) in &self.scan.submodules {
            let is_unpushed = submodule.has_unpushed_commits()?;
            let is_edited = self.scan.observation.unstorable.contains_key(path);
            if is_unpushed {
                leftovers.unpushed.push(path.clone());
            }
            if is_unpushed || is_edited {
                leftovers.git_dirs.push((path.clone(), submodule.git_dir.clone()));
            }
            // An edited submodule is already saved whole. From any other, only untracked files need saving.
            if !is_edited {
                for file in self.untracked_files_in(submodule)? {
                    let file = path.join(file.as_bytes());
                    if self.is_worth_saving(&file) {
                        leftovers.rescued.push(file);
                    }
                }
            }
        }
        Ok(())
    }

    /// A file is worth saving unless it is an unchanged copy or the configuration calls it disposable.
    fn is_worth_saving(&self, file: &RepoPath) -> bool {
        let is_unchanged_copy = self
            .copied_from
            .is_some_and(|source| have_same_content(&self.root.join(file), &source.join(file)));
        !is_unchanged_copy && !self.disposable.selects(file, false)
    }

    /// Decides what to save from an ignored directory. The result is `directory` itself if all of
    /// it is saved.
    fn paths_to_save_in(&self, directory: &RepoPath) -> Result<Vec<RepoPath>> {
        if is_cache(directory, &self.root.join(directory)) || self.disposable.selects(directory, true) {
            return Ok(Vec::new());
        }
        // A directory that new ignore rules hide, or that the scope names, may hold part of the goal's work.
        let may_hold_work = self.scan.observation.hidden_directories.binary_search(directory).is_ok();
        if may_hold_work && has_file(self.root, directory, |file| self.scope.contains(file))? {
            return Ok(vec![directory.clone()]);
        }
        if is_output(self.root, directory, true) || self.kept_by_spares.selects(directory, true) {
            return self.repositories_with_work(directory);
        }
        self.new_files_in(directory)
    }

    /// Finds the repositories at or below `directory` that may have edits or commits which exist
    /// nowhere else.
    fn repositories_with_work(&self, directory: &RepoPath) -> Result<Vec<RepoPath>> {
        let top = self.root.join(directory);
        let mut repositories = Vec::new();
        let mut walk = WalkDir::new(&top).into_iter().filter_entry(|entry| entry.file_type().is_dir());
        while let Some(entry) = walk.next() {
            let entry = entry.with_path(&top)?;
            if entry.path().join(".git").symlink_metadata().is_ok() {
                walk.skip_current_dir();
                let path = RepoPath::of(entry.path(), self.root);
                // A repository that cannot be read is saved, to be safe.
                if self.repository_has_work(&path).unwrap_or(true) {
                    repositories.push(path);
                }
            }
        }
        Ok(repositories)
    }

    fn repository_has_work(&self, path: &RepoPath) -> Result<bool> {
        let Some(repository) = self.workspace.checkout.nested(path)? else { return Ok(false) };
        Ok(repository.has_unpushed_commits()? || repository.is_dirty()?)
    }

    /// Finds the files in `directory` that are worth saving and were written after the baseline was taken. If
    /// that is every file, returns `directory` itself.
    fn new_files_in(&self, directory: &RepoPath) -> Result<Vec<RepoPath>> {
        let since = self.baseline.get(directory).and_then(|entry| entry.ignored_since);
        let mut to_save = Vec::new();
        let mut skipped_any = false;
        for file in disk::files_below(&self.root.join(directory)) {
            let file = RepoPath::of(file?.path(), self.root);
            if may_be_work(self.root, &file, since)? && self.is_worth_saving(&file) {
                to_save.push(file);
            } else {
                skipped_any = true;
            }
        }
        if !skipped_any && !to_save.is_empty() {
            return Ok(vec![directory.clone()]);
        }
        Ok(to_save)
    }

    /// Lists the untracked files of `submodule` and of its own submodules, relative to `submodule`. Ignored
    /// files count, but not the contents of ignored directories.
    fn untracked_files_in(&self, submodule: &Checkout) -> Result<Vec<RepoPath>> {
        let settings = &self.workspace.settings;
        let excludes = IgnoreRules::new(&settings.excludes, settings.ignore_case);
        let mut is_ignored_directory = HashMap::from([(RepoPath::default(), false)]);
        let mut files = Vec::new();
        for file in submodule.untracked_matching("*")? {
            let directory = file.parent();
            if !is_ignored_directory.contains_key(&directory) {
                let is_ignored = excludes.ignores_in_checkout(&submodule.dir, &directory, true)?;
                is_ignored_directory.insert(directory.clone(), is_ignored);
            }
            if !is_ignored_directory[&directory] {
                files.push(file);
            }
        }
        for (path, nested) in submodule.submodules()? {
            files
                .extend(self.untracked_files_in(&nested)?.into_iter().map(|file| path.join(file.as_bytes())));
        }
        Ok(files)
    }
}

/// Whether both paths are regular files with the same bytes. A file that cannot be read counts as different.
fn have_same_content(a: &Path, b: &Path) -> bool {
    let file_size = |path: &Path| {
        path.symlink_metadata().ok().filter(fs::Metadata::is_file).map(|metadata| metadata.len())
    };
    let Some(size) = file_size(a) else { return false };
    if file_size(b) != Some(size) {
        return false;
    }
    let Ok(bytes) = fs::read(a) else { return false };
    fs::read(b).is_ok_and(|other_bytes| other_bytes == bytes)
}
