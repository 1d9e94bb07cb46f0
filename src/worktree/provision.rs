//! What a checkout gets besides its tracked files: copies of ignored ones, and the output of `setup`.

use std::{os::unix::process::ExitStatusExt, path::PathBuf};

use super::{Ran, SetupSettings, Shell};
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
    os::disk,
    sandbox::{self, Sandbox},
    scan::{Workspace, ignore::Rules, walk::stamp_at},
};

/// The ignored files of `source` that its `.worktreeinclude` names.
pub fn included_files(repo: &Repo, source: &Checkout) -> Result<Vec<RepoPath>> {
    let list = source.dir.join(".worktreeinclude");
    let Some(patterns) = disk::read_within(&list, limits::CONFIG)? else { return Ok(Vec::new()) };
    let patterns = encoding::decode(&patterns).map_err(|error| error.about(list.display()))?;
    let settings = GitConfig::read(source, &repo.common_dir)?.settings()?;
    let rules = Rules::new(&settings.excludes, settings.ignore_case);
    let mut included = Vec::new();
    for path in source.untracked_matching(&patterns)? {
        if !path.is_within(&RepoPath::new(RUN_DIRECTORY)) && rules.ignore_in(&source.dir, &path, false)? {
            included.push(path);
        }
    }
    Ok(included)
}

/// The digest of the `setup` commands and of the files of `tree` that `setupInputs` names. While it stays
/// the same, `setup` need not run again. There is none where the key is not set, or matches no file.
pub fn setup_key(repo: &Repo, config: &Config, tree: ObjectId) -> Result<Option<Digest>> {
    let Some(inputs) = config.setup_inputs()? else { return Ok(None) };
    let mut files = repo.files_of(tree)?;
    files.retain(|change| inputs.contains(&change.path));
    Ok((!files.is_empty()).then(|| Digest::of_json((&config.setup, files))))
}

/// The virtualenv that is active in the scheduler's shell. `setup` must not write to it: `pip install -e .`
/// would point it at a worktree, so that the user runs unreviewed code and later none.
pub fn active_virtualenv() -> Option<PathBuf> {
    PathBuf::from(std::env::var_os("VIRTUAL_ENV")?).canonicalize().ok()
}

/// What to do about a `setup` command that has failed with this output.
fn advice(ran: &Ran, log: &str, is_confined: bool) -> &'static str {
    let was_refused_a_write = log.contains("Read-only file system");
    if was_refused_a_write && active_virtualenv().is_some_and(|dir| log.contains(&*dir.to_string_lossy())) {
        "Setup cannot change your active virtualenv. Have it make its own: `python3 -m venv .venv && .venv/bin/pip install -e .`"
    } else if is_confined && was_refused_a_write {
        "Setup is confined. Add the directory that it needs to `writable` in the configuration, and repeat this command."
    } else if ran.status.is_some_and(|status| status.signal().is_some()) {
        "A command that prompts on the terminal is ended. Make it run without input, and repeat this one."
    } else if is_confined {
        "Mend the command, and repeat this one. It is confined, so name any credential that it needs in `passThrough`."
    } else {
        "Mend the command, and repeat this one."
    }
}

impl Workspace<'_> {
    /// Copies these files from `source`, and gives those that it did. Nothing is overwritten, and
    /// nothing is written through a link.
    pub fn copy_in(&self, source: &Checkout, paths: &[RepoPath]) -> Result<Vec<RepoPath>> {
        let (root, mut copied) = (&self.checkout.dir, Vec::new());
        for path in paths {
            let mut is_free = !disk::exists(&root.join(path))?;
            for above in path.ancestors() {
                is_free = is_free
                    && stamp_at(root, &above)?
                        .is_none_or(|found| Mode::from_bits(found.mode) == Some(Mode::Tree));
            }
            if is_free {
                disk::copy(&source.dir.join(path), &root.join(path))?;
                copied.push(path.clone());
            }
        }
        Ok(copied)
    }

    /// Runs the `setup` commands in a goal's worktree, confined if there is a sandbox.
    pub fn set_up(
        &self,
        commands: &[String],
        shell: &Shell,
        sandbox: Option<&Sandbox>,
        progress: &dyn Progress,
    ) -> Result<()> {
        if commands.is_empty() {
            return Ok(());
        }
        let settings = SetupSettings::begin(self.repo, &self.checkout, sandbox)?;
        let (shell, virtualenv) = (shell.with(settings.variables()), active_virtualenv());
        for line in commands {
            progress.phase(&format!("Setting up: {line}"));
            let ran = match sandbox {
                Some(sandbox) => sandbox.run(self.repo, &self.checkout, &shell, line, |confinement| {
                    virtualenv.iter().for_each(|dir| confinement.protect(dir))
                })?,
                None => {
                    let wrapper = virtualenv.as_ref().map(|dir| sandbox::covering(&[], Some(dir)));
                    shell.run(
                        wrapper.filter(|words| sandbox::works(words)).unwrap_or_default(),
                        &self.checkout.dir,
                        line,
                    )?
                }
            };
            if !ran.succeeded() {
                let log = secret::redact(&String::from_utf8_lossy(&ran.log));
                let lines: Vec<_> = log.lines().collect();
                let how = ran.status.map_or("it timed out".to_owned(), |status| status.to_string());
                let cause = format!("the setup command `{line}` failed ({how})");
                let error = Error::new(Code::SetupFailed, cause, advice(&ran, &log, sandbox.is_some()));
                return Err(error.with_detail(Detail::Log(
                    lines[lines.len().saturating_sub(100)..].iter().map(|line| line.to_string()).collect(),
                )));
            }
        }
        settings.end()
    }
}
