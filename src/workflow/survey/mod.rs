//! Reads a run once, for `status`, `next`, `page` and the summary of `drive`.

mod goal_status;
mod run_status;

use std::collections::HashMap;

use super::{
    comments::{self, PostedComment},
    context::Context,
    other_goals,
};
use crate::{
    Code, Result,
    landing::landed::LandingFinder,
    model::{
        gates::{OtherGoals, ScopeHolder},
        goal::Status,
        ids::{GoalId, ObjectId},
    },
    store::{FileCheck, Package, Run},
};

pub use self::{
    goal_status::{GoalStatus, NextStep, Standing},
    run_status::RunStatus,
};

/// A thread has to open the repository again, which takes as long as reading about twenty goals.
const GOALS_PER_THREAD: usize = 40;

/// Some or all of a run's goals, with all that their gates look at.
pub struct Survey<'c> {
    context: &'c Context,
    pub others: OtherGoals,
    /// In the order of creation.
    pub goals: Vec<SurveyedGoal>,
    is_whole_run: bool,
    comments: Vec<PostedComment>,
    /// A sentence for each of the run's own files that differs from the seal.
    damage: Vec<String>,
    /// The commit that brought each landed goal's work to its target.
    landed_commits: HashMap<GoalId, ObjectId>,
    finder: LandingFinder<'c>,
}

pub struct SurveyedGoal {
    pub package: Package,
    /// A sentence for each of its files that differs from the seal.
    pub damage: Vec<String>,
}

impl<'c> Survey<'c> {
    /// Reads all of a run, or `only` one of its goals.
    pub fn of(context: &'c Context, run: &Run, only: Option<&GoalId>) -> Result<Self> {
        let ledger = run.ledger()?;
        let goals = match only {
            Some(id) => run.require(id).and_then(|()| Ok(vec![read_goal(run, id)?]))?,
            None => {
                let ids: Vec<_> = ledger.goals.keys().cloned().collect();
                run.read_each(&ids, GOALS_PER_THREAD, read_goal)?
            }
        };
        let own_holders = ScopeHolder::all_in(&run.id, &ledger);
        let mut others = OtherGoals::new(run.id.clone(), ledger, run.state()?);

        let mut finder = LandingFinder::new(context.store());
        let mut landed_commits = HashMap::new();
        for goal in goals.iter().map(|surveyed| &surveyed.package.goal) {
            if let Some(commit) = finder.landing_on_own_target(goal)? {
                landed_commits.insert(goal.id.clone(), commit);
                others.landed.insert(goal.id.clone());
            }
            if only.is_some() {
                other_goals::mark_landed_prerequisites(run, goal, &mut others, &mut finder)?;
            }
        }

        // Only a goal that is about to start, land or be reopened can meet a scope holder.
        let may_meet_holder = |surveyed: &SurveyedGoal| {
            matches!(surveyed.package.goal.status, Status::Ready | Status::Blocked | Status::Verified)
        };
        if goals.iter().any(may_meet_holder) {
            others.add_holders(other_goals::holders_in_other_runs(context, &run.id)?);
            others.add_holders(own_holders);
        }
        let damage = if only.is_none() { run.damage_to_own_files()? } else { Vec::new() };
        let comments = comments::on_run(run)?;
        Ok(Self {
            context,
            others,
            goals,
            comments,
            is_whole_run: only.is_none(),
            damage,
            landed_commits,
            finder,
        })
    }
}

/// A goal that cannot be read at all gets an empty package, so that it does not hide the others.
fn read_goal(run: &Run, id: &GoalId) -> Result<SurveyedGoal> {
    match run.inspect(id, FileCheck::Current) {
        Ok((package, damage)) => Ok(SurveyedGoal { package, damage }),
        Err(error) if error.code() == Code::NewerFormat => Err(error),
        Err(error) => {
            Ok(SurveyedGoal { package: run.store.new_package(&run.id, id), damage: vec![error.to_string()] })
        }
    }
}
