//! Reads a run once, for the views that ask the gates about many goals.

use std::collections::HashMap;

use crate::{
    Code, Result,
    model::{
        gates::{OtherGoals, ScopeHolder},
        goal::Status,
        ids::{GoalId, ObjectId, RunId},
    },
    ops::{Context, Who, landings::Landings},
    store::{FileCheck, Package, Run},
};

/// A run's packages, with all that their gates look at.
pub(crate) struct Survey<'c> {
    pub board: OtherGoals,
    /// Each package with its damage, in the order of creation.
    pub packages: Vec<(Package, Vec<String>)>,
    /// Whether those are all of the run's.
    pub(super) whole: bool,
    /// What is wrong with the run's own files.
    pub(super) damage: Vec<String>,
    pub(super) landed: HashMap<GoalId, ObjectId>,
    pub(super) landings: Landings<'c>,
}

impl Context {
    /// The goal that a view is narrowed to. Naming only a run asks for all of it, wherever you stand.
    pub(crate) fn goal_in_view(&self, who: &Who, run: &RunId) -> Option<GoalId> {
        self.optional_goal(who, run).filter(|_| who.goal.is_some() || who.run.is_none())
    }

    /// Reads all of a run, or `only` one goal of it.
    pub(crate) fn survey(&self, run: &Run, only: Option<&GoalId>) -> Result<Survey<'_>> {
        only.map(|goal| run.require(goal)).transpose()?;
        let mut board = OtherGoals::new(run.ledger()?, run.state()?);
        let ids = only.map_or_else(|| board.ledger.goals.keys().collect(), |goal| vec![goal]);
        let packages: Vec<_> = ids.into_iter().map(|id| self.inspect(run, id)).collect::<Result<_>>()?;
        let goals = || packages.iter().map(|(package, _)| &package.goal);

        // Of the goals below a single one, the gates ask only whether the verified ones have landed.
        let below = goals().filter(|_| only.is_some()).flat_map(|goal| goal.prerequisites());
        let is_verified =
            |id: &&GoalId| board.ledger.goals.get(*id).is_some_and(|it| it.status == Status::Verified);
        let below: Vec<_> =
            below.filter(is_verified).map(|id| run.package(id, FileCheck::Seal)).collect::<Result<_>>()?;
        let (mut landed, mut landings) = (HashMap::new(), Landings::new(&self.repo));
        for goal in goals().chain(below.iter().map(|package| &package.goal)) {
            landed.extend(landings.of(goal)?.map(|commit| (goal.id.clone(), commit)));
        }
        board.landed = landed.keys().cloned().collect();

        if goals().any(|goal| matches!(goal.status, Status::Ready | Status::Blocked | Status::Verified)) {
            let mut holders = self.store().holders(|other| *other != run.id)?;
            holders.extend(ScopeHolder::all_in(&board.ledger));
            holders.into_iter().for_each(|holder| board.hold(holder));
        }
        let damage = if only.is_none() { run.own_faults()? } else { Vec::new() };
        Ok(Survey { board, packages, whole: only.is_none(), damage, landed, landings })
    }

    /// A package and its damage. One that cannot be read at all is empty, and hides no other.
    fn inspect(&self, run: &Run, id: &GoalId) -> Result<(Package, Vec<String>)> {
        run.inspect(id, FileCheck::Current).or_else(|error| match error.code() {
            Code::NewerFormat => Err(error),
            _ => Ok((self.store().new_package(&run.id, id)?, vec![error.to_string()])),
        })
    }
}
