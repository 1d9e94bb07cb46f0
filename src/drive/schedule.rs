//! Gives each goal a thread, as soon as the goal can go on and a seat is free.

use std::{
    collections::{HashMap, HashSet},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        mpsc::{self, Sender},
    },
    time::{Duration, Instant},
};

use super::{
    DriveConfig, DriveEvent, Happening, Milestone,
    backlog::Backlog,
    outage,
    runner::{AgentFailure, GoalRunner, Pause},
};
use crate::{
    Code, Error, Progress, Result,
    error::MendedBy,
    model::{
        event::AgentRole,
        goal::{Goal, Status},
        ids::GoalId,
        ledger::Summary,
    },
    ops::exec::supervise::{GRACE_PERIOD, POLL_INTERVAL},
    workflow::{
        agents::Agent,
        context::{Context, Options},
        who::Who,
    },
};

pub struct Scheduler<'a> {
    context: &'a Context,
    config: Arc<DriveConfig>,
    observe: &'a dyn Fn(&Milestone),
    backlog: Backlog,
    running: HashMap<GoalId, RunningGoal>,
    /// The goals that have had a thread. They get another only when what they paused for has changed.
    visited: HashSet<GoalId>,
    /// Why each goal's last thread ended before the goal was done.
    paused: HashMap<GoalId, Pause>,
    /// The tries of each goal whose landing has been put off.
    landings: HashMap<GoalId, LandingTries>,
}

#[derive(Default)]
struct RunningGoal {
    /// Whether another goal has finished since this one got its thread. If this one then stops to wait,
    /// what it waits for may have happened already.
    another_has_finished: bool,
    /// The agent that this goal waits for, while that is down. The goal takes no seat meanwhile.
    awaits: Option<Box<Agent>>,
}

struct LandingTries {
    count: u32,
    last_at: Instant,
    /// Whether the last try was made when nothing else was left to do, and nothing has happened since.
    was_final: bool,
}

impl<'a> Scheduler<'a> {
    pub fn new(
        context: &'a Context,
        config: Arc<DriveConfig>,
        backlog: Backlog,
        observe: &'a dyn Fn(&Milestone),
    ) -> Self {
        Self {
            context,
            config,
            observe,
            backlog,
            running: HashMap::new(),
            visited: HashSet::new(),
            paused: HashMap::new(),
            landings: HashMap::new(),
        }
    }

    /// Runs until no goal can go on. Returns why each goal that is not done has paused.
    pub fn run(mut self) -> Result<HashMap<GoalId, Pause>> {
        let (sender, events) = mpsc::channel();
        let mut interrupted_at = None;
        let mut last_fill = Ok(());
        self.fill_seats(&sender)?;
        while !self.running.is_empty() {
            let mut can_go_on = false;
            match events.recv_timeout(POLL_INTERVAL) {
                Ok(DriveEvent::Reached(milestone)) => (self.observe)(&milestone),
                Ok(DriveEvent::Awaits(goal_id, agent)) => {
                    if let Some(agent) = &agent {
                        self.tell(&goal_id, Happening::Waiting(agent.to_string()));
                    }
                    self.running.entry(goal_id).or_default().awaits = agent;
                    can_go_on = true;
                }
                Ok(DriveEvent::Ended(goal_id, outcome)) => {
                    self.free_seat(goal_id, outcome);
                    can_go_on = true;
                }
                Err(_) => {}
            }
            if self.config.is_interrupted() {
                if interrupted_at.get_or_insert_with(Instant::now).elapsed() > self.patience() {
                    break;
                }
                continue;
            }
            if self.wake_due_landings() || can_go_on {
                self.quarantine_suspects(&sender, Suspects::WhoseAgentWorks);
                // Even if the run can no longer be read, the agents that are at work may finish.
                last_fill = self.fill_seats(&sender);
            }
            if self.running.is_empty() && last_fill.is_ok() {
                last_fill = self.settle_what_is_left(&sender);
            }
        }
        if self.config.is_interrupted() {
            return Ok(self.paused);
        }
        last_fill?;
        for (goal, pause) in &self.paused {
            if let Pause::LandingPutOff(error) = pause {
                self.tell(goal, Happening::Stopped(error.clone()));
            }
        }
        Ok(self.paused)
    }

