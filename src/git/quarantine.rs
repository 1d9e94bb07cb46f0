//! Holds new blobs outside the repository until they have passed the guard, so that a refused
//! secret is never among its objects.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use flate2::read::ZlibDecoder;
use git2::{ObjectType, Odb};
use tempfile::TempDir;

use super::{
    ObjectBatch, ObjectReader, Repo, failure,
    objects::{despite_repack, loose_path},
    oid,
};
use crate::{
    Result,
    error::IoContext,
    model::{ids::ObjectId, tree::TreeEntry},
    os::disk,
};

type Blobs = HashMap<ObjectId, Arc<Vec<u8>>>;

/// Blobs in memory, and in a directory for those that git writes.
#[derive(Default)]
pub struct Quarantine {
    memory: Mutex<Blobs>,
    reserved: AtomicUsize,
    directory: OnceLock<TempDir>,
}

impl Quarantine {
    const MOST_IN_MEMORY: usize = 32 << 20;

    /// Whether the memory has room for `bytes` more, which are then counted.
    pub(super) fn reserve(&self, bytes: usize) -> bool {
        self.reserved.fetch_add(bytes, Ordering::Relaxed) + bytes <= Self::MOST_IN_MEMORY
    }

    fn memory(&self) -> std::sync::MutexGuard<'_, Blobs> {
        self.memory.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub(super) fn hold(&self, blob: ObjectId, bytes: Vec<u8>) {
        self.memory().insert(blob, Arc::new(bytes));
    }

    /// The object directory for git to write to. `git gc` removes one that a killed process leaves.
    pub(super) fn directory(&self, repo: &Repo) -> Result<PathBuf> {
        if let Some(made) = self.directory.get() {
            return Ok(made.path().to_owned());
        }
        let objects = repo.common_dir.join("objects");
        let directory = TempDir::with_prefix_in("tmp_objdir-", &objects).with_path(&objects)?;
        let info = directory.path().join("info");
        fs::create_dir(&info).and_then(|()| fs::write(info.join("alternates"), "..\n")).with_path(&info)?;
        Ok(self.directory.get_or_init(|| directory).path().to_owned())
    }

    /// Releases the blobs of `entries`. Those in memory join `batch`, and those that git wrote are moved into the repository.
    pub fn admit(&self, batch: &mut ObjectBatch, entries: impl IntoIterator<Item = TreeEntry>) -> Result<()> {
        for blob in entries.into_iter().filter(|entry| entry.mode.is_blob()).map(|entry| entry.id) {
            if let Some(content) = self.memory().get(&blob) {
                batch.unwritten.insert(blob, (ObjectType::Blob, content.clone()));
                continue;
            }
            let written = self.directory.get().map(|directory| loose_path(directory.path(), blob));
            if let Some(written) = written.filter(|path| path.exists()) {
                disk::rename(&written, &loose_path(&batch.repo.objects_dir(), blob))?;
            }
            batch.repo.note_loose_object(blob);
        }
        Ok(())
    }
}

/// Reads blobs, from any thread.
pub struct BlobSource<'r> {
    memory: Blobs,
    store: Odb<'r>,
    /// The object directories in which a blob may be loose.
    directories: Vec<PathBuf>,
}

impl BlobSource<'_> {
    /// Past this size, it matters how many copies of a blob are in memory.
    const LARGE: u64 = 4 << 20;

    /// Whether a blob is so large that several threads should not hold one each.
    pub fn is_large(&self, blob: ObjectId) -> Result<bool> {
        let header = || despite_repack(&self.store, || self.store.read_header(oid(blob)));
        Ok(!self.memory.contains_key(&blob) && header()?.0 as u64 > Self::LARGE)
    }

    /// Passes a blob's content to `read`.
    pub fn with_blob<T>(&self, blob: ObjectId, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        if let Some(bytes) = self.memory.get(&blob) {
            return Ok(read(bytes));
        }
        let is_large = |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() > Self::LARGE);
        if let Some(path) = self.directories.iter().map(|dir| loose_path(dir, blob)).find(is_large) {
            // A repack may have removed the file just now.
            if let Some(bytes) = inflate_loose(&path).if_exists(&path)? {
                return Ok(read(&bytes));
            }
        }
        Ok(read(despite_repack(&self.store, || self.store.read(oid(blob)))?.data()))
    }
}

/// The content of a loose object. Libgit2 would hold the compressed file in memory beside it.
fn inflate_loose(path: &Path) -> io::Result<Vec<u8>> {
    let mut object = BufReader::new(ZlibDecoder::new(File::open(path)?));
    // The header is the type, a space, the size in decimal and a NUL.
    let mut header = Vec::new();
    object.read_until(0, &mut header)?;
    let size = String::from_utf8_lossy(&header).trim_matches(|c: char| !c.is_ascii_digit()).parse::<usize>();
    let mut content = Vec::new();
    content.try_reserve_exact(size.map_err(io::Error::other)?)?;
    object.read_to_end(&mut content)?;
    Ok(content)
}

impl<'a> ObjectReader<'a> {
    /// The blobs of the repository, and of `quarantine`.
    pub fn blob_source(&self, quarantine: Option<&Quarantine>) -> Result<BlobSource<'a>> {
        let mut memory = quarantine.map(|quarantine| quarantine.memory().clone()).unwrap_or_default();
        memory.extend(self.unwritten.iter().map(|(object, (_, bytes))| (*object, bytes.clone())));
        let mut directories = vec![self.repo.objects_dir()];
        let store = match quarantine.and_then(|quarantine| quarantine.directory.get()) {
            None => self.repo.raw.odb()?,
            Some(quarantined) => {
                directories.insert(0, quarantined.path().to_owned());
                let store = Odb::new_ext(self.repo.raw.object_format())?;
                for path in &directories {
                    store.add_disk_alternate(
                        path.to_str().ok_or_else(|| failure("the git directory's path is not UTF-8"))?,
                    )?;
                }
                store
            }
        };
        Ok(BlobSource { memory, store, directories })
    }
}
