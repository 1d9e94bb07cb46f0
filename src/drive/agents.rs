//! Sends a goal's worker and its reviewers in, through `exec`.

use std::{ffi::OsString, sync::atomic::Ordering};

use super::{Happening, runner::GoalRunner, turn::SOURCE};
use crate::{
    Code, Error, Result,
    formats::{encoding, secret},
    model::{
        event::AgentRole,
        files,
        goal::Goal,
        ids::Actor,
        limits,
        text::{joined, one_line},
    },
    ops::{
        Operation, Who,
        exec::{Assignment, Executed, Session, outbox},
        handoff::Handoff,
    },
    os::disk,
    sandbox::read_untrusted,
    store::Package,
};

impl GoalRunner<'_> {
    /// Runs the worker. `why` is the reason that the work came back for.
    pub fn work(&self, package: &Package, why: Option<String>) -> Result<()> {
        let goal = &package.goal;
        self.tell(Happening::Working(goal.rounds.len() + 1));
        let (line, setbacks) = (&self.course.request.worker, setbacks(package, why)?);
        let ran = self.send_in(package, AgentRole::Worker, goal.worker.clone(), line, &setbacks)?;
        // A worker that declares its goal blocked may well end with a failure.
        let halted = !self.context.package(&self.who)?.goal.status.is_active();
        match self.fault(AgentRole::Worker, &ran) {
            Some(fault) if !halted && !self.course.is_interrupted() => {
                self.quarantine(goal, fault, AgentRole::Worker)
            }
            _ => Ok(()),
        }
    }

    /// Has a fresh reviewer judge the latest round. One that gives no verdict is replaced once, and one
    /// whose verdict is unclear is asked twice to restate it.
    pub fn review(&self, package: &Package) -> Result<()> {
        let goal = &package.goal;
        let line = self.course.request.reviewer.as_ref().ok_or_else(|| no_reviewer(goal))?;
        let (reviewer, mut advice) = (reviewer_of(goal)?, String::new());
        for attempt in 1.. {
            self.tell(Happening::Reviewing(goal.rounds.len(), reviewer.clone()));
            let ran = self.send_in(package, AgentRole::Reviewer, Some(reviewer.clone()), line, &advice)?;
            if ran.taken_in || self.course.is_interrupted() {
                let judged = self.context.package(&self.who)?.goal;
                if judged.tree_has_failed() {
                    self.tell(Happening::Rejected(judged.rounds.len(), judged.open_findings().count()));
                }
                return Ok(());
            }
            let fault = self
                .fault(AgentRole::Reviewer, &ran)
                .unwrap_or_else(|| "the reviewer gave no verdict".to_owned());
            let unclear = ran.refusal.as_ref().filter(|refusal| refusal.code() == Code::BadVerdict);
            if ran.timed_out || attempt >= if unclear.is_some() { 3 } else { 2 } {
                return self.quarantine(goal, fault, AgentRole::Reviewer);
            }
            self.context.progress().warn(&fault);
            advice = match unclear {
                Some(refusal) => ask_to_restate(package, refusal)?,
                None => format!("\nAn earlier review of this round came to nothing: {fault}\n"),
            };
        }
        Ok(())
    }

    fn send_in(
        &self,
        package: &Package,
        role: AgentRole,
        actor: Option<Actor>,
        line: &str,
        more: &str,
    ) -> Result<Executed> {
        let (context, request) = (self.context, &self.course.request);
        let outbox = Some(outbox::directory(package, role));
        let handoff = Handoff { role, outbox, who: self.who.clone(), ..Handoff::default() }.run(context)?;
        let assignment = Assignment { message: handoff.text + more, limit: request.timeout.0 };
        let agent = Who { actor, ..self.who.clone() };
        let session = Session::open(context, &agent, role, Some(context.new_invocation(SOURCE)))?;
        let command = ["sh", "-c", line].map(OsString::from);
        self.course.agents.fetch_add(1, Ordering::Relaxed);
        let ran = session.run(&command, self.course.sandbox.sandbox(), Some(assignment), &request.signals);
        self.course.agents.fetch_sub(1, Ordering::Relaxed);
        let ran = ran?;
        // The shell could not run the command. That is no fault of the goal, so it is not quarantined.
        if matches!(ran.exit, 126 | 127) {
            let hint =
                format!("Mend --{role}. It runs in the goal's worktree, so name a script by its full path.");
            return Err(Error::usage(self.fault(role, &ran).unwrap_or_default(), hint));
        }
        Ok(ran)
    }

    /// What went wrong with an agent's run, if anything did.
    fn fault(&self, role: AgentRole, ran: &Executed) -> Option<String> {
        let what = match &ran.refusal {
            _ if ran.timed_out => format!("timed out after {}", String::from(self.course.request.timeout)),
            _ if ran.exit != 0 => format!("exited {}", ran.exit),
            Some(refusal) => format!("wrote what cannot be taken in: {}", one_line(refusal.message())),
            None => return None,
        };
        let log = ran.log_path.as_ref().and_then(|log| log.strip_prefix(&self.context.repo.home).ok());
        Some(format!("the {role} {what}; see {}", log.map_or("its log".into(), |log| log.to_string_lossy())))
    }
}

