//! Outcomes as people read them. Whatever a user wrote is shown, and never obeyed.

mod agents;
pub mod ci;
pub mod diff;
mod goal;
pub mod page;
mod run;
pub mod running;
mod text;
mod timeline;
mod upkeep;

pub use self::{
    text::{Render, Text, error, visible},
    timeline::{describe, describe_run_event},
};
