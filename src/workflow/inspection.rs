//! Scans a goal's workspace, and judges what it finds against the scope.

use super::{context::Context, workspace};
use crate::{
    Code, Error, Result,
    formats::commands::command_for,
    landing::stacking,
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
};

/// A goal's workspace as it is now.
pub struct Inspection<'c> {
    pub workspace: Workspace<'c>,
    /// The base that the changes are measured from. The worker may have moved it.
    pub base: Base,
    pub base_tree: ObjectId,
    pub baseline: Baseline,
    pub scan: Scan,
    pub judgement: Judgement,
    /// The submodules that are still checked out as an earlier base had them.
    pub left_behind: Vec<RepoPath>,
}

/// Scans and judges, and refuses nothing. `keep` says which of the changed files' contents are needed afterwards.
pub fn inspect<'c>(context: &'c Context, goal: &Goal, keep: Keep) -> Result<Inspection<'c>> {
    scan_and_judge(context, goal, keep, false)
}

fn scan_and_judge<'c>(context: &'c Context, goal: &Goal, keep: Keep, rehash: bool) -> Result<Inspection<'c>> {
    let repo = &context.repo;
    let workspace = workspace::require(context, goal)?;
    let recorded_base = goal.base.as_ref().expect("a goal with a workspace has started");
    let baseline = &goal.workspace.as_ref().expect("the workspace was just found").baseline;
    let scope = &goal.spec.paths;
    let config = context.config()?;

    context.progress().phase("Scanning");
    let base =
        stacking::effective_base(context.store(), goal, recorded_base, workspace.checkout.head()?.commit)?;
    let base_tree = repo.tree_of(base.commit)?;
    let frozen = goal.rounds.last().map(|round| round.frozen.tree);
    let limit = Some(SizeLimit { bytes: config.file_limit, except: baseline, frozen });
    let mut scan = workspace.scan(ScanRequest { base: base_tree, scope, keep, rehash, limit })?;

    let earlier_bases =
        goal.earlier_bases.iter().chain([recorded_base]).filter(|earlier| earlier.commit != base.commit);
    let earlier_trees =
        earlier_bases.map(|earlier| repo.tree_of(earlier.commit)).collect::<Result<Vec<_>>>()?;
    let left_behind = scan.take_submodules_left_behind(repo, &earlier_trees)?;

    let mut judgement = scan.observation.judge(scope, baseline, goal.spec.in_place);
    judgement.ignored_paths.extend(scan.ignored_work(&workspace.checkout.dir, scope, baseline, config)?);
    judgement.ignored_paths.sort();
    judgement.ignored_paths.dedup();
    Ok(Inspection { workspace, base, base_tree, baseline: baseline.clone(), scan, judgement, left_behind })
}

/// Scans and judges, and refuses work that could not be frozen. With `rehash`, the stat cache is not trusted.
pub fn require_freezable<'c>(
    context: &'c Context,
    goal: &Goal,
    keep: Keep,
    rehash: bool,
) -> Result<Inspection<'c>> {
    if goal.unfinished_rebase().is_some() {
        let hint = format!("Run `{}` to finish it.", command_for(goal, "rebase"));
        return Err(Error::new(Code::Conflict, format!("a rebase of {} was interrupted", goal.id), hint));
    }
    let inspection = scan_and_judge(context, goal, keep, rehash)?;
    // In the middle of a merge, the other side's changes look out of scope, but undoing them would be
    // wrong. So in that case it is the merge that gets reported, below.
    if inspection.workspace.checkout.operation()?.is_none() {
        require_submodules_up_to_date(&inspection)?;
        require_in_scope(goal, &inspection)?;
    }
    inspection.workspace.require_no_conflicts(&inspection.scan, &goal.marked)?;
    Ok(inspection)
}

fn require_submodules_up_to_date(inspection: &Inspection) -> Result<()> {
    if inspection.left_behind.is_empty() {
        return Ok(());
    }
    Err(Error::new(
        Code::Conflict,
        format!("the base has moved, and left the submodule {} behind", some_of(&inspection.left_behind)),
        "Run `git submodule update` in the worktree, or empty that directory. If the move back is meant, `git add` it.",
    ))
}

fn require_in_scope(goal: &Goal, inspection: &Inspection) -> Result<()> {
    let has_new_commits =
        goal.spec.in_place && inspection.scan.head.commit != Some(inspection.base.fork_point);
    match inspection.judgement.enforce() {
        Err(error) if has_new_commits && error.code() == Code::OutOfScope => {
            let hint = format!(
                "{} If they are someone else's commits, run `{}`.",
                error.hint(),
                command_for(goal, "rebase")
            );
            Err(error.with_hint(hint))
        }
        judged => judged,
    }
}

/// Whether the workspace differs from the goal's current round. Work that could not be frozen is an error.
pub fn is_edited_since_round(context: &Context, package: &Package, keep: Keep) -> Result<bool> {
    let Some(round) = package.goal.current_round() else { return Ok(false) };
    Ok(!require_freezable(context, &package.goal, keep, false)?.equals(package, round)?)
}

impl Inspection<'_> {
    /// Whether the work is exactly what `round` has frozen.
    pub fn equals(&self, package: &Package, round: &Round) -> Result<bool> {
        let goal = &package.goal;
        if goal.spec.report_only {
            let frozen_report = goal.files.get(&files::round_file(round.number, files::REPORT));
            if frozen_report != Some(&Digest::of(package.report()?)) {
                return Ok(false);
            }
        }
        Ok(round.frozen.base_commit == self.base.commit
            && self.workspace.repo.diff(self.base_tree, round.frozen.tree)? == self.judgement.changes)
    }
}
