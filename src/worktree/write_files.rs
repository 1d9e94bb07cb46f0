//! Has git write tracked files, and records their stat data so that the first scan need not read them.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path};

use rayon::prelude::*;

use crate::{
    Progress, Result,
    error::IoContext,
    git::{GitConfig, StatData},
    model::{ids::Digest, path::RepoPath, tree::TreeEntry},
    scan::{
        Workspace,
        stat_cache::{StatCache, TrustedStat, wait_until_past},
        walk::{Walk, WalkMode},
    },
};

/// The [checkout conditions](Workspace::checkout_conditions) of every sparse checkout. A sparse checkout is
/// never made from a spare, and its files are never reused as one.
pub(super) const SPARSE: &str = "";

/// Files that were just checked out, with their stat data.
type WrittenFiles = Vec<(RepoPath, StatData)>;

/// Where a checkout's index comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IndexWriter {
    /// We write the index from the stat cache.
    StatCache,
    /// The checkout is sparse, and keeps the index that git wrote.
    Git,
}

impl IndexWriter {
    fn for_cache(stat_cache: &StatCache) -> Self {
        if stat_cache.origin == SPARSE { Self::Git } else { Self::StatCache }
    }
}

impl Workspace<'_> {
    /// A digest of everything besides the pinned settings that affects how git writes files here: the
    /// filters, and the owner and mode of the directory. Files can be reused only under the same conditions.
    pub(super) fn checkout_conditions(&self, config: &GitConfig) -> Result<String> {
        let StatData { mode, uid, gid, .. } = lstat(&self.checkout.dir.join(RepoPath::default()))?;
        if config.sparse_patterns()?.is_some() {
            return Ok(SPARSE.to_owned());
        }
        let skip_smudge = std::env::var("GIT_LFS_SKIP_SMUDGE").ok();
        Ok(Digest::of_json((config.filters(), skip_smudge, mode, uid, gid)).to_string())
    }

    /// Checks out the whole tree of `stat_cache` into this empty worktree. The cache has no stat data yet,
    /// and is saved with that of the new files.
    pub(super) fn check_out_all(
        &self,
        stat_cache: StatCache,
        config: &GitConfig,
        progress: &dyn Progress,
    ) -> Result<()> {
        let is_sparse = stat_cache.origin == SPARSE;
        let top = RepoPath::default();
        let mut files = Vec::new();
        stat_cache.files_below(&top, &mut files);
        if !is_sparse && self.repo.can_fill_in_parts(&files, config, &self.settings)? {
            self.checkout.fill_in_parts(files, progress)?;
        } else {
            self.checkout.fill(stat_cache.directory(&top).tree, progress)?;
        }
        // A file from the same second as the index is "racily clean", and every `git status` reads it again.
        // So such files are backdated to just before this second, which keeps their order for `make`.
        let trust = if is_sparse {
            WalkMode::TrustPristine
        } else {
            WalkMode::Backdate(jiff::Timestamp::now().as_second())
        };
        self.walk_and_record_as_clean(stat_cache, trust)
    }

    /// Sets the modification time of every tracked file to now, as a fresh checkout would.
    ///
    /// This records the files as unchanged without reading them, so call it only right after
    /// checking them out.
    pub fn touch_tracked_files(&self) -> Result<()> {
        let Some(stat_cache) = StatCache::read(&self.stat_cache_path) else { return Ok(()) };
        self.walk_and_record_as_clean(stat_cache, WalkMode::TouchAll)
    }

    /// Records every tracked file's present stat data as that of an unchanged file.
    fn walk_and_record_as_clean(&self, stat_cache: StatCache, trust: WalkMode) -> Result<()> {
        let mut walk = Walk::of(&self.checkout.dir, &stat_cache, trust)?;
        let files = walk.suspects.drain(..).map(|file| (file.path, file.stat)).collect();
        let index_writer = IndexWriter::for_cache(&stat_cache);
        self.record_checked_out_files(stat_cache, files, &walk, index_writer)
    }

    /// Checks out the files that `walk` found to be missing or possibly changed, and the
    /// `additional` entries.
    ///
    /// Each existing file waits in `temp_dir` while git writes its replacement. If the two are identical, the
    /// old file is put back, so that it keeps its modification time and causes no rebuild.
    pub(super) fn check_out_differences(
        &self,
        walk: &Walk,
        additional: &[(RepoPath, TreeEntry)],
        temp_dir: &Path,
    ) -> Result<WrittenFiles> {
        let root = &self.checkout.dir;
        let backup_path = |number: usize| temp_dir.join(number.to_string());
        for (number, file) in walk.suspects.iter().enumerate() {
            let path = root.join(&file.path);
            fs::rename(&path, backup_path(number)).with_path(&path)?;
        }

        let mut entries: Vec<_> = walk.suspects.iter().map(|file| (file.path.clone(), file.entry)).collect();
        entries.extend(walk.missing.iter().chain(additional).cloned());
        entries.sort_by(|(a, _), (b, _)| a.cmp(b));
        let blobs = entries.iter().filter(|(_, entry)| entry.mode.is_blob());
        self.repo.fetch(blobs.map(|(_, entry)| entry.id))?;
        self.checkout.write_files(&entries)?;

        walk.suspects.par_iter().enumerate().try_for_each(|(number, file)| -> Result<()> {
            let path = root.join(&file.path);
            let backup = backup_path(number);
            if is_identical(&backup, &path).unwrap_or(false) {
                fs::rename(&backup, &path).with_path(&path)?;
            }
            Ok(())
        })?;

        let mut written = Vec::new();
        for (path, entry) in entries {
            if entry.mode.is_blob() {
                let stat = lstat(&root.join(&path))?;
                written.push((path, stat));
            }
        }
        Ok(written)
    }

    /// Adds files that were just checked out to the stat cache, and saves the cache and the index.
    ///
    /// Nobody else is using this checkout yet, so the stat data can be trusted as long as any later write
    /// gets a different timestamp. To ensure that, this waits for the file system's clock to tick.
    pub(super) fn record_checked_out_files(
        &self,
        mut stat_cache: StatCache,
        files: WrittenFiles,
        walk: &Walk,
        index_writer: IndexWriter,
    ) -> Result<()> {
        // `walk` listed the directories before this time, but only we have written to them since.
        let now = jiff::Timestamp::now().as_nanosecond() as i64;
        let file_times = files.iter().map(|(_, stat)| stat.ctime);
        let directory_times = walk.listed.iter().map(|(_, stat, _)| stat.ctime);
        let newest_ctime = file_times.chain(directory_times).max().unwrap_or_default();

        let is_pristine = true;
        let files: Vec<_> = files
            .into_iter()
            .map(|(path, stat)| (path, TrustedStat::unless_racy(stat, now, is_pristine)))
            .collect();
        stat_cache.store_stat_data(&files, &walk.listings(now, is_pristine));

        let index_path = self.checkout.git_dir.join("index");
        let cache_path = &self.stat_cache_path;
        let write_index = || match index_writer {
            IndexWriter::StatCache => stat_cache.write_index(&index_path),
            IndexWriter::Git => Ok(()),
        };
        let (index_result, cache_result) = rayon::join(write_index, || stat_cache.save(cache_path));
        wait_until_past(newest_ctime, &self.checkout.dir.join(".git"));
        index_result.and(cache_result)
    }
}

pub(super) fn lstat(path: &Path) -> Result<StatData> {
    rustix::fs::lstat(path).map(StatData::from).with_path(path)
}

/// Whether the `old` file differs from the one that git has just written only by being older.
fn is_identical(old: &Path, new: &Path) -> io::Result<bool> {
    let old_metadata = old.symlink_metadata()?;
    let new_metadata = new.symlink_metadata()?;
    let attributes = |file: &fs::Metadata| (file.len(), file.mode(), file.uid(), file.gid(), file.nlink());
    if attributes(&old_metadata) != attributes(&new_metadata)
        || old_metadata.modified()? > new_metadata.modified()?
    {
        return Ok(false);
    }
    if old_metadata.is_symlink() {
        Ok(fs::read_link(old)? == fs::read_link(new)?)
    } else {
        Ok(fs::read(old)? == fs::read(new)?)
    }
}
