//! Tells whether the files that `setup` left in a test checkout can be reused instead of running it again.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use rayon::prelude::*;
use serde::Serialize;

use crate::{
    Result,
    error::IoContext,
    model::{ids::Digest, path::RepoPath},
    os::disk,
    worktree::PathPredicate,
};

/// Caches that tools keep inside `node_modules` or a virtualenv. The tools check these for themselves, so
/// changes to them do not count.
const NESTED_CACHES: [&str; 6] = ["__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".tmp"];

/// What one path contributes to a fingerprint.
#[derive(Serialize)]
#[serde(untagged)]
enum PathFingerprint {
    /// The path is missing, or is a cache.
    Skipped,
    Present(Digest),
}

/// A digest of the files at and below the paths in `output`. It changes if a test adds, changes or removes a
/// file outside a cache.
///
/// Returns `None` if the output holds an installed copy of the project, which is correct for one tree only.
pub(super) fn fingerprint(
    root: &Path,
    output: &[RepoPath],
    is_cache: PathPredicate,
) -> Result<Option<Digest>> {
    let parts: Option<Vec<PathFingerprint>> =
        output.par_iter().map(|path| fingerprint_path(root, path, is_cache)).collect::<Result<_>>()?;
    Ok(parts.map(Digest::of_json))
}

/// Like [`fingerprint`], for one path.
fn fingerprint_path(
    root: &Path,
    path: &RepoPath,
    is_cache: PathPredicate,
) -> Result<Option<PathFingerprint>> {
    let full_path = root.join(path);
    // A virtualenv may be tagged as a cache, but its packages decide what the tests run.
    if is_cache(path, full_path.is_dir())? && !full_path.join("pyvenv.cfg").exists() {
        return Ok(Some(PathFingerprint::Skipped));
    }
    let Some(metadata) = full_path.symlink_metadata().if_exists(&full_path)? else {
        return Ok(Some(PathFingerprint::Skipped));
    };
    if metadata.is_dir() {
        let children: Vec<_> = disk::list(&full_path)?
            .iter()
            .filter(|child| !NESTED_CACHES.iter().any(|name| child.ends_with(name)))
            .map(|child| RepoPath::of(child, root))
            .collect();
        // `is_cache` applies only to the top-level paths. Below them, everything else counts.
        let digest = fingerprint(root, &children, &|_, _| Ok(false))?;
        return Ok(digest.map(PathFingerprint::Present));
    }
    if path.name() == b"direct_url.json" && is_copy_of_directory(&fs::read(&full_path).with_path(&full_path)?)
    {
        return Ok(None);
    }
    let digest = Digest::of_json((path, metadata.len(), metadata.mtime(), metadata.mtime_nsec()));
    Ok(Some(PathFingerprint::Present(digest)))
}

/// Whether a Python package's `direct_url.json` says that the package was copied from a local directory, as
/// `pip install .` does. An editable install only points at the directory.
fn is_copy_of_directory(direct_url_json: &[u8]) -> bool {
    let Ok(direct_url) = serde_json::from_slice::<serde_json::Value>(direct_url_json) else { return false };
    direct_url.get("dir_info").is_some_and(|dir_info| dir_info["editable"] != true)
}
