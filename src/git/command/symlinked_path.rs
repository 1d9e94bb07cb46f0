//! Spells a path the way the user reached it, when that was through a symbolic link.
//!
//! Git matches `includeIf "gitdir:…"` against both the real path of the git directory and the path
//! that it was given. Our paths are canonical, so a condition that names the link would never match
//! unless we put the link back.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use crate::os::disk::parent;

/// A directory that has two names.
struct DirectoryAlias {
    /// The name in `$PWD`, which goes through a symbolic link.
    typed: PathBuf,
    /// The canonical name.
    real: PathBuf,
}

/// Rewrites the canonical `path` to go through the same symbolic link as `$PWD`, if it can.
pub(super) fn as_user_typed(path: &Path) -> PathBuf {
    static ALIAS: LazyLock<Option<DirectoryAlias>> = LazyLock::new(find_alias_in_pwd);
    if let Some(alias) = &*ALIAS
        && let Ok(rest) = path.strip_prefix(&alias.real)
    {
        // `join` would add a trailing slash when `rest` is empty.
        return alias.typed.iter().chain(rest).collect();
    }
    path.to_owned()
}

fn find_alias_in_pwd() -> Option<DirectoryAlias> {
    let mut typed = PathBuf::from(std::env::var_os("PWD")?);
    let mut real = typed.canonicalize().ok()?;
    if real == typed || !typed.is_absolute() {
        return None;
    }
    // Drop the trailing components that both names share, until `typed` is the link itself.
    while real.file_name() == typed.file_name() && parent(&typed).canonicalize().ok()? == parent(&real) {
        if !(real.pop() && typed.pop()) {
            return None;
        }
    }
    Some(DirectoryAlias { typed, real })
}
