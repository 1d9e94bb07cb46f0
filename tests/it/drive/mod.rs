//! `drive`: running a plan to its end, with scripts as the worker and the reviewer.

mod example_plan;
mod situations;
