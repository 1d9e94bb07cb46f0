//! Reads and writes the file that holds a stat cache.
//!
//! The file has four parts:
//!
//! 1. [`MAGIC`].
//! 2. A header in postcard: the settings digest, the origin, and the path and size of each directory.
//! 3. The encoded directories, in the header's order.
//! 4. A CRC-32 of parts 2 and 3, little-endian.

use std::{
    collections::HashMap,
    fs,
    io::{self, BufWriter, Write},
    path::Path,
};

use bstr::{BStr, ByteSlice};
use serde::{Deserialize, Serialize};

use super::{StatCache, encode};
use crate::{Result, error::IoContext, model::path::RepoPath, os::disk};

const MAGIC: &[u8] = b"work-package scan record 1\n";

const WRITE_BUFFER_BYTES: usize = 1 << 18;

#[derive(Serialize, Deserialize)]
struct StatCacheHeader<'a> {
    settings_digest: &'a str,
    origin: &'a str,
    #[serde(borrow)]
    directory_sizes: Vec<(&'a BStr, usize)>,
}

impl StatCache {
    /// Reads the cache at `path`, whichever settings it was made under. Returns `None` if the file is
    /// missing or damaged.
    pub fn read(path: &Path) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let (body, checksum) = bytes.strip_prefix(MAGIC)?.split_last_chunk()?;
        if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
            return None;
        }
        let (header, after_header) = postcard::take_from_bytes::<StatCacheHeader>(body).ok()?;

        let mut directories = HashMap::with_capacity(header.directory_sizes.len());
        let mut start = MAGIC.len() + body.len() - after_header.len();
        for (path, size) in header.directory_sizes {
            directories.insert(RepoPath::new(path), start..start + size);
            start += size;
        }
        let settings_digest = header.settings_digest.to_owned();
        let origin = header.origin.to_owned();
        Some(Self { settings_digest, origin, bytes, directories })
    }

    /// Replaces the file at `path` in one step, so that a reader sees either the old cache or the new one.
    pub fn save(&self, path: &Path) -> Result<()> {
        let parent = disk::parent(path);
        fs::create_dir_all(parent).with_path(path)?;
        let draft = tempfile::NamedTempFile::new_in(parent).with_path(path)?;
        self.write_to(draft.as_file()).with_path(path)?;
        draft.persist(path).with_path(path)?;
        Ok(())
    }

    fn write_to(&self, file: &fs::File) -> io::Result<()> {
        let sizes = self.directories.iter().map(|(path, range)| (path.as_bytes().as_bstr(), range.len()));
        let header = encode(&StatCacheHeader {
            settings_digest: &self.settings_digest,
            origin: &self.origin,
            directory_sizes: sizes.collect(),
        });
        let directories = self.directories.values().map(|range| &self.bytes[range.clone()]);

        let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
        let mut checksum = crc32fast::Hasher::new();
        writer.write_all(MAGIC)?;
        for part in std::iter::once(&header[..]).chain(directories) {
            checksum.update(part);
            writer.write_all(part)?;
        }
        writer.write_all(&checksum.finalize().to_le_bytes())?;
        writer.flush()
    }
}
