//! Gives a confined command an object directory of its own, so that it cannot delete the repository's history.
//!
//! The real directory is mounted read-only at another path, as an alternate. What the command adds
//! is copied to the real one from outside.

use std::{
    cell::RefCell,
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use super::mounts::{Mount, Mounts, StandIns};
use crate::{Result, error::IoContext, git::Repo, os::disk};

/// Where the real `objects` and `lfs` appear in the git directory. Git LFS looks for its files beside an alternate.
const SHARED: &str = "shared";

pub struct PrivateObjects<'a> {
    repo: &'a Repo,
    /// Holds `objects` and `lfs`.
    dir: PathBuf,
    imported_packs: RefCell<HashSet<PathBuf>>,
}

impl<'a> PrivateObjects<'a> {
    pub fn new(repo: &'a Repo, dir: PathBuf) -> Self {
        Self { repo, dir, imported_packs: RefCell::default() }
    }

    /// Mounts them. The top of the git directory has to be a scratch directory.
    pub(super) fn mount(&self, mounts: &mut Mounts) -> Result<()> {
        let (common_dir, stand_ins) = (&self.repo.common_dir, StandIns::of(self.repo));
        let shared = common_dir.join(SHARED);
        for made in ["objects/info", "objects/pack", "lfs"].map(|name| self.dir.join(name)) {
            fs::create_dir_all(&made).with_path(&made)?;
        }
        for name in ["objects", "lfs"] {
            let real = common_dir.join(name);
            if disk::exists(&real)? {
                mounts.set(shared.join(name), Mount::FixedSubstitute(real.clone()));
            }
            mounts.set(real, Mount::Substitute(self.dir.join(name)));
        }
        let line = |path: &Path| [path.as_os_str().as_encoded_bytes(), b"\n"].concat();
        let (objects, alternates) = (common_dir.join("objects"), "objects/info/alternates");
        mounts.set(common_dir.join(alternates), stand_ins.holding(&line(&shared.join("objects")))?);
        // The real directory's own alternates may be relative to where it really is.
        if let Some(listed) = disk::read_regular(&common_dir.join(alternates))? {
            let absolute = |entry: &[u8]| match entry {
                [] | [b'#' | b'"', ..] => [entry, b"\n"].concat(),
                path => line(&objects.join(path.to_path_lossy())),
            };
            mounts.set(
                shared.join(alternates),
                stand_ins.holding(&listed.lines().flat_map(absolute).collect::<Vec<_>>())?,
            );
        }
        Ok(())
    }

    /// Copies what is new to the repository.
    pub fn bring_over(&self) -> Result<()> {
        self.repo.import_lfs(&self.dir.join("lfs"))?;
        self.repo.import_loose(&self.dir.join("objects"))?;
        // Git writes a pack's index last.
        for index in disk::list(&self.dir.join("objects/pack"))? {
            let is_index = index.extension().is_some_and(|ending| ending == "idx")
                && index.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"pack-"));
            let pack = index.with_extension("pack");
            if is_index && pack.is_file() && !self.imported_packs.borrow().contains(&pack) {
                self.repo.import_pack(&pack)?;
                self.imported_packs.borrow_mut().insert(pack);
            }
        }
        Ok(())
    }

    /// Copies what is new for the last time, and removes the directory.
    pub fn close(&self) -> Result<()> {
        self.bring_over()?;
        disk::remove_tree(&self.dir)
    }
}
