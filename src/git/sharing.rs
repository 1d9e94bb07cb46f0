//! Applies `core.sharedRepository` to the files that we write into the repository ourselves, so that
//! its other users can still work with them.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use super::{Repo, failure, found};
use crate::{Result, error::IoContext};

const READ_BITS: u32 = 0o444;
const WRITE_BITS: u32 = 0o222;
/// On a directory, this makes new files inherit the directory's group.
const SETGID_BIT: u32 = 0o2000;

/// The permission bits that `core.sharedRepository` asks for.
#[derive(Clone, Copy)]
pub(super) enum Sharing {
    /// These bits are added to those that the umask allows.
    AtLeast(u32),
    /// These bits are used whatever the umask is.
    Exactly(u32),
}

impl Repo {
    /// Reads `core.sharedRepository`. Returns `None` if the umask alone decides permissions.
    pub(super) fn sharing(&self) -> Result<Option<Sharing>> {
        let config = self.raw.config()?;
        let Some(entry) = found(config.get_entry("core.sharedRepository"))? else { return Ok(None) };
        // A key with no value means true.
        let value = if entry.has_value() { entry.value_bytes() } else { b"true" };
        Sharing::parse(&String::from_utf8_lossy(value).to_ascii_lowercase())
    }
}

impl Sharing {
    fn parse(value: &str) -> Result<Option<Self>> {
        match value {
            "umask" | "false" | "no" | "off" | "0" | "" => Ok(None),
            "group" | "true" | "yes" | "on" | "1" => Ok(Some(Self::AtLeast(0o660))),
            "all" | "world" | "everybody" | "2" => Ok(Some(Self::AtLeast(0o664))),
            octal => match u32::from_str_radix(octal, 8) {
                Ok(bits) => Ok(Some(Self::Exactly(bits & (READ_BITS | WRITE_BITS)))),
                Err(_) => Err(failure(format!("core.sharedRepository is {octal:?}, which is no permission"))),
            },
        }
    }

    /// Sets the permissions of an object file or a directory. Does nothing if `path` is missing or
    /// belongs to another user.
    pub(super) fn apply(self, path: &Path) -> Result<()> {
        let Some(metadata) = path.metadata().if_exists(path)? else { return Ok(()) };
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            return Ok(());
        }
        let shared_mode = match self {
            Self::AtLeast(bits) => (metadata.mode() & 0o777) | bits,
            Self::Exactly(bits) => bits,
        };
        let mode = if metadata.is_dir() {
            // Whoever may read a directory may also enter it.
            let execute_bits = (shared_mode & READ_BITS) >> 2;
            shared_mode | execute_bits | SETGID_BIT
        } else {
            // An object never changes, so its file is read-only.
            shared_mode & !WRITE_BITS
        };
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).with_path(path)
    }
}
