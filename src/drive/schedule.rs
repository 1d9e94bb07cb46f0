//! Gives each goal a thread as soon as it can go on and a seat is free.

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

use super::{DriveConfig, DriveEvent, Happening, Milestone, runner::GoalRunner};
use crate::{
    Code, Error, Progress, Result,
    model::{goal::Status, ids::GoalId, text::some_of},
    ops::{
        Context, Operation, Options, Who,
        exec::supervise::{GRACE, POLL_INTERVAL},
        next::Next,
    },
    store::FileCheck,
};

/// The goals of one `drive`.
pub struct Schedule<'a> {
    context: &'a Context,
    course: Arc<DriveConfig>,
    /// The goals that have a thread, and for each whether another has ended well since it got that.
    running: HashMap<GoalId, bool>,
    /// The goals that have had their thread, and get no other unless they wait for another goal.
    visited: HashSet<GoalId>,
    /// Why a goal was left where it is.
    stopped: HashMap<GoalId, Error>,
}

impl<'a> Schedule<'a> {
    pub fn new(context: &'a Context, course: Arc<DriveConfig>) -> Self {
        Self { context, course, running: HashMap::new(), visited: HashSet::new(), stopped: HashMap::new() }
    }

    /// Runs until no goal can go on, and gives the reasons of those that were left where they are.
    pub fn run(mut self, observe: &dyn Fn(&Milestone)) -> Result<HashMap<GoalId, Error>> {
        let (sender, news) = mpsc::channel();
        let (mut interrupted_at, mut failure) = (None, None);
        self.fill_seats(&sender)?;
        while !self.running.is_empty() {
            match news.recv_timeout(POLL_INTERVAL) {
                Ok(DriveEvent::Reached(milestone)) => observe(&milestone),
                Ok(DriveEvent::Ended(goal_id, outcome)) => {
                    if let Some(error) = self.note_end(&goal_id, outcome) {
                        observe(&Milestone { goal_id, what: Happening::Stopped(error) });
                    }
                    // The agents that are at work are let finish, whatever has become of the run.
                    failure = self.fill_seats(&sender).err();
                }
                Err(_) => {}
            }
            // Agents are killed after their grace. What is still running then is a verification or
            // a checkout, which ends with this process and is safe to cut off.
            let grace = if self.course.agents.load(Ordering::Relaxed) > 0 { GRACE } else { Duration::ZERO };
            if self.course.is_interrupted()
                && interrupted_at.get_or_insert_with(Instant::now).elapsed() > grace + Duration::from_secs(1)
            {
                break;
            }
        }
        failure.filter(|_| !self.course.is_interrupted()).map_or(Ok(self.stopped), Err)
    }

    /// Frees a goal's seat, and gives its error if that is worth telling now.
    fn note_end(&mut self, goal: &GoalId, outcome: Result<()>) -> Option<Error> {
        let overtaken = self.running.remove(goal) == Some(true);
        match outcome {
            Ok(()) => {
                self.running.values_mut().for_each(|overtaken| *overtaken = true);
                let waiting = self.stopped.extract_if(|_, error| waits_for_another(error));
                for (goal, _) in waiting {
                    self.visited.remove(&goal);
                }
                None
            }
            Err(_) if self.course.is_interrupted() => None,
            Err(error) if overtaken && waits_for_another(&error) => {
                self.visited.remove(goal);
                None
            }
            Err(error) => {
                self.stopped.insert(goal.clone(), error.clone());
                Some(error).filter(|error| !waits_for_another(error))
            }
        }
    }

    fn fill_seats(&mut self, news: &Sender<DriveEvent>) -> Result<()> {
        let (context, request) = (self.context, &self.course.clone().request);
        if self.course.is_interrupted() {
            return Ok(());
        }
        let run = context.store().open(&self.course.run)?;
        let goals = run.ledger()?.goals;
        let is_under_way =
            |status: Status| status.is_active() || (request.land && status == Status::Verified);
        let under_way = goals.iter().filter(|(_, goal)| is_under_way(goal.status)).map(|(id, _)| id.clone());
        let ready = Next { who: self.course.who() }.run(context)?.ready;
        for id in under_way.chain(ready) {
            if self.running.len() >= request.jobs.get() {
                break;
            }
            if self.visited.contains(&id) || self.course.only.as_ref().is_some_and(|only| *only != id) {
                continue;
            }
            // A package that cannot be read is refused in its own thread.
            if let Ok(package) = run.package(&id, FileCheck::Seal) {
                let goal = &package.goal;
                // A dependency that still has its thread is landing, and may yet be rebased.
                let too_early =
                    goal.prerequisites().into_iter().any(|below| self.running.contains_key(below));
                if too_early || (goal.landed.is_some() && goal.workspace.is_none()) {
                    continue;
                }
            }
            self.launch(id, news.clone());
        }
        let mut names: Vec<_> = self.running.keys().collect();
        names.sort();
        let is_over = |status: Status| !status.is_active() && status != Status::Ready;
        let over = goals.iter().filter(|(id, goal)| is_over(goal.status) && !self.running.contains_key(id));
        context.progress().phase(&format!("Driving {}", some_of(&names)));
        context.progress().advance(over.count() as u64, goals.len() as u64);
        Ok(())
    }

    fn launch(&mut self, goal_id: GoalId, news: Sender<DriveEvent>) {
        self.running.insert(goal_id.clone(), false);
        self.visited.insert(goal_id.clone());
        let (course, dir, options) = (self.course.clone(), self.context.dir.clone(), &self.context.options);
        let options = Options {
            // Each agent has the name that `drive` gives it, and never the caller's.
            defaults: Who::default(),
            progress: Arc::new(Warnings { goal: goal_id.clone(), to: options.progress.clone() }),
            sandbox: course.sandbox.clone(),
            ..options.clone()
        };
        std::thread::spawn(move || {
            let who = Who { goal: Some(goal_id.clone()), ..course.who() };
            let fly = || {
                let context = &Context::open(dir, options)?;
                GoalRunner { context, course: &course, who, goal_id: goal_id.clone(), news: news.clone() }
                    .fly()
            };
            // A thread that said nothing would be waited for without end.
            let outcome = catch_unwind(AssertUnwindSafe(fly)).unwrap_or_else(|_| {
                Err(Error::new(
                    Code::Io,
                    "work-package has a bug, shown above",
                    "Report it, and repeat the command.",
                ))
            });
            let _ = news.send(DriveEvent::Ended(goal_id, outcome));
        });
    }
}

/// Whether the refusal may lift once another goal has moved on.
fn waits_for_another(error: &Error) -> bool {
    use Code::*;
    matches!(error.code(), DependencyUnmet | DependencyUnlanded | ScopeOverlap | CheckoutBusy | MaxParallel)
}

/// Passes on a goal's warnings under its name. Its phases would fight those of the others for one bar.
struct Warnings {
    goal: GoalId,
    to: Arc<dyn Progress>,
}

impl Progress for Warnings {
    fn warn(&self, message: &str) {
        self.to.warn(&format!("{}: {message}", self.goal));
    }
}
