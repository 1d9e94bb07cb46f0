//! Looks at a goal's workspace through the guard.

use std::path::PathBuf;

use super::Context;
use crate::{
    Code, Error, Result,
    model::{
        event::Base,
        files,
        goal::Goal,
        guard::{Baseline, Judgement},
        ids::{Digest, ObjectId},
        path::RepoPath,
        round::Round,
        text::some_of,
    },
    scan::{Keep, Scan, ScanRequest, SizeLimit, Workspace},
    store::Package,
    worktree::WorktreeRoot,
};

/// A goal's workspace as it stands.
pub(crate) struct Observed<'c> {
    pub workspace: Workspace<'c>,
    /// The base that it is measured from.
    pub base: Base,
    pub base_tree: ObjectId,
    pub baseline: Baseline,
    pub scan: Scan,
    pub judgement: Judgement,
    /// The submodules that are still as an earlier base had them.
    pub left_behind: Vec<RepoPath>,
}

impl Context {
    /// Where a goal's workspace is or was, and the workspace if it is there.
    pub(crate) fn locate(&self, goal: &Goal) -> Result<Option<(PathBuf, Option<Workspace<'_>>)>> {
        let Some(place) = &goal.workspace else { return Ok(None) };
        let (dir, checkout) =
            WorktreeRoot::locate(&self.repo, &goal.run, &goal.id, place, goal.spec.in_place)?;
        let record = self.record_path(goal, &place.name);
        Ok(Some((
            dir,
            checkout.map(|checkout| Workspace {
                repo: &self.repo,
                checkout,
                settings: place.settings.clone(),
                record,
            }),
        )))
    }

    /// Where the scan record of a goal is. In-place goals share that of their checkout.
    pub(crate) fn record_path(&self, goal: &Goal, checkout: &str) -> PathBuf {
        let local = self.store().local();
        if goal.spec.in_place {
            local.checkout_record(checkout)
        } else {
            local.of_goal("records", &goal.run, &goal.id)
        }
    }

    /// A goal's workspace, which must be there.
    pub(crate) fn workspace(&self, goal: &Goal) -> Result<Workspace<'_>> {
        let hint = format!("Run `{}`.", goal.command("start"));
        match self.locate(goal)? {
            Some((_, Some(workspace))) => Ok(workspace),
            Some((dir, None)) => Err(Error::new(
                Code::WorktreeMissing,
                format!("the worktree {} is gone", dir.display()),
                hint,
            )),
            None if goal.base.is_some() => Err(Error::new(
                Code::WorktreeMissing,
                format!("the workspace of {} was released", goal.id),
                hint,
            )),
            None => Err(Error::new(
                Code::WrongStatus,
                format!("{} is {}, and has not started", goal.id, goal.status),
                hint,
            )),
        }
    }

    /// Scans a goal's workspace and judges it. Nothing is refused yet.
    pub(crate) fn observe(&self, goal: &Goal, keep: Keep, rehash: bool) -> Result<Observed<'_>> {
        let workspace = self.workspace(goal)?;
        let (pinned, place) =
            goal.base.as_ref().zip(goal.workspace.as_ref()).expect("a goal with a workspace has started");
        self.progress().phase("Scanning");
        let base = self.effective_base(goal, pinned, workspace.checkout.head()?.commit)?;
        let base_tree = self.repo.tree_of(base.commit)?;
        let config = self.config()?;
        let frozen = goal.rounds.last().map(|round| round.frozen.tree);
        let limit = Some(SizeLimit { bytes: config.file_limit, except: &place.baseline, frozen });
        let mut scan =
            workspace.scan(ScanRequest { base: base_tree, scope: &goal.spec.paths, keep, rehash, limit })?;
        let earlier =
            goal.earlier_bases.iter().chain([pinned]).filter(|earlier| earlier.commit != base.commit);
        let earlier: Vec<_> =
            earlier.map(|earlier| self.repo.tree_of(earlier.commit)).collect::<Result<_>>()?;
        let left_behind = scan.take_submodules_left_behind(&self.repo, &earlier)?;
        let mut judgement = scan.seen.judge(&goal.spec.paths, &place.baseline, goal.spec.in_place);
        judgement.ignored_paths.extend(scan.ignored_work(
            &workspace.checkout.dir,
            &goal.spec.paths,
            &place.baseline,
            config,
        )?);
        judgement.ignored_paths.sort();
        judgement.ignored_paths.dedup();
        Ok(Observed {
            workspace,
            base,
            base_tree,
            baseline: place.baseline.clone(),
            scan,
            judgement,
            left_behind,
        })
    }

    /// Scans a goal's workspace, and refuses what could not be frozen.
    pub(crate) fn guard(&self, goal: &Goal, keep: Keep, rehash: bool) -> Result<Observed<'_>> {
        if let Some((_, false)) = goal.rebase {
            return Err(Error::new(
                Code::Conflict,
                format!("a rebase of {} was interrupted", goal.id),
                format!("Run `{}` to finish it.", goal.command("rebase")),
            ));
        }
        let observed = self.observe(goal, keep, rehash)?;
        // Half a merge shows the other side's changes as violations, and undoing those is not the way out.
        if observed.workspace.checkout.operation()?.is_none() {
            if !observed.left_behind.is_empty() {
                let cause = format!(
                    "the base has moved, and left the submodule {} behind",
                    some_of(&observed.left_behind)
                );
                let hint = "Run `git submodule update` in the worktree, or empty that directory. If the move back is meant, `git add` it.";
                return Err(Error::new(Code::Conflict, cause, hint));
            }
            observed.judgement.enforce().map_err(|error| {
                let committed =
                    goal.spec.in_place && observed.scan.head.commit != Some(observed.base.fork_point);
                let hint = format!(
                    "{} If they are someone else's commits, run `{}`.",
                    error.hint(),
                    goal.command("rebase")
                );
                if committed && error.code() == Code::OutOfScope { error.with_hint(hint) } else { error }
            })?;
        }
        observed.workspace.require_settled(&observed.scan, &goal.marked)?;
        Ok(observed)
    }
}

impl Observed<'_> {
    /// Whether the work is exactly that of `round`.
    pub fn equals(&self, package: &Package, round: &Round) -> Result<bool> {
        let frozen = &round.frozen;
        let report = package.goal.spec.report_only.then(|| package.report()).transpose()?.map(Digest::of);
        let same_report = report.is_none_or(|now| {
            package.goal.files.get(&files::round_file(round.number, files::REPORT)) == Some(&now)
        });
        Ok(same_report
            && frozen.base_commit == self.base.commit
            && self.workspace.repo.diff(self.base_tree, frozen.tree)? == self.judgement.changes)
    }
}
