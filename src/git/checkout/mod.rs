//! A checkout: a directory of working files, with its own HEAD and index.

mod files;
mod head;
mod worktrees;

use std::path::PathBuf;

pub use self::{head::Head, worktrees::resolve_git_dir};
use super::command::Git;

/// The main checkout or a linked worktree.
///
/// We always tell git both directories, so a worker cannot mislead us by editing the `.git` file.
#[derive(Debug, Clone, PartialEq)]
pub struct Checkout {
    /// The top directory of the working files.
    pub dir: PathBuf,
    /// The git directory with this checkout's HEAD and index. For a linked worktree, that is
    /// `worktrees/NAME` in the shared git directory.
    pub git_dir: PathBuf,
}

impl Checkout {
    /// Builds a git command that runs in this checkout.
    pub(super) fn git(&self, args: &[&str]) -> Git<'_> {
        Git::new(&self.git_dir, Some(&self.dir), args)
    }

    /// Treats a git directory as a checkout, for operations that need no working files.
    pub fn without_files(git_dir: PathBuf) -> Self {
        Self { dir: git_dir.clone(), git_dir }
    }

    /// Git's name for a linked worktree, or the empty string for the main checkout.
    pub fn name(&self) -> String {
        let is_linked = self.git_dir.join("commondir").exists();
        if !is_linked {
            return String::new();
        }
        self.git_dir.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The path of the file that holds a sparse checkout's patterns.
    pub fn sparse_checkout_file(&self) -> PathBuf {
        self.git_dir.join("info/sparse-checkout")
    }
}
