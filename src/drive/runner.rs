//! Takes one goal as far as it can go. The model decides each action, and the verbs perform it.

use std::{fs, path::PathBuf, sync::mpsc::Sender};

use super::{DriveConfig, DriveEvent, Happening, Milestone, agents, setbacks};
use crate::{
    Code, Error, Result,
    error::{IoContext, MendedBy},
    formats::{
        commands::{self, command_for},
        encoding, hints, report, secret,
    },
    model::{
        event::{AgentRole, Event, Halt},
        gates::Step,
        goal::{Goal, Status},
        ids::GoalId,
        next_action::{Action, NextAction},
        text::shortened,
    },
    ops::{
        Context, Operation, Who,
        clean::{Clean, Cleaned},
        land::Land,
        rebase::Rebase,
        record::{Details, Record},
        review::Review,
        scope::AmendScope,
        start::Start,
        transfer::Transfer,
        verify::Verify,
    },
    os::disk::SyncBatch,
    store::Package,
    verification::suite,
    workflow::{agents::Agent, failure, next, transaction},
};

/// What is recorded in place of test results for a goal that has no verification commands.
const UNTESTED: &str = "not tested: the goal has no verification commands, and drive ran none";

/// How often one thread grants a request for scope. A request costs no attempt, so there has to be some limit.
const MOST_GRANTS: usize = 10;

/// Why a goal's thread ends before the goal is done.
pub enum Pause {
    /// A step was refused, and the goal stays where it is.
    Refused(Error),
    /// Something of the user's, such as a lock or an unsaved edit, is in the way of the landing.
    LandingPutOff(Error),
    /// The agent has crashed on every try, and has finished no other task meanwhile. It had finished
    /// `successes` before. `crashes.rs` explains what follows.
    Suspected { failure: AgentFailure, agent: Box<Agent>, successes: u64 },
    /// The goal needs an agent, and `drive` starts no more.
    NoMoreAgents,
}

impl From<Error> for Pause {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// An agent that could not do its task at all.
#[derive(Clone)]
pub struct AgentFailure {
    pub role: AgentRole,
    pub reason: String,
}

/// The thread that has one goal.
pub struct GoalRunner<'a> {
    pub context: &'a Context,
    pub config: &'a DriveConfig,
    /// The goal, with the scheduler as the actor.
    pub who: Who,
    pub goal_id: GoalId,
    pub events: Sender<DriveEvent>,
}

