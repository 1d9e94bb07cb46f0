//! Temporary directories under the worktree root, where a rename can move a whole worktree.

use std::{fs, path::PathBuf};

use super::Site;
use crate::{
    Result,
    disk::{self, Lock},
    error::At,
};

const BINS: &str = ".tmp";

/// A directory that is deleted when this is dropped. If its process is killed, the next one sweeps it.
pub struct Bin<'s> {
    site: &'s Site<'s>,
    pub dir: PathBuf,
    _lock: Lock,
}

impl Drop for Bin<'_> {
    fn drop(&mut self) {
        // What cannot be deleted now is swept later.
        let forgotten = self.site.forget(&self.dir.join("checkout")).is_ok();
        let _ = disk::list(&self.dir).map(|all| {
            all.iter().filter(|path| !path.ends_with("lock")).try_for_each(|path| disk::remove_tree(path))
        });
        if forgotten && let Ok(_turn) = self.site.local.lock_worktrees() {
            let _ = disk::remove_file(&self.dir.join("lock"));
            disk::prune(&self.dir, &self.site.root);
        }
    }
}

impl<'s> Site<'s> {
    pub(super) fn bin(&'s self) -> Result<Bin<'s>> {
        self.sweep()?;
        let (bins, _turn) = (self.root.join(BINS), self.local.lock_worktrees()?);
        let dir = fs::create_dir_all(&bins)
            .and_then(|()| tempfile::TempDir::with_prefix_in("", &bins))
            .at(&bins)?
            .keep();
        Ok(Bin { site: self, _lock: Lock::wait(&dir.join("lock"))?, dir })
    }

    /// Deletes what killed processes have left.
    pub fn sweep(&'s self) -> Result<()> {
        let mut abandoned = Vec::new();
        let turn = self.local.lock_worktrees()?;
        for dir in disk::list(&self.root.join(BINS))? {
            if let Ok(Some(lock)) = Lock::attempt(&dir.join("lock")) {
                abandoned.push(Bin { site: self, dir, _lock: lock });
            }
        }
        drop(turn);
        Ok(())
    }
}
