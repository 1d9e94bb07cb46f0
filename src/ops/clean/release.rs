//! Releases one goal's workspace: looks, refuses or saves, and only then removes.

use std::path::{Path, PathBuf};

use super::{Clean, Release, unlanded::beyond_git};
use crate::{
    Code, Detail, Error, Result,
    git::Checkout,
    model::{
        event::Event,
        gates::{Attempt, Step},
        goal::{Goal, Status},
        ids::{Branch, ObjectId},
    },
    ops::{Context, held::GoalTransaction, landings::Landings, observe::Observed},
    os::{disk, platform},
    scan::Keep,
    worktree::{Leftovers, WorktreeOwner, WorktreeRoot},
};

impl GoalTransaction<'_> {
    /// The files go first and the record follows, so a retry after a crash finds a missing worktree.
    pub(super) fn release(&mut self, request: &Clean) -> Result<Option<Release>> {
        let (context, goal) = (self.context, self.goal().clone());
        let is_in_use = goal.spec.in_place && !goal.status.is_finished();
        let Some((dir, workspace)) = context.locate(&goal)?.filter(|_| !is_in_use) else { return Ok(None) };
        self.pass(Step::Note, Attempt::default())?;
        let mut release = if goal.spec.in_place {
            self.release_checkout(request)?
        } else if workspace.is_some() {
            self.release_worktree(request, &dir)?
        } else {
            self.release_remains(request, &dir)?
        };
        if !request.dry_run {
            let bundled = self.bundle_saved_secrets(&mut release.rescued_path)?;
            release.saved_ref.take_if(|name| bundled.contains(name));
            for name in context.set_aside_by_worker(&goal)? {
                context.progress().warn(&format!("what the worker of {} set aside stays in {name}", goal.id));
            }
            let relative = |path| pathdiff::diff_paths(path, &context.repo.home);
            let rescued_path = release.rescued_path.as_ref().and_then(relative);
            self.commit(Event::Released { saved_ref: release.saved_ref.clone(), rescued_path })?;
        }
        Ok(Some(release))
    }

    /// The checkout of an in-place goal is the user's. The goal keeps its place there until it has landed.
    fn release_checkout(&self, request: &Clean) -> Result<Release> {
        let goal = self.goal();
        let waits = goal.status == Status::Verified && Landings::new(&self.context.repo).of(goal)?.is_none();
        request.permit(goal, waits.then(|| "its verified round".to_owned()).into_iter().collect())
    }

    fn release_worktree(&self, request: &Clean, dir: &Path) -> Result<Release> {
        let (context, goal) = (self.context, self.goal());
        let (site, branch) = (context.site()?, Branch::of_goal(&goal.run, &goal.id));
        let tip = context.repo.tip(&branch)?;
        let keep = if request.force && !request.dry_run { Keep::All } else { Keep::Nothing };
        let observed = context.observe(goal, keep, false)?;
        let Observed { workspace, scan, .. } = &observed;
        let source = context.scheduler()?.map(|checkout| checkout.dir);
        let mut leftovers = workspace.leftovers(
            scan,
            &goal.spec.paths,
            &observed.baseline,
            site.config,
            source.as_deref(),
        )?;

        let tips: Vec<_> = scan
            .head
            .commit
            .into_iter()
            .chain(tip)
            .chain(workspace.checkout.unreferenced_commits()?)
            .collect();
        let mut unlanded = context.unlanded(goal, Some(&observed), &tips)?;
        let needs_saving = !unlanded.is_empty();
        unlanded.extend(beyond_git(&leftovers, Some(&observed), site.config.rescue_limit));
        let mut release = request.permit(goal, unlanded)?;
        context.require_removable(&workspace.checkout, &leftovers)?;
        if !request.dry_run {
            if needs_saving {
                let work = context.snapshot(goal, &observed)?;
                release.saved_ref = Some(context.save_work(goal, work, &self.lock)?);
            }
            release.rescued_path = context.rescue(goal, dir, &leftovers)?;
            let doomed_tip = context.doomed_tip(goal, tip, scan.head.branch.as_ref())?;
            release.spare = context.retire(&site, goal, &observed)?;
            site.unregister(&goal.run, &goal.id, dir, doomed_tip)?;
            if release.spare {
                let kept = site.kept();
                leftovers.deleted.retain(|path| !kept.selects(path, true));
            }
        }
        Ok(Release { rescued: leftovers.rescued, deleted: leftovers.deleted, ..release })
    }

    /// A worktree whose files are gone has left its branch, and perhaps a HEAD in git's records.
    fn release_remains(&self, request: &Clean, dir: &Path) -> Result<Release> {
        let (context, goal, repo) = (self.context, self.goal(), &self.context.repo);
        let branch = Branch::of_goal(&goal.run, &goal.id);
        let (remains, tip) = (context.remains(goal, dir)?, repo.tip(&branch)?);
        let (head, strays, leftovers) = match &remains {
            Some(remains) => {
                let records = Checkout::without_files(remains.git_dir.clone());
                (
                    records.head()?.commit,
                    records.unreferenced_commits()?,
                    Leftovers::of_git_dir(&records, &[])?,
                )
            }
            None => Default::default(),
        };
        let tips: Vec<ObjectId> = head.into_iter().chain(tip).chain(strays).collect();
        let mut unlanded = context.unlanded(goal, None, &tips)?;
        let needs_saving = !unlanded.is_empty();
        unlanded.extend(beyond_git(&leftovers, None, 0));
        let mut release = request.permit(goal, unlanded)?;
        if let Some(remains) = &remains {
            context.require_removable(remains, &leftovers)?;
        }
        if !request.dry_run {
            if let Some(&newest) = tips.first().filter(|_| needs_saving) {
                let work = context.commit_work(goal, repo.tree_of(newest)?, &tips)?;
                release.saved_ref = Some(context.save_work(goal, work, &self.lock)?);
            }
            release.rescued_path = context.rescue(goal, dir, &leftovers)?;
            context.site()?.unregister(&goal.run, &goal.id, dir, context.doomed_tip(goal, tip, None)?)?;
        }
        Ok(release)
    }
}

