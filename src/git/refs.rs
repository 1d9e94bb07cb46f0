//! Reads refs, and moves them durably.

use std::{
    fs,
    io::ErrorKind,
    path::Path,
    time::{Duration, Instant},
};

use bstr::ByteSlice;

use super::{Repo, found, id};
use crate::{
    Result,
    disk::{self, Batch, Lock},
    error::At,
    model::ids::{Branch, Digest, ObjectId},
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
    /// Whether all refs are kept in one table, and not in a file each.
    pub fn has_reftable(&self) -> bool {
        self.common_dir.join("reftable").is_dir()
    }

    /// What a ref points at.
    pub fn reference(&self, name: &str) -> Result<Option<ObjectId>> {
        Ok(found(self.raw.refname_to_id(name))?.map(id))
    }

    /// The tip of a branch.
    pub fn tip(&self, branch: &Branch) -> Result<Option<ObjectId>> {
        self.reference(&branch.to_ref())
    }

    /// A branch whose name is a folder of this one's. Git cannot have both.
    pub fn branch_above(&self, branch: &Branch) -> Result<Option<String>> {
        let name = branch.as_str();
        for above in name.match_indices('/').map(|(at, _)| &name[..at]) {
            if self.reference(&format!("refs/heads/{above}"))?.is_some() {
                return Ok(Some(above.to_owned()));
            }
        }
        Ok(None)
    }

    /// A branch that has this one's name as a folder.
    pub fn branch_below(&self, branch: &Branch) -> Result<Option<String>> {
        Ok(self
            .references(&format!("refs/heads/{branch}/"))?
            .first()
            .map(|(rest, _)| format!("{branch}/{rest}")))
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

    /// Syncs `batch` and every object written so far, then has git make all of `edits` or none.
    pub fn update_refs(&self, edits: &[RefEdit], why: &str, batch: Batch, lock: &Lock) -> Result<()> {
        self.sync_objects(batch)?;
        let mut written = Batch::default();
        for edit in edits {
            let path = self.common_dir.join(edit.name());
            if edit.name().starts_with(OWN) {
                clear_own_lock(&path)?;
            }
            written.add_with_ancestors(path);
        }
        written.add(self.common_dir.join("reftable/tables.list"));
        let git = self
            .git(&["update-ref", "-m", why, "--stdin"])
            .config(&["core.fsync=reference", "core.packedRefsTimeout=10000"]);
        git.input(edits.iter().map(RefEdit::line).collect::<String>()).holding(lock).run()?;
        written.sync()
    }

    /// Syncs `batch` and every object written so far, then points each of our own refs, in order.
    /// `lock` is the one that guards them. The moves are durable once the batch given back is synced.
    ///
    /// Where refs are files, this takes git's lock file and renames it, as git would. That spares
    /// every change a process and two waits for the disk.
    pub fn set_own_refs(
        &self,
        targets: &[(String, ObjectId)],
        mut batch: Batch,
        lock: &Lock,
    ) -> Result<Batch> {
        let mut moved = Batch::default();
        if self.has_reftable() {
            let edits: Vec<_> =
                targets.iter().map(|(name, target)| RefEdit::Set(name.clone(), *target)).collect();
            return self.update_refs(&edits, "work-package", batch, lock).map(|()| moved);
        }
        let drafts = self.local_dir().join("drafts");
        let draft = |name: &str| drafts.join(Digest::of(name).as_str());
        batch.make_directory(&drafts)?;
        for (name, target) in targets {
            disk::replace(&draft(name), format!("{target}\n").as_bytes(), 0o666)?;
            batch.add_content(draft(name));
        }
        self.sync_objects(batch)?;
        for (name, _) in targets {
            let path = self.common_dir.join(name);
            let (locked, started) = (path.with_added_extension("lock"), Instant::now());
            moved.add_with_ancestors(path.clone());
            clear_own_lock(&path)?;
            // `git pack-refs` locks a ref for a moment, and removes the directories that it empties.
            while let Err(error) =
                fs::create_dir_all(disk::parent(&path)).and_then(|()| fs::File::create_new(&locked))
            {
                if !matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound)
                    || started.elapsed() > 2 * STALE
                {
                    return Err(error).at(&locked);
                }
                std::thread::sleep(Duration::from_millis(2));
                clear_own_lock(&path)?;
            }
            fs::rename(draft(name), &locked).at(&locked)?;
            disk::rename(&locked, &path).inspect_err(|_| drop(fs::remove_file(&locked)))?;
        }
        Ok(moved)
    }
}

const OWN: &str = "refs/work-package";
const STALE: Duration = Duration::from_secs(1);

/// Removes a lock file of git's from one of our own refs. Only the holder of our lock writes them,
/// so one with content is from a crash. An empty one may be that of a `git pack-refs` under way.
fn clear_own_lock(reference: &Path) -> Result<()> {
    let path = reference.with_added_extension("lock");
    let is_old = |found: &fs::Metadata| {
        found.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age >= STALE))
    };
    if path.metadata().is_ok_and(|found| found.len() > 0 || is_old(&found)) {
        disk::remove_file(&path)
    } else {
        Ok(())
    }
}
