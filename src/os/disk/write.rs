//! Makes, replaces, renames, copies and removes single files.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Seek, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

use super::{parent, read::regular_file_metadata};
use crate::{Result, error::IoContext, os::failpoint};

/// A temporary file with no name that holds `bytes`, ready to be read from its start.
pub fn unnamed_file(bytes: &[u8]) -> Result<File> {
    let make = || -> io::Result<File> {
        let mut file = tempfile::tempfile()?;
        file.write_all(bytes)?;
        file.rewind()?;
        Ok(file)
    };
    make().with_path(std::env::temp_dir())
}

/// Replaces a file atomically, without syncing it.
///
/// The temporary file has a fixed name, so the caller must hold the lock that guards `path`.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    failpoint::step("write")?;
    let temporary = path.with_added_extension("new");
    remove_file(&temporary)?;
    let replaced = write_new_file(&temporary, bytes, mode).and_then(|()| fs::rename(&temporary, path));
    if replaced.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    replaced.with_path(path)
}

fn write_new_file(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    file.write_all(bytes)
}

/// Replaces one of the user's files atomically, syncs its content and keeps its permissions.
///
/// Unlike [`replace`], this needs no lock.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    create_parent(path)?;
    let mut temporary = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(parent(path))
        .with_path(path)?;
    if let Some(old) = regular_file_metadata(path)? {
        temporary.as_file().set_permissions(old.permissions()).with_path(path)?;
    }
    temporary.write_all(bytes).with_path(path)?;
    temporary.as_file().sync_all().with_path(path)?;
    temporary.persist(path).with_path(path)?;
    Ok(())
}

/// Removes a file. A missing file is not an error.
pub fn remove_file(path: &Path) -> Result<()> {
    fs::remove_file(path).if_exists(path)?;
    Ok(())
}

/// Renames `from` to `to`, and first creates the parent directories of `to`.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    failpoint::step("rename")?;
    create_parent(to)?;
    fs::rename(from, to).with_path(from)
}

/// Copies a file, by reflink where the file system supports that. A symbolic link is copied as a
/// link. Fails if `to` exists.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    create_parent(to)?;
    if let Ok(link_target) = fs::read_link(from) {
        return std::os::unix::fs::symlink(link_target, to).with_path(to);
    }
    reflink_copy::reflink_or_copy(from, to).with_path(from)?;
    Ok(())
}

fn create_parent(path: &Path) -> Result<()> {
    let directory = parent(path);
    fs::create_dir_all(directory).with_path(directory)
}
