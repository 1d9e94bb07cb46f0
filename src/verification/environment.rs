//! Points the scheduler's environment at the tested tree.
//!
//! The scheduler's shell may have its own checkout on PATH or PYTHONPATH, a virtualenv with an editable
//! install, or a build directory that all checkouts share. Each would have the tests run other code.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{Result, error::IoContext, os::disk, scan::check_path, worktree::build_directories};

pub type Variables = Vec<(OsString, OsString)>;

/// Python runs this at its start. It redirects the editable installs of whichever interpreter that is.
const PYTHON_HOOK: &str = include_str!("sitecustomize.py");

pub struct Redirection {
    /// The test checkout.
    pub tested: PathBuf,
    /// The directory of our own state.
    pub own: PathBuf,
    /// The repository's other checkouts.
    pub others: Vec<PathBuf>,
    /// What may lie inside those and is no copy of the code, such as the git directory.
    pub shared: Vec<PathBuf>,
}

impl Redirection {
    pub fn build_dir(&self) -> PathBuf {
        self.own.join("build")
    }

    /// The variables to set, and the paths inside other checkouts that the command may still use.
    ///
    /// A path into another checkout becomes the same path in the tested one. The exception is a tool
    /// or a setting that the tested checkout lacks, such as an active virtualenv or a CARGO_HOME. That is lent.
    pub fn variables(&self) -> Result<(Variables, Vec<PathBuf>)> {
        let is_search_path = |name: &OsStr| name.as_bytes().ends_with(b"PATH");
        let inherited: Vec<_> = env::vars_os()
            .filter(|(name, _)| !["_", "PWD", "OLDPWD"].map(OsStr::new).contains(&&**name))
            .collect();
        let mut lent = Vec::new();
        for (name, value) in &inherited {
            for path in env::split_paths(value) {
                let is_setting = !is_search_path(name) && !build_directories::is_build_variable(name);
                lent.extend(self.to_lend(&path, is_setting));
            }
        }
        let mut variables = vec![("PWD".into(), self.tested.clone().into())];
        for (name, value) in inherited {
            let redirect = |path: PathBuf| match self.locate(&path) {
                Some((real, rest)) if !lent.iter().any(|lent| real.starts_with(lent)) => {
                    self.tested.iter().chain(&rest).collect()
                }
                _ => path,
            };
            let parts: Vec<_> =
                env::split_paths(&value).map(|path| redirect(path).into_os_string()).collect();
            let redirected = parts.join(OsStr::new(":"));
            if redirected != value {
                variables.push((name, redirected));
            }
        }
        for name in build_directories::shared_by_cargo(&self.tested) {
            let private = self.build_dir().join(name.to_lowercase());
            fs::create_dir_all(&private).with_path(&private)?;
            variables.push((name.into(), private.into()));
        }
        let mut python_path = self.write_python_hook()?.into_os_string();
        let redirected =
            variables.iter().find(|(name, _)| name == "PYTHONPATH").map(|(_, value)| value.clone());
        if let Some(rest) = redirected.or_else(|| env::var_os("PYTHONPATH")).filter(|rest| !rest.is_empty()) {
            python_path.extend([OsStr::new(":"), &rest]);
        }
        variables.push(("PYTHONPATH".into(), python_path));
        Ok((variables, lent))
    }

    /// If `path` leads into another checkout, where it leads and what is left of it below that checkout.
    fn locate(&self, path: &Path) -> Option<(PathBuf, PathBuf)> {
        // What follows the colon in a URL starts with two slashes.
        if !path.is_absolute() || path.as_os_str().as_bytes().starts_with(b"//") {
            return None;
        }
        let inside = |real: PathBuf| {
            let rests = self.others.iter().filter_map(|other| real.strip_prefix(other).ok());
            let rest = rests.min_by_key(|rest| rest.as_os_str().len())?.to_owned();
            let stays =
                !rest.iter().any(|part| part == "..") && !self.shared.iter().any(|dir| real.starts_with(dir));
            stays.then_some((real, rest))
        };
        inside(path.to_owned()).or_else(|| inside(check_path::destination(path)?))
    }

    /// What to lend for the sake of `path`: the virtualenv or conda environment around it, or else
    /// the path itself if it is a setting. Nothing is lent that the tested checkout has too.
    fn to_lend(&self, path: &Path, is_setting: bool) -> Option<PathBuf> {
        let (real, rest) = self.locate(path)?;
        let mut candidates =
            real.ancestors().zip(rest.ancestors()).filter(|(_, rest)| !rest.as_os_str().is_empty());
        let is_environment =
            |dir: &Path| ["pyvenv.cfg", "conda-meta"].iter().any(|mark| dir.join(mark).exists());
        let environment = candidates.clone().find(|(dir, _)| is_environment(dir));
        let (lent, rest) = environment.or_else(|| candidates.next().filter(|_| is_setting))?;
        (lent.exists() && !self.tested.join(rest).exists()).then(|| lent.to_owned())
    }

    /// Gives the directory to put first on PYTHONPATH.
    fn write_python_hook(&self) -> Result<PathBuf> {
        let dir = self.own.join("python");
        fs::create_dir_all(&dir).with_path(&dir)?;
        let checkouts: Vec<_> =
            [&self.tested].into_iter().chain(&self.others).map(|dir| dir.as_os_str()).collect();
        disk::replace(&dir.join("checkouts"), checkouts.join(OsStr::new("\0")).as_bytes(), 0o666)?;
        // Python compiles the hook again whenever it is written.
        let hook = dir.join("sitecustomize.py");
        if disk::read_regular(&hook)?.as_deref() != Some(PYTHON_HOOK.as_bytes()) {
            disk::replace(&hook, PYTHON_HOOK.as_bytes(), 0o666)?;
        }
        Ok(dir)
    }
}
