//! The goals that `drive` still has something to do for.
//!
//! The run is read once. After that only the goals that have changed are read again, so that the cost
//! of a goal does not depend on the size of its run.

use indexmap::IndexMap;

use crate::{
    Result,
    landing::landed::LandingFinder,
    model::{
        gates::{self, Caller, OtherGoals, ScopeHolder, Step},
        goal::{Goal, Status},
        ids::{GoalId, ObjectId},
        ledger::{Ledger, Summary},
    },
    store::Run,
    workflow::{context::Context, next, other_goals},
};

pub struct Backlog {
    /// The seal that everything here was read from.
    seal: ObjectId,
    /// Whether verified goals are to be landed and cleaned.
    lands: bool,
    /// The summaries of all the run's goals.
    pub ledger: Ledger,
    /// In the order of creation.
    goals: IndexMap<GoalId, Goal>,
}

impl Backlog {
    pub fn read(run: &Run, lands: bool) -> Result<Self> {
        let ledger = run.ledger()?;
        let ids: Vec<_> = ledger.goals.keys().cloned().collect();
        let mut backlog = Self { seal: run.seal, lands, ledger, goals: IndexMap::new() };
        for id in ids {
            backlog.read_goal(run, id);
        }
        Ok(backlog)
    }

    /// Reads what has changed, whether we changed it or another command did.
    pub fn catch_up(&mut self, run: &Run) -> Result<()> {
        // The earlier seal is gone if `doctor` has replaced it, or if someone has expired the reflog and pruned.
        match run.goals_changed_since(self.seal) {
            Ok(changed) if changed.iter().all(|id| self.ledger.goals.contains_key(id)) => {
                self.seal = run.seal;
                for id in changed {
                    self.read_goal(run, id);
                }
            }
            _ => *self = Self::read(run, self.lands)?,
        }
        Ok(())
    }

    fn read_goal(&mut self, run: &Run, id: GoalId) {
        // A goal that cannot be read must not stop the others. The summary at the end reports it.
        let Ok(goal) = run.goal(&id) else {
            self.goals.shift_remove(&id);
            return;
        };
        self.ledger.goals.insert(id.clone(), Summary::of(&goal));
        let has_work_left = match goal.status {
            Status::Cancelled => false,
            Status::Verified => self.lands && (goal.landed.is_none() || goal.workspace.is_some()),
            _ => true,
        };
        if has_work_left {
            self.goals.insert(id, goal);
        } else {
            self.goals.shift_remove(&id);
        }
    }

    pub fn goals(&self) -> impl Iterator<Item = &Goal> {
        self.goals.values()
    }

    /// Picks up to `most` goals that can go on now, among those that are `wanted`. Goals that are under
    /// way come before new ones. `is_running` tells the goals that have a thread.
    pub fn pick(
        &mut self,
        context: &Context,
        run: &Run,
        most: usize,
        wanted: impl Fn(&GoalId) -> bool,
        is_running: impl Fn(&GoalId) -> bool,
    ) -> Result<Vec<GoalId>> {
        // A prerequisite that still has its thread is landing, and may yet be rebased.
        let is_candidate =
            |goal: &&Goal| wanted(&goal.id) && !goal.prerequisites().into_iter().any(&is_running);
        let under_way =
            self.goals.values().filter(|goal| goal.status.is_active() || goal.status == Status::Verified);
        let mut picked: Vec<_> =
            under_way.filter(is_candidate).take(most).map(|goal| goal.id.clone()).collect();

        // The gates need the ledger for a moment. Moving it there and back saves copying it for every goal.
        let holders = ScopeHolder::all_in(&run.id, &self.ledger);
        let state = run.state()?;
        let mut others = OtherGoals::new(run.id.clone(), std::mem::take(&mut self.ledger), state);
        others.add_holders(holders);
        let mut pick_ready = || {
            others.add_holders(other_goals::holders_in_other_runs(context, &run.id)?);
            let mut finder = LandingFinder::new(context.store());
            for goal in self.goals.values().filter(|goal| goal.status == Status::Ready) {
                if picked.len() == most {
                    break;
                }
                // A goal whose thread has not yet started it holds its scope all the same.
                let is_starting = is_running(&goal.id);
                let may_start =
                    || goal.spec.after.iter().all(|id| others.ledger.is_verified(id)) && is_candidate(&goal);
                if !is_starting && !may_start() {
                    continue;
                }
                let step = Step::Start { worker: None, checkout: next::checkout_needed_by(context, goal)? };
                if !is_starting {
                    other_goals::mark_landed_prerequisites(run, goal, &mut others, &mut finder)?;
                    if !gates::refusals(&step, goal, &others, &Caller::Preview).is_empty() {
                        continue;
                    }
                    picked.push(goal.id.clone());
                }
                others.add_holders([ScopeHolder::starting(goal, step.checkout())]);
            }
            Ok(())
        };
        let outcome: Result<()> = pick_ready();
        self.ledger = others.ledger;
        outcome.map(|()| picked)
    }
}
