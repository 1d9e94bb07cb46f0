//! Finds how a workspace differs from its base, and freezes those changes as a tree.

pub mod build_output;
mod changes;
pub mod check_path;
mod freeze;
pub mod ignore;
pub mod stat_cache;
mod submodules;
pub mod untracked;
pub mod walk;

use std::path::PathBuf;

pub use self::{
    changes::{Keep, Scan, ScanRequest, SizeLimit},
    freeze::added_secrets,
    ignore::Sparseness,
    walk::stamp_at,
};
use crate::{
    git::{Checkout, Repo},
    model::event::PinnedSettings,
};

/// A checkout that the tool watches.
pub struct Workspace<'r> {
    pub repo: &'r Repo,
    pub checkout: Checkout,
    /// The settings that were pinned for it.
    pub settings: PinnedSettings,
    /// Where its stat cache is.
    pub record: PathBuf,
}
