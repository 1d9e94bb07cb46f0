//! Tests through the real binary, on real repositories.

mod agents;
mod ci;
mod finishing;
mod harness;
mod main_job;
mod page;
mod plans;
mod proofs;
mod running;
