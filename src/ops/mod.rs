//! The verbs. Each takes a typed request, returns a serialisable outcome, and prints nothing.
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
pub use crate::{
    git::FilePatch,
    sandbox::Sandbox,
    workflow::{
        confinement::ConfinementMode,
        context::{Context, Options},
        who::Who,
    },
};

/// A request for one verb, such as [`review::Review`] or [`land::Land`].
pub trait Operation {
    /// What the verb returns when it succeeds. The command line prints this as text or JSON.
    type Outcome: serde::Serialize;

    /// Runs the verb on the repository that `context` has opened.
    fn run(self, context: &Context) -> Result<Self::Outcome>;
}
