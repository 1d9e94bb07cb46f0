//! Resets a test checkout to another tree, discarding whatever the last commands changed.
//!
//! A file that is already correct keeps its modification time, so builds stay incremental.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rayon::prelude::*;

use super::write_files::{IndexWriter, SPARSE};
use crate::{
    Progress, Result,
    error::IoContext,
    git::{ATTRIBUTES, GitConfig, SECOND, StatData},
    model::{ids::ObjectId, path::RepoPath, tree::Mode},
    os::disk,
    scan::{
        Workspace,
        ignore::IgnoreRules,
        stat_at,
        stat_cache::StatCache,
        walk::{Walk, WalkMode},
    },
};

/// A yes-or-no question about a path. The second argument says whether the path is a directory.
pub type PathPredicate<'a> = &'a (dyn Fn(&RepoPath, bool) -> Result<bool> + Sync);

/// What a checkout holds after a refresh, besides its tracked files.
pub struct Refreshed {
    /// The untracked paths that were not removed.
    pub kept: Vec<RepoPath>,
    /// The submodules, each with the commit that the tree records. Their directories were not touched.
    pub submodules: Vec<(RepoPath, ObjectId)>,
}

impl Workspace<'_> {
    /// Makes the tracked files match `tree`, and removes each untracked path unless `should_keep` accepts it.
    ///
    /// `temp_dir` is a path on the same file system, which this may create and delete.
    pub fn refresh(
        &self,
        tree: ObjectId,
        temp_dir: &Path,
        should_keep: PathPredicate,
        progress: &dyn Progress,
    ) -> Result<Refreshed> {
        let root = &self.checkout.dir;
        let config = GitConfig::read(&self.checkout, &self.repo.common_dir)?;
        let stat_cache = self.stat_cache_for_refresh(tree, &config)?;
        let walk = Walk::of(root, &stat_cache, WalkMode::TrustPristine)?;

        // Two kinds of untracked path would disturb git, and are removed first: those where a tracked file
        // must go, and `.gitattributes` files. The rest are judged by the new tree's ignore rules, so they
        // wait until its files are written.
        let needed = walk.needed_paths();
        let mut untracked = Vec::new();
        for (path, _) in &walk.extras {
            if needed.contains(path) || path.name() == ATTRIBUTES {
                disk::remove_tree(&root.join(path))?;
            } else {
                untracked.push(path.clone());
            }
        }

        if stat_cache.origin == SPARSE {
            for file in &walk.suspects {
                disk::remove_file(&root.join(&file.path))?;
            }
            self.check_out_all(stat_cache, &config, progress)?;
        } else {
            disk::remove_tree(temp_dir)?;
            fs::create_dir_all(temp_dir).with_path(temp_dir)?;
            let written = self.check_out_differences(&walk, &[], temp_dir)?;
            disk::remove_tree(temp_dir)?;
            self.record_checked_out_files(stat_cache, written, &walk, IndexWriter::StatCache)?;
        }

        let kept = remove_untracked(root, &untracked, should_keep)?;
        if !kept.is_empty() {
            invalidate_python_bytecode(root, &walk)?;
        }
        Ok(Refreshed { kept, submodules: submodules_on_disk(root, &walk) })
    }

    /// Loads the stat cache and switches it to `tree`. If the files were written under other checkout
    /// conditions, none of them can be trusted, so the cache starts empty.
    fn stat_cache_for_refresh(&self, tree: ObjectId, config: &GitConfig) -> Result<StatCache> {
        let conditions = self.checkout_conditions(config)?;
        let saved = StatCache::load(&self.stat_cache_path, &self.settings);
        let usable = if saved.origin == conditions { saved } else { StatCache::default() };
        let mut stat_cache = usable.made_under(&self.settings, conditions);
        stat_cache.retarget(self.repo, tree)?;
        Ok(stat_cache)
    }

    /// Returns a [`PathPredicate`] that recognises the caches worth keeping between verifications. A cache is
    /// ignored by git, and either matches `keep`, has a CACHEDIR.TAG or is a Cargo.lock.
    pub fn cache_predicate(
        &self,
        keep: IgnoreRules,
    ) -> impl Fn(&RepoPath, bool) -> Result<bool> + Sync + use<> {
        let root = self.checkout.dir.clone();
        let excludes = IgnoreRules::new(&self.settings.excludes, self.settings.ignore_case);
        move |path, is_directory| {
            // A directory may be ignored only by a `.gitignore` inside it, so we test a file in
            // the directory.
            let file = if is_directory { path.join("CACHEDIR.TAG") } else { path.clone() };
            // Keeping a tool's cache inside `node_modules` would leave an incomplete `node_modules` behind.
            let is_tagged = is_directory
                && root.join(&file).exists()
                && !path.ancestors().any(|ancestor| ancestor.name() == b"node_modules");
            // A library may ignore its Cargo.lock. Without that file, every build would query the registry.
            let is_cargo_lock = !is_directory && path.name() == b"Cargo.lock";
            let looks_like_cache = is_tagged || is_cargo_lock || keep.selects(path, is_directory);
            Ok(looks_like_cache && excludes.ignores_in_checkout(&root, &file, false)?)
        }
    }
}

