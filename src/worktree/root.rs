//! Makes, finds and removes worktrees.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{SetupSettings, build_directories, fill::Reuse};
use crate::{
    Code, Error, Progress, Result,
    error::IoContext,
    git::{Checkout, RefEdit, Repo, linked_git_dir},
    model::{
        config::Config,
        event::LocalWorkspace,
        ids::{Branch, GoalId, ObjectId, RunId},
    },
    os::{
        disk::{self, SyncBatch},
        failpoint,
        lock::Lock,
    },
    sandbox::{BranchCopy, Sandbox},
    scan::Workspace,
    store::Local,
};

/// The note in a worktree's git directory that says whose it is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorktreeOwner {
    pub run: RunId,
    pub goal: GoalId,
    /// Git's name for the checkout that the goal was started from.
    pub scheduler: String,
}

impl WorktreeOwner {
    const FILE: &str = "work-package.json";

    /// The note, if the worktree is a goal's. One that cannot be read is an error, since the guard depends on it.
    pub fn of(git_dir: &Path) -> Result<Option<Self>> {
        let note = git_dir.join(Self::FILE);
        let Some(bytes) = fs::read(&note).if_exists(&note)? else { return Ok(None) };
        serde_json::from_slice(&bytes).map(Some).map_err(|error| {
            let hint = r#"Write it again, as {"run": "RUN", "goal": "GOAL", "scheduler": ""}."#;
            Error::tampered(format!("{} cannot be read: {error}", note.display())).with_hint(hint)
        })
    }

    /// Puts the note in a new worktree, and gives `batch` all that git has on record of it.
    fn sign(&self, checkout: &Checkout, batch: &mut SyncBatch) -> Result<()> {
        batch.write(
            &checkout.git_dir.join(Self::FILE),
            serde_json::json!(self).to_string().as_bytes(),
            0o666,
        )?;
        batch.add_directory(disk::parent(&checkout.git_dir).to_owned());
        ["HEAD", "commondir", "gitdir"].iter().for_each(|name| batch.add(checkout.git_dir.join(name)));
        batch.add(checkout.dir.join(".git"));
        Ok(())
    }
}

/// The note of a worktree that is being made, by which a later command clears it away.
#[derive(Serialize, Deserialize)]
struct Building {
    dir: PathBuf,
    /// Where its branch was made, if it was not there before.
    branched_at: Option<ObjectId>,
}

/// The place where worktrees go.
pub struct WorktreeRoot<'a> {
    pub repo: &'a Repo,
    pub local: Local,
    pub root: PathBuf,
    pub config: &'a Config,
    pub progress: &'a dyn Progress,
}

impl<'a> WorktreeRoot<'a> {
    /// The site at `root`, which is relative to the main checkout, or else beside the repository.
    pub fn new(repo: &'a Repo, root: Option<&Path>, config: &'a Config, progress: &'a dyn Progress) -> Self {
        let root = match root {
            Some(root) => repo.home.join(disk::expand_home(root)),
            None => {
                let is_superproject =
                    |above: &&Path| above.join(".gitmodules").is_file() && above.join(".git").exists();
                match repo.home.ancestors().skip(1).filter(is_superproject).last() {
                    Some(top) => {
                        let inner =
                            repo.home.strip_prefix(top).unwrap_or(top).to_string_lossy().replace('/', ".");
                        top.with_added_extension(inner).with_added_extension("worktrees")
                    }
                    None => repo.home.with_added_extension("worktrees"),
                }
            }
        };
        Self {
            repo,
            local: Local(repo.local_dir()),
            root: disk::parent(&resolved(&root.join("run"))).to_owned(),
            config,
            progress,
        }
    }

    /// Makes the root, if it is missing.
    pub fn make_root(&self) -> Result<()> {
        let _turn = self.local.lock_worktrees()?;
        fs::create_dir_all(&self.root).with_path(&self.root)?;
        hide_from_git(&self.root, &self.repo.home)
    }

