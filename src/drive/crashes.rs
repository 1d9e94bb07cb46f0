//! Decides whether crashes are a goal's fault or the agent's.
//!
//! A goal whose agent has crashed on every try is only a *suspect*. It is quarantined once the agent has
//! shown on another goal that it works, or when nothing else is left to try. If several goals become
//! suspects first, the agent is broken and no goal is to blame.

use crate::model::ids::GoalId;

/// This many suspects in a row show that the agent is broken.
const SEVERAL: usize = 3;

/// The record of one agent in one role.
#[derive(Default)]
pub struct CrashRecord {
    pub running: usize,
    /// How often the agent has finished its task.
    pub successes: u64,
    /// The suspects since the last success.
    pub suspects: Vec<GoalId>,
    /// What went wrong on the last suspect's last try.
    pub last_crash: String,
}

impl CrashRecord {
    pub fn note_success(&mut self) {
        self.successes += 1;
        self.suspects.clear();
    }

    /// Whether no more of these agents should start, until those that are running have settled the question.
    pub fn is_in_doubt(&self) -> bool {
        self.suspects.len() >= SEVERAL
    }

    pub fn is_broken(&self) -> bool {
        self.is_in_doubt() && self.running == 0
    }

    /// As [`is_broken`](Self::is_broken), when there is no other goal to try the agent on.
    pub fn is_broken_on_all_goals(&self) -> bool {
        self.suspects.len() > 1 && self.successes == 0
    }
}
