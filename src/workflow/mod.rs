//! The logic that several verbs share. Each function takes what it needs as arguments, so the `use`
//! lines of a verb show all that it is made of.

pub mod agents;
pub mod comments;
pub mod confinement;
pub mod context;
pub mod failure;
pub mod input;
pub mod inspection;
pub mod new_goal;
pub mod next;
pub mod other_goals;
pub mod patches;
pub mod project;
pub mod saving;
pub mod scope_requests;
pub mod setup;
pub mod starting;
pub mod survey;
pub mod target;
pub mod testing;
pub mod transaction;
pub mod typos;
pub mod verdicts;
pub mod who;
pub mod whole_run;
pub mod workspace;
