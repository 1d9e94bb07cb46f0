//! `drive`: running a plan to its end, with scripts as the worker and the reviewer.

mod control;
mod conversation;
mod example_plan;
mod outages;
mod situations;
