//! Takes one goal as far as it can go. The model decides each action, and the verbs perform it.

use std::{fs, path::PathBuf, sync::mpsc::Sender};

use super::{DriveConfig, DriveEvent, Happening, Milestone, agents, setbacks};
use crate::{
    Code, Error, Result,
    error::IoContext,
    formats::{
        commands::{self, command_for},
        hints, secret,
    },
    model::{
        event::{AgentRole, Event, Halt},
        gates::Step,
        goal::{Goal, Status},
        ids::GoalId,
        next_action::{Action, NextAction},
    },
    ops::{
        Context, Operation, Who,
        clean::{Clean, Cleaned},
        land::Land,
        rebase::Rebase,
        record::{Details, Record},
        review::Review,
        start::Start,
        transfer::Transfer,
        verify::Verify,
    },
    os::disk::SyncBatch,
    store::Package,
    verification::suite,
    workflow::{next, transaction},
};

/// What is recorded in place of test results for a goal that has no verification commands.
const UNTESTED: &str = "not tested: the goal has no verification commands, and drive ran none";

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
    pub fn run(&self) -> Result<()> {
        // The error of the last action, if that was a landing that failed.
        let mut failed_landing = None;
        while !self.config.is_interrupted() {
            let package = self.who.package(self.context)?;
            let goal = &package.goal;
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
                Action::GiveUp => self.fail(setbacks::why_given_up(goal), AgentRole::Worker)?,
                Action::Rebase => self.rebase(goal, landing_error)?,
                Action::Land => match landing_error {
                    // A conflict or a failed test would have changed the next action. Nothing that we can
                    // do helps against any other cause, such as the user's own edits.
                    Some(error) => return Err(error),
                    None => failed_landing = self.land().err(),
                },
                Action::Clean | Action::Nothing => return self.finish(goal),
                // The first refusal becomes the error that the summary shows for this goal.
                Action::Wait | Action::AskPerson(_) => return hints::require_none(goal, &refusals),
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
        let reviewed =
            match (Review { invocation, who: self.who.clone(), ..Review::default() }).run(self.context) {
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

    /// Records the goal as failed, because of the agent in this role.
    pub fn fail(&self, reason: String, role: AgentRole) -> Result<()> {
        let in_review = role == AgentRole::Reviewer;
        let requeue = if in_review { commands::REQUEUE } else { commands::REQUEUE_WITH_NEW_BRIEF };
        transaction::on_goal(self.context, &self.who, |tx| {
            let next = Some(command_for(tx.goal(), requeue));
            tx.require(Step::RecordBlockedOrFailed)?;
            tx.record(Event::Failed {
                halt: Halt { reason: secret::redact(&reason), owner: None, next, in_review },
            })?;
            tx.commit()
        })
    }

    /// `failed_landing` is the error that made the rebase necessary, if that was just now.
    fn rebase(&self, goal: &Goal, failed_landing: Option<Error>) -> Result<()> {
        let rebased = Rebase { base: None, who: self.who.clone() }.run(self.context)?;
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
