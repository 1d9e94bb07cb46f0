//! `drive`: runs a plan to its end.
//!
//! The scheduler (`schedule.rs`) gives each goal a thread. In that thread, the runner (`runner.rs`) asks the model for the goal's
//! next action and performs it with the same verbs that the command line has. Before each agent, it asks the
//! dispatcher (`dispatcher.rs`), which knows of outages and limits.

mod agents;
mod backlog;
mod crashes;
mod dispatcher;
mod drain;
mod milestone;
mod notify;
mod outage;
mod roster;
mod runner;
mod schedule;
mod setbacks;
mod summary;

use std::{
    num::NonZeroUsize,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
};

use self::{
    backlog::Backlog,
    dispatcher::Dispatcher,
    notify::{Notice, Notifier},
    roster::Roster,
    runner::Pause,
    schedule::Scheduler,
};
use crate::{
    Result,
    model::{
        goal::{DRIVE, Status},
        ids::{Actor, Branch, GoalId, RunId},
        policy::Span,
        usage::Dollars,
    },
    ops::{
        ConfinementMode, Context, Operation, Options, Who,
        exec::{ConfinementFlags, DEFAULT_STALL, Signals, supervise::POLL_INTERVAL, try_exclusive},
    },
    os::disk,
    workflow::{agents::Agent, project, target, whole_run},
};

pub use self::{
    dispatcher::StopReason,
    drain::{Drain, Draining},
    milestone::{Happening, Milestone},
    roster::AgentFlags,
    summary::{Driven, DrivenGoal, Participant},
};

/// How many of our objects a finished `drive` may leave loose.
const LOOSE_OBJECTS_LEFT: usize = 20;

/// Run a plan to its end, with agents as its workers and reviewers
#[derive(Debug, Clone, clap::Args)]
pub struct Drive {
    /// The most goals at work at once; maxParallel still holds
    #[arg(long, short, value_name = "N", default_value = "4")]
    pub jobs: NonZeroUsize,
    /// Land each goal once it is verified, and release its worktree
    #[arg(long)]
    pub land: bool,
    /// The branch that the whole run starts from and lands on from now on [default: each goal's target]
    #[arg(long, value_name = "BRANCH")]
    pub onto: Option<Branch>,
    /// Who works and who reviews.
    #[command(flatten)]
    pub agents: AgentFlags,
    /// How long to wait for agents, and when to start no more.
    #[command(flatten)]
    pub limits: Limits,
    /// How agents, `setup` and verification commands are confined.
    #[command(flatten)]
    pub confine: ConfinementFlags,
    /// The run, the scheduler's name, and the goal if only one is to be driven.
    #[command(flatten)]
    pub who: Who,
    /// The signals that end it early.
    #[arg(skip)]
    pub signals: Signals,
}

/// How long `drive` waits for agents, and when it starts no more.
#[derive(Debug, Clone, Copy, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// How long one run of an agent may take
    #[arg(long, value_name = "TIME", default_value = "1h")]
    pub timeout: Span,
    /// End a built-in host that has been silent for this long, and try it again
    #[arg(long, value_name = "TIME", default_value_t = DEFAULT_STALL)]
    pub stall: Span,
    /// The first wait after an outage or a crash. Each further wait doubles, up to five minutes
    #[arg(long, value_name = "TIME", default_value = "5s")]
    pub backoff: Span,
    /// Give up on an outage that has lasted this long
    #[arg(long, value_name = "TIME", default_value = "1h")]
    pub max_wait: Span,
    /// Start no more agents once the run has cost this many US dollars, as far as its hosts report a cost
    #[arg(long, value_name = "USD")]
    pub max_cost: Option<Dollars>,
    /// Start no more agents once the run has used this many tokens
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<u64>,
    /// Start no more agents after this long
    #[arg(long, value_name = "TIME")]
    pub max_time: Option<Span>,
}

/// What a goal's thread tells the scheduler.
enum DriveEvent {
    Reached(Milestone),
    /// The goal has begun to wait for this agent, which is down. With `None`, it has stopped waiting for that.
    Awaits(GoalId, Option<Box<Agent>>),
    Ended(GoalId, Result<(), Pause>),
}

/// What all the threads of one `drive` share.
struct DriveConfig {
    request: Drive,
    run: RunId,
    /// The one goal to drive, if not all.
    only: Option<GoalId>,
    /// The actor of everything that the agents do not do themselves.
    scheduler: Actor,
    sandbox: ConfinementMode,
    roster: Roster,
    dispatcher: Dispatcher,
}

impl DriveConfig {
    /// The name of the worker where the plan gives none.
    fn default_worker() -> Actor {
        "drive-worker".parse().expect("that is a valid name")
    }

    fn who(&self) -> Who {
        Who { run: Some(self.run.clone()), goal: None, actor: Some(self.scheduler.clone()) }
    }

    /// The options of the verbs that `drive` performs.
    fn options(&self, context: &Context) -> Options {
        Options { sandbox: self.sandbox.clone(), retry_failed_tests: true, ..context.options.clone() }
    }

