//! Stores the files that a confined command sees in place of real ones.

use std::{
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use super::mounts::Mount;
use crate::{Result, error::IoContext, git::Repo, model::ids::Digest, os::disk};

/// A directory of stand-in files. Each is named after its content and its owner, so that one user's
/// commands can share them.
pub(super) struct StandIns {
    dir: PathBuf,
}

impl StandIns {
    pub fn of(repo: &Repo) -> Self {
        Self { dir: repo.local_dir().join("stand-ins") }
    }

    /// Returns a mount that shows a read-only file with this content.
    pub fn mount_with(&self, content: &[u8]) -> Result<Mount> {
        let user_id = rustix::process::getuid().as_raw();
        let file = self.dir.join(format!("{}.{user_id}", Digest::of(content)));
        if !disk::exists(&file)? {
            self.create(&file, content)?;
        }
        Ok(Mount::ReadOnlyFrom(file))
    }

    fn create(&self, file: &Path, content: &[u8]) -> Result<()> {
        fs::create_dir_all(&self.dir).with_path(&self.dir)?;
        // The content may be a copy of private settings. Only its owner can read a `NamedTempFile`.
        let mut temp_file = NamedTempFile::new_in(&self.dir).with_path(&self.dir)?;
        temp_file.write_all(content).with_path(file)?;
        temp_file.as_file().sync_all().with_path(file)?;
        match temp_file.persist_noclobber(file) {
            Ok(_) => Ok(()),
            // Another command has just stored the same content.
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(()),
            Err(failure) => Err(failure).with_path(file),
        }
    }
}
