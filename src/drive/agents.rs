//! Runs a goal's worker and its reviewers, as `exec` would.

use std::{ffi::OsString, sync::atomic::Ordering};

use super::{Happening, runner::GoalRunner, setbacks};
use crate::{
    Code, Error, Result,
    formats::encoding,
    model::{
        event::AgentRole,
        files,
        goal::{DRIVE, Goal},
        ids::Actor,
        limits,
        text::one_line,
    },
    ops::{
        Operation,
        exec::{Assignment, Executed, Session, new_invocation, outbox},
        handoff::Handoff,
    },
    sandbox::read_untrusted,
    store::Package,
    workflow::who::Who,
};

/// How many reviewers a round gets if they give no verdict, and how many if their verdict is only unclear.
const REVIEWERS: usize = 2;
const REVIEWERS_IF_UNCLEAR: usize = 3;

/// Runs the worker once. If it crashes, the goal has failed.
pub fn run_worker(runner: &GoalRunner, package: &Package) -> Result<()> {
    let goal = &package.goal;
    runner.tell(Happening::Working(goal.rounds.len() + 1));
    let command = &runner.config.request.worker;
    let executed = run_agent(
        runner,
        package,
        AgentRole::Worker,
        goal.worker.clone(),
        command,
        &setbacks::for_handoff(package)?,
    )?;
    // A worker that declares its goal blocked may well exit with a failure too.
    let is_still_active = runner.who.package(runner.context)?.goal.status.is_active();
    match fault_of(runner, AgentRole::Worker, &executed) {
        Some(fault) if is_still_active && !runner.config.is_interrupted() => {
            runner.fail(fault, AgentRole::Worker)
        }
        _ => Ok(()),
    }
}

/// Has a fresh reviewer judge the latest round. If no reviewer gives a verdict, the goal has failed.
pub fn run_reviewer(runner: &GoalRunner, package: &Package) -> Result<()> {
    let goal = &package.goal;
    let command = runner.config.request.reviewer.as_ref().ok_or_else(|| no_reviewer(goal))?;
    let reviewer = reviewer_of(goal)?;
    let mut about_earlier_attempt = String::new();
    let mut attempts = 0;
    loop {
        attempts += 1;
        runner.tell(Happening::Reviewing(goal.rounds.len(), reviewer.clone()));
        let executed = run_agent(
            runner,
            package,
            AgentRole::Reviewer,
            Some(reviewer.clone()),
            command,
            &about_earlier_attempt,
        )?;
        if executed.taken_in || runner.config.is_interrupted() {
            let judged = runner.who.package(runner.context)?.goal;
            if judged.tree_has_failed() {
                runner.tell(Happening::Rejected(judged.rounds.len(), judged.open_findings().count()));
            }
            return Ok(());
        }

        let fault = fault_of(runner, AgentRole::Reviewer, &executed)
            .unwrap_or_else(|| "the reviewer gave no verdict".to_owned());
        let unclear = executed.refusal.as_ref().filter(|error| error.code() == Code::BadVerdict);
        let most_attempts = if unclear.is_some() { REVIEWERS_IF_UNCLEAR } else { REVIEWERS };
        if executed.timed_out || attempts >= most_attempts {
            return runner.fail(fault, AgentRole::Reviewer);
        }
        runner.context.progress().warn(&fault);
        about_earlier_attempt = match unclear {
            Some(error) => ask_to_restate(package, error)?,
            None => format!("\nAn earlier review of this round came to nothing: {fault}\n"),
        };
    }
}

/// Runs the shell command `command` in the goal's workspace. Its input is the handoff, followed by `more`.
fn run_agent(
    runner: &GoalRunner,
    package: &Package,
    role: AgentRole,
    actor: Option<Actor>,
    command: &str,
    more: &str,
) -> Result<Executed> {
    let GoalRunner { context, config, .. } = *runner;
    let outbox = Some(outbox::directory(package, role));
    let handoff = Handoff { role, outbox, who: runner.who.clone(), ..Handoff::default() }.run(context)?;
    let assignment = Assignment { message: handoff.text + more, limit: config.request.timeout.0 };
    let agent = Who { actor, ..runner.who.clone() };
    let session = Session::open(context, &agent, role, Some(new_invocation(DRIVE)))?;

    config.running_agents.fetch_add(1, Ordering::Relaxed);
    let shell_command = ["sh", "-c", command].map(OsString::from);
    let executed =
        session.run(&shell_command, config.sandbox.sandbox(), Some(assignment), &config.request.signals);
    config.running_agents.fetch_sub(1, Ordering::Relaxed);
    let executed = executed?;

    // The shell could not run the command. That is not the goal's fault, so the goal must not fail.
    if matches!(executed.exit, 126 | 127) {
        let hint =
            format!("Mend --{role}. It runs in the goal's worktree, so name a script by its full path.");
        return Err(Error::usage(fault_of(runner, role, &executed).unwrap_or_default(), hint));
    }
    Ok(executed)
}

/// What went wrong with an agent's run, if anything did.
fn fault_of(runner: &GoalRunner, role: AgentRole, executed: &Executed) -> Option<String> {
    let what = if executed.timed_out {
        format!("timed out after {}", String::from(runner.config.request.timeout))
    } else if executed.exit != 0 {
        format!("exited {}", executed.exit)
    } else {
        format!("wrote what cannot be taken in: {}", one_line(executed.refusal.as_ref()?.message()))
    };
    let log = executed.log_path.as_ref().and_then(|log| log.strip_prefix(&runner.context.repo.home).ok());
    Some(format!("the {role} {what}; see {}", log.map_or("its log".into(), |log| log.to_string_lossy())))
}

/// Shows the next reviewer the verdict that was refused, which is still in the outbox, and the reason.
fn ask_to_restate(package: &Package, error: &Error) -> Result<String> {
    let file = outbox::directory(package, AgentRole::Reviewer).join(files::VERDICT);
    let verdict = read_untrusted(&file, limits::VERDICT)?.unwrap_or_default();
    Ok(format!(
        "\nAn earlier review of this round came to nothing: {error}\nGive the verdict again, clearly. {}\nIt read:\n{}\n",
        error.hint(),
        setbacks::indented(&encoding::decode_lossy(&verdict)),
    ))
}

pub fn no_reviewer(goal: &Goal) -> Error {
    Error::usage(format!("{} needs a verdict, and no reviewer is given", goal.id), "Pass --reviewer CMD.")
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
