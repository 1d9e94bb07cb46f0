//! Where one goal stands, and its next step.

use std::{path::PathBuf, time::Duration};

use jiff::Timestamp;
use serde::Serialize;

use super::Survey;
use crate::{
    Result,
    model::{
        event::Halt,
        files,
        gates::{self, Attempt, Facts, Next, Signs, Step},
        goal::{Goal, Status},
        ids::{Actor, Branch, GoalId, ObjectId},
        path::RepoPath,
        round::Finding,
    },
    ops::{Context, landings::merge_ancestor},
    scan::Keep,
    store::Package,
};

/// Where a goal stands, unless its package cannot be believed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// Its files differ from the seal.
    Tampered,
    /// Its status.
    #[serde(untagged)]
    Is(Status),
}

impl From<Status> for Standing {
    fn from(status: Status) -> Self {
        Self::Is(status)
    }
}

impl std::fmt::Display for Standing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// All that a scheduler needs to pick a goal up again.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GoalStatus {
    /// The goal.
    pub goal_id: GoalId,
    /// Where it stands.
    pub status: Standing,
    /// Its brief's title.
    pub title: String,
    /// Its wave, where the whole run is shown.
    pub wave: Option<usize>,
    /// Its dependencies.
    pub after: Vec<GoalId>,
    /// Its latest round, or 0.
    pub round: usize,
    /// How many more rounds may fail, if there is a limit.
    pub rounds_left: Option<usize>,
    /// Its open findings.
    pub open_findings: Vec<Finding>,
    /// The files that a rebase has left in conflict since its latest round.
    pub conflicts: Vec<RepoPath>,
    /// Its worker.
    pub worker: Option<Actor>,
    /// When its claim was last renewed, while its worker has it.
    pub heartbeat_at: Option<Timestamp>,
    /// Whether that was longer ago than `staleAfter`.
    pub stale: bool,
    /// Why it is blocked or has failed.
    pub halt: Option<Halt>,
    /// How often it was requeued.
    pub retries: u32,
    /// Whether it is verified with no verdict.
    pub unreviewed: bool,
    /// The branch that it lands on.
    pub target: Option<Branch>,
    /// How many commits the target has gained since its base, until it lands.
    pub behind: Option<usize>,
    /// The commit that brought its work to the target.
    pub landed_commit: Option<ObjectId>,
    /// Its package.
    pub package_dir: PathBuf,
    /// The form for its latest round's verdict.
    pub verdict_path: Option<PathBuf>,
    /// Its workspace, if that is there.
    pub worktree_path: Option<PathBuf>,
    /// What is wrong with its package or its worktree.
    pub damage: Vec<String>,
    /// Its next step.
    #[serde(flatten)]
    pub next: Next,
}

