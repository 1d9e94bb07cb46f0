//! Walks a workspace against its record, on all cores. It reads no file and follows no link.

use std::{collections::HashSet, os::fd::OwnedFd, path::Path, sync::Mutex};

use bstr::ByteSlice;
use rayon::prelude::*;
use rustix::fs::{
    AtFlags, Dir, FileType, OFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, fstat, openat, statat,
    utimensat,
};

use super::stat_cache::{Seen, StatCache};
use crate::{
    Result,
    error::IoContext,
    git::{SECOND, StatData},
    model::{
        path::RepoPath,
        tree::{Mode, TreeEntry},
    },
};

/// A tracked path whose stamp the record does not vouch for.
pub struct Suspect {
    pub path: RepoPath,
    /// What the tree has.
    pub node: TreeEntry,
    pub stamp: StatData,
    /// Whether its size is not the one on record.
    pub resized: bool,
}

/// Where a workspace may differ from its record's tree.
#[derive(Default)]
pub struct Walk {
    pub suspects: Vec<Suspect>,
    /// Tracked paths that are gone, or are now of a kind that cannot stand for them.
    pub missing: Vec<(RepoPath, TreeEntry)>,
    /// What tracked directories hold besides. A FIFO or a socket has no mode.
    pub extras: Vec<(RepoPath, Option<Mode>)>,
    /// The directories of submodules.
    pub submodules: Vec<(RepoPath, TreeEntry)>,
    /// The directories that were listed, and whether each held nothing else.
    pub listed: Vec<(RepoPath, StatData, bool)>,
}

/// Which of the record's stamps a walk believes.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    Recorded,
    Pristine,
    /// The pristine ones, after dating each file from this second on to just before it.
    Backdating(i64),
    /// None, since each file is given the present time.
    DatingNow,
}

impl Walk {
    pub fn of(root: &Path, record: &StatCache, trust: Trust) -> Result<Self> {
        let walker = Walker { root, record, trust, found: Mutex::default() };
        walker.visit(
            &rustix::fs::open(root, DIRECTORY, rustix::fs::Mode::empty()).with_path(root)?,
            &RepoPath::default(),
        )?;
        Ok(walker.found.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner()))
    }

    /// The missing files and the directories above them. Whatever else stands at these paths is in the way.
    pub fn needed_paths(&self) -> HashSet<RepoPath> {
        self.missing.iter().flat_map(|(path, _)| path.ancestors().chain([path.clone()])).collect()
    }

    /// The stamps of the directories that need not be listed again.
    pub fn listings(&self, clock: i64, pristine: bool) -> Vec<(RepoPath, Option<Seen>)> {
        let exact = self.listed.iter().filter(|(.., exact)| *exact);
        exact.map(|(path, stamp, _)| (path.clone(), Seen::settled(*stamp, clock, pristine))).collect()
    }
}

const DIRECTORY: OFlags =
    crate::os::platform::SEARCH_ONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

struct Walker<'a> {
    root: &'a Path,
    record: &'a StatCache,
    trust: Trust,
    found: Mutex<Walk>,
}

