//! The data types and the rules: ids, scopes, events, goal state, gates, verdicts, plans and policy.
//!
//! Nothing here does I/O, so every rule can be tested without a repository.

pub mod agent;
pub mod config;
pub mod event;
pub(crate) mod files;
pub(crate) mod gates;
pub mod goal;
pub mod guard;
pub mod ids;
pub mod journal;
pub(crate) mod ledger;
pub mod limits;
pub(crate) mod local;
pub(crate) mod next_action;
pub(crate) mod overlap;
pub mod path;
pub mod plan;
pub mod policy;
pub mod problem;
pub mod round;
pub mod run;
pub mod scope;
#[cfg(test)]
mod simulation;
pub(crate) mod text;
pub mod tree;
pub mod ui;
pub mod usage;
pub mod verdict;