fn submodules_on_disk(root: &Path, walk: &Walk) -> Vec<(RepoPath, ObjectId)> {
    walk.submodules
        .iter()
        .chain(&walk.missing)
        .filter(|(path, entry)| entry.mode == Mode::Submodule && root.join(path).is_dir())
        .map(|(path, entry)| (path.clone(), entry.id))
        .collect()
}

/// Python reuses cached bytecode while the source file has the same size and was modified in the same second.
/// If a rewritten file still matches in both, this waits for the next second and dates the file to it.
fn invalidate_python_bytecode(root: &Path, walk: &Walk) -> Result<()> {
    let size_and_second = |stat: StatData| (stat.size, stat.mtime / SECOND);
    for file in &walk.suspects {
        let old = file.stat;
        let Some(new) = stat_at(root, &file.path)? else { continue };
        let was_rewritten = file.entry.mode.is_file() && new.mtime != old.mtime;
        if was_rewritten && size_and_second(new) == size_and_second(old) {
            let next_second = UNIX_EPOCH + Duration::from_secs((new.mtime / SECOND + 1) as u64);
            std::thread::sleep(next_second.duration_since(SystemTime::now()).unwrap_or_default());
            let path = root.join(&file.path);
            fs::File::open(&path).and_then(|opened| opened.set_modified(next_second)).with_path(&path)?;
        }
    }
    Ok(())
}

/// Removes `paths` from the checkout at `root`, except for anything at or below them that `should_keep`
/// accepts. Returns the paths that were kept.
pub fn remove_untracked(
    root: &Path,
    paths: &[RepoPath],
    should_keep: PathPredicate,
) -> Result<Vec<RepoPath>> {
    let kept: Vec<Vec<RepoPath>> =
        paths.par_iter().map(|path| remove_unless_kept(root, path, should_keep)).collect::<Result<_>>()?;
    Ok(kept.concat())
}

fn remove_unless_kept(root: &Path, path: &RepoPath, should_keep: PathPredicate) -> Result<Vec<RepoPath>> {
    let full_path = root.join(path);
    let is_directory = full_path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
    if should_keep(path, is_directory)? {
        return Ok(vec![path.clone()]);
    }
    let mut kept = Vec::new();
    if is_directory {
        // A command may have left the directory unreadable or read-only.
        fs::set_permissions(&full_path, fs::Permissions::from_mode(0o755)).with_path(&full_path)?;
        let children: Vec<_> =
            disk::list(&full_path)?.iter().map(|child| RepoPath::of(child, root)).collect();
        kept = remove_untracked(root, &children, should_keep)?;
    }
    if kept.is_empty() {
        disk::remove_tree(&full_path)?;
    }
    Ok(kept)
}
