//! Checks worktrees, branches and spares against the goals.

use std::{collections::HashSet, path::PathBuf};

use super::Examination;
use crate::{
    Result,
    formats::commands::command_for,
    model::{
        goal::Goal,
        ids::{Branch, GoalId, RunId},
        problem::{Problem, ProblemKind},
    },
    ops::{Operation, Who, start::Start},
    os::disk,
    workflow::{
        project,
        workspace::{self, WorkspaceState},
    },
    worktree::{WorktreeOwner, WorktreeRoot},
};

impl Examination<'_> {
    pub(super) fn worktrees(&mut self, goals: &[Goal]) -> Result<()> {
        let site = project::worktree_root(self.context)?;
        if self.request.repair {
            site.remove_abandoned_temp_areas()?;
        }
        let mut accounted = HashSet::new();
        for goal in goals.iter().filter(|goal| goal.workspace.is_some() && !goal.spec.in_place) {
            accounted.insert((goal.run.clone(), goal.id.clone()));
            self.worktree_of(goal)?;
        }
        for (run, goal) in site.half_made_worktrees()? {
            if self.covers(run.as_str()) && accounted.insert((run.clone(), goal.clone())) {
                self.half_made(&site, &run, &goal)?;
            }
        }
        self.orphans(&site, &accounted)?;
        for spare in site.spares()? {
            if !spare.is_intact() {
                let problem = Problem::repairable(
                    ProblemKind::BrokenSpare,
                    format!("the spare {} is not whole", spare.dir.display()),
                );
                self.treat(vec![problem], |_| site.delete_spare(&spare));
            }
            self.measure("spare", spare.dir);
        }
        for (_, dir) in crate::verification::list_slots(&site)? {
            self.measure("verification", dir);
        }
        self.measure("rescued", site.local.rescued());
        Ok(())
    }

    fn worktree_of(&mut self, goal: &Goal) -> Result<()> {
        let (context, branch) = (self.context, Branch::of_goal(&goal.run, &goal.id));
        match workspace::locate(context, goal) {
            Err(error) => self.found.problems.push(error.into()),
            Ok(WorkspaceState::None) => {}
            Ok(WorkspaceState::Gone(dir)) => {
                let message = format!("the worktree of {}/{}, {}, is gone", goal.run, goal.id, dir.display());
                if !goal.status.is_active() {
                    let verb = if goal.status.is_finished() { "clean" } else { "start" };
                    self.found.problems.push(Problem::new(
                        ProblemKind::MissingWorktree,
                        message,
                        format!("Run `{}`.", command_for(goal, verb)),
                    ));
                } else {
                    let who = Who { actor: self.request.who.actor.clone(), ..Who::goal(&goal.run, &goal.id) };
                    self.treat(vec![Problem::repairable(ProblemKind::MissingWorktree, message)], |_| {
                        Start { worker: None, who }.run(context).map(drop)
                    });
                }
            }
            Ok(WorkspaceState::Present(workspace)) => {
                let dir = workspace.checkout.dir.clone();
                if let (None, Some(base)) = (workspace.checkout.head()?.commit, &goal.base) {
                    let hint = format!(
                        "Run `git branch {branch} {}`, or name the worker's last commit in place of that.",
                        base.commit
                    );
                    self.found.problems.push(Problem::new(
                        ProblemKind::MissingBranch,
                        format!("the branch of {} is gone", dir.display()),
                        hint,
                    ));
                }
                self.measure("worktree", dir);
            }
        }
        Ok(())
    }

    /// A worktree that a killed command was making. No worker was ever told of it.
    fn half_made(&mut self, site: &WorktreeRoot, run: &RunId, goal: &GoalId) -> Result<()> {
        // A command that is still making it holds this lock, and one that has finished has sealed it.
        let Some(_lock) = site.local.try_lock_goal(run, goal)? else { return Ok(()) };
        let sealed = self.context.store().sealed(run)?.filter(|sealed| sealed.has(goal).unwrap_or(true));
        let has_place = |sealed: crate::store::Run| {
            sealed.sealed_package(goal).map(|package| package.goal.workspace.is_some())
        };
        if !sealed.map_or(Ok(false), has_place).unwrap_or(true) {
            let problem = Problem::repairable(
                ProblemKind::OrphanedWorktree,
                format!("a worktree for {run}/{goal} was left half made"),
            );
            self.treat(vec![problem], |_| site.roll_back(run, goal));
        }
        Ok(())
    }

    /// What no goal accounts for may hold work, so it is reported and never removed.
    fn orphans(&mut self, site: &WorktreeRoot, accounted: &HashSet<(RunId, GoalId)>) -> Result<()> {
        let repo = &self.context.repo;
        let is_orphan = |run: &str, goal: &str| {
            self.covers(run)
                && run
                    .parse()
                    .ok()
                    .zip(goal.parse().ok())
                    .is_some_and(|key| !accounted.contains(&key) && !self.unreadable.contains(&key.0))
        };
        let (mut dirs, mut unreadable) = (Vec::new(), Vec::new());
        for checkout in repo.checkouts()? {
            match WorktreeOwner::read(&checkout.git_dir) {
                Ok(Some(owner)) if is_orphan(owner.run.as_str(), owner.goal.as_str()) => {
                    dirs.push(checkout.dir)
                }
                Ok(_) => {}
                Err(error) => unreadable.push(error.into()),
            }
        }
        let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        for run in disk::list(&site.dir)?.iter().filter(|run| !name(run).starts_with('.')) {
            dirs.extend(disk::list(run)?.into_iter().filter(|goal| is_orphan(&name(run), &name(goal))));
        }
        dirs.sort();
        dirs.dedup();
        let mut branches = repo.references("refs/heads/wp/")?;
        branches.retain(|(name, _)| name.split_once('/').is_some_and(|(run, goal)| is_orphan(run, goal)));
        self.found.problems.append(&mut unreadable);
        for dir in dirs {
            let hint = "Take what you need from it, then delete it and run `git worktree prune`.";
            self.found.problems.push(Problem::new(
                ProblemKind::OrphanedWorktree,
                format!("{} belongs to no goal", dir.display()),
                hint,
            ));
            self.measure("orphan", dir);
        }
        for (name, _) in branches {
            let hint = format!("Take what you need from it, then run `git branch -D wp/{name}`.");
            self.found.problems.push(Problem::new(
                ProblemKind::OrphanedBranch,
                format!("the branch wp/{name} belongs to no worktree"),
                hint,
            ));
        }
        Ok(())
    }
}
