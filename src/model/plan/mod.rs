//! A plan creates many goals at once. This module sorts the goals into waves, and describes a plan's faults.

mod graph;
#[cfg(test)]
mod tests;
mod waves;

use std::fmt;

use serde::Serialize;

use super::text::counted;
use crate::{Code, Detail, Error, Result};

pub use self::waves::Placement;
pub(crate) use self::waves::{Task, schedule};

/// One thing that is wrong with a plan.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Fault {
    /// The goal's id, or its position if it has no id. `None` for a fault in the plan itself.
    pub goal: Option<String>,
    /// The name of the field or header that is wrong.
    pub field: String,
    /// What is wrong with that field.
    pub message: String,
}

impl Fault {
    /// A fault in a field of a goal.
    pub fn new(goal: impl ToString, field: &str, message: impl ToString) -> Self {
        Self { goal: Some(goal.to_string()), field: field.to_owned(), message: message.to_string() }
    }

    /// A fault in a field of the plan itself.
    pub fn general(field: &str, message: impl ToString) -> Self {
        Self { goal: None, field: field.to_owned(), message: message.to_string() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(goal) = &self.goal {
            write!(f, "goal {goal}, ")?;
        }
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// Fails with `bad_plan` if there are any faults. The message names the first, and the details list them all.
pub(crate) fn fail_on_faults(faults: &[Fault]) -> Result<()> {
    let message = match faults {
        [] => return Ok(()),
        [only] => only.to_string(),
        [first, rest @ ..] => format!("{first} (and {})", counted(rest.len(), "more fault")),
    };
    let error =
        Error::new(Code::BadPlan, message, "Correct that and repeat the command. Nothing was created.");
    Err(error.with_detail(Detail::PlanFaults(faults.to_vec())))
}
