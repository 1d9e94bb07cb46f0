//! Releases one goal's workspace. It looks for unlanded work, refuses or saves that work, and only then
//! removes anything.

use std::path::{Path, PathBuf};

use super::{Clean, Release, secrets, unlanded};
use crate::{
    Code, Detail, Error, Result,
    formats::commands::command_for,
    git::Checkout,
    landing::landed::LandingFinder,
    model::{
        event::Event,
        gates::Step,
        goal::{Goal, Status},
        ids::Branch,
        local::LocalFacts,
    },
    ops::Context,
    os::{disk, platform},
    scan::Keep,
    store::LeaseHolder,
    workflow::{
        inspection::{self, Inspection},
        project, saving, setup,
        transaction::GoalTransaction,
        workspace::{self, WorkspaceState},
    },
    worktree::{Leftovers, WorktreeRoot},
};

/// Releases the goal's workspace. Returns `None` if the goal has none to release.
///
/// The files are removed first and the event is committed last. So after a crash in between, a retry
/// finds a worktree that is gone, and finishes the job.
pub(super) fn release(tx: &mut GoalTransaction, request: &Clean) -> Result<Option<Release>> {
    let context = tx.context;
    let goal = tx.goal().clone();
    let state = workspace::locate(context, &goal)?;
    let is_working_in_place = goal.spec.in_place && !goal.status.is_finished();
    if is_working_in_place || matches!(state, WorkspaceState::None) {
        return Ok(None);
    }
    tx.require(Step::Note)?;
    let mut release = match state {
        WorkspaceState::Present(workspace) if !goal.spec.in_place => {
            tear_down(tx, request, &workspace.checkout)?;
            release_worktree(tx, request, &workspace.checkout.dir)?
        }
        WorkspaceState::Gone(dir) if !goal.spec.in_place => release_missing_worktree(tx, request, &dir)?,
        _ => release_in_place(tx, request)?,
    };
    if request.dry_run {
        return Ok(Some(release));
    }

    let deleted_refs = secrets::bundle_refs_with_secrets(tx, &mut release.rescued_path)?;
    release.saved_ref.take_if(|name| deleted_refs.contains(name));
    for name in saving::set_aside_by_worker(&context.repo, &goal)? {
        context.progress().warn(&format!("what the worker of {} set aside stays in {name}", goal.id));
    }
    let rescued_path =
        release.rescued_path.as_ref().and_then(|path| pathdiff::diff_paths(path, &context.repo.home));
    let facts = LocalFacts { rescued_path, ..LocalFacts::default() };
    tx.record_with_facts(Event::Released { saved_ref: release.saved_ref.clone() }, facts)?;
    let local = context.store().local();
    local.end_lease(LeaseHolder::Goal(&goal.run, &goal.id))?;
    disk::remove_file(&local.session_file(&goal.run, &goal.id))?;
    tx.commit()?;
    Ok(Some(release))
}

/// Runs the `teardown` commands, once a dry run has shown that the worktree may be released.
fn tear_down(tx: &GoalTransaction, request: &Clean, worktree: &Checkout) -> Result<()> {
    let context = tx.context;
    if request.dry_run || context.config()?.teardown.is_empty() {
        return Ok(());
    }
    release_worktree(tx, &Clean { dry_run: true, ..request.clone() }, &worktree.dir)?;
    match setup::tear_down_goal(context, tx.goal(), worktree) {
        Err(error) if request.force => context.progress().warn(error.message()),
        outcome => outcome?,
    }
    Ok(())
}

/// An in-place goal works in the user's own checkout, so there is nothing to remove. A verified goal
/// keeps its hold on that checkout until it has landed.
fn release_in_place(tx: &GoalTransaction, request: &Clean) -> Result<Release> {
    let goal = tx.goal();
    let mut unlanded = Vec::new();
    if goal.status == Status::Verified
        && LandingFinder::new(tx.context.store()).landing_on_own_target(goal)?.is_none()
    {
        unlanded.push(unlanded::VERIFIED_ROUND.to_owned());
    }
    require_landed_or_forced(request, goal, &unlanded)?;
    Ok(Release::new(goal, unlanded))
}

