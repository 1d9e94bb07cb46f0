//! Reads refs, and moves them durably.

use bstr::ByteSlice;

use super::{Repo, found, id, objects::loose_path};
use crate::{
    Result,
    disk::{self, Batch, Lock},
    model::ids::{Branch, ObjectId},
};

/// A change to one ref.
pub enum RefEdit {
    /// Points it at an object, whatever it was.
    Set(String, ObjectId),
    /// Points it at `new`, if it is still `old`. With no `old` it must not exist.
    Swap { name: String, old: Option<ObjectId>, new: ObjectId },
    /// Deletes it, if it still points there.
    Delete(String, ObjectId),
}

impl RefEdit {
    fn name(&self) -> &str {
        let (Self::Set(name, _) | Self::Swap { name, .. } | Self::Delete(name, _)) = self;
        name
    }

    fn line(&self) -> String {
        match self {
            Self::Set(name, new) => format!("update {name} {new}\n"),
            Self::Swap { name, old: Some(old), new } => format!("update {name} {new} {old}\n"),
            Self::Swap { name, old: None, new } => format!("create {name} {new}\n"),
            Self::Delete(name, old) => format!("delete {name} {old}\n"),
        }
    }
}

impl Repo {
    /// What a ref points at.
    pub fn reference(&self, name: &str) -> Result<Option<ObjectId>> {
        Ok(found(self.raw.refname_to_id(name))?.map(id))
    }

    /// The tip of a branch.
    pub fn tip(&self, branch: &Branch) -> Result<Option<ObjectId>> {
        self.reference(&branch.to_ref())
    }

    /// The refs below `prefix`, which ends in a slash, by the rest of their names.
    pub fn references(&self, prefix: &str) -> Result<Vec<(String, ObjectId)>> {
        let mut all = Vec::new();
        for reference in self.raw.references_glob(&format!("{prefix}*"))? {
            let reference = reference?;
            let name = reference.name_bytes().strip_prefix(prefix.as_bytes());
            all.extend(
                name.zip(reference.target())
                    .map(|(name, target)| (name.to_str_lossy().into_owned(), id(target))),
            );
        }
        all.sort();
        Ok(all)
    }

    /// Syncs `batch` and every object written so far, then makes all of `edits` or none.
    pub fn update_refs(&self, edits: &[RefEdit], why: &str, mut batch: Batch, lock: &Lock) -> Result<()> {
        let objects = self.common_dir.join("objects");
        for object in self.unsynced.take() {
            batch.add(loose_path(&objects, object));
        }
        batch.add(objects.join("."));
        batch.sync()?;
        let mut written = Batch::default();
        for edit in edits {
            let path = self.common_dir.join(edit.name());
            // Only a holder of `lock` moves these refs, so a lock file of git's is from a power cut.
            if edit.name().starts_with("refs/work-package") && is_old(&path.with_added_extension("lock")) {
                disk::remove_file(&path.with_added_extension("lock"))?;
            }
            path.ancestors()
                .take_while(|above| *above != self.common_dir)
                .for_each(|above| written.add(above.to_owned()));
        }
        written.add(self.common_dir.join("reftable/tables.list"));
        let git = self
            .git(&["update-ref", "-m", why, "--stdin"])
            .config(&["core.fsync=reference", "core.packedRefsTimeout=10000"]);
        git.input(edits.iter().map(RefEdit::line).collect::<String>()).holding(lock).run()?;
        written.sync()
    }
}

/// Whether a file is there, and was too long ago to be the lock of a `git pack-refs` under way.
fn is_old(path: &std::path::Path) -> bool {
    let age = path.metadata().and_then(|found| found.modified()).map(|time| time.elapsed());
    matches!(age, Ok(Ok(age)) if age.as_secs() >= 1)
}
