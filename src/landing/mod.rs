//! How a goal's work relates to its target: what the goal is built on, how its work gets onto the
//! branch, and whether it is there. Nothing here asks a gate or writes a journal.

pub mod checkouts;
pub mod landed;
pub mod merging;
pub mod message;
pub mod order;
pub mod stacking;
