//! Tells the files that a stopped git left half written from those that someone has edited.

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

/// A file in a checkout's git directory, which is there from when git begins to change a set of paths until it has.
pub struct Note {
    path: PathBuf,
    /// Whether this change was begun before.
    pub was_there: bool,
}

impl Note {
    /// The note for `changes`.
    pub fn of(checkout: &Checkout, changes: &[Change]) -> Result<Self> {
        let name = Digest::of_json(tree::paths(changes));
        let path = checkout.git_dir.join("work-package-changing").join(name.as_str());
        Ok(Self { was_there: disk::exists(&path)?, path })
    }

    pub fn write(&self) -> Result<()> {
        fs::create_dir_all(disk::parent(&self.path))
            .and_then(|()| fs::write(&self.path, ""))
            .with_path(&self.path)
    }

    pub fn remove(&self) -> Result<()> {
        disk::remove_file(&self.path)
    }
}
