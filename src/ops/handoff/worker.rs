//! The message for a goal's worker.

use super::{
    background,
    message::{HandoffMessage, path_on_one_line, quoted},
};
use crate::{
    Code, Error, Result,
    formats::{commands::command_for, secret},
    model::{
        files,
        goal::{Goal, Status},
        round::TestResult,
        text::{joined, one_line, some_of},
    },
    ops::Context,
    verification::suite,
    workflow::workspace,
};

/// How much of a failed command's log is quoted.
const LOG_LINES: usize = 60;
const LOG_BYTES: usize = 16 << 10;

pub(super) fn write(context: &Context, goal: &Goal, message: &mut HandoffMessage) -> Result<()> {
    let worktree = path_on_one_line(&workspace::require(context, goal)?.checkout.dir);
    require_open_to_worker(goal)?;

    message.add_line(format!("You are the worker on goal {} of run {}.", goal.id, goal.run));
    message.add_line(format!("Work in this directory and no other: {worktree}"));
    message.add_file("Brief", files::BRIEF)?;
    describe_scope(goal, message)?;
    message.add_line(
        "Others work beside you. Leave their files, worktrees and branches alone, and do not merge or push. \
         You need not commit, since it is the working files that get reviewed.",
    );
    background::add(context, goal, message)?;
    list_open_findings(goal, message);
    list_failures_and_conflicts(goal, message)?;

    let commands = suite::commands_for_landing(goal, &context.config()?.verify);
    if !commands.is_empty() {
        let commands = joined(commands.iter().map(|command| format!("`{}`", one_line(command))), ", ");
        message.add_line(format!("The work will be verified in another checkout, which lacks the files that git ignores, with: {commands}"));
    }
    message.add_line(
        "Nobody will answer a question. If you cannot go on, put the line `Status: blocked` in the report, and say why.",
    );
    let update = if goal.rounds.is_empty() {
        ""
    } else {
        " (keep what the last round's report says, correct it, and add what you have fixed)"
    };
    let answer = format!(
        "report{update}, with the evidence for it (commands and their output) and a line `Confidence: N` from 0 to 10"
    );
    message.ask_for_answer(&answer, files::REPORT)?;
    if message.is_unattended() {
        quote_why_work_came_back(goal, message)?;
    }
    Ok(())
}

fn require_open_to_worker(goal: &Goal) -> Result<()> {
    if goal.status.is_active() || goal.status == Status::Verified {
        return Ok(());
    }
    let message = format!("{} is {}, so it takes no worker", goal.id, goal.status);
    let hint = format!("`{}` gives its next step.", command_for(goal, "status"));
    Err(Error::new(Code::WrongStatus, message, hint))
}

fn describe_scope(goal: &Goal, message: &mut HandoffMessage) -> Result<()> {
    let rule = if goal.spec.report_only {
        "This is an investigation: your scope is empty, and the report is all of the work."
    } else {
        message.add_file("Scope", files::PATHS)?;
        "Stay in scope: one edit outside it rejects the work, so run `work-package check` before you end. If you \
         need more, put the line `Needs scope: PATH, because REASON` in the report, and end."
    };
    // This shares the rule's line, since a message has at most 15.
    message.add_line(match goal.amendments.last() {
        Some(amendment) => {
            format!("{rule} The latest change to the scope: {}", one_line(&amendment.to_string()))
        }
        None => rule.to_owned(),
    });
    Ok(())
}

/// Tells the worker which findings of earlier reviews are still to be fixed, if any are.
fn list_open_findings(goal: &Goal, message: &mut HandoffMessage) {
    let ids: Vec<_> = goal.open_findings().map(|finding| &finding.id).collect();
    if ids.is_empty() {
        return;
    }
    let instruction = format!("Fix the open findings, all in one pass: {}.", some_of(&ids));
    if message.is_inline() || message.is_unattended() {
        message.add_line(format!("{instruction} They are below."));
        let findings =
            goal.open_findings().map(|finding| format!("{} {}", finding.id, finding.remark.to_markdown()));
        message.append_document("Open findings", &joined(findings, "\n"));
    } else {
        message.add_line(format!("{instruction} `{}` lists them.", command_for(goal, "status")));
    }
}

/// Tells the worker why the goal has come back: a failing verdict, a failed verification, or conflicts.
fn list_failures_and_conflicts(goal: &Goal, message: &mut HandoffMessage) -> Result<()> {
    if let Some((round, name)) = goal.last_failing_verdict() {
        message.add_file(&format!("Verdict that failed round {round}"), &name)?;
    }
    if let Some(failure) = failed_tests(goal).next() {
        let title = format!("Log of the failed verification ({})", one_line(&failure.to_string()));
        message.add_file(&title, &failure.log)?;
    }
    let conflicts: Vec<_> = goal.conflicts().collect();
    if !conflicts.is_empty() {
        message
            .add_line(format!("A rebase left conflicts to resolve in: {}", one_line(&some_of(&conflicts))));
    }
    Ok(())
}

/// The commands that failed when the current round was last verified.
fn failed_tests(goal: &Goal) -> impl Iterator<Item = &TestResult> {
    let run = goal.current_round().and_then(|round| round.last_test());
    run.into_iter().flat_map(|run| &run.results).filter(|result| !result.passed)
}

/// No scheduler reads this message, so it need not be short. The worker gets the reasons in full.
fn quote_why_work_came_back(goal: &Goal, message: &mut HandoffMessage) -> Result<()> {
    if let Some(reason) = goal.attempts.returned_because() {
        message.append_paragraph(&format!("Your work came back: {reason}"));
    }
    for failure in failed_tests(goal) {
        let log = message.read_package_file(&failure.log)?;
        message.append_paragraph(&format!("{failure}. Its output ends:\n{}", quoted(&end_of_log(&log))));
    }
    if let Some((round, verdict)) = goal.last_failing_verdict() {
        let verdict = message.read_package_file(&verdict)?;
        message.append_paragraph(&format!("The review that failed round {round}:\n{}", quoted(&verdict)));
    }
    Ok(())
}

fn end_of_log(log: &str) -> String {
    let end = secret::redact(&log[log.ceil_char_boundary(log.len().saturating_sub(LOG_BYTES))..]);
    joined(end.lines().skip(end.lines().count().saturating_sub(LOG_LINES)), "\n")
}
