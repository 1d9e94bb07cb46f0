//! Hides the files that hold credentials, by mounting something harmless over each.

use std::{
    env,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use super::{
    VisibleCredentials,
    patterns::{is_credential_line, strip_url_logins},
    read_settings_file,
};
use crate::{
    Result,
    error::IoContext,
    formats::secret,
    sandbox::{
        mounts::{Mount, Mounts},
        stand_ins::StandIns,
        user_path::{UserPath, resolve_all},
    },
};

/// Files, directories and sockets that hold a login or give access to one. Each is hidden entirely.
const LOGINS: &[UserPath] = &[
    "~/.ssh",
    "~/.gnupg",
    "$GNUPGHOME",
    "~/.netrc",
    "$NETRC",
    "~/.pgpass",
    "~/.my.cnf",
    "~/.mylogin.cnf",
    "~/.password-store",
    "~/.1password",
    "$XDG_CONFIG_HOME/op",
    "$XDG_CONFIG_HOME/sops",
    "$XDG_DATA_HOME/keyrings",
    "$XDG_DATA_HOME/kwalletd",
    "$XDG_DATA_HOME/python_keyring",
    "$XDG_RUNTIME_DIR/bus",
    "$XDG_RUNTIME_DIR/gcr",
    "$XDG_RUNTIME_DIR/gnupg",
    "$XDG_RUNTIME_DIR/keyring",
    // Git and the forges
    "~/.git-credentials",
    "~/.git-credential-cache",
    "~/.gcm",
    "$XDG_CACHE_HOME/git/credential",
    "$XDG_CONFIG_HOME/git/credentials",
    "$XDG_CONFIG_HOME/gh",
    "$GH_CONFIG_DIR",
    "$XDG_CONFIG_HOME/glab-cli",
    "$GLAB_CONFIG_DIR",
    "$XDG_CONFIG_HOME/hub",
    "$XDG_CONFIG_HOME/tea",
    // Clouds
    "~/.aws",
    "$AWS_SHARED_CREDENTIALS_FILE",
    "$AWS_WEB_IDENTITY_TOKEN_FILE",
    "~/.azure",
    "$AZURE_CONFIG_DIR",
    "~/.config/gcloud",
    "$CLOUDSDK_CONFIG",
    "$GOOGLE_APPLICATION_CREDENTIALS",
    "~/.boto",
    "~/.s3cfg",
    "~/.oci",
    "~/.kube",
    "$KUBECONFIG",
    "~/.docker/config.json",
    "$DOCKER_CONFIG/config.json",
    "$XDG_CONFIG_HOME/containers/auth.json",
    "$XDG_RUNTIME_DIR/containers/auth.json",
    "~/.fly/config.yml",
    "~/.pulumi/credentials.json",
    "~/.terraform.d/credentials.tfrc.json",
    "~/.vault-token",
    "$XDG_CONFIG_HOME/.wrangler",
    "$XDG_CONFIG_HOME/doctl",
    "$XDG_CONFIG_HOME/hcloud",
    "$XDG_CONFIG_HOME/netlify",
    "$XDG_CONFIG_HOME/rclone",
    "$XDG_DATA_HOME/com.vercel.cli",
    // Package registries
    "$CARGO_HOME/credentials",
    "$CARGO_HOME/credentials.toml",
    "~/.gem/credentials",
    "$XDG_DATA_HOME/gem/credentials",
    "~/.pypirc",
    "$XDG_CONFIG_HOME/composer/auth.json",
    "$XDG_CONFIG_HOME/pypoetry/auth.toml",
    "$XDG_DATA_HOME/uv/credentials",
    "$XDG_CACHE_HOME/huggingface/token",
    "$XDG_CACHE_HOME/huggingface/stored_tokens",
    // The socket of the SSH agent
    "$SSH_AUTH_SOCK",
];

/// Files that may hold a registry's token among settings that the command still needs. They have
/// one setting on each line, so only the lines with credentials are hidden.
const MIXED_FILES: &[UserPath] = &[
    "~/.npmrc",
    "$NPM_CONFIG_USERCONFIG",
    "~/.yarnrc.yml",
    "~/.bunfig.toml",
    "$XDG_CONFIG_HOME/.bunfig.toml",
    "~/.bundle/config",
    "$XDG_CONFIG_HOME/pnpm/rc",
    "$XDG_CONFIG_HOME/pip/pip.conf",
    "$XDG_CONFIG_HOME/uv/uv.toml",
    "$CARGO_HOME/config.toml",
    "$GRADLE_USER_HOME/gradle.properties",
    "~/.m2/settings.xml",
];

/// Hides every credential on disk that is not `visible`. `git_stores` are the files in which git's
/// configuration says that credentials are stored.
pub(in crate::sandbox) fn hide_files(
    mounts: &mut Mounts,
    stand_ins: &StandIns,
    git_stores: Vec<PathBuf>,
    visible: &VisibleCredentials,
) -> Result<()> {
    for path in resolve_all(LOGINS).chain(git_stores) {
        let Some(login) = path_to_hide(&path, visible)? else { continue };
        if login.is_dir() {
            hide_directory(mounts, &login, visible);
        } else {
            let stand_in = stand_ins.mount_with(empty_content_for(&login))?;
            mounts.set(login, stand_in);
        }
    }
    for path in resolve_all(MIXED_FILES) {
        let Some(file) = path_to_hide(&path, visible)? else { continue };
        let Some(text) = read_settings_file(&file)? else { continue };
        let filtered = without_credentials(&text, visible);
        if filtered != text {
            mounts.set(file, stand_ins.mount_with(filtered.as_bytes())?);
        }
    }
    Ok(())
}

/// Returns the canonical form of `path`, or `None` if there is nothing to hide there.
fn path_to_hide(path: &Path, visible: &VisibleCredentials) -> Result<Option<PathBuf>> {
    let canonical = match path.canonicalize() {
        // If we cannot reach the path, the command cannot reach it either.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
        found => found.if_exists(path)?,
    };
    let Some(canonical) = canonical else { return Ok(None) };
    if visible.includes_path(&canonical) || is_device_or_home(&canonical) {
        return Ok(None);
    }
    Ok(Some(canonical))
}

/// A variable may name `/dev/null` as a program's file, or the home directory itself as a program's
/// directory. Hiding either would hide much more than a login.
fn is_device_or_home(path: &Path) -> bool {
    path.starts_with("/dev") || env::home_dir().is_some_and(|home| home.starts_with(path))
}

/// Shows a directory that is empty, apart from the visible paths in it.
fn hide_directory(mounts: &mut Mounts, dir: &Path, visible: &VisibleCredentials) {
    mounts.set(dir.to_owned(), Mount::Tmpfs);
    for path in visible.paths_in(dir) {
        mounts.make_read_only(path);
    }
}

/// An empty file is not valid JSON, so a JSON file is shown as an empty object.
fn empty_content_for(file: &Path) -> &'static [u8] {
    if file.extension().is_some_and(|extension| extension == "json") { b"{}\n" } else { b"" }
}

/// Removes the lines that set a credential, and the logins in URLs. A line that refers to a visible variable is kept.
fn without_credentials(settings: &str, visible: &VisibleCredentials) -> String {
    settings
        .split_inclusive('\n')
        .filter(|line| !is_credential_line(line) || visible.is_referenced_in(line))
        .map(strip_url_logins)
        // A token may also stand under a harmless key, or in a comment.
        .filter(|line| !secret::contains_secret(line.as_bytes()))
        .collect()
}
