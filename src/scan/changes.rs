//! Runs the stages of a scan. The comment on [`scan`](super) lists them.

use super::{
    Keep, Scan, ScanRequest, Workspace,
    hashing::RawComparison,
    inputs::{GitState, ScanInputs},
    new_files::queue_visible_files,
    outcome::WorkingDiff,
    stat_cache::{StatCache, TrustedStat},
    walk::stat_at,
};
use crate::{
    Code, Result,
    git::StatData,
    model::{
        guard::Observation,
        path::RepoPath,
        tree::{Change, TreeEntry},
    },
    os::platform,
};

/// How many times a scan starts again because a file changed while it was being read.
const MAX_RETRIES: usize = 4;

/// Rewriting the stat cache takes time too, so it must save later scans at least this many bytes of hashing.
const MIN_BYTES_SAVED: u64 = 1 << 20;

/// The cost of opening one file or listing one directory, counted in bytes of hashing.
const COST_OF_OPENING: u64 = 4096;

impl Workspace<'_> {
    /// Finds every way in which this workspace differs from the base.
    pub fn scan(&self, request: ScanRequest) -> Result<Scan> {
        for _ in 0..MAX_RETRIES {
            match self.scan_once(request) {
                Err(error) if error.code() == Code::WorktreeBusy => continue,
                result => return result,
            }
        }
        self.scan_once(request)
    }

    fn scan_once(&self, request: ScanRequest) -> Result<Scan> {
        // The clock must be read before any file is. `stat_cache::racy` explains why.
        let clock = platform::file_clock();
        let ScanInputs { cache, walk, git } = self.read_inputs(request)?;
        let listings = walk.listings(clock, false);
        let untracked = self.classify_untracked(request.base, &walk.extras, &git)?;

        let mut diff = WorkingDiff::default();
        self.compare_absent_files(walk.missing, &git, &mut diff)?;
        self.compare_submodules(walk.submodules, &git, &mut diff)?;

        let RawComparison { mut unchanged, mut queue } = self.compare_raw_bytes(walk.suspects);
        self.queue_explicit_files(request.scope, &git, &untracked, &mut queue)?;
        let excluded = queue_visible_files(request.scope, untracked, &mut queue);
        self.compare_nested_repositories(&excluded.paths, &git, &mut diff)?;

        let hashed = self.hash_queued_files(request, queue, &cache, &git, &excluded.paths, &mut diff)?;
        unchanged.extend(hashed.unchanged);
        diff.sort();

        if request.keep != Keep::Nothing && !request.rehash {
            self.update_stat_cache(cache, unchanged, &listings, clock)?;
        }
        Ok(Scan {
            observation: Observation {
                working: diff.changes,
                staged: git.staged,
                committed: git.committed,
                unstorable: diff.unstorable,
                masked_by_attributes: hashed.masked_by_attributes,
                hidden_files: excluded.hidden_files,
                hidden_directories: excluded.hidden_directories,
            },
            head: git.head,
            unmerged: git.unmerged,
            submodules: diff.submodules,
            quarantine: hashed.quarantine,
            untracked: excluded.paths,
            extras: walk.extras,
        })
    }

    /// Adds to `diff` the changes to files that are not on disk.
    ///
    /// A missing file is normally a deletion. If a sparse checkout leaves the file out, the index holds
    /// its only version, so a staged change to it counts as a change to the working file.
    fn compare_absent_files(
        &self,
        missing: Vec<(RepoPath, TreeEntry)>,
        git: &GitState,
        diff: &mut WorkingDiff,
    ) -> Result<()> {
        for change in &git.staged {
            if git.sparse.leaves_out(&change.path) && stat_at(&self.checkout.dir, &change.path)?.is_none() {
                diff.changes.push(change.clone());
            }
        }
        for (path, old) in missing {
            if !git.sparse.leaves_out(&path) {
                diff.changes.push(Change { path, old: Some(old), new: None });
            }
        }
        Ok(())
    }

    /// Saves the stat data of the `unchanged` files and of the directories in `listings`, unless that
    /// would save later scans too little. `clock` is the time at which this scan started.
    fn update_stat_cache(
        &self,
        mut cache: StatCache,
        unchanged: Vec<(RepoPath, StatData)>,
        listings: &[(RepoPath, Option<TrustedStat>)],
        clock: i64,
    ) -> Result<()> {
        let saved_on_files: u64 = unchanged.iter().map(|(_, stat)| stat.size + COST_OF_OPENING).sum();
        let saved_on_directories = COST_OF_OPENING * listings.len() as u64;
        if saved_on_files + saved_on_directories < MIN_BYTES_SAVED {
            return Ok(());
        }
        let files: Vec<_> = unchanged
            .into_iter()
            .map(|(path, stat)| (path, TrustedStat::unless_racy(stat, clock, false)))
            .collect();
        cache.store_stat_data(&files, listings);
        cache.save(&self.stat_cache_path)
    }
}