fn release_worktree(tx: &GoalTransaction, request: &Clean, dir: &Path) -> Result<Release> {
    let context = tx.context;
    let goal = tx.goal();
    let worktree_root = project::worktree_root(context)?;
    let config = worktree_root.config;
    let branch_tip = context.repo.tip(&Branch::of_goal(&goal.run, &goal.id))?;

    // Find out what would be lost. The scan stores the changed files only if they may have to be saved.
    let keep = if request.force && !request.dry_run { Keep::All } else { Keep::Nothing };
    let inspection = inspection::inspect(context, goal, keep)?;
    let Inspection { workspace, scan, baseline, .. } = &inspection;
    let scheduler_dir = project::scheduler_checkout(context)?.map(|checkout| checkout.dir);
    let mut leftovers =
        workspace.leftovers(scan, &goal.spec.paths, baseline, config, scheduler_dir.as_deref())?;
    let mut tips: Vec<_> = [scan.head.commit, branch_tip].into_iter().flatten().collect();
    tips.extend(workspace.checkout.unreferenced_commits()?);
    let mut unlanded = unlanded::describe_work_in_git(context, goal, Some(&inspection), &tips)?;
    let needs_saved_ref = !unlanded.is_empty();
    unlanded.extend(unlanded::describe_work_outside_git(&leftovers, Some(&inspection), config.rescue_limit));

    require_landed_or_forced(request, goal, &unlanded)?;
    require_removable(context, &workspace.checkout, &leftovers)?;

    let mut release = Release::new(goal, unlanded);
    if !request.dry_run {
        if needs_saved_ref {
            let snapshot = saving::snapshot(context, goal, &inspection)?;
            release.saved_ref = Some(saving::save(tx, snapshot)?);
        }
        release.rescued_path = rescue_files(context, goal, dir, &leftovers)?;
        let may_delete_branch = may_delete_branch(context, goal, scan.head.branch.as_ref())?;
        let delete_branch_at = if may_delete_branch { branch_tip } else { None };
        release.spare = remove_files(context, &worktree_root, goal, &inspection)?;
        worktree_root.unregister(&goal.run, &goal.id, dir, delete_branch_at)?;
        if release.spare {
            // A spare keeps some ignored directories, so those were not deleted after all.
            let keep_rules = worktree_root.keep_rules();
            leftovers.deleted.retain(|path| !keep_rules.selects(path, true));
        }
    }
    Ok(Release { rescued: leftovers.rescued, deleted: leftovers.deleted, ..release })
}

/// Releases a worktree whose files at `dir` are gone. Its branch may still hold work. So may its git
/// directory, unless `git worktree prune` has removed that.
fn release_missing_worktree(tx: &GoalTransaction, request: &Clean, dir: &Path) -> Result<Release> {
    let context = tx.context;
    let goal = tx.goal();
    let registered = workspace::leftover_git_dir(context, goal, dir)?;
    let branch_tip = context.repo.tip(&Branch::of_goal(&goal.run, &goal.id))?;

    let mut tips = Vec::new();
    let mut leftovers = Leftovers::default();
    match &registered {
        Some(worktree) => {
            let without_files = Checkout::without_files(worktree.git_dir.clone());
            tips.extend(without_files.head()?.commit);
            tips.extend(branch_tip);
            tips.extend(without_files.unreferenced_commits()?);
            leftovers = Leftovers::in_removed_submodules(&without_files, &[])?;
        }
        None => tips.extend(branch_tip),
    }
    let mut unlanded = unlanded::describe_work_in_git(context, goal, None, &tips)?;
    let needs_saved_ref = !unlanded.is_empty();
    unlanded.extend(unlanded::describe_work_outside_git(&leftovers, None, 0));

    require_landed_or_forced(request, goal, &unlanded)?;
    if let Some(worktree) = &registered {
        require_removable(context, worktree, &leftovers)?;
    }

    let mut release = Release::new(goal, unlanded);
    if request.dry_run {
        return Ok(release);
    }
    if !context.config()?.teardown.is_empty() {
        context
            .progress()
            .warn(&format!("`teardown` has not run for {}, because its worktree is gone", goal.id));
    }
    if needs_saved_ref && let Some(&newest) = tips.first() {
        let commit = saving::commit_work(context, goal, context.repo.tree_of(newest)?, &tips)?;
        release.saved_ref = Some(saving::save(tx, commit)?);
    }
    release.rescued_path = rescue_files(context, goal, dir, &leftovers)?;
    let worktree_root = project::worktree_root(context)?;
    let delete_branch_at = if may_delete_branch(context, goal, None)? { branch_tip } else { None };
    worktree_root.unregister(&goal.run, &goal.id, dir, delete_branch_at)?;
    Ok(release)
}

