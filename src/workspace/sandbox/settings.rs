//! The files outside the git directory that decide what git does.

use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use crate::{Code, Error, Result, error::At, git::Checkout, process};

/// What git's configuration of one checkout is made of, and points at.
pub struct SettingFiles {
    /// The files and directories. A relative one is the checkout's own.
    pub paths: Vec<PathBuf>,
    /// Whether `git add` may store files in the LFS directory.
    pub uses_lfs: bool,
}

/// The keys whose values are paths, as git lists them.
const PATH_KEYS: [&[u8]; 3] = [b"core.hookspath", b"core.attributesfile", b"core.excludesfile"];

impl SettingFiles {
    pub fn of(checkout: &Checkout) -> Result<Self> {
        let mut git = process::command("git");
        git.arg("--git-dir").arg(&checkout.git_dir).args(["config", "--list", "--show-origin", "-z"]);
        let listed = git.current_dir(&checkout.dir).output().at("git")?;
        if !listed.status.success() {
            let cause = listed.stderr.to_str_lossy();
            return Err(Error::new(Code::Git, cause.trim(), "Mend git's configuration."));
        }
        let mut found = Self { paths: users_own(), uses_lfs: false };
        let mut fields = listed.stdout.split_str("\0");
        while let (Some(origin), Some(setting)) = (fields.next(), fields.next()) {
            let (key, value) = setting.split_once_str("\n").unwrap_or((setting, b""));
            let named = [origin.strip_prefix(b"file:"), PATH_KEYS.contains(&key).then_some(value)];
            found.paths.extend(named.into_iter().flatten().filter(|path| !path.is_empty()).map(expanded));
            found.uses_lfs |= key.starts_with(b"filter.lfs.");
        }
        found.paths.sort();
        found.paths.dedup();
        // `core.hooksPath=/dev/null` is common, and a read-only mount would shut the device.
        found.paths.retain(|path| !path.starts_with("/dev"));
        Ok(found)
    }
}

fn expanded(path: &[u8]) -> PathBuf {
    let path = Path::new(OsStr::from_bytes(path));
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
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
