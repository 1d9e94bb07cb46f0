//! The file system as a confined command sees it, and bubblewrap's words for that.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::Write,
    path::{Path, PathBuf},
};

use crate::{Result, error::IoContext, git::Repo, model::ids::Digest, os::disk};

/// What stands at a path, and below it as far as the next mount.
#[derive(Debug, Clone, PartialEq)]
pub enum Mount {
    ReadOnly,
    Writable,
    /// An empty directory that ends with the command.
    Scratch,
    /// A symbolic link, in a scratch directory.
    Link(PathBuf),
    /// Another directory in its place.
    Substitute(PathBuf),
    /// Another file in its place, read-only.
    FixedSubstitute(PathBuf),
}

/// The files that are shown in place of others. Each is named by its content, so commands share them.
pub struct StandIns(PathBuf);

impl StandIns {
    pub fn of(repo: &Repo) -> Self {
        Self(repo.local_dir().join("stand-ins"))
    }

    /// The mount of a read-only file with this content.
    pub fn holding(&self, content: &[u8]) -> Result<Mount> {
        let file = self.0.join(format!("{}.{}", Digest::of(content), rustix::process::getuid().as_raw()));
        if !disk::exists(&file)? {
            // Only its owner may read it, since it may be a copy of private settings.
            std::fs::create_dir_all(&self.0).with_path(&self.0)?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.0).with_path(&self.0)?;
            draft.write_all(content).and_then(|()| draft.as_file().sync_all()).with_path(&file)?;
            match draft.persist_noclobber(&file) {
                Err(refused) if refused.error.kind() == std::io::ErrorKind::AlreadyExists => {}
                kept => drop(kept.with_path(&file)?),
            }
        }
        Ok(Mount::FixedSubstitute(file))
    }
}

/// Mounts over a read-only root. The deepest one decides, and of two at one path the later.
#[derive(Debug, Default)]
pub struct Mounts(BTreeMap<PathBuf, Mount>);

impl Mounts {
    pub fn set(&mut self, path: PathBuf, mount: Mount) {
        self.0.insert(path, mount);
    }

    /// Makes what `path` leads to writable, if it exists.
    pub fn open(&mut self, path: impl AsRef<Path>) {
        self.0.extend(path.as_ref().canonicalize().map(|real| (real, Mount::Writable)));
    }

    /// Makes what `path` leads to read-only, if it exists.
    pub fn protect(&mut self, path: impl AsRef<Path>) {
        self.0.extend(path.as_ref().canonicalize().map(|real| (real, Mount::ReadOnly)));
    }

    /// Takes the mount off a file. The file can then be replaced if its directory is writable.
    pub fn unprotect(&mut self, file: &Path) {
        if let Ok(real) = file.canonicalize() {
            self.0.remove(&real);
        }
    }

    /// Puts a view in place of a checkout. The mounts within its holes stay as they are.
    pub fn cover(&mut self, crate::sandbox::Cover { dir, view, holes }: &crate::sandbox::Cover) {
        self.0.retain(|path, _| !path.starts_with(dir) || holes.iter().any(|hole| path.starts_with(hole)));
        self.0.insert(dir.clone(), Mount::FixedSubstitute(view.clone()));
        for hole in holes {
            self.0.entry(hole.clone()).or_insert(Mount::ReadOnly);
        }
    }

    /// Whether a new file could be made at `path`.
    pub fn can_make(&self, path: &Path) -> bool {
        *self.around(path) == Mount::Writable
    }

    /// The mount that `path` lies in.
    fn around(&self, path: &Path) -> &Mount {
        path.ancestors().skip(1).find_map(|above| self.0.get(above)).unwrap_or(&Mount::ReadOnly)
    }

    /// The arguments that make these mounts, each after those above it.
    pub fn words(mut self) -> Vec<OsString> {
        // A mount moves with a directory above it that is renamed, and leaves its name free for a
        // forgery. A mount point cannot be renamed, so each writable directory on the way becomes one.
        let on_the_way = self.0.keys().flat_map(|path| path.ancestors().skip(1));
        let movable: Vec<_> = on_the_way
            .filter(|above| !self.0.contains_key(*above) && *self.around(above) == Mount::Writable)
            .map(|above| (above.to_owned(), Mount::Writable))
            .collect();
        self.0.extend(movable);

        let mut words = Vec::new();
        for (path, mount) in &self.0 {
            let (flag, source) = match mount {
                Mount::ReadOnly if *self.around(path) == Mount::ReadOnly => continue,
                // Another goal's worktree may be released before bubblewrap gets to it.
                Mount::ReadOnly => ("--ro-bind-try", Some(path)),
                Mount::Writable => ("--bind", Some(path)),
                Mount::Scratch => ("--tmpfs", None),
                Mount::Link(target) => ("--symlink", Some(target)),
                Mount::Substitute(source) => ("--bind", Some(source)),
                Mount::FixedSubstitute(source) => ("--ro-bind", Some(source)),
            };
            words.push(flag.into());
            words.extend(source.into_iter().chain([path]).map(OsString::from));
        }
        words
    }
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
        let line = mounts.words().join(" ".as_ref());
        assert_eq!(line, "--bind /h /h --bind /h/code /h/code --ro-bind-try /h/code/repo /h/code/repo");
    }
}
