//! Gives the objects that we write the permissions that `core.sharedRepository` asks for.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use super::{Repo, failure};
use crate::{Result, error::IoContext};

/// The permissions of a shared repository's files.
#[derive(Clone, Copy)]
pub(super) enum Sharing {
    /// These, on top of what the umask allows.
    AtLeast(u32),
    Exactly(u32),
}

impl Repo {
    pub(super) fn sharing(&self) -> Result<Option<Sharing>> {
        let config = self.raw.config()?;
        let Some(entry) = super::found(config.get_entry("core.sharedRepository"))? else { return Ok(None) };
        let value =
            if entry.has_value() { entry.value_bytes().to_ascii_lowercase() } else { b"true".to_vec() };
        Ok(match &*String::from_utf8_lossy(&value) {
            "umask" | "false" | "no" | "off" | "0" | "" => None,
            "group" | "true" | "yes" | "on" | "1" => Some(Sharing::AtLeast(0o660)),
            "all" | "world" | "everybody" | "2" => Some(Sharing::AtLeast(0o664)),
            octal => {
                let unknown =
                    |_| failure(format!("core.sharedRepository is {octal:?}, which is no permission"));
                Some(Sharing::Exactly(u32::from_str_radix(octal, 8).map_err(unknown)? & 0o666))
            }
        })
    }
}

impl Sharing {
    /// Sets the permissions of `path`, if it is there and is this user's.
    pub(super) fn apply(self, path: &Path) -> Result<()> {
        let user = rustix::process::geteuid().as_raw();
        let Some(found) = path.metadata().if_exists(path)?.filter(|found| found.uid() == user) else {
            return Ok(());
        };
        let mode = match self {
            Self::AtLeast(bits) => found.mode() & 0o777 | bits,
            Self::Exactly(bits) => bits,
        };
        const SET_GROUP: u32 = 0o2000;
        let mode = if found.is_dir() { mode | (mode & 0o444) >> 2 | SET_GROUP } else { mode & !0o222 };
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).with_path(path)
    }
}
