//! Reads plans, and turns each goal in them into a spec and a brief.
//!
//! [`Plan::parse`] reads a JSON or YAML file, and [`Plan::from_pointers`] reads a directory of issue pointers.
//! Either makes a [`Packet`] for each goal, and [`Packet::resolve`] validates it. Faults are collected
//! along the way, so that the user sees all of them at once.

mod compose;
mod document;
mod file;
mod packet;
mod pointers;
mod prose;
mod resolve;

pub use self::{document::Syntax, file::Plan, packet::Packet, prose::Prose, resolve::ResolvedGoal};
