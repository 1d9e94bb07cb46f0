//! Compares the stat data of a workspace's files with the stat cache, on all cores.
//!
//! The walk enters only tracked directories. It reads no file's content and follows no symbolic link.

use std::{
    collections::HashSet,
    os::fd::OwnedFd,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use bstr::ByteSlice;
use rayon::prelude::*;
use rustix::fs::{
    AtFlags, Dir, FileType, OFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, fstat, openat, statat,
    utimensat,
};

use super::stat_cache::{CachedEntry, StatCache, TrustedStat};
use crate::{
    Result,
    error::IoContext,
    git::{SECOND, StatData},
    model::{
        path::RepoPath,
        tree::{Mode, TreeEntry},
    },
    os::platform,
};

/// The places where a workspace may differ from the tree in its stat cache. The lists are not sorted.
#[derive(Default)]
pub struct Walk {
    /// The tracked files that may have changed.
    pub suspects: Vec<Suspect>,
    /// The tracked paths that are gone, or that something of another kind has replaced, such as a
    /// directory in place of a file.
    pub missing: Vec<(RepoPath, TreeEntry)>,
    /// The untracked paths that lie directly in a tracked directory. A FIFO or a socket has no mode.
    pub extras: Vec<(RepoPath, Option<Mode>)>,
    /// The submodules whose directory exists.
    pub submodules: Vec<(RepoPath, TreeEntry)>,
    /// The directories that had to be listed, each with whether it held only tracked names.
    pub listed: Vec<(RepoPath, StatData, bool)>,
}

/// A tracked file that may have changed, because the cache has no matching stat data for it.
pub struct Suspect {
    pub path: RepoPath,
    /// The file's entry in the cached tree.
    pub entry: TreeEntry,
    /// The file's stat data now.
    pub stat: StatData,
    /// Whether the cache has another size for the file. If so, comparing its raw bytes is not worthwhile.
    pub(super) resized: bool,
}

/// Which cached stat data a walk trusts, and whether the walk changes modification times.
#[derive(Clone, Copy, PartialEq)]
pub enum WalkMode {
    /// Trust all cached stat data. A scan does this.
    TrustAll,
    /// Trust only the stat data of files that are exactly as a checkout wrote them.
    TrustPristine,
    /// Like `Pristine`, but first move every mtime in or after this Unix second to just before it.
    Backdate(i64),
    /// Set every file's mtime to now. That changes all stat data, so every file becomes a suspect.
    TouchAll,
}

impl WalkMode {
    /// Whether the `cached` stat data proves that a path with the stat data `current` is unchanged.
    fn proves_unchanged(self, cached: Option<TrustedStat>, current: StatData) -> bool {
        cached.is_some_and(|cached| cached.stat == current && (cached.pristine || self == Self::TrustAll))
    }

    /// The mtime that the walk must give to a file with the stat data `current`, if any.
    fn new_mtime(self, current: StatData) -> Option<Timespec> {
        match self {
            Self::Backdate(second) if current.mtime >= second * SECOND => {
                Some(Timespec { tv_sec: second - 1, tv_nsec: 999_999_999 })
            }
            Self::TouchAll => Some(Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }),
            _ => None,
        }
    }
}

