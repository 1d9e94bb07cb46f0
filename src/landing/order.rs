//! The order in which a run's goals land.

use std::collections::HashSet;

use crate::{Result, model::ids::GoalId, store::Run};

/// The run's verified goals. Each comes after its prerequisites, and otherwise they are in the order of creation.
pub fn landing_order(run: &Run) -> Result<Vec<GoalId>> {
    // A depth-first walk without recursion, since a chain of goals can be thousands long.
    enum Visit {
        Enter(GoalId),
        Leave(GoalId),
    }
    let ledger = run.ledger()?;
    let is_verified = |goal: &&GoalId| ledger.is_verified(goal);
    let mut visits: Vec<_> =
        ledger.goals.keys().rev().filter(is_verified).cloned().map(Visit::Enter).collect();
    let mut entered = HashSet::new();
    let mut order = Vec::new();
    while let Some(visit) = visits.pop() {
        match visit {
            Visit::Leave(id) => order.push(id),
            Visit::Enter(id) if entered.insert(id.clone()) => {
                let goal = run.goal(&id);
                visits.push(Visit::Leave(id));
                // A goal that cannot be read must not stop the others. It is refused in its turn.
                if let Ok(goal) = goal {
                    visits.extend(
                        goal.prerequisites().into_iter().filter(is_verified).cloned().map(Visit::Enter),
                    );
                }
            }
            Visit::Enter(_) => {}
        }
    }
    Ok(order)
}
