//! Git's configuration as a confined command sees it: read-only, without credentials, and refusing to push.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use bstr::{BString, ByteSlice};

use super::{
    credentials::{VisibleCredentials, strip_url_logins},
    mounts::Mounts,
    stand_ins::StandIns,
    user_path::{resolve, resolve_all},
};
use crate::{
    Result,
    error::IoContext,
    formats::secret,
    git::{Checkout, ConfigEntry, GitConfig, Repo, Setting},
    os::disk,
};

/// The settings that we force on a confined command. They go into the repository's own
/// configuration, so that other repositories, such as those that a test suite makes, are not affected.
const FORCED: [(&str, &str); 5] = [
    // Every URL starts with the empty string, so git rewrites every push to this path. The push then
    // fails, and git's error shows the path, which explains why.
    ("url./git push is turned off under work-package: .pushinsteadof", ""),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    // The signing keys are hidden. `land` signs the commits that it makes.
    ("commit.gpgsign", "false"),
    ("tag.gpgsign", "false"),
];

/// The settings to append to the repository's own configuration.
pub(super) fn forced_settings() -> [Setting; FORCED.len()] {
    FORCED.map(|(key, value)| Setting::new(key, value))
}

/// Whether a setting with this key is hidden from a confined command.
pub(super) fn is_hidden_key(key: &str) -> bool {
    is_credential_key(key) || overrides_forced_setting(key)
}

/// Whether a setting with this key holds a credential, or says how to get one.
fn is_credential_key(key: &str) -> bool {
    let name = name_of(key);
    section_of(key) == "credential"
        || ["extraheader", "cookiefile", "askpass", "smtppass", "pass"].contains(&name.as_str())
        || name.ends_with("token")
        || name.ends_with("password")
}

/// Whether a setting with this key could take precedence over one in [`FORCED`].
fn overrides_forced_setting(key: &str) -> bool {
    ["pushurl", "pushinsteadof"].contains(&name_of(key).as_str())
        || FORCED.iter().any(|(forced, _)| forced.eq_ignore_ascii_case(key))
}

/// The first part of `section.subsection.name`, in lower case.
fn section_of(key: &str) -> String {
    key.split('.').next().unwrap_or_default().to_lowercase()
}

/// The last part of `section.subsection.name`, in lower case.
fn name_of(key: &str) -> String {
    key.rsplit('.').next().unwrap_or_default().to_lowercase()
}

/// Returns the settings among `entries` that a confined command may see, with the logins stripped
/// from their URLs. A proxy keeps its login, and so does every setting in a `visible` file.
pub(super) fn visible_settings<'e>(
    entries: impl Iterator<Item = &'e ConfigEntry>,
    visible: &VisibleCredentials,
) -> Result<Vec<Setting>> {
    let mut settings = Vec::new();
    for ConfigEntry { file, setting, .. } in entries {
        let key = setting.key.to_str_lossy();
        if overrides_forced_setting(&key) {
            continue;
        }
        if key.ends_with(".proxy") || visible.includes_path(&file.canonicalize().with_path(file)?) {
            settings.push(setting.clone());
        } else if !is_credential_key(&key) {
            settings.extend(Some(without_url_logins(setting)).filter(|setting| !holds_token(setting)));
        }
    }
    Ok(settings)
}

fn holds_token(setting: &Setting) -> bool {
    [&setting.key].into_iter().chain(&setting.value).any(|text| secret::contains_secret(text))
}

/// A key can contain a URL too, as `url.URL.insteadOf` does.
fn without_url_logins(setting: &Setting) -> Setting {
    let strip = |bytes: &BString| match bytes.to_str() {
        Ok(text) => strip_url_logins(text).into(),
        Err(_) => bytes.clone(),
    };
    Setting { key: strip(&setting.key), value: setting.value.as_ref().map(strip) }
}

