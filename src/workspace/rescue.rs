//! What a worktree holds that git does not: which of it to keep when the worktree goes.

use std::{fs, path::Path};

use super::{Scan, Workspace, ignore::Rules, untracked::Kind};
use crate::{
    Result,
    disk::{self, Batch},
    model::{config::Config, path::RepoPath, scope::Scope},
};

/// Directories that a tool makes again by itself.
const CACHES: &[&str] =
    &["node_modules", "__pycache__", ".venv", ".tox", ".nox", ".gradle", ".next", ".turbo", ".hypothesis"];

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
}

impl Workspace<'_> {
    /// Sorts what `scan` left out of the change. A file that `source` has too, as `.worktreeinclude`
    /// makes them, needs no rescue.
    pub fn leftovers(
        &self,
        scan: &Scan,
        scope: &Scope,
        config: &Config,
        source: Option<&Path>,
    ) -> Result<Leftovers> {
        let (root, disposable) = (&self.checkout.dir, Rules::new(config.disposable.join("\n"), false));
        let mut leftovers = Leftovers::default();
        for (path, kind) in &scan.untracked {
            let place = root.join(path);
            match kind {
                Kind::IgnoredFile | Kind::HiddenFile => {
                    let copy = source.is_some_and(|source| is_copy(&place, &source.join(path)));
                    leftovers
                        .rescued
                        .extend((!copy && !disposable.selects(path, false)).then(|| path.clone()));
                }
                Kind::HiddenDirectory
                    if !is_cache(path, &place)
                        && !disposable.selects(path, true)
                        && reaches(scope, path, root)? =>
                {
                    leftovers.rescued.push(path.clone());
                }
                Kind::HiddenDirectory | Kind::IgnoredDirectory => leftovers.deleted.push(path.clone()),
                Kind::Visible | Kind::Repository => {}
            }
        }
        leftovers.rescued.extend(scan.seen.foreign.keys().cloned());
        for (path, submodule) in &scan.submodules {
            leftovers.unpushed.extend(submodule.has_own_commits()?.then(|| path.clone()));
        }
        leftovers.bytes =
            leftovers.rescued.iter().map(|path| disk::size(&root.join(path))).sum::<Result<_>>()?;
        Ok(leftovers)
    }

    /// Copies what is to be kept into `to`, durably. The worktree stays whole.
    pub fn rescue(&self, leftovers: &Leftovers, scan: &Scan, to: &Path) -> Result<()> {
        let mut batch = Batch::default();
        let files = leftovers.rescued.iter().map(|path| (self.checkout.dir.join(path), to.join(path)));
        let histories = scan.submodules.iter().filter(|(path, _)| leftovers.unpushed.contains(path));
        for (from, to) in files.chain(
            histories.map(|(path, inner)| (inner.git_dir.clone(), to.join(path).with_added_extension("git"))),
        ) {
            for file in disk::files_below(&from) {
                let file = file?;
                let rest = file.path().strip_prefix(&from).ok().filter(|rest| !rest.as_os_str().is_empty());
                let copy = rest.map_or(to.clone(), |rest| to.join(rest));
                batch.make_directory(disk::parent(&copy))?;
                disk::copy(file.path(), &copy)?;
                // Syncing a link would open what it points at.
                batch.add(if file.file_type().is_file() { copy } else { disk::parent(&copy).to_owned() });
            }
        }
        batch.sync()
    }
}

fn is_cache(path: &RepoPath, place: &Path) -> bool {
    let name = String::from_utf8_lossy(path.name());
    CACHES.contains(&&*name)
        || (name.starts_with('.') && name.ends_with("cache"))
        || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|tag| place.join(tag).exists())
}

/// Whether the scope holds the directory, or any file in it.
fn reaches(scope: &Scope, directory: &RepoPath, root: &Path) -> Result<bool> {
    for file in disk::files_below(&root.join(directory)) {
        if scope.contains(&RepoPath::of(file?.path(), root)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_copy(a: &Path, b: &Path) -> bool {
    let size =
        |path: &Path| path.symlink_metadata().ok().filter(fs::Metadata::is_file).map(|found| found.len());
    size(a).is_some()
        && size(a) == size(b)
        && fs::read(a).is_ok_and(|bytes| fs::read(b).is_ok_and(|other| bytes == other))
}
