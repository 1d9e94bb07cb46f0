//! `init`: sets a checkout up for agents, and approves the configuration's commands.

use std::{collections::BTreeSet, env, path::Path};

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Error, Result,
    formats::encoding,
    hosts::{HOOK_COMMAND, Host, SHARED_SKILLS},
    model::{config::CONFIG_FILE, ids::Digest, limits},
    os::disk,
    scan::check_path::resolve_write_path,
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
    /// Approve the exact `setup` and `verify` commands that the configuration has now, and its `writable`
    /// and `passThrough` entries. Without --host, nothing is installed
    #[arg(long)]
    pub trust: bool,
}

/// What was set up.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Initialised {
    /// The hosts that have the hook.
    pub hosts: BTreeSet<Host>,
    /// What became of each file.
    pub files: Vec<Installed>,
    /// The commands that were approved.
    pub trusted: Vec<String>,
    /// The configuration's commands that still wait for `--trust`.
    pub untrusted: Vec<String>,
}

/// One file that `init` looks after.
#[derive(Debug, Clone, Serialize)]
pub struct Installed {
    /// The file, relative to the checkout.
    pub path: String,
    /// What became of it.
    pub action: Action,
}

/// What `init` did about a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// It was not there.
    Created,
    /// The hook was added to it, or it was an unedited skill of another release.
    Updated,
    /// It needed nothing.
    Unchanged,
    /// It is a skill that the user has edited.
    Kept,
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Operation for Init {
    type Outcome = Initialised;

    fn run(self, context: &Context) -> Result<Initialised> {
        Who::default().author(context)?;
        let (config, local) = (context.config()?, context.store().local());
        let mut outcome = match self.trust && self.hosts.is_empty() {
            true => Initialised::default(),
            false => install(context, &self.hosts)?,
        };
        for command in config.setup.iter().chain(&config.verify).chain(&config.grants()) {
            if self.trust {
                outcome.trusted.push(command.clone());
            } else if !local.is_trusted(command)? {
                outcome.untrusted.push(command.clone());
            }
        }
        local.trust(&outcome.trusted)?;
        Ok(outcome)
    }
}

fn install(context: &Context, named: &[Host]) -> Result<Initialised> {
    let checkout = context.repo.here.as_ref().filter(|_| context.owner.is_none()).ok_or_else(|| {
        let cause =
            "`init` installs into your own checkout, and this is a goal's worktree or a bare repository";
        Error::usage(cause, "Run it in the checkout that you schedule from.")
    })?;
    let root = &checkout.dir;
    let is_wanted = |host: &Host| match named {
        [] => disk::parent(&root.join(host.settings_file())).is_dir(),
        named => named.contains(host),
    };
    let hosts: BTreeSet<_> = Host::value_variants().iter().copied().filter(is_wanted).collect();
    let mut directories: BTreeSet<_> = hosts.iter().map(|host| host.skills_directory()).collect();
    directories.extend(hosts.is_empty().then_some(SHARED_SKILLS));

    // Every file is read before any is written, so that one refusal leaves them all as they were.
    let mut plan = Plan { root, steps: Vec::new() };
    plan.add(CONFIG_FILE, |found| Ok(if found.is_some() { Step::Leave } else { Step::write(BLANK_CONFIG) }))?;
    for host in &hosts {
        plan.add(host.settings_file(), |found| {
            Ok(host.with_hook(found.unwrap_or(""))?.map_or(Step::Leave, Step::Write))
        })?;
    }
    let receipts = context.store().local().0.join("skills");
    let receipt = |skill: &str| receipts.join(Digest::of(skill).as_str());
    for directory in directories {
        for (name, skill) in SKILLS {
            plan.add(&format!("{directory}/{name}/SKILL.md"), |found| match found {
                Some(found) if found == skill => Ok(Step::Leave),
                Some(found) if !disk::exists(&receipt(found))? => Ok(Step::Keep),
                _ => Ok(Step::write(skill)),
            })?;
        }
    }
    // By these a later release tells a skill that it may replace from one that was edited.
    SKILLS.iter().try_for_each(|(_, skill)| save(&receipt(skill), ""))?;
    let files = plan.carry_out()?;

    if hosts.is_empty() {
        context.progress().warn("no host was found here, so no hook is installed; name one with --host");
    } else if !env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|dir| dir.join("work-package").is_file())
    {
        context.progress().warn(&format!("a host cannot run `{HOOK_COMMAND}` until work-package is on PATH"));
    }
    Ok(Initialised { hosts, files, ..Initialised::default() })
}

enum Step {
    Write(String),
    Leave,
    Keep,
}

impl Step {
    fn write(text: &str) -> Self {
        Self::Write(text.to_owned())
    }
}

struct Plan<'a> {
    root: &'a Path,
    /// Each file, and the text to write to it.
    steps: Vec<(Installed, Option<String>)>,
}

impl Plan<'_> {
    /// Adds a file, with the step that `decide` chooses from its present text.
    fn add(&mut self, path: &str, decide: impl FnOnce(Option<&str>) -> Result<Step>) -> Result<()> {
        let bytes = disk::read_with_limit(&self.root.join(path), limits::CONFIG)?;
        let found = bytes.as_deref().map(encoding::decode).transpose().map_err(|error| error.about(path))?;
        let had_crlf = bytes.is_some_and(|bytes| bytes.contains(&b'\r'));
        let (action, text) = match decide(found.as_deref()).map_err(|error| error.about(path))? {
            Step::Leave => (Action::Unchanged, None),
            Step::Keep => (Action::Kept, None),
            Step::Write(text) if found.is_none() => (Action::Created, Some(text)),
            Step::Write(text) if had_crlf => (Action::Updated, Some(text.replace('\n', "\r\n"))),
            Step::Write(text) => (Action::Updated, Some(text)),
        };
        self.steps.push((Installed { path: path.to_owned(), action }, text));
        Ok(())
    }

    fn carry_out(self) -> Result<Vec<Installed>> {
        for (file, text) in &self.steps {
            text.as_ref().map_or(Ok(()), |text| save(&self.root.join(&file.path), text))?;
        }
        Ok(self.steps.into_iter().map(|(file, _)| file).collect())
    }
}

/// Writes a file of the user's. A link to it stays a link.
fn save(path: &Path, text: &str) -> Result<()> {
    disk::save(resolve_write_path(path).as_deref().unwrap_or(path), text.as_bytes())
}
