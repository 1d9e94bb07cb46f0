//! Recognises credentials in the names of variables, in lines of settings and in URLs.

use crate::formats::pattern::pattern;

/// Variables that give access to a login, although their names do not say so.
const LOGIN_VARIABLES: &[&str] = &[
    "DBUS_SESSION_BUS_ADDRESS",
    "GIT_ASKPASS",
    "GIT_CONFIG_PARAMETERS",
    "SSH_AGENT_PID",
    "SSH_ASKPASS",
    "SSH_AUTH_SOCK",
    "VSCODE_GIT_IPC_HANDLE",
];

/// Whether the name of an environment variable shows that it holds a credential, or gives access to one.
pub(super) fn is_credential_variable(name: &str) -> bool {
    let credential_name = pattern!(
        r"(?i)(token|secret|password|passwd|passphrase|credentials?|apikey|(access|private)_key)(_|$)",
        r"|_(key|pat|pass|pwd|auth|auth_config|jwt|webhook|webhook_url)$",
    );
    LOGIN_VARIABLES.contains(&name) || credential_name.is_match(name) || is_bundler_login(name)
}

/// Whether a line of a settings file sets a credential.
pub(super) fn is_credential_line(line: &str) -> bool {
    let assignment = pattern!(r#"(?i)(token|password|passphrase|secret|_auth|authident|key)"?\s*[=:>]\s*\S"#);
    assignment.is_match(line) || is_bundler_login(line)
}

/// Whether a variable's name, or a line of Bundler's settings, is a login for Bundler.
///
/// Bundler names a login after its server and writes each dot as `__`, as in `BUNDLE_GITHUB__COM`.
/// Its other settings that contain a dot start with one of a few known words.
fn is_bundler_login(setting: &str) -> bool {
    const OTHER_SETTINGS: [&str; 4] = ["BUILD", "GEM", "LOCAL", "MIRROR"];
    let Some(name) = setting.strip_prefix("BUNDLE_") else { return false };
    let Some((first_word, _)) = name.split_once("__") else { return false };
    // After a space, the `__` is in the line's value rather than in its name.
    !first_word.contains(' ') && !OTHER_SETTINGS.contains(&first_word)
}

/// Returns `text` without the logins in its URLs.
///
/// An HTTP URL loses its user name too, because a token is often passed as the user name. Any other
/// URL, such as a database's, loses only its password. The password stays if the server is this
/// machine or a container beside it (an IP address, or a name without a dot), because tests need it.
pub(in crate::sandbox) fn strip_url_logins(text: &str) -> String {
    let http_login = pattern!(r#"(https?://)[^/\s"']+@"#);
    let remote_password = pattern!(r#"(://[^:/\s"']*):[^/\s"']+(@([\w-]+\.)+[A-Za-z]+)"#);
    let text = http_login.replace_all(text, "$1");
    remote_password.replace_all(&text, "$1$2").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credential_variables_are_recognised_and_similar_names_are_not() {
        for name in [
            "GITHUB_TOKEN",
            "PGPASSWORD",
            "AWS_ACCESS_KEY_ID",
            "STRIPE_KEY",
            "npm_config__authToken",
            "AZURE_DEVOPS_EXT_PAT",
            "BUNDLE_GITHUB__COM",
        ] {
            assert!(is_credential_variable(name), "{name}");
        }
        for name in [
            "PWD",
            "OLDPWD",
            "PATH",
            "TOKENIZERS_PARALLELISM",
            "MAX_THINKING_TOKENS",
            "GIT_AUTHOR_NAME",
            "KEYMAP",
            "BUNDLE_BUILD__NOKOGIRI",
        ] {
            assert!(!is_credential_variable(name), "{name}");
        }
    }

    #[test]
    fn a_database_password_is_stripped_only_if_the_server_is_remote() {
        assert_eq!(
            strip_url_logins("postgres://app:pw@db.invalid:5432/x"),
            "postgres://app@db.invalid:5432/x"
        );
        for kept in ["postgres://app:pw@localhost/x", "redis://:pw@127.0.0.1", "ssh://git@forge.invalid/x"] {
            assert_eq!(strip_url_logins(kept), kept);
        }
    }
}
