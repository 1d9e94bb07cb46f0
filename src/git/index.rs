//! Index files, in the format that `gitformat-index` describes. They are written in its version 2.
//!
//! Git and libgit2 can only load a whole index, change it and store it again, and neither lets
//! the caller supply the tree cache. With the scan record at hand, writing one afresh is several
//! times quicker, and leaves no flag of the last worker's behind.

use std::{
    fs,
    io::{Read, Seek, SeekFrom, Write},
    path::Path,
};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    error::IoContext,
    model::{ids::ObjectId, tree::TreeEntry},
};

/// In the unit of a stamp.
pub const SECOND: i64 = 1_000_000_000;

/// What `lstat` says of a file. No write leaves it as it was, since nobody can set a ctime back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatData {
    /// In nanoseconds.
    #[serde(with = "postcard::fixint::le")]
    pub ctime: i64,
    /// In nanoseconds.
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
        let nanoseconds = |seconds: i64, rest: i64| seconds.saturating_mul(SECOND).saturating_add(rest);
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

/// An index under construction. Entries are added in git's order.
pub struct IndexFile {
    bytes: Vec<u8>,
    entries: u32,
    trees: Vec<u8>,
    /// Any id of the repository, for the kind of its hash.
    sample: ObjectId,
}

impl IndexFile {
    pub fn new(sample: ObjectId) -> Self {
        Self { bytes: b"DIRC\0\0\0\x02\0\0\0\0".to_vec(), entries: 0, trees: Vec::new(), sample }
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes);
    }

    /// Adds the file whose path is `parts` put together. With a default stamp, git reads the file.
    pub fn add(&mut self, parts: &[&[u8]], node: TreeEntry, stamp: StatData) {
        let start = self.bytes.len();
        let [ctime, mtime] = [stamp.ctime, stamp.mtime]
            .map(|time| [time.div_euclid(SECOND) as u32, time.rem_euclid(SECOND) as u32]);
        let rest = [0, stamp.inode as u32, node.mode as u32, stamp.uid, stamp.gid, stamp.size as u32];
        for field in ctime.iter().chain(&mtime).chain(&rest) {
            self.bytes.extend_from_slice(&field.to_be_bytes());
        }
        self.bytes.extend_from_slice(node.id.as_bytes());
        let length = parts.iter().map(|part| part.len()).sum::<usize>().min(0xfff) as u16;
        self.bytes.extend_from_slice(&length.to_be_bytes());
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.bytes.resize(start + (self.bytes.len() - start + 1).next_multiple_of(8), 0);
        self.entries += 1;
    }

    /// Caches the id of the directory `name`, whose entries and `subtrees` are added by `fill`.
    pub fn directory(&mut self, name: &[u8], tree: ObjectId, subtrees: usize, fill: impl FnOnce(&mut Self)) {
        let (before, outer) = (self.entries, std::mem::take(&mut self.trees));
        fill(self);
        let inner = std::mem::replace(&mut self.trees, outer);
        let counts = format!("\0{} {subtrees}\n", self.entries - before);
        [name, counts.as_bytes(), tree.as_bytes(), &inner]
            .iter()
            .for_each(|part| self.trees.extend_from_slice(part));
    }

    /// Writes it to a path that nothing else uses yet.
    pub fn write(mut self, path: &Path) -> Result<()> {
        self.bytes[8..12].copy_from_slice(&self.entries.to_be_bytes());
        if !self.trees.is_empty() {
            self.bytes.extend([b"TREE", &(self.trees.len() as u32).to_be_bytes()[..], &self.trees].concat());
        }
        let checksum = super::checksum(self.sample.as_bytes().len(), &self.bytes);
        fs::File::create(path)
            .and_then(|mut file| file.write_all(&self.bytes).and(file.write_all(&checksum)))
            .with_path(path)
    }
}

/// Whether the index at `path` says that it holds exactly `tree`. Its tree cache says so, near the
/// end of the file, and git forgets that as soon as an entry changes or is in conflict.
pub(super) fn holds(path: &Path, tree: ObjectId) -> bool {
    let tail = || -> std::io::Result<Vec<u8>> {
        let (mut file, mut tail) = (fs::File::open(path)?, Vec::new());
        let length = file.metadata()?.len();
        file.seek(SeekFrom::Start(length.saturating_sub(length / 8 + 4096)))?;
        file.read_to_end(&mut tail).map(|_| tail)
    };
    // The extension's signature and size, the root's empty name, its two counts, and its id.
    let is_root = |extension: &[u8]| {
        let (counts, rest) = extension.get(8..)?.strip_prefix(b"\0")?.split_once_str("\n")?;
        Some(
            counts.iter().all(|byte| byte.is_ascii_digit() || *byte == b' ')
                && rest.starts_with(tree.as_bytes()),
        )
    };
    tail().is_ok_and(|tail| tail.find_iter("TREE").any(|at| is_root(&tail[at..]) == Some(true)))
}
