//! Git's settings as a confined command sees them: read-only, without credentials, and refusing to push.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use bstr::{BString, ByteSlice};

use super::{
    credentials::{Credentials, secret_free_urls},
    home::resolve,
    mounts::{Mounts, StandIns},
};
use crate::{
    Result,
    error::IoContext,
    git::{ConfigEntry, GitConfig, Repo, Setting},
    os::disk,
};

/// What is added to the repository's configuration. Other repositories, such as a test suite's, are left alone.
const ADDED: [(&str, &str); 5] = [
    // Every URL starts with the empty string, so each push goes to this path, which git names in its error.
    ("url./git push is turned off under work-package: .pushinsteadof", ""),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    // The keys are hidden. `land` signs what it commits.
    ("commit.gpgsign", "false"),
    ("tag.gpgsign", "false"),
];

/// The section and the name of a key, in lower case.
fn section_and_name(key: &str) -> (String, String) {
    let part = |part: Option<&str>| part.unwrap_or_default().to_lowercase();
    (part(key.split('.').next()), part(key.rsplit('.').next()))
}

/// Whether a key holds a credential, or says how to get one.
fn is_credential(key: &str) -> bool {
    let (section, name) = section_and_name(key);
    section == "credential"
        || ["extraheader", "cookiefile", "askpass", "smtppass", "pass"].contains(&name.as_str())
        || ["token", "password"].iter().any(|ending| name.ends_with(ending))
}

/// Whether a key would win over one that is [`ADDED`].
fn undoes_added(key: &str) -> bool {
    ["pushurl", "pushinsteadof"].contains(&section_and_name(key).1.as_str())
        || ADDED.iter().any(|(added, _)| added.eq_ignore_ascii_case(key))
}

/// Whether a key is kept from a confined command.
pub fn is_withheld(key: &str) -> bool {
    is_credential(key) || undoes_added(key)
}

/// What a confined command is shown of `entries`. `is_repositorys` says that they are the repository's own file.
pub fn shown<'e>(
    entries: impl Iterator<Item = &'e ConfigEntry>,
    is_repositorys: bool,
    credentials: &Credentials,
) -> Result<Vec<Setting>> {
    let scrubbed = |text: &BString| text.to_str().map_or(text.clone(), |text| secret_free_urls(text).into());
    let mut settings = Vec::new();
    for ConfigEntry { file, setting, .. } in entries {
        let key = setting.key.to_str_lossy();
        if undoes_added(&key) {
            continue;
        }
        if key.ends_with(".proxy") || credentials.shows(&file.canonicalize().with_path(file)?) {
            settings.push(setting.clone());
        } else if !is_credential(&key) {
            settings
                .push(Setting { key: scrubbed(&setting.key), value: setting.value.as_ref().map(scrubbed) });
        }
    }
    if is_repositorys {
        settings.extend(ADDED.map(|(key, value)| Setting::new(key, value)));
    }
    Ok(settings)
}

/// Mounts a copy over each configuration file that a confined command is not to see as it is.
pub fn substitute(
    mounts: &mut Mounts,
    repo: &Repo,
    entries: &[ConfigEntry],
    credentials: &Credentials,
) -> Result<()> {
    let own = repo.common_dir.join("config");
    let own = own.canonicalize().with_path(&own)?;
    let mut files = BTreeMap::from([(own.clone(), Vec::new())]);
    for entry in entries {
        files.entry(entry.file.canonicalize().with_path(&entry.file)?).or_default().push(entry);
    }
    for (file, entries) in files {
        let settings = shown(entries.iter().copied(), file == own, credentials)?;
        if !settings.iter().eq(entries.iter().map(|entry| &entry.setting)) {
            mounts.set(file, StandIns::of(repo).holding(&Setting::file_of(settings))?);
        }
    }
    Ok(())
}

/// The files that `credential.helper = store --file FILE` names.
pub fn credential_stores(entries: &[ConfigEntry]) -> Vec<PathBuf> {
    let store = |ConfigEntry { setting, .. }: &ConfigEntry| {
        let command =
            setting.value.as_ref().filter(|_| setting.key.starts_with(b"credential."))?.to_str().ok()?;
        let file =
            shlex::split(command.split_once("--file")?.1.trim_start_matches('='))?.into_iter().next()?;
        Some(disk::expand_home(Path::new(&file)))
    };
    entries.iter().filter_map(store).collect()
}

/// The files and directories that a checkout's configuration is made of, and points at.
pub fn files(config: &GitConfig, mounts: &Mounts) -> Vec<PathBuf> {
    // `core.hooksPath=/dev/null` is common, and a read-only mount would shut the device.
    users_own(mounts)
        .into_iter()
        .chain(config.files.clone())
        .filter(|path| !path.starts_with("/dev"))
        .collect()
}

/// What stands at `~/.gitconfig`: nothing, a file, or a link to somewhere. A link or an absence
/// cannot be mounted over, so a change of these can only be noticed afterwards.
pub fn global_config_entry() -> Option<Option<PathBuf>> {
    let path = env::home_dir()?.join(".gitconfig");
    path.symlink_metadata().ok().map(|_| fs::read_link(path).ok())
}

/// The places of the user's global settings. Only what exists can be protected, so a missing one that
/// the command could make is made first, empty. Where that fails, the command cannot make it either.
fn users_own(mounts: &Mounts) -> Vec<PathBuf> {
    let files: Vec<_> = ["~/.gitconfig", "$GIT_CONFIG_GLOBAL"].into_iter().filter_map(resolve).collect();
    let folder = resolve("$XDG_CONFIG_HOME/git");
    // An empty `~/.gitconfig` would hide the other file from `git config --global`.
    if !folder.as_ref().is_some_and(|folder| folder.join("config").exists()) {
        files.iter().filter(|file| mounts.can_make(file)).for_each(|file| drop(fs::File::create_new(file)));
    }
    folder
        .iter()
        .filter(|folder| mounts.can_make(folder))
        .for_each(|folder| drop(fs::create_dir_all(folder)));
    files.into_iter().chain(folder).collect()
}
