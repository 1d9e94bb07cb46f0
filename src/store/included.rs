//! Remembers, on this machine alone, the private values of the files that `.worktreeinclude` has copied for a run.

use std::{collections::BTreeSet, path::PathBuf};

use super::Store;
use crate::{
    Result,
    error::IoContext,
    formats::{encoding, secret},
    git::Checkout,
    model::{ids::RunId, path::RepoPath},
    os::disk::{self, SyncBatch},
};

/// A file of settings is small. A larger file is data.
const LARGEST: u64 = 64 << 10;

/// Each line of a run's list is a value after one of these marks.
const PRIVATE: char = '+';
/// The value is in a tracked file too, and so is no secret.
const PUBLIC: char = '-';

impl Store<'_> {
    pub(super) fn included_values(&self, run: &RunId) -> PathBuf {
        self.local().0.join("included").join(run.as_str())
    }

    /// Has this process treat the run's private values as secrets, and gives the whole list.
    pub(super) fn recall_included(&self, run: &RunId) -> Result<String> {
        let list =
            encoding::decode_lossy(&disk::read_regular(&self.included_values(run))?.unwrap_or_default());
        secret::add_included_values(list.lines().filter_map(|line| line.strip_prefix(PRIVATE)));
        Ok(list)
    }

    /// Adds the values in these files of `source` to the run's list.
    pub fn note_included(&self, run: &RunId, source: &Checkout, paths: &[RepoPath]) -> Result<()> {
        let mut texts = Vec::new();
        for file in
            paths.iter().filter(|path| secret::is_settings_file(path)).map(|path| source.dir.join(path))
        {
            if file.metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST) {
                texts.push(encoding::decode_lossy(&std::fs::read(&file).with_path(&file)?));
            }
        }
        let values: BTreeSet<_> = texts.iter().flat_map(|text| secret::secret_values(text)).collect();
        let mut values: Vec<_> = values.iter().map(String::as_str).collect();
        if values.is_empty() {
            return Ok(());
        }
        let _lock = self.local().lock_run(run)?;
        let mut list = self.recall_included(run)?;
        values.retain(|value| !list.lines().any(|line| line.get(1..) == Some(value)));
        if values.is_empty() {
            return Ok(());
        }
        let public = source.found_in_tracked_files(&values);
        for value in values {
            list += &format!("{}{value}\n", if public.contains(value) { PUBLIC } else { PRIVATE });
        }
        let mut batch = SyncBatch::default();
        batch.write(&self.included_values(run), list.as_bytes(), 0o600)?;
        batch.sync()?;
        self.recall_included(run).map(drop)
    }
}
