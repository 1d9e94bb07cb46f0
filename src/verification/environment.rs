//! Rewrites the scheduler's environment variables so that they point at the test checkout.
//!
//! The scheduler's shell may have its own checkout on PATH or PYTHONPATH, a virtualenv with an
//! editable install, or a build directory that all checkouts share. Any of these would make the
//! tests run the wrong code.
//!
//! So a path into another checkout becomes the same path in the test checkout. The exception is a tool or a
//! setting that the test checkout lacks, such as an active virtualenv or a CARGO_HOME. Such a path is
//! *borrowed*: the variable keeps its value, and the path stays visible to the command.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{Result, error::IoContext, os::disk, scan::check_path, worktree::build_directories};

/// Python runs this script at startup. It redirects the editable installs of whichever
/// interpreter is running.
const PYTHON_HOOK: &str = include_str!("sitecustomize.py");

/// Variables that a shell sets for itself, and that are therefore not rewritten.
const SHELL_VARIABLES: [&str; 3] = ["_", "PWD", "OLDPWD"];

/// Names and values of environment variables.
type EnvVars = Vec<(OsString, OsString)>;

/// The directories that decide how paths in the environment are rewritten.
pub(super) struct PathRedirector {
    pub test_checkout: PathBuf,
    /// The directory beside the test checkout that holds our own state.
    pub state_dir: PathBuf,
    /// The repository's other checkouts, whose code the tests must not run.
    pub other_checkouts: Vec<PathBuf>,
    /// Directories that are never redirected. They may be inside another checkout, but are not its code. The
    /// git directory is one.
    pub exempt_dirs: Vec<PathBuf>,
}

/// The environment for one command.
pub(super) struct RedirectedEnvironment {
    /// The variables to set. If a name appears twice, the later value wins.
    pub variables: EnvVars,
    /// The paths inside other checkouts that the command may still use.
    pub borrowed: Vec<PathBuf>,
}

/// A path that leads into another checkout.
struct PathInCheckout {
    absolute: PathBuf,
    /// The same path, relative to the top of that checkout.
    relative: PathBuf,
}

impl PathRedirector {
    /// The directory that replaces Cargo's shared build directories. It exists only if they needed replacing.
    pub fn private_build_dir(&self) -> PathBuf {
        self.state_dir.join("build")
    }

    /// Works out a command's environment from this process's, and creates the files that it refers to.
    pub fn environment(&self) -> Result<RedirectedEnvironment> {
        let inherited: EnvVars =
            env::vars_os().filter(|(name, _)| !SHELL_VARIABLES.iter().any(|own| name == own)).collect();
        let borrowed = self.paths_to_borrow(&inherited);

        let mut variables = vec![("PWD".into(), self.test_checkout.clone().into())];
        for (name, value) in inherited {
            let redirected = self.redirect_path_list(&value, &borrowed);
            if redirected != value {
                variables.push((name, redirected));
            }
        }
        for name in build_directories::cargo_variables_to_override(&self.test_checkout) {
            let dir = self.private_build_dir().join(name.to_lowercase());
            fs::create_dir_all(&dir).with_path(&dir)?;
            variables.push((name.into(), dir.into()));
        }
        let hook_dir = self.write_python_hook()?;
        let python_path = python_path_starting_with(hook_dir, &variables);
        variables.push(("PYTHONPATH".into(), python_path));
        Ok(RedirectedEnvironment { variables, borrowed })
    }

    /// Redirects each path in a colon-separated list. A value that is not a path comes back unchanged.
    fn redirect_path_list(&self, value: &OsStr, borrowed: &[PathBuf]) -> OsString {
        let paths: Vec<_> =
            env::split_paths(value).map(|path| self.redirect(path, borrowed).into_os_string()).collect();
        paths.join(OsStr::new(":"))
    }

    fn redirect(&self, path: PathBuf, borrowed: &[PathBuf]) -> PathBuf {
        let Some(found) = self.find_in_other_checkout(&path) else { return path };
        if borrowed.iter().any(|dir| found.absolute.starts_with(dir)) {
            return path;
        }
        // `join` would add a trailing slash if the relative path is empty.
        self.test_checkout.iter().chain(&found.relative).collect()
    }

