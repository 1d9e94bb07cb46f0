//! Turns a failure of git or libgit2 into an error that tells the user what to do.

use crate::{Code, Error};

/// A kind of failure that we recognise by its message.
struct KnownGitFailure {
    /// The message contains one of these, when it is put in lower case.
    phrases: &'static [&'static str],
    hint: &'static str,
}

/// The first match wins, so the specific failures come before the general ones.
const KNOWN_FAILURES: &[KnownGitFailure] = &[
    KnownGitFailure {
        phrases: &["dubious ownership"],
        hint: "If you trust its owner, add the repository to `safe.directory`, as git suggests.",
    },
    KnownGitFailure {
        phrases: &["unsupported extension", "unsupported repository version"],
        hint: "This version of work-package cannot read that repository format. Upgrade it, or use a clone made without the extension.",
    },
    KnownGitFailure {
        phrases: &["no space left", "quota exceeded"],
        hint: "Free some space on that disk, then repeat the command.",
    },
    KnownGitFailure {
        phrases: &["out of memory", "cannot allocate memory"],
        hint: "Give the command more memory, or keep large files in Git LFS.",
    },
    KnownGitFailure {
        phrases: &[".lock': file exists", "is locked", "cannot lock references"],
        hint: "Wait for the git command that holds the lock, then repeat this one. If none is running, remove the lock file.",
    },
    KnownGitFailure {
        phrases: &["tell me who you are", "identity unknown", "empty ident"],
        hint: "Set `user.name` and `user.email` with `git config`, then repeat the command.",
    },
    KnownGitFailure {
        phrases: &["failed to sign", "gpg", "signing"],
        hint: "Check that `git commit -S` works here, or set `commit.gpgSign` to false.",
    },
    KnownGitFailure {
        phrases: &["git-crypt"],
        hint: "Run `git-crypt unlock` in the main checkout, then repeat the command.",
    },
    KnownGitFailure {
        phrases: &["smudge", "filter"],
        hint: "A filter in `.gitattributes` failed. Check that its program is installed and can reach its content; for Git LFS, try `git lfs fetch`.",
    },
    KnownGitFailure {
        phrases: &[
            "promisor",
            "could not read from remote",
            "authentication",
            "could not read username",
            "unable to access 'http",
        ],
        hint: "Git needed the remote. Check that `git fetch` works here, then repeat the command.",
    },
    KnownGitFailure {
        phrases: &["permission denied", "read-only file system", "insufficient permission"],
        hint: "Check the owner and the permissions of that path, then repeat the command.",
    },
    KnownGitFailure {
        phrases: &[
            "object not found",
            "bad object",
            "corrupt",
            "unable to read",
            "invalid object",
            "missing",
        ],
        hint: "An object is missing or damaged. `work-package doctor --repair` mends the run's own, and `git fsck` lists the rest.",
    },
    KnownGitFailure {
        phrases: &["config"],
        hint: "Correct the configuration file that git names. `git config --list --show-origin` lists them.",
    },
];

const FALLBACK_HINT: &str =
    "Repeat the command. If it fails again, see whether `git status` works in the same place.";

/// Builds the error for a failure of git or libgit2, with the hint that fits its message.
pub(super) fn failure(message: impl Into<String>) -> Error {
    let message = message.into();
    let hint = hint_for(&message);
    Error::new(Code::Git, message, hint)
}

fn hint_for(message: &str) -> &'static str {
    let message = message.to_lowercase();
    for known in KNOWN_FAILURES {
        if known.phrases.iter().any(|phrase| message.contains(phrase)) {
            return known.hint;
        }
    }
    FALLBACK_HINT
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        failure(error.message()).with_source(error)
    }
}
