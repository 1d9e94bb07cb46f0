//! The test checkout, where verification commands run.
//!
//! A test checkout stays at the same path, its [`slot`], and is reset from one tree to the next, so build
//! caches stay warm. Only three kinds of untracked path are kept across a reset: caches, the files that were
//! copied for `.worktreeinclude`, and the output of `setup` while it is still valid.

mod slot;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

pub(super) use self::slot::STATE_DIR;
use self::slot::SlotState;
pub use self::slot::{checkout_in_slot, list_slots};
use super::{isolation::Isolation, mirror, setup_output, submodules};
use crate::{
    Result,
    error::IoContext,
    git::{Checkout, GitConfig},
    model::{
        ids::{Digest, ObjectId},
        path::RepoPath,
        scope::Scope,
        tree::ChangeKind,
    },
    os::{
        disk,
        lock::Lock,
        shell::{CommandOutcome, Shell},
    },
    sandbox::Sandbox,
    scan::{Keep, ScanRequest, Sparseness, Workspace, stat_at},
    worktree::{self, WorktreeRoot, build_directories},
};

/// What to check out for a verification.
pub struct TestCheckoutRequest<'a> {
    pub commit: ObjectId,
    /// The files that the work changes. If the scheduler's sparse patterns leave one out, the test checkout
    /// gets the whole tree.
    pub changed: &'a [RepoPath],
    /// Whether to delete everything that earlier verifications left, including caches.
    pub clean: bool,
}

/// A test checkout that no other process uses until this is dropped.
pub struct TestCheckout<'a> {
    worktree_root: &'a WorktreeRoot<'a>,
    /// The checkout that `.worktreeinclude` copies from.
    scheduler: Option<Checkout>,
    workspace: Workspace<'a>,
    isolation: Isolation<'a>,
    /// The tree under test.
    tree: ObjectId,
    state: SlotState,
    pub slot_number: usize,
    _slot_lock: Lock,
}

impl<'a> TestCheckout<'a> {
    /// Waits for a free slot, and checks out `contents` there. Call [`set_up`](Self::set_up) next.
    ///
    /// `included` lists the files to copy from the `scheduler`'s checkout. `goal_worktree` is the workspace
    /// of the goal under test, which is hidden from the commands.
    pub fn open(
        worktree_root: &'a WorktreeRoot<'a>,
        scheduler: Option<Checkout>,
        included: &[RepoPath],
        goal_worktree: Option<PathBuf>,
        sandbox: Option<&'a Sandbox>,
        contents: &TestCheckoutRequest,
    ) -> Result<Self> {
        let WorktreeRoot { repo, config, progress, .. } = *worktree_root;
        progress.phase("Waiting for another verification");
        let (slot_number, slot_lock) =
            worktree_root.local.lock_verification(config.parallel_verifications)?;
        progress.phase("Checking out");
        worktree_root.create_dir()?;

        let scheduler_dir = scheduler.as_ref().map_or(&repo.home, |checkout| &checkout.dir).clone();
        let slot_dir = slot::directory(worktree_root, slot_number);
        let dir = slot_dir.join(scheduler_dir.file_name().unwrap_or("checkout".as_ref()));
        let checkout = Checkout { git_dir: dir.join(".git"), dir: dir.clone() };
        let isolation = Isolation::new(worktree_root, &checkout, &scheduler_dir, goal_worktree, sandbox)?;

        let (state, can_reuse) = match SlotState::load(&slot_dir) {
            Some(saved) if saved.dir == dir && !contents.clean => (saved, true),
            _ => (SlotState::new(repo, &dir), false),
        };
        let workspace = Workspace {
            repo,
            settings: GitConfig::read(&repo.nearest_checkout(), &repo.common_dir)?.settings()?,
            stat_cache_path: slot_dir.join(STATE_DIR).join("record"),
            checkout,
        };
        let tree = repo.tree_of(contents.commit)?;
        let mut test_checkout = Self {
            worktree_root,
            scheduler,
            workspace,
            isolation,
            tree,
            state,
            slot_number,
            _slot_lock: slot_lock,
        };

        // An earlier command may have left the checkout in any state. If it cannot be reset, start again.
        let is_reused = can_reuse && test_checkout.prepare(contents, included).is_ok();
        if !is_reused {
            test_checkout.state = SlotState::new(repo, &dir);
            slot::remove(&slot_dir)?;
            test_checkout.prepare(contents, included)?;
        }
        mirror::link_siblings(&scheduler_dir, &dir, &worktree_root.dir)?;
        Ok(test_checkout)
    }

