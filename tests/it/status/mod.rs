//! `status`: the state of a run, for people and for CI.

mod ci_reports;
mod next_steps;
