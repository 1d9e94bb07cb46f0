//! Entries of git trees, and the differences between them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ids::ObjectId, path::RepoPath};

/// The kind of a tree entry. Each value is the mode that git stores for that kind.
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
    /// Converts the mode bits of a git entry or of a file on disk. Returns `None` for a FIFO, a socket or
    /// a device, which git cannot store.
    pub fn from_bits(bits: u32) -> Option<Self> {
        const FILE_TYPE: u32 = 0o170000;
        const OWNER_MAY_EXECUTE: u32 = 0o100;
        match bits & FILE_TYPE {
            0o100000 if bits & OWNER_MAY_EXECUTE == 0 => Some(Self::File),
            0o100000 => Some(Self::Executable),
            0o120000 => Some(Self::Symlink),
            0o160000 => Some(Self::Submodule),
            0o040000 => Some(Self::Tree),
            _ => None,
        }
    }

    /// Whether the entry is a regular file, executable or not.
    pub fn is_file(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }

    /// Whether git stores the entry as a blob, as it does for files and symbolic links.
    pub fn is_blob(self) -> bool {
        self.is_file() || self == Self::Symlink
    }
}

/// What a tree holds at one path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TreeEntry {
    /// Says whether `id` names a blob, a tree or a submodule's commit.
    pub mode: Mode,
    /// The object that holds the entry's content.
    pub id: ObjectId,
}

/// One path that differs between two trees. Neither side is a directory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    /// The changed path, relative to the root of the repository.
    pub path: RepoPath,
    /// The entry before the change, or `None` if the path was added.
    pub old: Option<TreeEntry>,
    /// The entry after the change, or `None` if the path was deleted.
    pub new: Option<TreeEntry>,
}

/// How a path changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// The path is new.
    Added,
    /// The content differs.
    Modified,
    /// The path no longer exists.
    Deleted,
    /// Only the executable bit differs.
    Mode,
    /// The kind of entry differs, as when a symbolic link replaces a file.
    Type,
    /// A submodule points to another commit, or has uncommitted edits.
    Submodule,
    /// The path is a git repository, but not a submodule.
    NestedRepository,
    /// The file is new, and is ignored only by a rule that is newer than the base.
    Hidden,
    /// The file had an uncommitted edit when the goal started, and the edit has been undone.
    Reverted,
    /// Git refuses to store the file's name, such as `.GIT`.
    ReservedName,
    /// The file is over the size limit for changed files.
    TooLarge,
}

impl Change {
    /// Classifies the change by comparing its two sides.
    pub fn kind(&self) -> ChangeKind {
        let Some(old) = self.old else { return ChangeKind::Added };
        let Some(new) = self.new else { return ChangeKind::Deleted };
        let both_are_files = old.mode.is_file() && new.mode.is_file();
        if both_are_files && old.id == new.id {
            ChangeKind::Mode
        } else if old.mode == Mode::Submodule && new.mode == Mode::Submodule {
            ChangeKind::Submodule
        } else if both_are_files || old.mode == new.mode {
            ChangeKind::Modified
        } else {
            ChangeKind::Type
        }
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Text shows the same name as JSON does.
        self.serialize(f)
    }
}

/// Whether `side`, the old or the new side of a change, is a submodule.
pub fn is_submodule(side: Option<TreeEntry>) -> bool {
    side.is_some_and(|entry| entry.mode == Mode::Submodule)
}

/// Finds the change to `path` by binary search. The changes must be sorted by path.
pub fn change_at<'c>(sorted: &'c [Change], path: &RepoPath) -> Option<&'c Change> {
    let position = sorted.binary_search_by_key(&path, |change| &change.path).ok()?;
    Some(&sorted[position])
}

/// Copies the path of each change, in the same order.
pub fn paths(changes: &[Change]) -> Vec<RepoPath> {
    changes.iter().map(|change| change.path.clone()).collect()
}
