//! Keeps the Git LFS content that rounds and saved work refer to.
//!
//! `git lfs prune` does not look at our refs, so it may delete content that only they need.

use std::{
    fs,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use super::Store;
use crate::{
    Result,
    error::IoContext,
    git::ObjectReader,
    model::{ids::RunId, tree::Change},
    os::disk::{self, SyncBatch},
};

/// The most bytes that an LFS pointer may have, by its specification.
const MAX_POINTER_BYTES: usize = 1024;

impl Store<'_> {
    /// The directory that holds the run's links to LFS content, each named by its digest.
    pub(super) fn lfs_copies_dir(&self, run: &RunId) -> PathBuf {
        self.local().0.join("lfs").join(run.as_str())
    }

    /// For each LFS pointer that `changes` add, keeps a hard link to its content. A link uses no disk space.
    pub fn keep_lfs_content<'c>(
        &self,
        reader: ObjectReader,
        run: &RunId,
        changes: impl IntoIterator<Item = &'c Change>,
    ) -> Result<()> {
        let lfs_objects = self.repo.lfs_objects()?;
        if !disk::exists(&lfs_objects)? {
            return Ok(());
        }
        let mut batch = SyncBatch::default();
        let new_entries = changes.into_iter().filter_map(|change| change.new);
        for entry in new_entries.filter(|entry| entry.mode.is_file()) {
            if reader.size_of(entry.id)? > MAX_POINTER_BYTES {
                continue;
            }
            let blob = reader.blob(entry.id)?;
            if let Some(digest) = digest_in_pointer(&blob) {
                let original = lfs_object_path(&lfs_objects, digest);
                link_or_copy(&original, &self.lfs_copies_dir(run).join(digest), &mut batch)?;
            }
        }
        self.repo.sync_later(batch);
        Ok(())
    }

    /// Puts back any of the run's content that Git LFS has pruned. Returns whether there was any.
    pub fn restore_lfs_content(&self, run: &RunId) -> Result<bool> {
        let mut was_pruned = false;
        for copy in disk::list(&self.lfs_copies_dir(run))? {
            if let Some(name) = copy.file_name().and_then(|name| name.to_str()).filter(|name| is_sha256(name))
            {
                let original = lfs_object_path(&self.repo.lfs_objects()?, name);
                was_pruned |= !disk::exists(&original)?;
                link_or_copy(&copy, &original, &mut SyncBatch::default())?;
            }
        }
        Ok(was_pruned)
    }
}

/// Returns the digest of the content that an LFS pointer names, or `None` if `blob` is not a pointer.
fn digest_in_pointer(blob: &[u8]) -> Option<&str> {
    let digest = blob.lines().find_map(|line| line.strip_prefix(b"oid sha256:")?.to_str().ok());
    digest.filter(|digest| is_sha256(digest))
}

fn is_sha256(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The path at which Git LFS stores the content with this digest.
fn lfs_object_path(lfs_objects: &Path, digest: &str) -> PathBuf {
    lfs_objects.join(&digest[..2]).join(&digest[2..4]).join(digest)
}

/// Makes `to` a hard link to `from`, or else a copy. Does nothing if `to` exists or `from` is missing.
fn link_or_copy(from: &Path, to: &Path, batch: &mut SyncBatch) -> Result<()> {
    if disk::exists(to)? || !disk::exists(from)? {
        return Ok(());
    }
    batch.make_directory(disk::parent(to))?;
    if fs::hard_link(from, to).is_err() {
        // The two paths are on different file systems.
        let temp_file = tempfile::NamedTempFile::new_in(disk::parent(to)).with_path(to)?;
        fs::copy(from, &temp_file).with_path(from)?;
        temp_file.persist(to).with_path(to)?;
    }
    batch.add(to.to_owned());
    Ok(())
}
