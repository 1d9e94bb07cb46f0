//! Reads and writes the git repository.
//!
//! Objects, diffs and the reading of refs use libgit2. We run the `git` program for merges, checkouts,
//! filters, indexes, signing and every move of a ref.

mod advice;
mod batch;
mod binary;
mod checkout;
mod command;
mod config;
mod entries;
mod filters;
mod hashing;
mod history;
mod housekeeping;
mod import;
mod index;
mod index_lock;
mod merge;
mod nested;
mod objects;
mod opening;
mod pack;
mod patch;
mod private;
mod quarantine;
mod recovery;
mod refs;
mod sharing;
mod storing;
mod tree_editing;
mod trees;
mod unreferenced;
mod writing;

use std::{
    cell::RefCell,
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use git2::{Oid, Repository, RepositoryOpenFlags};

use self::{
    advice::failure,
    opening::{open, open_git_dir},
};
use crate::{
    Code, Error, Result,
    error::IoContext,
    model::ids::ObjectId,
    os::disk::{self, SyncBatch},
};

pub use self::{
    batch::{ObjectBatch, ObjectReader},
    checkout::{Checkout, Head, resolve_git_dir},
    command::check_version,
    config::GitConfig,
    entries::{ConfigEntry, ConfigLevel, Setting},
    filters::CONFINE_FILTERS_FILE,
    hashing::FileToHash,
    history::History,
    index::{IndexFile, SECOND, StatData},
    index_lock::{Index, IndexLock},
    merge::{Merge, has_markers},
    patch::{BinaryFiles, FilePatch},
    quarantine::{BlobSource, Quarantine},
    refs::{RefEdit, RefMove, RefsMoved},
    trees::{Entries, git_order},
};

/// The name of the file that sets git's attributes for a directory.
pub const ATTRIBUTES: &[u8] = b".gitattributes";

/// The name of the directory that holds this machine's own state, inside the common git directory.
pub const LOCAL: &str = "work-package";
/// The file in [`LOCAL`] that holds the main checkout's path, if the repository was made with `--separate-git-dir`.
const MAIN_CHECKOUT_FILE: &str = "home";

/// An open repository.
pub struct Repo {
    /// Libgit2's handle.
    raw: Repository,
    /// In a linked worktree of a shallow clone, `raw` is opened on the common git directory. This second
    /// handle is then the one that knows the worktree's HEAD.
    worktree: Option<Repository>,
    /// The git directory that all worktrees share.
    pub common_dir: PathBuf,
    /// The main checkout, or the repository itself if it is bare.
    pub home: PathBuf,
    /// The checkout that the command was run in, if any.
    pub here: Option<Checkout>,
    unreferenced: RefCell<storing::Unreferenced>,
    /// The contents of recently read trees that are too large for libgit2's cache.
    large_trees: RefCell<HashMap<ObjectId, Arc<Vec<u8>>>>,
}

impl Repo {
    /// Opens the repository that contains `directory`.
    pub fn discover(directory: &Path) -> Result<Self> {
        let raw = open_containing(directory)?;
        let common_dir = canonical(raw.commondir())?;
        let git_dir = canonical(raw.path())?;
        let work_dir = find_work_dir(&raw, directory)?;
        let home = if raw.is_worktree() {
            find_main_checkout(&common_dir)?
        } else {
            work_dir.as_ref().unwrap_or(&common_dir).clone()
        };
        if home.to_str().is_none() {
            let message = format!("the repository's path, {}, is not UTF-8", home.display());
            return Err(Error::new(Code::BadInput, message, "Move it: results name their paths in JSON."));
        }
        opening::require_safe(directory, &[&git_dir, work_dir.as_ref().unwrap_or(&git_dir)])?;

        let here = work_dir.map(|dir| Checkout { dir, git_dir });
        // In a linked worktree, libgit2 looks for the list of shallow commits in the worktree's own git
        // directory, but git keeps the list in the common one. So open the common directory as well.
        if raw.is_worktree() && disk::exists(&common_dir.join("shallow"))? {
            let mut repo = Self::new(open_git_dir(&common_dir)?, common_dir, home, here);
            repo.worktree = Some(raw);
            return Ok(repo);
        }
        Ok(Self::new(raw, common_dir, home, here))
    }

    /// Threads cannot share a libgit2 handle. This function gives another thread one of its own, for objects and refs.
    pub fn opener(&self) -> impl Fn() -> Result<Self> + Sync + use<> {
        let (common_dir, home) = (self.common_dir.clone(), self.home.clone());
        move || Ok(Self::new(open_git_dir(&common_dir)?, common_dir.clone(), home.clone(), None))
    }

    fn new(raw: Repository, common_dir: PathBuf, home: PathBuf, here: Option<Checkout>) -> Self {
        Self {
            raw,
            worktree: None,
            common_dir,
            home,
            here,
            unreferenced: RefCell::default(),
            large_trees: RefCell::default(),
        }
    }

    fn objects_dir(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    /// Opens the repository again, so that it can also read from the object directory `objects`.
    fn with_alternate(&self, objects: &Path) -> Result<Self> {
        let raw = open_git_dir(&self.common_dir)?;
        let path = objects.to_str().ok_or_else(|| failure(format!("{} is not UTF-8", objects.display())))?;
        raw.odb()?.add_disk_alternate(path)?;
        Ok(Self::new(raw, self.common_dir.clone(), self.home.clone(), None))
    }

    /// The directory that holds this machine's own state.
    pub fn local_dir(&self) -> PathBuf {
        self.common_dir.join(LOCAL)
    }

    /// Saves the main checkout's path, if a linked worktree could not find that path through git.
    pub fn save_main_checkout_path(&self) -> Result<()> {
        if find_main_checkout(&self.common_dir)? == self.home {
            return Ok(());
        }
        let file = self.local_dir().join(MAIN_CHECKOUT_FILE);
        let mut batch = SyncBatch::default();
        batch.write(&file, self.home.as_os_str().as_encoded_bytes(), 0o666)?;
        batch.sync()
    }
}

/// The path of the temporary common directory that a worktree uses while `setup` runs in it.
/// `git_dir` is the worktree's own git directory.
pub fn setup_common_dir(git_dir: &Path) -> PathBuf {
    git_dir.join("work-package-setup")
}

/// Opens the repository in `directory`, or in the nearest parent that has one.
fn open_containing(directory: &Path) -> Result<Repository> {
    open(directory, RepositoryOpenFlags::CROSS_FS).map_err(|error| {
        if error.code() != git2::ErrorCode::NotFound {
            return error.into();
        }
        let message = format!("{} is in no git repository", directory.display());
        let hint = "Run the command inside the repository, or pass -C DIR. If the repository was moved, run it from the main checkout.";
        Error::new(Code::NoRepository, message, hint)
    })
}

/// Finds the top of the checkout that `raw` was opened in, from `directory`. Returns `None` if the
/// repository is bare or the checkout is gone.
fn find_work_dir(raw: &Repository, directory: &Path) -> Result<Option<PathBuf>> {
    let mut work_dir = raw.workdir();
    if raw.is_worktree() {
        // Libgit2 reads a linked worktree's path from a file, which is out of date if the worktree was moved.
        work_dir = directory.ancestors().find(|dir| dir.join(".git").is_file()).or(work_dir);
    }
    match work_dir {
        Some(dir) if dir.exists() => Ok(Some(canonical(dir)?)),
        _ => Ok(None),
    }
}

/// Finds the main checkout as a linked worktree has to: from the common git directory alone.
fn find_main_checkout(common_dir: &Path) -> Result<PathBuf> {
    let saved_path = common_dir.join(LOCAL).join(MAIN_CHECKOUT_FILE);
    if let Some(main_checkout) = fs::read_to_string(&saved_path).if_exists(&saved_path)? {
        return Ok(main_checkout.into());
    }
    let main = open(common_dir, RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT)?;
    canonical(main.workdir().unwrap_or(common_dir))
}

fn canonical(path: &Path) -> Result<PathBuf> {
    fs::canonicalize(path).with_path(path)
}

/// Converts our object id to libgit2's.
fn oid(id: ObjectId) -> Oid {
    Oid::from_bytes(id.as_bytes()).expect("an object id has the length of one")
}

/// Converts libgit2's object id to ours.
fn id(oid: Oid) -> ObjectId {
    ObjectId::from_bytes(oid.as_bytes()).expect("an object id has the length of one")
}

/// Computes the checksum at the end of an index or a pack. The length of the repository's object ids, in
/// bytes, tells whether it uses SHA-1 or SHA-256.
fn checksum(id_length: usize, bytes: &[u8]) -> Vec<u8> {
    use sha2::Digest;
    if id_length == 20 { sha1::Sha1::digest(bytes).to_vec() } else { sha2::Sha256::digest(bytes).to_vec() }
}

/// Turns libgit2's "not found" into `None`.
fn found<T>(result: Result<T, git2::Error>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.code(), git2::ErrorCode::NotFound | git2::ErrorCode::UnbornBranch) => {
            Ok(None)
        }
        other => Ok(Some(other?)),
    }
}
