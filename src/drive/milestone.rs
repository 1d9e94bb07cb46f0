//! What `drive` tells its observer while it runs.

use std::time::Duration;

use crate::{
    Error,
    model::{
        goal::Status,
        ids::{Actor, Branch, GoalId, ObjectId},
    },
};

/// Something that has just happened to a goal.
#[derive(Debug, Clone)]
pub struct Milestone {
    /// The goal.
    pub goal_id: GoalId,
    /// What it was.
    pub what: Happening,
}

/// What can happen to a goal under `drive`. A number is a round's.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Happening {
    /// It has its workspace.
    Started,
    /// Its worker begins.
    Working(usize),
    /// Its agent has just used this tool, or if the agent is a plain command, has printed this line.
    Acting(String),
    /// Its agent will be tried again after this long, because of what the text says.
    Retrying(Duration, String),
    /// Its agent's host has met the outage that the text describes, and keeps trying by itself.
    HostRetrying(String),
    /// It waits until the agent of this name can be started.
    Waiting(String),
    /// These entries were added to its scope, because its worker asked for them and the policy grants them.
    Granted(Vec<String>),
    /// Its work is frozen.
    Frozen(usize),
    /// Its verification commands begin.
    Verifying(usize),
    /// This reviewer begins.
    Reviewing(usize, Actor),
    /// The round has failed review, and this many findings are open.
    Rejected(usize, usize),
    /// Its work goes back to the worker, for this reason.
    Returned(String),
    /// It is verified.
    Verified {
        /// Whether it has verification commands.
        tested: bool,
    },
    /// Its work was moved onto the target's tip.
    Rebased,
    /// Its landing begins.
    Landing,
    /// Its landing has met the user's lock or edit, and will be tried again.
    LandingPutOff(Error),
    /// It is on its target.
    Landed(ObjectId, Branch),
    /// It is blocked, quarantined or cancelled, for this reason.
    Halted(Status, String),
    /// It is left where it is, because of something that no worker can mend.
    Stopped(Error),
    /// Nothing more is being done for it now.
    Left,
}

impl Milestone {
    /// Whether this is worth a line in a log. The others only keep a live display up to date.
    pub fn is_lasting(&self) -> bool {
        !matches!(
            self.what,
            Happening::Acting(_) | Happening::Waiting(_) | Happening::Landing | Happening::Left
        )
    }
}