impl Clean {
    /// A release with this work unlanded, which only `--force` allows.
    fn permit(&self, goal: &Goal, unlanded: Vec<String>) -> Result<Release> {
        if !self.force && !unlanded.is_empty() {
            let cause = format!("{} has unlanded work: {}", goal.id, unlanded.join("; "));
            let can_land = goal.landed.is_none() && goal.status != Status::Cancelled;
            let first = if can_land {
                "Land it, pull it if it was merged elsewhere"
            } else {
                "Push it or move it elsewhere"
            };
            let hint = format!("{first}, or run `{}`, which saves it first.", goal.command("clean --force"));
            return Err(Error::new(Code::UnlandedWork, cause, hint).with_detail(Detail::Unlanded(unlanded)));
        }
        Ok(Release {
            goal_id: goal.id.clone(),
            unlanded,
            saved_ref: None,
            rescued: Vec::new(),
            rescued_path: None,
            deleted: Vec::new(),
            spare: false,
        })
    }
}

impl Context {
    /// Git's record of the goal's missing worktree, unless that was pruned.
    pub(crate) fn remains(&self, goal: &Goal, dir: &Path) -> Result<Option<Checkout>> {
        let Some(git_dir) = goal.workspace.as_ref().map(|place| self.repo.git_dir_of(&place.name)) else {
            return Ok(None);
        };
        let is_its_own = WorktreeOwner::of(&git_dir)?
            .is_some_and(|owner| (&owner.run, &owner.goal) == (&goal.run, &goal.id));
        Ok(is_its_own.then(|| Checkout { dir: dir.to_owned(), git_dir }))
    }

    /// The `tip` of the goal's branch if that is to be deleted: it stays if the goal landed on it, or
    /// another checkout has it. `own` is the branch that the goal's worktree has.
    fn doomed_tip(
        &self,
        goal: &Goal,
        tip: Option<ObjectId>,
        own: Option<&Branch>,
    ) -> Result<Option<ObjectId>> {
        let branch = Branch::of_goal(&goal.run, &goal.id);
        let mut is_elsewhere = false;
        // Git lets only one checkout have a branch, so the others are seldom read.
        if own != Some(&branch) {
            for checkout in self.repo.checkouts()? {
                is_elsewhere |= checkout.has_branch(&branch)?;
            }
        }
        Ok(tip.filter(|_| !is_elsewhere && goal.destination() != Some(&branch)))
    }

    /// Refuses a worktree that is locked, or that has another worktree inside it.
    fn require_removable(&self, worktree: &Checkout, leftovers: &Leftovers) -> Result<()> {
        let dir = &worktree.dir;
        if disk::exists(&worktree.git_dir.join("locked"))? {
            let hint = "Run `git worktree unlock` on it, then repeat the command.";
            return Err(Error::new(Code::WorktreeBusy, format!("{} is locked", dir.display()), hint));
        }
        if leftovers.deleted.is_empty() && leftovers.rescued.is_empty() {
            return Ok(());
        }
        let is_inside =
            |other: &Checkout| other.dir != *dir && other.dir.starts_with(dir) && other.dir.exists();
        let Some(inner) = self.repo.checkouts()?.into_iter().find(is_inside) else { return Ok(()) };
        let cause = format!("another worktree, {}, is inside {}", inner.dir.display(), dir.display());
        let hint = "Take it away with `git worktree move` or `git worktree remove`, then repeat the command.";
        Err(Error::new(Code::WorktreeBusy, cause, hint))
    }

    /// Copies the files that are to be kept into a new directory, if there are any.
    fn rescue(&self, goal: &Goal, dir: &Path, leftovers: &Leftovers) -> Result<Option<PathBuf>> {
        if leftovers.rescued.is_empty() && leftovers.git_dirs.is_empty() {
            return Ok(None);
        }
        let to = self.store().local().new_rescue(&goal.run, &goal.id)?;
        self.progress().phase("Rescuing ignored files");
        leftovers.rescue(dir, &to).inspect_err(|_| drop(disk::remove_tree(&to)))?;
        Ok(Some(to))
    }

    /// Takes the worktree's files away, and says whether they became a spare.
    fn retire(&self, site: &WorktreeRoot, goal: &Goal, observed: &Observed) -> Result<bool> {
        let Observed { workspace, scan, base_tree, .. } = observed;
        let dir = &workspace.checkout.dir;
        // Saving took time, in which a process that is still there may have written more.
        let busy = platform::in_use(dir);
        if busy && !self.observe(goal, Keep::Nothing, false)?.scan.finds_the_same(scan) {
            let cause = format!("a process is still writing in {}", dir.display());
            return Err(Error::new(Code::WorktreeBusy, cause, "Stop it, then repeat the command."));
        }
        site.retire(workspace, scan, *base_tree, if busy { 0 } else { site.config.spares })
    }
}