impl GoalRunner<'_> {
    /// Performs the goal's next action, again and again, until the goal is done or needs a person. After
    /// an error the goal stays where it is.
    pub fn run(&self) -> Result<(), Pause> {
        // The error of the last action, if that was a landing that failed.
        let mut failed_landing = None;
        let mut grants = 0;
        while !self.config.is_interrupted() {
            let package = self.who.package(self.context)?;
            let goal = &package.goal;
            if grants < MOST_GRANTS && self.grant_requested_scope(goal)? {
                grants += 1;
                continue;
            }
            if matches!(goal.status, Status::Blocked | Status::Failed | Status::Cancelled) {
                let reason = goal.halt.as_ref().map(|halt| halt.reason.clone()).unwrap_or_default();
                self.tell(Happening::Halted(goal.status, reason));
                return Ok(());
            }
            if goal.status == Status::Verified && !self.config.request.land {
                return Ok(());
            }

            let NextAction { action, refusals } = next::for_drive(self.context, goal)?;
            if touches_the_work(goal, &action) && self.take_over(goal)? == Takeover::Transferred {
                continue;
            }
            let landing_error = failed_landing.take();
            match action {
                Action::Start => self.start(goal)?,
                Action::Work => agents::run_worker(self, &package)?,
                Action::Freeze => self.freeze(&package)?,
                Action::Verify
                | Action::Verdict { untested: true }
                | Action::RecordVerified { untested: true } => self.verify(goal)?,
                Action::Verdict { untested: false } => agents::run_reviewer(self, &package)?,
                Action::RecordVerified { untested: false } => self.record_verified(goal)?,
                Action::ReturnToWorker(setback) => {
                    self.return_to_worker(&setbacks::describe(goal, setback, &refusals))?
                }
                Action::GiveUp => self.give_up(goal)?,
                Action::Rebase => self.rebase(goal, landing_error)?,
                Action::Land => match landing_error {
                    // A conflict or a failed test would have changed the next action. Against any other
                    // cause, such as the user's own edits, only waiting can help.
                    Some(error) if error.code().mended_by() == MendedBy::AnotherGoal => {
                        return Err(error.into());
                    }
                    Some(error) => return Err(Pause::LandingPutOff(error)),
                    None => failed_landing = self.land().err(),
                },
                Action::Clean | Action::Nothing => return Ok(self.finish(goal)?),
                // The first refusal becomes the error that the summary shows for this goal.
                Action::Wait | Action::AskPerson(_) => return Ok(hints::require_none(goal, &refusals)?),
            }
        }
        Ok(())
    }

    pub fn tell(&self, what: Happening) {
        // If the scheduler has stopped listening, the process is about to end.
        let _ = self.events.send(DriveEvent::Reached(Milestone { goal_id: self.goal_id.clone(), what }));
    }

    /// The file that holds the worker's name under which `drive` started the goal. If the plan chose that
    /// name, the journal alone does not tell our worker from a person who has started the goal by hand.
    fn worker_name_file(&self) -> PathBuf {
        self.context.store().local().of_goal("driven", &self.config.run, &self.goal_id)
    }

    /// Refuses a goal that someone else is working on, and takes one that has no worker.
    fn take_over(&self, goal: &Goal) -> Result<Takeover> {
        let ours = DriveConfig::default_worker();
        let Some(worker) = &goal.worker else {
            // A verified goal cannot be transferred. It is taken once it has been reopened.
            if goal.status == Status::Verified {
                return Ok(Takeover::NotNeeded);
            }
            Transfer { to: ours, who: self.who.clone() }.run(self.context)?;
            return Ok(Takeover::Transferred);
        };
        let file = self.worker_name_file();
        if worker.is(&ours) || fs::read_to_string(&file).if_exists(&file)?.as_deref() == Some(worker.as_str())
        {
            return Ok(Takeover::NotNeeded);
        }
        let hint = format!("To hand it over, run `{}`.", command_for(goal, &format!("transfer --to {ours}")));
        Err(Error::new(Code::AlreadyClaimed, format!("{} is claimed by {worker}", goal.id), hint))
    }

    /// Adds the paths that the goal is paused for to its scope, if the policy grants them all. Returns whether it did.
    fn grant_requested_scope(&self, goal: &Goal) -> Result<bool> {
        let requested = goal.requested_scope();
        let (Some(halt), Some(workspace), false) = (&goal.halt, &goal.workspace, requested.is_empty()) else {
            return Ok(false);
        };
        let root = self.context.repo.home.join(&workspace.path);
        if !requested.iter().all(|entry| goal.spec.policy.grant.allows(entry, root.join(entry).is_dir())) {
            return Ok(false);
        }
        let reason = Some(format!("granted by the policy, since {}", halt.reason));
        AmendScope { add: requested.to_vec(), reason, who: self.who.clone(), remove: Vec::new() }
            .run(self.context)?;
        self.tell(Happening::Granted(requested.to_vec()));
        Ok(true)
    }

    fn start(&self, goal: &Goal) -> Result<()> {
        if goal.status != Status::Ready {
            // Only the worktree is missing.
            Start { worker: None, who: self.who.clone() }.run(self.context)?;
            return Ok(());
        }
        let worker = goal.worker.clone().unwrap_or_else(DriveConfig::default_worker);
        let mut batch = SyncBatch::default();
        batch.write(&self.worker_name_file(), worker.as_str().as_bytes(), 0o666)?;
        batch.sync()?;
        Start { worker: Some(worker), who: self.who.clone() }.run(self.context)?;
        self.tell(Happening::Started);
        Ok(())
    }

    fn freeze(&self, package: &Package) -> Result<()> {
        let invocation = package.goal.attempts.worker_runs.last().cloned();
        let confidence = match report::confidence(&encoding::decode_lossy(&package.report()?)) {
            Err(stated) if package.goal.spec.policy.min_confidence.is_some() => {
                let stated = shortened(&stated, 80);
                return self.return_to_worker(&format!(
                    "the report's confidence, \"{stated}\", is not a number from 0 to 10"
                ));
            }
            stated => stated.unwrap_or_default(),
        };
        let reviewed = match (Review { invocation, confidence, who: self.who.clone(), ..Review::default() })
            .run(self.context)
        {
            Ok(reviewed) => reviewed,
            Err(error) => return self.return_if_mendable(error),
        };
        self.tell(Happening::Frozen(reviewed.round));
        // Freezing the same round with the same receipt adds no event, so the next action would be the same.
        if self.who.package(self.context)?.entries.len() == package.entries.len() {
            return self.return_to_worker("nothing has changed since the last round");
        }
        Ok(())
    }

    fn verify(&self, goal: &Goal) -> Result<()> {
        self.tell(Happening::Verifying(goal.rounds.len()));
        match (Verify { who: self.who.clone(), ..Verify::default() }).run(self.context) {
            Err(error) if error.code() != Code::VerificationFailed => self.return_if_mendable(error),
            // A failure is in the journal too, so the next action deals with it.
            _ => Ok(()),
        }
    }

    fn record_verified(&self, goal: &Goal) -> Result<()> {
        let tested = !suite::commands_for_round(goal, &self.context.config()?.verify).is_empty();
        let verification = if tested { None } else { Some(UNTESTED.to_owned()) };
        let details = Details { verification, ..Details::default() };
        if let Err(error) =
            (Record { status: Status::Verified, details, who: self.who.clone() }).run(self.context)
        {
            return self.return_if_mendable(error);
        }
        self.tell(Happening::Verified { tested });
        Ok(())
    }

    /// Returns the work to the worker if `error` is one that a worker can mend, and otherwise passes the error on.
    fn return_if_mendable(&self, error: Error) -> Result<()> {
        match setbacks::describe_error(&error) {
            Some(reason) if !self.config.is_interrupted() => self.return_to_worker(&reason),
            _ => Err(error),
        }
    }

    fn return_to_worker(&self, reason: &str) -> Result<()> {
        let reason = transaction::on_goal(self.context, &self.who, |tx| {
            let reason = setbacks::fit_for_journal(self.context, tx.goal(), reason)?;
            let is_with_worker = tx.goal().status == Status::InProgress;
            tx.require(if is_with_worker { Step::Note } else { Step::RecordInProgress })?;
            tx.record(Event::Returned { reason: reason.clone() })?;
            tx.commit()?;
            Ok(reason)
        })?;
        self.tell(Happening::Returned(reason.lines().next().unwrap_or_default().to_owned()));
        Ok(())
    }

    /// Records the goal as failed because of its work, after the worker has used up its attempts.
    fn give_up(&self, goal: &Goal) -> Result<()> {
        let project_state = Some(failure::project_state(self.context, goal)?);
        let halt = Halt { reason: setbacks::why_given_up(goal), project_state, ..Halt::default() };
        self.fail(halt, commands::REQUEUE_WITH_NEW_BRIEF)
    }

    /// Records the goal as failed because of its agent. It can be requeued as it is.
    pub fn quarantine(&self, failure: &AgentFailure) -> Result<()> {
        let in_review = failure.role == AgentRole::Reviewer;
        let halt =
            Halt { reason: failure.reason.clone(), in_review, worker_crashed: !in_review, ..Halt::default() };
        self.fail(halt, commands::REQUEUE)
    }

    fn fail(&self, halt: Halt, requeue: &str) -> Result<()> {
        transaction::on_goal(self.context, &self.who, |tx| {
            let next = Some(command_for(tx.goal(), requeue));
            tx.require(Step::RecordBlockedOrFailed)?;
            tx.record(Event::Failed {
                halt: Halt { reason: secret::redact(&halt.reason), next, ..halt.clone() },
            })?;
            tx.commit()
        })
    }

    /// `failed_landing` is the error that made the rebase necessary, if that was just now.
    fn rebase(&self, goal: &Goal, failed_landing: Option<Error>) -> Result<()> {
        let rebased = match (Rebase { base: None, who: self.who.clone() }).run(self.context) {
            // The work that failed may be in no state to be rebased. Its worker has to see to that first.
            Err(error) if goal.attempts.starts_over => return self.return_if_mendable(error),
            rebased => rebased?,
        };
        // If the goal was on the target's tip already, nothing has changed, and we would come here for ever.
        if rebased.status == Status::Verified {
            return match failed_landing {
                Some(error) => Err(error),
                None => self.land(),
            };
        }
        if goal.unfinished_rebase().is_none() {
            self.tell(Happening::Rebased);
        }
        Ok(())
    }

    fn land(&self) -> Result<()> {
        self.tell(Happening::Landing);
        let onto = self.config.request.onto.clone();
        let landed = Land { onto, who: self.who.clone(), ..Land::default() }.run(self.context)?;
        if let (Some(commit), Some(target)) = (landed.commit, landed.target) {
            self.tell(Happening::Landed(commit, target));
        }
        Ok(())
    }

    /// The work is on the target. The worktree becomes a spare for a later goal, unless it cannot be released.
    fn finish(&self, goal: &Goal) -> Result<()> {
        if goal.landed.is_none() {
            // The work was merged by hand, or a landing was killed before it wrote the journal. `land` records it.
            self.land()?;
        }
        let progress = self.context.progress();
        match (Clean { who: self.who.clone(), ..Clean::default() }).run(self.context) {
            // Whatever `setup` has started may still be running, so this needs a person.
            Err(error) if error.code() == Code::TeardownFailed => return Err(error),
            Err(error) => progress.warn(&format!("its worktree is kept: {error}")),
            Ok(Cleaned { rescued_path: Some(dir), .. }) => {
                progress.warn(&format!("its ignored files did not land, and are kept in {}", dir.display()));
            }
            Ok(_) => {}
        }
        Ok(())
    }
}

#[derive(PartialEq)]
enum Takeover {
    NotNeeded,
    /// The goal has just been transferred to our worker, so it has to be read again.
    Transferred,
}

/// Whether the action touches work that belongs to the goal's worker. Anyone's verified work may be landed.
fn touches_the_work(goal: &Goal, action: &Action) -> bool {
    let reopens = matches!(action, Action::Start | Action::Rebase | Action::ReturnToWorker(_));
    goal.status.is_active() || (goal.status == Status::Verified && reopens)
}
