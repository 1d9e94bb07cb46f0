//! `init`: sets up a checkout for agents, and approves the commands in the configuration.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation};
use crate::{
    Error, Result,
    formats::encoding,
    hosts::{HOOK_COMMAND, Host, SHARED_SKILLS},
    model::{config::CONFIG_FILE, ids::Digest, limits},
    os::{disk, process},
    scan::check_path::resolve_write_path,
    workflow::who,
};

macro_rules! skill {
    ($name:literal) => {
        ($name, include_str!(concat!("../../.agent/skills/", $name, "/SKILL.md")))
    };
}

/// The name and the text of each skill.
const SKILLS: [(&str, &str); 3] =
    [skill!("work-package-scheduler"), skill!("work-package-worker"), skill!("work-package-reviewer")];

const BLANK_CONFIG: &str = "{\n  \"setup\": [],\n  \"verify\": [],\n  \"policy\": {}\n}\n";

/// Install the configuration, the skills and a host's edit hook, or approve the configured commands
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Init {
    /// A host to set up; may be repeated [default: those whose directory is in the checkout]
    #[arg(long = "host", value_name = "NAME", value_delimiter = ',', ignore_case = true)]
    pub hosts: Vec<Host>,
    /// Approve the exact commands that the configuration has now, and its `writable`
    /// and `passThrough` entries. Without --host, nothing is installed
    #[arg(long)]
    pub trust: bool,
}

/// What `init` has installed and approved.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Initialised {
    /// The hosts that were set up. The settings of each now have the hook.
    pub hosts: BTreeSet<Host>,
    /// Each file that `init` manages, and what it did to that file.
    pub files: Vec<InstalledFile>,
    /// The commands and sandbox settings that `--trust` has approved.
    pub trusted: Vec<String>,
    /// The commands and sandbox settings in the configuration that still need `--trust`.
    pub untrusted: Vec<String>,
}

/// A file that `init` manages: the configuration, a host's settings or a skill.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct InstalledFile {
    /// The path relative to the checkout.
    pub path: String,
    /// Whether `init` wrote the file, and if not, why.
    pub action: FileAction,
}

/// What `init` did to a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FileAction {
    /// The file did not exist, and was written.
    Created,
    /// The hook was added to a host's settings, or an unedited skill from another release was replaced.
    Updated,
    /// The file needed no change.
    Unchanged,
    /// The file is a skill that the user has edited, so it was not replaced.
    Kept,
}

impl std::fmt::Display for FileAction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Operation for Init {
    type Outcome = Initialised;

    fn run(self, context: &Context) -> Result<Initialised> {
        who::require_unconfined(context)?;
        let config = context.config()?;
        let mut outcome = Initialised::default();

        let only_trusts = self.trust && self.hosts.is_empty();
        if !only_trusts {
            let root = own_checkout_dir(context)?;
            outcome.hosts = choose_hosts(root, &self.hosts);
            outcome.files = install(context, root, &outcome.hosts)?;
            warn_if_hook_will_not_run(context, &outcome.hosts);
        }

        let local = context.store().local();
        for command in config.texts_to_approve() {
            if self.trust {
                outcome.trusted.push(command);
            } else if !local.is_trusted(&command)? {
                outcome.untrusted.push(command);
            }
        }
        local.trust(&outcome.trusted)?;
        Ok(outcome)
    }
}

/// The checkout that the caller is in. Refuses in a goal's worktree or a bare repository.
fn own_checkout_dir(context: &Context) -> Result<&Path> {
    match &context.repo.here {
        Some(checkout) if context.owner.is_none() => Ok(&checkout.dir),
        _ => Err(Error::usage(
            "`init` installs into your own checkout, and this is a goal's worktree or a bare repository",
            "Run it in the checkout that you schedule from.",
        )),
    }
}

/// The hosts that were named, or if none was, those whose settings directory is in the checkout.
fn choose_hosts(root: &Path, named: &[Host]) -> BTreeSet<Host> {
    if !named.is_empty() {
        return named.iter().copied().collect();
    }
    let has_directory = |host: &Host| disk::parent(&root.join(host.settings_file())).is_dir();
    Host::value_variants().iter().copied().filter(has_directory).collect()
}