/// Refuses to release a workspace with `unlanded` work, unless `--force` was given.
fn require_landed_or_forced(request: &Clean, goal: &Goal, unlanded: &[String]) -> Result<()> {
    if request.force || unlanded.is_empty() {
        return Ok(());
    }
    let message = format!("{} has unlanded work: {}", goal.id, unlanded.join("; "));
    let can_land = goal.landed.is_none() && goal.status != Status::Cancelled;
    let advice =
        if can_land { "Land it, pull it if it was merged elsewhere" } else { "Push it or move it elsewhere" };
    let hint = format!("{advice}, or run `{}`, which saves it first.", command_for(goal, "clean --force"));
    Err(Error::new(Code::UnlandedWork, message, hint).with_detail(Detail::Unlanded(unlanded.to_vec())))
}

/// Refuses a worktree that is locked, or that has another worktree inside it.
fn require_removable(context: &Context, worktree: &Checkout, leftovers: &Leftovers) -> Result<()> {
    let dir = &worktree.dir;
    if disk::exists(&worktree.git_dir.join("locked"))? {
        let hint = "Run `git worktree unlock` on it, then repeat the command.";
        return Err(Error::new(Code::WorktreeBusy, format!("{} is locked", dir.display()), hint));
    }
    // A worktree inside this one would be among the leftovers. If there are none, no search is needed.
    if leftovers.deleted.is_empty() && leftovers.rescued.is_empty() {
        return Ok(());
    }
    let is_inside = |other: &Checkout| other.dir != *dir && other.dir.starts_with(dir) && other.dir.exists();
    let Some(inner) = context.repo.checkouts()?.into_iter().find(is_inside) else { return Ok(()) };
    let message = format!("another worktree, {}, is inside {}", inner.dir.display(), dir.display());
    let hint = "Take it away with `git worktree move` or `git worktree remove`, then repeat the command.";
    Err(Error::new(Code::WorktreeBusy, message, hint))
}

/// Copies the leftovers that must be kept into a new directory, and returns its path. Returns `None` if
/// there is nothing to keep.
fn rescue_files(
    context: &Context,
    goal: &Goal,
    dir: &Path,
    leftovers: &Leftovers,
) -> Result<Option<PathBuf>> {
    if leftovers.rescued.is_empty() && leftovers.git_dirs.is_empty() {
        return Ok(None);
    }
    let rescue_dir = context.store().local().new_rescue(&goal.run, &goal.id)?;
    context.progress().phase("Rescuing ignored files");
    if let Err(error) = leftovers.rescue(dir, &rescue_dir) {
        // The originals are untouched, so the partial copy can go. It is the copy's error that matters.
        let _ = disk::remove_tree(&rescue_dir);
        return Err(error);
    }
    Ok(Some(rescue_dir))
}

/// Whether the goal's branch may be deleted. It stays if the goal landed on it, or if another checkout
/// has it checked out. `checked_out` is the branch that the goal's own worktree is on.
fn may_delete_branch(context: &Context, goal: &Goal, checked_out: Option<&Branch>) -> Result<bool> {
    let branch = Branch::of_goal(&goal.run, &goal.id);
    let mut is_checked_out_elsewhere = false;
    // Git lets only one checkout have a branch. If that is the goal's own, the others need not be read.
    if checked_out != Some(&branch) {
        for checkout in context.repo.checkouts()? {
            is_checked_out_elsewhere |= checkout.has_branch(&branch)?;
        }
    }
    Ok(!is_checked_out_elsewhere && goal.destination() != Some(&branch))
}

/// Removes the worktree's files, and returns whether they became a spare.
fn remove_files(
    context: &Context,
    worktree_root: &WorktreeRoot,
    goal: &Goal,
    inspection: &Inspection,
) -> Result<bool> {
    let Inspection { workspace, scan, base_tree, .. } = inspection;
    let dir = &workspace.checkout.dir;
    let is_in_use = platform::in_use(dir);
    if is_in_use {
        // A process that still runs in the worktree may have written more while the work was being saved.
        let second_scan = inspection::inspect(context, goal, Keep::Nothing)?.scan;
        if !second_scan.has_same_results(scan) {
            let message = format!("a process is still writing in {}", dir.display());
            return Err(Error::new(Code::WorktreeBusy, message, "Stop it, then repeat the command."));
        }
    }
    // A directory that is in use must not become a spare, or that process could write into the next goal.
    let pool_limit = if is_in_use { 0 } else { worktree_root.config.spares };
    worktree_root.recycle_or_delete(workspace, scan, *base_tree, pool_limit)
}
