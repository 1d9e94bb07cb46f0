//! How far the worker's attempts have come. This is all that `drive` remembers about a goal. It comes
//! from the journal, so a `drive` that was killed goes on where it stopped.

use crate::model::{
    event::{AgentRole, Event},
    ids::Invocation,
};

/// The source part of the invocation of each agent that `drive` runs.
pub const DRIVE: &str = "drive";

#[derive(Debug, Clone, Default)]
pub struct Attempts {
    pub last_step: LastStep,
    /// Why the work was returned, each time since the last requeue or decision.
    pub returns: Vec<String>,
    /// How many of those returns came after the latest round was frozen.
    pub returns_since_round: usize,
    /// The runs of a worker that finished, oldest first.
    pub worker_runs: Vec<Invocation>,
    /// Whether the latest round was frozen again after its last verification.
    pub refrozen_since_test: bool,
    /// Whether the goal has failed because of its reviewer, and its work has not been touched since.
    only_reviewer_failed: bool,
    /// Whether the goal was requeued after its work had failed, and nobody has touched that work since.
    /// The cause may have been mended on the target, so such a goal is rebased first.
    pub starts_over: bool,
}

/// The last thing that changed whose turn it is.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum LastStep {
    /// The workspace holds finished work.
    WorkDone,
    Frozen,
    Rebased,
    Returned,
    /// A start, a verdict or a person's decision.
    #[default]
    Other,
}

impl Attempts {
    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::Executed(run) if run.role == AgentRole::Worker && run.has_finished() => {
                self.worker_runs.push(run.invocation.clone());
                // A person's own `exec` may have been only a look around.
                if run.invocation.as_str().split(':').next() == Some(DRIVE) {
                    self.last_step = LastStep::WorkDone;
                }
            }
            Event::Started { .. } if self.only_reviewer_failed => self.last_step = LastStep::WorkDone,
            Event::Frozen { .. } => {
                self.last_step = LastStep::Frozen;
                self.returns_since_round = 0;
            }
            Event::Refrozen { .. } => {
                self.last_step = LastStep::Frozen;
                self.refrozen_since_test = true;
            }
            Event::Tested { .. } => self.refrozen_since_test = false,
            Event::Rebased if self.starts_over => self.last_step = LastStep::Other,
            Event::Rebased => self.last_step = LastStep::Rebased,
            Event::Returned { reason } => {
                self.last_step = LastStep::Returned;
                self.returns.push(reason.clone());
                self.returns_since_round += 1;
            }
            Event::Requeued { .. } => self.forget_returns(),
            Event::Decided { .. } => {
                self.last_step = LastStep::Other;
                self.forget_returns();
            }
            Event::Started { .. } | Event::Judged { .. } | Event::Resumed { .. } | Event::Verified { .. } => {
                self.last_step = LastStep::Other;
            }
            _ => {}
        }
        match event {
            Event::Failed { halt } => self.only_reviewer_failed = halt.in_review,
            Event::Requeued { .. } | Event::Started { .. } | Event::Commented { .. } => {}
            Event::Executed(run) if run.role == AgentRole::Reviewer => {}
            _ => self.only_reviewer_failed = false,
        }
        if matches!(
            event,
            Event::Rebased
                | Event::Executed(_)
                | Event::Frozen { .. }
                | Event::Refrozen { .. }
                | Event::Returned { .. }
        ) {
            self.starts_over = false;
        }
    }

    fn forget_returns(&mut self) {
        self.returns.clear();
        self.returns_since_round = 0;
    }

    /// Why the work was returned, if that was the last step.
    pub fn returned_because(&self) -> Option<&str> {
        match self.last_step {
            LastStep::Returned => self.returns.last().map(String::as_str),
            _ => None,
        }
    }
}