impl Survey<'_> {
    /// The status of the package at `at`, but for its wave.
    pub(super) fn standing(&mut self, context: &Context, at: usize) -> Result<GoalStatus> {
        let (package, faults) = &self.packages[at];
        let (goal, mut damage) = (&package.goal, faults.clone());
        let workspace = context.locate(goal).unwrap_or_else(|error| {
            damage.push(error.to_string());
            None
        });
        let worktree_path = workspace.and_then(|(dir, there)| there.map(|_| dir));
        let heartbeat_at = context.last_heard_of(goal)?;
        let silence =
            heartbeat_at.and_then(|beat| Duration::try_from(context.now().duration_since(beat)).ok());
        let landed_commit = self.landed.get(&goal.id).copied();
        let behind = match &goal.base {
            Some(base) if landed_commit.is_none() && goal.status != Status::Cancelled => {
                Some(self.landings.behind(base, context.target_tip(goal)?)?)
            }
            _ => None,
        };
        let may_conflict = goal.status == Status::Verified && behind > Some(0) && damage.is_empty();
        let signs = Signs {
            no_workspace: worktree_path.is_none(),
            stale_claim: silence > Some(goal.spec.policy.stale_after.0),
            conflicts: may_conflict && self.would_conflict(context, goal),
        };
        let next = match damage.is_empty() {
            true => self.next_step(context, package, signs)?,
            false => Next { command: Some("work-package doctor --repair".to_owned()), reasons: Vec::new() },
        };
        Ok(GoalStatus {
            goal_id: goal.id.clone(),
            status: if faults.is_empty() { Standing::Is(goal.status) } else { Standing::Tampered },
            title: goal.spec.title.clone(),
            wave: None,
            after: goal.spec.after.clone(),
            round: goal.rounds.len(),
            rounds_left: goal.rounds_left(),
            open_findings: goal.open_findings().cloned().collect(),
            conflicts: goal.conflicts().cloned().collect(),
            worker: goal.worker.clone(),
            heartbeat_at,
            stale: signs.stale_claim,
            halt: goal.halt.clone(),
            retries: goal.retries,
            unreviewed: goal.is_unreviewed(),
            target: goal.destination().cloned(),
            behind,
            landed_commit: landed_commit.filter(|_| !goal.spec.report_only),
            package_dir: package.dir.clone(),
            verdict_path: goal.rounds.last().map(|round| package.round_path(round.number, files::VERDICT)),
            worktree_path,
            damage,
            next,
        })
    }

    fn next_step(&self, context: &Context, package: &Package, signs: Signs) -> Result<Next> {
        let (goal, board) = (&package.goal, &self.board);
        let mut attempt = Attempt {
            commands: context.verification_of(goal)?,
            checkout: context.checkout_needed_by(goal)?,
            ..Attempt::default()
        };
        // A scan is dear, so it is made only where an edit is the one thing that could stop `record`.
        if goal.status == Status::Implemented && !signs.no_workspace {
            let is_open = gates::shut(Step::Verify, Facts { goal, board, attempt: &attempt }).is_empty();
            attempt.edited = is_open && !context.is_as_frozen(package);
        }
        Ok(gates::next(Facts { goal, board, attempt: &attempt }, signs))
    }

    /// Whether landing a verified goal now would conflict. If that cannot be told, `land` says why.
    fn would_conflict(&self, context: &Context, goal: &Goal) -> bool {
        let is_turn = goal.prerequisites().into_iter().all(|id| self.board.landed.contains(id));
        let Some(round) = goal.rounds.last().filter(|_| is_turn) else { return false };
        let merge = || -> Result<bool> {
            let (repo, tip) = (&context.repo, context.target_tip(goal)?);
            let ancestor = merge_ancestor(repo, goal, &round.frozen, tip)?;
            let merged = repo.merge(ancestor, repo.tree_of(tip)?, round.frozen.tree)?;
            let strays = merged.changes.iter().any(|change| !goal.spec.paths.contains(&change.path));
            Ok(strays || !merged.conflicts.is_empty())
        };
        merge().unwrap_or(false)
    }
}

impl Context {
    /// When the claim on a goal was made or last renewed, while its worker has it.
    fn last_heard_of(&self, goal: &Goal) -> Result<Option<Timestamp>> {
        if goal.status != Status::InProgress {
            return Ok(None);
        }
        Ok(self.store().local().last_beat(&goal.run, &goal.id)?.max(goal.claimed_at))
    }

    /// The caller's checkout, if the goal's next step is to start in it or to land on it.
    pub(crate) fn checkout_needed_by(&self, goal: &Goal) -> Result<Option<String>> {
        let Some(here) = &self.repo.here else { return Ok(None) };
        let needed = match goal.status {
            Status::Ready => goal.spec.in_place,
            Status::Verified if goal.landed.is_none() && goal.spec.target.is_some() => {
                here.head()?.branch == goal.spec.target
            }
            _ => false,
        };
        Ok(needed.then(|| here.name()))
    }

    /// Whether the workspace is known to equal the latest round. If the guard refuses it, `review` says why.
    fn is_as_frozen(&self, package: &Package) -> bool {
        let Some(round) = package.goal.current_round() else { return false };
        let observed = self.guard(&package.goal, Keep::Nothing, false);
        observed.and_then(|observed| observed.equals(package, round)).unwrap_or(false)
    }
}
