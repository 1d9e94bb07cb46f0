//! The files outside the git directory that decide what git does.

use std::{env, fs, path::PathBuf};

use crate::git::GitConfig;

/// The files and directories that a checkout's configuration is made of, and points at.
pub fn setting_files(config: &GitConfig) -> Vec<PathBuf> {
    // `core.hooksPath=/dev/null` is common, and a read-only mount would shut the device.
    users_own().into_iter().chain(config.files.clone()).filter(|path| !path.starts_with("/dev")).collect()
}

/// What stands at `~/.gitconfig`: nothing, a file, or a link to somewhere. A link or an absence
/// cannot be mounted over, so a change of these can only be noticed afterwards.
pub fn global_config_entry() -> Option<Option<PathBuf>> {
    let path = env::home_dir()?.join(".gitconfig");
    path.symlink_metadata().ok().map(|_| fs::read_link(path).ok())
}

/// The places of the user's global settings. Only what exists can be protected, so a missing one is
/// made, empty. Where that fails, a confined command cannot make it either.
fn users_own() -> Vec<PathBuf> {
    let named = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = env::home_dir();
    let files: Vec<_> =
        home.iter().map(|home| home.join(".gitconfig")).chain(named("GIT_CONFIG_GLOBAL")).collect();
    let folder =
        named("XDG_CONFIG_HOME").or(home.map(|home| home.join(".config"))).map(|dir| dir.join("git"));
    // An empty `~/.gitconfig` would hide the other file from `git config --global`.
    if !folder.as_ref().is_some_and(|folder| folder.join("config").exists()) {
        files.iter().for_each(|file| drop(fs::File::create_new(file)));
    }
    folder.iter().for_each(|folder| drop(fs::create_dir_all(folder)));
    files.into_iter().chain(folder).collect()
}