impl Walker<'_> {
    fn note(&self, add: impl FnOnce(&mut Walk)) {
        add(&mut self.found.lock().unwrap_or_else(|poisoned| poisoned.into_inner()));
    }

    fn vouches(&self, seen: Option<Seen>, stamp: StatData) -> bool {
        seen.is_some_and(|seen| seen.stamp == stamp && (seen.pristine || self.trust == Trust::Recorded))
    }

    fn stat(&self, handle: &OwnedFd, directory: &RepoPath, name: &[u8]) -> Result<Option<StatData>> {
        match statat(handle, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(stat.into())),
            failed => failed.map(StatData::from).if_exists(self.root.join(directory.join(name))),
        }
    }

    /// Sets a file's modification time, and gives its new stamp.
    fn redate(
        &self,
        handle: &OwnedFd,
        directory: &RepoPath,
        name: &[u8],
        time: Timespec,
    ) -> Result<Option<StatData>> {
        let times =
            Timestamps { last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }, last_modification: time };
        match utimensat(handle, name, &times, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(()) => self.stat(handle, directory, name),
            Err(failure) => Err(failure).with_path(self.root.join(directory.join(name))),
        }
    }

    fn visit(&self, handle: &OwnedFd, path: &RepoPath) -> Result<()> {
        let directory = self.record.directory(path);
        let stamp = fstat(handle).with_path(self.root)?.into();
        if !self.vouches(directory.listing, stamp) {
            let tracked: HashSet<_> = directory.items.iter().map(|item| item.name.as_bytes()).collect();
            let extras = self.list(handle, path, &tracked)?;
            self.note(|walk| {
                walk.listed.push((path.clone(), stamp, extras.is_empty()));
                walk.extras.extend(extras);
            });
        }
        let (subdirectories, files): (Vec<_>, Vec<_>) =
            directory.items.iter().partition(|item| item.node.mode == Mode::Tree);
        files.par_iter().with_min_len(512).try_for_each(|item| {
            let mut stamp = self.stat(handle, path, item.name)?;
            let new_time = match (self.trust, stamp) {
                (Trust::Backdating(second), Some(found)) if found.mtime >= second * SECOND => {
                    Some(Timespec { tv_sec: second - 1, tv_nsec: 999_999_999 })
                }
                (Trust::DatingNow, Some(_)) => Some(Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }),
                _ => None,
            };
            if let Some(time) = new_time {
                stamp = self.redate(handle, path, item.name, time)?;
            }
            if !stamp.is_some_and(|stamp| self.vouches(item.seen, stamp)) {
                self.differs(path.join(item.name), item.node, item.seen, stamp);
            }
            Result::<()>::Ok(())
        })?;
        subdirectories.par_iter().try_for_each(|item| {
            let below = path.join(item.name);
            let failure = match openat(handle, item.name.as_bytes(), DIRECTORY, rustix::fs::Mode::empty()) {
                Ok(handle) => return self.visit(&handle, &below),
                Err(failure) => failure,
            };
            let found = self.stat(handle, path, item.name)?.map(|stamp| Mode::from_bits(stamp.mode));
            if found == Some(Some(Mode::Tree)) {
                return Err(failure).with_path(self.root.join(&below));
            }
            self.note(|walk| {
                self.record.files_below(&below, &mut walk.missing);
                walk.extras.extend(found.map(|mode| (below, mode)));
            });
            Ok(())
        })
    }

    fn differs(&self, path: RepoPath, node: TreeEntry, seen: Option<Seen>, stamp: Option<StatData>) {
        self.note(|walk| match stamp.map(|stamp| (stamp, Mode::from_bits(stamp.mode))) {
            Some((stamp, Some(mode))) if mode.is_blob() => {
                let resized = seen.is_some_and(|seen| seen.stamp.size != stamp.size);
                walk.suspects.push(Suspect { path, node, stamp, resized });
            }
            Some((_, Some(Mode::Tree))) if node.mode == Mode::Submodule => walk.submodules.push((path, node)),
            other => {
                walk.extras.extend(other.map(|(_, mode)| (path.clone(), mode)));
                walk.missing.push((path, node));
            }
        });
    }

    fn list(
        &self,
        handle: &OwnedFd,
        path: &RepoPath,
        tracked: &HashSet<&[u8]>,
    ) -> Result<Vec<(RepoPath, Option<Mode>)>> {
        let (mut extras, place) = (Vec::new(), self.root.join(path));
        let readable = openat(
            handle,
            ".",
            OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC,
            rustix::fs::Mode::empty(),
        );
        for entry in readable.and_then(Dir::new).with_path(&place)? {
            let entry = entry.with_path(&place)?;
            let name = entry.file_name().to_bytes();
            if matches!(name, b"." | b"..") || tracked.contains(name) || (path.is_root() && name == b".git") {
                continue;
            }
            let bits = match entry.file_type() {
                FileType::Unknown => self.stat(handle, path, name)?.unwrap_or_default().mode,
                known => known.as_raw_mode() as _,
            };
            extras.push((path.join(name), Mode::from_bits(bits)));
        }
        Ok(extras)
    }
}

/// The stamp of what is at `path`, if every directory on the way is a real one.
pub fn stamp_at(root: &Path, path: &RepoPath) -> Result<Option<StatData>> {
    let lstat =
        |path: &RepoPath| rustix::fs::lstat(root.join(path)).map(StatData::from).if_exists(root.join(path));
    for above in path.ancestors() {
        if lstat(&above)?.is_none_or(|stamp| Mode::from_bits(stamp.mode) != Some(Mode::Tree)) {
            return Ok(None);
        }
    }
    lstat(path)
}

/// The kind of what is at `path`, if every directory on the way is a real one.
pub fn mode_at(root: &Path, path: &RepoPath) -> Result<Option<Mode>> {
    Ok(stamp_at(root, path)?.and_then(|stamp| Mode::from_bits(stamp.mode)))
}
