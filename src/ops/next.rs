//! `next`: the goals that may start together now.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who};
use crate::{
    Code, Result,
    model::{
        gates::{self, Attempt, Facts, Holder, Shut, Step},
        goal::Status,
        ids::{GoalId, RunId},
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

/// The goals of a run that are not under way or finished.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Queue {
    /// The run.
    pub run_id: RunId,
    /// Those that may all start now.
    pub ready: Vec<GoalId>,
    /// The others.
    pub waiting: Vec<Waiting>,
}

/// A goal that may not start now.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    /// The goal.
    pub goal_id: GoalId,
    /// The gates that are shut to it, once the ready goals before it have started.
    pub reasons: Vec<Shut>,
}

impl Operation for Next {
    type Outcome = Queue;

    fn run(self, context: &Context) -> Result<Queue> {
        let run_id = context.run_id(&self.who)?;
        let mut survey = context.survey(&context.store().open(&run_id)?, None)?;
        let here = context.repo.here.as_ref().map(|here| here.name());
        let mut queue = Queue { run_id, ready: Vec::new(), waiting: Vec::new() };
        for (package, damage) in &survey.packages {
            let goal = &package.goal;
            if !matches!(goal.status, Status::Ready | Status::Blocked | Status::Failed) {
                continue;
            }
            let attempt =
                Attempt { checkout: here.clone().filter(|_| goal.spec.in_place), ..Attempt::default() };
            let tampered = |fault: &String| Shut {
                code: Code::Tampered,
                message: fault.clone(),
                hint: "Run `work-package doctor --repair`.".to_owned(),
            };
            let mut reasons: Vec<_> = damage.iter().map(tampered).collect();
            reasons.extend(gates::shut(Step::Start, Facts { goal, board: &survey.board, attempt: &attempt }));
            if reasons.is_empty() {
                let scope = goal.spec.paths.clone();
                survey.board.hold(Holder {
                    run: goal.run.clone(),
                    goal: goal.id.clone(),
                    scope,
                    checkout: attempt.checkout,
                    active: true,
                });
                queue.ready.push(goal.id.clone());
            } else {
                queue.waiting.push(Waiting { goal_id: goal.id.clone(), reasons });
            }
        }
        Ok(queue)
    }
}
