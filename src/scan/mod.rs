//! Finds how a workspace differs from its base, and freezes those changes as a tree.
//!
//! A scan does the job of `git status`, but the worker can edit the index and the ignore rules, so
//! neither is allowed to hide a change. `scan_once` in [`changes`] calls these stages in order:
//!
//! 1. [`inputs`] has [`walk`] compare the stat data of every tracked file with the [`stat_cache`],
//!    while a second thread asks git for the index and the configuration.
//! 2. [`untracked`] classifies the paths that the base does not have, using the rules in [`ignore`].
//! 3. Deleted files and [`submodules`] are compared with the base. No file has been hashed yet.
//! 4. [`hashing`] drops the touched files whose raw bytes still match the base, and queues the rest.
//! 5. [`new_files`] adds to the queue the untracked files that count as changes.
//! 6. [`hashing`] finds what git would store for each queued file within the [`size_limit`].
//! 7. The stat cache is updated, so that the next scan can skip the files that proved unchanged.
//!
//! The result is a [`Scan`]. [`guard`](crate::model::guard) judges it against the scope and the
//! [`baseline`], [`enforce`] turns violations into an error, and [`freeze`] stores the work as a tree.
//!
//! Two modules answer side questions: [`check_path`] predicts how a scan would treat a file that is
//! about to be written, and [`build_output`] tells build output from ignored files that may be work.

pub mod build_output;
pub mod check_path;
pub mod ignore;
pub mod stat_cache;
pub mod untracked;
pub mod walk;

mod baseline;
mod changes;
mod enforce;
mod freeze;
mod hashing;
mod host_files;
mod inputs;
mod new_files;
mod outcome;
mod request;
mod size_limit;
mod submodules;

use std::path::PathBuf;

use crate::{
    git::{Checkout, Repo},
    model::local::PinnedSettings,
};

pub use self::{
    freeze::added_secrets,
    ignore::Sparseness,
    outcome::Scan,
    request::{Keep, ScanRequest},
    size_limit::SizeLimit,
    walk::stat_at,
};

/// A checkout, with everything needed to scan it.
pub struct Workspace<'r> {
    pub repo: &'r Repo,
    pub checkout: Checkout,
    /// Git's settings as they were when the workspace was made. Scans use these, so that a worker
    /// cannot hide a change by editing the configuration.
    pub settings: PinnedSettings,
    /// The file that holds the stat cache.
    pub stat_cache_path: PathBuf,
}
