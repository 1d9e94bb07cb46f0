//! Stores new objects, and makes them durable before a ref points at them.

use std::{
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::Arc,
};

use flate2::{Compression, write::ZlibEncoder};
use git2::ObjectType;
use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use tempfile::{NamedTempFile, TempPath};

use super::{Repo, batch::Unwritten, objects::loose_path, pack::Pack};
use crate::{
    Result,
    error::IoContext,
    model::ids::ObjectId,
    os::disk::{self, SyncBatch},
};

/// A batch with at least this many objects becomes a pack. A round has some forty, and syncing forty
/// files and as many directories takes longer than the scan.
const WORTH_A_PACK: usize = 20;
/// Loose objects are compressed on all cores if they have this many bytes together.
const BYTES_WORTH_THREADS: usize = 128 << 10;

/// What this handle has written since it last moved a ref.
#[derive(Default)]
pub(super) struct Unreferenced {
    /// The files that must reach the disk before the next ref moves.
    unsynced: SyncBatch,
    pub loose_objects: Vec<ObjectId>,
    /// The names of new packs.
    pub packs: Vec<String>,
    /// A repack drops packed objects that no ref reaches, unless their pack has a `.keep` file.
    /// Dropping these deletes the files.
    keep_files: Vec<TempPath>,
}

impl Repo {
    /// Makes the next move of a ref sync these files first.
    pub fn sync_later(&self, files: SyncBatch) {
        self.unreferenced.borrow_mut().unsynced.absorb(files);
    }

    /// Notes a loose object that we or git have just written.
    pub(super) fn note_loose_object(&self, object: ObjectId) {
        let directory = self.objects_dir();
        let mut unreferenced = self.unreferenced.borrow_mut();
        unreferenced.unsynced.add(loose_path(&directory, object));
        unreferenced.unsynced.add_directory(directory);
        unreferenced.loose_objects.push(object);
    }

    pub(super) fn write_loose(&self, objects: &Unwritten) -> Result<()> {
        let directory = self.objects_dir();
        let objects: Vec<_> = objects.iter().collect();
        let write = |(id, (kind, content)): &(&ObjectId, &(ObjectType, Arc<Vec<u8>>))| {
            write_loose_object(&directory, **id, *kind, content)
        };
        if objects.iter().map(|(_, (_, content))| content.len()).sum::<usize>() >= BYTES_WORTH_THREADS {
            objects.par_iter().with_max_len(1).try_for_each(write)?;
        } else {
            objects.iter().try_for_each(write)?;
        }
        objects.iter().for_each(|(id, _)| self.note_loose_object(**id));
        Ok(())
    }

    /// Stores `objects`, and syncs them together with `files` and everything written earlier.
    pub(super) fn store_durably(&self, objects: &Unwritten, mut files: SyncBatch) -> Result<()> {
        let as_pack = objects.len() >= WORTH_A_PACK;
        if !as_pack {
            self.write_loose(objects)?;
        }
        files.absorb(std::mem::take(&mut self.unreferenced.borrow_mut().unsynced));
        if as_pack { self.write_pack(objects, files) } else { self.share_and_sync(files) }
    }

    /// Syncs `files`, after giving those that are objects the permissions of a shared repository.
    fn share_and_sync(&self, files: SyncBatch) -> Result<()> {
        if let Some(sharing) = self.sharing()? {
            let directory = self.objects_dir();
            for path in files.paths().filter(|path| path.starts_with(&directory)) {
                sharing.apply(path)?;
            }
        }
        files.sync()
    }

    /// Git never again trusts a pack that it has seen cut short. So the pack is written under a
    /// temporary name, synced together with `files`, and only then renamed.
    fn write_pack(&self, objects: &Unwritten, mut files: SyncBatch) -> Result<()> {
        let directory = self.objects_dir().join("pack");
        let pack = Pack::of(objects).with_path(&directory)?;
        files.make_directory(&directory)?;
        let mut temporary_files = Vec::new();
        for (extension, content) in [("pack", &pack.data), ("idx", &pack.index)] {
            let mut file = temporary_object_file("tmp_pack_", &directory).with_path(&directory)?;
            file.write_all(content).with_path(&directory)?;
            files.add_content(file.path().to_owned());
            temporary_files.push((extension, file));
        }
        self.share_and_sync(files)?;

        let mut unreferenced = self.unreferenced.borrow_mut();
        let keep = directory.join(format!("pack-{}.keep", pack.name));
        if !disk::exists(&keep)? {
            fs::write(&keep, "work-package\n").with_path(&keep)?;
            unreferenced.keep_files.push(TempPath::try_from_path(&keep).with_path(&keep)?);
        }
        for (extension, file) in temporary_files {
            file.persist(directory.join(format!("pack-{}.{extension}", pack.name))).with_path(&directory)?;
        }
        unreferenced.packs.push(pack.name);
        let mut names = SyncBatch::default();
        names.add_directory(directory);
        names.sync()
    }
}

/// Libgit2 would write nothing if a pack has the object, although a repack may be about to drop that
/// pack. So we write the file ourselves.
fn write_loose_object(directory: &Path, id: ObjectId, kind: ObjectType, content: &[u8]) -> Result<()> {
    let path = loose_path(directory, id);
    // A power cut can empty a file that has just been replaced. So an object that exists is only
    // touched, which keeps `git prune` away from it.
    let now = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
    let times = Timestamps { last_access: now, last_modification: now };
    if rustix::fs::utimensat(CWD, &path, &times, AtFlags::empty()).is_ok() {
        return Ok(());
    }
    let file = temporary_object_file("tmp_obj_", directory).with_path(directory)?;
    let mut deflater = ZlibEncoder::new(file, Compression::fast());
    write!(deflater, "{} {}\0", kind.str(), content.len()).with_path(&path)?;
    deflater.write_all(content).with_path(&path)?;
    let file = deflater.finish().with_path(&path)?;

    fs::create_dir_all(disk::parent(&path)).with_path(&path)?;
    if let Err(failed) = file.persist(&path) {
        // `git gc` removes empty directories, and may just have removed this one.
        fs::create_dir_all(disk::parent(&path)).with_path(&path)?;
        failed.file.persist(&path).with_path(&path)?;
    }
    Ok(())
}

/// A read-only file with one of git's own prefixes, so that `git gc` removes it if we are killed.
fn temporary_object_file(prefix: &str, directory: &Path) -> std::io::Result<NamedTempFile> {
    let permissions = Permissions::from_mode(0o444);
    tempfile::Builder::new().prefix(prefix).permissions(permissions).tempfile_in(directory)
}
