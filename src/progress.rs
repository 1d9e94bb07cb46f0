//! How a command reports on its work while it runs.
//!
//! The library never prints. The caller passes in a [`Progress`] and decides what to show.

/// Receives a running command's warnings and progress. Any thread may call its methods.
pub trait Progress: Send + Sync {
    /// Reports a problem that the user should know about, but that does not stop the command.
    fn warn(&self, message: &str);

    /// Reports that the command has begun a phase that may be slow, such as "Checking out".
    fn phase(&self, _what: &str) {}

    /// Reports that `done` of the current phase's `total` items are finished.
    fn advance(&self, _done: u64, _total: u64) {}
}

/// A [`Progress`] that ignores everything, including warnings.
#[derive(Debug, Clone, Copy)]
pub struct Silent;

impl Progress for Silent {
    fn warn(&self, _message: &str) {}
}
