//! The tool's own record of a workspace: a git tree, and the stamp that each of its files had
//! when it was last known to match that tree.
//!
//! A file whose stamp is the same has not been written since, with one exception. The clock that
//! stamps files moves in ticks, so a write in the very tick of the recorded stamp would not show.
//! A stamp is therefore trusted only if that tick was over before the file was read.
//!
//! The record is a cache. One that is missing, damaged or made under other settings is empty,
//! and then every file is hashed.

use std::{
    collections::HashMap,
    fs,
    io::{Read, Write},
    ops::Range,
    path::Path,
    time::Duration,
};

use bstr::{BStr, ByteSlice};
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    error::IoContext,
    git::{ATTRIBUTES, IndexFile, Repo, SECOND, StatData, git_order},
    model::{
        event::PinnedSettings,
        ids::{Digest, ObjectId},
        path::RepoPath,
        tree::{Mode, TreeEntry},
    },
    os::{disk, platform},
};

const MAGIC: &[u8] = b"work-package scan record 1\n";

/// A trusted stamp.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Seen {
    pub stamp: StatData,
    /// Whether the file was just as a checkout wrote it. Otherwise only git sees no difference,
    /// and its permissions or line endings may be a worker's.
    pub pristine: bool,
}

impl Seen {
    /// The stamp, if its tick was over by `clock`, which was read before the file was.
    pub fn settled(stamp: StatData, clock: i64, pristine: bool) -> Option<Self> {
        // A stamp of whole seconds is from a file system whose tick may be two of them.
        let tick = if stamp.ctime % SECOND == 0 { 2 * SECOND } else { 0 };
        (stamp.ctime.saturating_add(tick) < clock).then_some(Self { stamp, pristine })
    }
}

/// Waits out the tick that `time` is in. No write after that can get a stamp from before it.
/// `probe` is a file of our own on the same file system.
pub fn wait_until_past(time: i64, probe: &Path) {
    // From Linux 6.13, touching a file that was just looked at ends the tick for all files.
    let touched = || {
        let file = fs::File::open(probe).ok()?;
        file.set_modified(file.metadata().ok()?.modified().ok()?).ok()?;
        Some(StatData::from(rustix::fs::fstat(&file).ok()?).ctime)
    };
    // A clock that was set back meanwhile gives stamps that differ anyway.
    while (0..SECOND).contains(&(time - platform::file_clock())) && touched() <= Some(time) {
        std::thread::sleep(Duration::from_micros(200));
    }
}

#[derive(Serialize, Deserialize)]
pub struct Item<'a> {
    #[serde(borrow)]
    pub name: &'a BStr,
    pub node: TreeEntry,
    pub seen: Option<Seen>,
}

#[derive(Serialize, Deserialize)]
pub struct Directory<'a> {
    pub tree: ObjectId,
    /// Its own stamp when it held nothing but its items. While that stays, it need not be listed.
    pub listing: Option<Seen>,
    /// In git's order.
    #[serde(borrow)]
    pub items: Vec<Item<'a>>,
}

#[derive(Default)]
pub struct StatCache {
    /// The settings under which its files matched their blobs.
    key: String,
    /// All else that decided how its pristine files were written.
    pub origin: String,
    /// Directories stay encoded here until a walking thread needs them.
    bytes: Vec<u8>,
    directories: HashMap<RepoPath, Range<usize>>,
}

impl StatCache {
    pub fn empty(settings: &PinnedSettings) -> Self {
        Self::default().made_under(settings, String::new())
    }

    /// A record of `tree` with no stamps, and so as yet under no settings.
    pub fn blank(repo: &Repo, tree: ObjectId) -> Result<Self> {
        let mut record = Self::default();
        record.retarget(repo, tree).map(|()| record)
    }

    pub fn made_under(self, settings: &PinnedSettings, origin: String) -> Self {
        let PinnedSettings { file_mode, symlinks, autocrlf, eol, attributes, .. } = settings;
        Self {
            key: Digest::of_json((file_mode, symlinks, autocrlf, eol, attributes)).to_string(),
            origin,
            ..self
        }
    }

