//! Runs a goal's worker and its reviewers, as `exec` would, and tries again after an outage or a crash.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use super::{
    DriveEvent, Happening,
    dispatcher::{Hold, Permit},
    outage::{self, AfterOutage},
    runner::{AgentFailure, GoalRunner, Pause},
};
use crate::{
    Code, Error, Result,
    formats::encoding,
    model::{
        agent::FaultKind,
        event::AgentRole,
        goal::{DRIVE, Goal},
        ids::Actor,
        limits,
        text::one_line,
    },
    ops::{
        exec::{self, Activity, Assignment, Executed, supervise::POLL_INTERVAL},
        handoff,
    },
    sandbox::read_untrusted,
    store::Package,
    workflow::{agents::Agent, who::Who},
};

/// How often an agent that crashes is run on one task.
const TRIES: u32 = 3;
/// How many reviewers a round gets if they give no verdict, and how many if their verdict is only unclear.
const REVIEWERS: usize = 2;
const REVIEWERS_IF_UNCLEAR: usize = 3;
const HEARTBEAT_WHILE_WAITING: Duration = Duration::from_secs(30);

/// Has the worker do its task, unless the goal fails or has to pause.
pub fn run_worker(runner: &GoalRunner, package: &Package) -> Result<(), Pause> {
    let goal = &package.goal;
    let task = Task::new(runner, goal, AgentRole::Worker, goal.worker.clone())?;
    task.run_until_finished(&Happening::Working(goal.rounds.len() + 1), "")?;
    Ok(())
}

/// Has a fresh reviewer judge the latest round. If no reviewer gives a verdict, the goal has failed.
pub fn run_reviewer(runner: &GoalRunner, package: &Package) -> Result<(), Pause> {
    let goal = &package.goal;
    let reviewer = reviewer_of(goal)?;
    let task = Task::new(runner, goal, AgentRole::Reviewer, Some(reviewer.clone()))?;
    let step = Happening::Reviewing(goal.rounds.len(), reviewer);
    let mut about_earlier_attempt = String::new();
    for attempts in 1.. {
        let Some(executed) = task.run_until_finished(&step, &about_earlier_attempt)? else { break };
        if executed.taken_in {
            let judged = runner.who.package(runner.context)?.goal;
            if judged.tree_has_failed() {
                runner.tell(Happening::Rejected(judged.rounds.len(), judged.open_findings().count()));
            }
            break;
        }

        let fault = task.describe_fault(&executed);
        let unclear = executed.refusal.as_ref().filter(|error| error.code() == Code::BadVerdict);
        if attempts >= if unclear.is_some() { REVIEWERS_IF_UNCLEAR } else { REVIEWERS } {
            return Ok(runner.quarantine(&task.failure(fault))?);
        }
        runner.context.progress().warn(&fault);
        about_earlier_attempt = match unclear {
            Some(error) => ask_to_restate(package, error)?,
            None => format!("\nAn earlier review of this round came to nothing: {fault}\n"),
        };
    }
    Ok(())
}

/// One agent's part in one round.
struct Task<'a> {
    runner: &'a GoalRunner<'a>,
    agent: Agent,
    role: AgentRole,
    /// The goal, with the agent as the actor.
    who: Who,
}

impl<'a> Task<'a> {
    fn new(runner: &'a GoalRunner<'a>, goal: &Goal, role: AgentRole, actor: Option<Actor>) -> Result<Self> {
        let agent = runner.config.roster.agent_for(runner.context, goal, role)?;
        Ok(Self { runner, agent, role, who: Who { actor, ..runner.who.clone() } })
    }

    /// Runs the agent until one run comes to its end. Returns `None` if there is no point in going on,
    /// because the goal has failed or has been taken out of work.
    fn run_until_finished(&self, step: &Happening, postscript: &str) -> Result<Option<Executed>, Pause> {
        let GoalRunner { config, context, .. } = *self.runner;
        let mut crashes = 0;
        let mut successes_at_first_crash = None;
        let mut wait = Duration::ZERO;
        loop {
            let permit = self.wait_for_permit(std::mem::take(&mut wait))?;
            self.runner.tell(step.clone());
            let executed = self.run_once(permit, postscript)?;
            if self.is_done(&executed) {
                return Ok(Some(executed));
            }
            // A worker that declares its goal blocked may well exit with a failure too.
            if config.is_interrupted() || !self.who.package(context)?.goal.status.is_active() {
                return Ok(None);
            }

            let fault = self.describe_fault(&executed);
            match executed.receipt.fault.as_ref().map(|fault| fault.kind) {
                // The dispatcher knows of it, and makes the next try wait or refuses it.
                Some(kind) if kind.lies_with_provider() => continue,
                Some(FaultKind::TimedOut) => return self.quarantine(fault),
                // The shell could not run the command. That is not the goal's fault either.
                None if matches!(executed.receipt.exit, 126 | 127) && self.agent.host().is_none() => {
                    let hint = "Mend the command. It runs in the goal's worktree, so name a script by its full path.";
                    return Err(Error::usage(fault, hint).into());
                }
                _ => crashes += 1,
            }

            let successes = config.dispatcher.successes(&self.agent, self.role);
            let works_elsewhere = *successes_at_first_crash.get_or_insert(successes) < successes;
            if crashes < TRIES {
                wait = outage::nth_wait(config.request.limits.backoff.0, crashes - 1);
                self.runner.tell(Happening::Retrying(wait, fault));
            } else if works_elsewhere {
                return self.quarantine(fault);
            } else {
                config.dispatcher.note_suspect(&self.agent, self.role, &self.runner.goal_id, &fault);
                let failure = self.failure(fault);
                return Err(Pause::Suspected { failure, agent: Box::new(self.agent.clone()), successes });
            }
        }
    }

