//! How a verb changes a goal or a run: it asks the gates, records events, and commits them to the store.

use serde::Serialize;

use super::{
    context::Context,
    new_goal, other_goals,
    who::{self, Who},
};
use crate::{
    Code, Detail, Error, Result,
    formats::hints,
    git::ObjectBatch,
    model::{
        event::Event,
        gates::{self, OtherGoals, ScopeHolder, Step},
        goal::{Goal, Status},
        ids::{GoalId, ObjectId, RunId},
        ledger::Ledger,
        local::LocalFacts,
        run::{RunEvent, RunState},
    },
    os::lock::Lock,
    store::{self, Author, Claim, Package, Run, RunChange},
};

/// How often a verb starts again because someone else changed its goal.
const MOST_ATTEMPTS: usize = 5;

/// One goal, locked against other commands on this machine, and the events that are not committed yet.
pub struct GoalTransaction<'c> {
    pub context: &'c Context,
    pub package: Package,
    pub author: Author,
    /// The goal's lock.
    pub lock: Lock,
    /// The git objects that the new events refer to. They are stored together with the seal.
    pub objects: ObjectBatch<'c>,
    claim: Option<Claim>,
    /// The steps that the gates have allowed since the last commit.
    allowed: Vec<AllowedStep>,
    /// Whether a commit has found that someone else changed the goal.
    is_outdated: bool,
}

/// All that is needed to ask the gates about a step again.
struct AllowedStep {
    step: Step,
    /// The goal as it was before the step.
    goal: Goal,
    tip: Option<ObjectId>,
    /// The seal that the gates looked at.
    seal: Option<ObjectId>,
}

/// Runs `change` on the goal that `who` names. `change` must commit what it wants to keep.
pub fn on_goal<T>(
    context: &Context,
    who: &Who,
    mut change: impl FnMut(&mut GoalTransaction) -> Result<T>,
) -> Result<T> {
    let author = who.author(context)?;
    let (run_id, goal) = who.goal_id(context)?;
    let store = context.store();
    let begin = || {
        // The goal is looked up first, so that a mistyped id leaves no lock file.
        let run = store.open(&run_id)?;
        run.require(&goal)?;
        let lock = store.local().lock_goal(&run_id, &goal)?;
        store.restore_lfs_content(&run_id)?;
        Ok(GoalTransaction::new(context, run.latest()?.package(&goal)?, author.clone(), lock))
    };
    retry_if_outdated(begin, &mut change)
}

/// As [`on_goal`], for a goal that may not exist yet. In that case the package has no entries.
pub fn on_new_goal<T>(
    context: &Context,
    author: &Author,
    run_id: &RunId,
    goal: &GoalId,
    mut change: impl FnMut(&mut GoalTransaction) -> Result<T>,
) -> Result<T> {
    let store = context.store();
    let begin = || {
        let lock = store.local().lock_goal(run_id, goal)?;
        let package = match store.find(run_id)? {
            Some(run) if run.has(goal)? => run.package(goal)?,
            _ => store.new_package(run_id, goal),
        };
        Ok(GoalTransaction::new(context, package, author.clone(), lock))
    };
    retry_if_outdated(begin, &mut change)
}

/// The goal's lock keeps other verbs out, but not a plan's import or a new target for the whole run.
/// If one of those changes the goal first, the verb starts again. Every verb is safe to repeat.
fn retry_if_outdated<'c, T>(
    begin: impl Fn() -> Result<GoalTransaction<'c>>,
    change: &mut impl FnMut(&mut GoalTransaction) -> Result<T>,
) -> Result<T> {
    let mut attempts = 1;
    loop {
        let mut tx = begin()?;
        match change(&mut tx) {
            Err(_) if tx.is_outdated && attempts < MOST_ATTEMPTS => attempts += 1,
            outcome => return outcome,
        }
    }
}

