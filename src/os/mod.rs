//! What we need from the operating system: files, locks and child processes.
//!
//! This layer knows nothing about goals or runs.

pub mod disk;
pub mod failpoint;
pub mod lock;
pub mod platform;
pub mod process;
pub mod shell;
pub mod threads;
