//! Releases one goal's workspace: looks, refuses or saves, and only then removes.

use std::path::{Path, PathBuf};

use super::{
    Clean, Release, secrets,
    unlanded::{beyond_git, unlanded},
};
use crate::{
    Code, Detail, Error, Result,
    formats::commands::command_for,
    git::Checkout,
    landing::landed::LandingFinder,
    model::{
        event::Event,
        gates::Step,
        goal::{Goal, Status},
        ids::{Branch, ObjectId},
        local::LocalFacts,
    },
    ops::Context,
    os::{disk, platform},
    scan::Keep,
    workflow::{
        inspection::{self, Inspection},
        project, saving,
        transaction::GoalTransaction,
        workspace::{self, WorkspaceState},
    },
    worktree::{Leftovers, WorktreeRoot},
};

/// Returns `None` if the goal has no workspace to release.
///
/// The files are removed first and the event is committed last. So after a crash in between, a retry
/// finds a worktree that is gone, and finishes the job.
pub fn release(tx: &mut GoalTransaction, request: &Clean) -> Result<Option<Release>> {
    let (context, goal) = (tx.context, tx.goal().clone());
    let state = workspace::locate(context, &goal)?;
    let is_in_use = goal.spec.in_place && !goal.status.is_finished();
    if is_in_use || matches!(state, WorkspaceState::None) {
        return Ok(None);
    }
    tx.require(Step::Note)?;
    let mut release = match state {
        WorkspaceState::Present(workspace) if !goal.spec.in_place => {
            release_worktree(tx, request, &workspace.checkout.dir)?
        }
        WorkspaceState::Gone(dir) if !goal.spec.in_place => release_remains(tx, request, &dir)?,
        _ => release_checkout(tx, request)?,
    };
    if request.dry_run {
        return Ok(Some(release));
    }

    let bundled = secrets::bundle_saved_secrets(tx, &mut release.rescued_path)?;
    release.saved_ref.take_if(|name| bundled.contains(name));
    for name in saving::set_aside_by_worker(&context.repo, &goal)? {
        context.progress().warn(&format!("what the worker of {} set aside stays in {name}", goal.id));
    }
    let rescued_path =
        release.rescued_path.as_ref().and_then(|path| pathdiff::diff_paths(path, &context.repo.home));
    let facts = LocalFacts { rescued_path, ..LocalFacts::default() };
    tx.record_with_facts(Event::Released { saved_ref: release.saved_ref.clone() }, facts)?;
    tx.commit()?;
    Ok(Some(release))
}

/// The checkout of an in-place goal is the user's. The goal keeps its place there until it has landed.
fn release_checkout(tx: &GoalTransaction, request: &Clean) -> Result<Release> {
    let goal = tx.goal();
    let waits = goal.status == Status::Verified
        && LandingFinder::new(tx.context.store()).on_own_target(goal)?.is_none();
    request.permit(goal, waits.then(|| "its verified round".to_owned()).into_iter().collect())
}

fn release_worktree(tx: &GoalTransaction, request: &Clean, dir: &Path) -> Result<Release> {
    let (context, goal) = (tx.context, tx.goal());
    let (site, branch) = (project::worktree_root(context)?, Branch::of_goal(&goal.run, &goal.id));
    let tip = context.repo.tip(&branch)?;
    let keep = if request.force && !request.dry_run { Keep::All } else { Keep::Nothing };
    let inspection = inspection::inspect(context, goal, keep)?;
    let Inspection { workspace, scan, .. } = &inspection;
    let source = project::scheduler_checkout(context)?.map(|checkout| checkout.dir);
    let mut leftovers =
        workspace.leftovers(scan, &goal.spec.paths, &inspection.baseline, site.config, source.as_deref())?;

    let tips: Vec<_> =
        scan.head.commit.into_iter().chain(tip).chain(workspace.checkout.unreferenced_commits()?).collect();
    let mut unlanded = unlanded(context, goal, Some(&inspection), &tips)?;
    let needs_saving = !unlanded.is_empty();
    unlanded.extend(beyond_git(&leftovers, Some(&inspection), site.config.rescue_limit));
    let mut release = request.permit(goal, unlanded)?;
    require_removable(context, &workspace.checkout, &leftovers)?;
    if !request.dry_run {
        if needs_saving {
            let work = saving::snapshot(context, goal, &inspection)?;
            release.saved_ref = Some(saving::save(tx, work)?);
        }
        release.rescued_path = rescue(context, goal, dir, &leftovers)?;
        let doomed_tip = doomed_tip(context, goal, tip, scan.head.branch.as_ref())?;
        release.spare = retire(context, &site, goal, &inspection)?;
        site.unregister(&goal.run, &goal.id, dir, doomed_tip)?;
        if release.spare {
            let kept = site.keep_rules();
            leftovers.deleted.retain(|path| !kept.selects(path, true));
        }
    }
    Ok(Release { rescued: leftovers.rescued, deleted: leftovers.deleted, ..release })
}

