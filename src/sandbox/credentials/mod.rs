//! Hides the user's credentials from a confined command.
//!
//! [`VisibleCredentials`] lists the exceptions: the model provider's key, which the agent needs,
//! and whatever the configuration passes through. `files.rs` hides all other credentials on disk,
//! and `environment.rs` removes them from the environment. Both use `patterns.rs` to recognise one.

mod environment;
mod files;
mod patterns;
mod visible;

use std::{fs, io::ErrorKind, path::Path};

pub(super) use self::{
    environment::env_wrapper, files::hide_files, patterns::strip_url_logins, visible::VisibleCredentials,
};
use crate::{Result, error::IoContext};

/// Reads a settings file. Returns `None` if the file is missing or we are not allowed to read it.
fn read_settings_file(path: &Path) -> Result<Option<String>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
        read => read.if_exists(path)?,
    };
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}