    /// How long to wait for the threads after a signal. Agents are killed when their grace period ends. What
    /// still runs after that is a verification or a checkout, and those are safe to cut off.
    fn patience(&self) -> Duration {
        let has_agents = self.config.dispatcher.running_agents() > 0;
        Duration::from_secs(1) + if has_agents { GRACE_PERIOD } else { Duration::ZERO }
    }

    fn tell(&self, goal: &GoalId, what: Happening) {
        (self.observe)(&Milestone { goal_id: goal.clone(), what });
    }

    /// Notes that a goal's thread has ended.
    fn free_seat(&mut self, goal: GoalId, outcome: Result<(), Pause>) {
        let ended = self.running.remove(&goal).unwrap_or_default();
        self.tell(&goal, Happening::Left);
        let Err(pause) = outcome else { return self.wake_waiting_goals() };
        if self.config.is_interrupted() {
            return;
        }
        match &pause {
            _ if waits_for_another_goal(&pause) && ended.another_has_finished => {
                self.visited.remove(&goal);
                return;
            }
            Pause::Refused(error) if !waits_for_another_goal(&pause) => {
                self.tell(&goal, Happening::Stopped(error.clone()));
                // It may have landed before it was stopped.
                self.wake_waiting_goals();
            }
            Pause::LandingPutOff(error) => {
                if !self.landings.contains_key(&goal) {
                    self.tell(&goal, Happening::LandingPutOff(error.clone()));
                }
                let last_at = Instant::now();
                let tries = self.landings.entry(goal.clone()).or_insert(LandingTries {
                    count: 0,
                    last_at,
                    was_final: false,
                });
                tries.count += 1;
                tries.last_at = last_at;
            }
            _ => {}
        }
        self.paused.insert(goal, pause);
    }

    fn wake_waiting_goals(&mut self) {
        for running in self.running.values_mut() {
            running.another_has_finished = true;
        }
        for tries in self.landings.values_mut() {
            tries.was_final = false;
        }
        for (goal, _) in self.paused.extract_if(|_, pause| waits_for_another_goal(pause)) {
            self.visited.remove(&goal);
        }
    }

    /// Lets each landing that was put off be tried again once its wait is over. Returns whether there was any.
    fn wake_due_landings(&mut self) -> bool {
        let first_wait = self.config.request.limits.backoff.0;
        self.wake_landings(|tries| tries.last_at.elapsed() >= outage::nth_wait(first_wait, tries.count - 1))
    }

    fn wake_landings(&mut self, mut is_due: impl FnMut(&mut LandingTries) -> bool) -> bool {
        let mut has_woken_any = false;
        for (goal, tries) in &mut self.landings {
            let is_put_off = matches!(self.paused.get(goal), Some(Pause::LandingPutOff(_)));
            if is_put_off && self.visited.contains(goal) && is_due(tries) {
                has_woken_any |= self.visited.remove(goal);
            }
        }
        has_woken_any
    }

    /// No goal has a thread any more. This is the moment for the steps that were left until the end.
    fn settle_what_is_left(&mut self, events: &Sender<DriveEvent>) -> Result<()> {
        self.config.dispatcher.note_idle();
        if self.config.dispatcher.stop_reason().is_none() {
            self.quarantine_suspects(events, Suspects::All);
        }
        if self.running.is_empty()
            && self.wake_landings(|tries| !std::mem::replace(&mut tries.was_final, true))
        {
            self.fill_seats(events)?;
        }
        Ok(())
    }

