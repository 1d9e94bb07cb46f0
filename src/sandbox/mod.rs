//! Confines a command with bubblewrap.
//!
//! A confined command starts from a read-only view of the whole file system. A [`Sandbox`] then
//! adds mounts to that view in four steps (see `confinement.rs`):
//!
//! 1. The temporary directories, the agent hosts' state and the package caches become writable.
//!    The repository and its worktrees stay read-only, even inside one of those directories
//!    (`base_mounts.rs`, `home.rs`).
//! 2. The parts of the repository that the command's [`Access`] allows become writable
//!    (`access.rs`). Where git shares something among all worktrees, the command gets a private one:
//!    an object directory (`objects.rs`), a directory of branches (`branch.rs`) and a stash (`stash.rs`).
//! 3. Git's configuration becomes read-only, loses its credentials and refuses to push (`git_config.rs`).
//! 4. The user's credentials are hidden, apart from the model provider's (`credentials/`).
//!
//! The result is a [`Confinement`], which becomes bubblewrap's command line (`mounts.rs`, `bubblewrap.rs`).
//! Afterwards, use [`read_untrusted`] to read any file that the command could have written.

mod access;
mod base_mounts;
mod branch;
mod bubblewrap;
mod confinement;
mod credentials;
mod git_config;
mod home;
mod mounts;
mod objects;
mod stand_ins;
mod stash;
mod untrusted;
mod user_path;

pub use self::{
    access::Access,
    branch::BranchCopy,
    bubblewrap::{mount_only_wrapper, require_bubblewrap, unavailable, wrapper_works},
    confinement::{Confinement, Sandbox},
    git_config::global_config_state,
    mounts::Cover,
    untrusted::read_untrusted,
};
