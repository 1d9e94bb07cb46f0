//! `drive`: runs a plan to its end.
//!
//! The scheduler (`schedule.rs`) gives each goal a thread. In that thread, the runner (`runner.rs`) asks the model for the goal's
//! next action and performs it with the same verbs that the command line has.

mod agents;
mod backlog;
mod runner;
mod schedule;
mod setbacks;
mod summary;

use std::{
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::AtomicUsize,
        mpsc::{self, RecvTimeoutError},
    },
};

use self::{backlog::Backlog, schedule::Scheduler};
use crate::{
    Error, Result,
    model::{
        goal::{DRIVE, Goal, Status},
        ids::{Actor, Branch, GoalId, ObjectId, RunId},
        policy::Span,
    },
    ops::{
        ConfinementMode, Context, Operation, Options, Who,
        exec::{ConfinementFlags, Signals, supervise::POLL_INTERVAL, try_exclusive},
    },
    workflow::{target, whole_run},
};

pub use self::summary::{Driven, DrivenGoal};

/// How many of our objects a finished `drive` may leave loose.
const LOOSE_OBJECTS_LEFT: usize = 20;

/// Run a plan to its end, with one command as the worker and another as the reviewer
#[derive(Debug, Clone, clap::Args)]
pub struct Drive {
    /// The shell command that does a goal, in its worktree and with the handoff on stdin
    #[arg(long, value_name = "CMD")]
    pub worker: String,
    /// The shell command that judges a round. Needed unless maxRounds is 0
    #[arg(long, value_name = "CMD")]
    pub reviewer: Option<String>,
    /// The most goals at work at once; maxParallel still holds
    #[arg(long, short, value_name = "N", default_value = "4")]
    pub jobs: NonZeroUsize,
    /// How long one run of the worker or the reviewer may take
    #[arg(long, value_name = "TIME", default_value = "1h")]
    pub timeout: Span,
    /// Land each goal once it is verified, and release its worktree
    #[arg(long)]
    pub land: bool,
    /// The branch that the whole run starts from and lands on from now on [default: each goal's target]
    #[arg(long, value_name = "BRANCH")]
    pub onto: Option<Branch>,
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
    /// It is on its target.
    Landed(ObjectId, Branch),
    /// It is blocked, quarantined or cancelled, for this reason.
    Halted(Status, String),
    /// It is left where it is, because of something that no worker can mend.
    Stopped(Error),
}

/// What a goal's thread tells the scheduler.
enum DriveEvent {
    Reached(Milestone),
    Ended(GoalId, Result<()>),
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
    running_agents: AtomicUsize,
}

impl DriveConfig {
    /// The name of the worker where the plan gives none.
    fn default_worker() -> Actor {
        "drive-worker".parse().expect("that is a valid name")
    }

    fn who(&self) -> Who {
        Who { run: Some(self.run.clone()), goal: None, actor: Some(self.scheduler.clone()) }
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
        self.require_agents(&backlog)?;

        let lock_file = context.store().local().lock_file(&format!("drive.{id}"));
        let _lock = try_exclusive(&lock_file, format!("another `drive` has run {id}"))?;
        let config = Arc::new(DriveConfig {
            sandbox: self.confine.sandbox(context)?,
            scheduler: actor.unwrap_or_else(|| DRIVE.parse().expect("that is a valid name")),
            only,
            running_agents: AtomicUsize::default(),
            run: id,
            request: self,
        });
        if let Some(onto) = &config.request.onto {
            target::set(context, &config.who().author(context)?, &config.run, onto)?;
        }

        let stopped = Scheduler::new(context, config.clone(), backlog).run(observe)?;
        let whole_run_error = verify_whole_run(context, &config).err();
        if !config.is_interrupted() {
            context.repo.pack_own_objects(LOOSE_OBJECTS_LEFT);
        }
        Driven::of(context, &config, &stopped, whole_run_error)
    }

    /// Refuses now what would otherwise fail only after the first worker has finished.
    fn require_agents(&self, backlog: &Backlog) -> Result<()> {
        if self.reviewer.iter().chain([&self.worker]).any(|command| command.trim().is_empty()) {
            return Err(Error::usage(
                "an agent's command is empty",
                "Give --worker and --reviewer a shell command.",
            ));
        }
        let needs_reviewer = |goal: &&Goal| !goal.status.is_finished() && goal.spec.policy.requires_verdict();
        match backlog.goals().find(needs_reviewer) {
            Some(goal) if self.reviewer.is_none() => Err(agents::no_reviewer(goal)),
            _ => Ok(()),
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
    let options = Options { sandbox: config.sandbox.clone(), ..context.options.clone() };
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