/// Runs `change` on the goal that `who` names, or if it names none, on each of `all` in turn.
///
/// A goal that is refused does not stop the others. The error then lists every refusal, and carries
/// what was done for the others.
pub fn on_each_goal<T: Serialize + Send + Sync + 'static>(
    context: &Context,
    who: &Who,
    all: impl FnOnce(&Run) -> Result<Vec<GoalId>>,
    mut outcome: T,
    mut change: impl FnMut(&mut GoalTransaction, &mut T) -> Result<()>,
) -> Result<T> {
    who::require_unconfined(context)?;
    let run = who.run_id(context)?;
    let goals = match who.named_goal(context, &run) {
        Some(goal) => vec![goal],
        None => all(&context.store().open(&run)?)?,
    };
    let mut errors = Vec::new();
    for goal in &goals {
        match on_goal(context, &who.on_goal(&run, goal), |tx| change(tx, &mut outcome)) {
            Ok(()) => {}
            Err(error) if goals.len() == 1 => return Err(error),
            Err(error) if error.message().starts_with(&format!("{goal} ")) => errors.push(error),
            Err(error) => errors.push(error.about(goal)),
        }
    }
    match errors.first().cloned() {
        None => Ok(outcome),
        Some(first) => Err(first.with_detail(Detail::Refusals(errors)).with_outcome(outcome)),
    }
}

impl<'c> GoalTransaction<'c> {
    fn new(context: &'c Context, package: Package, author: Author, lock: Lock) -> Self {
        let objects = ObjectBatch::new(&context.repo);
        Self { context, package, author, lock, objects, claim: None, allowed: Vec::new(), is_outdated: false }
    }

    /// The goal, with the events so far applied.
    pub fn goal(&self) -> &Goal {
        &self.package.goal
    }

    /// Refuses unless the gates allow `step`. If the run changes before the next commit, they are asked again.
    pub fn require(&mut self, step: Step) -> Result<()> {
        let allowed = self.ask_gates(step, None)?;
        self.allowed.push(allowed);
        Ok(())
    }

    /// As [`require`](Self::require), for a step that builds on the commit `tip`. The gates need that
    /// commit to tell which prerequisites have landed.
    pub fn require_at(&mut self, step: Step, tip: ObjectId) -> Result<()> {
        let allowed = self.ask_gates(step, Some(tip))?;
        self.allowed.push(allowed);
        Ok(())
    }

    /// As [`require_at`](Self::require_at), but the gates are not asked again. This is for a landing:
    /// once the branch has moved, that must be recorded whatever else has changed.
    pub fn require_without_recheck(&mut self, step: Step, tip: ObjectId) -> Result<()> {
        self.ask_gates(step, Some(tip))?;
        Ok(())
    }

    fn ask_gates(&mut self, step: Step, tip: Option<ObjectId>) -> Result<AllowedStep> {
        let (context, goal) = (self.context, &self.package.goal);
        let caller = who::caller(context, &self.author, goal);
        let mut seal = None;
        let claim = claim_for(&step, goal);
        // Goals of other runs matter only to a step that needs paths or a checkout for itself.
        let competes_with_other_runs = claim.is_some() || matches!(step, Step::Land { .. });
        let mut ask = |rival_claims: Vec<ScopeHolder>| {
            let run = context.store().sealed(&goal.run)?;
            seal = run.as_ref().map(|run| run.seal);
            let mut others = other_goals::for_step(context, run.as_ref(), goal, &step, tip)?;
            others.add_holders(rival_claims);
            if competes_with_other_runs {
                others.add_holders(other_goals::holders_in_other_runs(context, &goal.run)?);
            }
            hints::require_none(goal, &gates::refusals(&step, goal, &others, &caller))
        };
        match claim {
            Some(holder) => {
                // An earlier claim of our own has the same file.
                self.claim = None;
                self.claim = Some(context.store().claim(&holder, ask)?);
            }
            None => ask(Vec::new())?,
        }
        Ok(AllowedStep { step, goal: goal.clone(), tip, seal })
    }

    /// Adds an event. Nothing is stored until [`commit`](Self::commit).
    pub fn record(&mut self, event: Event) -> Result<()> {
        self.package.record(&self.author, event)
    }

    pub fn record_with_facts(&mut self, event: Event, facts: LocalFacts) -> Result<()> {
        self.package.record_with_facts(&self.author, event, facts)
    }

