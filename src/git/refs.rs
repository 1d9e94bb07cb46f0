//! Reads refs, and moves them durably.

use std::{
    fs,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use bstr::ByteSlice;

use super::{Repo, found, id};
use crate::{
    Code, Error, Result,
    error::IoContext,
    model::ids::{Branch, Digest, ObjectId},
    os::{
        disk::{self, SyncBatch},
        lock::Lock,
    },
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

/// The move of one of our own refs from `old`, which is `None` for a new one.
pub struct RefMove {
    pub name: String,
    pub old: Option<ObjectId>,
    pub new: ObjectId,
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
    pub fn update_refs(&self, edits: &[RefEdit], why: &str, batch: SyncBatch, lock: &Lock) -> Result<()> {
        self.run_update_ref(edits, &["-m", why], batch, lock)
    }

    /// Moves a ref that git would keep no reflog of, and starts one.
    pub fn swap_with_reflog(&self, name: String, old: ObjectId, new: ObjectId, lock: &Lock) -> Result<()> {
        let swap = [RefEdit::Swap { name, old: Some(old), new }];
        self.run_update_ref(&swap, &["--create-reflog", "-m", "work-package"], SyncBatch::default(), lock)
    }

    fn run_update_ref(&self, edits: &[RefEdit], flags: &[&str], batch: SyncBatch, lock: &Lock) -> Result<()> {
        self.sync_objects(batch)?;
        let mut written = SyncBatch::default();
        for edit in edits {
            let path = self.common_dir.join(edit.name());
            self.clear_own_lock(edit.name())?;
            written.add_with_ancestors(path);
        }
        written.add(self.common_dir.join("reftable/tables.list"));
        let git = self
            .git(&[&["update-ref", "--stdin"], flags].concat())
            .config(&["core.fsync=reference", "core.packedRefsTimeout=10000"]);
        git.input(edits.iter().map(RefEdit::line).collect::<String>()).holding(lock).run()?;
        self.keeps.take();
        written.sync()
    }

    /// Syncs `batch` and every object written so far, then moves each of our own refs, in order.
    /// `lock` is the one that guards them. The moves are durable once the batch given back is synced.
    ///
    /// Where refs are plain files, this takes git's lock file and renames it, as git would. That spares
    /// every change a process and two waits for the disk.
    pub fn set_own_refs(&self, moves: &[RefMove], mut batch: SyncBatch, lock: &Lock) -> Result<SyncBatch> {
        let by_git = |batch| {
            let swap = |RefMove { name, old, new }: &RefMove| RefEdit::Swap {
                name: name.clone(),
                old: *old,
                new: *new,
            };
            let edits: Vec<_> = moves.iter().map(swap).collect();
            self.update_refs(&edits, "work-package", batch, lock).map(|()| SyncBatch::default())
        };
        if self.has_reftable() || self.sharing()?.is_some() {
            return by_git(batch);
        }
        for RefMove { name, new, .. } in moves {
            self.clear_own_lock(name)?;
            batch.make_directory(disk::parent(&self.draft(name)))?;
            disk::replace(&self.draft(name), format!("{new}\n").as_bytes(), 0o666)?;
            batch.add_content(self.draft(name));
        }
        self.sync_objects(batch)?;
        let mut moved = SyncBatch::default();
        for RefMove { name, old, .. } in moves {
            let path = self.common_dir.join(name);
            let locked = path.with_added_extension("lock");
            moved.add_with_ancestors(path.clone());
            match link_lock(&self.draft(name), &locked) {
                // The file system has no hard links.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::PermissionDenied) =>
                {
                    return by_git(SyncBatch::default());
                }
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    let hint = "Repeat the command. If no git is running, delete that file first.";
                    return Err(Error::new(
                        Code::Git,
                        format!("another process holds {}", locked.display()),
                        hint,
                    ));
                }
                linked => linked.with_path(&locked)?,
            }
            let swapped = self.reference(name).and_then(|now| match now == *old {
                true => disk::rename(&locked, &path),
                false => Err(Error::new(
                    Code::Conflict,
                    format!("{name} was moved meanwhile"),
                    "Repeat the command.",
                )),
            });
            self.clear_own_lock(name)?;
            disk::remove_file(&self.draft(name))?;
            swapped?;
        }
        self.keeps.take();
        Ok(moved)
    }

    /// Where the next value of one of our refs is written. Its lock file is a hard link to that.
    fn draft(&self, name: &str) -> PathBuf {
        self.local_dir().join("drafts").join(Digest::of(name).as_str())
    }

    /// Removes a ref's lock file if it is our own draft, and so was left by a crash.
    fn clear_own_lock(&self, name: &str) -> Result<()> {
        let identity = |path: &Path| {
            Ok::<_, Error>(path.metadata().if_exists(path)?.map(|found| (found.dev(), found.ino())))
        };
        let (locked, ours) =
            (self.common_dir.join(name).with_added_extension("lock"), identity(&self.draft(name))?);
        if ours.is_some() && identity(&locked)? == ours { disk::remove_file(&locked) } else { Ok(()) }
    }
}

/// Takes a ref's lock. `git pack-refs` holds it for a moment, and removes the directories that it empties.
fn link_lock(draft: &Path, locked: &Path) -> std::io::Result<()> {
    let started = Instant::now();
    loop {
        match fs::create_dir_all(disk::parent(locked)).and_then(|()| fs::hard_link(draft, locked)) {
            Err(error)
                if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound)
                    && started.elapsed() < Duration::from_secs(2) =>
            {
                std::thread::sleep(Duration::from_millis(2))
            }
            done => return done,
        }
    }
}
