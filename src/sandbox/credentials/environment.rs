//! Removes credentials from the environment of a confined command.

use std::{env, ffi::OsString};

use super::{
    VisibleCredentials,
    patterns::{is_credential_variable, strip_url_logins},
};
use crate::{formats::secret, sandbox::git_config};

/// Returns an `env` command that runs a program without the credentials in our environment, or an
/// empty list if there are none to remove.
///
/// The `env` command has to run before bubblewrap, because a confined command can read bubblewrap's
/// own environment.
pub(in crate::sandbox) fn env_wrapper(visible: &VisibleCredentials) -> Vec<OsString> {
    let mut to_unset = Vec::new();
    let mut assignments = Vec::new();
    for (raw_name, raw_value) in env::vars_os() {
        let name = raw_name.to_string_lossy();
        let value = raw_value.to_string_lossy();
        if visible.includes_variable(&name) {
            continue;
        }
        let stripped = strip_url_logins(&value);
        let has_url_login = stripped != value;
        if let Some(number) = name.strip_prefix("GIT_CONFIG_KEY_") {
            // Git fails if a numbered setting is missing, so a hidden one gets a harmless key instead.
            if git_config::is_hidden_key(&value) || has_url_login {
                assignments.push(format!("{name}=work-package.hidden"));
                assignments.push(format!("GIT_CONFIG_VALUE_{number}="));
            }
        } else if is_credential_variable(&name) {
            to_unset.push(raw_name);
        } else if has_url_login {
            // The last assignment wins. This one goes first, so that it cannot bring back a
            // `GIT_CONFIG_VALUE_n` that was emptied above.
            assignments.insert(0, format!("{name}={stripped}"));
        } else if secret::contains_secret(value.as_bytes()) {
            to_unset.push(raw_name);
        }
    }
    if to_unset.is_empty() && assignments.is_empty() {
        return Vec::new();
    }

    let mut wrapper = vec![OsString::from("env")];
    for name in to_unset {
        wrapper.extend(["-u".into(), name]);
    }
    wrapper.extend(assignments.into_iter().map(OsString::from));
    wrapper
}
