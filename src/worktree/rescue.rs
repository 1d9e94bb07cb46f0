//! What a worktree holds that git does not: which of it to keep when the worktree goes.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{
    Error, Result,
    error::IoContext,
    git::Checkout,
    model::{config::Config, guard::Baseline, path::RepoPath, scope::Scope},
    os::disk::{self, SyncBatch},
    scan::{
        Scan, Workspace,
        build_output::{has_file, is_cache, is_output, is_written},
        ignore::Rules,
        untracked::Kind,
    },
};

/// The ignored and foreign contents of a worktree.
#[derive(Default)]
pub struct Leftovers {
    /// What is kept.
    pub rescued: Vec<RepoPath>,
    /// Its size.
    pub bytes: u64,
    /// The ignored directories that are deleted.
    pub deleted: Vec<RepoPath>,
    /// The submodules with commits that exist nowhere else.
    pub unpushed: Vec<RepoPath>,
    /// The git directories of those and of edited submodules, which go with the worktree's own.
    pub git_dirs: Vec<(RepoPath, PathBuf)>,
}

impl Leftovers {
    /// What the git directory of `checkout` holds, but for that of the submodules which are `checked_out`.
    pub fn of_git_dir(checkout: &Checkout, checked_out: &[(RepoPath, Checkout)]) -> Result<Self> {
        let mut leftovers = Self::default();
        for (name, git_dir) in checkout.submodule_git_dirs()? {
            let is_checked_out = checked_out.iter().any(|(_, other)| other.git_dir == git_dir);
            if !is_checked_out && Checkout::without_files(git_dir.clone()).has_own_commits()? {
                leftovers.unpushed.push(name.clone());
                leftovers.git_dirs.push((name, git_dir));
            }
        }
        Ok(leftovers)
    }

    /// Copies what is to be kept of the worktree at `root` into `to`, durably. The worktree stays whole.
    pub fn rescue(&self, root: &Path, to: &Path) -> Result<()> {
        let mut batch = SyncBatch::default();
        for path in &self.rescued {
            batch.copy_tree(&root.join(path), &to.join(path))?;
        }
        for (path, git_dir) in &self.git_dirs {
            batch.copy_tree(git_dir, &to.join(path).with_added_extension("git"))?;
        }
        batch.sync()
    }
}

impl Scan {
    /// Whether both scans found the same changes, the same HEAD and the same ignored paths.
    pub fn finds_the_same(&self, other: &Self) -> bool {
        self.seen == other.seen && self.head.commit == other.head.commit && self.untracked == other.untracked
    }
}

