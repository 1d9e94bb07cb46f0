//! Makes, reuses, updates and releases checkouts.
//!
//! A goal's worktree lives at `<run>/<goal>` under the [`WorktreeRoot`]. Its life has four stages:
//!
//! 1. **Made** by `start`. [`create`] registers the worktree with git and writes its [`owner`] file. [`fill`]
//!    supplies the tracked files, using [`write_files`]. [`provision`] then copies in ignored files and runs
//!    the `setup` commands, in a [`Shell`](crate::os::shell::Shell) and with their own git settings ([`setup_settings`]).
//! 2. **Reused from a spare**, if there is a suitable one. Instead of checking out every file, [`fill`] takes
//!    a released worktree from the pool ([`spares`]), and [`reuse`] rewrites only the files that differ.
//! 3. **Updated** by `rebase`. [`update`] moves the files to another tree without overwriting local edits,
//!    and `land` does the same for the user's checkouts. Each command finds the worktree through [`locate`].
//! 4. **Released** by `clean`. [`rescue`] saves what git does not hold, [`spares`] moves the files into the
//!    pool or deletes them, and [`unregister`] removes git's record of the worktree and the goal's branch.
//!
//! A released worktree leaves its path by one rename, into a [`temp_area`], so a crash never leaves it half
//! deleted. Spares enter and leave the pool the same way.
//!
//! Test checkouts belong to [`crate::verification`]. They stay at one path, and [`refresh`]
//! resets their files.

pub mod build_directories;
mod create;
mod fill;
mod ignored_paths;
mod locate;
mod owner;
mod provision;
mod refresh;
mod rescue;
mod reuse;
mod root;
mod setup_settings;
mod spares;
mod temp_area;
mod unregister;
mod update;
mod write_files;

pub use self::{
    owner::WorktreeOwner,
    provision::{FailedCommand, active_virtualenv, included_files, setup_key},
    refresh::{PathPredicate, remove_untracked},
    rescue::Leftovers,
    root::WorktreeRoot,
    setup_settings::SetupSettings,
    spares::Spare,
    update::{CheckoutUpdate, OnLocalEdit},
};
