//! One command over several goals, as `land` and `clean` are without `--goal`.

use serde::Serialize;

use super::{Context, Who, held::GoalTransaction};
use crate::{
    Detail, Result,
    model::ids::{GoalId, RunId},
};

impl Context {
    /// Holds the goal that `who` names, or else each of `all` in turn, for `step` to add to the outcome.
    /// A goal that is refused stops no other. The error then lists every refusal, beside what was done.
    pub(crate) fn for_each_goal<T: Serialize + Send + Sync + 'static>(
        &self,
        who: &Who,
        all: impl FnOnce(&RunId) -> Result<Vec<GoalId>>,
        mut outcome: T,
        mut step: impl FnMut(&mut GoalTransaction, &mut T) -> Result<()>,
    ) -> Result<T> {
        self.author(who)?;
        let run = self.run_id(who)?;
        let goals = match self.optional_goal(who, &run) {
            Some(goal) => vec![goal],
            None => all(&run)?,
        };
        let mut refusals = Vec::new();
        for goal in &goals {
            let who = Who { actor: who.actor.clone(), ..Who::goal(&run, goal) };
            match self.hold(&who).and_then(|mut held| step(&mut held, &mut outcome)) {
                Ok(()) => {}
                Err(error) if goals.len() == 1 => return Err(error),
                Err(error) if error.message().starts_with(&format!("{goal} ")) => refusals.push(error),
                Err(error) => refusals.push(error.about(goal)),
            }
        }
        match refusals.first() {
            None => Ok(outcome),
            Some(first) => {
                Err(first.clone().with_detail(Detail::Refusals(refusals.clone())).with_outcome(outcome))
            }
        }
    }
}
