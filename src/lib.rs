//! Gives each coding agent a worktree and an allowlist, and lands exactly what was reviewed.
//!
//! Open a [`Context`](ops::Context) on a repository, and run [operations](ops) in it.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod cli;
pub mod mcp;
pub mod model;
pub mod ops;
pub mod render;

mod disk;
mod error;
mod failpoint;
mod git;
mod platform;
mod process;
mod progress;
mod store;
mod workspace;

pub use error::{Code, Error, Result};
pub use progress::{Progress, Silent};
