//! Files, locks and processes.

pub mod disk;
pub mod failpoint;
pub mod lock;
pub mod platform;
pub mod process;
