//! Gives each coding agent a worktree and an allowlist, and lands exactly what was reviewed.
//!
//! Open a [`Context`](ops::Context) on a repository, and run [operations](ops) in it. Each command
//! of the program is one of them: a typed request that gives a serialisable outcome, or an
//! [`Error`] with a stable [`Code`]. The library prints nothing.
//!
//! Here a worker first edits a file outside its scope, and then one inside it:
//!
//! ```
//! use std::fs;
//!
//! use work_package::{
//!     Code,
//!     ops::{Context, Operation, Options, Who, create::Create, review::Review},
//! };
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let (repository, brief) = (scratch.path().join("project"), scratch.path().join("brief.md"));
//! # fs::write(&brief, "# Add the API\n")?;
//! # let setup = "git init -q project && cd project && git -c user.name=A -c user.email=a@example.invalid commit -q --allow-empty -m Start";
//! # let mut shell = std::process::Command::new("sh");
//! # shell.args(["-c", setup]).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
//! # assert!(shell.current_dir(scratch.path()).status()?.success());
//! let context = Context::open(repository, Options::default())?;
//! let who = Who::goal(&"r1".parse()?, &"api".parse()?);
//!
//! let create = Create { brief, paths: vec!["api.rs".into()], who: who.clone(), ..Create::default() };
//! let worktree = create.run(&context)?.worktree_path.expect("nothing keeps this goal waiting");
//! let review = Review { who, ..Review::default() };
//!
//! fs::write(worktree.join("stray.rs"), "pub fn get() {}\n")?;
//! let refusal = review.clone().run(&context).unwrap_err();
//! assert_eq!(refusal.code(), Code::OutOfScope);
//!
//! fs::rename(worktree.join("stray.rs"), worktree.join("api.rs"))?;
//! let round = review.run(&context)?;
//! assert!(fs::read_to_string(round.patch_path)?.contains("+pub fn get() {}"));
//! # Ok(())
//! # }
//! ```

#![deny(unsafe_code)]
#![warn(missing_docs)]

pub mod cli;
pub mod drive;
pub mod formats;
pub mod hosts;
pub mod mcp;
pub mod model;
pub mod ops;
pub mod render;

mod error;
mod git;
mod landing;
mod os;
mod progress;
mod sandbox;
mod scan;
mod store;
#[cfg(test)]
mod test_support;
mod verification;
mod workflow;
mod worktree;

pub use error::{Code, Detail, Error, Result, ShutGate};
pub use progress::{Progress, Silent};
