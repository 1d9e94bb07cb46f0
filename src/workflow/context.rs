//! The handles that every operation is given: the repository, the configuration, the clock and the progress sink.

use std::{
    cell::OnceCell,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;

use super::{confinement::ConfinementMode, project, who::Who};
use crate::{
    Error, Progress, Result, Silent,
    git::Repo,
    model::{config::Config, path::RepoPath},
    os::process,
    store::Store,
    worktree::{SetupSettings, WorktreeOwner},
};

/// What the caller's surroundings say.
#[derive(Clone)]
pub struct Options {
    /// The run, goal and actor to use where a request names none.
    pub defaults: Who,
    /// Where worktrees go, whatever the configuration says.
    pub worktree_root: Option<PathBuf>,
    /// Whether the caller runs inside `exec`, where state cannot be changed.
    pub confined: bool,
    /// The clock that dates journal entries.
    pub clock: fn() -> Timestamp,
    /// Where warnings and progress go.
    pub progress: Arc<dyn Progress>,
    /// When `setup` and verification commands are confined.
    pub sandbox: ConfinementMode,
    /// Whether a verification that fails is run once more before the failure counts.
    pub retry_failed_tests: bool,
    /// The `work-package` program, for agents and their hooks to run. With none, it has to be on their PATH.
    pub own_program: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            defaults: Who::default(),
            worktree_root: None,
            confined: false,
            retry_failed_tests: false,
            own_program: None,
            clock: Timestamp::now,
            progress: Arc::new(Silent),
            sandbox: if process::is_sandbox_off() {
                ConfinementMode::Never
            } else {
                ConfinementMode::AfterConfinedWorker
            },
        }
    }
}

/// A repository, as seen from one directory. Open one for each thread.
pub struct Context {
    pub(crate) repo: Repo,
    /// The directory that the caller is in. Relative paths in a request start from here.
    pub dir: PathBuf,
    /// The options that it was opened with.
    pub options: Options,
    /// The goal whose worktree the caller is in.
    pub(crate) owner: Option<WorktreeOwner>,
    config: OnceCell<Config>,
    /// The files that `.worktreeinclude` names, once they have been listed. That walks a whole checkout.
    pub(super) included_files: OnceCell<Vec<RepoPath>>,
}

impl Context {
    /// Opens the repository that `dir` is in.
    pub fn open(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        let dir = dir.as_ref();
        let dir = dir.canonicalize().map_err(|error| {
            Error::usage(format!("{}: {error}", dir.display()), "Name a directory that exists.")
                .with_source(error)
        })?;
        let mut repo = Repo::discover(&dir)?;
        // A `setup` that was killed has left its own git settings in place, and `repo` has read those.
        if let Some(here) = &repo.here
            && SetupSettings::recover(&here.git_dir)?
        {
            repo = Repo::discover(&dir)?;
        }
        let owner = match &repo.here {
            Some(here) => WorktreeOwner::read(&here.git_dir)?,
            None => None,
        };
        Ok(Self { repo, dir, options, owner, config: OnceCell::new(), included_files: OnceCell::new() })
    }

    /// The configuration in the scheduler's checkout, which is read on first use.
    pub fn config(&self) -> Result<&Config> {
        if let Some(config) = self.config.get() {
            return Ok(config);
        }
        let config = project::read_config(self)?;
        Ok(self.config.get_or_init(|| config))
    }

    /// The shell command that git would page its own output with, if any.
    pub(crate) fn pager(&self) -> Option<OsString> {
        self.repo.pager()
    }

    pub(crate) fn store(&self) -> Store<'_> {
        Store { repo: &self.repo }
    }

    pub(crate) fn progress(&self) -> &dyn Progress {
        &*self.options.progress
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.options.clock)()
    }
}