    pub fn dir(&self) -> &Path {
        &self.workspace.checkout.dir
    }

    /// Runs the `setup` commands, unless their earlier output is still valid. If a command fails, returns
    /// that command and its outcome.
    pub fn set_up(&mut self, shell: &Shell) -> Result<Option<(&'a str, CommandOutcome)>> {
        let commands = &self.worktree_root.config.setup;
        if commands.is_empty() || self.state.setup_key.is_some() {
            return Ok(None);
        }
        if let Some(failure) = self.isolation.run_setup(shell, commands, self.worktree_root.progress)? {
            return Ok(Some(failure));
        }
        self.state.setup_output = submodules::list_untracked_recursively(&self.workspace.checkout)?;
        self.state.setup_output.retain(|path| !self.state.included.contains_key(path));
        // `setup` may add files. Its edits to tracked files would not land, so they are undone
        // before the tests.
        self.reset_files()?;
        self.state.setup_key = self.current_setup_key()?;
        self.save_state()?;
        Ok(None)
    }

    /// Runs a verification command in the checkout, with the repository's other checkouts hidden from it.
    pub fn run(&self, shell: &Shell, command: &str) -> Result<CommandOutcome> {
        self.isolation.run(shell, command)
    }

    /// Lists the paths where the checkout no longer matches the tree under test. Files that were copied in,
    /// or that `setup` created, do not count.
    pub fn changes(&self) -> Result<Vec<RepoPath>> {
        let request = ScanRequest {
            base: self.tree,
            scope: &Scope::default(),
            keep: Keep::Nothing,
            rehash: false,
            limit: None,
        };
        let observation = self.workspace.scan(request)?.observation;
        let setup_output = &self.state.setup_output;
        let is_provisioned = |path: &RepoPath| {
            self.state.included.contains_key(path) || setup_output.iter().any(|output| path.is_within(output))
        };

        let mut changed = Vec::new();
        for change in observation.working {
            let is_tracked = change.old.is_some();
            if is_tracked || !is_provisioned(&change.path) {
                changed.push(change.path);
            }
        }
        for (path, kind) in observation.unstorable {
            let is_expected = match kind {
                // Git reports a submodule as dirty if `setup` has left files in it.
                ChangeKind::Submodule => setup_output.iter().any(|output| output.is_within(&path)),
                _ => is_provisioned(&path),
            };
            if !is_expected {
                changed.push(path);
            }
        }
        Ok(changed)
    }

    /// Brings the slot, whether it is empty or used, to `contents` plus copies of the `included` files.
    fn prepare(&mut self, contents: &TestCheckoutRequest, included: &[RepoPath]) -> Result<()> {
        self.recreate_git_dir(contents)?;

        let included_changed = self.remove_outdated_copies(included)?;
        if included_changed || !self.is_setup_output_valid()? {
            // `reset_files` removes the paths that the state no longer lists.
            self.state.setup_key = None;
            self.state.setup_output.clear();
        }
        self.save_state()?;

        let kept = self.reset_files()?;
        let kept_caches = kept.iter().any(|path| !self.state.included.contains_key(path));
        let copied_any = self.copy_included_files(included)?;

        // A cache that belongs to this checkout is useful only if unchanged files keep their old times. But a
        // build directory that was just copied in, or that worktrees share, holds the build of another tree,
        // and old times would make that build look up to date.
        let has_own_caches = kept_caches || self.isolation.has_private_build_dir();
        if !has_own_caches || copied_any || build_directories::is_shared_by_other_tools() {
            self.workspace.touch_tracked_files()?;
        }
        self.save_state()
    }

    /// Gives the checkout a new git directory, with HEAD at the commit under test.
    fn recreate_git_dir(&self, contents: &TestCheckoutRequest) -> Result<()> {
        let repo = self.worktree_root.repo;
        let config =
            GitConfig::read(self.scheduler.as_ref().unwrap_or(&repo.main_checkout()), &repo.common_dir)?;
        let sparseness = Sparseness::of(&config)?;
        let omits_changed_file = contents.changed.iter().any(|path| sparseness.leaves_out(path));
        let sparse_patterns = if omits_changed_file { None } else { config.sparse_patterns()? };
        self.workspace.checkout.make_private(repo, contents.commit, sparse_patterns)?;
        self.isolation.confine_filters()
    }

