//! Finds the changed files that are too large to accept, without reading them.

use super::{
    Workspace,
    hashing::{HashQueue, QueuedFile},
    walk::stat_at,
};
use crate::{
    Result,
    model::{guard::Baseline, ids::ObjectId, path::RepoPath, tree::Change},
};

/// A changed file larger than this is reported as too large, and is not read.
#[derive(Clone, Copy)]
pub struct SizeLimit<'a> {
    pub bytes: u64,
    /// These paths were dirty before the worker started, so they are read whatever their size.
    pub except: &'a Baseline,
    /// The tree of the latest round. Its files were already accepted, perhaps under a higher limit.
    pub frozen: Option<ObjectId>,
}

impl Workspace<'_> {
    /// The queued files that are over the limit and hold new content, except those that Git LFS stores.
    /// `changes` must already include the deletions.
    pub(super) fn oversized_files(
        &self,
        limit: SizeLimit,
        queue: &HashQueue,
        changes: &[Change],
    ) -> Result<Vec<RepoPath>> {
        let mut oversized = Vec::new();
        for (path, file) in queue {
            if !limit.except.contains_key(path)
                && let Some(size) = self.size_if_touched(path, file)?
                && size > limit.bytes
                && !self.may_be_known_content(path, size, limit.frozen, changes)?
            {
                oversized.push(path.clone());
            }
        }
        if !oversized.is_empty() {
            let stored_by_lfs = self.checkout.stored_by_lfs(&oversized)?;
            oversized.retain(|path| !stored_by_lfs.contains(path));
        }
        Ok(oversized)
    }

    /// The size of a queued file. Returns `None` for a tracked file that nobody wrote to, which is in
    /// the queue only because its attributes or its staged mode changed.
    fn size_if_touched(&self, path: &RepoPath, file: &QueuedFile) -> Result<Option<u64>> {
        let stat = if file.old.is_some() { file.stat } else { stat_at(&self.checkout.dir, path)? };
        Ok(stat.map(|stat| stat.size))
    }

    /// Whether the file at `path` may be a renamed file or one that is already frozen, judging by its size.
    fn may_be_known_content(
        &self,
        path: &RepoPath,
        size: u64,
        frozen_tree: Option<ObjectId>,
        changes: &[Change],
    ) -> Result<bool> {
        let frozen = match frozen_tree {
            Some(tree) => self.repo.entry_at(tree, path)?,
            None => None,
        };
        let deleted = changes.iter().filter(|change| change.new.is_none()).filter_map(|change| change.old);
        let mut has_same_size = false;
        for entry in deleted.chain(frozen).filter(|entry| entry.mode.is_file()) {
            has_same_size |= self.repo.size_of(entry.id)? as u64 == size;
        }
        Ok(has_same_size)
    }
}
