//! Remembers that an update was begun, in case git is killed while it writes files.
//!
//! Without the marker, the next attempt could not tell a half-written file from one that someone has edited.

use std::{fs, path::PathBuf};

use crate::{
    Result,
    error::IoContext,
    git::Checkout,
    model::{
        ids::Digest,
        tree::{self, Change},
    },
    os::disk,
};

/// An empty file in a checkout's git directory, which exists while git is changing a particular set of paths.
pub(super) struct UpdateMarker {
    path: PathBuf,
    /// Whether the file already existed, which means that an earlier attempt did not finish.
    pub was_interrupted: bool,
}

impl UpdateMarker {
    /// Looks for the marker of an update that makes `changes`. This does not create the file.
    pub fn for_changes(checkout: &Checkout, changes: &[Change]) -> Result<Self> {
        let name = Digest::of_json(tree::paths(changes));
        let path = checkout.git_dir.join("work-package-changing").join(name.as_str());
        Ok(Self { was_interrupted: disk::exists(&path)?, path })
    }

    pub fn create(&self) -> Result<()> {
        fs::create_dir_all(disk::parent(&self.path)).with_path(&self.path)?;
        fs::write(&self.path, "").with_path(&self.path)
    }

    pub fn remove(&self) -> Result<()> {
        disk::remove_file(&self.path)
    }
}