    pub fn load(path: &Path, settings: &PinnedSettings) -> Self {
        Self::read(path)
            .filter(|record| record.was_made_under(settings))
            .unwrap_or_else(|| Self::empty(settings))
    }

    pub fn was_made_under(&self, settings: &PinnedSettings) -> bool {
        self.key == Self::empty(settings).key
    }

    /// The record at `path`, if it is whole.
    pub fn read(path: &Path) -> Option<Self> {
        let mut bytes = Vec::new();
        fs::File::open(path).ok()?.read_to_end(&mut bytes).ok()?;
        let (body, checksum) = bytes.strip_prefix(MAGIC)?.split_last_chunk()?;
        (crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then_some(())?;
        let ((key, origin, sizes), rest) =
            postcard::take_from_bytes::<(String, String, Vec<(&BStr, usize)>)>(body).ok()?;
        let mut end = MAGIC.len() + body.len() - rest.len();
        let place = |(path, size)| {
            end += size;
            (RepoPath::new(path), end - size..end)
        };
        let directories = sizes.into_iter().map(place).collect();
        Some(Self { key, origin, bytes, directories })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let sizes: Vec<_> =
            self.directories.iter().map(|(path, range)| (path.as_bytes().as_bstr(), range.len())).collect();
        let head = encode(&(&self.key, &self.origin, sizes));
        let body = || {
            [&head[..]].into_iter().chain(self.directories.values().map(|range| &self.bytes[range.clone()]))
        };
        let mut checksum = crc32fast::Hasher::new();
        body().for_each(|part| checksum.update(part));
        let checksum = checksum.finalize().to_le_bytes();
        fs::create_dir_all(disk::parent(path)).with_path(path)?;
        let draft = tempfile::NamedTempFile::new_in(disk::parent(path)).with_path(path)?;
        let mut file = std::io::BufWriter::with_capacity(1 << 18, draft.as_file());
        [MAGIC]
            .into_iter()
            .chain(body())
            .chain([&checksum[..]])
            .try_for_each(|part| file.write_all(part))
            .and(file.flush())
            .with_path(path)?;
        drop(file);
        draft.persist(path).map(drop).with_path(path)
    }

    /// The directory at `path`, which the record's tree has.
    pub fn directory(&self, path: &RepoPath) -> Directory<'_> {
        let bytes = &self.bytes[self.directories[path].clone()];
        postcard::from_bytes(bytes).expect("the record's checksum held, so it is as it was encoded")
    }

    fn store(&mut self, path: RepoPath, encoded: &[u8]) {
        self.directories.insert(path, self.bytes.len()..self.bytes.len() + encoded.len());
        self.bytes.extend_from_slice(encoded);
    }

    /// Makes this a record of `tree`. Only the directories that differ are read, and a file that
    /// is the same in both keeps its stamp.
    pub fn retarget(&mut self, repo: &Repo, tree: ObjectId) -> Result<()> {
        let mut open = vec![(RepoPath::default(), Some(tree), true)];
        while let Some((path, tree, trusted)) = open.pop() {
            let old = self.directories.contains_key(&path).then(|| self.directory(&path));
            if trusted && old.as_ref().map(|old| old.tree) == tree {
                continue;
            }
            let old: HashMap<_, _> =
                old.into_iter().flat_map(|old| old.items).map(|item| (item.name, item)).collect();
            let entries = tree.map(|tree| repo.entries(tree)).transpose()?.unwrap_or_default();
            // Other attributes may turn the same blob into other bytes.
            let trusted = trusted
                && old.get(ATTRIBUTES.as_bstr()).map(|item| &item.node) == entries.get(ATTRIBUTES.as_bstr());
            let subtree =
                |name: &BStr| entries.get(name).filter(|node| node.mode == Mode::Tree).map(|node| node.id);
            let gone =
                old.values().filter(|item| item.node.mode == Mode::Tree && subtree(item.name).is_none());
            open.extend(gone.map(|item| (path.join(item.name), None, trusted)));
            open.extend(
                entries
                    .keys()
                    .filter_map(|name| Some((path.join(name), Some(subtree(name.as_bstr())?), trusted))),
            );
            let seen = |name: &BStr, node| old.get(name).filter(|item| trusted && item.node == node)?.seen;
            let mut items: Vec<_> = entries
                .iter()
                .map(|(name, &node)| Item { name: name.as_bstr(), node, seen: seen(name.as_bstr(), node) })
                .collect();
            items.sort_by(|a, b| git_order((a.name, a.node.mode), (b.name, b.node.mode)));
            match tree.map(|tree| encode(&Directory { tree, listing: None, items })) {
                Some(encoded) => self.store(path, &encoded),
                None => drop(self.directories.remove(&path)),
            }
        }
        Ok(())
    }

