//! Tells the files that a stopped git left half written from those that someone has edited.

use std::{fs, path::PathBuf};

use crate::{
    Result, disk,
    error::At,
    git::Checkout,
    model::{
        ids::Digest,
        tree::{self, Change},
    },
    platform,
};

/// A file in a checkout's git directory, which is there from when git begins to change a set of paths until it has.
pub struct Note {
    path: PathBuf,
    index_lock: PathBuf,
}

impl Note {
    pub fn of(checkout: &Checkout, changes: &[Change]) -> Self {
        let name = Digest::of_json(tree::paths(changes)).to_string();
        let (notes, index_lock) =
            (checkout.git_dir.join("work-package-changing"), checkout.git_dir.join("index.lock"));
        Self { path: notes.join(name), index_lock }
    }

    /// Says whether this change was begun before. The lock that any stopped change left on the index is removed.
    pub fn recover(&self) -> Result<bool> {
        let notes = disk::list(disk::parent(&self.path))?;
        // A git that is at work has either written its lock or still has it open.
        let is_stale = || {
            self.index_lock.metadata().is_ok_and(|found| found.len() == 0)
                && !platform::in_use(&self.index_lock)
        };
        if !notes.is_empty() && is_stale() {
            disk::remove_file(&self.index_lock)?;
        }
        Ok(notes.contains(&self.path))
    }

    /// Says whether it was not there yet.
    pub fn write(&self) -> Result<bool> {
        let is_new = !disk::exists(&self.path)?;
        fs::create_dir_all(disk::parent(&self.path))
            .and_then(|()| fs::write(&self.path, ""))
            .at(&self.path)?;
        Ok(is_new)
    }

    pub fn remove(&self) -> Result<()> {
        disk::remove_file(&self.path)
    }
}
