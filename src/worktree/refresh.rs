//! Brings a checkout that stays where it is from one tree to another. A file that is already right
//! keeps its time, so builds are incremental.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, time::Duration};

use rayon::prelude::*;

use crate::{
    Progress, Result,
    error::IoContext,
    git::{ATTRIBUTES, GitConfig, SECOND, StatData},
    model::{ids::ObjectId, path::RepoPath, tree::Mode},
    os::disk,
    scan::{
        Workspace,
        ignore::Rules,
        stat_cache::StatCache,
        walk::{Trust, Walk},
    },
};

/// Says whether an untracked path, which may be a directory, is to be kept.
pub type Survives<'a> = &'a (dyn Fn(&RepoPath, bool) -> Result<bool> + Sync);

/// What a checkout has besides its tracked files.
pub struct Refreshed {
    /// The untracked paths that survived.
    pub kept: Vec<RepoPath>,
    /// The submodules, with their commits. Their directories are left as they were.
    pub submodules: Vec<(RepoPath, ObjectId)>,
}

impl Workspace<'_> {
    /// Makes the tracked files those of `tree`, and removes the untracked ones that do not survive.
    /// `aside` is a directory for temporary use, on the same file system.
    pub fn refresh(
        &self,
        tree: ObjectId,
        aside: &Path,
        survives: Survives,
        progress: &dyn Progress,
    ) -> Result<Refreshed> {
        let (root, config) = (&self.checkout.dir, GitConfig::read(&self.checkout, &self.repo.common_dir)?);
        let origin = self.origin(&config)?;
        let mut record = Some(StatCache::load(&self.record, &self.settings))
            .filter(|record| record.origin == origin)
            .unwrap_or_default()
            .made_under(&self.settings, origin);
        record.retarget(self.repo, tree)?;
        let walk = Walk::of(root, &record, Trust::Pristine)?;

        // These two kinds go first, because git would stumble over them. The rest are judged by the
        // new tree's ignore rules, and so only once those are written.
        let needed = walk.needed_paths();
        let (obstacles, untracked): (Vec<_>, Vec<_>) = walk
            .extras
            .iter()
            .map(|(path, _)| path.clone())
            .partition(|path| needed.contains(path) || path.name() == ATTRIBUTES);
        obstacles.iter().try_for_each(|path| disk::remove_tree(&root.join(path)))?;

        let is_sparse = record.origin.is_empty();
        if is_sparse {
            walk.suspects.iter().try_for_each(|file| disk::remove_file(&root.join(&file.path)))?;
            self.check_out(record, &config, progress)?;
        } else {
            disk::remove_tree(aside)?;
            fs::create_dir_all(aside).with_path(aside)?;
            let stamps = self.rewrite(&walk, &[], aside)?;
            disk::remove_tree(aside)?;
            self.finish(record, stamps, &walk, true)?;
        }
        let kept = remove_untracked(root, &untracked, survives)?;
        if !kept.is_empty() {
            self.outdate_caches_that_count_seconds(&walk)?;
        }
        let pointers =
            walk.submodules.iter().chain(&walk.missing).filter(|(_, node)| node.mode == Mode::Submodule);
        let on_disk = pointers.filter(|(path, _)| root.join(path).is_dir());
        Ok(Refreshed { kept, submodules: on_disk.map(|(path, node)| (path.clone(), node.id)).collect() })
    }

    /// Python's bytecode cache knows a source file by its size and the second of its last change. A
    /// rewritten file that has kept both is given the next second.
    fn outdate_caches_that_count_seconds(&self, walk: &Walk) -> Result<()> {
        for file in &walk.suspects {
            let path = self.checkout.dir.join(&file.path);
            let Some(new) = crate::scan::stamp_at(&self.checkout.dir, &file.path)? else { continue };
            let seen_as = |stamp: StatData| (stamp.size, stamp.mtime / SECOND);
            if file.node.mode.is_file()
                && new.mtime != file.stamp.mtime
                && seen_as(new) == seen_as(file.stamp)
            {
                let next = std::time::UNIX_EPOCH + Duration::from_secs((new.mtime / SECOND + 1) as u64);
                std::thread::sleep(next.duration_since(std::time::SystemTime::now()).unwrap_or_default());
                fs::File::open(&path).and_then(|opened| opened.set_modified(next)).with_path(&path)?;
            }
        }
        Ok(())
    }

    /// Gives every tracked file the present time, as a fresh checkout would. Call this only straight
    /// after the files were checked out, since it takes their contents on trust.
    pub fn date_files_now(&self) -> Result<()> {
        let Some(record) = StatCache::read(&self.record) else { return Ok(()) };
        let mut walk = Walk::of(&self.checkout.dir, &record, Trust::DatingNow)?;
        let stamps = walk.suspects.drain(..).map(|file| (file.path, file.stamp)).collect();
        let is_sparse = record.origin.is_empty();
        self.finish(record, stamps, &walk, !is_sparse)
    }

    /// The test for a cache: git ignores it, and it matches `keep` or has a CACHEDIR.TAG.
    pub fn cache_rule(&self, keep: Rules) -> impl Fn(&RepoPath, bool) -> Result<bool> + Sync + use<> {
        let root = self.checkout.dir.clone();
        let excludes = Rules::new(&self.settings.excludes, self.settings.ignore_case);
        move |path, is_directory| {
            // A directory may hide itself, with a `.gitignore` inside, so git is asked about a file in it.
            let sample = if is_directory { path.join("CACHEDIR.TAG") } else { path.clone() };
            // A tool's cache inside `node_modules` would leave half of that directory standing.
            let is_tagged = is_directory
                && root.join(&sample).exists()
                && !path.ancestors().any(|above| above.name() == b"node_modules");
            // Where a library ignores its Cargo.lock, that belongs with `target`. Without it each build asks the registry.
            let is_cargos = !is_directory && path.name() == b"Cargo.lock";
            Ok((is_tagged || is_cargos || keep.selects(path, is_directory))
                && excludes.ignore_in(&root, &sample, false)?)
        }
    }
}

/// Removes `paths` from the checkout at `root`, except for what survives in them. Gives the survivors.
pub fn remove_untracked(root: &Path, paths: &[RepoPath], survives: Survives) -> Result<Vec<RepoPath>> {
    let remove = |path: &RepoPath| {
        let place = root.join(path);
        let is_directory = place.symlink_metadata().is_ok_and(|found| found.is_dir());
        if survives(path, is_directory)? {
            return Ok(vec![path.clone()]);
        }
        let mut kept = Vec::new();
        if is_directory {
            fs::set_permissions(&place, fs::Permissions::from_mode(0o755)).with_path(&place)?;
            let inside: Vec<_> = disk::list(&place)?.iter().map(|entry| RepoPath::of(entry, root)).collect();
            kept = remove_untracked(root, &inside, survives)?;
        }
        if kept.is_empty() {
            disk::remove_tree(&place)?;
        }
        Ok(kept)
    };
    Ok(paths.par_iter().map(remove).collect::<Result<Vec<_>>>()?.concat())
}
