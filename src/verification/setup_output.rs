//! Tells whether what `setup` left in the test checkout can stand in for running it again.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use rayon::prelude::*;

use crate::{
    Result,
    error::IoContext,
    model::{ids::Digest, path::RepoPath},
    os::disk,
    worktree::Survives,
};

/// Directories that tools fill inside `node_modules` or a virtualenv, and check for themselves.
const CACHES: [&str; 6] = ["__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".tmp"];

/// A digest of the files in `output`, which changes if a test adds, changes or removes one outside a cache.
/// There is none if the output holds a copy of the project, since that is right for one tree only.
pub fn fingerprint(root: &Path, output: &[RepoPath], is_cache: Survives) -> Result<Option<Digest>> {
    let of_one = |path: &RepoPath| {
        let place = root.join(path);
        let Some(found) = place.symlink_metadata().if_exists(&place)? else { return Ok(Some(None)) };
        if !found.is_dir() {
            let is_copy =
                path.name() == b"direct_url.json" && installs_a_copy(&fs::read(&place).with_path(&place)?);
            return Ok((!is_copy)
                .then(|| Some(Digest::of_json((path, found.len(), found.mtime(), found.mtime_nsec())))));
        }
        let mut inside = disk::list(&place)?;
        inside.retain(|entry| !CACHES.iter().any(|name| entry.ends_with(name)));
        let inside: Vec<_> = inside.iter().map(|entry| RepoPath::of(entry, root)).collect();
        Ok(fingerprint(root, &inside, &|_, _| Ok(false))?.map(Some))
    };
    let digests = output.par_iter().map(|path| match is_cache(path, root.join(path).is_dir())? {
        true if !root.join(path).join("pyvenv.cfg").exists() => Ok(Some(None)),
        _ => of_one(path),
    });
    Ok(digests.collect::<Result<Option<Vec<_>>>>()?.map(Digest::of_json))
}

/// Whether Python's record of an installed package says that it was copied from a directory.
fn installs_a_copy(direct_url: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Value>(direct_url)
        .is_ok_and(|origin| origin.get("dir_info").is_some_and(|info| info["editable"] != true))
}