    /// Stores the events so far. The transaction can go on afterwards.
    pub fn commit(&mut self) -> Result<()> {
        if self.package.is_changed() {
            let run_id = self.goal().run.clone();
            let mut is_outdated = false;
            let committed = self.context.store().transact(&run_id, &self.objects, |run| {
                let Some(package) = self.package.replayed_on(run)? else {
                    is_outdated = true;
                    let message = format!("another command changed {} meanwhile", self.goal().id);
                    return Err(Error::new(Code::Conflict, message, "Repeat the command."));
                };
                self.ask_gates_again(run)?;
                Ok(RunChange { packages: vec![package], run_entries: Vec::new() })
            });
            self.is_outdated = is_outdated;
            self.package = committed?.packages.remove(0);
        }
        self.objects = ObjectBatch::new(&self.context.repo);
        self.allowed.clear();
        self.claim = None;
        Ok(())
    }

    /// Makes sure that what was allowed is still allowed in `run`, where other goals may have moved on.
    fn ask_gates_again(&self, run: Option<&Run>) -> Result<()> {
        for AllowedStep { step, goal, tip, seal } in &self.allowed {
            if *seal != run.map(|run| run.seal) {
                let others = other_goals::for_step(self.context, run, goal, step, *tip)?;
                let caller = who::caller(self.context, &self.author, goal);
                hints::require_none(goal, &gates::refusals(step, goal, &others, &caller))?;
            }
        }
        Ok(())
    }
}

/// What the goal must claim until `step` is committed, if the step takes a scope or a seat.
fn claim_for(step: &Step, goal: &Goal) -> Option<ScopeHolder> {
    let new_scope = step.takes_scope(goal);
    if new_scope.is_none() && !step.takes_seat(goal) {
        return None;
    }
    Some(ScopeHolder {
        scope: new_scope.unwrap_or(&goal.spec.paths).clone(),
        active: step.takes_seat(goal) || goal.status == Status::Verified,
        ..ScopeHolder::starting(goal, step.checkout())
    })
}

/// Refuses unless the policy of `goal` lets `author` add to the record.
pub fn require_may_note(context: &Context, author: &Author, goal: &Goal) -> Result<()> {
    require_alone(context, author, goal, Step::Note)
}

/// Refuses unless `author` may renew the claim on `goal`.
pub fn require_may_renew(context: &Context, author: &Author, goal: &Goal) -> Result<()> {
    require_alone(context, author, goal, Step::Heartbeat)
}

/// Asks the gates about a step on which no other goal has a bearing.
fn require_alone(context: &Context, author: &Author, goal: &Goal, step: Step) -> Result<()> {
    let others = OtherGoals::new(goal.run.clone(), Ledger::default(), RunState::default());
    hints::require_none(goal, &gates::refusals(&step, goal, &others, &who::caller(context, author, goal)))
}

/// Commits a comment or a receipt. A note needs no lock on its goal, so it never waits for a long command.
pub fn add_note(context: &Context, who: &Who, mut package: Package, note: Event) -> Result<()> {
    let author = who.author(context)?;
    require_may_note(context, &author, &package.goal)?;
    package.record(&author, note)?;
    context.store().transact(&package.goal.run, &ObjectBatch::new(&context.repo), |run| {
        let package = package.replayed_on(run)?.expect("a note can follow any event");
        Ok(RunChange { packages: vec![package], run_entries: Vec::new() })
    })?;
    Ok(())
}

/// Adds the events that `decide` returns to a run's own journal, and returns the run's state after them.
pub fn on_run(
    context: &Context,
    who: &Who,
    decide: impl Fn(&RunState) -> Result<Vec<RunEvent>>,
) -> Result<RunState> {
    let author = who.author(context)?;
    let id = who.run_id(context)?;
    new_goal::require_distinct_run_id(context, &id)?;
    let mut state = RunState::default();
    context.store().transact(&id, &ObjectBatch::new(&context.repo), |run| {
        state = run.map(Run::state).transpose()?.unwrap_or_default();
        // A run has no policy of its own, so that of its newest goal says who may act.
        if let Some(run) = run
            && let Some((newest, _)) = run.ledger()?.goals.last()
        {
            require_may_note(context, &author, &run.goal(newest)?)?;
        }
        let mut change = RunChange::default();
        for event in decide(&state)? {
            // A contract may be recorded before the plan that needs it. Anything else needs the run to exist.
            if run.is_none() && !matches!(event, RunEvent::Contract { .. }) {
                return Err(store::unknown_run(&id));
            }
            state.apply(&event);
            change.run_entries.push(author.entry(event)?);
        }
        Ok(change)
    })?;
    Ok(state)
}
