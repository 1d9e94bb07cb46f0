//! Keeps a verification command from reaching the code in the repository's other checkouts.
//!
//! The [environment](super::environment) is always redirected. Where bubblewrap works, the tested tree
//! is also mounted over the scheduler's checkout, which closes the routes that no variable shows.
//!
//! The command still runs at the test checkout's own path. A daemon outside the mount, such as
//! Docker's or Gradle's, would take the scheduler's path to mean the scheduler's code.

use std::{
    cell::OnceCell,
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{
    checkout::OWN,
    environment::{Redirection, Variables},
    mirror,
};
use crate::{
    Result, disk,
    git::{Checkout, Repo},
    store::Store,
    workspace::{
        Site,
        sandbox::{self, Access, Cover, Sandbox},
    },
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
        site: &Site<'a>,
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
        let shared = vec![repo.common_dir.clone(), Store { repo }.root(), parent.to_owned()];
        let redirection = Redirection { tested: tested.dir.clone(), own: parent.join(OWN), others, shared };
        Ok(Self { repo, tested: tested.clone(), sandbox, redirection, covered, can_mount: OnceCell::new() })
    }

    /// Whether commands have been given a build directory of their own, in place of a shared one.
    pub fn has_private_build(&self) -> bool {
        self.redirection.build_dir().exists()
    }

    /// The words that go before the next command, and its variables. They depend on what the last
    /// command made, such as a virtualenv.
    pub fn prepare(&self) -> Result<(Vec<OsString>, Variables)> {
        let (variables, lent) = self.redirection.variables()?;
        if self.can_mount.get() == Some(&false) {
            return Ok((Vec::new(), variables));
        }
        let covers = self.covers(&lent)?;
        let Some(sandbox) = self.sandbox else {
            let words = sandbox::covering(&covers);
            let can_mount = self.can_mount.get_or_init(|| !covers.is_empty() && sandbox::works(&words));
            return Ok((if *can_mount { words } else { Vec::new() }, variables));
        };
        let mut confinement = sandbox.around(self.repo, &self.tested, Access::Files)?;
        confinement.open(&self.redirection.build_dir());
        covers.iter().for_each(|cover| confinement.cover(cover));
        Ok((confinement.wrapper(), variables))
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