/// A worktree whose files are gone has left its branch, and perhaps a HEAD in git's records.
fn release_remains(tx: &GoalTransaction, request: &Clean, dir: &Path) -> Result<Release> {
    let (context, goal, repo) = (tx.context, tx.goal(), &tx.context.repo);
    let branch = Branch::of_goal(&goal.run, &goal.id);
    let (remains, tip) = (workspace::leftover_git_dir(context, goal, dir)?, repo.tip(&branch)?);
    let (head, strays, leftovers) = match &remains {
        Some(remains) => {
            let records = Checkout::without_files(remains.git_dir.clone());
            (
                records.head()?.commit,
                records.unreferenced_commits()?,
                Leftovers::in_removed_submodules(&records, &[])?,
            )
        }
        None => Default::default(),
    };
    let tips: Vec<ObjectId> = head.into_iter().chain(tip).chain(strays).collect();
    let mut unlanded = unlanded(context, goal, None, &tips)?;
    let needs_saving = !unlanded.is_empty();
    unlanded.extend(beyond_git(&leftovers, None, 0));
    let mut release = request.permit(goal, unlanded)?;
    if let Some(remains) = &remains {
        require_removable(context, remains, &leftovers)?;
    }
    if !request.dry_run {
        if let Some(&newest) = tips.first().filter(|_| needs_saving) {
            let work = saving::commit_work(context, goal, repo.tree_of(newest)?, &tips)?;
            release.saved_ref = Some(saving::save(tx, work)?);
        }
        release.rescued_path = rescue(context, goal, dir, &leftovers)?;
        project::worktree_root(context)?.unregister(
            &goal.run,
            &goal.id,
            dir,
            doomed_tip(context, goal, tip, None)?,
        )?;
    }
    Ok(release)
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
            let hint =
                format!("{first}, or run `{}`, which saves it first.", command_for(goal, "clean --force"));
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

/// The `tip` of the goal's branch if that is to be deleted: it stays if the goal landed on it, or
/// another checkout has it. `own` is the branch that the goal's worktree has.
fn doomed_tip(
    context: &Context,
    goal: &Goal,
    tip: Option<ObjectId>,
    own: Option<&Branch>,
) -> Result<Option<ObjectId>> {
    let branch = Branch::of_goal(&goal.run, &goal.id);
    let mut is_elsewhere = false;
    // Git lets only one checkout have a branch, so the others are seldom read.
    if own != Some(&branch) {
        for checkout in context.repo.checkouts()? {
            is_elsewhere |= checkout.has_branch(&branch)?;
        }
    }
    Ok(tip.filter(|_| !is_elsewhere && goal.destination() != Some(&branch)))
}

/// Refuses a worktree that is locked, or that has another worktree inside it.
fn require_removable(context: &Context, worktree: &Checkout, leftovers: &Leftovers) -> Result<()> {
    let dir = &worktree.dir;
    if disk::exists(&worktree.git_dir.join("locked"))? {
        let hint = "Run `git worktree unlock` on it, then repeat the command.";
        return Err(Error::new(Code::WorktreeBusy, format!("{} is locked", dir.display()), hint));
    }
    if leftovers.deleted.is_empty() && leftovers.rescued.is_empty() {
        return Ok(());
    }
    let is_inside = |other: &Checkout| other.dir != *dir && other.dir.starts_with(dir) && other.dir.exists();
    let Some(inner) = context.repo.checkouts()?.into_iter().find(is_inside) else { return Ok(()) };
    let cause = format!("another worktree, {}, is inside {}", inner.dir.display(), dir.display());
    let hint = "Take it away with `git worktree move` or `git worktree remove`, then repeat the command.";
    Err(Error::new(Code::WorktreeBusy, cause, hint))
}

/// Copies the files that are to be kept into a new directory, if there are any.
fn rescue(context: &Context, goal: &Goal, dir: &Path, leftovers: &Leftovers) -> Result<Option<PathBuf>> {
    if leftovers.rescued.is_empty() && leftovers.git_dirs.is_empty() {
        return Ok(None);
    }
    let to = context.store().local().new_rescue(&goal.run, &goal.id)?;
    context.progress().phase("Rescuing ignored files");
    leftovers.rescue(dir, &to).inspect_err(|_| drop(disk::remove_tree(&to)))?;
    Ok(Some(to))
}

/// Takes the worktree's files away, and says whether they became a spare.
fn retire(context: &Context, site: &WorktreeRoot, goal: &Goal, inspection: &Inspection) -> Result<bool> {
    let Inspection { workspace, scan, base_tree, .. } = inspection;
    let dir = &workspace.checkout.dir;
    // Saving took time, in which a process that is still there may have written more.
    let busy = platform::in_use(dir);
    if busy && !inspection::inspect(context, goal, Keep::Nothing)?.scan.has_same_results(scan) {
        let cause = format!("a process is still writing in {}", dir.display());
        return Err(Error::new(Code::WorktreeBusy, cause, "Stop it, then repeat the command."));
    }
    site.recycle_or_delete(workspace, scan, *base_tree, if busy { 0 } else { site.config.spares })
}
