//! Reads plans.

mod compose;
mod document;
mod file;
mod packet;
mod pointers;
mod prose;
mod resolve;

pub use self::{document::Syntax, file::Plan, packet::Packet, prose::Prose, resolve::Resolved};
