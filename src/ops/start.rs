//! `start`: claims a goal and gives it its workspace.

use std::{collections::HashSet, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, held::GoalTransaction};
use crate::{
    Error, Result,
    git::{self, Checkout, GitConfig},
    model::{
        event::{Base, Event, LocalWorkspace},
        files,
        gates::{Attempt, Step},
        goal::{Goal, Status},
        guard::Baseline,
        ids::{Actor, Branch, Digest, GoalId, ObjectId, RunId},
        tree,
    },
    os::{disk, process::join_thread},
    scan::Workspace,
    store::{FileCheck, Package},
    worktree::WorktreeOwner,
};

/// Claim a waiting goal and make its worktree, or make a missing one again
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Start {
    /// Who does the work
    #[arg(long, value_name = "NAME")]
    pub worker: Option<Actor>,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// A goal's package and workspace.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Started {
    /// The run.
    pub run_id: RunId,
    /// The goal.
    pub goal_id: GoalId,
    /// Where it stands.
    pub status: Status,
    /// The package.
    pub package_dir: PathBuf,
    /// What the worker reads.
    pub brief_path: PathBuf,
    /// What the worker writes.
    pub report_path: PathBuf,
    /// The scope.
    pub paths_path: PathBuf,
    /// Where the latest round's patch will be.
    pub review_package_path: PathBuf,
    /// The run's summary.
    pub ledger_path: PathBuf,
    /// The scope's digest.
    pub scope_digest: Digest,
    /// Where the worker edits, once the goal has started.
    pub worktree_path: Option<PathBuf>,
    /// The branch checked out there.
    pub branch: Option<Branch>,
    /// What changes are measured from.
    pub base_commit: Option<ObjectId>,
}

impl Started {
    pub(crate) fn of(context: &Context, package: &Package) -> Result<Self> {
        let goal = &package.goal;
        let workspace = context.locate(goal)?.and_then(|(_, workspace)| workspace);
        let branch = match &workspace {
            Some(workspace) if goal.spec.in_place => workspace.checkout.head()?.branch,
            other => other.as_ref().map(|_| Branch::of_goal(&goal.run, &goal.id)),
        };
        Ok(Self {
            run_id: goal.run.clone(),
            goal_id: goal.id.clone(),
            status: goal.status,
            package_dir: package.dir.clone(),
            brief_path: package.path(files::BRIEF),
            report_path: package.path(files::REPORT),
            paths_path: package.path(files::PATHS),
            review_package_path: package.path(files::REVIEW_PATCH),
            ledger_path: disk::parent(&package.dir).join(files::LEDGER),
            scope_digest: goal.spec.paths.digest(),
            worktree_path: workspace.map(|workspace| workspace.checkout.dir),
            branch,
            base_commit: goal.base.as_ref().map(|base| base.commit),
        })
    }
}

impl Operation for Start {
    type Outcome = Started;

    fn run(self, context: &Context) -> Result<Started> {
        let mut held = context.hold(&self.who)?;
        held.start(self.worker)?;
        Started::of(context, &held.package)
    }
}

impl<'c> GoalTransaction<'c> {
    /// Starts the goal and saves the package, or leaves nothing behind.
    pub(crate) fn start(&mut self, worker: Option<Actor>) -> Result<()> {
        let (context, goal) = (self.context, self.goal().clone());
        let there = context.locate(&goal)?.is_some_and(|(_, workspace)| workspace.is_some());
        let is_worker = worker.as_ref().zip(goal.worker.as_ref()).is_some_and(|(a, b)| a.is(b));
        let here = goal.spec.in_place.then(|| context.checkout_for_in_place(&goal)).transpose()?;
        let checkout = here.as_ref().map(Checkout::name);
        let fork_point = match (&goal.base, goal.spec.base, &here) {
            (Some(base), ..) => base.fork_point,
            (_, Some(named), _) => named,
            (_, _, Some(here)) => here.head()?.commit.map_or_else(|| context.target_tip(&goal), Ok)?,
            _ => context.target_tip(&goal)?,
        };
        let attempt = Attempt { named: worker.clone(), checkout: checkout.clone(), ..Attempt::default() };
        // Nobody's claim is contested by its own worker, or by making a missing worktree again.
        let uncontested = goal.base.is_some()
            && !matches!(goal.status, Status::Ready | Status::Cancelled)
            && (is_worker || (!there && worker.is_none()));
        if uncontested && (goal.status.is_active() || !there) {
            self.pass(Step::Note, attempt)?;
            if there {
                return Ok(());
            }
        } else {
            self.pass_at(Step::Start, attempt, Some(fork_point))?;
        }
        let base = match &goal.base {
            Some(base) => base.clone(),
            None => {
                let below =
                    goal.spec.after.iter().cloned().chain(context.overlapped(&goal, checkout.as_ref())?);
                let base = context.stack(&goal, fork_point, below.map(|id| (id, None)).collect())?;
                if let Some(checkout) = &checkout {
                    context.require_in_checkout(&goal, &base, checkout)?;
                }
                base
            }
        };
        context.repo.remember_home()?;
        let kept = goal.workspace.clone().filter(|_| there);
        if let Some(place) = kept.map(Ok).or_else(|| here.map(|here| context.settle_in(&goal, here, &base))) {
            return self.commit(Event::Started { worker, base, place: Box::new(place?) });
        }
        context.require_trusted(&context.config()?.setup)?;
        let site = context.site()?;
        let made = std::thread::scope(|threads| {
            let supported = threads.spawn(git::check_version);
            let made = context.make_worktree(&goal, &base);
            join_thread(supported).and(made)
        });
        let started =
            made.and_then(|place| self.commit(Event::Started { worker, base, place: Box::new(place) }));
        // A failure after the seal has moved leaves a goal that has started.
        let sealed = || -> Result<bool> {
            let run = context.store().sealed(&goal.run)?.filter(|run| run.has(&goal.id));
            Ok(run
                .map(|run| run.package(&goal.id, FileCheck::Seal))
                .transpose()?
                .is_some_and(|package| package.goal.claimed_at != goal.claimed_at))
        };
        match started {
            Ok(()) => site.adopted(&goal.run, &goal.id),
            Err(error) if sealed().unwrap_or(true) => Err(error),
            // What cannot be cleared away now is cleared by the next attempt.
            Err(error) => Err(error).inspect_err(|_| drop(site.abandon(&goal.run, &goal.id))),
        }
    }
}