    fn quarantine_suspects(&mut self, events: &Sender<DriveEvent>, which: Suspects) {
        let dispatcher = &self.config.dispatcher;
        let to_blame = self.paused.iter().filter_map(|(goal, pause)| {
            let Pause::Suspected { failure, agent, successes } = pause else { return None };
            let is_to_blame =
                which == Suspects::All || dispatcher.successes(agent, failure.role) > *successes;
            is_to_blame.then(|| (goal.clone(), failure.clone()))
        });
        for (goal, failure) in to_blame.collect::<Vec<_>>() {
            self.spawn(goal, Some(failure), events.clone());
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
        let awaited: Vec<_> = self.running.values().filter_map(|goal| goal.awaits.as_deref()).collect();
        let free_seats = self.config.request.jobs.get().saturating_sub(self.running.len() - awaited.len());
        let would_wait_too = |goal: &Goal| {
            let roles = [AgentRole::Worker, AgentRole::Reviewer].into_iter();
            let mut agents = roles.filter_map(|role| self.config.roster.agent_for(context, goal, role).ok());
            !awaited.is_empty() && !goal.status.is_finished() && agents.any(|agent| awaited.contains(&&agent))
        };
        // A goal that has not started needs an agent. One that has may only need to be tested or landed.
        let may_start_agents = self.config.dispatcher.stop_reason().is_none();
        let is_wanted = |goal: &Goal| {
            !self.visited.contains(&goal.id)
                && self.config.only.as_ref().is_none_or(|only| *only == goal.id)
                && (may_start_agents || goal.status != Status::Ready)
                && !would_wait_too(goal)
        };
        let is_running = |goal: &GoalId| self.running.contains_key(goal);
        for goal in self.backlog.pick(context, &run, free_seats, is_wanted, is_running)? {
            self.spawn(goal, None, events.clone());
        }
        self.show_progress();
        Ok(())
    }

    fn show_progress(&self) {
        let goals = &self.backlog.ledger.goals;
        let is_over = |summary: &&Summary| !summary.status.is_active() && summary.status != Status::Ready;
        let still_landing = self.running.keys().filter_map(|id| goals.get(id)).filter(is_over).count();
        let done = goals.values().filter(is_over).count() - still_landing;
        self.context.progress().phase(&format!("Driving {}", self.config.run));
        self.context.progress().advance(done as u64, goals.len() as u64);
    }

    /// With a `failure`, all that the thread does is to quarantine the goal for that.
    fn spawn(&mut self, goal_id: GoalId, failure: Option<AgentFailure>, events: Sender<DriveEvent>) {
        self.running.insert(goal_id.clone(), RunningGoal::default());
        self.visited.insert(goal_id.clone());
        self.paused.remove(&goal_id);
        let config = self.config.clone();
        let dir = self.context.dir.clone();
        let options = Options {
            // Each agent has the name that `drive` gives it, and never the caller's.
            defaults: Who::default(),
            progress: Arc::new(GoalProgress {
                goal: goal_id.clone(),
                of_drive: self.context.options.progress.clone(),
            }),
            ..config.options(self.context)
        };
        std::thread::spawn(move || {
            let run_goal = || {
                let context = &Context::open(dir, options)?;
                let who = config.who().on_goal(&config.run, &goal_id);
                let runner = GoalRunner {
                    context,
                    config: &config,
                    who,
                    goal_id: goal_id.clone(),
                    events: events.clone(),
                };
                if let Some(failure) = &failure {
                    runner.quarantine(failure)?;
                }
                runner.run()
            };
            // If the thread panicked and said nothing, the scheduler would wait for it for ever.
            let outcome = catch_unwind(AssertUnwindSafe(run_goal)).unwrap_or_else(|_| {
                let hint = "Report it, and repeat the command.";
                Err(Error::new(Code::Io, "work-package has a bug, shown above", hint).into())
            });
            let _ = events.send(DriveEvent::Ended(goal_id, outcome));
        });
    }
}

/// Which of the goals whose agent kept crashing are to blame for that.
#[derive(Clone, Copy, PartialEq)]
enum Suspects {
    /// Those whose agent has finished a task for another goal since.
    WhoseAgentWorks,
    All,
}

/// Whether the refusal may lift once another goal has moved on.
fn waits_for_another_goal(pause: &Pause) -> bool {
    matches!(pause, Pause::Refused(error) if error.code().mended_by() == MendedBy::AnotherGoal)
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
