//! Files that must survive a crash, locks, and whole directory trees.

use std::{
    collections::BTreeSet,
    fs::{self, File, OpenOptions},
    io::{Read, Seek, SeekFrom, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Instant,
};

use rayon::prelude::*;

use super::{failpoint, platform, process::join_thread};
use crate::{
    Result,
    error::IoContext,
    model::{ids::Digest, limits::Limit},
};

/// Writes that are synced together.
#[derive(Default)]
pub struct SyncBatch {
    files: BTreeSet<PathBuf>,
    directories: BTreeSet<PathBuf>,
}

impl SyncBatch {
    /// Replaces a file in one step. The caller holds the lock that guards it.
    pub fn write(&mut self, path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
        self.make_directory(parent(path))?;
        replace(path, bytes, mode)?;
        self.add(path.to_owned());
        Ok(())
    }

    /// Makes a directory and those above it.
    pub fn make_directory(&mut self, directory: &Path) -> Result<()> {
        if !self.directories.contains(directory) {
            let missing = directory.ancestors().take_while(|above| !above.is_dir());
            self.directories.extend(missing.map(|made| parent(made).to_owned()));
            fs::create_dir_all(directory).with_path(directory)?;
        }
        Ok(())
    }

    /// Copies the directories, files and links at or below `from`.
    pub fn copy_tree(&mut self, from: &Path, to: &Path) -> Result<()> {
        for entry in walkdir::WalkDir::new(from).follow_root_links(false) {
            let entry = entry.with_path(from)?;
            let rest = entry.path().strip_prefix(from).ok().filter(|rest| !rest.as_os_str().is_empty());
            let (target, kind) = (rest.map_or(to.to_owned(), |rest| to.join(rest)), entry.file_type());
            self.make_directory(if kind.is_dir() { &target } else { parent(&target) })?;
            if kind.is_file() || kind.is_symlink() {
                copy(entry.path(), &target)?;
                // Syncing a link would open what it points at.
                self.add_directory(parent(&target).to_owned());
                self.files.extend(kind.is_file().then_some(target));
            }
        }
        Ok(())
    }

    /// Takes on a file that something else wrote, if it is there.
    pub fn add(&mut self, path: PathBuf) {
        self.directories.insert(parent(&path).to_owned());
        self.files.insert(path);
    }

    /// Takes on a file that is about to be written, with each directory that will be made for it.
    pub fn add_with_ancestors(&mut self, path: PathBuf) {
        let missing = path.ancestors().skip(1).take_while(|above| !above.is_dir());
        self.directories.extend(missing.map(|made| parent(made).to_owned()));
        self.add(path);
    }

    /// Takes on the content of a file whose name is only for now.
    pub fn add_content(&mut self, path: PathBuf) {
        self.files.insert(path);
    }

    /// Takes on the names in a directory.
    pub fn add_directory(&mut self, path: PathBuf) {
        self.directories.insert(path);
    }

    /// The files and directories that it has.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().chain(&self.directories)
    }

    /// Takes on all that `other` has.
    pub fn absorb(&mut self, other: Self) {
        self.files.extend(other.files);
        self.directories.extend(other.directories);
    }

    /// Returns once all of it is on the disk.
    pub fn sync(self) -> Result<()> {
        let started = Instant::now();
        let synced = self.sync_paths();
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

    fn sync_paths(&self) -> Result<()> {
        // Past this many, one sync of the file system is quicker than one for each file.
        const MANY: usize = 400;
        const AT_ONCE: usize = 6;
        failpoint::step("sync")?;
        let open = |path: &PathBuf| File::open(path).if_exists(path).transpose();
        if self.files.len() + self.directories.len() > MANY {
            let mut devices = BTreeSet::new();
            for (path, directory) in self.directories.iter().filter_map(|path| Some((path, open(path)?))) {
                let directory = directory?;
                if devices.insert(rustix::fs::fstat(&directory).with_path(path)?.st_dev) {
                    platform::sync_file_system(&directory).with_path(path)?;
                }
            }
            return Ok(());
        }
        let files = self.files.iter().filter_map(open).collect::<Result<Vec<_>>>()?;
        files.iter().for_each(platform::start_writeback);
        drop(files);
        // A sync waits for the disk and not for a core, so it pays to have more of them going than cores.
        let all: Vec<_> = self.files.iter().chain(&self.directories).collect();
        let sync = |paths: &[&PathBuf]| {
            paths.iter().try_for_each(|path| {
                open(path).transpose()?.map_or(Ok(()), |file| file.sync_all().with_path(path))
            })
        };
        std::thread::scope(|threads| {
            let mut shares = all.chunks(all.len().div_ceil(AT_ONCE).max(2));
            let own = shares.next().unwrap_or_default();
            let others: Vec<_> = shares.map(|share| threads.spawn(move || sync(share))).collect();
            others.into_iter().fold(sync(own), |all, other| all.and(join_thread(other)))
        })
    }
}

/// The end of a log: as much of it as a package keeps.
pub fn log_tail(log: &mut File) -> std::io::Result<Vec<u8>> {
    const LONGEST: u64 = 32 << 20;
    let (skipped, mut tail) = (log.metadata()?.len().saturating_sub(LONGEST), Vec::new());
    if skipped > 0 {
        writeln!(tail, "[the first {skipped} bytes are left out]")?;
    }
    log.seek(SeekFrom::Start(skipped))?;
    log.take(LONGEST).read_to_end(&mut tail).map(|_| tail)
}

/// Replaces a file in one step, without syncing it. The caller holds the lock that guards it.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    failpoint::step("write")?;
    let draft = path.with_added_extension("new");
    remove_file(&draft)?;
    let mut options = OpenOptions::new();
    let written = options
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(&draft)
        .and_then(|mut file| file.write_all(bytes));
    written
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
        .with_path(path)
}

