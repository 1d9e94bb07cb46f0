//! The checkout that verification commands run in.
//!
//! There is one for each verification that may run at once. It stays at the same path and is brought
//! from one tree to the next, so build caches stay warm. Its directory under the worktree root holds:
//!
//! ```text
//! verify.<repository>.<slot>/
//!   <name>/           the checkout, named as the scheduler's is
//!   <sibling>         a link to each neighbour of the scheduler's checkout, so that `../sibling` resolves
//!   .work-package/    our own state
//! ```

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use serde::{Deserialize, Serialize};

use super::{isolation::Isolation, mirror, setup_output, submodules};
use crate::{
    Result,
    error::IoContext,
    git::{Checkout, GitConfig, StatData},
    model::{
        ids::{Digest, ObjectId},
        path::RepoPath,
        scope::Scope,
        tree::ChangeKind,
    },
    os::{disk, lock::Lock},
    sandbox::Sandbox,
    scan::{Keep, ScanRequest, Sparseness, Workspace, stamp_at},
    worktree::{self, Ran, Shell, WorktreeRoot, build_directories},
};

/// The directory of our own state, beside the checkout.
pub(super) const OWN: &str = ".work-package";

/// What the checkout is to hold.
pub struct Contents<'a> {
    pub commit: ObjectId,
    /// The files that the work changes. A sparse checkout is no use if it leaves one of them out.
    pub changed: &'a [RepoPath],
    /// Whether to drop all that earlier verifications left.
    pub clean: bool,
}

/// What the next verification needs to know of the last.
#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The repository's git directory.
    repository: PathBuf,
    /// Where the checkout was. Virtualenvs and build caches do not survive a move.
    dir: PathBuf,
    /// The files that `.worktreeinclude` copied, with the stamps of the original and of the copy.
    included: BTreeMap<RepoPath, [StatData; 2]>,
    /// The digest of all that `setup` last ran on and of what it left, if that may be used again.
    setup_key: Option<Digest>,
    /// The untracked paths that it left.
    setup_output: Vec<RepoPath>,
}

/// A checkout that this process has to itself until it is dropped.
pub struct TestCheckout<'a> {
    site: &'a WorktreeRoot<'a>,
    /// The checkout that `.worktreeinclude` copies from.
    scheduler: Option<Checkout>,
    workspace: Workspace<'a>,
    isolation: Isolation<'a>,
    tree: ObjectId,
    state: State,
    _slot: Lock,
}

impl<'a> TestCheckout<'a> {
    /// Waits for a free checkout, and gives it the files of `contents`. [`set_up`](Self::set_up) comes next.
    /// `included` are the scheduler's files to copy, and `worktree` is that of the goal under test.
    pub fn open(
        site: &'a WorktreeRoot<'a>,
        scheduler: Option<Checkout>,
        included: &[RepoPath],
        worktree: Option<PathBuf>,
        sandbox: Option<&'a Sandbox>,
        contents: &Contents,
    ) -> Result<Self> {
        let repo = site.repo;
        site.progress.phase("Waiting for another verification");
        let (number, slot) = site.local.lock_verification(site.config.parallel_verifications)?;
        site.progress.phase("Checking out");
        site.make_root()?;
        let home = scheduler.as_ref().map_or(&repo.home, |checkout| &checkout.dir);
        let parent = site.root.join(format!("{}{number}", prefix(site)));
        let dir = parent.join(home.file_name().unwrap_or("checkout".as_ref()));
        let checkout = Checkout { git_dir: dir.join(".git"), dir };
        let isolation = Isolation::new(site, &checkout, [Some(home.clone()), worktree], sandbox)?;

        let stored = read_state(&parent).filter(|state| state.dir == checkout.dir && !contents.clean);
        let is_warm = stored.is_some();
        let fresh =
            || State { repository: repo.common_dir.clone(), dir: checkout.dir.clone(), ..State::default() };
        let mut this = Self {
            workspace: Workspace {
                repo,
                settings: GitConfig::read(&repo.nearest_checkout(), &repo.common_dir)?.settings()?,
                record: parent.join(OWN).join("record"),
                checkout: checkout.clone(),
            },
            state: stored.unwrap_or_else(fresh),
            tree: repo.tree_of(contents.commit)?,
            scheduler: scheduler.clone(),
            site,
            isolation,
            _slot: slot,
        };
        // A command may have left the checkout in any state at all. If it cannot be put right, it is made again.
        if !is_warm || this.update(contents, included).is_err() {
            this.state = fresh();
            disk::remove_file(&state_file(&parent))?;
            disk::remove_tree(&parent)?;
            this.update(contents, included)?;
        }
        mirror::link_siblings(home, &checkout.dir, &site.root)?;
        Ok(this)
    }

