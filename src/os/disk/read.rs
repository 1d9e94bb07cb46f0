//! Reads files and directories that may be missing, too large, or of the wrong type.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use crate::{
    Result,
    error::IoContext,
    model::{ids::Digest, limits::Limit},
};

/// How much of a log a package keeps.
const MAX_LOG_BYTES: u64 = 32 << 20;

/// Reads as much of the end of a log as a package keeps. If that is not all of it, the first line says so.
pub fn log_tail(log: &mut File) -> io::Result<Vec<u8>> {
    let skipped = log.metadata()?.len().saturating_sub(MAX_LOG_BYTES);
    let mut tail = Vec::new();
    if skipped > 0 {
        writeln!(tail, "[the first {skipped} bytes are left out]")?;
    }
    log.seek(SeekFrom::Start(skipped))?;
    log.take(MAX_LOG_BYTES).read_to_end(&mut tail)?;
    Ok(tail)
}

/// Reads a file, or returns `None` if it is missing. Fails if the file is larger than `limit`.
pub fn read_with_limit(path: &Path, limit: Limit) -> Result<Option<Vec<u8>>> {
    match File::open(path).if_exists(path)? {
        Some(file) => Ok(Some(read_open_file(file, path, limit)?)),
        None => Ok(None),
    }
}

/// Reads an open file, and fails if it is larger than `limit`. `path` is only for error messages.
pub fn read_open_file(file: File, path: &Path, limit: Limit) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(limit.max + 1).read_to_end(&mut bytes).with_path(path)?;
    limit.check(bytes.len()).map_err(|error| error.about(path.display()))?;
    Ok(bytes)
}

/// Reads a regular file. Anything else, such as a symbolic link or a FIFO, counts as missing.
pub fn read_regular(path: &Path) -> Result<Option<Vec<u8>>> {
    if regular_file_metadata(path)?.is_none() {
        return Ok(None);
    }
    fs::read(path).if_exists(path)
}

/// Whether the regular file at `path` has this digest, or `None` if there is no such file.
///
/// The expected content has at most `max_size` bytes, so a larger file is a mismatch and is not read.
pub fn has_digest(path: &Path, digest: &Digest, max_size: u64) -> Result<Option<bool>> {
    let Some(metadata) = regular_file_metadata(path)? else { return Ok(None) };
    if metadata.len() > max_size {
        return Ok(Some(false));
    }
    let actual = File::open(path).and_then(Digest::of_stream).if_exists(path)?;
    Ok(actual.map(|actual| actual == *digest))
}

/// The paths in a directory, sorted. A missing directory counts as empty.
pub fn list(directory: &Path) -> Result<Vec<PathBuf>> {
    let Some(entries) = fs::read_dir(directory).if_exists(directory)? else { return Ok(Vec::new()) };
    let mut paths = Vec::new();
    for entry in entries {
        paths.push(entry.with_path(directory)?.path());
    }
    paths.sort();
    Ok(paths)
}

/// Whether anything is at `path`. Unlike [`Path::exists`], this counts a dangling symbolic link, and
/// fails if it cannot tell.
pub fn exists(path: &Path) -> Result<bool> {
    Ok(fs::symlink_metadata(path).if_exists(path)?.is_some())
}

/// The metadata of `path`, or `None` if `path` is missing or is not a regular file.
pub(super) fn regular_file_metadata(path: &Path) -> Result<Option<Metadata>> {
    Ok(fs::symlink_metadata(path).if_exists(path)?.filter(Metadata::is_file))
}
