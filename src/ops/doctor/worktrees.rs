//! Checks that each goal has its worktree and branch, that no others are left over, and that the spares
//! are intact.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::{Diagnosis, Doctor, packages::KnownGoals, report_or_repair};
use crate::{
    Result,
    formats::commands::command_for,
    model::{
        goal::Goal,
        ids::{Branch, GoalId, RunId},
        problem::{Problem, ProblemKind},
    },
    ops::{Context, Operation, start::Start},
    os::disk,
    verification,
    workflow::{
        project,
        workspace::{self, WorkspaceState},
    },
    worktree::{WorktreeOwner, WorktreeRoot},
};

pub(super) fn examine(
    context: &Context,
    request: &Doctor,
    diagnosis: &mut Diagnosis,
    known: &KnownGoals,
) -> Result<()> {
    let worktree_root = project::worktree_root(context)?;
    if request.repair {
        worktree_root.remove_abandoned_temp_areas()?;
    }

    // The goals whose worktrees have been examined. Any other worktree or branch is an orphan.
    let mut examined = HashSet::new();
    for goal in &known.goals {
        if goal.workspace.is_some() && !goal.spec.in_place {
            examined.insert((goal.run.clone(), goal.id.clone()));
            examine_worktree(context, request, diagnosis, goal)?;
        }
    }
    for (run, goal) in worktree_root.half_made_worktrees()? {
        if request.covers_run(run.as_str()) && examined.insert((run.clone(), goal.clone())) {
            examine_half_made(context, request, diagnosis, &worktree_root, &run, &goal)?;
        }
    }
    let is_orphan = |run_name: &str, goal_name: &str| {
        let Ok(run) = run_name.parse::<RunId>() else { return false };
        let Ok(goal) = goal_name.parse::<GoalId>() else { return false };
        request.covers_run(run_name)
            && !known.unreadable_runs.contains(&run)
            && !examined.contains(&(run, goal))
    };
    report_orphaned_worktrees(context, diagnosis, &worktree_root, is_orphan)?;
    report_orphaned_branches(context, diagnosis, is_orphan)?;

    examine_spares(request, diagnosis, &worktree_root)?;
    for (_, dir) in verification::list_slots(&worktree_root)? {
        diagnosis.add_disk_use("verification", dir);
    }
    diagnosis.add_disk_use("rescued", worktree_root.local.rescued());
    Ok(())
}

fn examine_worktree(
    context: &Context,
    request: &Doctor,
    diagnosis: &mut Diagnosis,
    goal: &Goal,
) -> Result<()> {
    match workspace::locate(context, goal) {
        Err(error) => diagnosis.problems.push(error.into()),
        Ok(WorkspaceState::None) => {}
        Ok(WorkspaceState::Gone(dir)) => report_missing_worktree(context, request, diagnosis, goal, &dir),
        Ok(WorkspaceState::Present(workspace)) => {
            let dir = &workspace.checkout.dir;
            // If the branch is deleted, HEAD still names it, but no longer leads to a commit.
            if workspace.checkout.head()?.commit.is_none()
                && let Some(base) = &goal.base
            {
                let branch = Branch::of_goal(&goal.run, &goal.id);
                let message = format!("the branch of {} is gone", dir.display());
                let hint = format!(
                    "Run `git branch {branch} {}`, or name the worker's last commit in place of that.",
                    base.commit
                );
                diagnosis.problems.push(Problem::new(ProblemKind::MissingBranch, message, hint));
            }
            diagnosis.add_disk_use("worktree", dir.clone());
        }
    }
    Ok(())
}

/// `--repair` makes a missing worktree again only for an active goal. For any other goal, `start` would
/// do more than repair, so the user is told what to run.
fn report_missing_worktree(
    context: &Context,
    request: &Doctor,
    diagnosis: &mut Diagnosis,
    goal: &Goal,
    dir: &Path,
) {
    let message = format!("the worktree of {}/{}, {}, is gone", goal.run, goal.id, dir.display());
    if goal.status.is_active() {
        let problem = Problem::repairable(ProblemKind::MissingWorktree, message);
        report_or_repair(request, diagnosis, vec![problem], |_| {
            Start { worker: None, who: request.who.on_goal(&goal.run, &goal.id) }.run(context)?;
            Ok(())
        });
    } else {
        let verb = if goal.status.is_finished() { "clean" } else { "start" };
        let hint = format!("Run `{}`.", command_for(goal, verb));
        diagnosis.problems.push(Problem::new(ProblemKind::MissingWorktree, message, hint));
    }
}

