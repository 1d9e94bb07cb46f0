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
    /// Whether this change was begun before.
    pub was_there: bool,
}

impl Note {
    /// The note for `changes`. The lock that any stopped change left on the index is removed.
    pub fn recover(checkout: &Checkout, changes: &[Change]) -> Result<Self> {
        let (folder, lock) =
            (checkout.git_dir.join("work-package-changing"), checkout.git_dir.join("index.lock"));
        let (notes, path) =
            (disk::list(&folder)?, folder.join(Digest::of_json(tree::paths(changes)).to_string()));
        // A git that is at work has either written its lock or still has it open.
        if !notes.is_empty()
            && lock.metadata().is_ok_and(|found| found.len() == 0)
            && !platform::in_use(&lock)
        {
            disk::remove_file(&lock)?;
        }
        Ok(Self { was_there: notes.contains(&path), path })
    }

    pub fn write(&self) -> Result<()> {
        fs::create_dir_all(disk::parent(&self.path)).and_then(|()| fs::write(&self.path, "")).at(&self.path)
    }

    pub fn remove(&self) -> Result<()> {
        disk::remove_file(&self.path)
    }
}
