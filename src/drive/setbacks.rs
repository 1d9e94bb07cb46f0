//! Tells a worker why its work has come back.

use crate::{
    Code, Detail, Error, Result,
    error::MendedBy,
    formats::{hints, secret},
    model::{
        event::AgentRole,
        gates::Refusal,
        goal::Goal,
        next_action::Setback,
        text::{counted, joined, some_of},
    },
    workflow::{context::Context, workspace},
};

const MOST_LISTED: usize = 100;

/// The reason for a return that the next action asks for.
pub fn describe(goal: &Goal, setback: Setback, refusals: &[Refusal]) -> String {
    match setback {
        Setback::Conflicts => {
            let paths: Vec<_> = goal.conflicts().collect();
            format!("the target has moved, and the work conflicts with it in {}", some_of(&paths))
        }
        Setback::SameFailedTree => "this very tree has failed review, and has to change".to_owned(),
        Setback::Refused => {
            let explained = refusals.iter().zip(hints::explain(goal, refusals));
            let for_worker = explained.filter(|(refusal, _)| refusal.needs_worker());
            let reasons = for_worker.map(|(refusal, gate)| match refusal {
                Refusal::VerificationFailed(run) => {
                    format!("{}\n{}", gate.message, advice_on_tests(&run.ignored_paths))
                }
                _ => format!("{}\n{}", gate.message, gate.hint),
            });
            joined(reasons, "\n")
        }
    }
}

/// The reason for a return after a verb has refused the work. Returns `None` if no worker can mend the error.
pub fn describe_error(error: &Error) -> Option<String> {
    // Some hints are meant for the scheduler, and a worker gets other advice in their place.
    let advice = match (error.code(), error.details()) {
        (Code::OutOfScope, _) => {
            "Undo these changes, in the files and in any commit. If you need them, put `Needs scope: PATH, because REASON` in the report."
        }
        (Code::VerificationFailed, [Detail::IgnoredPaths(paths)]) => advice_on_tests(paths),
        (Code::VerificationFailed, _) => advice_on_tests(&[]),
        (Code::NoChanges, _) => {
            "Do what the brief asks in your working directory, or declare the goal blocked in the report."
        }
        (Code::ReportRequired, _) => "Fill in the report.",
        (Code::StaleReview, _) => "Check that the working files hold your work, and nothing else.",
        (Code::TooLarge, [Detail::Violations(_)]) => error.hint(),
        (code, _) if code.mended_by() == MendedBy::Worker => error.hint(),
        _ => return None,
    };
    let mut lines = vec![error.message().to_owned()];
    lines.extend(error.lines().iter().take(MOST_LISTED).map(|line| format!("- {line}")));
    lines.push(advice.to_owned());
    Some(lines.join("\n"))
}

/// `ignored_paths` are the ignored files that the workspace has and the test checkout lacked.
fn advice_on_tests(ignored_paths: &[String]) -> &'static str {
    if ignored_paths.is_empty() {
        return "Fix the work so that the verification passes, and leaves no file changed.";
    }
    "The tests run in another checkout. If they need an ignored file that you wrote, add it with `git add -f`. \
     If they need installed packages or build output, declare the goal blocked, and ask for a `setup` command."
}

/// `reason` without secrets, and without this machine's paths to the workspace and the main checkout.
pub fn fit_for_journal(context: &Context, goal: &Goal, reason: &str) -> Result<String> {
    let dir =
        workspace::find(context, goal)?.map_or(context.repo.home.clone(), |workspace| workspace.checkout.dir);
    Ok(workspace::without_local_paths(context, &dir, &secret::redact(reason)))
}

/// Why a goal whose worker has used up its attempts has failed.
pub fn why_given_up(goal: &Goal) -> String {
    let attempts = &goal.attempts;
    let last = attempts
        .returned_because()
        .and_then(|reason| reason.lines().next())
        .unwrap_or("the last round failed review");
    let mut why =
        format!("the round budget is spent after {}: {last}", counted(attempts.worker_runs.len(), "attempt"));
    // The later returns may only follow from the first, as when a test leaves a file behind.
    if let Some(first) = attempts.returns.first().and_then(|reason| reason.lines().next())
        && first != last
    {
        why += &format!("; at first: {first}");
    }
    if let Some(refused) = goal.last_agent_run(AgentRole::Worker).and_then(|run| run.refused_by_host.first())
    {
        why += &format!("; its host refused {refused}");
    }
    why
}
