//! A path inside the repository.

use std::{ffi::OsStr, fmt, os::unix::ffi::OsStrExt, path::Path};

use bstr::{BString, ByteSlice, ByteVec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A path relative to the repository's root. The root itself is the empty path. As in git, a path is
/// bytes and need not be UTF-8.
///
/// Most paths are displayed and serialised unchanged. A path that is not UTF-8, or that starts with a
/// double quote, is written in double quotes with `\xNN` escapes, so that it can be read back exactly.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String", into = "String")]
#[schemars(with = "String")]
pub struct RepoPath(BString);

impl RepoPath {
    /// Wraps bytes that came from git or from a directory listing. They are not validated.
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self(bytes.as_ref().into())
    }

    /// Makes `path` relative to the checkout at `root`. The caller must know that `path` is inside it.
    pub fn of(path: &Path, root: &Path) -> Self {
        Self::new(path.strip_prefix(root).unwrap_or(path).as_os_str().as_bytes())
    }

    /// The path of the entry `name` in this directory.
    pub fn join(&self, name: impl AsRef<[u8]>) -> Self {
        let separator: &[u8] = if self.is_root() { b"" } else { b"/" };
        Self([self.as_bytes(), separator, name.as_ref()].concat().into())
    }

    /// Whether this is the repository's root, which is the empty path.
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The last component: the name of the file or directory.
    pub fn name(&self) -> &[u8] {
        self.0.rsplit_once_str("/").map_or(self.as_bytes(), |(_, name)| name)
    }

    /// The directory that contains this path. The root is its own parent.
    pub fn parent(&self) -> Self {
        Self::new(self.0.rsplit_once_str("/").map_or(&b""[..], |(parent, _)| parent))
    }

    /// The directories that contain this path, outermost first. The root is left out.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        self.0.find_iter("/").map(|end| Self::new(&self.0[..end]))
    }

    /// This path relative to `directory`, or `None` if it is not inside that directory.
    pub fn relative_to(&self, directory: &Self) -> Option<&[u8]> {
        let rest = self.0.strip_prefix(directory.as_bytes())?;
        if directory.is_root() { Some(rest) } else { rest.strip_prefix(b"/") }
    }

    /// Whether this path is `other` or is inside `other`.
    pub fn is_within(&self, other: &Self) -> bool {
        self == other || self.relative_to(other).is_some()
    }

    /// The raw bytes, with no quotes or escapes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<Path> for RepoPath {
    fn as_ref(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }
}

impl fmt::Display for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.to_str() {
            Ok(text) if !text.starts_with('"') => f.pad(text),
            _ => write!(f, "\"{}\"", self.0.escape_bytes()),
        }
    }
}

impl From<RepoPath> for String {
    fn from(path: RepoPath) -> Self {
        path.to_string()
    }
}

impl From<String> for RepoPath {
    fn from(text: String) -> Self {
        match text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(escaped) => Self(Vec::unescape_bytes(escaped).into()),
            None => Self(text.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_reads_back_from_its_text() {
        for name in [&b"a/b c"[..], b"caf\xe9\\x41", b"\"q\"", "über".as_bytes(), b"a\\b"] {
            let path = RepoPath::new(name);
            assert_eq!(RepoPath::from(path.to_string()), path);
        }
    }
}
