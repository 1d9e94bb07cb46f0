//! Turns outcomes into text, HTML and CI reports.
//!
//! Outcomes hold text that users and agents wrote. Every format escapes that text, so that a
//! terminal, a browser or a CI runner shows it and does not act on it.

mod agents;
pub mod ci;
pub mod diff;
mod drive;
mod goal;
pub mod page;
mod run;
mod text;
mod timeline;
mod upkeep;

pub use self::{
    drive::describe_step,
    text::{Render, Text, error_text, escape_invisible},
    timeline::{describe, describe_run_event},
};
