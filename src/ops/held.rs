//! A goal that a command is changing.

use super::{Context, Who, landings::Landings};
use crate::{
    Result,
    model::{
        event::Event,
        gates::{self, Attempt, Facts, OtherGoals, ScopeHolder, Step},
        goal::{Goal, Status},
        ids::ObjectId,
        ledger::Ledger,
        run::RunState,
    },
    os::lock::Lock,
    store::{Author, Claim, FileCheck, Package},
};

/// A package under its goal's lock. Events gather in it until it is saved.
pub(crate) struct GoalTransaction<'c> {
    pub context: &'c Context,
    pub package: Package,
    pub author: Author,
    pub lock: Lock,
    claim: Option<Claim>,
}

impl Context {
    /// Locks the goal that `who` names, and checks its package.
    pub(crate) fn hold(&self, who: &Who) -> Result<GoalTransaction<'_>> {
        let (author, (run, goal), store) = (self.author(who)?, self.goal_id(who)?, self.store());
        // A name that is no goal's leaves no lock file.
        let sealed = store.open(&run)?;
        sealed.require(&goal)?;
        let lock = store.local().lock_goal(&run, &goal)?;
        store.restore_lfs_content(&run)?;
        Ok(GoalTransaction::new(self, sealed.latest()?.package(&goal, FileCheck::Current)?, author, lock))
    }

    /// The package that `who` names, checked and not locked.
    pub(crate) fn package(&self, who: &Who) -> Result<Package> {
        let (run, goal) = self.goal_id(who)?;
        self.store().open(&run)?.package(&goal, FileCheck::Current)
    }

    /// Adds an event that changes nothing of where the goal stands. It waits for no other command.
    pub(crate) fn note(&self, who: &Who, package: &mut Package, event: Event) -> Result<()> {
        let author = self.author(who)?;
        self.pass_alone(Step::Note, &author, &package.goal)?;
        package.record(&author, event)?;
        self.store().commit(&package.goal.run.clone(), &mut [package], &[])
    }

    /// Asks the gates about a step that no other goal has a bearing on.
    pub(crate) fn pass_alone(&self, step: Step, author: &Author, goal: &Goal) -> Result<()> {
        let attempt = Attempt { caller: Some(self.caller(author, goal)), ..Attempt::default() };
        gates::pass(step, Facts { goal, board: &empty_board(goal), attempt: &attempt })
    }

    /// What the gates of `step` need to know of the goals around. `claims` are those not yet
    /// sealed, and `tip` is the commit that the goal is to start from or land on.
    pub(crate) fn board(
        &self,
        goal: &Goal,
        step: Step,
        claims: Option<Vec<ScopeHolder>>,
        tip: Option<ObjectId>,
    ) -> Result<OtherGoals> {
        let store = self.store();
        let ordered = matches!(step, Step::Start | Step::Rebase | Step::Land);
        let run = store.sealed(&goal.run)?;
        let mut board = match &run {
            Some(run) if ordered || claims.is_some() || goal.spec.ui.is_some() => {
                OtherGoals::new(run.ledger()?, run.state()?)
            }
            _ => empty_board(goal),
        };
        if let Some(claims) = claims {
            let sealed: Vec<_> =
                ScopeHolder::all_in(&board.ledger).chain(store.holders(|run| *run != goal.run)?).collect();
            claims.into_iter().chain(sealed).for_each(|holder| board.hold(holder));
        }
        let mut landings = Landings::new(&self.repo);
        if step != Step::Land && landings.of(goal)?.is_some() {
            board.landed.insert(goal.id.clone());
        }
        let Some((run, tip)) = run.zip(tip).filter(|_| ordered) else { return Ok(board) };
        for id in goal.prerequisites() {
            // Only verified work has landed, and the ledger tells that without the goal's journal.
            let is_verified =
                board.ledger.goals.get(id).is_some_and(|below| below.status == Status::Verified);
            if is_verified && landings.on(&run.package(id, FileCheck::Seal)?.goal, tip)?.is_some() {
                board.landed.insert(id.clone());
            }
        }
        Ok(board)
    }
}

fn empty_board(goal: &Goal) -> OtherGoals {
    OtherGoals::new(Ledger::new(goal.run.clone()), RunState::default())
}

impl<'c> GoalTransaction<'c> {
    pub fn new(context: &'c Context, package: Package, author: Author, lock: Lock) -> Self {
        Self { context, package, author, lock, claim: None }
    }

    pub fn goal(&self) -> &Goal {
        &self.package.goal
    }

    /// Refuses unless every gate of `step` is open.
    pub fn pass(&mut self, step: Step, attempt: Attempt) -> Result<()> {
        self.pass_at(step, attempt, None)
    }

    /// As [`pass`](Self::pass), for a step that builds on `tip`. If the step takes a scope or a seat,
    /// that is claimed in the same moment, and stays claimed until the package is saved.
    pub fn pass_at(&mut self, step: Step, attempt: Attempt, tip: Option<ObjectId>) -> Result<()> {
        let (context, goal) = (self.context, &self.package.goal);
        let attempt = Attempt { caller: Some(context.caller(&self.author, goal)), ..attempt };
        let ask = |claims| {
            gates::pass(
                step,
                Facts { goal, board: &context.board(goal, step, claims, tip)?, attempt: &attempt },
            )
        };
        let activates = matches!(step, Step::Start | Step::Resume) && !goal.status.is_active();
        if !activates && !gates::takes_scope(step, goal, &attempt) {
            return ask((step == Step::Land).then(Vec::new));
        }
        let mut holder = ScopeHolder::starting(goal, attempt.checkout.clone());
        holder.scope = attempt.scope.clone().unwrap_or(holder.scope);
        holder.active = activates || goal.status == Status::Verified;
        self.claim = None;
        self.claim = Some(context.store().claim(&holder, |claims| ask(Some(claims)))?);
        Ok(())
    }

    /// Adds an event. Nothing is stored until [`save`](Self::save).
    pub fn record(&mut self, event: Event) -> Result<()> {
        self.package.record(&self.author, event)
    }

    /// Seals the events so far.
    pub fn save(&mut self) -> Result<()> {
        self.context.store().commit(&self.package.goal.run.clone(), &mut [&mut self.package], &[])?;
        self.claim = None;
        Ok(())
    }

    /// Adds an event and seals it.
    pub fn commit(&mut self, event: Event) -> Result<()> {
        self.record(event)?;
        self.save()
    }
}
