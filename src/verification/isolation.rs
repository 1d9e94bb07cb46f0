//! Keeps a verification command from reaching the code in the repository's other checkouts.
//!
//! The [environment](super::environment) is always redirected. Where bubblewrap works, the tested tree
//! is also mounted over the scheduler's checkout, which closes the routes that no variable shows.
//!
//! The command still runs at the test checkout's own path. A daemon outside the mount, such as
//! Docker's or Gradle's, would take the scheduler's path to mean the scheduler's code.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use super::{checkout::OWN, environment::Redirection, mirror};
use crate::{
    Progress, Result,
    git::{Checkout, Repo},
    os::disk,
    sandbox::{self, Cover, Sandbox},
    store::Store,
    worktree::{Ran, SetupSettings, Shell, WorktreeRoot, active_virtualenv},
};

pub struct Isolation<'a> {
    repo: &'a Repo,
    tested: Checkout,
    sandbox: Option<&'a Sandbox>,
    redirection: Redirection,
    /// The checkouts that the tested tree is mounted over. None is inside another.
    covered: Vec<PathBuf>,
    /// Whether bubblewrap can make those mounts here, once that has been tried.
    can_mount: OnceCell<bool>,
}

impl<'a> Isolation<'a> {
    /// `nearest` are the checkouts to cover besides the main one. The rest come and go as goals do, and
    /// a mount on a directory that has just been removed would fail.
    pub fn new(
        site: &WorktreeRoot<'a>,
        tested: &Checkout,
        nearest: [Option<PathBuf>; 2],
        sandbox: Option<&'a Sandbox>,
    ) -> Result<Self> {
        let repo = site.repo;
        // A checkout that holds the home directory, as a repository of dotfiles does, cannot be hidden.
        let can_hide = |dir: &PathBuf| {
            *dir != repo.common_dir && std::env::home_dir().is_none_or(|home| !home.starts_with(dir))
        };
        let others = repo.checkouts()?.into_iter().map(|checkout| checkout.dir).filter(can_hide).collect();
        let mut covered: Vec<_> = nearest.into_iter().flatten().chain([repo.home.clone()]).collect();
        covered.retain(|dir| site.config.mount_over_checkout && can_hide(dir));
        covered.sort();
        covered.dedup_by(|inner, outer| inner.starts_with(outer));

        let parent = disk::parent(&tested.dir);
        // What a confined command has left there, such as `node_modules`, must not be run unconfined.
        if sandbox.is_none() && tested.has_confined_filters()? {
            disk::remove_tree(parent)?;
        }
        let shared = vec![repo.common_dir.clone(), Store { repo }.root(), parent.to_owned()];
        let redirection = Redirection { tested: tested.dir.clone(), own: parent.join(OWN), others, shared };
        Ok(Self { repo, tested: tested.clone(), sandbox, redirection, covered, can_mount: OnceCell::new() })
    }

    /// Whether commands have been given a build directory of their own, in place of a shared one.
    pub fn has_private_build(&self) -> bool {
        self.redirection.build_dir().exists()
    }

    /// Confines the test checkout's filters if its commands are confined. Its git directory is new each time.
    pub fn confine_filters(&self) -> Result<()> {
        self.tested.confine_filters(self.sandbox.is_some())
    }

    /// Runs `setup` commands, and gives the one that failed, if one did.
    pub fn set_up<'l>(
        &self,
        shell: &Shell,
        lines: &'l [String],
        progress: &dyn Progress,
    ) -> Result<Option<(&'l str, Ran)>> {
        let settings = SetupSettings::begin(self.repo, &self.tested, self.sandbox)?;
        for line in lines {
            progress.phase(&format!("Setting up: {line}"));
            let ran = self.run_with(shell, line, Some(&settings))?;
            if !ran.succeeded() {
                return settings.end().map(|()| Some((line.as_str(), ran)));
            }
        }
        settings.end().map(|()| None)
    }

    /// Runs a verification command.
    pub fn run(&self, shell: &Shell, line: &str) -> Result<Ran> {
        self.run_with(shell, line, None)
    }

    /// The mounts and the variables are worked out for each command, since the last may have made a virtualenv.
    fn run_with(&self, shell: &Shell, line: &str, setup: Option<&SetupSettings>) -> Result<Ran> {
        let (variables, lent) = self.redirection.variables()?;
        let shell = shell.with(variables).with(setup.into_iter().flat_map(SetupSettings::variables));
        if self.can_mount.get() == Some(&false) {
            return shell.run(Vec::new(), &self.tested.dir, line);
        }
        let covers = self.covers(&lent)?;
        // Under a cover, that path leads to the test checkout's own virtualenv, unless the user's is lent.
        let is_visible = |dir: &PathBuf| {
            covers.iter().all(|cover| {
                !dir.starts_with(&cover.dir) || cover.holes.iter().any(|hole| dir.starts_with(hole))
            })
        };
        let virtualenv = setup.and_then(|_| active_virtualenv()).filter(is_visible);
        let Some(sandbox) = self.sandbox else {
            let words = sandbox::covering(&covers, virtualenv.as_deref());
            let has_mounts = !covers.is_empty() || virtualenv.is_some();
            let wraps = has_mounts && *self.can_mount.get_or_init(|| sandbox::works(&words));
            return shell.run(if wraps { words } else { Vec::new() }, &self.tested.dir, line);
        };
        sandbox.run(self.repo, &self.tested, &shell, line, |confinement| {
            confinement.open(&self.redirection.build_dir());
            covers.iter().for_each(|cover| confinement.cover(cover));
            virtualenv.iter().for_each(|dir| confinement.protect(dir));
        })
    }

    fn covers(&self, lent: &[PathBuf]) -> Result<Vec<Cover>> {
        let views = self.redirection.own.join("views");
        disk::remove_tree(&views)?;
        let cover = |(number, dir): (usize, &PathBuf)| {
            let visible = self.redirection.shared.iter().chain(lent);
            let mut holes: Vec<_> =
                visible.filter(|path| path.starts_with(dir) && path.exists()).cloned().collect();
            holes.sort();
            holes.dedup_by(|inner, outer| inner.starts_with(outer));
            let view = views.join(number.to_string());
            let relative: Vec<&Path> = holes.iter().filter_map(|hole| hole.strip_prefix(dir).ok()).collect();
            mirror::make_view(&view, &self.tested.dir, dir, &relative)?;
            Ok(Cover { dir: dir.clone(), view, holes })
        };
        self.covered.iter().enumerate().map(cover).collect()
    }
}
