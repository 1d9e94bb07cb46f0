//! Removes everything that is stored about a run.

use super::{Store, changed_meanwhile, seal_ref};
use crate::{
    Result,
    git::RefEdit,
    model::ids::{ObjectId, RunId},
    os::disk::{self, SyncBatch},
};

impl Store<'_> {
    /// Removes a run, unless it has changed since `seal` was read. With no `seal`, this removes what an
    /// interrupted removal has left.
    pub fn remove(&self, id: &RunId, seal: Option<ObjectId>) -> Result<()> {
        let lock = self.local().lock_run(id)?;
        if self.repo.reference(&seal_ref(id))? != seal {
            return Err(changed_meanwhile(id));
        }
        let moved_aside = self.run_dir(id).with_added_extension("removed");
        disk::remove_tree(&moved_aside)?;
        if seal.is_some() {
            // The directory goes first. If we are killed then, the seal restores it, whereas a directory
            // with no seal would count as damage.
            if disk::exists(&self.run_dir(id))? {
                disk::rename(&self.run_dir(id), &moved_aside)?;
            }
            let mut renamed = SyncBatch::default();
            renamed.add(self.root());
            let refs = self.own_refs()?.into_iter().filter(|own| own.run == *id);
            let deletions: Vec<_> = refs.map(|own| RefEdit::Delete(own.name, own.commit)).collect();
            self.repo.update_refs(&deletions, "work-package: remove", renamed, &lock)?;
            disk::remove_tree(&moved_aside)?;
        }
        disk::remove_file(&self.pending_file(id))?;
        disk::remove_file(&self.included_values_path(id))?;
        disk::remove_tree(&self.lfs_copies_dir(id))?;
        self.local().remove_files_of(id)
    }
}