/// Mounts a filtered copy over each configuration file that a confined command must not see as it is.
pub(super) fn mount_filtered_copies(
    mounts: &mut Mounts,
    repo: &Repo,
    entries: &[ConfigEntry],
    visible: &VisibleCredentials,
) -> Result<()> {
    let repo_config = repo.common_dir.join("config");
    let repo_config = repo_config.canonicalize().with_path(&repo_config)?;
    // The repository's own file gets the forced settings even if it has no entries.
    let mut entries_by_file = BTreeMap::from([(repo_config.clone(), Vec::new())]);
    for entry in entries {
        let file = entry.file.canonicalize().with_path(&entry.file)?;
        entries_by_file.entry(file).or_default().push(entry);
    }
    for (file, entries) in entries_by_file {
        let mut settings = visible_settings(entries.iter().copied(), visible)?;
        if file == repo_config {
            settings.extend(forced_settings());
        }
        let is_unchanged = settings.iter().eq(entries.iter().map(|entry| &entry.setting));
        // The copy has no comments, and a comment may hold a token that is no longer in use here.
        let text = fs::read(&file).with_path(&file)?;
        if !is_unchanged || (secret::contains_secret(&text) && !visible.includes_path(&file)) {
            mounts.set(file, StandIns::of(repo).mount_with(&Setting::to_config_file(settings))?);
        }
    }
    Ok(())
}

/// Lists the files named by settings of the form `credential.helper = store --file FILE`.
pub(super) fn credential_stores(entries: &[ConfigEntry]) -> Vec<PathBuf> {
    entries.iter().filter_map(|entry| credential_store(&entry.setting)).collect()
}

fn credential_store(setting: &Setting) -> Option<PathBuf> {
    if !setting.key.starts_with(b"credential.") {
        return None;
    }
    let helper = setting.value.as_ref()?.to_str().ok()?;
    let (_, after_flag) = helper.split_once("--file")?;
    let words = shlex::split(after_flag.trim_start_matches('='))?;
    Some(disk::expand_home(Path::new(words.first()?)))
}

/// Protects the files that the checkout's configuration is read from, and the hooks and rules that
/// the configuration points to. Files inside `except_in` are left as they are.
pub(super) fn make_files_read_only(
    mounts: &mut Mounts,
    repo: &Repo,
    checkout: &Checkout,
    except_in: &Path,
) -> Result<()> {
    // In a linked worktree, a relative path names the worktree's own copy of a file. The guard
    // judges changes to that copy, so it is the main checkout's copy that needs protecting.
    let relative_to = if checkout.git_dir == repo.common_dir { &checkout.dir } else { &repo.home };
    let config = GitConfig::read(checkout, &repo.common_dir)?;
    for path in prepare_global_config(mounts).iter().chain(&config.files) {
        // `core.hooksPath=/dev/null` is common, and a read-only mount would make the device unusable.
        if path.starts_with("/dev") {
            continue;
        }
        let Ok(canonical) = relative_to.join(path).canonicalize() else { continue };
        if !canonical.starts_with(except_in) {
            mounts.make_read_only(canonical);
        }
    }
    Ok(())
}

/// Returns the paths at which git looks for the user's global configuration.
///
/// A path has to exist before it can be made read-only. So if one is missing and the command could
/// create it, we first create it empty. A failure is ignored, because the command would fail too.
fn prepare_global_config(mounts: &Mounts) -> Vec<PathBuf> {
    let mut paths: Vec<_> = resolve_all(&["~/.gitconfig", "$GIT_CONFIG_GLOBAL"]).collect();
    let xdg_dir = resolve("$XDG_CONFIG_HOME/git");
    // If the user keeps their settings in the XDG directory, an empty `~/.gitconfig` would hide
    // them from `git config --global`.
    let uses_xdg_config = xdg_dir.as_ref().is_some_and(|dir| dir.join("config").exists());
    if !uses_xdg_config {
        for file in paths.iter().filter(|file| mounts.can_create(file)) {
            let _ = fs::File::create_new(file);
        }
    }
    if let Some(dir) = xdg_dir {
        if mounts.can_create(&dir) {
            let _ = fs::create_dir_all(&dir);
        }
        paths.push(dir);
    }
    paths
}

/// Describes `~/.gitconfig`: `None` if it is missing, `Some(None)` for a file, and `Some(Some(target))`
/// for a symbolic link.
///
/// No mount can protect a link or a missing file. So the caller compares this value before and after
/// a command, to notice that the command has created or replaced one.
pub fn global_config_state() -> Option<Option<PathBuf>> {
    let path = env::home_dir()?.join(".gitconfig");
    if path.symlink_metadata().is_err() {
        return None;
    }
    Some(fs::read_link(path).ok())
}