    /// Removes each copied file that is no longer `wanted`, or whose original or copy has changed.
    ///
    /// Returns whether an original was added, changed or dropped. `setup` may read these files, so it must
    /// then run again.
    fn remove_outdated_copies(&mut self, wanted: &[RepoPath]) -> Result<bool> {
        let dir = &self.workspace.checkout.dir;
        let source_dir = self.scheduler.as_ref().map_or(dir, |checkout| &checkout.dir);
        let copies = &mut self.state.included;
        let wanted: HashSet<_> = wanted.iter().collect();

        let mut originals_changed =
            wanted.iter().any(|path| !copies.contains_key(path) && !dir.join(path).exists());
        for (path, [original, copy]) in std::mem::take(copies) {
            let is_original_unchanged =
                wanted.contains(&path) && stat_at(source_dir, &path)? == Some(original);
            let copy_now = stat_at(dir, &path)?;
            if is_original_unchanged && copy_now == Some(copy) {
                copies.insert(path, [original, copy]);
            } else if copy_now.is_some() {
                disk::remove_tree(&dir.join(&path))?;
            }
            originals_changed |= !is_original_unchanged;
        }
        Ok(originals_changed)
    }

    /// Copies the `included` files that the checkout lacks, and returns whether there were any.
    fn copy_included_files(&mut self, included: &[RepoPath]) -> Result<bool> {
        let Some(source) = &self.scheduler else { return Ok(false) };
        let copied = self.workspace.copy_in(source, included)?;
        let copied_any = !copied.is_empty();
        for path in copied {
            backdate(&self.dir().join(&path))?;
            let original = stat_at(&source.dir, &path)?;
            let copy = stat_at(self.dir(), &path)?;
            if let (Some(original), Some(copy)) = (original, copy) {
                self.state.included.insert(path, [original, copy]);
            }
        }
        Ok(copied_any)
    }

    fn is_setup_output_valid(&self) -> Result<bool> {
        Ok(self.state.setup_key.is_some() && self.current_setup_key()? == self.state.setup_key)
    }

    /// A digest of the inputs of `setup` in the tree under test, and of its output as it is on disk now.
    /// Returns `None` if the output can never be reused.
    fn current_setup_key(&self) -> Result<Option<Digest>> {
        let WorktreeRoot { repo, config, .. } = *self.worktree_root;
        let Some(inputs) = worktree::setup_key(repo, config, self.tree)? else { return Ok(None) };
        let is_cache = self.workspace.cache_predicate(self.worktree_root.keep_rules());
        let output = setup_output::fingerprint(self.dir(), &self.state.setup_output, &is_cache)?;
        Ok(output.map(|output| Digest::of_json((inputs, output))))
    }

    /// Makes the tracked files and the submodules match the tree under test. Removes every untracked path
    /// except caches, copied files and the output of `setup`, and returns the paths that were kept.
    fn reset_files(&self) -> Result<Vec<RepoPath>> {
        let state = &self.state;
        let is_cache = self.workspace.cache_predicate(self.worktree_root.keep_rules());
        let setup_output: HashSet<_> = state.setup_output.iter().collect();
        let should_keep = |path: &RepoPath, is_directory: bool| {
            let is_setup_output = setup_output.contains(path)
                || path.ancestors().any(|ancestor| setup_output.contains(&ancestor));
            Ok(is_setup_output || state.included.contains_key(path) || is_cache(path, is_directory)?)
        };
        let temp_dir = self.slot_dir().join(STATE_DIR).join("aside");
        let refreshed =
            self.workspace.refresh(self.tree, &temp_dir, &should_keep, self.worktree_root.progress)?;
        let kept_in_submodules = submodules::update_recursively(
            self.worktree_root,
            &self.workspace.checkout,
            &refreshed.submodules,
            &should_keep,
        )?;
        let mut kept = refreshed.kept;
        kept.extend(kept_in_submodules);
        Ok(kept)
    }

    fn slot_dir(&self) -> &Path {
        disk::parent(self.dir())
    }

    fn save_state(&self) -> Result<()> {
        self.state.save(self.slot_dir())
    }
}

/// Dates a copied file two seconds back, so that it is older than the tracked files will be. The copy may be
/// build output, and `make` treats output that is as new as its source as up to date.
fn backdate(copy: &Path) -> Result<()> {
    let earlier = Timespec { tv_sec: jiff::Timestamp::now().as_second() - 2, tv_nsec: 0 };
    let times = Timestamps { last_access: earlier, last_modification: earlier };
    rustix::fs::utimensat(CWD, copy, &times, AtFlags::SYMLINK_NOFOLLOW).with_path(copy)
}
