//! The optional configuration file.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    policy::{PolicyKeys, Span},
    scope::Scope,
};
use crate::{Code, Error, Result};

/// Where the configuration stands, relative to the scheduler's checkout.
pub const CONFIG_FILE: &str = ".agent/work-package.json";

/// The configuration of work-package. Every key is optional.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Config {
    /// The schema that an editor checks this file against.
    #[serde(rename = "$schema")]
    pub schema: Option<String>,
    /// Where worktrees go, relative to the main checkout.
    pub worktree_root: Option<PathBuf>,
    /// Shell commands that make a new worktree ready. They need `init --trust`.
    pub setup: Vec<String>,
    /// Globs of the files that `setup` depends on, such as a lock file. While they are unchanged, it is not run again.
    pub setup_inputs: Vec<String>,
    /// The project's suite: shell commands that must pass on all that lands. They need `init --trust`.
    pub verify: Vec<String>,
    /// How long one setup or verification command may run.
    pub command_timeout: Span,
    /// How many verifications may run at once in the repository.
    pub parallel_verifications: NonZeroUsize,
    /// Whether verification commands see the tested tree at the path of the scheduler's checkout, where bubblewrap works.
    pub mount_over_checkout: bool,
    /// More directories that confined commands may write, relative to the main checkout or to `~`. They need `init --trust`.
    pub writable: Vec<PathBuf>,
    /// Credentials that confined commands may see: names of variables, and paths that start with `/` or `~/`. They need `init --trust`.
    #[schemars(with = "Vec<String>")]
    pub pass_through: Vec<PassThrough>,
    /// How many released worktrees are kept for reuse.
    pub spares: usize,
    /// Ignored paths that a reused worktree and the test checkout keep, in gitignore syntax.
    pub keep: Vec<String>,
    /// Ignored files that `clean` deletes without rescuing them, in gitignore syntax.
    pub disposable: Vec<String>,
    /// The most bytes of ignored files that `clean` rescues without `--force`.
    pub rescue_limit: u64,
    /// The most bytes that a changed file may have, unless Git LFS stores it.
    pub file_limit: u64,
    /// How strict the process is.
    pub policy: PolicyKeys,
}

/// A credential that is not hidden from confined commands.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub enum PassThrough {
    /// An environment variable, by its name.
    Variable(String),
    /// A file or a directory.
    Path(PathBuf),
}

impl TryFrom<String> for PassThrough {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.starts_with('/') || text.starts_with("~/") {
            Ok(Self::Path(text.into()))
        } else if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            Ok(Self::Variable(text))
        } else {
            Err(format!("{text:?} is neither a variable's name nor a path that starts with / or ~/"))
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            schema: None,
            worktree_root: None,
            setup: Vec::new(),
            setup_inputs: Vec::new(),
            mount_over_checkout: true,
            verify: Vec::new(),
            command_timeout: Span(Duration::from_secs(30 * 60)),
            parallel_verifications: NonZeroUsize::MIN,
            writable: Vec::new(),
            pass_through: Vec::new(),
            spares: 4,
            keep: Vec::new(),
            disposable: Vec::new(),
            rescue_limit: 64 << 20,
            file_limit: 100 << 20,
            policy: PolicyKeys::default(),
        }
    }
}

impl Config {
    /// Reads the configuration's text.
    pub fn parse(text: &str) -> Result<Self> {
        let mut json = serde_json::Deserializer::from_str(text);
        let refuse =
            |cause: String| Error::new(Code::BadConfig, cause, "Correct the file. Every key is optional.");
        let config: Self =
            serde_path_to_error::deserialize(&mut json).map_err(|error| refuse(error.to_string()))?;
        json.end().map_err(|error| refuse(error.to_string()))?;
        config.setup_inputs().map_err(|error| refuse(format!("setupInputs: {error}")))?;
        Ok(config)
    }

    /// Each way in which it loosens confinement, as the text that `init --trust` approves.
    pub fn grants(&self) -> Vec<String> {
        let passed = self.pass_through.iter().map(|entry| match entry {
            PassThrough::Variable(name) => format!("passThrough: {name}"),
            PassThrough::Path(path) => format!("passThrough: {}", path.display()),
        });
        self.writable.iter().map(|dir| format!("writable: {}", dir.display())).chain(passed).collect()
    }

    /// The paths that `setupInputs` matches, if it is set. A name with no slash matches at any depth.
    pub fn setup_inputs(&self) -> Result<Option<Scope>> {
        let is_bare_name = |glob: &&String| !glob.contains(['/', '!']) && *glob != ".";
        let anywhere =
            self.setup_inputs.iter().filter(is_bare_name).map(|name| format!("**/{}", name.trim()));
        let globs: Vec<_> = self.setup_inputs.iter().cloned().chain(anywhere).collect();
        if globs.is_empty() { Ok(None) } else { Scope::new(&globs).map(Some) }
    }
}
