//! Where one goal stands, and its next step.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::SurveyedGoal;
use crate::{
    Result, ShutGate,
    formats::{
        commands::{self, command_for},
        hints,
    },
    landing::{landed::LandingFinder, stacking},
    model::{
        event::{AgentRole, Halt},
        files,
        gates::OtherGoals,
        goal::{Goal, Status},
        ids::{Actor, Branch, GoalId, ObjectId},
        next_action::{Action, Observed, next_action},
        path::RepoPath,
        round::Finding,
        usage::Usage,
    },
    scan::Keep,
    store::Package,
    workflow::{
        comments::{self, PostedComment},
        context::Context,
        inspection, next, workspace,
    },
};

/// Where a goal stands, unless its package cannot be believed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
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
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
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
    #[schemars(with = "Option<String>")]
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
    /// What its agents have used.
    pub usage: Usage,
    /// The verification commands that passed only on their second try, since its latest round was frozen.
    pub flaky: Vec<String>,
    /// The actions that the host of its last worker refused by its own rules.
    pub refused_by_host: Vec<String>,
    /// The comments on it, oldest first.
    pub comments: Vec<PostedComment>,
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
    pub next: NextStep,
}

/// A goal's next action, in words.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct NextStep {
    /// The command to run, with capitals where a value is to be filled in. A goal that is done, or that
    /// waits only for other goals, has none.
    #[serde(rename = "next")]
    pub command: Option<String>,
    /// The gates that keep the goal from going further than that.
    pub reasons: Vec<ShutGate>,
}

/// A goal's status, apart from its wave.
pub(super) fn of(
    context: &Context,
    surveyed: &SurveyedGoal,
    others: &OtherGoals,
    landed_commit: Option<ObjectId>,
    finder: &mut LandingFinder,
) -> Result<GoalStatus> {
    let package = &surveyed.package;
    let goal = &package.goal;
    let mut damage = surveyed.damage.clone();
    let worktree_path = match workspace::find(context, goal) {
        Ok(workspace) => workspace.map(|workspace| workspace.checkout.dir),
        Err(error) => {
            damage.push(error.to_string());
            None
        }
    };
    let heartbeat_at = last_heard_of(context, goal)?;
    let silence = heartbeat_at.and_then(|time| Duration::try_from(context.now().duration_since(time)).ok());
    let stale = silence > Some(goal.spec.policy.stale_after.0);
    let behind = match &goal.base {
        Some(base) if landed_commit.is_none() && goal.status != Status::Cancelled => {
            Some(finder.commits_since(base, stacking::target_tip(&context.repo, goal)?)?)
        }
        _ => None,
    };
    let next = if damage.is_empty() {
        let observed = next::observe(context, goal, others, worktree_path.is_some())?;
        next_step(context, package, others, Observed { claim_is_stale: stale, ..observed })
    } else {
        NextStep { command: Some("work-package doctor --repair".to_owned()), reasons: Vec::new() }
    };
    let last_worker = goal.last_agent_run(AgentRole::Worker);
    Ok(GoalStatus {
        goal_id: goal.id.clone(),
        status: if surveyed.damage.is_empty() { Standing::Is(goal.status) } else { Standing::Tampered },
        title: goal.spec.title.clone(),
        wave: None,
        after: goal.spec.after.clone(),
        round: goal.rounds.len(),
        rounds_left: goal.rounds_left(),
        open_findings: goal.open_findings().cloned().collect(),
        conflicts: goal.conflicts().cloned().collect(),
        worker: goal.worker.clone(),
        heartbeat_at,
        stale,
        halt: halt_of(goal),
        retries: goal.retries,
        unreviewed: goal.is_unreviewed(),
        target: goal.destination().cloned(),
        behind,
        landed_commit: if goal.spec.report_only { None } else { landed_commit },
        usage: goal.usage(),
        flaky: flaky_commands(goal),
        refused_by_host: last_worker.map(|run| run.refused_by_host.clone()).unwrap_or_default(),
        comments: comments::on_goal(package),
        package_dir: package.dir.clone(),
        verdict_path: goal.rounds.last().map(|round| package.round_path(round.number, files::VERDICT)),
        worktree_path,
        damage,
        next,
    })
}

fn next_step(context: &Context, package: &Package, others: &OtherGoals, mut observed: Observed) -> NextStep {
    let goal = &package.goal;
    let mut next = next_action(goal, others, &observed);
    // A scan is slow, so we look for late edits only where nothing else stands between the goal and `verified`.
    if matches!(next.action, Action::RecordVerified { .. }) {
        // If the work cannot be frozen any more, `review` will say why.
        observed.edited_since_round =
            inspection::is_edited_since_round(context, package, Keep::Nothing).unwrap_or(true);
        next = next_action(goal, others, &observed);
    }
    let mut step = NextStep {
        command: commands::command_for_action(goal, &next.action, observed.has_commands),
        reasons: hints::explain(goal, &next.refusals),
    };
    if context.options.confined {
        step.command = (goal.status == Status::InProgress).then(|| command_for(goal, "check"));
        step.reasons.iter_mut().for_each(|gate| gate.hint = hints::INSIDE_EXEC.to_owned());
    }
    step
}

fn flaky_commands(goal: &Goal) -> Vec<String> {
    let runs = goal.rounds.last().into_iter().flat_map(|round| &round.tests).chain(&goal.landing_tests);
    let flaky = runs.flat_map(|run| &run.results).filter(|result| result.flaky);
    flaky.map(|result| result.command.clone()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// When the worker claimed the goal or last sent a heartbeat, while the goal is in progress.
fn last_heard_of(context: &Context, goal: &Goal) -> Result<Option<Timestamp>> {
    if goal.status != Status::InProgress {
        return Ok(None);
    }
    Ok(context.store().local().last_heartbeat(&goal.run, &goal.id)?.max(goal.claimed_at))
}

/// Nobody records a block that comes from running out of rounds, so its `next` is filled in here.
fn halt_of(goal: &Goal) -> Option<Halt> {
    let mut halt = goal.halt.clone()?;
    if goal.exhausted && goal.status == Status::Blocked && halt.next.is_none() {
        halt.next = Some(command_for(goal, commands::GRANT_ROUNDS));
    }
    Some(halt)
}
