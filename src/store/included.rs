//! Remembers the private values in the files that `.worktreeinclude` has copied for a run.
//!
//! The secret scanner uses these values to notice when a worker copies one into a change. Each run has a
//! list of them, which stays on this machine.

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

/// A settings file is small. A file above this size is data, and is not searched.
const MAX_SETTINGS_BYTES: u64 = 64 << 10;

/// Starts a line of the list whose value is a secret.
const PRIVATE: char = '+';
/// Starts a line of the list whose value is also in a tracked file, and so is not a secret.
const PUBLIC: char = '-';

impl Store<'_> {
    /// The path of the run's list. Each line is [`PRIVATE`] or [`PUBLIC`], followed by a value.
    pub(super) fn included_values_path(&self, run: &RunId) -> PathBuf {
        self.local().0.join("included").join(run.as_str())
    }

    /// Tells this process's secret scanner about the run's private values, and returns the text of the list.
    pub(super) fn load_included_values(&self, run: &RunId) -> Result<String> {
        let bytes = disk::read_regular(&self.included_values_path(run))?.unwrap_or_default();
        let list = encoding::decode_lossy(&bytes);
        secret::add_included_values(list.lines().filter_map(|line| line.strip_prefix(PRIVATE)));
        Ok(list)
    }

    /// Adds to the run's list the values that look secret in the files `paths` of the checkout `source`.
    pub fn record_included_values(&self, run: &RunId, source: &Checkout, paths: &[RepoPath]) -> Result<()> {
        let values = read_secret_values(source, paths)?;
        if values.is_empty() {
            return Ok(());
        }
        let _lock = self.local().lock_run(run)?;
        let mut list = self.load_included_values(run)?;
        let is_listed = |value: &str| list.lines().any(|line| line.get(1..) == Some(value));
        let new_values: Vec<_> =
            values.iter().map(String::as_str).filter(|value| !is_listed(value)).collect();
        if new_values.is_empty() {
            return Ok(());
        }

        let public_values = source.found_in_tracked_files(&new_values);
        for value in new_values {
            let mark = if public_values.contains(value) { PUBLIC } else { PRIVATE };
            list += &format!("{mark}{value}\n");
        }
        let mut batch = SyncBatch::default();
        batch.write(&self.included_values_path(run), list.as_bytes(), 0o600)?;
        batch.sync()?;
        // The scanner does not know the new values yet.
        self.load_included_values(run)?;
        Ok(())
    }
}

/// Collects the values that look secret from the settings files among `paths`.
fn read_secret_values(source: &Checkout, paths: &[RepoPath]) -> Result<BTreeSet<String>> {
    let mut values = BTreeSet::new();
    for path in paths.iter().filter(|path| secret::is_settings_file(path)) {
        let file = source.dir.join(path);
        if file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_SETTINGS_BYTES) {
            let text = encoding::decode_lossy(&std::fs::read(&file).with_path(&file)?);
            values.extend(secret::secret_values(&text));
        }
    }
    Ok(values)
}
