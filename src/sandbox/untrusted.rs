//! Reads files that a confined command could have written.

use std::{fs::File, path::Path};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

use crate::{Code, Error, Result, error::IoContext, model::limits::Limit, os::disk};

/// Reads a regular file, or returns `None` if it is missing.
///
/// The command may have put something else at `path`. A symbolic link is refused, because it could
/// point to any file that we can read. A FIFO is refused without waiting for a writer.
pub fn read_untrusted(path: &Path, limit: Limit) -> Result<Option<Vec<u8>>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let descriptor = match rustix::fs::open(path, flags, Mode::empty()) {
        // This is how `NOFOLLOW` reports a symbolic link.
        Err(Errno::LOOP) => return Err(not_a_regular_file(path)),
        opened => opened.if_exists(path)?,
    };
    let Some(file) = descriptor.map(File::from) else { return Ok(None) };
    if !file.metadata().with_path(path)?.is_file() {
        return Err(not_a_regular_file(path));
    }
    disk::read_open_file(file, path, limit).map(Some)
}

fn not_a_regular_file(path: &Path) -> Error {
    let cause = format!("{} is not a regular file", path.display());
    Error::new(Code::BadInput, cause, "Write the text to that very file, and put no link in its place.")
}