impl Context {
    fn checkout_for_in_place(&self, goal: &Goal) -> Result<Checkout> {
        if let Some((_, Some(workspace))) = self.locate(goal)? {
            return Ok(workspace.checkout);
        }
        let here = self.repo.here.clone().filter(|_| self.owner.is_none());
        here.ok_or_else(|| {
            Error::usage(
                "an in-place goal needs a checkout of your own",
                "Run the command in one, not in a bare repository or a goal's worktree.",
            )
        })
    }

    /// Takes the caller's checkout as the workspace. What is dirty outside the scope is forgiven.
    fn settle_in(&self, goal: &Goal, checkout: Checkout, base: &Base) -> Result<LocalWorkspace> {
        checkout.confine_filters(self.sandbox_for(&goal.run)?.is_some())?;
        let settings = GitConfig::read(&checkout, &self.repo.common_dir)?.settings()?;
        let mut workspace = Workspace {
            repo: &self.repo,
            record: self.record_path(goal, &checkout.name()),
            checkout,
            settings,
        };
        self.note_included(&goal.run)?;
        self.progress().phase("Scanning");
        let baseline =
            workspace.take_baseline(self.repo.tree_of(base.commit)?, &goal.spec.paths, |path| {
                goal.spec.paths.contains(path)
            })?;
        self.place(goal, workspace, baseline)
    }

    fn make_worktree(&self, goal: &Goal, base: &Base) -> Result<LocalWorkspace> {
        let (repo, site, scheduler) = (&self.repo, self.site()?, self.scheduler()?);
        let owner = WorktreeOwner {
            run: goal.run.clone(),
            goal: goal.id.clone(),
            scheduler: scheduler.as_ref().map(Checkout::name).unwrap_or_default(),
        };
        let (head, files) = self.last_work(goal, base)?;
        if let Some((dir, None)) = self.locate(goal)? {
            site.unregister(&goal.run, &goal.id, &dir, None)?;
        }
        let sandbox = self.sandbox_for(&goal.run)?;
        let mut workspace = site.build(&owner, head, files, goal.base.is_some(), sandbox.as_ref())?;
        let base_tree = repo.tree_of(base.commit)?;
        let work: HashSet<_> = tree::paths(&repo.diff(base_tree, files)?)
            .into_iter()
            .chain(tree::paths(&repo.diff(base_tree, repo.tree_of(head)?)?))
            .collect();
        let mut is_provisioned = !site.config.setup.is_empty();
        if let Some(source) = &scheduler {
            is_provisioned |= !workspace.copy_in(source, self.note_included(&goal.run)?)?.is_empty();
        }
        workspace.set_up(
            &site.config.setup,
            &self.shell(&goal.run, Some(&goal.id))?,
            sandbox.as_ref(),
            self.progress(),
        )?;
        let mut baseline = Baseline::new();
        if is_provisioned {
            baseline = workspace.take_baseline(base_tree, &goal.spec.paths, |path| work.contains(path))?;
        }
        self.place(goal, workspace, baseline)
    }

    /// The HEAD and the files that a goal's worktree is made with: the base, or where its worker left off.
    fn last_work(&self, goal: &Goal, base: &Base) -> Result<(ObjectId, ObjectId)> {
        let tip = self.repo.tip(&Branch::of_goal(&goal.run, &goal.id))?.filter(|_| goal.base.is_some());
        let (head_then, work) = match (&goal.rebase, goal.rounds.last()) {
            (Some((rebase, true)), _) => (Some(base.commit), rebase.to),
            (Some((rebase, false)), _) => (tip, rebase.from),
            (None, Some(round)) => (round.frozen.head, round.frozen.commit),
            (None, None) => (Some(base.commit), base.commit),
        };
        let (repo, head) = (&self.repo, tip.unwrap_or(base.commit));
        let (work, committed) = (repo.tree_of(work)?, repo.tree_of(head)?);
        let Some(then) = head_then.filter(|then| *then != head && head != base.commit) else {
            return Ok((head, work));
        };
        // The worker has committed since. Where that conflicts with the round, it is the later word.
        let merge = repo.merge(repo.tree_of(then)?, work, committed)?;
        Ok((head, if merge.conflicts.is_empty() { merge.write(repo, work)? } else { committed }))
    }

    fn place(&self, goal: &Goal, workspace: Workspace, baseline: Baseline) -> Result<LocalWorkspace> {
        let Workspace { checkout, settings, .. } = workspace;
        let tip = goal.spec.target.as_ref().map(|target| self.repo.tip(target)).transpose()?.flatten();
        Ok(LocalWorkspace {
            name: checkout.name(),
            path: pathdiff::diff_paths(&checkout.dir, &self.repo.home).unwrap_or(checkout.dir),
            had_target: tip.is_some(),
            upstream: goal.spec.target.as_ref().and_then(|target| self.repo.upstream(target)),
            settings,
            baseline,
        })
    }
}
