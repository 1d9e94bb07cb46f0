//! Finds the user's files, whose locations depend on the home directory and on environment variables.

use std::{
    env,
    path::{Path, PathBuf},
};

/// A path whose first component is `~` or a variable, such as `~/.ssh` or `$CARGO_HOME/registry`.
pub(super) type UserPath = &'static str;

/// The directory that each variable stands for when it is not set.
const DEFAULTS: &[(&str, UserPath)] = &[
    ("XDG_CACHE_HOME", "~/.cache"),
    ("XDG_CONFIG_HOME", "~/.config"),
    ("XDG_DATA_HOME", "~/.local/share"),
    ("XDG_STATE_HOME", "~/.local/state"),
    ("CLAUDE_CONFIG_DIR", "~/.claude"),
    ("CODEX_HOME", "~/.codex"),
    ("COPILOT_HOME", "~/.copilot"),
    ("GEMINI_CLI_HOME", "~"),
    ("BUN_INSTALL", "~/.bun"),
    ("CARGO_HOME", "~/.cargo"),
    ("GOMODCACHE", "$GOPATH/pkg/mod"),
    ("GOPATH", "~/go"),
    ("GRADLE_USER_HOME", "~/.gradle"),
    ("NUGET_PACKAGES", "~/.nuget/packages"),
    ("PNPM_HOME", "$XDG_DATA_HOME/pnpm"),
    ("PUB_CACHE", "~/.pub-cache"),
    ("UV_PYTHON_INSTALL_DIR", "$XDG_DATA_HOME/uv/python"),
];

/// Expands a [`UserPath`]. Returns `None` if its variable is not set and has no default.
pub(super) fn resolve(path: &str) -> Option<PathBuf> {
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let base = match first.strip_prefix('$') {
        Some(variable) => resolve_variable(variable)?,
        None => env::home_dir()?,
    };
    // Unlike `join`, this leaves no trailing slash when `rest` is empty.
    Some(base.iter().chain(Path::new(rest)).collect())
}

/// Expands each path, and leaves out those that cannot be expanded.
pub(super) fn resolve_all(paths: &[UserPath]) -> impl Iterator<Item = PathBuf> {
    paths.iter().filter_map(|path| resolve(path))
}

/// Returns the absolute path that a variable holds, or else the variable's default.
fn resolve_variable(name: &str) -> Option<PathBuf> {
    // GOPATH is a list of directories, and Go writes to the first.
    let first_in_list = env::var_os(name).and_then(|value| env::split_paths(&value).next());
    match first_in_list {
        Some(path) if path.is_absolute() => Some(path),
        _ => {
            let (_, default) = DEFAULTS.iter().find(|(variable, _)| *variable == name)?;
            resolve(default)
        }
    }
}
