//! Logs how long the command and each of its phases took.

use std::{sync::Mutex, time::Instant};

use tracing::{Level, debug};

const TARGET: &str = "work_package::time";

pub fn log_whole_command(started: Instant) {
    debug!(target: TARGET, ms = started.elapsed().as_millis(), "the whole command");
}

/// Times the phases that a command reports. A phase lasts until the next one begins, or until the
/// operation ends.
#[derive(Default)]
pub struct PhaseTimer {
    current: Mutex<Option<TimedPhase>>,
}

struct TimedPhase {
    name: String,
    started: Instant,
}

impl PhaseTimer {
    pub fn begin(&self, name: &str) {
        if tracing::event_enabled!(target: TARGET, Level::DEBUG) {
            self.replace(Some(TimedPhase { name: name.to_owned(), started: Instant::now() }));
        }
    }

    pub fn end(&self) {
        self.replace(None);
    }

    fn replace(&self, next: Option<TimedPhase>) {
        let Ok(mut current) = self.current.lock() else { return };
        if let Some(ended) = std::mem::replace(&mut *current, next) {
            debug!(target: TARGET, ms = ended.started.elapsed().as_millis(), "{}", ended.name);
        }
    }
}
