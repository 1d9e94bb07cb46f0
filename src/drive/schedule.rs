//! Gives each goal a thread, as soon as the goal can go on and a seat is free.

use std::{
    collections::{HashMap, HashSet},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::Ordering,
        mpsc::{self, Sender},
    },
    time::{Duration, Instant},
};

use super::{DriveConfig, DriveEvent, Happening, Milestone, backlog::Backlog, runner::GoalRunner};
use crate::{
    Code, Error, Progress, Result,
    error::MendedBy,
    model::{goal::Status, ids::GoalId, ledger::Summary, text::some_of},
    ops::exec::supervise::{GRACE_PERIOD, POLL_INTERVAL},
    workflow::{
        context::{Context, Options},
        who::Who,
    },
};

pub struct Scheduler<'a> {
    context: &'a Context,
    config: Arc<DriveConfig>,
    backlog: Backlog,
    running: HashMap<GoalId, RunningGoal>,
    /// The goals that have had a thread. They get another only if they stopped to wait for another goal.
    visited: HashSet<GoalId>,
    /// The error that each goal stopped with.
    stopped: HashMap<GoalId, Error>,
}

#[derive(Default)]
struct RunningGoal {
    /// Whether another goal has finished since this one got its thread. If this one then stops to wait,
    /// what it waits for may have happened already.
    another_has_finished: bool,
}

impl<'a> Scheduler<'a> {
    pub fn new(context: &'a Context, config: Arc<DriveConfig>, backlog: Backlog) -> Self {
        Self {
            context,
            config,
            backlog,
            running: HashMap::new(),
            visited: HashSet::new(),
            stopped: HashMap::new(),
        }
    }

    /// Runs until no goal can go on. Returns the error of each goal that stopped with one.
    pub fn run(mut self, observe: &dyn Fn(&Milestone)) -> Result<HashMap<GoalId, Error>> {
        let (sender, events) = mpsc::channel();
        let mut interrupted_at = None;
        let mut last_fill = Ok(());
        self.fill_seats(&sender)?;
        while !self.running.is_empty() {
            match events.recv_timeout(POLL_INTERVAL) {
                Ok(DriveEvent::Reached(milestone)) => observe(&milestone),
                Ok(DriveEvent::Ended(goal_id, outcome)) => {
                    if let Some(error) = self.free_seat(&goal_id, outcome) {
                        observe(&Milestone { goal_id, what: Happening::Stopped(error) });
                    }
                    // Even if the run can no longer be read, the agents that are at work may finish.
                    last_fill = self.fill_seats(&sender);
                }
                Err(_) => {}
            }
            if self.config.is_interrupted()
                && interrupted_at.get_or_insert_with(Instant::now).elapsed() > self.patience()
            {
                break;
            }
        }
        if !self.config.is_interrupted() {
            last_fill?;
        }
        Ok(self.stopped)
    }

    /// How long to wait for the threads after a signal. Agents are killed when their grace period ends. What
    /// still runs after that is a verification or a checkout, and those are safe to cut off.
    fn patience(&self) -> Duration {
        let has_agents = self.config.running_agents.load(Ordering::Relaxed) > 0;
        Duration::from_secs(1) + if has_agents { GRACE_PERIOD } else { Duration::ZERO }
    }

    /// Notes that a goal's thread has ended. Returns its error if the user should see that now.
    fn free_seat(&mut self, goal: &GoalId, outcome: Result<()>) -> Option<Error> {
        let ended = self.running.remove(goal).unwrap_or_default();
        let Err(error) = outcome else {
            self.wake_waiting_goals();
            return None;
        };
        if self.config.is_interrupted() {
            return None;
        }
        let is_waiting = waits_for_another_goal(&error);
        if is_waiting && ended.another_has_finished {
            self.visited.remove(goal);
            return None;
        }
        self.stopped.insert(goal.clone(), error.clone());
        if is_waiting { None } else { Some(error) }
    }

    fn wake_waiting_goals(&mut self) {
        for running in self.running.values_mut() {
            running.another_has_finished = true;
        }
        for (goal, _) in self.stopped.extract_if(|_, error| waits_for_another_goal(error)) {
            self.visited.remove(&goal);
        }
    }

    fn fill_seats(&mut self, events: &Sender<DriveEvent>) -> Result<()> {
        if self.config.is_interrupted() {
            return Ok(());
        }
        // Libgit2 keeps every pack open that a handle has ever read, and a long run replaces many.
        let context = &Context::open(&self.context.dir, self.context.options.clone())?;
        let run = context.store().open(&self.config.run)?;
        self.backlog.catch_up(&run)?;
        let free_seats = self.config.request.jobs.get() - self.running.len();
        let is_wanted = |goal: &GoalId| {
            !self.visited.contains(goal) && self.config.only.as_ref().is_none_or(|only| only == goal)
        };
        let is_running = |goal: &GoalId| self.running.contains_key(goal);
        for goal in self.backlog.pick(context, &run, free_seats, is_wanted, is_running)? {
            self.spawn(goal, events.clone());
        }
        self.show_progress();
        Ok(())
    }

    fn show_progress(&self) {
        let goals = &self.backlog.ledger.goals;
        let is_over = |summary: &&Summary| !summary.status.is_active() && summary.status != Status::Ready;
        let still_landing = self.running.keys().filter_map(|id| goals.get(id)).filter(is_over).count();
        let done = goals.values().filter(is_over).count() - still_landing;
        let mut running: Vec<_> = self.running.keys().collect();
        running.sort();
        self.context.progress().phase(&format!("Driving {}", some_of(&running)));
        self.context.progress().advance(done as u64, goals.len() as u64);
    }

    fn spawn(&mut self, goal_id: GoalId, events: Sender<DriveEvent>) {
        self.running.insert(goal_id.clone(), RunningGoal::default());
        self.visited.insert(goal_id.clone());
        let config = self.config.clone();
        let dir = self.context.dir.clone();
        let options = Options {
            // Each agent has the name that `drive` gives it, and never the caller's.
            defaults: Who::default(),
            progress: Arc::new(GoalProgress {
                goal: goal_id.clone(),
                of_drive: self.context.options.progress.clone(),
            }),
            sandbox: config.sandbox.clone(),
            ..self.context.options.clone()
        };
        std::thread::spawn(move || {
            let run_goal = || {
                let context = &Context::open(dir, options)?;
                let who = config.who().on_goal(&config.run, &goal_id);
                GoalRunner { context, config: &config, who, goal_id: goal_id.clone(), events: events.clone() }
                    .run()
            };
            // If the thread panicked and said nothing, the scheduler would wait for it for ever.
            let outcome = catch_unwind(AssertUnwindSafe(run_goal)).unwrap_or_else(|_| {
                Err(Error::new(
                    Code::Io,
                    "work-package has a bug, shown above",
                    "Report it, and repeat the command.",
                ))
            });
            let _ = events.send(DriveEvent::Ended(goal_id, outcome));
        });
    }
}

/// Whether the refusal may lift once another goal has moved on.
fn waits_for_another_goal(error: &Error) -> bool {
    error.code().mended_by() == MendedBy::AnotherGoal
}

/// Passes on a goal's warnings, with its id in front. Its phases are dropped, since all goals share one progress bar.
struct GoalProgress {
    goal: GoalId,
    of_drive: Arc<dyn Progress>,
}

impl Progress for GoalProgress {
    fn warn(&self, message: &str) {
        self.of_drive.warn(&format!("{}: {message}", self.goal));
    }
}
