//! The way out of each kind of failure that git and libgit2 report.

use crate::{Code, Error};

/// Words in a message, in lower case, and the hint that goes with any of them. The first match counts.
const HINTS: &[(&[&str], &str)] = &[
    (
        &["dubious ownership"],
        "If you trust its owner, add the repository to `safe.directory`, as git suggests.",
    ),
    (
        &["unsupported extension", "unsupported repository version"],
        "This version of work-package cannot read that repository format. Upgrade it, or use a clone made without the extension.",
    ),
    (&["no space left", "quota exceeded"], "Free some space on that disk, then repeat the command."),
    (
        &["out of memory", "cannot allocate memory"],
        "Give the command more memory, or keep large files in Git LFS.",
    ),
    (
        &[".lock': file exists", "is locked", "cannot lock references"],
        "Wait for the git command that holds the lock, then repeat this one. If none is running, remove the lock file.",
    ),
    (
        &["tell me who you are", "identity unknown", "empty ident"],
        "Set `user.name` and `user.email` with `git config`, then repeat the command.",
    ),
    (
        &["failed to sign", "gpg", "signing"],
        "Check that `git commit -S` works here, or set `commit.gpgSign` to false.",
    ),
    (&["git-crypt"], "Run `git-crypt unlock` in the main checkout, then repeat the command."),
    (
        &["smudge", "filter"],
        "A filter in `.gitattributes` failed. Check that its program is installed and can reach its content; for Git LFS, try `git lfs fetch`.",
    ),
    (
        &[
            "promisor",
            "could not read from remote",
            "authentication",
            "could not read username",
            "unable to access 'http",
        ],
        "Git needed the remote. Check that `git fetch` works here, then repeat the command.",
    ),
    (
        &["permission denied", "read-only file system", "insufficient permission"],
        "Check the owner and the permissions of that path, then repeat the command.",
    ),
    (
        &["object not found", "bad object", "corrupt", "unable to read", "invalid object", "missing"],
        "An object is missing or damaged. `work-package doctor --repair` mends the run's own, and `git fsck` lists the rest.",
    ),
    (
        &["config"],
        "Correct the configuration file that git names. `git config --list --show-origin` lists them.",
    ),
];

/// A failure of git's, with the hint that fits its message.
pub(super) fn failure(message: impl Into<String>) -> Error {
    let message = message.into();
    let lower = message.to_lowercase();
    let known = HINTS.iter().find(|(signs, _)| signs.iter().any(|sign| lower.contains(sign)));
    let otherwise =
        "Repeat the command. If it fails again, see whether `git status` works in the same place.";
    Error::new(Code::Git, message, known.map_or(otherwise, |(_, hint)| hint))
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        failure(error.message()).with_source(error)
    }
}
