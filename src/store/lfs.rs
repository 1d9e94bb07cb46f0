//! Keeps the Git LFS content of rounds and saved work. `git lfs prune` knows nothing of our refs.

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
const LONGEST_POINTER: usize = 1024;

impl Store<'_> {
    pub(super) fn lfs_copies(&self, run: &RunId) -> PathBuf {
        self.local().0.join("lfs").join(run.as_str())
    }

    /// Gives the content behind each pointer among `changes` a second name, which takes no room.
    pub fn keep_lfs_content<'c>(
        &self,
        reader: ObjectReader,
        run: &RunId,
        changes: impl IntoIterator<Item = &'c Change>,
    ) -> Result<()> {
        let (objects, mut batch) = (self.repo.lfs_objects()?, SyncBatch::default());
        if !disk::exists(&objects)? {
            return Ok(());
        }
        for node in changes.into_iter().filter_map(|change| change.new).filter(|node| node.mode.is_file()) {
            if reader.size_of(node.id)? > LONGEST_POINTER {
                continue;
            }
            let pointer = reader.blob(node.id)?;
            let named = pointer.lines().find_map(|line| line.strip_prefix(b"oid sha256:")?.to_str().ok());
            if let Some(name) = named.filter(|name| is_digest(name)) {
                link(&place_in(&objects, name), &self.lfs_copies(run).join(name), &mut batch)?;
            }
        }
        self.repo.sync_later(batch);
        Ok(())
    }

    /// Gives Git LFS back whatever of the run's content it has pruned, and says whether there was any.
    pub fn restore_lfs_content(&self, run: &RunId) -> Result<bool> {
        let mut was_pruned = false;
        for copy in disk::list(&self.lfs_copies(run))? {
            if let Some(name) = copy.file_name().and_then(|name| name.to_str()).filter(|name| is_digest(name))
            {
                let place = place_in(&self.repo.lfs_objects()?, name);
                was_pruned |= !disk::exists(&place)?;
                link(&copy, &place, &mut SyncBatch::default())?;
            }
        }
        Ok(was_pruned)
    }
}

fn is_digest(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn place_in(objects: &Path, name: &str) -> PathBuf {
    objects.join(&name[..2]).join(&name[2..4]).join(name)
}

fn link(from: &Path, to: &Path, batch: &mut SyncBatch) -> Result<()> {
    if disk::exists(to)? || !disk::exists(from)? {
        return Ok(());
    }
    batch.make_directory(disk::parent(to))?;
    if fs::hard_link(from, to).is_err() {
        // The two are on different file systems.
        let draft = tempfile::NamedTempFile::new_in(disk::parent(to)).with_path(to)?;
        fs::copy(from, &draft).with_path(from)?;
        draft.persist(to).with_path(to)?;
    }
    batch.add(to.to_owned());
    Ok(())
}
