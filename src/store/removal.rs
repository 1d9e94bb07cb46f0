//! Removes all that is stored of a run.

use super::{CANDIDATES, ROUNDS, Run, SAVED, SEALS, Store};
use crate::{
    Code, Error, Result,
    disk::{self, Batch},
    git::RefEdit,
    model::ids::RunId,
};

impl Store<'_> {
    /// Removes a run, unless it has changed since `run` was read. With no `run`, it removes what an
    /// interrupted removal has left.
    pub fn remove(&self, id: &RunId, run: Option<&Run>) -> Result<()> {
        let lock = self.local().lock_run(id)?;
        let aside = self.run_dir(id).with_added_extension("removed");
        disk::remove_tree(&aside)?;
        if let Some(run) = run {
            if self.repo.reference(&format!("{SEALS}{id}"))? != Some(run.commit) {
                return Err(Error::new(
                    Code::Conflict,
                    format!("another command changed run {id} meanwhile"),
                    "Repeat the command.",
                ));
            }
            let mut edits = vec![RefEdit::Delete(format!("{SEALS}{id}"), run.commit)];
            for prefix in [ROUNDS, SAVED, CANDIDATES].map(|space| format!("{space}{id}/")) {
                let refs = self.repo.references(&prefix)?.into_iter();
                edits.extend(refs.map(|(name, commit)| RefEdit::Delete(format!("{prefix}{name}"), commit)));
            }
            // While the seal stands, a directory that is gone is restored. So the directory goes first.
            disk::rename(&run.dir, &aside)?;
            let mut batch = Batch::default();
            batch.add(self.root());
            self.repo.update_refs(&edits, "work-package: remove", batch, &lock)?;
            disk::remove_tree(&aside)?;
        }
        disk::remove_file(&self.pending(id))?;
        disk::remove_tree(&self.local().kept_dir(id))
    }
}