impl Walk {
    /// Walks the checkout at `root`.
    pub fn of(root: &Path, cache: &StatCache, trust: WalkMode) -> Result<Self> {
        let handle = rustix::fs::open(root, OPEN_TO_WALK, NO_PERMISSIONS).with_path(root)?;
        let walker = Walker { root, cache, trust, walk: Mutex::default() };
        walker.visit_directory(&OpenDirectory { handle, path: RepoPath::default() })?;
        Ok(walker.walk.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// The missing files, and the directories above them. An untracked file at one of these paths must
    /// be removed before the missing files can be written.
    pub fn needed_paths(&self) -> HashSet<RepoPath> {
        self.missing.iter().flat_map(|(path, _)| path.ancestors().chain([path.clone()])).collect()
    }

    /// The stat data to cache for the directories that held only tracked names, so that the next walk
    /// need not list them. `clock` and `pristine` are as for [`Seen::settled`].
    pub fn listings(&self, clock: i64, pristine: bool) -> Vec<(RepoPath, Option<TrustedStat>)> {
        self.listed
            .iter()
            .filter(|(_, _, only_tracked)| *only_tracked)
            .map(|(path, stat, _)| (path.clone(), TrustedStat::unless_racy(*stat, clock, pristine)))
            .collect()
    }
}

/// Opens a directory in order to look up names in it. Opening fails on a symbolic link.
const OPEN_TO_WALK: OFlags =
    platform::SEARCH_ONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
/// Opens a directory in order to read its names.
const OPEN_TO_LIST: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// The permissions argument of `open`, which matters only when a file is created.
const NO_PERMISSIONS: rustix::fs::Mode = rustix::fs::Mode::empty();

/// One `stat` call is quick, so a thread is given no fewer files than this at a time.
const MIN_FILES_PER_TASK: usize = 512;

/// A tracked directory. Names are looked up through its handle, so the kernel resolves its path only once.
struct OpenDirectory {
    handle: OwnedFd,
    path: RepoPath,
}

/// What the threads of a walk share.
struct Walker<'a> {
    root: &'a Path,
    cache: &'a StatCache,
    trust: WalkMode,
    /// The result so far. An unchanged file never takes this lock.
    walk: Mutex<Walk>,
}

impl Walker<'_> {
    fn lock_walk(&self) -> MutexGuard<'_, Walk> {
        self.walk.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn visit_directory(&self, directory: &OpenDirectory) -> Result<()> {
        let cached = self.cache.directory(&directory.path);
        let stat = fstat(&directory.handle).with_path(self.root)?.into();
        if !self.trust.proves_unchanged(cached.listing, stat) {
            let extras = self.list_untracked(directory, &cached.entries)?;
            let mut walk = self.lock_walk();
            walk.listed.push((directory.path.clone(), stat, extras.is_empty()));
            walk.extras.extend(extras);
        }
        let (subdirectories, files): (Vec<_>, Vec<_>) =
            cached.entries.iter().partition(|entry| entry.in_tree.mode == Mode::Tree);
        files
            .par_iter()
            .with_min_len(MIN_FILES_PER_TASK)
            .try_for_each(|entry| self.visit_file(directory, entry))?;
        subdirectories.par_iter().try_for_each(|entry| self.visit_subdirectory(directory, entry.name))
    }

    /// Checks a tracked file, link or submodule.
    fn visit_file(&self, directory: &OpenDirectory, entry: &CachedEntry) -> Result<()> {
        let mut stat = self.stat(directory, entry.name)?;
        if let Some(mtime) = stat.and_then(|stat| self.trust.new_mtime(stat)) {
            self.set_mtime(directory, entry.name, mtime)?;
            stat = self.stat(directory, entry.name)?;
        }
        let is_unchanged = stat.is_some_and(|stat| self.trust.proves_unchanged(entry.trusted, stat));
        if !is_unchanged {
            self.report_difference(directory.path.join(entry.name), entry, stat);
        }
        Ok(())
    }

    /// Adds a tracked path to the right list, according to what is on disk there now.
    fn report_difference(&self, path: RepoPath, entry: &CachedEntry, stat: Option<StatData>) {
        let mut walk = self.lock_walk();
        let Some(stat) = stat else {
            walk.missing.push((path, entry.in_tree));
            return;
        };
        let mode = Mode::from_bits(stat.mode);
        if mode.is_some_and(Mode::is_blob) {
            let resized = entry.trusted.is_some_and(|cached| cached.stat.size != stat.size);
            walk.suspects.push(Suspect { path, entry: entry.in_tree, stat, resized });
        } else if mode == Some(Mode::Tree) && entry.in_tree.mode == Mode::Submodule {
            walk.submodules.push((path, entry.in_tree));
        } else {
            // A directory or a special file has replaced the tracked entry.
            walk.extras.push((path.clone(), mode));
            walk.missing.push((path, entry.in_tree));
        }
    }

