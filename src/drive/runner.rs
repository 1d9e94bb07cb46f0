//! Takes one goal as far as it can go.

use std::{fs, sync::mpsc::Sender};

use super::{
    DriveConfig, DriveEvent, Happening, Milestone,
    turn::{self, RETURNED, Turn},
};
use crate::{
    Code, Detail, Error, Result,
    error::IoContext,
    formats::secret,
    model::{
        event::{AgentRole, Event, Halt},
        gates::{Attempt, Step},
        goal::{Goal, Status},
        ids::{Actor, GoalId},
        text::joined,
    },
    ops::{
        Context, Operation, Who,
        clean::Clean,
        comment::Comment,
        land::Land,
        rebase::Rebase,
        record::{Details, Record},
        review::Review,
        start::Start,
        transfer::Transfer,
        verify::Verify,
    },
    os::disk,
    store::Package,
};

/// What stands in for the results of a goal that has no verification commands.
const UNTESTED: &str = "not tested: the goal has no verification commands, and drive ran none";

/// The thread that has a goal.
pub struct GoalRunner<'a> {
    pub context: &'a Context,
    pub course: &'a DriveConfig,
    /// The goal, and the scheduler's name.
    pub who: Who,
    pub goal_id: GoalId,
    pub news: Sender<DriveEvent>,
}

