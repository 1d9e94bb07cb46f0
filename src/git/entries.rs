//! Git's configuration entry by entry, for making a copy that differs from it.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bstr::{BString, ByteSlice};

use super::Checkout;
use crate::Result;

/// One line of a configuration file.
#[derive(Debug, Clone, PartialEq)]
pub struct Setting {
    /// As git lists it: the section and the name are in lower case.
    pub key: BString,
    /// A key that stands alone has none.
    pub value: Option<BString>,
}

/// Which of git's configurations a file is, or is included by.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Level {
    Global,
    Repository,
    /// The system's or the worktree's.
    Other,
}

/// A setting, and where git read it.
pub struct ConfigEntry {
    pub level: Level,
    pub file: PathBuf,
    pub setting: Setting,
}

impl Setting {
    pub fn new(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        Self { key: key.as_ref().into(), value: Some(value.as_ref().into()) }
    }

    /// The text of a configuration file that holds `settings`.
    pub fn file_of(settings: impl IntoIterator<Item = Self>) -> Vec<u8> {
        let quoted = |text: &[u8]| {
            let escaped = text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
            [b"\"", &escaped[..], b"\""].concat()
        };
        let mut text = Vec::new();
        for Self { key, value } in settings {
            let (group, name) = key.rsplit_once_str(".").unwrap_or((b"", &key));
            let header = match group.split_once_str(".") {
                Some((section, subsection)) => [section, b" ", &quoted(subsection)].concat(),
                None => group.to_vec(),
            };
            let value = value.map(|value| [b" = ", &quoted(&value)[..]].concat()).unwrap_or_default();
            text.extend([b"[", &header[..], b"]\n\t", name, &value, b"\n"].concat());
        }
        text
    }
}

impl Checkout {
    /// The settings in this checkout's configuration files, in the order that git reads them.
    pub fn config_entries(&self, common_dir: &Path) -> Result<Vec<ConfigEntry>> {
        let git = self.git(&["config", "--list", "--show-scope", "--show-origin", "-z"]);
        let listing = git.env("GIT_COMMON_DIR", common_dir).run()?;
        let fields: Vec<_> = listing.split_str("\0").collect();
        let entry = |[scope, origin, line]: &[&[u8]; 3]| {
            let (key, value) =
                line.split_once_str("\n").map_or((*line, None), |(key, value)| (key, Some(value)));
            Some(ConfigEntry {
                level: match *scope {
                    b"global" => Level::Global,
                    b"local" => Level::Repository,
                    _ => Level::Other,
                },
                file: self.dir.join(OsStr::from_bytes(origin.strip_prefix(b"file:")?)),
                setting: Setting { key: key.into(), value: value.map(BString::from) },
            })
        };
        Ok(fields.as_chunks().0.iter().filter_map(entry).collect())
    }
}
