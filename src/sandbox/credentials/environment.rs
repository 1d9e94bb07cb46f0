//! Removes credentials from the environment of a confined command.

use std::{collections::BTreeSet, env, ffi::OsString};

use super::{
    VisibleCredentials,
    patterns::{is_credential_variable, strip_url_logins},
};
use crate::{formats::secret, sandbox::git_config};

/// Git reads numbered settings from pairs of variables, such as `GIT_CONFIG_KEY_0` and `GIT_CONFIG_VALUE_0`.
const GIT_KEY_PREFIX: &str = "GIT_CONFIG_KEY_";
const GIT_VALUE_PREFIX: &str = "GIT_CONFIG_VALUE_";

/// What a confined command gets in place of one of our variables.
enum Treatment {
    Keep,
    Replace(String),
    Hide,
}

/// Returns an `env` command that runs a program without the credentials in our environment, or an
/// empty list if there are none to remove.
///
/// The `env` command has to run before bubblewrap, because a confined command can read bubblewrap's
/// own environment.
pub(in crate::sandbox) fn env_wrapper(visible: &VisibleCredentials) -> Vec<OsString> {
    let mut to_unset = Vec::new();
    let mut assignments = Vec::new();
    let mut hidden_git_settings = BTreeSet::new();
    for (raw_name, raw_value) in env::vars_os() {
        let name = raw_name.to_string_lossy();
        if visible.includes_variable(&name) {
            continue;
        }
        match treatment_of(&name, &raw_value.to_string_lossy()) {
            Treatment::Keep => {}
            Treatment::Replace(value) => assignments.push(format!("{name}={value}")),
            Treatment::Hide => {
                if let Some(number) = git_setting_number(&name) {
                    hidden_git_settings.insert(number);
                } else {
                    to_unset.push(raw_name);
                }
            }
        }
    }
    // Git fails if either variable of a numbered setting is missing, so a hidden setting is replaced by a
    // harmless one. Of two assignments to one variable the later wins, so these have to come last.
    for number in hidden_git_settings {
        assignments.push(format!("{GIT_KEY_PREFIX}{number}=work-package.hidden"));
        assignments.push(format!("{GIT_VALUE_PREFIX}{number}="));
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

fn treatment_of(name: &str, value: &str) -> Treatment {
    let stripped = strip_url_logins(value);
    let has_url_login = stripped != value;
    // Without its login, a key such as `url.URL.insteadOf` would be a different setting.
    let is_hidden_git_key =
        name.starts_with(GIT_KEY_PREFIX) && (has_url_login || git_config::is_hidden_key(value));
    // The search for secrets looks at what the command would see. A token that was only a URL's login
    // is gone by now, and one anywhere else hides the whole variable.
    if is_hidden_git_key || is_credential_variable(name) || secret::contains_secret(stripped.as_bytes()) {
        Treatment::Hide
    } else if has_url_login {
        Treatment::Replace(stripped)
    } else {
        Treatment::Keep
    }
}

/// If the variable is the key or the value of a numbered git setting, returns the number as it is spelled.
fn git_setting_number(name: &str) -> Option<String> {
    let number = name.strip_prefix(GIT_KEY_PREFIX).or_else(|| name.strip_prefix(GIT_VALUE_PREFIX))?;
    Some(number.to_owned())
}