    pub fn dir(&self) -> &Path {
        &self.workspace.checkout.dir
    }

    fn update(&mut self, contents: &Contents, included: &[RepoPath]) -> Result<()> {
        let (repo, checkout) = (self.site.repo, &self.workspace.checkout);
        let config =
            GitConfig::read(self.scheduler.as_ref().unwrap_or(&repo.main_checkout()), &repo.common_dir)?;
        let sparse = Sparseness::of(&config)?;
        let has_the_work = !contents.changed.iter().any(|path| sparse.leaves_out(path));
        checkout.make_private(repo, contents.commit, config.sparse_patterns()?.filter(|_| has_the_work))?;
        self.isolation.confine_filters()?;

        self.forget_what_is_outdated(included)?;
        self.save_state()?;
        let has_caches = self.restore_tree()?;

        let mut has_new_copies = false;
        if let Some(source) = &self.scheduler {
            for path in self.workspace.copy_in(source, included)? {
                backdate(&self.dir().join(&path))?;
                let stamps = stamp_at(&source.dir, &path)?.zip(stamp_at(self.dir(), &path)?);
                self.state.included.extend(stamps.map(|(original, copy)| (path, [original, copy])));
                has_new_copies = true;
            }
        }
        // Old file times are what makes a cache inside the checkout useful. To a build directory that
        // was copied in, or that worktrees share, they would make another tree's build look up to date.
        let has_caches = has_caches || self.isolation.has_private_build();
        if !has_caches || has_new_copies || build_directories::is_named_by_environment() {
            self.workspace.date_files_now()?;
        }
        self.save_state()
    }

    /// Takes the copies and the output of `setup` that can no longer be used off the record, so that they are removed.
    fn forget_what_is_outdated(&mut self, wanted: &[RepoPath]) -> Result<()> {
        let (dir, state) = (&self.workspace.checkout.dir, &mut self.state);
        let source = self.scheduler.as_ref().map_or(dir, |checkout| &checkout.dir);
        let wanted: HashSet<_> = wanted.iter().collect();
        let mut inputs_changed =
            wanted.iter().any(|path| !state.included.contains_key(path) && !dir.join(path).exists());
        for (path, [original, copy]) in std::mem::take(&mut state.included) {
            let is_same_source = wanted.contains(&path) && stamp_at(source, &path)? == Some(original);
            let now = stamp_at(dir, &path)?;
            if is_same_source && now == Some(copy) {
                state.included.insert(path, [original, copy]);
            } else if now.is_some() {
                disk::remove_tree(&dir.join(&path))?;
            }
            inputs_changed |= !is_same_source;
        }
        if inputs_changed || self.state.setup_key.is_none() || self.setup_key()? != self.state.setup_key {
            self.state.setup_key = None;
            self.state.setup_output.clear();
        }
        Ok(())
    }

    fn setup_key(&self) -> Result<Option<Digest>> {
        let Some(inputs) = worktree::setup_key(self.site.repo, self.site.config, self.tree)? else {
            return Ok(None);
        };
        let is_cache = self.workspace.cache_rule(self.site.kept());
        let output = setup_output::fingerprint(self.dir(), &self.state.setup_output, &is_cache)?;
        Ok(output.map(|output| Digest::of_json((inputs, output))))
    }

    /// Makes the tracked files those of the tree, and removes all else that is not meant to survive.
    /// Says whether a cache or the output of `setup` is left.
    fn restore_tree(&self) -> Result<bool> {
        let (state, is_cache) = (&self.state, self.workspace.cache_rule(self.site.kept()));
        let output: HashSet<_> = state.setup_output.iter().collect();
        let survives = |path: &RepoPath, is_directory: bool| {
            let is_output = path.ancestors().chain([path.clone()]).any(|above| output.contains(&above));
            Ok(is_output || state.included.contains_key(path) || is_cache(path, is_directory)?)
        };
        let aside = disk::parent(&self.workspace.record).join("aside");
        let refreshed = self.workspace.refresh(self.tree, &aside, &survives, self.site.progress)?;
        let mut kept = refreshed.kept;
        kept.extend(submodules::update_all(
            self.site,
            &self.workspace.checkout,
            &refreshed.submodules,
            &survives,
        )?);
        Ok(kept.iter().any(|path| !state.included.contains_key(path)))
    }

