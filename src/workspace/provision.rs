//! Makes a new worktree ready to work in, and runs the user's commands there.

use std::{
    ffi::OsString,
    path::Path,
    process::ExitStatus,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Workspace, ignore::Rules, walk::stamp_at};
use crate::{
    Code, Error, Progress, Result, disk,
    error::At,
    git::{Checkout, GitConfig},
    model::{limits, path::RepoPath, scope::RUN_DIRECTORY, secret, text, tree::Mode},
    process::{self, Group},
};

/// Gives the words that go before a command to confine it, from its checkout's directory and git directory.
pub type Launcher = Arc<dyn Fn(&Path, &Path) -> Result<Vec<OsString>> + Send + Sync>;

/// How the user's commands are run.
pub struct Shell {
    pub limit: Duration,
    pub environment: Vec<(&'static str, String)>,
    pub launcher: Option<Launcher>,
}

/// How a command went.
pub struct Ran {
    /// `None` if it passed its time limit.
    pub status: Option<ExitStatus>,
    pub elapsed: Duration,
    /// The end of its output.
    pub log: Vec<u8>,
}

impl Shell {
    pub fn run(&self, checkout: &Checkout, line: &str) -> Result<Ran> {
        let confinement =
            self.launcher.as_ref().map(|launcher| launcher(&checkout.dir, &checkout.git_dir)).transpose()?;
        let words: Vec<_> =
            confinement.into_iter().flatten().chain(["sh", "-c", line].map(OsString::from)).collect();
        let scratch = std::env::temp_dir();
        let mut output = tempfile::tempfile().at(&scratch)?;
        let mut command = process::command(&words[0]);
        command.args(&words[1..]).current_dir(&checkout.dir).envs(self.environment.clone());
        command.stdout(output.try_clone().at(&scratch)?).stderr(output.try_clone().at(&scratch)?);
        let started = Instant::now();
        let status = Group::run(&mut command, self.limit)?;
        Ok(Ran { status, elapsed: started.elapsed(), log: disk::log_tail(&mut output).at(&scratch)? })
    }
}

/// What a new worktree gets besides its tracked files.
pub struct Provisions<'a> {
    /// The checkout whose `.worktreeinclude` names the files to copy.
    pub source: Option<&'a Checkout>,
    pub setup: &'a [String],
    pub shell: Shell,
    pub progress: &'a dyn Progress,
}

impl Workspace<'_> {
    /// Copies the included files and runs the setup commands. Says whether there was any of either.
    pub fn provision(&self, provisions: &Provisions) -> Result<bool> {
        let copied = provisions.source.map_or(Ok(false), |source| self.include(source))?;
        for line in provisions.setup {
            provisions.progress.phase(&format!("Setting up: {line}"));
            let ran = provisions.shell.run(&self.checkout, line)?;
            if !ran.status.is_some_and(|status| status.success()) {
                let log = secret::redact(&String::from_utf8_lossy(&ran.log));
                let lines: Vec<_> = log.lines().collect();
                let how = ran.status.map_or("it timed out".to_owned(), |status| status.to_string());
                let error = Error::new(
                    Code::SetupFailed,
                    format!("the setup command `{line}` failed ({how})"),
                    "Mend the command, and repeat this one.",
                );
                return Err(error.listing("log", &lines[lines.len().saturating_sub(100)..]));
            }
        }
        Ok(copied || !provisions.setup.is_empty())
    }

    fn include(&self, source: &Checkout) -> Result<bool> {
        let list = source.dir.join(".worktreeinclude");
        let Some(patterns) = disk::read_within(&list, limits::CONFIG)? else { return Ok(false) };
        let patterns = text::decode(&patterns).map_err(|error| error.about(list.display()))?;
        let settings = GitConfig::read(source, &self.repo.common_dir)?.settings()?;
        let (rules, root) = (Rules::new(&settings.excludes, settings.ignore_case), &self.checkout.dir);
        let mut copied = false;
        for path in source.untracked_matching(&patterns)? {
            // Nothing is overwritten, and nothing is written through a link.
            let mut free = !disk::exists(&root.join(&path))?;
            for above in path.ancestors() {
                free &= stamp_at(root, &above)?
                    .is_none_or(|found| Mode::from_bits(found.mode) == Some(Mode::Tree));
            }
            if free
                && !path.is_within(&RepoPath::new(RUN_DIRECTORY))
                && rules.ignore_in(&source.dir, &path, false)?
            {
                disk::copy(&source.dir.join(&path), &root.join(&path))?;
                copied = true;
            }
        }
        Ok(copied)
    }
}
