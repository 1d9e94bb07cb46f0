//! The optional configuration file.

use std::{collections::BTreeMap, num::NonZeroUsize, path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    agent::{AgentDefinition, BuiltInHost},
    ids::AgentName,
    policy::{PolicyKeys, Span},
    scope::Scope,
    text::joined,
};
use crate::{Code, Error, Result};

/// The path of the configuration file, relative to the scheduler's checkout.
pub const CONFIG_FILE: &str = ".agent/work-package.json";

/// The configuration of work-package. Every key is optional.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Config {
    /// The schema that an editor checks this file against.
    #[serde(rename = "$schema")]
    pub schema: Option<String>,
    /// The directory in which worktrees are created, relative to the main checkout.
    pub worktree_root: Option<PathBuf>,
    /// Shell commands that prepare a new worktree. They must be approved with `init --trust`.
    pub setup: Vec<String>,
    /// Globs of the files that `setup` depends on, such as a lock file. `setup` is not run again until one of these files changes.
    pub setup_inputs: Vec<String>,
    /// Shell commands that undo `setup` before a worktree is released. They must be approved with `init --trust`.
    pub teardown: Vec<String>,
    /// The project's suite: shell commands that must pass on everything that lands. They must be approved with `init --trust`.
    pub verify: Vec<String>,
    /// How long one setup or verification command may run.
    pub command_timeout: Span,
    /// How many verifications may run at once in the repository.
    pub parallel_verifications: NonZeroUsize,
    /// Whether the tree under test is mounted at the path of the scheduler's checkout for verification commands. This needs a working bubblewrap.
    pub mount_over_checkout: bool,
    /// Extra directories that confined commands may write to, relative to the main checkout or to `~`. They must be approved with `init --trust`.
    pub writable: Vec<PathBuf>,
    /// Credentials that confined commands may see: names of variables, and paths that start with `/` or `~/`. They must be approved with `init --trust`.
    #[schemars(with = "Vec<String>")]
    pub pass_through: Vec<PassThrough>,
    /// How many released worktrees are kept for reuse.
    pub spares: usize,
    /// Ignored paths that are kept when a worktree or the test checkout is reused, in gitignore syntax.
    pub keep: Vec<String>,
    /// Ignored files that `clean` deletes without rescuing them, in gitignore syntax.
    pub disposable: Vec<String>,
    /// The largest total size, in bytes, of the ignored files that `clean` rescues without `--force`.
    pub rescue_limit: u64,
    /// The largest size, in bytes, of a changed file that Git LFS does not store.
    pub file_limit: u64,
    /// More names for `--agent`, beside those of the built-in hosts.
    #[schemars(with = "BTreeMap<String, AgentDefinition>")]
    pub agents: BTreeMap<AgentName, AgentDefinition>,
    /// The project's review checklist, relative to the main checkout. Every handoff names it.
    pub review_checklist: Option<PathBuf>,
    /// A shell command that `drive` runs, with JSON on stdin, when a goal needs a person or the run ends. It must be approved with `init --trust`.
    pub notify: Option<String>,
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
            teardown: Vec::new(),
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
            agents: BTreeMap::new(),
            review_checklist: None,
            notify: None,
            policy: PolicyKeys::default(),
        }
    }
}

impl Config {
    /// Parses and validates the text of the configuration file.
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

    /// What an agent's name stands for. The configuration may give a built-in host's name another meaning.
    pub fn agent(&self, name: &AgentName) -> Result<AgentDefinition> {
        if let Some(defined) = self.agents.get(name) {
            return Ok(defined.clone());
        }
        let built_in = BuiltInHost::ALL.map(|host| host.to_string());
        match built_in.iter().position(|known| known.eq_ignore_ascii_case(name.as_str())) {
            Some(index) => Ok(AgentDefinition::Host(BuiltInHost::ALL[index].into())),
            None => {
                let known =
                    joined(built_in.into_iter().chain(self.agents.keys().map(AgentName::to_string)), ", ");
                let hint = format!("Use one of {known}, or define it under `agents` in {CONFIG_FILE}.");
                Err(Error::usage(format!("there is no agent {name}"), hint))
            }
        }
    }

    /// All that `init --trust` approves: the commands, and the settings that loosen confinement.
    pub fn texts_to_approve(&self) -> Vec<String> {
        let commands =
            self.setup.iter().chain(&self.teardown).chain(&self.verify).chain(&self.notify).cloned();
        let agents = self.agents.values().filter_map(AgentDefinition::text_to_approve);
        commands.chain(agents).chain(self.grants()).collect()
    }

    /// One line for each setting that loosens confinement. `init --trust` approves these exact lines.
    pub fn grants(&self) -> Vec<String> {
        let writable = self.writable.iter().map(|dir| format!("writable: {}", dir.display()));
        let passed_through = self.pass_through.iter().map(|entry| match entry {
            PassThrough::Variable(name) => format!("passThrough: {name}"),
            PassThrough::Path(path) => format!("passThrough: {}", path.display()),
        });
        writable.chain(passed_through).collect()
    }

    /// The paths that `setupInputs` matches, if it is set. A name with no slash matches at any depth.
    pub fn setup_inputs(&self) -> Result<Option<Scope>> {
        if self.setup_inputs.is_empty() {
            return Ok(None);
        }
        let mut globs = self.setup_inputs.clone();
        for glob in &self.setup_inputs {
            let is_bare_name = !glob.contains(['/', '!']) && glob != ".";
            if is_bare_name {
                globs.push(format!("**/{}", glob.trim()));
            }
        }
        Ok(Some(Scope::new(&globs)?))
    }
}
