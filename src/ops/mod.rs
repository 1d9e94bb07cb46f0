//! The verbs. Each takes a typed request, gives a serialisable outcome, and prints nothing.
//!
//! A request's fields are also its command's flags and its MCP tool's arguments.

pub mod check;
pub mod clean;
pub mod comment;
pub mod contract;
pub mod create;
pub mod decide;
pub mod diff;
pub mod doctor;
pub mod exec;
pub mod handoff;
pub mod heartbeat;
pub mod hook;
pub mod init;
pub mod land;
pub mod log;
pub mod next;
pub mod page;
pub mod plan;
pub mod pool;
pub mod rebase;
pub mod record;
pub mod review;
pub mod scope;
pub mod start;
pub mod status;
pub mod transfer;
pub mod uat;
pub mod verdict;
pub mod verify;

use crate::Result;
pub use crate::workflow::confinement::Confining;
pub use crate::workflow::{
    context::{Context, Options},
    who::Who,
};
pub use crate::{git::FilePatch, sandbox::Sandbox};

/// Something that can be asked of a repository.
pub trait Operation {
    /// What it gives when it succeeds.
    type Outcome: serde::Serialize;

    /// Carries it out.
    fn run(self, context: &Context) -> Result<Self::Outcome>;
}
