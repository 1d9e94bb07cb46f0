//! Gives a confined command an object directory of its own, so that it cannot delete the repository's history.
//!
//! The real object directory is mounted read-only at another path, and serves as an alternate.
//! From outside the sandbox, we import the objects that the command adds into the real directory.

use std::{
    cell::RefCell,
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use super::{
    mounts::{Mount, Mounts},
    stand_ins::StandIns,
};
use crate::{Result, error::IoContext, git::Repo, os::disk};

/// The directory in git's common directory where the command sees the real `objects` and `lfs`.
/// The two are side by side because Git LFS looks for its files next to an alternate.
const SHARED_DIR: &str = "shared";

const ALTERNATES_FILE: &str = "objects/info/alternates";

/// The git objects and LFS files that one confined command has written.
pub struct PrivateObjects<'a> {
    repo: &'a Repo,
    /// The directory that holds the command's own `objects` and `lfs`.
    dir: PathBuf,
    imported_packs: RefCell<HashSet<PathBuf>>,
}

impl<'a> PrivateObjects<'a> {
    pub(super) fn new(repo: &'a Repo, dir: PathBuf) -> Self {
        Self { repo, dir, imported_packs: RefCell::default() }
    }

    /// Mounts the private directories in place of the real ones. The top of git's common directory
    /// must be a tmpfs, so that bubblewrap can create [`SHARED_DIR`] there.
    pub(super) fn mount(&self, mounts: &mut Mounts) -> Result<()> {
        for name in ["objects/info", "objects/pack", "lfs"] {
            let dir = self.dir.join(name);
            fs::create_dir_all(&dir).with_path(&dir)?;
        }
        let shared_dir = self.repo.common_dir.join(SHARED_DIR);
        for name in ["objects", "lfs"] {
            let real_dir = self.repo.common_dir.join(name);
            if disk::exists(&real_dir)? {
                mounts.set(shared_dir.join(name), Mount::ReadOnlyFrom(real_dir.clone()));
            }
            mounts.set(real_dir, Mount::WritableFrom(self.dir.join(name)));
        }
        self.mount_alternates(mounts, &shared_dir)
    }

    /// Makes the real object directory an alternate of the private one.
    fn mount_alternates(&self, mounts: &mut Mounts, shared_dir: &Path) -> Result<()> {
        let stand_ins = StandIns::of(self.repo);
        let alternates = self.repo.common_dir.join(ALTERNATES_FILE);
        mounts.set(alternates.clone(), stand_ins.mount_with(&path_as_line(&shared_dir.join("objects")))?);
        // The real directory may have alternates too. A relative one would break at the directory's new path.
        if let Some(real_alternates) = disk::read_regular(&alternates)? {
            let absolute = make_alternates_absolute(&real_alternates, &self.repo.common_dir.join("objects"));
            mounts.set(shared_dir.join(ALTERNATES_FILE), stand_ins.mount_with(&absolute)?);
        }
        Ok(())
    }

    /// Copies the new objects and LFS files into the repository. The command may still be running.
    pub(super) fn import(&self) -> Result<()> {
        self.repo.import_lfs(&self.dir.join("lfs"))?;
        self.repo.import_loose(&self.dir.join("objects"))?;
        // Git writes a pack's index last, so a pack that has an index is complete.
        for file in disk::list(&self.dir.join("objects/pack"))? {
            let pack = file.with_extension("pack");
            if is_pack_index(&file) && pack.is_file() && !self.imported_packs.borrow().contains(&pack) {
                self.repo.import_pack(&pack)?;
                self.imported_packs.borrow_mut().insert(pack);
            }
        }
        Ok(())
    }

    /// Imports for the last time, and removes the private directory.
    pub(super) fn import_and_remove(&self) -> Result<()> {
        self.import()?;
        disk::remove_tree(&self.dir)
    }
}

fn is_pack_index(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "idx")
        && file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"pack-"))
}

/// Rewrites an `alternates` file so that its paths no longer depend on where `objects_dir` is mounted.
fn make_alternates_absolute(alternates: &[u8], objects_dir: &Path) -> Vec<u8> {
    let mut rewritten = Vec::new();
    for line in alternates.lines() {
        match line {
            // Blank lines, comments and quoted paths are copied as they are.
            [] | [b'#' | b'"', ..] => {
                rewritten.extend(line);
                rewritten.push(b'\n');
            }
            path => rewritten.extend(path_as_line(&objects_dir.join(path.to_path_lossy()))),
        }
    }
    rewritten
}

fn path_as_line(path: &Path) -> Vec<u8> {
    [path.as_os_str().as_encoded_bytes(), b"\n"].concat()
}