impl GoalRunner<'_> {
    /// Returns once the goal is delivered, halted or interrupted. An error leaves it where it is.
    pub fn fly(&self) -> Result<()> {
        let mut package = self.context.package(&self.who)?;
        if package.goal.status.is_active() {
            self.take_up(&package.goal)?;
            package = self.context.package(&self.who)?;
        }
        while !self.course.is_interrupted() {
            let goal = &package.goal;
            let has_commands = !self.context.verification_of(goal)?.is_empty();
            match turn::of(goal, &package.entries, has_commands) {
                Turn::Start => self.start(goal)?,
                Turn::Work(why) => self.work(&package, why)?,
                Turn::Return(why) => self.send_back(&why)?,
                Turn::Freeze => self.freeze(&package)?,
                Turn::Verify => self.verify(goal)?,
                Turn::Review => self.review(&package)?,
                Turn::Record => self.record_verified(has_commands)?,
                Turn::Quarantine(reason) => self.quarantine(goal, reason, AgentRole::Worker)?,
                Turn::Deliver if self.deliver(goal)? => return Ok(()),
                Turn::Deliver => {}
                Turn::Rest => {
                    let reason = goal.halt.as_ref().map(|halt| halt.reason.clone()).unwrap_or_default();
                    self.tell(Happening::Halted(goal.status, reason));
                    return Ok(());
                }
            }
            package = self.context.package(&self.who)?;
        }
        Ok(())
    }

    pub fn tell(&self, what: Happening) {
        let _ = self.news.send(DriveEvent::Reached(Milestone { goal_id: self.goal_id.clone(), what }));
    }

    /// The file that holds the name under which `drive` started the goal.
    fn claim_file(&self) -> std::path::PathBuf {
        self.context.store().local().of_goal("driven", &self.course.run, &self.goal_id)
    }

    /// Takes up a goal that is under way, unless it is another worker's.
    fn take_up(&self, goal: &Goal) -> Result<()> {
        let (ours, file) = (DriveConfig::default_worker(), self.claim_file());
        let started_as = fs::read_to_string(&file).if_exists(&file)?;
        match &goal.worker {
            None if goal.status == Status::Verified => {}
            None => drop(Transfer { to: ours, who: self.who.clone() }.run(self.context)?),
            Some(worker) if worker.is(&ours) || started_as.as_deref() == Some(worker.as_str()) => {}
            Some(worker) => {
                let hint =
                    format!("To hand it over, run `{}`.", goal.command(&format!("transfer --to {ours}")));
                return Err(Error::new(
                    Code::AlreadyClaimed,
                    format!("{} is claimed by {worker}", goal.id),
                    hint,
                ));
            }
        }
        if self.context.locate(goal)?.is_none_or(|(_, workspace)| workspace.is_none()) {
            Start { worker: None, who: self.who.clone() }.run(self.context)?;
        }
        if matches!(goal.rebase, Some((_, false))) {
            Rebase { who: self.who.clone(), ..Rebase::default() }.run(self.context)?;
        }
        Ok(())
    }

    fn start(&self, goal: &Goal) -> Result<()> {
        let worker: Actor = goal.worker.clone().unwrap_or_else(DriveConfig::default_worker);
        let mut claim = disk::SyncBatch::default();
        claim.write(&self.claim_file(), worker.as_str().as_bytes(), 0o666)?;
        claim.sync()?;
        Start { worker: Some(worker), who: self.who.clone() }.run(self.context)?;
        self.tell(Happening::Started);
        Ok(())
    }

    fn freeze(&self, package: &Package) -> Result<()> {
        let invocation = turn::last_work(&package.entries).cloned();
        let frozen = Review { invocation, who: self.who.clone(), ..Review::default() }.run(self.context);
        match frozen {
            Ok(frozen) => {
                self.tell(Happening::Frozen(frozen.round));
                // Freezing the same round under the same receipt adds no event, so nothing would move on.
                if self.context.package(&self.who)?.entries.len() == package.entries.len() {
                    return self.send_back("nothing has changed since the last round");
                }
                Ok(())
            }
            Err(error) => self.send_back_for(error),
        }
    }

    fn verify(&self, goal: &Goal) -> Result<()> {
        self.tell(Happening::Verifying(goal.rounds.len()));
        let tested = Verify { who: self.who.clone(), ..Verify::default() }.run(self.context);
        tested.map(drop).or_else(|error| self.send_back_for(error))
    }

    fn record_verified(&self, has_commands: bool) -> Result<()> {
        let verification = (!has_commands).then(|| UNTESTED.to_owned());
        match self.record(Status::Verified, Details { verification, ..Details::default() }) {
            Ok(()) => {
                self.tell(Happening::Verified { tested: has_commands });
                Ok(())
            }
            Err(error) => self.send_back_for(error),
        }
    }

    fn record(&self, status: Status, details: Details) -> Result<()> {
        Record { status, details, who: self.who.clone() }.run(self.context).map(drop)
    }

    /// Returns the work if the refusal is the worker's to mend, and otherwise passes that on.
    fn send_back_for(&self, error: Error) -> Result<()> {
        use Code::*;
        let advice = match error.code() {
            _ if self.course.is_interrupted() => return Err(error),
            OutOfScope => {
                "Undo these changes, in the files and in any commit. If you need them, say so in the report."
            }
            VerificationFailed if matches!(error.details(), [Detail::IgnoredPaths(paths)] if !paths.is_empty()) => {
                "The tests run in another checkout. If they need an ignored file that you wrote, add it with `git add -f`. \
                 If they need installed packages or build output, declare the goal blocked, and ask for a `setup` command."
            }
            VerificationFailed => "Fix the work so that the verification passes, and leaves no file changed.",
            NoChanges => {
                "Do what the brief asks in your working directory, or declare the goal blocked in the report."
            }
            ReportRequired => "Fill in the report.",
            StaleReview => "Check that the working files hold your work, and nothing else.",
            Secret | Unfreezable | Conflict | OpenFindings | VerdictFailed => error.hint(),
            TooLarge if matches!(error.details(), [Detail::Violations(_)]) => error.hint(),
            _ => return Err(error),
        };
        const MOST_LINES: usize = 100;
        let items = error.lines().into_iter().take(MOST_LINES).map(|line| format!("- {line}"));
        let lines = [error.message().to_owned()].into_iter().chain(items).chain([advice.to_owned()]);
        self.send_back(&joined(lines, "\n"))
    }

    fn send_back(&self, why: &str) -> Result<()> {
        self.record(Status::InProgress, Details::default())?;
        let why = secret::redact(why);
        let text = Some(format!("{RETURNED}{why}"));
        Comment { text, who: self.who.clone(), ..Comment::default() }.run(self.context)?;
        self.tell(Happening::Returned(why.lines().next().unwrap_or_default().to_owned()));
        Ok(())
    }

    /// Sets the goal aside, because the agent in this role has failed.
    pub fn quarantine(&self, goal: &Goal, reason: String, role: AgentRole) -> Result<()> {
        let in_review = role == AgentRole::Reviewer;
        let next = goal.command(if in_review {
            "record --status ready"
        } else {
            "record --status ready --brief FILE"
        });
        let halt = Halt { reason: secret::redact(&reason), owner: None, next: Some(next), in_review };
        let mut held = self.context.hold(&self.who)?;
        held.pass(Step::Halt, Attempt::default())?;
        held.commit(Event::Failed { halt })
    }

    fn round_has_failed_its_tests(&self) -> Result<bool> {
        let goal = self.context.package(&self.who)?.goal;
        Ok(goal.current_round().and_then(|round| round.last_test()).is_some_and(|run| !run.passed()))
    }

    /// Lands a verified goal if that is asked for. Says `false` if it needs a new round first.
    fn deliver(&self, goal: &Goal) -> Result<bool> {
        let request = &self.course.request;
        if !request.land {
            return Ok(true);
        }
        let landed =
            Land { onto: request.onto.clone(), who: self.who.clone(), ..Land::default() }.run(self.context);
        match landed {
            Ok(landed) => {
                if let Some((commit, target)) = landed.commit.zip(landed.target) {
                    self.tell(Happening::Landed(commit, target));
                }
                // Its worktree becomes a spare for a later goal. One that cannot be released is kept.
                let cleaned = Clean { who: self.who.clone(), ..Clean::default() }.run(self.context);
                match cleaned.map(|cleaned| cleaned.rescued_path) {
                    Err(error) => self.context.progress().warn(&format!("its worktree is kept: {error}")),
                    Ok(Some(dir)) => {
                        let kept =
                            format!("its ignored files did not land, and are kept in {}", dir.display());
                        self.context.progress().warn(&kept);
                    }
                    Ok(None) => {}
                }
                Ok(true)
            }
            // The suite failed on the round itself, so there is nothing to rebase.
            Err(error)
                if error.code() == Code::VerificationFailed && self.round_has_failed_its_tests()? =>
            {
                self.take_up(goal)?;
                self.send_back_for(error).map(|()| false)
            }
            Err(error) if is_cured_by_rebase(&error) && !self.course.is_interrupted() => {
                self.take_up(goal)?;
                if (Rebase { base: None, who: self.who.clone() }).run(self.context)?.status
                    == Status::Verified
                {
                    return Err(error);
                }
                self.tell(Happening::Rebased);
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }
}

/// Whether a landing was refused because the target has moved on, and not for the user's own edits.
fn is_cured_by_rebase(error: &Error) -> bool {
    match error.code() {
        Code::Conflict => matches!(error.details(), [Detail::Conflicts(_)]),
        code => matches!(code, Code::VerificationFailed | Code::StaleDependency),
    }
}
