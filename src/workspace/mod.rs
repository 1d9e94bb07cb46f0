//! Worktrees and spares, the scan, and freezing.

mod bin;
pub mod build_directories;
mod carry;
mod fill;
pub mod foresee;
mod freeze;
mod ignore;
mod interruption;
mod output;
mod provision;
mod record;
mod refresh;
mod rescue;
mod reset;
pub mod sandbox;
mod scan;
mod setup_settings;
mod shell;
mod spares;
mod submodules;
mod untracked;
mod walk;
mod worktree;

use std::path::PathBuf;

pub use self::{
    carry::{Carry, Stance},
    freeze::added_secrets,
    ignore::Sparseness,
    provision::{active_virtualenv, included_files, setup_key},
    refresh::{Survives, remove_untracked},
    rescue::Leftovers,
    scan::{Keep, Look, Scan, SizeLimit},
    setup_settings::SetupSettings,
    shell::{Ran, Shell},
    spares::Spare,
    walk::stamp_at,
    worktree::{Owner, Site},
};
use crate::{
    git::{Checkout, Repo},
    model::event::Settings,
};

/// A checkout that the tool watches.
pub struct Workspace<'r> {
    pub repo: &'r Repo,
    pub checkout: Checkout,
    /// The settings that were pinned for it.
    pub settings: Settings,
    /// Where its scan record is.
    pub record: PathBuf,
}