    fn is_interrupted(&self) -> bool {
        self.request.signals.first().is_some()
    }
}

impl Drive {
    /// Runs the plan, and calls `observe` with each milestone as it is reached.
    pub fn run_observed(self, context: &Context, observe: &dyn Fn(&Milestone)) -> Result<Driven> {
        let actor = self.who.author(context)?.actor;
        let id = self.who.run_id(context)?;
        let run = context.store().open(&id)?;
        let only = self.who.named_goal(context, &id);
        if let Some(goal) = &only {
            run.require(goal)?;
        }
        let backlog = Backlog::read(&run, self.land)?;
        let sandbox = self.confine.sandbox(context)?;
        let roster = Roster::new(self.agents.clone(), sandbox.sandbox().is_some())?;
        self.check_before_starting(context, &roster, &backlog, only.as_ref())?;

        let _lock = try_exclusive(&drain::lock_file(context, &id), format!("another `drive` has run {id}"))?;
        let drain_request = drain::request_file(context, &id);
        disk::remove_file(&drain_request)?;
        let notifier = Notifier::start(context)?;
        let config = Arc::new(DriveConfig {
            sandbox,
            roster,
            dispatcher: Dispatcher::new(self.limits, self.jobs, backlog.usage_at_start, drain_request),
            scheduler: actor.unwrap_or_else(|| DRIVE.parse().expect("that is a valid name")),
            only,
            run: id,
            request: self,
        });
        if let Some(onto) = &config.request.onto {
            target::set(context, &config.who().author(context)?, &config.run, onto)?;
        }

        let Some(notifier) = notifier else { return run_to_end(context, &config, backlog, observe) };
        let driven = run_to_end(context, &config, backlog, &|milestone| {
            observe(milestone);
            notify_if_person_is_needed(context, &config.run, &notifier, milestone);
        });
        notifier.send(&match &driven {
            Ok(summary) => Notice::RunEnded { summary, error: summary.refusal() },
            Err(error) => Notice::DriveFailed { run_id: &config.run, complete: false, error },
        });
        notifier.finish();
        driven
    }

    /// Refuses, or warns of, what would otherwise show only after the user has gone.
    fn check_before_starting(
        &self,
        context: &Context,
        roster: &Roster,
        backlog: &Backlog,
        only: Option<&GoalId>,
    ) -> Result<()> {
        let goals = backlog.goals().filter(|goal| only.is_none_or(|only| *only == goal.id));
        for agent in roster.agents_for(context, goals)? {
            let warn = |figure: &str| {
                context
                    .progress()
                    .warn(&format!("{agent} reports no {figure}, so --max-{figure} does not count its runs"));
            };
            if self.limits.max_cost.is_some() && !agent.reports_cost() {
                warn("cost");
            }
            if self.limits.max_tokens.is_some() && agent.host().is_none() {
                warn("tokens");
            }
        }
        project::review_checklist(context)?;
        if self.land { project::require_trusted(context, &context.config()?.teardown) } else { Ok(()) }
    }
}

fn run_to_end(
    context: &Context,
    config: &Arc<DriveConfig>,
    backlog: Backlog,
    observe: &dyn Fn(&Milestone),
) -> Result<Driven> {
    let paused = Scheduler::new(context, config.clone(), backlog, observe).run()?;
    let whole_run_error = verify_whole_run(context, config).err();
    if !config.is_interrupted() {
        context.repo.pack_own_objects(LOOSE_OBJECTS_LEFT);
    }
    Driven::of(context, config, &paused, whole_run_error)
}

fn notify_if_person_is_needed(context: &Context, run_id: &RunId, notifier: &Notifier, milestone: &Milestone) {
    let error = match &milestone.what {
        Happening::Halted(Status::Blocked | Status::Failed, _) => None,
        Happening::Stopped(error) => Some(error),
        _ => return,
    };
    match DrivenGoal::read(context, run_id, &milestone.goal_id, error) {
        Ok(goal) => notifier.send(&Notice::NeedsPerson { run_id, goal: &goal }),
        Err(error) => {
            context.progress().warn(&format!("nobody is notified about {}: {error}", milestone.goal_id))
        }
    }
}

/// Verifies the run if its last goal is done. That happens on a thread of its own, so that a signal need not wait for it.
fn verify_whole_run(context: &Context, config: &DriveConfig) -> Result<()> {
    if config.is_interrupted() {
        return Ok(());
    }
    let dir = context.dir.clone();
    let run = config.run.clone();
    let author = config.who().author(context)?;
    let options = config.options(context);
    let verify = move || whole_run::verify_if_finished(&Context::open(dir, options)?, &author, &run);
    let (sender, outcome) = mpsc::channel();
    std::thread::spawn(move || sender.send(verify()));
    while !config.is_interrupted() {
        match outcome.recv_timeout(POLL_INTERVAL) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Ok(())
}

impl Operation for Drive {
    type Outcome = Driven;

    fn run(self, context: &Context) -> Result<Driven> {
        let driven = self.run_observed(context, &|_| {})?;
        match driven.refusal() {
            Some(error) => Err(error),
            None => Ok(driven),
        }
    }
}