    /// Enters a tracked subdirectory. If it is gone or is no longer a directory, all its files are missing.
    fn visit_subdirectory(&self, parent: &OpenDirectory, name: &[u8]) -> Result<()> {
        let path = parent.path.join(name);
        let open_error = match openat(&parent.handle, name, OPEN_TO_WALK, NO_PERMISSIONS) {
            Ok(handle) => return self.visit_directory(&OpenDirectory { handle, path }),
            Err(error) => error,
        };
        let on_disk = self.stat(parent, name)?;
        if on_disk.is_some_and(is_directory) {
            // The directory exists but cannot be opened. That is an error, and must not read as a deletion.
            return Err(open_error).with_path(self.root.join(&path));
        }
        let mut walk = self.lock_walk();
        self.cache.files_below(&path, &mut walk.missing);
        if let Some(replacement) = on_disk {
            walk.extras.push((path, Mode::from_bits(replacement.mode)));
        }
        Ok(())
    }

    /// Lists the names in `directory` that are not among the `tracked` entries.
    fn list_untracked(
        &self,
        directory: &OpenDirectory,
        tracked: &[CachedEntry],
    ) -> Result<Vec<(RepoPath, Option<Mode>)>> {
        let tracked_names: HashSet<_> = tracked.iter().map(|entry| entry.name.as_bytes()).collect();
        let full_path = self.root.join(&directory.path);
        let readable = openat(&directory.handle, ".", OPEN_TO_LIST, NO_PERMISSIONS).with_path(&full_path)?;
        let mut extras = Vec::new();
        for entry in Dir::new(readable).with_path(&full_path)? {
            let entry = entry.with_path(&full_path)?;
            let name = entry.file_name().to_bytes();
            let is_own_git_dir = directory.path.is_root() && name == b".git";
            if matches!(name, b"." | b"..") || is_own_git_dir || tracked_names.contains(name) {
                continue;
            }
            let mode_bits = match entry.file_type() {
                // Some file systems do not report types in a listing.
                FileType::Unknown => self.stat(directory, name)?.unwrap_or_default().mode,
                known => known.as_raw_mode() as _,
            };
            extras.push((directory.path.join(name), Mode::from_bits(mode_bits)));
        }
        Ok(extras)
    }

    /// The stat data of `name` in `directory`, or `None` if nothing is there.
    fn stat(&self, directory: &OpenDirectory, name: &[u8]) -> Result<Option<StatData>> {
        // This runs for every file, so the full path is built only after a failure.
        match statat(&directory.handle, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(stat.into())),
            Err(error) => Err(error).if_exists(self.root.join(directory.path.join(name))),
        }
    }

    fn set_mtime(&self, directory: &OpenDirectory, name: &[u8], mtime: Timespec) -> Result<()> {
        let unchanged = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
        let times = Timestamps { last_access: unchanged, last_modification: mtime };
        match utimensat(&directory.handle, name, &times, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(()) => Ok(()),
            Err(error) => Err(error).with_path(self.root.join(directory.path.join(name))),
        }
    }
}

/// The stat data of `path` in the checkout at `root`. Returns `None` if nothing is there, or if the path
/// leads through a symbolic link or anything else that is not a directory.
pub fn stat_at(root: &Path, path: &RepoPath) -> Result<Option<StatData>> {
    let lstat = |path: &RepoPath| {
        let full_path = root.join(path);
        rustix::fs::lstat(&full_path).map(StatData::from).if_exists(&full_path)
    };
    for directory in path.ancestors() {
        if !lstat(&directory)?.is_some_and(is_directory) {
            return Ok(None);
        }
    }
    lstat(path)
}

/// Like [`stat_at`], but returns only the mode. A FIFO or a socket has none.
pub fn mode_at(root: &Path, path: &RepoPath) -> Result<Option<Mode>> {
    Ok(stat_at(root, path)?.and_then(|stat| Mode::from_bits(stat.mode)))
}

fn is_directory(stat: StatData) -> bool {
    Mode::from_bits(stat.mode) == Some(Mode::Tree)
}
