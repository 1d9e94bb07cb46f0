//! Outcomes as people read them. Whatever a user wrote is shown, and never obeyed.

mod goal;
mod run;
mod text;
mod timeline;

pub use self::{
    text::{Render, Text, error, visible},
    timeline::{describe, describe_run_event},
};