/// Replaces a file of the user's in one step, with no lock. Its permissions stay.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let directory = parent(path);
    fs::create_dir_all(directory).with_path(directory)?;
    let mut draft = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(directory)
        .with_path(path)?;
    if let Some(old) = fs::symlink_metadata(path).if_exists(path)?.filter(fs::Metadata::is_file) {
        draft.as_file().set_permissions(old.permissions()).with_path(path)?;
    }
    draft.write_all(bytes).and_then(|()| draft.as_file().sync_all()).with_path(path)?;
    draft.persist(path).map(drop).with_path(path)
}

/// `path`, with the home directory in place of a leading `~`.
pub fn expand_home(path: &Path) -> PathBuf {
    path.strip_prefix("~")
        .ok()
        .zip(std::env::home_dir())
        .map_or(path.to_owned(), |(rest, home)| home.join(rest))
}

/// The directory that holds `path`.
pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Reads a file, unless it is past `limit`.
pub fn read_within(path: &Path, limit: Limit) -> Result<Option<Vec<u8>>> {
    File::open(path).if_exists(path)?.map(|file| read_opened(file, path, limit)).transpose()
}

/// Reads the file that was opened at `path`, unless it is past `limit`.
pub fn read_opened(file: File, path: &Path, limit: Limit) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(limit.most + 1).read_to_end(&mut bytes).with_path(path)?;
    limit.check(bytes.len()).map_err(|error| error.about(path.display()))?;
    Ok(bytes)
}

/// Reads a regular file. Anything else, such as a link or a FIFO, counts as missing.
pub fn read_regular(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::symlink_metadata(path).if_exists(path)? {
        Some(found) if found.is_file() => fs::read(path).if_exists(path),
        _ => Ok(None),
    }
}

/// Whether a regular file has this digest, or `None` if there is no such file. A file that is larger
/// than any that could have it is not read.
pub fn has_digest(path: &Path, digest: &Digest, most: u64) -> Result<Option<bool>> {
    let Some(found) = fs::symlink_metadata(path).if_exists(path)?.filter(fs::Metadata::is_file) else {
        return Ok(None);
    };
    if found.len() > most {
        return Ok(Some(false));
    }
    File::open(path).and_then(Digest::of_stream).map(|found| found == *digest).if_exists(path)
}

/// The paths in a directory, sorted. One that is not there is empty.
pub fn list(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory).if_exists(directory)?.into_iter().flatten();
    let mut paths =
        entries.map(|entry| Ok(entry.with_path(directory)?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Whether anything is at `path`, be it a dangling link.
pub fn exists(path: &Path) -> Result<bool> {
    Ok(fs::symlink_metadata(path).if_exists(path)?.is_some())
}

/// Removes a file, if it is there.
pub fn remove_file(path: &Path) -> Result<()> {
    fs::remove_file(path).if_exists(path).map(drop)
}

/// Renames `from`, and makes the directories above `to`.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    failpoint::step("rename")?;
    fs::create_dir_all(parent(to)).with_path(parent(to))?;
    fs::rename(from, to).with_path(from)
}

/// Removes whatever is at `path` on all cores, read-only directories too. It follows no link.
pub fn remove_tree(path: &Path) -> Result<()> {
    fn remove(path: &Path, is_directory: bool) -> Result<()> {
        if !is_directory {
            return remove_file(path);
        }
        let _ = fs::set_permissions(path, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(path).if_exists(path)?.into_iter().flatten();
        let entries =
            entries.map(|entry| entry.and_then(|entry| Ok((entry.path(), entry.file_type()?.is_dir()))));
        let (directories, files): (Vec<_>, Vec<_>) =
            entries.collect::<Result<Vec<_>, _>>().with_path(path)?.into_iter().partition(|entry| entry.1);
        files.iter().try_for_each(|(file, _)| remove_file(file))?;
        directories.par_iter().try_for_each(|(directory, _)| remove(directory, true))?;
        fs::remove_dir(path).if_exists(path).map(drop)
    }
    fs::symlink_metadata(path).if_exists(path)?.map_or(Ok(()), |found| remove(path, found.is_dir()))
}

/// Removes `directory` and those above it, up to and including `top`, while they are empty.
pub fn prune(directory: &Path, top: &Path) {
    for empty in directory.ancestors().take_while(|above| above.starts_with(top)) {
        let _ = fs::remove_dir(empty);
    }
}

/// The files and links at or below `path`. No link is followed.
pub fn files_below(path: &Path) -> impl Iterator<Item = Result<walkdir::DirEntry>> {
    let entries = walkdir::WalkDir::new(path)
        .follow_root_links(false)
        .into_iter()
        .map(move |entry| entry.with_path(path));
    entries.filter(|entry| {
        entry.as_ref().map_or(true, |entry| entry.file_type().is_file() || entry.file_type().is_symlink())
    })
}

/// The bytes in the files at or below `path`.
pub fn size(path: &Path) -> Result<u64> {
    files_below(path).map(|entry| Ok(entry?.metadata().with_path(path)?.len())).sum()
}

/// Copies a file, by reflink where the file system can, or a link as a link. Nothing is overwritten.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(parent(to)).with_path(parent(to))?;
    match fs::read_link(from) {
        Ok(target) => std::os::unix::fs::symlink(target, to).with_path(to),
        Err(_) => reflink_copy::reflink_or_copy(from, to).map(drop).with_path(from),
    }
}