    /// Makes a goal's worktree with HEAD at `head` and the tree `files` checked out. Until it is
    /// [`adopted`](Self::adopted), [`abandon`](Self::abandon) clears it away, even after a crash.
    /// `returning` says that the goal had one before, so that its branch may still be there. With a
    /// `sandbox`, its filters are confined.
    pub fn build(
        &'a self,
        owner: &WorktreeOwner,
        head: ObjectId,
        files: ObjectId,
        returning: bool,
        sandbox: Option<&Sandbox>,
    ) -> Result<Workspace<'a>> {
        let WorktreeOwner { run, goal, .. } = owner;
        self.abandon(run, goal)?;
        let (dir, branch) = (self.root.join(run.as_str()).join(goal.as_str()), Branch::of_goal(run, goal));
        let unusable = |cause: String| {
            let hint = "Use another goal id, clear the way, or set `worktreeRoot` or WORK_PACKAGE_WORKTREE_ROOT to a directory that you can write.";
            Error::new(Code::BadWorktree, cause, hint)
        };
        let tip = self.repo.tip(&branch)?;
        let above = self.repo.branch_above(&branch)?;
        if let Some(name) = above.or((tip.is_some() && !returning).then(|| branch.to_string())) {
            return Err(unusable(format!("the branch {name} exists, so {branch} cannot be made")));
        }
        if disk::exists(&dir).map_err(|error| unusable(error.to_string()))?
            && !disk::list(&dir).is_ok_and(|found| found.is_empty())
        {
            return Err(unusable(format!("{} exists, and is not this goal's worktree", dir.display())));
        }
        let mut noted = SyncBatch::default();
        let note =
            serde_json::to_vec(&Building { dir: dir.clone(), branched_at: tip.is_none().then_some(head) })
                .map_err(|error| unusable(error.to_string()))?;
        noted.write(&self.local.of_goal("building", run, goal), &note, 0o666)?;
        self.forget(&dir)?;
        let home = &self.repo.home;
        let (root, local, common_dir) = (&self.root, &self.local, &self.repo.common_dir);
        let mut registration = SyncBatch::default();
        let register = |from: &Checkout| {
            noted.sync()?;
            let turn = local.lock_worktrees()?;
            fs::create_dir_all(&dir).map_err(|error| {
                unusable(format!("the worktree root {} cannot be written: {error}", root.display()))
            })?;
            hide_from_git(root, home)?;
            registration.add_with_ancestors(common_dir.join(branch.to_ref()));
            let checkout = from.add_worktree(&dir, head, Some(&branch), &turn)?;
            drop(turn);
            checkout.confine_filters(sandbox.is_some())?;
            owner.sign(&checkout, &mut registration).map(|()| checkout)
        };
        let record = self.local.of_goal("records", run, goal);
        let workspace = self.fill(register, files, record, Reuse::Keeping(self.kept()))?;
        if build_directories::is_shared(&workspace.checkout.dir) {
            workspace.date_files_now()?;
        }
        self.repo.sync_later(registration);
        Ok(workspace)
    }

    /// Says that the goal's worktree is on its record, and is no longer to be cleared away.
    pub fn adopted(&self, run: &RunId, goal: &GoalId) -> Result<()> {
        failpoint::step("adopt")?;
        disk::remove_file(&self.local.of_goal("building", run, goal))
    }

    /// The goals for which a worktree is being made, or was.
    pub fn unfinished(&self) -> Result<Vec<(RunId, GoalId)>> {
        let ids = |note: PathBuf| {
            Some((note.file_stem()?.to_str()?.parse().ok()?, note.extension()?.to_str()?.parse().ok()?))
        };
        Ok(disk::list(&self.local.0.join("building"))?.into_iter().filter_map(ids).collect())
    }

    /// Clears away a worktree that was being made for a goal and never reached its record.
    pub fn abandon(&self, run: &RunId, goal: &GoalId) -> Result<()> {
        let note = self.local.of_goal("building", run, goal);
        if let Some(Building { dir, branched_at }) =
            disk::read_regular(&note)?.and_then(|bytes| serde_json::from_slice(&bytes).ok())
        {
            // A git that a killed command left running holds one of these locks.
            drop(self.local.lock_worktrees()?);
            if dir.is_dir() {
                drop(Lock::wait(&dir, "a git that is still writing the half-made worktree")?);
            }
            if disk::exists(&dir).unwrap_or(false) {
                disk::remove_tree(&dir)?;
            }
            self.unregister(run, goal, &dir, branched_at)?;
        }
        disk::remove_file(&note)
    }

    /// Removes all that is left of a goal's worktree once its files are gone. Its branch goes if it is still at `tip`.
    pub fn unregister(&self, run: &RunId, goal: &GoalId, dir: &Path, tip: Option<ObjectId>) -> Result<()> {
        self.forget(dir)?;
        let (branch, turn) = (Branch::of_goal(run, goal), self.local.lock_worktrees()?);
        if let Some(tip) = self.repo.tip(&branch)?.filter(|found| Some(*found) == tip) {
            self.repo.update_refs(
                &[RefEdit::Delete(branch.to_ref(), tip)],
                "work-package: release",
                SyncBatch::default(),
                &turn,
            )?;
        }
        disk::prune(disk::parent(dir), &self.root);
        ["records", "heartbeats", "building"]
            .iter()
            .try_for_each(|kind| disk::remove_file(&self.local.of_goal(kind, run, goal)))
    }

    /// Has git forget the worktree at `dir`.
    pub(super) fn forget(&self, dir: &Path) -> Result<()> {
        let stem = dir.file_name().unwrap_or_default().to_string_lossy();
        let named_for_it = |git_dir: &PathBuf| {
            git_dir.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&*stem))
        };
        for git_dir in disk::list(&self.repo.common_dir.join("worktrees"))?.into_iter().filter(named_for_it) {
            if self.repo.linked(&git_dir)?.is_some_and(|checkout| resolved(&checkout.dir) == dir) {
                // Git must never see half of it.
                let (aside, _turn) = (self.local.0.join("forgotten"), self.local.lock_worktrees()?);
                disk::remove_tree(&aside)?;
                disk::rename(&git_dir, &aside)?;
                disk::remove_tree(&aside)?;
            }
        }
        Ok(())
    }

    /// Where a goal's workspace is or was, and its checkout if it is still there. Links that a move
    /// of the repository has broken are mended, and so is what a killed `setup` or `exec` has left.
    pub fn locate(
        repo: &Repo,
        run: &RunId,
        goal: &GoalId,
        place: &LocalWorkspace,
        in_place: bool,
    ) -> Result<(PathBuf, Option<Checkout>)> {
        let (recorded, git_dir) = (resolved(&repo.home.join(&place.path)), repo.git_dir_of(&place.name));
        if place.name.is_empty() {
            return Ok((repo.home.clone(), Some(repo.main_checkout())));
        }
        SetupSettings::recover(&git_dir)?;
        BranchCopy::recover(repo, &git_dir, run, goal)?;
        // Git gives the name of a pruned worktree to the next.
        let mut known = repo.linked(&git_dir)?.map(|checkout| resolved(&checkout.dir));
        if !in_place && known.as_ref().is_some_and(|dir| *dir != recorded) {
            let is_its_own =
                WorktreeOwner::of(&git_dir)?.is_some_and(|owner| (&owner.run, &owner.goal) == (run, goal));
            known = known.filter(|_| is_its_own);
        }
        let Some(dir) = [Some(&recorded), known.as_ref()]
            .into_iter()
            .flatten()
            .find(|dir| dir.symlink_metadata().is_ok())
        else {
            return Ok((known.unwrap_or(recorded), None));
        };
        let link = linked_git_dir(dir)?;
        if known.is_none()
            || !dir.symlink_metadata().with_path(dir)?.is_dir()
            || link.as_ref().is_some_and(|link| *link != git_dir)
        {
            let hint = "Move that directory away, keeping what you need from it. `start` then makes the worktree again from the last round.";
            return Err(Error::tampered(format!(
                "{} is no longer a worktree of this repository",
                dir.display()
            ))
            .with_hint(hint));
        }
        if link.is_none() || known.as_ref() != Some(dir) {
            fs::write(dir.join(".git"), format!("gitdir: {}\n", git_dir.display())).with_path(dir)?;
            fs::write(git_dir.join("gitdir"), format!("{}/.git\n", dir.display())).with_path(&git_dir)?;
        }
        Ok((dir.clone(), Some(Checkout { dir: dir.clone(), git_dir })))
    }
}

/// Has git ignore a worktree root that lies inside the main checkout `home`.
fn hide_from_git(root: &Path, home: &Path) -> Result<()> {
    if root.starts_with(home) && root != home && !root.join(".gitignore").exists() {
        disk::replace(&root.join(".gitignore"), b"*\n", 0o666)?;
    }
    Ok(())
}

/// `path` with no `..`, and with the links in the directories above it resolved, as far as they exist.
fn resolved(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for part in path.components() {
        real = real.canonicalize().unwrap_or(real);
        match part {
            Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
    }
    real
}
