//! Worktrees and spares, the scan, and freezing.

mod bin;
mod carry;
mod fill;
pub mod foresee;
mod freeze;
mod ignore;
mod interruption;
mod provision;
mod record;
mod rescue;
mod reset;
pub mod sandbox;
mod scan;
mod spares;
mod submodules;
mod untracked;
mod walk;
mod worktree;

use std::path::PathBuf;

pub use self::{
    carry::{Carry, Stance},
    provision::{Launcher, Provisions, Shell},
    rescue::Leftovers,
    scan::{Keep, Look, Scan},
    spares::Spare,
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
