//! The temporary directory of one agent. It is deleted when the agent has ended.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use crate::{
    Result,
    error::IoContext,
    os::{disk, process},
};

pub(super) struct TempFiles {
    dir: PathBuf,
    /// Whether `bin` in the directory has a link to our own program.
    has_program: bool,
}

impl TempFiles {
    /// The handoff tells the agent to run `work-package check`. So if that name does not lead to
    /// `own_program`, the agent gets a directory on its PATH in which it does.
    pub fn new(own_program: Option<&Path>) -> Result<Self> {
        let temp_dir = env::temp_dir();
        let dir =
            tempfile::Builder::new().prefix("work-package-agent.").tempdir().with_path(&temp_dir)?.keep();
        let on_path = process::find_program("work-package").and_then(|path| path.canonicalize().ok());
        let to_link = own_program.filter(|program| Some(*program) != on_path.as_deref());
        let files = Self { dir, has_program: to_link.is_some() };
        fs::create_dir(files.scratch_dir()).with_path(&files.dir)?;
        if let Some(program) = to_link {
            fs::create_dir(files.dir.join("bin")).with_path(&files.dir)?;
            symlink(program, files.dir.join("bin/work-package")).with_path(&files.dir)?;
        }
        Ok(files)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// An empty directory for the agent's own use. A reviewer can build a copy of the worktree there.
    pub fn scratch_dir(&self) -> PathBuf {
        self.dir.join("scratch")
    }

    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let mut variables = vec![("WORK_PACKAGE_SCRATCH", self.scratch_dir().into())];
        if self.has_program {
            let mut search_path = self.dir.join("bin").into_os_string();
            search_path.push(":");
            search_path.push(env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into()));
            variables.push(("PATH", search_path));
        }
        variables
    }
}

/// Unlike `tempfile`, this also removes what a build has made read-only.
impl Drop for TempFiles {
    fn drop(&mut self) {
        let _ = disk::remove_tree(&self.dir);
    }
}
