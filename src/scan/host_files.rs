//! Recognises the untracked files that agent hosts drop in a workspace.
//!
//! They are not the worker's edits, so a scan treats them as ignored. Like any ignored file, they are
//! neither tested nor landed.

use std::{os::unix::fs::MetadataExt, path::Path};

use crate::model::path::RepoPath;

/// The directories, besides the top of the workspace, in which a host's sandbox makes placeholders.
const SETTINGS_DIRECTORIES: [&[u8]; 4] = [b".claude", b".codex", b".agents", b".gemini"];

/// What a host writes together with an ignore rule for it.
const IGNORED_BY_HOST: [&[u8]; 6] = [
    b".claude/settings.local.json",
    b".opencode/.gitignore",
    b".opencode/bun.lock",
    b".opencode/node_modules",
    b".opencode/package-lock.json",
    b".opencode/package.json",
];

/// Whether `path` is a mount point that a host's own sandbox has left behind.
///
/// To keep a command from creating `.bashrc` or `.mcp.json`, such a sandbox mounts something over that
/// name. Bubblewrap first makes an empty file there, which nobody may write.
pub(super) fn is_placeholder(root: &Path, path: &RepoPath) -> bool {
    let directory = path.parent();
    if !directory.is_root() && !SETTINGS_DIRECTORIES.contains(&directory.as_bytes()) {
        return false;
    }
    let metadata = root.join(path).symlink_metadata();
    metadata.is_ok_and(|file| file.is_file() && file.len() == 0 && file.mode() & 0o222 == 0)
}

/// Whether a new ignore rule for `path` is a host's doing, and no attempt by the worker to hide a file.
pub(super) fn is_ignored_by_host(path: &RepoPath) -> bool {
    IGNORED_BY_HOST.contains(&path.as_bytes())
}