    /// Runs the `setup` commands, unless their output is still good. Gives the one that failed, if one did.
    pub fn set_up(&mut self, shell: &Shell) -> Result<Option<(&'a str, Ran)>> {
        let config = self.site.config;
        if config.setup.is_empty() || self.state.setup_key.is_some() {
            return Ok(None);
        }
        if let Some(failed) = self.isolation.set_up(shell, &config.setup, self.site.progress)? {
            return Ok(Some(failed));
        }
        self.state.setup_output = submodules::untracked_in_all(&self.workspace.checkout)?;
        self.state.setup_output.retain(|path| !self.state.included.contains_key(path));
        // Setup may add files. What it did to tracked ones is undone, since that is not what would land.
        self.restore_tree()?;
        self.state.setup_key = self.setup_key()?;
        self.save_state().map(|()| None)
    }

    /// Runs a shell command in the checkout, out of reach of the repository's other checkouts.
    pub fn run(&self, shell: &Shell, line: &str) -> Result<Ran> {
        self.isolation.run(shell, line)
    }

    /// The paths at which the checkout no longer is the tree, other than what was copied in or set up.
    pub fn changes(&self) -> Result<Vec<RepoPath>> {
        let look = ScanRequest {
            base: self.tree,
            scope: &Scope::default(),
            keep: Keep::Nothing,
            rehash: false,
            limit: None,
        };
        let seen = self.workspace.scan(look)?.seen;
        let output = &self.state.setup_output;
        let is_provided = |path: &RepoPath| {
            self.state.included.contains_key(path) || output.iter().any(|made| path.is_within(made))
        };
        let files =
            seen.working.into_iter().filter(|change| change.old.is_some() || !is_provided(&change.path));
        let repositories = seen.foreign.into_iter().filter(|(path, kind)| match kind {
            // Git calls a submodule dirty if setup has left files in it.
            ChangeKind::Submodule => !output.iter().any(|made| made.is_within(path)),
            _ => !is_provided(path),
        });
        Ok(files.map(|change| change.path).chain(repositories.map(|(path, _)| path)).collect())
    }

    fn save_state(&self) -> Result<()> {
        let file = state_file(disk::parent(self.dir()));
        fs::create_dir_all(disk::parent(&file)).with_path(&file)?;
        let bytes = serde_json::to_vec(&self.state).map_err(std::io::Error::from).with_path(&file)?;
        disk::replace(&file, &bytes, 0o666)
    }
}

/// Makes a copy older than the tracked files will be. To `make`, a build that is as old as its source is up to date.
fn backdate(copy: &Path) -> Result<()> {
    let earlier = Timespec { tv_sec: jiff::Timestamp::now().as_second() - 2, tv_nsec: 0 };
    let times = Timestamps { last_access: earlier, last_modification: earlier };
    rustix::fs::utimensat(CWD, copy, &times, AtFlags::SYMLINK_NOFOLLOW).with_path(copy)
}

/// How the names of this repository's test directories start. Several repositories may share a worktree root.
fn prefix(site: &WorktreeRoot) -> String {
    format!("verify.{}.", &Digest::of(site.repo.common_dir.as_os_str().as_encoded_bytes()).as_str()[..8])
}

fn state_file(parent: &Path) -> PathBuf {
    parent.join(OWN).join("state.json")
}

fn read_state(parent: &Path) -> Option<State> {
    serde_json::from_slice(&fs::read(state_file(parent)).ok()?).ok()
}

/// The directories that hold this repository's test checkouts, with the slot of each. Those that
/// were made before the repository was moved are among them.
pub fn test_directories(site: &WorktreeRoot) -> Result<Vec<(usize, PathBuf)>> {
    let ours = |dir: PathBuf| {
        let slot = dir.file_name()?.to_str()?.strip_prefix("verify.")?.split_once('.')?.1.parse().ok()?;
        let repository = read_state(&dir)?.repository;
        (repository == site.repo.common_dir || !repository.exists()).then_some((slot, dir))
    };
    Ok(disk::list(&site.root)?.into_iter().filter_map(ours).collect())
}
