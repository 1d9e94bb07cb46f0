//! Keeps a verification command from reaching the code in the repository's other checkouts.
//!
//! The [environment](super::environment) is always redirected. Where bubblewrap works, a view of the test
//! checkout is also mounted over the scheduler's checkout. That mount, called a *cover*, catches the paths
//! that are in no environment variable.
//!
//! The command still runs at the test checkout's own path. If it ran at the scheduler's path, a daemon
//! outside the mount, such as Docker's or Gradle's, would find the scheduler's code there.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use super::{checkout::STATE_DIR, environment::PathRedirector, mirror};
use crate::{
    Progress, Result,
    git::{Checkout, Repo},
    os::{
        disk,
        shell::{CommandOutcome, Shell},
    },
    sandbox::{self, Cover, Sandbox},
    store::Store,
    worktree::{SetupSettings, WorktreeRoot, active_virtualenv},
};

/// Runs commands in a test checkout, with the other checkouts hidden.
pub(super) struct Isolation<'a> {
    repo: &'a Repo,
    test_checkout: Checkout,
    sandbox: Option<&'a Sandbox>,
    redirector: PathRedirector,
    /// The checkouts to mount a cover over. None of them is inside another.
    checkouts_to_cover: Vec<PathBuf>,
    /// Whether bubblewrap can mount on this machine. Unset until a command without a sandbox has needed it.
    can_mount: OnceCell<bool>,
}

impl<'a> Isolation<'a> {
    /// Only the main checkout, `scheduler_dir` and `goal_worktree` are covered. Other goals' worktrees may be
    /// removed at any time, and mounting on a directory that has just been removed would fail.
    ///
    /// If the last verification in this slot was confined and this one is not, this deletes the slot.
    pub fn new(
        worktree_root: &WorktreeRoot<'a>,
        test_checkout: &Checkout,
        scheduler_dir: &Path,
        goal_worktree: Option<PathBuf>,
        sandbox: Option<&'a Sandbox>,
    ) -> Result<Self> {
        let repo = worktree_root.repo;
        let mut other_checkouts: Vec<_> =
            repo.checkouts()?.into_iter().map(|checkout| checkout.dir).collect();
        other_checkouts.retain(|dir| can_hide(repo, dir));

        let mut checkouts_to_cover = Vec::new();
        if worktree_root.config.mount_over_checkout {
            checkouts_to_cover.extend([repo.home.clone(), scheduler_dir.to_owned()]);
            checkouts_to_cover.extend(goal_worktree);
            checkouts_to_cover.retain(|dir| can_hide(repo, dir));
            keep_outermost(&mut checkouts_to_cover);
        }

        let slot_dir = disk::parent(&test_checkout.dir);
        // Code that a confined command left in the slot, in `node_modules` for example, must not
        // run unconfined.
        if sandbox.is_none() && test_checkout.has_confined_filters()? {
            disk::remove_tree(slot_dir)?;
        }
        let redirector = PathRedirector {
            test_checkout: test_checkout.dir.clone(),
            state_dir: slot_dir.join(STATE_DIR),
            other_checkouts,
            exempt_dirs: vec![repo.common_dir.clone(), Store { repo }.root(), slot_dir.to_owned()],
        };
        Ok(Self {
            repo,
            test_checkout: test_checkout.clone(),
            sandbox,
            redirector,
            checkouts_to_cover,
            can_mount: OnceCell::new(),
        })
    }

    /// Whether earlier commands were given their own build directory in place of a shared one.
    pub fn has_private_build_dir(&self) -> bool {
        self.redirector.private_build_dir().exists()
    }

    /// Confines git's filters in the test checkout if its commands are confined. The choice is stored in the
    /// git directory, so call this each time that directory is recreated.
    pub fn confine_filters(&self) -> Result<()> {
        self.test_checkout.confine_filters(self.sandbox.is_some())
    }

