//! Writes index files, in version 2 of the format that `gitformat-index` describes.
//!
//! Git and libgit2 can only load a whole index, change it and store it again, and neither lets the
//! caller supply the cache tree. The stat cache already has all that an index needs. Writing a new
//! index from it is several times quicker, and keeps none of the flags that the last worker set.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::Path,
};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    error::IoContext,
    model::{ids::ObjectId, tree::TreeEntry},
};

/// One second in nanoseconds, the unit of the times in [`StatData`].
pub const SECOND: i64 = 1_000_000_000;

/// The start of an index: its signature, its version, and room for the number of entries.
const HEADER: &[u8] = b"DIRC\0\0\0\x02\0\0\0\0";
const ENTRY_COUNT_IN_HEADER: Range<usize> = 8..12;

/// An entry has 12 bits for the length of its path. A longer path is recorded with this length.
const MAX_RECORDED_PATH_LENGTH: usize = 0xfff;

/// The signature of the cache tree extension, which records the tree id of each directory.
const CACHE_TREE_SIGNATURE: &[u8] = b"TREE";

/// What `lstat` reports about a file. Every write changes it, because nobody can set a ctime back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatData {
    /// When the content or the metadata last changed, in nanoseconds since the epoch.
    #[serde(with = "postcard::fixint::le")]
    pub ctime: i64,
    /// When the content last changed, in nanoseconds since the epoch. A program can set this freely.
    #[serde(with = "postcard::fixint::le")]
    pub mtime: i64,
    pub inode: u64,
    pub size: u64,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

impl From<rustix::fs::Stat> for StatData {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    fn from(stat: rustix::fs::Stat) -> Self {
        let nanoseconds =
            |seconds: i64, fraction: i64| seconds.saturating_mul(SECOND).saturating_add(fraction);
        Self {
            ctime: nanoseconds(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
            mtime: nanoseconds(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            mode: stat.st_mode as u32,
            uid: stat.st_uid,
            gid: stat.st_gid,
        }
    }
}

/// An index that is being built in memory. The caller must add the entries in git's order.
pub struct IndexFile {
    /// The header and the entries so far.
    bytes: Vec<u8>,
    entry_count: u32,
    /// The content of the cache tree extension.
    cache_tree: Vec<u8>,
    /// The length of an object id in bytes, which tells SHA-1 from SHA-256.
    id_length: usize,
}

impl IndexFile {
    /// Starts an empty index. `any_id` is any object id in the repository's format.
    pub fn new(any_id: ObjectId) -> Self {
        let id_length = any_id.as_bytes().len();
        Self { bytes: HEADER.to_vec(), entry_count: 0, cache_tree: Vec::new(), id_length }
    }

    /// Allocates room for this many more bytes of entries.
    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes);
    }

    /// Adds the file whose path is the concatenation of `path_parts`. The default [`StatData`]
    /// matches no file, so it makes git read the file's content.
    pub fn add(&mut self, path_parts: &[&[u8]], entry: TreeEntry, stat: StatData) {
        let start = self.bytes.len();
        let device = 0;
        let fields = [
            stat.ctime.div_euclid(SECOND) as u32,
            stat.ctime.rem_euclid(SECOND) as u32,
            stat.mtime.div_euclid(SECOND) as u32,
            stat.mtime.rem_euclid(SECOND) as u32,
            device,
            stat.inode as u32,
            entry.mode as u32,
            stat.uid,
            stat.gid,
            stat.size as u32,
        ];
        for field in fields {
            self.bytes.extend_from_slice(&field.to_be_bytes());
        }
        self.bytes.extend_from_slice(entry.id.as_bytes());

        let path_length: usize = path_parts.iter().map(|part| part.len()).sum();
        let flags = path_length.min(MAX_RECORDED_PATH_LENGTH) as u16;
        self.bytes.extend_from_slice(&flags.to_be_bytes());
        for part in path_parts {
            self.bytes.extend_from_slice(part);
        }

        // At least one NUL byte ends the path, and pads the entry to a multiple of eight bytes.
        let padded_length = (self.bytes.len() - start + 1).next_multiple_of(8);
        self.bytes.resize(start + padded_length, 0);
        self.entry_count += 1;
    }

    /// Records in the cache tree that the directory `name` is `tree`. `add_contents` must add the
    /// directory's files and its subdirectories, of which there are `subtree_count`.
    pub fn directory(
        &mut self,
        name: &[u8],
        tree: ObjectId,
        subtree_count: usize,
        add_contents: impl FnOnce(&mut Self),
    ) {
        // A directory comes before its subdirectories in the cache tree, but its number of entries
        // is only known after them. So collect the subdirectories in a buffer of their own.
        let entries_before = self.entry_count;
        let earlier_directories = std::mem::take(&mut self.cache_tree);
        add_contents(self);
        let subdirectories = std::mem::replace(&mut self.cache_tree, earlier_directories);

        let counts = format!("\0{} {subtree_count}\n", self.entry_count - entries_before);
        for part in [name, counts.as_bytes(), tree.as_bytes(), &subdirectories] {
            self.cache_tree.extend_from_slice(part);
        }
    }

    /// Writes the index to `path`. The write is not atomic, so nothing else may be using that path.
    pub fn write(mut self, path: &Path) -> Result<()> {
        self.bytes[ENTRY_COUNT_IN_HEADER].copy_from_slice(&self.entry_count.to_be_bytes());
        if !self.cache_tree.is_empty() {
            self.bytes.extend_from_slice(CACHE_TREE_SIGNATURE);
            self.bytes.extend_from_slice(&(self.cache_tree.len() as u32).to_be_bytes());
            self.bytes.extend_from_slice(&self.cache_tree);
        }
        let checksum = super::checksum(self.id_length, &self.bytes);
        let mut file = File::create(path).with_path(path)?;
        file.write_all(&self.bytes).with_path(path)?;
        file.write_all(&checksum).with_path(path)
    }
}

/// Whether the cache tree of the index at `path` shows that the index matches `tree` exactly. False
/// only means that we could not tell.
///
/// Git invalidates the cache tree's root as soon as any entry changes or is in conflict. The
/// extension is near the end of the file, so we need not read the entries.
pub(super) fn is_known_to_match(path: &Path, tree: ObjectId) -> bool {
    let Ok(tail) = read_tail(path) else { return false };
    tail.find_iter(CACHE_TREE_SIGNATURE).any(|start| has_root(&tail[start..], tree))
}

/// Reads the part of an index in which the cache tree is likely to start.
fn read_tail(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    file.seek(SeekFrom::Start(length.saturating_sub(length / 8 + 4096)))?;
    let mut tail = Vec::new();
    file.read_to_end(&mut tail)?;
    Ok(tail)
}

/// Whether `extension` is a cache tree whose root is valid and is `tree`.
fn has_root(extension: &[u8], tree: ObjectId) -> bool {
    // The signature and the size take eight bytes. Then come the root's empty name and a NUL, a line
    // with its numbers of entries and subtrees, and its id.
    let Some([0, root @ ..]) = extension.get(8..) else { return false };
    let Some((counts, rest)) = root.split_once_str("\n") else { return false };
    // An invalidated root has -1 entries.
    let is_valid = counts.iter().all(|byte| byte.is_ascii_digit() || *byte == b' ');
    is_valid && rest.starts_with(tree.as_bytes())
}
