//! `status`: where every goal stands, and what to do next.

use std::{collections::HashMap, path::PathBuf};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, lineage::Landings};
use crate::{
    Code, Error, Result,
    model::{
        event::Halt,
        forms,
        gates::{self, Attempt, Board, Facts, Holder, Next},
        goal::{self, Goal},
        ids::{Actor, Branch, GoalId, ObjectId, RunId},
        plan::{self, Placement, Task},
        round::Finding,
        run::RunState,
    },
    store::{Depth, Package, Run},
};

/// Show the runs, or a run's goals with the next step of each
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Status {
    /// Exit 4 unless every goal is verified or cancelled, and at least one is verified
    #[arg(long)]
    pub require_complete: bool,
    /// The run, and the goal if it is one.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// What `status` found.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Overview {
    /// No run was named.
    Runs {
        /// Every run.
        runs: Vec<RunSummary>,
    },
    /// One run.
    Run(RunStatus),
}

/// One line about a run.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    /// The run.
    pub run_id: RunId,
    /// Whether it is complete, by its seal.
    pub complete: bool,
    /// How many of its goals have each status.
    pub counts: indexmap::IndexMap<String, usize>,
}

/// A run's goals.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunStatus {
    /// The run.
    pub run_id: RunId,
    /// Whether every goal is verified or cancelled, one is verified, and no fix-now item is open.
    pub complete: bool,
    /// Why it is not.
    pub incomplete: Vec<String>,
    /// Its goals, by wave.
    pub goals: Vec<GoalStatus>,
    /// Its contracts and acceptance items.
    #[serde(flatten)]
    pub state: RunState,
}

/// Where a goal stands, unless its package cannot be believed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// Its files differ from the seal.
    Tampered,
    /// Its status.
    #[serde(untagged)]
    Is(goal::Status),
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

impl Operation for Status {
    type Outcome = Overview;

    fn run(self, context: &Context) -> Result<Overview> {
        let store = context.store();
        if context.optional_run(&self.who).is_none() && !self.require_complete && self.who.goal.is_none() {
            let runs = store.runs()?.iter().map(|id| summarise(&store.open(id)?)).collect::<Result<_>>()?;
            return Ok(Overview::Runs { runs });
        }
        let run = context.run_id(&self.who)?;
        let only = context.goal_in_view(&self.who, &run).filter(|_| !self.require_complete);
        let status = context.survey(&store.open(&run)?, only.as_ref())?.status(context)?;
        if self.require_complete && !status.complete {
            let message = format!("run {run} is not complete: {}", status.incomplete.join("; "));
            return Err(Error::new(
                Code::Incomplete,
                message,
                format!("`work-package status --run {run}` shows the next step of each goal."),
            )
            .beside(status));
        }
        Ok(Overview::Run(status))
    }
}

fn summarise(run: &Run) -> Result<RunSummary> {
    let (ledger, mut counts) = (run.ledger()?, indexmap::IndexMap::new());
    ledger.goals.values().for_each(|goal| *counts.entry(goal.status.to_string()).or_default() += 1);
    Ok(RunSummary { run_id: run.id.clone(), complete: run.state()?.incomplete(&ledger).is_empty(), counts })
}

/// A run's packages, with all that their gates look at.
pub(crate) struct Survey<'c> {
    pub board: Board,
    /// Each package with its damage, in the order of creation.
    pub packages: Vec<(Package, Vec<String>)>,
    whole: bool,
    /// What is wrong with the run's own files.
    damage: Vec<String>,
    landed: HashMap<GoalId, ObjectId>,
    landings: Landings<'c>,
}

impl Context {
    /// The goal that a view is narrowed to. Naming only a run asks for all of it, wherever you stand.
    pub(super) fn goal_in_view(&self, who: &Who, run: &RunId) -> Option<GoalId> {
        self.optional_goal(who, run).filter(|_| who.goal.is_some() || who.run.is_none())
    }

    /// Reads all of a run, or `only` one goal of it.
    pub(crate) fn survey(&self, run: &Run, only: Option<&GoalId>) -> Result<Survey<'_>> {
        only.map(|goal| run.require(goal)).transpose()?;
        let mut board = Board::new(run.ledger()?, run.state()?);
        let (mut packages, mut landed, mut landings) =
            (Vec::new(), HashMap::new(), Landings::new(&self.repo));
        for id in only.map_or_else(|| board.ledger.goals.keys().collect(), |goal| vec![goal]) {
            packages.push(run.inspect(id, Depth::Current).or_else(|error| match error.code() {
                Code::NewerFormat => Err(error),
                _ => Ok((self.store().new_package(&run.id, id)?, vec![error.to_string()])),
            })?);
        }
        let below =
            packages.iter().filter(|_| only.is_some()).flat_map(|(package, _)| package.goal.prerequisites());
        let below: Vec<_> = below.map(|id| run.package(id, Depth::Seal)).collect::<Result<_>>()?;
        for goal in packages.iter().map(|(package, _)| package).chain(&below).map(|package| &package.goal) {
            landed.extend(landings.of(goal)?.map(|commit| (goal.id.clone(), commit)));
        }
        board.landed = landed.keys().cloned().collect();
        if packages.iter().any(|(package, _)| {
            matches!(
                package.goal.status,
                goal::Status::Ready | goal::Status::Blocked | goal::Status::Verified
            )
        }) {
            let holders: Vec<_> = Holder::all_in(&board.ledger)
                .chain(self.store().holders(|other| *other != run.id)?)
                .collect();
            holders.into_iter().for_each(|holder| board.hold(holder));
        }
        let damage = if only.is_none() { run.own_faults()? } else { Vec::new() };
        Ok(Survey { board, packages, whole: only.is_none(), damage, landed, landings })
    }
}

