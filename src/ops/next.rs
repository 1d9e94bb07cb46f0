//! `next`: the goals that may start together now.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Code, Result, ShutGate,
    formats::hints,
    model::{
        gates::{self, Caller, ScopeHolder, Step},
        goal::Status,
        ids::{GoalId, RunId},
    },
    workflow::{
        next,
        survey::{Survey, SurveyedGoal},
    },
};

/// List the goals that may start together now, and why the others wait
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Next {
    /// The run.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// The goals of a run whose status is ready, blocked or failed, split by whether they may start now.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Queue {
    /// The run that the goals belong to.
    pub run_id: RunId,
    /// The goals that may start now. All of them can be worked on at the same time.
    pub ready: Vec<GoalId>,
    /// The goals that may not start yet, each with its reasons.
    pub waiting: Vec<Waiting>,
}

/// A goal that may not start yet.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Waiting {
    /// The goal that has to wait.
    pub goal_id: GoalId,
    /// The gates that would refuse to start the goal, assuming that the ready goals before it have started.
    pub reasons: Vec<ShutGate>,
}

impl Operation for Next {
    type Outcome = Queue;

    fn run(self, context: &Context) -> Result<Queue> {
        let run_id = self.who.run_id(context)?;
        let Survey { mut others, goals, .. } = Survey::of(context, &context.store().open(&run_id)?, None)?;
        let mut queue = Queue { run_id, ready: Vec::new(), waiting: Vec::new() };
        for SurveyedGoal { package, damage } in &goals {
            let goal = &package.goal;
            if !matches!(goal.status, Status::Ready | Status::Blocked | Status::Failed) {
                continue;
            }
            let step = Step::Start { worker: None, checkout: next::checkout_needed_by(context, goal)? };
            let mut reasons: Vec<_> = damage.iter().map(|fault| tampered(fault)).collect();
            reasons.extend(hints::explain(goal, &gates::refusals(&step, goal, &others, &Caller::Preview)));
            if reasons.is_empty() {
                // The later goals are judged as if this one had started.
                others.add_holders([ScopeHolder::starting(goal, step.checkout())]);
                queue.ready.push(goal.id.clone());
            } else {
                queue.waiting.push(Waiting { goal_id: goal.id.clone(), reasons });
            }
        }
        Ok(queue)
    }
}

fn tampered(fault: &str) -> ShutGate {
    ShutGate {
        code: Code::Tampered,
        message: fault.to_owned(),
        hint: "Run `work-package doctor --repair`.".to_owned(),
    }
}
