//! Converts an I/O error into an [`Error`] that names the file.

use std::{io, path::Path};

use super::{Code, Error, Result};

/// Adds a path to the result of an I/O call, because [`io::Error`] does not say which file it is about.
pub(crate) trait IoContext<T> {
    /// Turns a failure into an error that names `path`.
    fn with_path(self, path: impl AsRef<Path>) -> Result<T>;

    /// Like [`with_path`](Self::with_path), but returns `None` if the file does not exist.
    fn if_exists(self, path: impl AsRef<Path>) -> Result<Option<T>>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn with_path(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            let error: io::Error = error.into();
            let hint = match error.kind() {
                io::ErrorKind::OutOfMemory => "Give the command a little more memory than the file's size.",
                _ => "Check its permissions and the free space on its disk, then repeat the command.",
            };
            Error::new(Code::Io, format!("{}: {error}", path.as_ref().display()), hint).with_source(error)
        })
    }

    fn if_exists(self, path: impl AsRef<Path>) -> Result<Option<T>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match self.map_err(E::into) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
            other => other.map(Some).with_path(path),
        }
    }
}
