//! Syncs many writes together, which is far quicker than syncing each as it is made.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::{Path, PathBuf},
    time::Instant,
};

use walkdir::WalkDir;

use super::{copy, parent, replace};
use crate::{
    Result,
    error::IoContext,
    os::{failpoint, platform, process::join_thread},
};

/// With more paths than this, syncing the whole file system is quicker than syncing each path.
const MAX_SEPARATE_SYNCS: usize = 400;

/// How many syncs run at once. A sync waits for the disk and uses little CPU, so this may well
/// exceed the number of cores.
const SYNC_THREADS: usize = 6;

/// Files and directories that have changed, and that [`SyncBatch::sync`] will make durable.
///
/// A file's content and its name are synced separately: the name is part of the parent directory.
/// A path that no longer exists by the time of the sync is skipped.
#[derive(Default)]
pub struct SyncBatch {
    files: BTreeSet<PathBuf>,
    directories: BTreeSet<PathBuf>,
}

impl SyncBatch {
    /// Replaces a file atomically, and adds it to the batch. The caller must hold the lock that
    /// guards the file.
    pub fn write(&mut self, path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
        self.make_directory(parent(path))?;
        replace(path, bytes, mode)?;
        self.add(path.to_owned());
        Ok(())
    }

    /// Creates a directory and its missing parents, and adds their names to the batch.
    pub fn make_directory(&mut self, directory: &Path) -> Result<()> {
        if !self.directories.contains(directory) {
            self.add_names_of_missing(directory.ancestors());
            fs::create_dir_all(directory).with_path(directory)?;
        }
        Ok(())
    }

    /// Copies the directories, files and symbolic links at or below `from`, and adds the copies to
    /// the batch.
    pub fn copy_tree(&mut self, from: &Path, to: &Path) -> Result<()> {
        for entry in WalkDir::new(from).follow_root_links(false) {
            let entry = entry.with_path(from)?;
            let target = match entry.path().strip_prefix(from) {
                Ok(relative) if !relative.as_os_str().is_empty() => to.join(relative),
                _ => to.to_owned(),
            };
            let file_type = entry.file_type();
            self.make_directory(if file_type.is_dir() { &target } else { parent(&target) })?;
            if file_type.is_file() {
                copy(entry.path(), &target)?;
                self.add(target);
            } else if file_type.is_symlink() {
                copy(entry.path(), &target)?;
                // Only the name is synced. Opening the link to sync it would open its target instead.
                self.add_directory(parent(&target).to_owned());
            }
        }
        Ok(())
    }

    /// Adds the content and the name of a file that other code wrote.
    pub fn add(&mut self, path: PathBuf) {
        self.directories.insert(parent(&path).to_owned());
        self.files.insert(path);
    }

    /// Adds a file that is about to be written, and each parent directory that will be created for it.
    pub fn add_with_ancestors(&mut self, path: PathBuf) {
        self.add_names_of_missing(path.ancestors().skip(1));
        self.add(path);
    }

    /// Adds the content of a file but not its name. This suits a temporary file that will be renamed.
    pub fn add_content(&mut self, path: PathBuf) {
        self.files.insert(path);
    }

    /// Adds the names in a directory, but not the content of its files.
    pub fn add_directory(&mut self, path: PathBuf) {
        self.directories.insert(path);
    }

    /// Adds the name of each directory in `ancestors` (innermost first) that does not exist yet.
    fn add_names_of_missing<'p>(&mut self, ancestors: impl Iterator<Item = &'p Path>) {
        for missing in ancestors.take_while(|directory| !directory.is_dir()) {
            self.directories.insert(parent(missing).to_owned());
        }
    }

    /// The files in the batch, followed by its directories.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().chain(&self.directories)
    }

    /// Moves everything in `other` into this batch.
    pub fn absorb(&mut self, other: Self) {
        self.files.extend(other.files);
        self.directories.extend(other.directories);
    }

    /// Blocks until everything in the batch is on the disk.
    pub fn sync(self) -> Result<()> {
        failpoint::step("sync")?;
        let started = Instant::now();
        let synced = if self.files.len() + self.directories.len() > MAX_SEPARATE_SYNCS {
            self.sync_file_systems()
        } else {
            self.sync_each_path()
        };
        tracing::debug!(
            target: "work_package::disk",
            files = self.files.len(),
            directories = self.directories.len(),
            ms = started.elapsed().as_millis(),
            ok = synced.is_ok(),
            "synced a batch"
        );
        synced
    }

    /// Syncs, once, each file system on which the batch has a directory.
    fn sync_file_systems(&self) -> Result<()> {
        let mut synced_devices = BTreeSet::new();
        for path in &self.directories {
            let Some(directory) = File::open(path).if_exists(path)? else { continue };
            let device = rustix::fs::fstat(&directory).with_path(path)?.st_dev;
            if synced_devices.insert(device) {
                platform::sync_file_system(&directory).with_path(path)?;
            }
        }
        Ok(())
    }

    fn sync_each_path(&self) -> Result<()> {
        self.start_writeback()?;
        let paths: Vec<_> = self.paths().collect();
        let paths_per_thread = paths.len().div_ceil(SYNC_THREADS).max(2);
        std::thread::scope(|scope| {
            let mut chunks = paths.chunks(paths_per_thread);
            // This thread takes the first chunk, so a small batch starts no other.
            let first_chunk = chunks.next().unwrap_or_default();
            let threads: Vec<_> = chunks.map(|chunk| scope.spawn(move || sync_in_turn(chunk))).collect();
            let mut result = sync_in_turn(first_chunk);
            for thread in threads {
                result = result.and(join_thread(thread));
            }
            result
        })
    }

    /// Has the kernel start on every file before we wait for any of them.
    fn start_writeback(&self) -> Result<()> {
        let mut opened = Vec::new();
        for path in &self.files {
            if let Some(file) = File::open(path).if_exists(path)? {
                opened.push(file);
            }
        }
        for file in &opened {
            platform::start_writeback(file);
        }
        Ok(())
    }
}

fn sync_in_turn(paths: &[&PathBuf]) -> Result<()> {
    for path in paths {
        if let Some(file) = File::open(path).if_exists(path)? {
            file.sync_all().with_path(path)?;
        }
    }
    Ok(())
}