/// Installs the configuration, the hook of each host, and the skills.
fn install(context: &Context, root: &Path, hosts: &BTreeSet<Host>) -> Result<Vec<InstalledFile>> {
    let mut installer = Installer { root, files: Vec::new(), writes: Vec::new() };
    installer.add(CONFIG_FILE, |current| match current {
        Some(_) => Ok(FileDecision::UpToDate),
        None => Ok(FileDecision::Write(BLANK_CONFIG.to_owned())),
    })?;
    for host in hosts {
        installer.add(host.settings_file(), |current| match host.with_hook(current.unwrap_or(""))? {
            Some(settings) => Ok(FileDecision::Write(settings)),
            None => Ok(FileDecision::UpToDate),
        })?;
    }
    for directory in skill_directories(hosts) {
        for (name, skill) in SKILLS {
            installer.add(&format!("{directory}/{name}/SKILL.md"), |current| match current {
                Some(text) if text == skill => Ok(FileDecision::UpToDate),
                Some(text) if !disk::exists(&skill_marker(context, text))? => Ok(FileDecision::KeepEdited),
                _ => Ok(FileDecision::Write(skill.to_owned())),
            })?;
        }
    }
    for (_, skill) in SKILLS {
        save_through_link(&skill_marker(context, skill), "")?;
    }
    installer.write_all()
}

fn skill_directories(hosts: &BTreeSet<Host>) -> BTreeSet<&'static str> {
    if hosts.is_empty() {
        return BTreeSet::from([SHARED_SKILLS]);
    }
    hosts.iter().map(|host| host.skills_directory()).collect()
}

/// The path of an empty file which records that some release has installed a skill with this text.
/// A later release may replace a skill that has a marker. A skill without one was edited by the user.
fn skill_marker(context: &Context, text: &str) -> PathBuf {
    context.store().local().0.join("skills").join(Digest::of(text).as_str())
}

fn warn_if_hook_will_not_run(context: &Context, hosts: &BTreeSet<Host>) {
    if hosts.is_empty() {
        context.progress().warn("no host was found here, so no hook is installed; name one with --host");
    } else if process::find_program("work-package").is_none() {
        context.progress().warn(&format!("a host cannot run `{HOOK_COMMAND}` until work-package is on PATH"));
    }
}

/// What to do with one file, given its current text.
enum FileDecision {
    Write(String),
    UpToDate,
    KeepEdited,
}

/// Reads every file before it writes any, so that if one file is refused, all of them stay as they were.
struct Installer<'a> {
    root: &'a Path,
    files: Vec<InstalledFile>,
    /// The absolute path and the new text of each file that has to be written.
    writes: Vec<(PathBuf, String)>,
}

impl Installer<'_> {
    /// Reads the file at `path`, and asks `decide` what to do with its text. A missing file has no text.
    fn add(&mut self, path: &str, decide: impl FnOnce(Option<&str>) -> Result<FileDecision>) -> Result<()> {
        let file = self.root.join(path);
        let bytes = disk::read_with_limit(&file, limits::CONFIG)?;
        let current =
            bytes.as_deref().map(encoding::decode).transpose().map_err(|error| error.about(path))?;
        let uses_crlf = bytes.is_some_and(|bytes| bytes.contains(&b'\r'));

        let action = match decide(current.as_deref()).map_err(|error| error.about(path))? {
            FileDecision::UpToDate => FileAction::Unchanged,
            FileDecision::KeepEdited => FileAction::Kept,
            FileDecision::Write(text) => {
                let text = if uses_crlf { text.replace('\n', "\r\n") } else { text };
                self.writes.push((file, text));
                if current.is_some() { FileAction::Updated } else { FileAction::Created }
            }
        };
        self.files.push(InstalledFile { path: path.to_owned(), action });
        Ok(())
    }

    fn write_all(self) -> Result<Vec<InstalledFile>> {
        for (file, text) in &self.writes {
            save_through_link(file, text)?;
        }
        Ok(self.files)
    }
}

/// Writes a file. If `path` is a symbolic link, this writes the file that it points to, and keeps the link.
fn save_through_link(path: &Path, text: &str) -> Result<()> {
    disk::save(resolve_write_path(path).as_deref().unwrap_or(path), text.as_bytes())
}
