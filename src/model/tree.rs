//! Entries of git trees, and the differences between them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ids::ObjectId, path::RepoPath};

/// What kind of thing a tree entry is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// An ordinary file.
    File = 0o100644,
    /// A file with its executable bit set.
    Executable = 0o100755,
    /// A symbolic link.
    Symlink = 0o120000,
    /// A pointer to a commit of another repository.
    Submodule = 0o160000,
    /// A directory.
    Tree = 0o40000,
}

impl Mode {
    /// The mode that git's or the file system's bits stand for. FIFOs and the like have none.
    pub fn from_bits(bits: u32) -> Option<Self> {
        match bits & 0o170000 {
            0o100000 if bits & 0o100 == 0 => Some(Self::File),
            0o100000 => Some(Self::Executable),
            0o120000 => Some(Self::Symlink),
            0o160000 => Some(Self::Submodule),
            0o040000 => Some(Self::Tree),
            _ => None,
        }
    }

    /// Whether it is a file, executable or not.
    pub fn is_file(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }

    /// Whether its object is a blob.
    pub fn is_blob(self) -> bool {
        self.is_file() || self == Self::Symlink
    }
}

/// What a tree holds at one path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TreeEntry {
    /// Its kind.
    pub mode: Mode,
    /// Its content.
    pub id: ObjectId,
}

/// One path that differs between two trees. Neither side is a directory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    /// The path.
    pub path: RepoPath,
    /// What was there.
    pub old: Option<TreeEntry>,
    /// What is there.
    pub new: Option<TreeEntry>,
}

/// How a path changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// Its content differs.
    Modified,
    /// It is gone.
    Deleted,
    /// Only its executable bit differs.
    Mode,
    /// It is another kind of thing, such as a link in place of a file.
    Type,
    /// A submodule points elsewhere, or has edits inside.
    Submodule,
    /// It is a repository of its own.
    NestedRepository,
    /// It is new, and hidden by an ignore rule that is newer than the base.
    Hidden,
    /// It was dirty when the goal started, and that edit is gone.
    Reverted,
    /// It has a name that git refuses to store.
    ReservedName,
    /// It is past the limit on the size of a changed file.
    TooLarge,
}

impl Change {
    /// How the path changed.
    pub fn kind(&self) -> ChangeKind {
        match (self.old, self.new) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            (Some(old), Some(new)) if old.id == new.id && old.mode.is_file() && new.mode.is_file() => {
                ChangeKind::Mode
            }
            (Some(old), Some(new)) => match (old.mode, new.mode) {
                (Mode::Submodule, Mode::Submodule) => ChangeKind::Submodule,
                (a, b) if a == b || (a.is_file() && b.is_file()) => ChangeKind::Modified,
                _ => ChangeKind::Type,
            },
        }
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Whether this side of a change is a submodule.
pub fn is_submodule(side: Option<TreeEntry>) -> bool {
    side.is_some_and(|node| node.mode == Mode::Submodule)
}

/// The change to `path`, among changes that are sorted by path.
pub fn change_at<'c>(sorted: &'c [Change], path: &RepoPath) -> Option<&'c Change> {
    Some(&sorted[sorted.binary_search_by_key(&path, |change| &change.path).ok()?])
}

/// The paths of `changes`.
pub fn paths(changes: &[Change]) -> Vec<RepoPath> {
    changes.iter().map(|change| change.path.clone()).collect()
}