    /// A reviewer's failing verdict counts even after a crash. A worker has to leave a report that can be read.
    fn is_done(&self, executed: &Executed) -> bool {
        match self.role {
            AgentRole::Worker => executed.receipt.has_finished() && executed.refusal.is_none(),
            AgentRole::Reviewer => executed.receipt.has_finished() || executed.taken_in,
        }
    }

    /// Waits for at least `delay`, and then until the dispatcher lets the agent start.
    fn wait_for_permit(&self, delay: Duration) -> Result<Permit<'_>, Pause> {
        let GoalRunner { config, context, goal_id, .. } = self.runner;
        let started = Instant::now();
        let mut last_heartbeat = started;
        let mut was_down = false;
        loop {
            if config.is_interrupted() || config.dispatcher.stop_reason().is_some() {
                return Err(Pause::NoMoreAgents);
            }
            if started.elapsed() >= delay {
                let permit = config.dispatcher.try_start(&self.agent, self.role);
                let is_down = matches!(permit, Err(Hold::AgentIsDown));
                if std::mem::replace(&mut was_down, is_down) != is_down {
                    let awaited = is_down.then(|| Box::new(self.agent.clone()));
                    let _ = self.runner.events.send(DriveEvent::Awaits(goal_id.clone(), awaited));
                }
                if let Ok(permit) = permit {
                    return Ok(permit);
                }
            }
            // Otherwise `status` would call the claim stale, and suggest giving the goal to someone else.
            if last_heartbeat.elapsed() >= HEARTBEAT_WHILE_WAITING {
                context.store().local().write_heartbeat(&config.run, goal_id, context.now())?;
                last_heartbeat = Instant::now();
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn run_once(&self, permit: Permit, postscript: &str) -> Result<Executed> {
        let GoalRunner { config, context, .. } = *self.runner;
        let permit = RefCell::new(permit);
        let observe = &|activity| match activity {
            Activity::ReachedModel => config.dispatcher.note_answer(&mut permit.borrow_mut()),
            Activity::Action(action) => self.runner.tell(Happening::Acting(action)),
            Activity::Retrying(fault) => {
                self.runner.tell(Happening::HostRetrying(format!("{} {fault}", self.agent)));
            }
        };
        let limits = &config.request.limits;
        let assignment = Assignment {
            agent: &self.agent,
            postscript,
            time_limit: Some(limits.timeout),
            stall_limit: limits.stall,
            retry_limit: limits.max_wait,
            observe,
        };

        let (sandbox, signals) = (config.sandbox.sandbox(), &config.request.signals);
        let new_id = &|| exec::new_invocation(DRIVE);
        let executed =
            exec::run_assignment(context, &self.who, self.role, new_id, assignment, sandbox, signals);

        let ended = executed.as_ref().ok();
        if let Some(AfterOutage::ProbeIn(wait)) = config.dispatcher.note_end(permit.into_inner(), ended)
            && let Some(fault) = ended.and_then(|executed| executed.receipt.fault.as_ref())
        {
            self.runner.tell(Happening::Retrying(wait, format!("{} {fault}", self.agent)));
        }
        executed
    }

    fn failure(&self, reason: String) -> AgentFailure {
        AgentFailure { role: self.role, reason }
    }

    fn quarantine(&self, reason: String) -> Result<Option<Executed>, Pause> {
        self.runner.quarantine(&self.failure(reason))?;
        Ok(None)
    }

    /// What went wrong with a run that came to nothing.
    fn describe_fault(&self, executed: &Executed) -> String {
        let what = match (executed.receipt.failure(), &executed.refusal) {
            (Some(failure), _) => failure,
            (_, Some(refusal)) => format!("wrote what cannot be taken in: {}", one_line(refusal.message())),
            _ => "gave no verdict".to_owned(),
        };
        let log =
            executed.log_path.as_ref().and_then(|log| log.strip_prefix(&self.runner.context.repo.home).ok());
        format!("the {} {what}; see {}", self.role, log.map_or("its log".into(), |log| log.to_string_lossy()))
    }
}

/// Shows the next reviewer the verdict that was refused, which is still in the outbox, and the reason.
fn ask_to_restate(package: &Package, error: &Error) -> Result<String> {
    let file = package.form_in_outbox(AgentRole::Reviewer);
    let verdict = read_untrusted(&file, limits::VERDICT)?.unwrap_or_default();
    Ok(format!(
        "\nAn earlier review of this round came to nothing: {error}\nGive the verdict again, clearly. {}\nIt read:\n{}\n",
        error.hint(),
        handoff::quoted(&encoding::decode_lossy(&verdict)),
    ))
}

/// The name of the latest round's reviewer. That is the plan's, with the round's number if each round needs a new reviewer.
fn reviewer_of(goal: &Goal) -> Result<Actor> {
    let round = goal.rounds.len();
    let name = match &goal.spec.reviewer {
        Some(named) if round == 1 || !goal.spec.policy.fresh_reviewer => return Ok(named.clone()),
        Some(named) => format!("{named}-{round}"),
        None => format!("drive-reviewer-{round}"),
    };
    name.parse().map_err(|message: String| Error::usage(message, "Give the reviewer a shorter name."))
}
