//! Removes all that is stored of a run.

use super::{SEALS, Store};
use crate::{
    Code, Error, Result,
    git::RefEdit,
    model::ids::{ObjectId, RunId},
    os::disk::{self, SyncBatch},
};

impl Store<'_> {
    /// Removes a run, unless it has changed since its `seal` was read. With no `seal`, it removes what an
    /// interrupted removal has left.
    pub fn remove(&self, id: &RunId, seal: Option<ObjectId>) -> Result<()> {
        let lock = self.local().lock_run(id)?;
        let aside = self.run_dir(id).with_added_extension("removed");
        disk::remove_tree(&aside)?;
        if seal.is_some() {
            if self.repo.reference(&format!("{SEALS}{id}"))? != seal {
                return Err(Error::new(
                    Code::Conflict,
                    format!("another command changed run {id} meanwhile"),
                    "Repeat the command.",
                ));
            }
            let refs = self.own_refs()?.into_iter().filter(|(run, ..)| run == id);
            let edits: Vec<_> = refs.map(|(_, name, commit)| RefEdit::Delete(name, commit)).collect();
            // While the seal stands, a directory that is gone is restored. So the directory goes first.
            if disk::exists(&self.run_dir(id))? {
                disk::rename(&self.run_dir(id), &aside)?;
            }
            let mut batch = SyncBatch::default();
            batch.add(self.root());
            self.repo.update_refs(&edits, "work-package: remove", batch, &lock)?;
            disk::remove_tree(&aside)?;
        }
        disk::remove_file(&self.pending(id))?;
        disk::remove_file(&self.included_values(id))?;
        disk::remove_tree(&self.lfs_copies(id))?;
        disk::remove_tree(&self.local().kept_dir(id))
    }
}
