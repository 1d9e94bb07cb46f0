//! `drive`: runs a plan to its end. It decides nothing that the other operations do not allow.

mod agents;
mod runner;
mod schedule;
mod summary;
mod turn;

use std::{
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::AtomicUsize,
        mpsc::{self, RecvTimeoutError},
    },
};

use self::schedule::Schedule;
use crate::{
    Error, Result,
    model::{
        goal::Status,
        ids::{Actor, Branch, GoalId, ObjectId, RunId},
        policy::Span,
    },
    ops::{
        Confining, Context, Operation, Options, Who,
        exec::{Confine, Signals, supervise::POLL_INTERVAL, try_exclusive},
        target, whole_run,
    },
    store::FileCheck,
};

pub use self::summary::{Driven, DrivenGoal};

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
    pub confine: Confine,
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

/// What all the threads of a `drive` go by.
struct DriveConfig {
    request: Drive,
    run: RunId,
    only: Option<GoalId>,
    scheduler: Actor,
    sandbox: Confining,
    /// How many workers and reviewers are at work.
    agents: AtomicUsize,
}

impl DriveConfig {
    /// The name of the worker where the plan gives none.
    fn default_worker() -> Actor {
        "drive-worker".parse().expect("that is a name")
    }

    fn who(&self) -> Who {
        Who { run: Some(self.run.clone()), goal: None, actor: Some(self.scheduler.clone()) }
    }

    fn is_interrupted(&self) -> bool {
        self.request.signals.after(0).is_some()
    }
}

impl Drive {
    /// Runs the plan, and shows `observe` each milestone as it is reached.
    pub fn run_observed(self, context: &Context, observe: &dyn Fn(&Milestone)) -> Result<Driven> {
        let (actor, id) = (context.author(&self.who)?.actor, context.run_id(&self.who)?);
        let run = context.store().open(&id)?;
        let only = context.optional_goal(&self.who, &id);
        only.iter().try_for_each(|goal| run.require(goal))?;
        if self.reviewer.iter().chain([&self.worker]).any(|line| line.trim().is_empty()) {
            return Err(Error::usage(
                "an agent's command is empty",
                "Give --worker and --reviewer a shell command.",
            ));
        }
        let packages = run.goals().filter_map(|goal| run.package(&goal, FileCheck::Seal).ok());
        let mut unfinished = packages.map(|package| package.goal).filter(|goal| !goal.status.is_finished());
        if self.reviewer.is_none()
            && let Some(goal) = unfinished.find(|goal| goal.spec.policy.wants_verdict())
        {
            return Err(agents::no_reviewer(&goal));
        }
        let lock_file = context.repo.local_dir().join(format!("locks/drive.{id}"));
        let _lock = try_exclusive(&lock_file, format!("another `drive` has run {id}"))?;
        let course = Arc::new(DriveConfig {
            sandbox: self.confine.sandbox(context)?,
            scheduler: actor.unwrap_or_else(|| turn::SOURCE.parse().expect("that is a name")),
            only,
            agents: AtomicUsize::default(),
            run: id,
            request: self,
        });
        if let Some(onto) = &course.request.onto {
            target::set(context, &context.author(&course.who())?, &course.run, onto)?;
        }
        let stopped = Schedule::new(context, course.clone()).run(observe)?;
        let whole_run = verify_whole_run(context, &course).err();
        Driven::of(context, &course, &stopped, whole_run)
    }
}

/// Verifies the run if its last goal is done. That has a thread of its own, so that a signal need not wait for it.
fn verify_whole_run(context: &Context, course: &DriveConfig) -> Result<()> {
    let (dir, run, author) = (context.dir.clone(), course.run.clone(), context.author(&course.who())?);
    let options = Options { sandbox: course.sandbox.clone(), ..context.options.clone() };
    let (done, outcome) = mpsc::channel();
    if !course.is_interrupted() {
        std::thread::spawn(move || {
            done.send(
                Context::open(dir, options)
                    .and_then(|context| whole_run::verify_if_finished(&context, &author, &run)),
            )
        });
    }
    while !course.is_interrupted() {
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
        driven.refusal().map_or(Ok(driven), Err)
    }
}
