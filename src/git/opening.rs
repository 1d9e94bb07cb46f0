//! Opens repositories with libgit2, and leaves it to git to say which may be opened.
//!
//! Libgit2 has its own reading of `safe.directory`, and refuses extensions that are newer than it is.
//! Both can only be changed for the whole process, so that is done when a repository needs it and not before.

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

/// Held to open a repository, and exclusively to change the settings that opening reads.
static SETTINGS: RwLock<()> = RwLock::new(());

pub(super) fn open(path: &Path, flags: RepositoryOpenFlags) -> Result<Repository, git2::Error> {
    let attempt = || {
        let _reading = SETTINGS.read().unwrap_or_else(PoisonError::into_inner);
        Repository::open_ext(path, flags, [] as [&Path; 0])
    };
    let mut opened = attempt();
    // One repository may need both changes.
    for _ in 0..2 {
        match &opened {
            Err(error) if lift_objection(error)? => opened = attempt(),
            _ => break,
        }
    }
    opened
}

/// Changes the setting that made libgit2 refuse a repository, and says whether there was one.
#[expect(unsafe_code, reason = "libgit2's global settings have no safe interface")]
fn lift_objection(error: &git2::Error) -> Result<bool, git2::Error> {
    let _writing = SETTINGS.write().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: libgit2 reads these two settings only while it opens a repository, and the lock excludes that.
    if error.code() == ErrorCode::Owner {
        unsafe { git2::opts::set_verify_owner_validation(false) }.map(|()| true)
    } else if error.message().contains("unsupported extension") {
        unsafe { git2::opts::set_extensions(&HARMLESS_EXTENSIONS) }.map(|()| true)
    } else {
        Ok(false)
    }
}

/// Opens a git directory by itself, with no working files.
pub(super) fn open_git_dir(git_dir: &Path) -> Result<Repository> {
    let flags = RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
    Ok(open(git_dir, flags)?)
}

/// Refuses a repository that belongs to another user, unless git accepts it from `directory`. We always
/// tell git where the repository is, and git checks the owner only of one that it has to find.
pub(super) fn require_safe(directory: &Path, parts: &[&Path]) -> Result<()> {
    let user = rustix::process::geteuid().as_raw();
    for part in parts {
        if part.metadata().with_path(part)?.uid() != user {
            let mut git = process::command("git");
            git.args(["rev-parse", "--git-dir"]).current_dir(directory).env("LANGUAGE", "en");
            let asked = logged_output(&mut git).with_path("git")?;
            let refusal = || failure(one_line(&String::from_utf8_lossy(&asked.stderr)));
            return if asked.status.success() { Ok(()) } else { Err(refusal()) };
        }
    }
    Ok(())
}