/// Examines a worktree that still has its rollback marker. If the command that was making it was killed,
/// no worker was ever told of the worktree, so it is safe to remove.
fn examine_half_made(
    context: &Context,
    request: &Doctor,
    diagnosis: &mut Diagnosis,
    worktree_root: &WorktreeRoot,
    run: &RunId,
    goal: &GoalId,
) -> Result<()> {
    // A command that is still making the worktree holds this lock. One that has finished has recorded it.
    let Some(_lock) = worktree_root.local.try_lock_goal(run, goal)? else { return Ok(()) };
    if may_have_recorded_workspace(context, run, goal)? {
        return Ok(());
    }
    let message = format!("a worktree for {run}/{goal} was left half made");
    let problem = Problem::repairable(ProblemKind::OrphanedWorktree, message);
    report_or_repair(request, diagnosis, vec![problem], |_| worktree_root.roll_back(run, goal));
    Ok(())
}

/// Whether the goal's journal records a workspace. If the journal cannot be read, we assume that it does.
fn may_have_recorded_workspace(context: &Context, run: &RunId, goal: &GoalId) -> Result<bool> {
    let Some(run) = context.store().sealed(run)? else { return Ok(false) };
    if matches!(run.has(goal), Ok(false)) {
        return Ok(false);
    }
    match run.sealed_package(goal) {
        Ok(package) => Ok(package.goal.workspace.is_some()),
        Err(_) => Ok(true),
    }
}

/// Reports the worktrees that belong to no goal. They may hold work, so even `--repair` leaves them.
///
/// `is_orphan` takes the name of a run and the name of a goal.
fn report_orphaned_worktrees(
    context: &Context,
    diagnosis: &mut Diagnosis,
    worktree_root: &WorktreeRoot,
    is_orphan: impl Fn(&str, &str) -> bool,
) -> Result<()> {
    // An orphan may be registered with git, have a directory in the worktree root, or both.
    let mut orphans: Vec<PathBuf> = Vec::new();
    for checkout in context.repo.checkouts()? {
        match WorktreeOwner::read(&checkout.git_dir) {
            Ok(Some(owner)) if is_orphan(owner.run.as_str(), owner.goal.as_str()) => {
                orphans.push(checkout.dir)
            }
            Ok(_) => {}
            Err(error) => diagnosis.problems.push(error.into()),
        }
    }
    for run_dir in disk::list(&worktree_root.dir)? {
        let run_name = file_name(&run_dir);
        if run_name.starts_with('.') {
            continue;
        }
        for goal_dir in disk::list(&run_dir)? {
            if is_orphan(&run_name, &file_name(&goal_dir)) {
                orphans.push(goal_dir);
            }
        }
    }
    orphans.sort();
    orphans.dedup();

    for dir in orphans {
        let message = format!("{} belongs to no goal", dir.display());
        let hint = "Take what you need from it, then delete it and run `git worktree prune`.";
        diagnosis.problems.push(Problem::new(ProblemKind::OrphanedWorktree, message, hint));
        diagnosis.add_disk_use("orphan", dir);
    }
    Ok(())
}

/// Reports the `wp/RUN/GOAL` branches that belong to no worktree. These too are never removed.
fn report_orphaned_branches(
    context: &Context,
    diagnosis: &mut Diagnosis,
    is_orphan: impl Fn(&str, &str) -> bool,
) -> Result<()> {
    for (name, _) in context.repo.references("refs/heads/wp/")? {
        if name.split_once('/').is_some_and(|(run, goal)| is_orphan(run, goal)) {
            let message = format!("the branch wp/{name} belongs to no worktree");
            let hint = format!("Take what you need from it, then run `git branch -D wp/{name}`.");
            diagnosis.problems.push(Problem::new(ProblemKind::OrphanedBranch, message, hint));
        }
    }
    Ok(())
}

fn examine_spares(request: &Doctor, diagnosis: &mut Diagnosis, worktree_root: &WorktreeRoot) -> Result<()> {
    for spare in worktree_root.spares()? {
        if !spare.is_intact() {
            let message = format!("the spare {} is not whole", spare.dir.display());
            let problem = Problem::repairable(ProblemKind::BrokenSpare, message);
            report_or_repair(request, diagnosis, vec![problem], |_| worktree_root.delete_spare(&spare));
        }
        diagnosis.add_disk_use("spare", spare.dir);
    }
    Ok(())
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