/// Shows a reviewer the verdict that was refused, which is still in the outbox, and why.
fn ask_to_restate(package: &Package, refusal: &Error) -> Result<String> {
    let file = outbox::directory(package, AgentRole::Reviewer).join(files::VERDICT);
    let verdict = read_untrusted(&file, limits::VERDICT)?.unwrap_or_default();
    Ok(format!(
        "\nAn earlier review of this round came to nothing: {refusal}\nGive the verdict again, clearly. {}\nIt read:\n{}\n",
        refusal.hint(),
        indented(&encoding::decode_lossy(&verdict)),
    ))
}

/// Someone else's text, set apart from the instructions around it.
fn indented(text: &str) -> String {
    joined(secret::redact(text).lines().map(|line| format!("    {line}")), "\n")
}

pub fn no_reviewer(goal: &Goal) -> Error {
    Error::usage(format!("{} needs a verdict, and no reviewer is given", goal.id), "Pass --reviewer CMD.")
}

/// The name of the latest round's reviewer: the plan's, numbered where each round needs a new one.
fn reviewer_of(goal: &Goal) -> Result<Actor> {
    let round = goal.rounds.len();
    let name = match &goal.spec.reviewer {
        Some(named) if round == 1 || !goal.spec.policy.fresh_reviewer => return Ok(named.clone()),
        Some(named) => format!("{named}-{round}"),
        None => format!("drive-reviewer-{round}"),
    };
    name.parse().map_err(|cause: String| Error::usage(cause, "Give the reviewer a shorter name."))
}

/// What follows the handoff when the work has come back: why, the failed tests' output, the review and
/// its findings.
fn setbacks(package: &Package, why: Option<String>) -> Result<String> {
    const LOG_LINES: usize = 60;
    const LOG_BYTES: usize = 16 << 10;
    let goal = &package.goal;
    let mut parts: Vec<_> = why.iter().map(|why| format!("Your work came back: {why}")).collect();
    let tested = goal.current_round().and_then(|round| round.last_test());
    for failure in tested.iter().flat_map(|run| &run.results).filter(|result| !result.passed) {
        let log = disk::read_regular(&package.path(&failure.log))?.unwrap_or_default();
        let end = String::from_utf8_lossy(&log[log.len().saturating_sub(LOG_BYTES)..]);
        let end = secret::redact(&end);
        let lines = end.lines().skip(end.lines().count().saturating_sub(LOG_LINES));
        parts.push(format!("{failure}. Its output ends:\n{}", indented(&joined(lines, "\n"))));
    }
    if let Some((round, name)) = goal.last_failing_verdict() {
        let verdict = disk::read_regular(&package.path(&name))?.unwrap_or_default();
        parts.push(format!(
            "The review that failed round {round}:\n{}",
            indented(&encoding::decode_lossy(&verdict))
        ));
    }
    let findings: Vec<_> =
        goal.open_findings().map(|open| format!("- {} {}", open.id, open.remark.in_full())).collect();
    if !findings.is_empty() {
        parts.push(format!("The open findings:\n{}", findings.join("\n")));
    }
    Ok(parts.iter().map(|part| format!("\n{part}\n")).collect())
}