    /// Runs the `setup` commands until one fails, and returns that command and its outcome.
    pub fn run_setup<'c>(
        &self,
        shell: &Shell,
        commands: &'c [String],
        progress: &dyn Progress,
    ) -> Result<Option<(&'c str, CommandOutcome)>> {
        let settings = SetupSettings::begin(self.repo, &self.test_checkout, self.sandbox)?;
        let mut failure = None;
        for command in commands {
            progress.phase(&format!("Setting up: {command}"));
            let outcome = self.run_isolated(shell, command, Some(&settings))?;
            if !outcome.succeeded() {
                failure = Some((command.as_str(), outcome));
                break;
            }
        }
        settings.end()?;
        Ok(failure)
    }

    /// Runs a verification command.
    pub fn run(&self, shell: &Shell, command: &str) -> Result<CommandOutcome> {
        self.run_isolated(shell, command, None)
    }

    /// Runs one command. `setup` is given if it is a `setup` command.
    ///
    /// The variables and the mounts are worked out each time, since the last command may have
    /// made a virtualenv.
    fn run_isolated(
        &self,
        shell: &Shell,
        command: &str,
        setup: Option<&SetupSettings>,
    ) -> Result<CommandOutcome> {
        let dir = &self.test_checkout.dir;
        let environment = self.redirector.environment()?;
        let mut shell = shell.with_variables(environment.variables);
        if let Some(settings) = setup {
            shell.variables.extend(settings.variables());
        }
        if self.can_mount.get() == Some(&false) {
            return shell.run(Vec::new(), dir, command);
        }

        let covers = self.make_covers(&environment.borrowed)?;
        // `setup` must not change the user's virtualenv. If a cover hides that virtualenv, its path leads to
        // the test checkout's own, which has to stay writable.
        let read_only_virtualenv = match setup {
            Some(_) => active_virtualenv().filter(|virtualenv| !is_hidden(virtualenv, &covers)),
            None => None,
        };

        if let Some(sandbox) = self.sandbox {
            return sandbox.run(self.repo, &self.test_checkout, &shell, command, |confinement| {
                confinement.make_writable(&self.redirector.private_build_dir());
                for cover in &covers {
                    confinement.cover(cover);
                }
                if let Some(virtualenv) = &read_only_virtualenv {
                    confinement.make_read_only(virtualenv);
                }
            });
        }
        let wrapper = sandbox::mount_only_wrapper(&covers, read_only_virtualenv.as_deref());
        let needs_mounts = !covers.is_empty() || read_only_virtualenv.is_some();
        if needs_mounts && *self.can_mount.get_or_init(|| sandbox::wrapper_works(&wrapper)) {
            shell.run(wrapper, dir, command)
        } else {
            shell.run(Vec::new(), dir, command)
        }
    }

    /// Builds a view of the test checkout for each checkout to cover. Each view has holes where the exempt
    /// directories and the `borrowed` paths show through.
    fn make_covers(&self, borrowed: &[PathBuf]) -> Result<Vec<Cover>> {
        let views_dir = self.redirector.state_dir.join("views");
        disk::remove_tree(&views_dir)?;
        let mut covers = Vec::new();
        for (number, dir) in self.checkouts_to_cover.iter().enumerate() {
            let must_stay_visible = self.redirector.exempt_dirs.iter().chain(borrowed);
            let mut holes: Vec<_> =
                must_stay_visible.filter(|path| path.starts_with(dir) && path.exists()).cloned().collect();
            keep_outermost(&mut holes);
            let relative_holes: Vec<_> =
                holes.iter().filter_map(|hole| hole.strip_prefix(dir).ok()).collect();
            let view = views_dir.join(number.to_string());
            mirror::make_view(&view, &self.test_checkout.dir, dir, &relative_holes)?;
            covers.push(Cover { dir: dir.clone(), view, holes });
        }
        Ok(covers)
    }
}

/// Commands need the git directory and the user's home directory. So a bare repository cannot be hidden, and
/// neither can a checkout that contains the home directory, as a repository of dotfiles does.
fn can_hide(repo: &Repo, checkout_dir: &Path) -> bool {
    let contains_home = std::env::home_dir().is_some_and(|home| home.starts_with(checkout_dir));
    checkout_dir != repo.common_dir && !contains_home
}

/// Whether `path` is under one of `covers`, and not in one of that cover's holes.
fn is_hidden(path: &Path, covers: &[Cover]) -> bool {
    covers
        .iter()
        .any(|cover| path.starts_with(&cover.dir) && !cover.holes.iter().any(|hole| path.starts_with(hole)))
}

/// Sorts `paths`, and removes each one that repeats another or is inside another.
fn keep_outermost(paths: &mut Vec<PathBuf>) {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
}
