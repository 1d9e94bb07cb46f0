//! Reads refs, and moves them durably.

use std::{
    fs::{self, OpenOptions},
    io::{ErrorKind, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use bstr::ByteSlice;

use super::{ObjectBatch, Repo, batch::Unwritten, found, id, objects::own_signature};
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

/// A compare-and-swap of one of our own refs.
pub struct RefMove {
    pub name: String,
    /// `None` if the ref must not exist yet.
    pub old: Option<ObjectId>,
    pub new: ObjectId,
    /// Whether to add the move to the ref's reflog. That keeps `old` from being pruned until the entry
    /// expires, which matters when `new` does not descend from it: a reader may still be using `old`,
    /// and `git fsck` fails if the commit-graph lists a commit that is gone.
    pub reflog: bool,
}

/// The result of [`Repo::move_own_refs`].
#[must_use]
pub enum RefsMoved {
    /// The refs have moved. That is durable once these files are synced.
    Yes(SyncBatch),
    /// Someone else had moved one of them first.
    LostRace,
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

    /// Has git make all of `edits` or none. First it syncs `files` and every object written so far.
    pub fn update_refs(&self, edits: &[RefEdit], why: &str, files: SyncBatch, lock: &Lock) -> Result<()> {
        self.store_durably(&Unwritten::new(), files)?;
        self.run_update_ref(edits, &["-m", why], lock)
    }

    fn run_update_ref(&self, edits: &[RefEdit], flags: &[&str], lock: &Lock) -> Result<()> {
        let mut written = SyncBatch::default();
        for edit in edits {
            self.clear_own_lock(edit.name())?;
            written.add_with_ancestors(self.common_dir.join(edit.name()));
        }
        written.add(self.common_dir.join("reftable/tables.list"));
        self.git(&[&["update-ref", "--stdin"], flags].concat())
            .config(&["core.fsync=reference", "core.packedRefsTimeout=10000"])
            .input(edits.iter().map(RefEdit::line).collect::<String>())
            .finishing_under_lock(lock)
            .run()?;
        self.note_referenced();
        written.sync()
    }

    /// Stores `objects`, syncs them with `files`, and then moves our own refs, in order. `lock` is the
    /// lock that guards those refs on this machine.
    ///
    /// Where refs are plain files, this takes git's lock file and renames it, as git would. That saves
    /// every change a process and two waits for the disk.
    pub fn move_own_refs(
        &self,
        moves: &[RefMove],
        objects: &ObjectBatch,
        mut files: SyncBatch,
        lock: &Lock,
    ) -> Result<RefsMoved> {
        if self.has_reftable() || self.sharing()?.is_some() {
            self.store_durably(&objects.unwritten, files)?;
            return self.move_refs_with_git(moves, lock);
        }
        for RefMove { name, new, .. } in moves {
            self.clear_own_lock(name)?;
            let draft = self.draft(name);
            files.make_directory(disk::parent(&draft))?;
            disk::replace(&draft, format!("{new}\n").as_bytes(), 0o666)?;
            files.add_content(draft);
        }
        self.store_durably(&objects.unwritten, files)?;

        let mut moved = SyncBatch::default();
        for (done, ref_move) in moves.iter().enumerate() {
            moved.add_with_ancestors(self.common_dir.join(&ref_move.name));
            if !self.lock_ref(&ref_move.name)? {
                moved.sync()?;
                return self.move_refs_with_git(&moves[done..], lock);
            }
            let swapped = self.swap_locked_ref(ref_move);
            self.clear_own_lock(&ref_move.name)?;
            disk::remove_file(&self.draft(&ref_move.name))?;
            if !swapped? {
                return Ok(RefsMoved::LostRace);
            }
        }
        self.note_referenced();
        Ok(RefsMoved::Yes(moved))
    }

    fn move_refs_with_git(&self, moves: &[RefMove], lock: &Lock) -> Result<RefsMoved> {
        let mut flags = vec!["-m", "work-package"];
        if moves.iter().any(|ref_move| ref_move.reflog) {
            flags.push("--create-reflog");
        }
        let swap = |RefMove { name, old, new, .. }: &RefMove| RefEdit::Swap {
            name: name.clone(),
            old: *old,
            new: *new,
        };
        let edits: Vec<_> = moves.iter().map(swap).collect();
        let Err(error) = self.run_update_ref(&edits, &flags, lock) else {
            return Ok(RefsMoved::Yes(SyncBatch::default()));
        };
        for RefMove { name, old, new, .. } in moves {
            let now = self.reference(name)?;
            if now != *old && now != Some(*new) {
                return Ok(RefsMoved::LostRace);
            }
        }
        Err(error)
    }

    /// Takes git's lock on a ref, by linking our draft to the lock file. Returns `false` if the file
    /// system has no hard links.
    fn lock_ref(&self, name: &str) -> Result<bool> {
        let lock_file = self.lock_file(name);
        match link_lock(&self.draft(name), &lock_file) {
            Ok(()) => Ok(true),
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::PermissionDenied) => {
                Ok(false)
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Error::new(
                Code::Git,
                format!("another process holds {}", lock_file.display()),
                "Repeat the command. If no git is running, delete that file first.",
            )),
            Err(error) => Err(error).with_path(&lock_file),
        }
    }

    /// Returns `false`, and changes nothing, if the ref is no longer at its old value.
    fn swap_locked_ref(&self, ref_move: &RefMove) -> Result<bool> {
        if self.reference(&ref_move.name)? != ref_move.old {
            return Ok(false);
        }
        if ref_move.reflog {
            self.append_to_reflog(ref_move)?;
        }
        disk::rename(&self.lock_file(&ref_move.name), &self.common_dir.join(&ref_move.name))?;
        Ok(true)
    }

    fn append_to_reflog(&self, RefMove { name, old, new, .. }: &RefMove) -> Result<()> {
        let path = self.common_dir.join("logs").join(name);
        let new = new.to_string();
        let old = old.map_or_else(|| "0".repeat(new.len()), |old| old.to_string());
        let line = format!("{old} {new} {}\twork-package\n", own_signature(jiff::Timestamp::now()));
        fs::create_dir_all(disk::parent(&path)).with_path(&path)?;
        let mut log = OpenOptions::new().append(true).create(true).open(&path).with_path(&path)?;
        log.write_all(line.as_bytes()).with_path(&path)
    }

    /// Empties a ref's reflog.
    pub fn clear_reflog(&self, name: &str) -> Result<()> {
        if self.has_reftable() {
            self.git(&["reflog", "expire", "--expire=all", name]).run()?;
        }
        disk::remove_file(&self.common_dir.join("logs").join(name))
    }

    fn lock_file(&self, name: &str) -> PathBuf {
        self.common_dir.join(name).with_added_extension("lock")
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
        let (locked, ours) = (self.lock_file(name), identity(&self.draft(name))?);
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
