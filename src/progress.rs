//! How a command speaks while it works. The library never prints.

/// Takes a command's narration.
pub trait Progress: Send + Sync {
    /// Something that the caller should know, though the command goes on.
    fn warn(&self, message: &str);

    /// The command has begun a phase that may be slow.
    fn phase(&self, _what: &str) {}

    /// How far the current phase has come.
    fn advance(&self, _done: u64, _total: u64) {}
}

/// Drops all narration.
#[derive(Debug, Clone, Copy)]
pub struct Silent;

impl Progress for Silent {
    fn warn(&self, _message: &str) {}
}
