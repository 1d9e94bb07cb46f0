//! Adds what a checkout needs besides its tracked files: copies of ignored files, and the output of `setup`.

use std::{
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
};

use super::SetupSettings;
use crate::{
    Code, Detail, Error, Progress, Result,
    formats::{encoding, secret},
    git::{Checkout, GitConfig, Repo},
    model::{
        config::Config,
        ids::{Digest, ObjectId},
        limits,
        path::RepoPath,
        scope::RUN_DIRECTORY,
        tree::Mode,
    },
    os::{
        disk,
        shell::{CommandOutcome, Shell},
    },
    sandbox::{self, Sandbox},
    scan::{Workspace, ignore::IgnoreRules, walk::stat_at},
};

/// How many lines from the end of a failed command's output the error shows.
const LOG_LINES_SHOWN: usize = 100;

/// Lists the ignored files in `source` that match the patterns in its `.worktreeinclude`.
pub fn included_files(repo: &Repo, source: &Checkout) -> Result<Vec<RepoPath>> {
    let include_file = source.dir.join(".worktreeinclude");
    let Some(bytes) = disk::read_with_limit(&include_file, limits::CONFIG)? else { return Ok(Vec::new()) };
    let patterns = encoding::decode(&bytes).map_err(|error| error.about(include_file.display()))?;
    let settings = GitConfig::read(source, &repo.common_dir)?.settings()?;
    let excludes = IgnoreRules::new(&settings.excludes, settings.ignore_case);
    let run_directory = RepoPath::new(RUN_DIRECTORY);
    let mut included = Vec::new();
    for path in source.untracked_matching(&patterns)? {
        if !path.is_within(&run_directory) && excludes.ignores_in_checkout(&source.dir, &path, false)? {
            included.push(path);
        }
    }
    Ok(included)
}

/// A digest of the `setup` commands and of the files in `tree` that match `setupInputs`. While the digest
/// stays the same, `setup` need not run again.
///
/// Returns `None` if `setupInputs` is not set or matches no file.
pub fn setup_key(repo: &Repo, config: &Config, tree: ObjectId) -> Result<Option<Digest>> {
    let Some(inputs) = config.setup_inputs()? else { return Ok(None) };
    let mut files = repo.files_of(tree)?;
    files.retain(|file| inputs.contains(&file.path));
    if files.is_empty() {
        return Ok(None);
    }
    Ok(Some(Digest::of_json((&config.setup, files))))
}

/// The virtualenv that is active in the scheduler's shell.
///
/// `setup` must not write to it. `pip install -e .` would point the virtualenv at a worktree, so the user
/// would run unreviewed code, and would lose the package when the worktree is removed.
pub fn active_virtualenv() -> Option<PathBuf> {
    PathBuf::from(std::env::var_os("VIRTUAL_ENV")?).canonicalize().ok()
}

impl Workspace<'_> {
    /// Copies `paths` from `source` into this workspace, and returns the ones that were copied. A path is
    /// skipped if copying it would overwrite something or write through a symbolic link.
    pub fn copy_in(&self, source: &Checkout, paths: &[RepoPath]) -> Result<Vec<RepoPath>> {
        let root = &self.checkout.dir;
        let mut copied = Vec::new();
        for path in paths {
            if can_create(root, path)? {
                disk::copy(&source.dir.join(path), &root.join(path))?;
                copied.push(path.clone());
            }
        }
        Ok(copied)
    }

    /// Runs the `setup` commands in a goal's worktree, inside `sandbox` if there is one. Stops at the first
    /// command that fails, and returns it.
    pub fn set_up(
        &self,
        commands: &[String],
        shell: &Shell,
        sandbox: Option<&Sandbox>,
        progress: &dyn Progress,
    ) -> Result<Option<FailedCommand>> {
        let settings = SetupSettings::begin(self.repo, &self.checkout, sandbox)?;
        let shell = shell.with_variables(settings.variables());
        let virtualenv = active_virtualenv();
        for command in commands {
            progress.phase(&format!("Setting up: {command}"));
            let outcome = match sandbox {
                Some(sandbox) => sandbox.run(self.repo, &self.checkout, &shell, command, |confinement| {
                    if let Some(dir) = &virtualenv {
                        confinement.make_read_only(dir);
                    }
                })?,
                None => run_unconfined(&shell, &self.checkout.dir, command, virtualenv.as_deref())?,
            };
            if !outcome.succeeded() {
                return Ok(Some(FailedCommand { command: command.clone(), outcome }));
            }
        }
        settings.end()?;
        Ok(None)
    }
}

/// Whether nothing exists at `path`, and each of its parents is either a real directory or missing.
fn can_create(root: &Path, path: &RepoPath) -> Result<bool> {
    if disk::exists(&root.join(path))? {
        return Ok(false);
    }
    for ancestor in path.ancestors() {
        if stat_at(root, &ancestor)?.is_some_and(|stat| Mode::from_bits(stat.mode) != Some(Mode::Tree)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Runs a `setup` command with no sandbox. Where bubblewrap works, the user's `virtualenv` is
/// still read-only.
fn run_unconfined(
    shell: &Shell,
    dir: &Path,
    command: &str,
    virtualenv: Option<&Path>,
) -> Result<CommandOutcome> {
    if virtualenv.is_some() {
        let wrapper = sandbox::mount_only_wrapper(&[], virtualenv);
        if sandbox::wrapper_works(&wrapper) {
            return shell.run(wrapper, dir, command);
        }
    }
    shell.run(Vec::new(), dir, command)
}

/// A `setup` or `teardown` command that has failed.
pub struct FailedCommand {
    pub command: String,
    pub outcome: CommandOutcome,
}

impl FailedCommand {
    pub fn setup_error(&self, sandbox: Option<&Sandbox>) -> Error {
        let hint = setup_hint(&self.outcome, &String::from_utf8_lossy(&self.outcome.log), sandbox);
        self.error(Code::SetupFailed, "setup", hint)
    }

    /// `key` is the configuration's key that has the command. The error carries the end of the output.
    pub fn error(&self, code: Code, key: &str, hint: &str) -> Error {
        let ending = match self.outcome.status {
            Some(status) => status.to_string(),
            None => "it timed out".to_owned(),
        };
        let cause = format!("the {key} command `{}` failed ({ending})", self.command);
        let log = secret::redact(&String::from_utf8_lossy(&self.outcome.log));
        let skipped = log.lines().count().saturating_sub(LOG_LINES_SHOWN);
        let last_lines = log.lines().skip(skipped).map(str::to_owned).collect();
        Error::new(code, cause, hint).with_detail(Detail::Log(last_lines))
    }
}

/// Tells the user what to do about a `setup` command that failed with the output `log`.
fn setup_hint(outcome: &CommandOutcome, log: &str, sandbox: Option<&Sandbox>) -> &'static str {
    let is_confined = sandbox.is_some();
    let write_was_refused = log.contains("Read-only file system");
    if write_was_refused && active_virtualenv().is_some_and(|dir| log.contains(&*dir.to_string_lossy())) {
        "Setup cannot change your active virtualenv. Have it make its own: `python3 -m venv .venv && .venv/bin/pip install -e .`"
    } else if is_confined && write_was_refused {
        "Setup is confined. Add the directory that it needs to `writable` in the configuration, and repeat this command."
    } else if outcome.status.is_some_and(|status| status.signal().is_some()) {
        "A command that prompts on the terminal is ended. Make it run without input, and repeat this one."
    } else if is_confined {
        "Mend the command, and repeat this one. It is confined, so name any credential that it needs in `passThrough`."
    } else {
        "Mend the command, and repeat this one."
    }
}
