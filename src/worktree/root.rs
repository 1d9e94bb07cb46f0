//! The directory that holds a repository's worktrees, spares and test checkouts.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use crate::{Progress, Result, error::IoContext, git::Repo, model::config::Config, os::disk, store::Local};

/// The directory where worktrees go, with the handles that are needed to make and remove them.
pub struct WorktreeRoot<'a> {
    pub repo: &'a Repo,
    pub local: Local,
    /// The absolute path, with symbolic links resolved. The directory may not exist yet.
    pub dir: PathBuf,
    pub config: &'a Config,
    pub progress: &'a dyn Progress,
}

impl<'a> WorktreeRoot<'a> {
    /// `configured` is the directory that the user chose, relative to the main checkout. By default the root
    /// is beside the repository.
    pub fn new(
        repo: &'a Repo,
        configured: Option<&Path>,
        config: &'a Config,
        progress: &'a dyn Progress,
    ) -> Self {
        let root = match configured {
            Some(dir) => repo.home.join(disk::expand_home(dir)),
            None => default_root(&repo.home),
        };
        // The root itself may be a link, and is only resolved as the parent of something.
        let child = resolve_parents(&root.join("run"));
        Self { repo, local: Local(repo.local_dir()), dir: disk::parent(&child).to_owned(), config, progress }
    }

    /// Creates the root directory, if it is missing.
    pub fn create_dir(&self) -> Result<()> {
        let _lock = self.local.lock_worktrees()?;
        fs::create_dir_all(&self.dir).with_path(&self.dir)?;
        hide_from_git(&self.dir, &self.repo.home)
    }
}

/// Returns `<main checkout>.worktrees`. For a submodule, that path would be inside the superproject, so the
/// root goes beside the outermost superproject: `app/libs/ui` gets `app.libs.ui.worktrees`.
fn default_root(main_checkout: &Path) -> PathBuf {
    let is_superproject = |dir: &&Path| dir.join(".gitmodules").is_file() && dir.join(".git").exists();
    let Some(outermost) = main_checkout.ancestors().skip(1).filter(is_superproject).last() else {
        return main_checkout.with_added_extension("worktrees");
    };
    let submodule_path = main_checkout.strip_prefix(outermost).unwrap_or(outermost);
    let dotted_path = submodule_path.to_string_lossy().replace('/', ".");
    outermost.with_added_extension(dotted_path).with_added_extension("worktrees")
}

/// If the worktree root is inside the main checkout, makes git ignore it.
pub(super) fn hide_from_git(root: &Path, main_checkout: &Path) -> Result<()> {
    let is_inside = root.starts_with(main_checkout) && root != main_checkout;
    if is_inside && !root.join(".gitignore").exists() {
        disk::replace(&root.join(".gitignore"), b"*\n", 0o666)?;
    }
    Ok(())
}

/// Removes each `..` from `path` and resolves the symbolic links among its parent directories. Unlike
/// `canonicalize`, this accepts a path that does not exist, and does not follow the last component.
pub(super) fn resolve_parents(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        resolved = resolved.canonicalize().unwrap_or(resolved);
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
    }
    resolved
}
