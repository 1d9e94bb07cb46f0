//! The repository. Libgit2 does objects, refs and diffs; the `git` program does merges, checkouts,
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
use crate::{Code, Error, Result, error::IoContext, model::ids::ObjectId};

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
    patch::{Binaries, FilePatch},
    quarantine::Quarantine,
    refs::{RefEdit, RefMove, RefsMoved},
    trees::{Entries, git_order},
};

/// The name of a directory's file of attributes.
pub const ATTRIBUTES: &[u8] = b".gitattributes";

/// An open repository.
pub struct Repo {
    raw: Repository,
    /// The handle that knows the caller's HEAD, where `raw` had to be opened elsewhere.
    worktree: Option<Repository>,
    /// The git directory that all worktrees share.
    pub common_dir: PathBuf,
    /// The main checkout, or the repository itself if it is bare.
    pub home: PathBuf,
    /// The checkout that the caller stands in.
    pub here: Option<Checkout>,
    unreferenced: RefCell<storing::Unreferenced>,
    /// The large trees that were read last.
    large_trees: RefCell<HashMap<ObjectId, Arc<Vec<u8>>>>,
}

impl Repo {
    /// Opens the repository that holds `directory`.
    pub fn discover(directory: &Path) -> Result<Self> {
        let raw = open(directory, RepositoryOpenFlags::CROSS_FS).map_err(|error| {
            let hint = "Run the command inside the repository, or pass -C DIR. If the repository was moved, run it from the main checkout.";
            match error.code() {
                git2::ErrorCode::NotFound => Error::new(Code::NoRepository, format!("{} is in no git repository", directory.display()), hint),
                _ => error.into(),
            }
        })?;
        let real = |path: &Path| fs::canonicalize(path).with_path(path);
        let (common_dir, git_dir) = (real(raw.commondir())?, real(raw.path())?);
        // Libgit2 takes a linked worktree's place from a record that a move leaves stale.
        let found = directory.ancestors().find(|above| raw.is_worktree() && above.join(".git").is_file());
        let work_dir = found.or(raw.workdir()).filter(|path| path.exists()).map(real).transpose()?;
        let home = match (raw.is_worktree(), &work_dir) {
            (false, Some(main)) => main.clone(),
            (false, None) => common_dir.clone(),
            (true, _) => main_checkout(&common_dir)?,
        };
        if home.to_str().is_none() {
            let message = format!("the repository's path, {}, is not UTF-8", home.display());
            return Err(Error::new(Code::BadInput, message, "Move it: results name their paths in JSON."));
        }
        opening::require_safe(directory, &[&git_dir, work_dir.as_ref().unwrap_or(&git_dir)])?;
        let is_shallow_worktree = raw.is_worktree() && crate::os::disk::exists(&common_dir.join("shallow"))?;
        let here = work_dir.map(|dir| Checkout { dir, git_dir });
        if is_shallow_worktree {
            // Libgit2 looks for the list of shallow commits in a worktree's own git directory, where it never is.
            return Ok(Self {
                worktree: Some(raw),
                ..Self::new(open_git_dir(&common_dir)?, common_dir, home, here)
            });
        }
        Ok(Self::new(raw, common_dir, home, here))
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

    /// Another handle on the repository, which also reads the object directory `objects`.
    fn with_alternate(&self, objects: &Path) -> Result<Self> {
        let raw = open_git_dir(&self.common_dir)?;
        let path = objects.to_str().ok_or_else(|| failure(format!("{} is not UTF-8", objects.display())))?;
        raw.odb()?.add_disk_alternate(path)?;
        Ok(Self::new(raw, self.common_dir.clone(), self.home.clone(), None))
    }

    /// Where this machine's own state is kept.
    pub fn local_dir(&self) -> PathBuf {
        self.common_dir.join(LOCAL)
    }

    /// Notes where the main checkout is, if git has no record of that for the other worktrees.
    pub fn remember_home(&self) -> Result<()> {
        if main_checkout(&self.common_dir)? == self.home {
            return Ok(());
        }
        let mut batch = crate::os::disk::SyncBatch::default();
        batch.write(&self.local_dir().join(HOME), self.home.as_os_str().as_encoded_bytes(), 0o666)?;
        batch.sync()
    }
}

/// The directory in the git directory that holds this machine's own state.
pub const LOCAL: &str = "work-package";
/// Names the main checkout of a repository made with `--separate-git-dir`.
const HOME: &str = "home";

/// The path of the temporary common directory that a worktree uses while `setup` runs in it.
/// `git_dir` is the worktree's own git directory.
pub fn setup_common_dir(git_dir: &Path) -> PathBuf {
    git_dir.join("work-package-setup")
}

fn main_checkout(common_dir: &Path) -> Result<PathBuf> {
    let note = common_dir.join(LOCAL).join(HOME);
    if let Some(home) = fs::read_to_string(&note).if_exists(&note)? {
        return Ok(home.into());
    }
    let main = open(common_dir, RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT)?;
    let home = main.workdir().unwrap_or(common_dir);
    fs::canonicalize(home).with_path(home)
}

fn oid(id: ObjectId) -> Oid {
    Oid::from_bytes(id.as_bytes()).expect("an object id has the length of one")
}

fn id(oid: Oid) -> ObjectId {
    ObjectId::from_bytes(oid.as_bytes()).expect("an object id has the length of one")
}

/// The hash that ends an index or a pack, in a repository whose ids have this `length`.
fn checksum(length: usize, bytes: &[u8]) -> Vec<u8> {
    use sha2::Digest;
    if length == 20 { sha1::Sha1::digest(bytes).to_vec() } else { sha2::Sha256::digest(bytes).to_vec() }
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