impl Workspace<'_> {
    /// Sorts what `scan` left out of the change. A file that `source` has too, as `.worktreeinclude`
    /// makes them, needs no rescue.
    pub fn leftovers(
        &self,
        scan: &Scan,
        scope: &Scope,
        baseline: &Baseline,
        config: &Config,
        source: Option<&Path>,
    ) -> Result<Leftovers> {
        let (root, disposable) = (&self.checkout.dir, Rules::new(config.disposable.join("\n"), false));
        let is_precious = |file: &RepoPath| {
            let copied = source.is_some_and(|source| is_copy(&root.join(file), &source.join(file)));
            !copied && !disposable.selects(file, false)
        };
        let kept_by_spares = Rules::new(config.keep.join("\n"), false);
        let mut leftovers = Leftovers::of_git_dir(&self.checkout, &scan.submodules)?;
        for (path, kind) in &scan.untracked {
            let place = root.join(path);
            match kind {
                Kind::IgnoredFile | Kind::HiddenFile => {
                    leftovers.rescued.extend(is_precious(path).then(|| path.clone()));
                }
                Kind::HiddenDirectory | Kind::IgnoredDirectory => {
                    let is_waste = is_cache(path, &place) || disposable.selects(path, true);
                    let is_listed = scan.seen.hidden_directories.binary_search(path).is_ok();
                    let kept = match is_waste {
                        true => Vec::new(),
                        false if is_listed && has_file(root, path, |file| scope.contains(file))? => {
                            vec![path.clone()]
                        }
                        false if is_output(root, path, true) || kept_by_spares.selects(path, true) => {
                            self.repositories_with_work(path)?
                        }
                        false => self.written_in(
                            path,
                            baseline.get(path).and_then(|dirt| dirt.ignored_since),
                            is_precious,
                        )?,
                    };
                    leftovers.deleted.extend((!kept.contains(path)).then(|| path.clone()));
                    leftovers.rescued.extend(kept);
                }
                Kind::Visible | Kind::Repository => {}
            }
        }
        leftovers.rescued.extend(scan.seen.foreign.keys().cloned());
        for (path, submodule) in &scan.submodules {
            let (is_unpushed, is_edited) =
                (submodule.has_own_commits()?, scan.seen.foreign.contains_key(path));
            leftovers.unpushed.extend(is_unpushed.then(|| path.clone()));
            leftovers
                .git_dirs
                .extend((is_unpushed || is_edited).then(|| (path.clone(), submodule.git_dir.clone())));
            // One with edits inside is rescued whole.
            if !is_edited {
                let loose = self.loose_files(submodule)?.into_iter().map(|file| path.join(file.as_bytes()));
                leftovers.rescued.extend(loose.filter(|file| is_precious(file)));
            }
        }
        leftovers.bytes =
            leftovers.rescued.iter().map(|path| disk::size(&root.join(path))).sum::<Result<_>>()?;
        Ok(leftovers)
    }

    /// The ignored paths that `scan` found here and that the checkout at `other` lacks, with whether each
    /// is a directory. Caches that only save time are left out, since no test can depend on one.
    pub fn ignored_and_not_in(&self, scan: &Scan, other: &Path) -> Result<Vec<(RepoPath, bool)>> {
        const MOST_COMPARED: usize = 1000;
        let (root, mut lacking) = (&self.checkout.dir, Vec::new());
        for (path, kind) in scan.untracked.iter().filter(|(_, kind)| *kind >= Kind::HiddenFile) {
            let (place, is_directory) =
                (root.join(path), matches!(kind, Kind::HiddenDirectory | Kind::IgnoredDirectory));
            let holds_packages = path.name() == b"node_modules" || place.join("pyvenv.cfg").exists();
            let is_tools_own = is_directory && is_cache(path, &place);
            if !disk::exists(&other.join(path))? {
                if holds_packages || !is_tools_own {
                    lacking.push((path.clone(), is_directory));
                }
            } else if is_directory && !is_tools_own {
                for file in disk::files_below(&place).take(MOST_COMPARED) {
                    let file = RepoPath::of(file?.path(), root);
                    if !disk::exists(&other.join(&file))? {
                        lacking.push((file, false));
                    }
                }
            }
        }
        Ok(lacking)
    }

    /// The repositories at or below `directory` that may have edits or commits which exist nowhere else.
    fn repositories_with_work(&self, directory: &RepoPath) -> Result<Vec<RepoPath>> {
        let (root, mut found) = (&self.checkout.dir, Vec::new());
        let mut walk =
            WalkDir::new(root.join(directory)).into_iter().filter_entry(|entry| entry.file_type().is_dir());
        while let Some(entry) = walk.next() {
            let entry = entry.with_path(root.join(directory))?;
            if entry.path().join(".git").symlink_metadata().is_ok() {
                walk.skip_current_dir();
                let path = RepoPath::of(entry.path(), root);
                let has_work =
                    |nested: Checkout| Ok::<_, Error>(nested.has_own_commits()? || nested.is_dirty()?);
                let is_precious =
                    self.checkout.nested(&path).and_then(|nested| nested.map_or(Ok(false), has_work));
                found.extend(is_precious.unwrap_or(true).then_some(path));
            }
        }
        Ok(found)
    }

    /// What to keep of an ignored directory that is no known output: the precious files that were written
    /// after `since`. If that is all of them, it is the directory.
    fn written_in(
        &self,
        directory: &RepoPath,
        since: Option<jiff::Timestamp>,
        is_precious: impl Fn(&RepoPath) -> bool,
    ) -> Result<Vec<RepoPath>> {
        let (root, mut kept, mut is_all) = (&self.checkout.dir, Vec::new(), true);
        for file in disk::files_below(&root.join(directory)) {
            let file = RepoPath::of(file?.path(), root);
            match is_written(root, &file, since)? && is_precious(&file) {
                true => kept.push(file),
                false => is_all = false,
            }
        }
        Ok(if is_all && !kept.is_empty() { vec![directory.clone()] } else { kept })
    }

    /// The untracked files of a submodule, and of those within it, that are in no ignored directory.
    fn loose_files(&self, submodule: &Checkout) -> Result<Vec<RepoPath>> {
        let rules = Rules::new(&self.settings.excludes, self.settings.ignore_case);
        let (mut loose, mut ignored) = (Vec::new(), HashMap::from([(RepoPath::default(), false)]));
        for file in submodule.untracked_matching("*")? {
            let directory = file.parent();
            if !ignored.contains_key(&directory) {
                ignored.insert(directory.clone(), rules.ignore_in(&submodule.dir, &directory, true)?);
            }
            loose.extend((!ignored[&directory]).then_some(file));
        }
        for (path, inner) in submodule.submodules()? {
            loose.extend(self.loose_files(&inner)?.into_iter().map(|file| path.join(file.as_bytes())));
        }
        Ok(loose)
    }
}

fn is_copy(a: &Path, b: &Path) -> bool {
    let size =
        |path: &Path| path.symlink_metadata().ok().filter(fs::Metadata::is_file).map(|found| found.len());
    size(a).is_some()
        && size(a) == size(b)
        && fs::read(a).is_ok_and(|bytes| fs::read(b).is_ok_and(|other| bytes == other))
}
