//! Opens repositories with libgit2, but lets git decide which ones are safe to open.
//!
//! Libgit2 refuses some repositories that git accepts: it reads `safe.directory` differently, and it
//! rejects extensions that are newer than it is. Both checks can only be relaxed for the whole
//! process, so we relax one only after a repository has failed it.

use std::{
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{PoisonError, RwLock},
};

use git2::{ErrorCode, Repository, RepositoryOpenFlags};

use super::{command::logged_output, failure};
use crate::{Result, error::IoContext, model::text::one_line, os::process};

/// Extensions that change nothing about how objects and refs are stored.
const HARMLESS_EXTENSIONS: [&str; 3] = ["noop-v1", "partialclone", "submodulepathconfig"];

/// Guards libgit2's global settings. Opening a repository reads them, and [`relax_check`] writes them.
static LIBGIT2_SETTINGS: RwLock<()> = RwLock::new(());

pub(super) fn open(path: &Path, flags: RepositoryOpenFlags) -> Result<Repository, git2::Error> {
    let try_open = || {
        let _reading = LIBGIT2_SETTINGS.read().unwrap_or_else(PoisonError::into_inner);
        let no_ceiling_dirs: [&Path; 0] = [];
        Repository::open_ext(path, flags, no_ceiling_dirs)
    };
    // One repository may fail both checks, one after the other.
    for _ in 0..2 {
        match try_open() {
            Err(error) if relax_check(&error)? => {}
            result => return result,
        }
    }
    try_open()
}

/// Relaxes the check that made libgit2 report `error`. Returns false if the error has another cause.
#[expect(unsafe_code, reason = "libgit2's global settings have no safe interface")]
fn relax_check(error: &git2::Error) -> Result<bool, git2::Error> {
    let _writing = LIBGIT2_SETTINGS.write().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: libgit2 reads these two settings only while it opens a repository, and the write lock
    // keeps every other thread from doing so.
    if error.code() == ErrorCode::Owner {
        unsafe { git2::opts::set_verify_owner_validation(false) }?;
    } else if error.message().contains("unsupported extension") {
        unsafe { git2::opts::set_extensions(&HARMLESS_EXTENSIONS) }?;
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Opens a git directory as a bare repository, with no working files.
pub(super) fn open_git_dir(git_dir: &Path) -> Result<Repository> {
    let flags = RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
    Ok(open(git_dir, flags)?)
}

/// Fails if another user owns one of `repository_dirs`, unless git accepts the repository when it is
/// run in `directory`.
///
/// Git checks the owner only of a repository that it has to search for. Our other git commands are
/// told where the repository is, so they would never make this check.
pub(super) fn require_safe(directory: &Path, repository_dirs: &[&Path]) -> Result<()> {
    let user = rustix::process::geteuid().as_raw();
    for dir in repository_dirs {
        if dir.metadata().with_path(dir)?.uid() != user {
            return require_git_accepts(directory);
        }
    }
    Ok(())
}

fn require_git_accepts(directory: &Path) -> Result<()> {
    let mut git = process::command("git");
    git.args(["rev-parse", "--git-dir"]).current_dir(directory).env("LANGUAGE", "en");
    let output = logged_output(&mut git).with_path("git")?;
    if !output.status.success() {
        return Err(failure(one_line(&String::from_utf8_lossy(&output.stderr))));
    }
    Ok(())
}
