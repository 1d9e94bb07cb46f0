//! Keeps new blobs outside the repository until they have passed the guard, so that a refused
//! secret never becomes one of the repository's objects.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use flate2::read::ZlibDecoder;
use git2::{ObjectType, Odb};
use tempfile::TempDir;

use super::{
    ObjectBatch, ObjectReader, Repo, failure,
    objects::{loose_path, retry_after_repack},
    oid,
};
use crate::{
    Result,
    error::IoContext,
    model::{ids::ObjectId, tree::TreeEntry},
    os::disk,
};

type BlobContents = HashMap<ObjectId, Arc<Vec<u8>>>;

/// Blobs that are not yet in the repository. Those that we hash ourselves are held in memory, and those
/// that git writes go to a temporary object directory.
#[derive(Default)]
pub struct Quarantine {
    memory: Mutex<BlobContents>,
    reserved_bytes: AtomicUsize,
    directory: OnceLock<TempDir>,
}

impl Quarantine {
    const MAX_BYTES_IN_MEMORY: usize = 32 << 20;

    /// Asks to hold `bytes` more in memory, and returns whether they fit. They count towards the limit
    /// even if they do not.
    pub(super) fn reserve(&self, bytes: usize) -> bool {
        self.reserved_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes <= Self::MAX_BYTES_IN_MEMORY
    }

    fn memory(&self) -> MutexGuard<'_, BlobContents> {
        self.memory.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// Keeps a blob in memory. Call [`reserve`](Self::reserve) first.
    pub(super) fn hold(&self, blob: ObjectId, bytes: Vec<u8>) {
        self.memory().insert(blob, Arc::new(bytes));
    }

    /// Returns the temporary object directory for git to write to, and creates it on first use. If we are
    /// killed, `git gc` recognises the directory by its name and removes it.
    pub(super) fn directory(&self, repo: &Repo) -> Result<PathBuf> {
        if let Some(existing) = self.directory.get() {
            return Ok(existing.path().to_owned());
        }
        let objects = repo.objects_dir();
        let directory = TempDir::with_prefix_in("tmp_objdir-", &objects).with_path(&objects)?;
        // The repository's object directory is an alternate, so that git can still read the existing objects.
        let info = directory.path().join("info");
        fs::create_dir(&info).with_path(&info)?;
        fs::write(info.join("alternates"), "..\n").with_path(&info)?;
        Ok(self.directory.get_or_init(|| directory).path().to_owned())
    }

    /// Lets the blobs of `entries` out of quarantine. A blob in memory is added to `batch`, and a blob that
    /// git wrote is moved into the repository.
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

/// Reads blobs. Unlike [`Repo`], this can be shared between threads.
pub struct BlobSource<'r> {
    memory: BlobContents,
    store: Odb<'r>,
    /// The object directories in which a blob may be loose.
    directories: Vec<PathBuf>,
}

impl BlobSource<'_> {
    /// Above this size, we avoid holding more copies of a blob in memory than we must.
    const LARGE_BLOB_BYTES: u64 = 4 << 20;

    /// Whether a blob is too large to read in parallel with others. A blob that is already in memory never is.
    pub fn is_large(&self, blob: ObjectId) -> Result<bool> {
        if self.memory.contains_key(&blob) {
            return Ok(false);
        }
        let (size, _kind) = retry_after_repack(&self.store, || self.store.read_header(oid(blob)))?;
        Ok(size as u64 > Self::LARGE_BLOB_BYTES)
    }

    /// Calls `read` with a blob's content.
    pub fn with_blob<T>(&self, blob: ObjectId, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        if let Some(bytes) = self.memory.get(&blob) {
            return Ok(read(bytes));
        }
        let is_large = |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() > Self::LARGE_BLOB_BYTES);
        if let Some(path) = self.directories.iter().map(|dir| loose_path(dir, blob)).find(is_large) {
            // A repack may have removed the file just now.
            if let Some(bytes) = inflate_loose(&path).if_exists(&path)? {
                return Ok(read(&bytes));
            }
        }
        let object = retry_after_repack(&self.store, || self.store.read(oid(blob)))?;
        Ok(read(object.data()))
    }
}

/// Reads the content of a loose object. Libgit2 would keep the whole compressed file in memory as well.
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
    /// Returns a source for the blobs that this reader can see, and for those in `quarantine`.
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
                    let path =
                        path.to_str().ok_or_else(|| failure("the git directory's path is not UTF-8"))?;
                    store.add_disk_alternate(path)?;
                }
                store
            }
        };
        Ok(BlobSource { memory, store, directories })
    }
}
