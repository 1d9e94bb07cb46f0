//! Brings a worktree's files to a tree: afresh, or by changing only what differs in a spare.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use rayon::prelude::*;
use rustix::fs::lstat;

use crate::{
    Progress, Result,
    error::IoContext,
    git::{GitConfig, StatData},
    model::{
        ids::Digest,
        path::RepoPath,
        tree::{Mode, TreeEntry},
    },
    os::disk,
    scan::{
        Workspace,
        ignore::Rules,
        stat_cache::{Seen, StatCache, wait_until_past},
        walk::{Trust, Walk},
    },
};

impl Workspace<'_> {
    /// All that decides how a checkout here comes out, beyond the pinned settings. A sparse
    /// checkout has none, and neither comes from a spare nor becomes one.
    pub(super) fn origin(&self, config: &GitConfig) -> Result<String> {
        let StatData { mode, uid, gid, .. } = self.stamp(&RepoPath::default())?;
        let origin =
            Digest::of_json((config.filters(), std::env::var("GIT_LFS_SKIP_SMUDGE").ok(), mode, uid, gid));
        Ok(if config.sparse_patterns()?.is_some() { String::new() } else { origin.to_string() })
    }

    fn stamp(&self, path: &RepoPath) -> Result<StatData> {
        stamp(&self.checkout.dir.join(path))
    }

    /// Has git check out the tree of `record`, which has no stamps, in this empty worktree, and records the result.
    pub(super) fn check_out(
        &self,
        record: StatCache,
        config: &GitConfig,
        progress: &dyn Progress,
    ) -> Result<()> {
        let (checkout, root, mut files) = (&self.checkout, RepoPath::default(), Vec::new());
        let whole = !record.origin.is_empty();
        record.files_below(&root, &mut files);
        match whole && self.repo.suits_parts(&files, config, &self.settings)? {
            true => checkout.fill_in_parts(files, progress)?,
            false => checkout.fill(record.directory(&root).tree, progress)?,
        }
        // Git reads again, at each `status`, every file that is from the same second as its index.
        // Those files are dated to just before that second, which keeps their order for `make`.
        let trust =
            if whole { Trust::Backdating(jiff::Timestamp::now().as_second()) } else { Trust::Pristine };
        let mut walk = Walk::of(&checkout.dir, &record, trust)?;
        let stamps = walk.suspects.drain(..).map(|file| (file.path, file.stamp)).collect();
        self.finish(record, stamps, &walk, whole)
    }

    /// Makes the files of a spare, which has been moved here, those of `record`. What `walk` found to differ is
    /// written by git, and kept as it was if git's version turns out to be the same.
    pub(super) fn reset(
        &self,
        record: StatCache,
        walk: &Walk,
        fresh: StatData,
        keep: &Rules,
        aside: &Path,
    ) -> Result<()> {
        let root = &self.checkout.dir;
        for (path, found, _) in walk
            .listed
            .iter()
            .filter(|(_, found, _)| (found.mode, found.uid, found.gid) != (fresh.mode, fresh.uid, fresh.gid))
        {
            let place = root.join(path);
            let owned = (found.uid, found.gid) == (fresh.uid, fresh.gid);
            if owned { Ok(()) } else { std::os::unix::fs::chown(&place, Some(fresh.uid), Some(fresh.gid)) }
                .with_path(&place)?;
            fs::set_permissions(&place, fs::Permissions::from_mode(fresh.mode)).with_path(&place)?;
        }
        let in_the_way = walk.needed_paths();
        let is_directory = |mode: &Option<_>| *mode == Some(Mode::Tree);
        let (kept, extras): (Vec<_>, Vec<_>) = walk.extras.iter().partition(|(path, mode)| {
            keep.selects(path, is_directory(mode))
                && !in_the_way.contains(path)
                && !is_tied_to_its_path(&root.join(path))
        });
        let stale: Vec<_> =
            extras.iter().map(|(path, _)| path).chain(walk.submodules.iter().map(|(path, _)| path)).collect();
        stale.par_iter().try_for_each(|path| disk::remove_tree(&root.join(path)))?;
        let stamps = self.rewrite(walk, &walk.submodules, aside)?;
        // A cache that the new tree does not ignore would be taken for the worker's edit.
        let rules = Rules::new(&self.settings.excludes, self.settings.ignore_case);
        for (path, mode) in kept {
            if !rules.ignore_in(root, path, is_directory(mode))? {
                disk::remove_tree(&root.join(path))?;
            }
        }
        self.finish(record, stamps, walk, true)
    }

    /// Has git write the files that `walk` found to differ or to be missing, and `more`. A file that turns
    /// out to have been right is put back from `aside`, so that it keeps its time. Gives their stamps.
    pub(super) fn rewrite(
        &self,
        walk: &Walk,
        more: &[(RepoPath, TreeEntry)],
        aside: &Path,
    ) -> Result<Vec<(RepoPath, StatData)>> {
        let root = &self.checkout.dir;
        let held = |at: usize| aside.join(at.to_string());
        for (at, file) in walk.suspects.iter().enumerate() {
            fs::rename(root.join(&file.path), held(at)).with_path(root.join(&file.path))?;
        }
        let suspects = walk.suspects.iter().map(|file| (file.path.clone(), file.node));
        let mut files: Vec<_> = suspects.chain(walk.missing.iter().chain(more).cloned()).collect();
        files.sort_by(|a, b| a.0.cmp(&b.0));
        self.repo.fetch(files.iter().filter(|(_, node)| node.mode.is_blob()).map(|(_, node)| node.id))?;
        self.checkout.write_files(&files)?;
        walk.suspects.par_iter().enumerate().try_for_each(|(at, file)| {
            let place = root.join(&file.path);
            if is_same_file(&held(at), &place).unwrap_or(false) {
                fs::rename(held(at), &place).with_path(&place)
            } else {
                Ok(())
            }
        })?;
        let blobs = files.into_iter().filter(|(_, node)| node.mode.is_blob());
        blobs.map(|(path, _)| self.stamp(&path).map(|found| (path, found))).collect()
    }

    /// Records files that were just checked out. Nobody else knows of this worktree yet, so their
    /// stamps can be trusted once the tick is over.
    pub(super) fn finish(
        &self,
        mut record: StatCache,
        stamps: Vec<(RepoPath, StatData)>,
        walk: &Walk,
        with_index: bool,
    ) -> Result<()> {
        // Directories were listed earlier, but only we have written to them since.
        let clock = jiff::Timestamp::now().as_nanosecond() as i64;
        let listed = walk.listed.iter().map(|(_, found, _)| found);
        let newest = stamps.iter().map(|(_, found)| found).chain(listed).map(|found| found.ctime).max();
        let stamps: Vec<_> =
            stamps.into_iter().map(|(path, found)| (path, Seen::settled(found, clock, true))).collect();
        record.learn(&stamps, &walk.listings(clock, true));
        let (index, place) = (self.checkout.git_dir.join("index"), &self.record);
        let (indexed, saved) = rayon::join(
            || if with_index { record.write_index(&index) } else { Ok(()) },
            || record.save(place),
        );
        wait_until_past(newest.unwrap_or_default(), &self.checkout.dir.join(".git"));
        indexed.and(saved)
    }
}

/// Whether the directory holds a virtualenv or a CMake build. Their scripts name the worktree that they
/// were made in, so in another they would fail, or run that one's code.
fn is_tied_to_its_path(dir: &Path) -> bool {
    let mut near_the_top =
        walkdir::WalkDir::new(dir).follow_root_links(false).max_depth(2).into_iter().flatten();
    near_the_top.any(|entry| {
        ["pyvenv.cfg", "conda-meta", "CMakeCache.txt"].iter().any(|mark| entry.file_name() == *mark)
    })
}

pub fn stamp(path: &Path) -> Result<StatData> {
    lstat(path).map(StatData::from).with_path(path)
}

/// Whether nothing tells the `old` file from the one that git has just written.
fn is_same_file(old: &Path, new: &Path) -> std::io::Result<bool> {
    let (a, b) = (old.symlink_metadata()?, new.symlink_metadata()?);
    let traits = |found: &fs::Metadata| (found.len(), found.mode(), found.uid(), found.gid(), found.nlink());
    Ok(traits(&a) == traits(&b)
        && a.modified()? <= b.modified()?
        && if a.is_symlink() {
            fs::read_link(old)? == fs::read_link(new)?
        } else {
            fs::read(old)? == fs::read(new)?
        })
}
