//! Gates on the round: its report, its verdict and its tests.

use super::{Facts, Refusal, Step, refuse};
use crate::model::{event::AgentRole, goal::Goal, ids::Confidence, round::Round, text::some_of};

/// The current round, unless a decision has accepted it whatever its verdict.
fn unaccepted(goal: &Goal) -> Option<&Round> {
    goal.current_round().filter(|round| !round.accepted)
}

pub fn not_reviewed(_: Step, Facts { goal, .. }: Facts) -> Refusal {
    goal.rounds.is_empty().then_some(())?;
    refuse(format!("no round of {} is frozen", goal.id), format!("Run `{}` first.", goal.command("review")))
}

pub fn report_required(_: Step, Facts { goal, attempt, .. }: Facts) -> Refusal {
    (goal.spec.policy.require_report && attempt.blank_report).then_some(())?;
    refuse(format!("the report of {} is blank", goal.id), "Have the worker fill in reportPath.")
}

pub fn stale_review(_: Step, Facts { goal, attempt, .. }: Facts) -> Refusal {
    let round = goal.rounds.last().filter(|_| attempt.edited || goal.current_round().is_none())?;
    refuse(
        format!("{} has changed since round {} was frozen", goal.id, round.number),
        format!("Run `{}`, and get a verdict on the new round.", goal.command("review")),
    )
}

pub fn verdict_required(_: Step, Facts { goal, .. }: Facts) -> Refusal {
    let round =
        unaccepted(goal).filter(|round| goal.spec.policy.wants_verdict() && round.verdicts.is_empty())?;
    refuse(
        format!("round {} of {} has no verdict", round.number, goal.id),
        format!(
            "Have a reviewer fill in verdictPath, or run `{}`.",
            goal.command("verdict --spec pass --quality pass")
        ),
    )
}

pub fn verdict_failed(step: Step, Facts { goal, attempt, .. }: Facts) -> Refusal {
    let round = unaccepted(goal)?;
    let failed = match step {
        Step::Judge => attempt.passing && goal.tree_has_failed(),
        _ => goal.tree_has_failed() || round.fails_an_axis(),
    };
    failed.then_some(())?;
    refuse(
        format!("the tree of round {} has failed review", round.number),
        format!(
            "Fix it and freeze a new round, or overrule the verdict with `{}`.",
            goal.command("decide --accept --reason TEXT")
        ),
    )
}

pub fn open_findings(_: Step, Facts { goal, .. }: Facts) -> Refusal {
    // Before the round has a verdict, the earlier findings are for that verdict to close.
    unaccepted(goal).filter(|round| !round.verdicts.is_empty() || !goal.spec.policy.wants_verdict())?;
    let open: Vec<_> = goal.blocking_findings().map(|finding| &finding.id).collect();
    open.first()?;
    refuse(
        format!("blocking findings are open: {}", some_of(&open)),
        format!("Fix them in a new round, or run `{}`.", goal.command("decide --waive ID --reason TEXT")),
    )
}

/// Who is less sure of a judged round than `least`, and what they stated. A worker need state nothing.
pub(super) fn doubter(round: &Round, least: Confidence) -> Option<(AgentRole, Option<Confidence>)> {
    let (worker, reviewer) = (round.receipt.confidence, round.verdicts.last()?.verdict.confidence);
    if reviewer.is_none_or(|stated| stated < least) {
        return Some((AgentRole::Reviewer, reviewer));
    }
    worker.is_some_and(|stated| stated < least).then_some((AgentRole::Worker, worker))
}

pub fn low_confidence(_: Step, Facts { goal, .. }: Facts) -> Refusal {
    let (least, round) = (goal.spec.policy.min_confidence?, unaccepted(goal)?);
    let (who, verb, stated) = match doubter(round, least)? {
        (AgentRole::Reviewer, stated) => ("reviewer", "verdict", stated),
        (AgentRole::Worker, stated) => ("worker", "review", stated),
    };
    let stated = stated.map_or("not stated".to_owned(), |stated| stated.to_string());
    refuse(
        format!("the {who}'s confidence is {stated}, and the policy wants {least}"),
        format!("Settle the doubt, then run `{verb}` again with --confidence."),
    )
}

pub fn verification_required(step: Step, Facts { goal, attempt, .. }: Facts) -> Refusal {
    attempt.commands.is_empty().then_some(())?;
    if step == Step::Verify && attempt.proof.as_ref()?.verification.is_some() {
        return None;
    }
    refuse(
        format!("{} has no verification commands", goal.id),
        format!(
            "Say how it was tested, with `{}`.",
            goal.command("record --status verified --verification TEXT")
        ),
    )
}

pub fn verification_failed(_: Step, Facts { goal, .. }: Facts) -> Refusal {
    let run = goal.current_round()?.last_test().filter(|run| !run.passed())?;
    refuse(
        run.failure(),
        format!(
            "{}Read the logs in the round's folder. Fix the work and freeze a new round, or try again with `{}`.",
            run.advice(),
            goal.command("verify")
        ),
    )
}