    /// Checks whether `path` leads into another checkout, either as written or through symbolic links.
    fn find_in_other_checkout(&self, path: &Path) -> Option<PathInCheckout> {
        // Splitting a URL at its colon leaves a part that starts with two slashes.
        if !path.is_absolute() || path.as_os_str().as_bytes().starts_with(b"//") {
            return None;
        }
        self.match_checkout(path.to_owned())
            .or_else(|| self.match_checkout(check_path::resolve_write_path(path)?))
    }

    /// Finds the innermost of the other checkouts that contains `absolute`, without following links.
    fn match_checkout(&self, absolute: PathBuf) -> Option<PathInCheckout> {
        let relative = self
            .other_checkouts
            .iter()
            .filter_map(|checkout| absolute.strip_prefix(checkout).ok())
            .min_by_key(|relative| relative.as_os_str().len())?
            .to_owned();
        let may_leave_checkout = relative.iter().any(|component| component == "..");
        if may_leave_checkout || self.exempt_dirs.iter().any(|dir| absolute.starts_with(dir)) {
            return None;
        }
        Some(PathInCheckout { absolute, relative })
    }

    /// Finds the paths in other checkouts that the command needs and the test checkout does not have.
    fn paths_to_borrow(&self, variables: &EnvVars) -> Vec<PathBuf> {
        let mut borrowed = Vec::new();
        for (name, value) in variables {
            // A search path or a build directory leads to code. Any other variable is taken to be a setting.
            let is_setting =
                !name.as_bytes().ends_with(b"PATH") && !build_directories::is_build_variable(name);
            for path in env::split_paths(value) {
                let Some(found) = self.find_in_other_checkout(&path) else { continue };
                let needed = match found.enclosing_python_environment() {
                    Some(environment) => environment,
                    None if is_setting && !found.is_top_of_checkout() => found,
                    None => continue,
                };
                if needed.absolute.exists() && !self.test_checkout.join(&needed.relative).exists() {
                    borrowed.push(needed.absolute);
                }
            }
        }
        borrowed
    }

    /// Writes the Python hook and its list of checkouts, and returns the directory that holds them.
    fn write_python_hook(&self) -> Result<PathBuf> {
        let dir = self.state_dir.join("python");
        fs::create_dir_all(&dir).with_path(&dir)?;
        let mut checkouts = vec![self.test_checkout.as_os_str()];
        checkouts.extend(self.other_checkouts.iter().map(|checkout| checkout.as_os_str()));
        disk::replace(&dir.join("checkouts"), checkouts.join(OsStr::new("\0")).as_bytes(), 0o666)?;
        // Rewriting the hook would make Python compile it again, so a correct one is left alone.
        let hook = dir.join("sitecustomize.py");
        if disk::read_regular(&hook)?.as_deref() != Some(PYTHON_HOOK.as_bytes()) {
            disk::replace(&hook, PYTHON_HOOK.as_bytes(), 0o666)?;
        }
        Ok(dir)
    }
}

impl PathInCheckout {
    fn is_top_of_checkout(&self) -> bool {
        self.relative.as_os_str().is_empty()
    }

    /// The virtualenv or conda environment at or above this path, if there is one below the checkout's top.
    fn enclosing_python_environment(&self) -> Option<Self> {
        let is_environment =
            |dir: &Path| ["pyvenv.cfg", "conda-meta"].iter().any(|marker| dir.join(marker).exists());
        self.absolute
            .ancestors()
            .zip(self.relative.ancestors())
            .find(|(absolute, relative)| !relative.as_os_str().is_empty() && is_environment(absolute))
            .map(|(absolute, relative)| Self { absolute: absolute.to_owned(), relative: relative.to_owned() })
    }
}

/// Puts `first` in front of PYTHONPATH: its value in `redirected` if it is there, or else the inherited one.
fn python_path_starting_with(first: PathBuf, redirected: &EnvVars) -> OsString {
    let rest = match redirected.iter().find(|(name, _)| name == "PYTHONPATH") {
        Some((_, value)) => value.clone(),
        None => env::var_os("PYTHONPATH").unwrap_or_default(),
    };
    let mut python_path = first.into_os_string();
    if !rest.is_empty() {
        python_path.push(":");
        python_path.push(rest);
    }
    python_path
}