/// The wave of each goal, and why it is no earlier.
pub(super) fn placements<'a>(
    goals: impl Iterator<Item = &'a Goal>,
) -> Result<Vec<Placement>, Vec<plan::Fault>> {
    let task = |goal: &'a Goal| Task {
        id: &goal.id,
        after: &goal.spec.after,
        scope: &goal.spec.paths,
        max_parallel: goal.spec.policy.max_parallel,
    };
    plan::schedule(&goals.map(task).collect::<Vec<_>>())
}

impl Survey<'_> {
    pub fn status(&mut self, context: &Context) -> Result<RunStatus> {
        let waves = self
            .whole
            .then(|| placements(self.packages.iter().map(|(package, _)| &package.goal)).ok())
            .flatten()
            .unwrap_or_default();
        let mut goals = (0..self.packages.len())
            .map(|at| self.goal(context, at, waves.get(at).map(|placed| placed.wave)))
            .collect::<Result<Vec<_>>>()?;
        goals.sort_by_key(|goal| goal.wave);
        let mut incomplete = self.board.state.incomplete(&self.board.ledger);
        for fault in self.damage.iter().chain(goals.iter().flat_map(|goal| &goal.damage)) {
            context.progress().warn(&format!("{fault}; see `work-package doctor`"));
            incomplete.push(fault.clone());
        }
        Ok(RunStatus {
            run_id: self.board.ledger.run_id.clone(),
            complete: incomplete.is_empty(),
            incomplete,
            goals,
            state: self.board.state.clone(),
        })
    }

    fn goal(&mut self, context: &Context, at: usize, wave: Option<usize>) -> Result<GoalStatus> {
        let (package, faults) = &self.packages[at];
        let (goal, mut damage) = (&package.goal, faults.clone());
        let workspace = context.locate(goal).unwrap_or_else(|error| {
            damage.push(error.to_string());
            None
        });
        let worktree_path = workspace.and_then(|(dir, there)| there.map(|_| dir));
        let beat = (goal.status == goal::Status::InProgress)
            .then(|| context.store().local().last_beat(&goal.run, &goal.id))
            .transpose()?;
        let heartbeat_at = beat.and_then(|beat| beat.max(goal.claimed_at));
        let landed_commit = self.landed.get(&goal.id).copied();
        let behind = match goal
            .base
            .as_ref()
            .filter(|_| landed_commit.is_none() && goal.status != goal::Status::Cancelled)
        {
            Some(base) => Some(self.landings.behind(base, context.target_tip(goal)?)?),
            None => None,
        };
        let attempt = Attempt { commands: context.verification_of(goal)?, ..Attempt::default() };
        let next = match damage.is_empty() {
            true => {
                gates::next(Facts { goal, board: &self.board, attempt: &attempt }, worktree_path.is_none())
            }
            false => Next { command: Some("work-package doctor --repair".to_owned()), reasons: Vec::new() },
        };
        Ok(GoalStatus {
            goal_id: goal.id.clone(),
            status: if faults.is_empty() { Standing::Is(goal.status) } else { Standing::Tampered },
            title: goal.spec.title.clone(),
            wave,
            after: goal.spec.after.clone(),
            round: goal.rounds.len(),
            rounds_left: goal.rounds_left(),
            open_findings: goal.open_findings().cloned().collect(),
            worker: goal.worker.clone(),
            heartbeat_at,
            stale: heartbeat_at.is_some_and(|beat| {
                context
                    .now()
                    .duration_since(beat)
                    .try_into()
                    .is_ok_and(|age: std::time::Duration| age > goal.spec.policy.stale_after.0)
            }),
            halt: goal.halt.clone(),
            retries: goal.retries,
            unreviewed: goal.is_unreviewed(),
            target: goal.landed.as_ref().map(|(_, branch)| branch).or(goal.spec.target.as_ref()).cloned(),
            behind,
            landed_commit: landed_commit.filter(|_| !goal.spec.report_only),
            package_dir: package.dir.clone(),
            verdict_path: goal.rounds.last().map(|round| package.round_path(round.number, forms::VERDICT)),
            worktree_path,
            damage,
            next,
        })
    }
}
