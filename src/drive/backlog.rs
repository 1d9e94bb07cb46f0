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
        usage::Usage,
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
    /// What the run's agents had used when the whole run was read.
    pub usage_at_start: Usage,
}

impl Backlog {
    pub fn read(run: &Run, lands: bool) -> Result<Self> {
        let ledger = run.ledger()?;
        let ids: Vec<_> = ledger.goals.keys().cloned().collect();
        let mut backlog =
            Self { seal: run.seal, lands, ledger, goals: IndexMap::new(), usage_at_start: Usage::default() };
        for id in ids {
            let usage = backlog.read_goal(run, id);
            backlog.usage_at_start += usage;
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

    /// Returns what the goal's agents have used.
    fn read_goal(&mut self, run: &Run, id: GoalId) -> Usage {
        // A goal that cannot be read must not stop the others. The summary at the end reports it.
        let Ok(goal) = run.goal(&id) else {
            self.goals.shift_remove(&id);
            return Usage::default();
        };
        let usage = goal.usage();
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
        usage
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
        wanted: impl Fn(&Goal) -> bool,
        is_running: impl Fn(&GoalId) -> bool,
    ) -> Result<Vec<GoalId>> {
        // A prerequisite that still has its thread is landing, and may yet be rebased.
        let is_candidate = |goal: &Goal| wanted(goal) && !goal.prerequisites().into_iter().any(&is_running);
        let is_under_way = |goal: &Goal| {
            let may_get_scope = !goal.requested_scope().is_empty() && !goal.spec.policy.grant.is_empty();
            goal.status.is_active() || goal.status == Status::Verified || may_get_scope
        };
        let under_way = self.goals().filter(|goal| is_under_way(goal) && is_candidate(goal));
        let mut picked: Vec<_> = under_way.take(most).map(|goal| goal.id.clone()).collect();

        let mut holders = ScopeHolder::all_in(&run.id, &self.ledger);
        holders.extend(other_goals::holders_in_other_runs(context, &run.id)?);
        // A goal whose thread has not yet started it holds its scope all the same.
        for goal in self.ready_goals().filter(|goal| is_running(&goal.id)) {
            holders.push(ScopeHolder::starting(goal, next::checkout_needed_by(context, goal)?.as_deref()));
        }

        // The gates need the ledger for a moment. Moving it there and back saves copying it for every goal.
        let state = run.state()?;
        let mut others = OtherGoals::new(run.id.clone(), std::mem::take(&mut self.ledger), state);
        others.add_holders(holders);
        let candidates = self.ready_goals().filter(|goal| is_candidate(goal));
        let starters = pick_starters(context, run, &mut others, candidates, most - picked.len());
        self.ledger = others.ledger;
        picked.extend(starters?);
        Ok(picked)
    }

    fn ready_goals(&self) -> impl Iterator<Item = &Goal> {
        self.goals().filter(|goal| goal.status == Status::Ready)
    }
}

/// The first `most` of `candidates` that the gates would allow to start together.
fn pick_starters<'g>(
    context: &Context,
    run: &Run,
    others: &mut OtherGoals,
    candidates: impl Iterator<Item = &'g Goal>,
    most: usize,
) -> Result<Vec<GoalId>> {
    let mut finder = LandingFinder::new(context.store());
    let mut picked = Vec::new();
    for goal in candidates {
        if picked.len() == most {
            break;
        }
        // The gates check this too, but only after we have asked git which prerequisites have landed.
        if !goal.spec.after.iter().all(|id| others.ledger.is_verified(id)) {
            continue;
        }
        other_goals::mark_landed_prerequisites(run, goal, others, &mut finder)?;
        let step = Step::Start { worker: None, checkout: next::checkout_needed_by(context, goal)? };
        if gates::refusals(&step, goal, others, &Caller::Preview).is_empty() {
            picked.push(goal.id.clone());
            others.add_holders([ScopeHolder::starting(goal, step.checkout())]);
        }
    }
    Ok(picked)
}
