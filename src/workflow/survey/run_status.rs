//! Where a whole run stands, and whether it is complete.

use schemars::JsonSchema;
use serde::Serialize;

use super::{GoalStatus, Survey, goal_status};
use crate::{
    Result,
    formats::commands::command_for,
    model::{
        goal::Status,
        ids::RunId,
        plan::{self, Task},
        run::RunState,
        usage::Usage,
    },
    store::Package,
    workflow::{comments::PostedComment, verdicts, whole_run},
};

/// A run's goals.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunStatus {
    /// The run's id.
    pub run_id: RunId,
    /// Whether nothing is left to do. Every goal is verified or cancelled, at least one is verified, none
    /// is stacked on reworked work, no fix-now item is open, and the combined work has passed verification.
    pub complete: bool,
    /// Why the run is not complete.
    pub incomplete: Vec<String>,
    /// The command that verifies the whole run, once only that is missing.
    pub next: Option<String>,
    /// What the agents of these goals have used.
    pub usage: Usage,
    /// The comments on the run as a whole, oldest first.
    pub comments: Vec<PostedComment>,
    /// The goals, by wave.
    pub goals: Vec<GoalStatus>,
    /// The run's contracts and acceptance items.
    #[serde(flatten)]
    pub state: RunState,
}

impl Survey<'_> {
    pub fn status(&mut self) -> Result<RunStatus> {
        let context = self.context;
        let mut goals = Vec::new();
        for surveyed in &self.goals {
            let landed_commit = self.landed_commits.get(&surveyed.package.goal.id).copied();
            goals.push(goal_status::of(context, surveyed, &self.others, landed_commit, &mut self.finder)?);
        }
        if self.is_whole_run {
            self.sort_into_waves(&mut goals);
        }

        let run_id = self.others.run.clone();
        let mut incomplete = self.reasons_in_goals(&goals);
        let mut next = None;
        if incomplete.is_empty() {
            incomplete = whole_run::why_unverified(context, &context.store().open(&run_id)?)?;
            if !incomplete.is_empty() {
                next = Some(format!("work-package verify --run {run_id}"));
            }
        }
        Ok(RunStatus {
            run_id,
            complete: incomplete.is_empty(),
            incomplete,
            next,
            usage: goals.iter().map(|goal| goal.usage).sum(),
            comments: self.comments.clone(),
            goals,
            state: self.others.run_state.clone(),
        })
    }

    fn sort_into_waves(&self, goals: &mut [GoalStatus]) {
        let tasks: Vec<_> = self.goals.iter().map(|surveyed| Task::of(&surveyed.package.goal)).collect();
        for (goal, placement) in goals.iter_mut().zip(plan::schedule(&tasks).unwrap_or_default()) {
            goal.wave = Some(placement.wave);
        }
        goals.sort_by_key(|goal| goal.wave);
    }

    /// Why the run is incomplete, apart from the verification of its combined work.
    fn reasons_in_goals(&self, statuses: &[GoalStatus]) -> Vec<String> {
        let others = &self.others;
        let mut reasons = others.run_state.incomplete(&others.ledger, |id| others.landed.contains(id));
        for damage in self.damage.iter().chain(statuses.iter().flat_map(|status| &status.damage)) {
            self.context.progress().warn(&format!("{damage}; see `work-package doctor`"));
            reasons.push(damage.clone());
        }
        for package in self.goals.iter().map(|surveyed| &surveyed.package) {
            let goal = &package.goal;
            if goal.status == Status::Verified
                && goal.landed.is_none()
                && !others.landed.contains(&goal.id)
                && has_form_that_stops_landing(package)
            {
                let verdict = command_for(goal, "verdict");
                reasons.push(format!("{} has a verdict form that does not pass; run `{verdict}`", goal.id));
            }
        }
        reasons
    }
}

fn has_form_that_stops_landing(package: &Package) -> bool {
    match verdicts::waiting_form(package) {
        Ok(form) => form.is_some_and(|form| form.fails(&package.goal)),
        Err(_) => true,
    }
}
