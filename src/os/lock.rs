//! Locks on files, which the operating system releases when their process ends.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    path::Path,
    process::Stdio,
};

use super::disk::parent;
use crate::{Result, error::IoContext};

/// An operating-system lock. It ends with its holder, so a killed process blocks no one.
pub struct Lock(File);

impl Lock {
    /// Waits for the lock at `path`. `_holder` names who would have it, such as "another command on goal api".
    pub fn wait(path: &Path, _holder: &str) -> Result<Self> {
        let file = Self::open(path)?;
        file.lock().with_path(path)?;
        Ok(Self(file))
    }

    /// Takes the lock at `path`, unless someone holds it.
    pub fn attempt(path: &Path) -> Result<Option<Self>> {
        let file = Self::open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_path(path),
        }
    }

    fn open(path: &Path) -> Result<File> {
        let writable = || OpenOptions::new().write(true).create(true).truncate(false).open(path);
        let made = writable().or_else(|_| fs::create_dir_all(parent(path)).and_then(|()| writable()));
        // A confined reader cannot write here, and can still wait for a writer.
        made.or_else(|error| File::open(path).map_err(|_| error)).with_path(path)
    }

    /// The lock as a child's output stream. The child then holds it too, until it ends.
    pub fn share(&self) -> Result<Stdio> {
        Ok(self.0.try_clone().with_path("a lock")?.into())
    }
}
