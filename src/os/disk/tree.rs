//! Walks and removes whole directory trees. Nothing here follows a symbolic link.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use rayon::prelude::*;
use walkdir::{DirEntry, WalkDir};

use super::remove_file;
use crate::{Result, error::IoContext};

/// Removes whatever is at `path`, including read-only directories. Subdirectories are removed in parallel.
pub fn remove_tree(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path).if_exists(path)? {
        Some(metadata) if metadata.is_dir() => remove_directory(path),
        Some(_) => remove_file(path),
        None => Ok(()),
    }
}

fn remove_directory(path: &Path) -> Result<()> {
    // Nothing can be removed from a read-only directory. If this fails and that matters, the
    // removal below reports it.
    let _ = fs::set_permissions(path, fs::Permissions::from_mode(0o700));

    let mut files = Vec::new();
    let mut subdirectories = Vec::new();
    if let Some(entries) = fs::read_dir(path).if_exists(path)? {
        for entry in entries {
            let entry = entry.with_path(path)?;
            if entry.file_type().with_path(path)?.is_dir() {
                subdirectories.push(entry.path());
            } else {
                files.push(entry.path());
            }
        }
    }
    for file in &files {
        remove_file(file)?;
    }
    subdirectories.par_iter().try_for_each(|subdirectory| remove_directory(subdirectory))?;
    fs::remove_dir(path).if_exists(path)?;
    Ok(())
}

/// Removes `directory` and each of its parents, up to and including `top`, if they are empty.
pub fn remove_empty_dirs(directory: &Path, top: &Path) {
    for ancestor in directory.ancestors().take_while(|ancestor| ancestor.starts_with(top)) {
        // This fails for a directory that is not empty, which is what we want.
        let _ = fs::remove_dir(ancestor);
    }
}

/// The regular files and symbolic links at or below `path`.
pub fn files_below(path: &Path) -> impl Iterator<Item = Result<DirEntry>> {
    WalkDir::new(path).follow_root_links(false).into_iter().filter_map(move |entry| match entry {
        Ok(entry) if entry.file_type().is_file() || entry.file_type().is_symlink() => Some(Ok(entry)),
        Ok(_) => None,
        Err(error) => Some(Err(error).with_path(path)),
    })
}

/// The total size, in bytes, of the files at or below `path`.
pub fn size(path: &Path) -> Result<u64> {
    let mut total = 0;
    for entry in files_below(path) {
        total += entry?.metadata().with_path(path)?.len();
    }
    Ok(total)
}
