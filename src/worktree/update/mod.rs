//! Moves a checkout from one tree to another without overwriting anyone's work.
//!
//! [`CheckoutUpdate::plan`] decides what to do with each changed path, and fails if local work is in the way.
//! Only then does [`CheckoutUpdate::run`] change the index and the files.

mod marker;
mod on_disk;
mod plan;

use self::marker::UpdateMarker;
use crate::{
    Result,
    git::{Checkout, Index, StatData},
    model::{
        ids::ObjectId,
        path::RepoPath,
        tree::{Change, is_submodule},
    },
    os::disk,
    scan::walk::stat_at,
};

/// The index stage of an entry that is not in conflict.
const MERGED_STAGE: usize = 0;

/// What to do when a checkout has a version of a file that is in neither the old tree nor the new one.
#[derive(Clone, Copy, PartialEq)]
pub enum OnLocalEdit {
    /// Fail, and name the path as a conflict.
    Refuse,
    /// Update only the index, so that the file becomes an edit on top of the new version.
    Leave,
    /// Replace the version if it is in the index, but refuse if it is on disk.
    Unstage,
    /// Discard the version, on disk too.
    Overwrite,
}

/// A planned move between two trees, which has been checked not to destroy local work.
pub struct CheckoutUpdate {
    checkout: Checkout,
    marker: UpdateMarker,
    /// The tree that git is told to move from. It differs from `to` only in the paths of `to_write`, where it
    /// has the old versions, so git touches nothing else.
    from: ObjectId,
    to: ObjectId,
    /// The files that git must write or delete.
    to_write: Vec<Change>,
    /// The files in `to_write` that we delete first, because git would refuse to overwrite them.
    to_remove_first: Vec<RepoPath>,
    /// The files that already have their new content on disk, and only need staging.
    to_stage: Vec<RepoPath>,
    /// The paths whose index entry changes while the file on disk stays as it is.
    index_only: Vec<Change>,
}

impl CheckoutUpdate {
    /// Updates the index and the files. If this is interrupted, plan again: the new plan recognises the files
    /// that were already written.
    pub fn run(&self, index: &Index) -> Result<()> {
        for path in &self.to_remove_first {
            disk::remove_file(&self.checkout.dir.join(path))?;
        }
        let new_entries: Vec<_> =
            self.index_only.iter().map(|change| (change.path.clone(), MERGED_STAGE, change.new)).collect();
        index.set_entries(&new_entries, self.to)?;
        index.stage(&self.to_stage)?;

        let stats_before = self.stat_files_to_write();
        self.marker.create()?;
        let result = self.write_files(index);
        // After a failure, the marker stays if this attempt or an earlier one may have half written a file.
        if result.is_ok() || (!self.marker.was_interrupted && self.stat_files_to_write() == stats_before) {
            self.marker.remove()?;
        }
        result
    }

    /// The submodules that this update changes or removes. [`run`](Self::run) does not touch their files.
    pub fn submodules(&self) -> impl Iterator<Item = &RepoPath> {
        self.to_write.iter().filter(|change| is_submodule(change.old)).map(|change| &change.path)
    }

    /// Restores the old versions of the files that [`run`](Self::run) wrote.
    pub fn undo(&self, index: &Index) -> Result<()> {
        index.switch(self.to, self.from)
    }

    /// Each item is `None` if the path cannot be examined, and `Some(None)` if nothing is there.
    fn stat_files_to_write(&self) -> Vec<Option<Option<StatData>>> {
        self.to_write.iter().map(|change| stat_at(&self.checkout.dir, &change.path).ok()).collect()
    }

    fn write_files(&self, index: &Index) -> Result<()> {
        if self.to_write.is_empty() {
            return Ok(());
        }
        let Err(error) = index.switch(self.from, self.to) else { return Ok(()) };
        if index.was_interrupted()? {
            return Err(error);
        }
        // Git refuses to overwrite a file whose stat data is out of date, even if the file was only touched.
        // So refresh the index and try again. The entries keep their old versions, which means that git still
        // refuses a file that was edited after the plan was made.
        let old_entries: Vec<_> = self
            .to_write
            .iter()
            .filter(|change| change.old.is_some())
            .map(|change| (change.path.clone(), MERGED_STAGE, change.old))
            .collect();
        index.set_entries(&old_entries, self.to)?;
        index.refresh()?;
        index.switch(self.from, self.to)
    }
}
