//! Reads git's configuration one entry at a time, and writes entries back as a file. This is how a
//! confined command gets an edited copy of the configuration.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bstr::{BString, ByteSlice};

use super::Checkout;
use crate::Result;

/// One key and its value in a configuration file.
#[derive(Debug, Clone, PartialEq)]
pub struct Setting {
    /// The key as `git config --list` prints it, with the section and the name in lower case.
    pub key: BString,
    /// `None` for a key without `=`, which git reads as true.
    pub value: Option<BString>,
}

/// Which level of git's configuration a file belongs to. An included file has the level of the file
/// that includes it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ConfigLevel {
    /// The user's own, such as `~/.gitconfig`.
    Global,
    /// The repository's `config`.
    Repository,
    /// The system's or the worktree's.
    Other,
}

/// A setting, and where git read it.
pub struct ConfigEntry {
    pub level: ConfigLevel,
    pub file: PathBuf,
    pub setting: Setting,
}

impl Setting {
    pub fn new(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        Self { key: key.as_ref().into(), value: Some(value.as_ref().into()) }
    }

    /// Formats `settings` as the text of a configuration file, each under a section header of its own.
    pub fn to_config_file(settings: impl IntoIterator<Item = Self>) -> Vec<u8> {
        let mut text = Vec::new();
        for Self { key, value } in settings {
            // A key is `section.name` or `section.subsection.name`. Only the subsection may contain dots.
            let (prefix, name) = key.rsplit_once_str(".").unwrap_or((b"", &key));
            let header = match prefix.split_once_str(".") {
                Some((section, subsection)) => [section, b" ", &quote(subsection)].concat(),
                None => prefix.to_vec(),
            };
            text.extend([b"[", &header[..], b"]\n\t", name].concat());
            if let Some(value) = value {
                text.extend_from_slice(b" = ");
                text.extend(quote(&value));
            }
            text.push(b'\n');
        }
        text
    }

    /// Parses a setting as `git config --list -z` prints it: the key, then a newline and the value
    /// if there is one.
    fn parse(listed: &[u8]) -> Self {
        match listed.split_once_str("\n") {
            Some((key, value)) => Self::new(key, value),
            None => Self { key: listed.into(), value: None },
        }
    }
}

/// Quotes a value or a subsection's name for a configuration file.
fn quote(text: &[u8]) -> Vec<u8> {
    let escaped = text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
    [b"\"", &escaped[..], b"\""].concat()
}

impl Checkout {
    /// The settings in this checkout's configuration files, in the order that git reads them.
    pub fn config_entries(&self, common_dir: &Path) -> Result<Vec<ConfigEntry>> {
        let listing = self
            .git(&["config", "--list", "--show-scope", "--show-origin", "-z"])
            .env("GIT_COMMON_DIR", common_dir)
            .run()?;
        let fields: Vec<_> = listing.split_str("\0").collect();
        let (records, _) = fields.as_chunks();

        let mut entries = Vec::new();
        for &[level, origin, setting] in records {
            // Skip the settings that come from the command line or the environment.
            let Some(file) = origin.strip_prefix(b"file:") else { continue };
            let level = match level {
                b"global" => ConfigLevel::Global,
                b"local" => ConfigLevel::Repository,
                _ => ConfigLevel::Other,
            };
            let file = self.dir.join(OsStr::from_bytes(file));
            entries.push(ConfigEntry { level, file, setting: Setting::parse(setting) });
        }
        Ok(entries)
    }
}
