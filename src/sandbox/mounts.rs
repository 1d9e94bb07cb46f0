//! The file system as a confined command sees it, and the bubblewrap arguments that produce it.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
};

use crate::{Result, error::IoContext, os::disk};

/// What the command finds at a path, and below that path down to the next mount.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Mount {
    ReadOnly,
    Writable,
    /// An empty, writable directory that disappears when the command ends.
    Tmpfs,
    /// A symbolic link to this target. It can only be made inside a [`Mount::Tmpfs`].
    Symlink(PathBuf),
    /// This other file or directory, writable.
    WritableFrom(PathBuf),
    /// This other file or directory, read-only.
    ReadOnlyFrom(PathBuf),
}

/// A directory to show in place of a checkout.
pub struct Cover {
    /// The checkout to hide.
    pub dir: PathBuf,
    /// The directory that appears at the checkout's path, read-only.
    pub view: PathBuf,
    /// The paths in the real checkout that stay visible. `view` must have a mount point for each.
    pub holes: Vec<PathBuf>,
}

/// The mounts on top of a read-only root. A file is governed by the nearest mount above it. Setting
/// a mount at a path replaces any earlier mount at that path.
#[derive(Debug, Default)]
pub(super) struct Mounts {
    by_path: BTreeMap<PathBuf, Mount>,
}

impl Mounts {
    /// Sets the mount at exactly `path`, without following symbolic links.
    pub fn set(&mut self, path: PathBuf, mount: Mount) {
        self.by_path.insert(path, mount);
    }

    /// Follows symbolic links, and does nothing if `path` does not exist.
    pub fn make_writable(&mut self, path: impl AsRef<Path>) {
        if let Ok(canonical) = path.as_ref().canonicalize() {
            self.set(canonical, Mount::Writable);
        }
    }

    /// Follows symbolic links, and does nothing if `path` does not exist.
    pub fn make_read_only(&mut self, path: impl AsRef<Path>) {
        if let Ok(canonical) = path.as_ref().canonicalize() {
            self.set(canonical, Mount::ReadOnly);
        }
    }

    /// Shows `source` at `path`, where nothing exists. The directory around it keeps its other entries, read-only.
    pub fn add_entry(&mut self, path: &Path, source: &Path) -> Result<()> {
        let dir = disk::parent(path).canonicalize().with_path(path)?;
        for entry in disk::list(&dir)? {
            let mount = fs::read_link(&entry).map_or(Mount::ReadOnly, Mount::Symlink);
            self.set(entry, mount);
        }
        self.set(dir.join(path.file_name().unwrap_or_default()), Mount::ReadOnlyFrom(source.to_owned()));
        self.set(dir, Mount::Tmpfs);
        Ok(())
    }

    /// Removes the mount on a file. The command can then replace the file, if its directory is writable.
    pub fn unmount(&mut self, file: &Path) {
        if let Ok(canonical) = file.canonicalize() {
            self.by_path.remove(&canonical);
        }
    }

    /// Replaces the mounts in a checkout with the cover's view. Mounts inside the holes are kept.
    pub fn cover(&mut self, cover: &Cover) {
        let is_in_hole = |path: &Path| cover.holes.iter().any(|hole| path.starts_with(hole));
        self.by_path.retain(|path, _| !path.starts_with(&cover.dir) || is_in_hole(path));
        self.set(cover.dir.clone(), Mount::ReadOnlyFrom(cover.view.clone()));
        for hole in &cover.holes {
            self.by_path.entry(hole.clone()).or_insert(Mount::ReadOnly);
        }
    }

    /// Whether the command could create a real file at `path`.
    pub fn can_create(&self, path: &Path) -> bool {
        *self.enclosing_mount(path) == Mount::Writable
    }

    /// Returns the nearest mount above `path`, ignoring any mount at `path` itself.
    fn enclosing_mount(&self, path: &Path) -> &Mount {
        path.ancestors().skip(1).find_map(|ancestor| self.by_path.get(ancestor)).unwrap_or(&Mount::ReadOnly)
    }

    /// Returns bubblewrap's arguments for these mounts, with each directory before the mounts inside it.
    pub fn into_args(mut self) -> Vec<OsString> {
        self.pin_writable_ancestors();
        let mut args = Vec::new();
        for (path, mount) in &self.by_path {
            let (flag, source) = match mount {
                Mount::ReadOnly if *self.enclosing_mount(path) == Mount::ReadOnly => continue,
                // `-try`, because another goal's worktree may be released before bubblewrap mounts it.
                Mount::ReadOnly => ("--ro-bind-try", Some(path)),
                Mount::Writable => ("--bind", Some(path)),
                Mount::Tmpfs => ("--tmpfs", None),
                Mount::Symlink(target) => ("--symlink", Some(target)),
                Mount::WritableFrom(source) => ("--bind", Some(source)),
                Mount::ReadOnlyFrom(source) => ("--ro-bind", Some(source)),
            };
            args.push(flag.into());
            if let Some(source) = source {
                args.push(source.into());
            }
            args.push(path.into());
        }
        args
    }

    /// Turns each writable directory above a mount into a mount point, which cannot be renamed.
    ///
    /// Otherwise the command could rename such a directory. The mount inside would move with it, and
    /// the command could then put a forgery at the path that the mount was meant to protect.
    fn pin_writable_ancestors(&mut self) {
        let ancestors = self.by_path.keys().flat_map(|path| path.ancestors().skip(1));
        let renamable: Vec<_> = ancestors
            .filter(|dir| !self.by_path.contains_key(*dir) && self.can_create(dir))
            .map(Path::to_owned)
            .collect();
        for dir in renamable {
            self.set(dir, Mount::Writable);
        }
    }
}

/// Creates an empty file and its directories. A path has to exist before it can be mounted.
pub(super) fn create_file_if_missing(path: &Path) -> Result<()> {
    if disk::exists(path)? {
        return Ok(());
    }
    fs::create_dir_all(disk::parent(path)).with_path(path)?;
    File::options().append(true).create(true).open(path).with_path(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writable_directories_above_a_mount_are_pinned_and_needless_mounts_are_left_out() {
        let mut mounts = Mounts::default();
        mounts.set("/h/code/repo/.git".into(), Mount::ReadOnly);
        mounts.set("/h/code/repo".into(), Mount::ReadOnly);
        mounts.set("/h".into(), Mount::Writable);
        mounts.set("/etc/gitconfig".into(), Mount::ReadOnly);
        let line = mounts.into_args().join(" ".as_ref());
        assert_eq!(line, "--bind /h /h --bind /h/code /h/code --ro-bind-try /h/code/repo /h/code/repo");
    }
}
