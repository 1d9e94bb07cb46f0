//! Temporary directories under the worktree root, where a rename can move a whole worktree.

use std::{fs, path::PathBuf};

use super::WorktreeRoot;
use crate::{
    Result,
    error::IoContext,
    os::{disk, lock::Lock},
};

const BINS: &str = ".tmp";
/// The root may be a directory that others use too, so only directories that hold this file are ours to delete.
const MARKER: &str = "work-package.lock";
const PREFIX: &str = "work-package-";

/// A directory that is deleted when this is dropped. If its process is killed, the next one sweeps it.
pub struct TempArea<'s> {
    site: &'s WorktreeRoot<'s>,
    pub dir: PathBuf,
    _lock: Lock,
}

impl Drop for TempArea<'_> {
    fn drop(&mut self) {
        // What cannot be deleted now is swept later.
        let forgotten = self.site.forget(&self.dir.join("checkout")).is_ok();
        let _ = disk::list(&self.dir).map(|all| {
            all.iter().filter(|path| !path.ends_with(MARKER)).try_for_each(|path| disk::remove_tree(path))
        });
        if forgotten && let Ok(_turn) = self.site.local.lock_worktrees() {
            let _ = disk::remove_file(&self.dir.join(MARKER));
            disk::prune(&self.dir, &self.site.root);
        }
    }
}

impl<'s> WorktreeRoot<'s> {
    pub(super) fn bin(&'s self) -> Result<TempArea<'s>> {
        self.sweep()?;
        let (bins, _turn) = (self.root.join(BINS), self.local.lock_worktrees()?);
        let dir = fs::create_dir_all(&bins)
            .and_then(|()| tempfile::TempDir::with_prefix_in(PREFIX, &bins))
            .with_path(&bins)?
            .keep();
        Ok(TempArea {
            site: self,
            _lock: Lock::wait(&dir.join(MARKER), "the removal of old temporary files")?,
            dir,
        })
    }

    /// Deletes what killed processes have left.
    pub fn sweep(&'s self) -> Result<()> {
        let mut abandoned = Vec::new();
        let turn = self.local.lock_worktrees()?;
        for dir in disk::list(&self.root.join(BINS))? {
            if !dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes())) {
                continue;
            }
            if !dir.join(MARKER).is_file() {
                // A process was killed before it marked the directory. This removes only an empty one.
                disk::prune(&dir, &self.root);
            } else if let Ok(Some(lock)) = Lock::attempt(&dir.join(MARKER)) {
                abandoned.push(TempArea { site: self, dir, _lock: lock });
            }
        }
        drop(turn);
        Ok(())
    }
}