    /// Takes in new stamps, of files and of directories' listings.
    pub fn learn(&mut self, files: &[(RepoPath, Option<Seen>)], listings: &[(RepoPath, Option<Seen>)]) {
        let mut touched: HashMap<RepoPath, (Option<_>, HashMap<&[u8], _>)> = HashMap::new();
        for (path, seen) in files {
            touched.entry(path.parent()).or_default().1.insert(path.name(), *seen);
        }
        for (path, seen) in listings {
            touched.entry(path.clone()).or_default().0 = Some(*seen);
        }
        for (path, (listing, stamps)) in touched {
            let mut directory = self.directory(&path);
            directory.listing = listing.unwrap_or(directory.listing);
            for item in &mut directory.items {
                item.seen = stamps.get(item.name.as_bytes()).copied().unwrap_or(item.seen);
            }
            let encoded = encode(&directory);
            self.store(path, &encoded);
        }
    }

    /// Everything but directories at or below the directory `path`.
    pub fn files_below(&self, path: &RepoPath, files: &mut Vec<(RepoPath, TreeEntry)>) {
        for item in self.directory(path).items {
            match item.node.mode {
                Mode::Tree => self.files_below(&path.join(item.name), files),
                _ => files.push((path.join(item.name), item.node)),
            }
        }
    }

    /// Writes the index that git would have for these files.
    pub fn write_index(&self, path: &Path) -> Result<()> {
        fn add(record: &StatCache, path: &RepoPath, index: &mut IndexFile) {
            let Directory { tree, items, .. } = record.directory(path);
            let slash: &[u8] = if path.is_root() { b"" } else { b"/" };
            let subtrees = items.iter().filter(|item| item.node.mode == Mode::Tree).count();
            index.directory(path.name(), tree, subtrees, |index| {
                for Item { name, node, seen } in items {
                    match node.mode {
                        Mode::Tree => add(record, &path.join(name), index),
                        _ => index.add(
                            &[path.as_bytes(), slash, name],
                            node,
                            seen.map(|seen| seen.stamp).unwrap_or_default(),
                        ),
                    }
                }
            });
        }
        let root = RepoPath::default();
        let mut index = IndexFile::new(self.directory(&root).tree);
        // An entry takes about half as much again as its item.
        index.reserve(self.bytes.len() * 3 / 2);
        add(self, &root, &mut index);
        index.write(path)
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("a record has no sequence of unknown length")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_after_the_wait_gets_a_later_stamp() {
        let directory = tempfile::tempdir().unwrap();
        let [probe, old, new] = ["probe", "old", "new"].map(|name| directory.path().join(name));
        let write = |path: &Path| {
            fs::write(path, "x").unwrap();
            StatData::from(rustix::fs::lstat(path).unwrap()).ctime
        };
        write(&probe);
        for _ in 0..50 {
            let time = write(&old);
            wait_until_past(time, &probe);
            assert!(write(&new) > time);
            fs::remove_file(&new).unwrap();
        }
    }
}
