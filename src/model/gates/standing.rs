//! Gates on where the goal itself stands.

use super::{Facts, Refusal, Step, refuse};
use crate::model::{
    files,
    goal::Status,
    text::{counted, some_of},
};

pub fn already_landed(_: Step, Facts { goal, board, .. }: Facts) -> Refusal {
    (board.landed.contains(&goal.id) && !goal.spec.report_only).then_some(())?;
    refuse(format!("{} has landed", goal.id), "Create a new goal for further work.")
}

pub fn rounds_exhausted(step: Step, Facts { goal, .. }: Facts) -> Refusal {
    (goal.exhausted && !(step == Step::Requeue && goal.failed_brief.is_some())).then_some(())?;
    refuse(
        format!("{} is blocked after {}", goal.id, counted(goal.failed_rounds(), "failed round")),
        format!("Run `{}` with --rounds N, --waive ID or --accept.", goal.command("decide --reason TEXT")),
    )
}

pub fn wrong_status(step: Step, Facts { goal, .. }: Facts) -> Refusal {
    use Status::*;
    let started = goal.base.is_some();
    let allowed = match (step, goal.status) {
        (Step::Note | Step::Cancel | Step::Land, _) => true,
        (_, Cancelled) => false,
        (Step::Start, status) => status == Ready || status.is_active(),
        (Step::Halt | Step::Requeue | Step::ReplaceTests, _) => true,
        (Step::Amend | Step::Transfer, status) => status != Verified,
        (Step::Renew, status) => started && !status.is_finished() && status != Ready,
        (Step::Resume, _) => started,
        (Step::Decide, status) => status != Failed,
        (Step::Test, _) => true,
        // Where the rounds have run out, that gate says so.
        (_, Blocked) => goal.exhausted,
        (_, status) => status.is_active() || status == Verified,
    };
    let hint = match goal.status {
        _ if allowed => return None,
        Ready => format!("Run `{}` first.", goal.command("start")),
        Failed if goal.failed_brief.is_some() => {
            format!("Requeue it with `{}`.", goal.command("record --status ready --brief FILE"))
        }
        Blocked | Failed => format!("Once it can go on, run `{}`.", goal.command("record --status ready")),
        Verified => format!("To reopen it, run `{}`.", goal.command("record --status in-progress")),
        _ => "Create a new goal for further work.".to_owned(),
    };
    let why = goal.halt.as_ref().map(|halt| format!(" ({})", halt.reason)).unwrap_or_default();
    refuse(format!("{} is {}{why}", goal.id, goal.status), hint)
}

pub fn not_verified(_: Step, Facts { goal, .. }: Facts) -> Refusal {
    (goal.status != Status::Verified).then_some(())?;
    refuse(
        format!("{} is {}, and only verified work lands", goal.id, goal.status),
        format!("`work-package status --run {}` shows its next step.", goal.run),
    )
}

pub fn same_brief(step: Step, Facts { goal, attempt, .. }: Facts) -> Refusal {
    let failed = goal.failed_brief.as_ref()?;
    (step == Step::Resume || attempt.brief.as_ref().or(goal.files.get(files::BRIEF)) == Some(failed))
        .then_some(())?;
    refuse(
        format!("{} failed with this brief, and the same brief gives the same failure", goal.id),
        format!("Change the brief, then run `{}`.", goal.command("record --status ready --brief FILE")),
    )
}

pub fn brief_blocked(_: Step, Facts { goal, .. }: Facts) -> Refusal {
    let holds = Some(&goal.spec.holds).filter(|holds| !holds.is_empty())?;
    refuse(
        format!("the brief blocks {}: {}", goal.id, some_of(holds)),
        format!(
            "Settle that in the brief, then import the plan again or run `{}`.",
            goal.command("record --status ready --brief FILE")
        ),
    )
}

pub fn not_ready(_: Step, Facts { goal, .. }: Facts) -> Refusal {
    let missing =
        Some(&goal.spec.unready).filter(|missing| goal.spec.policy.require_ready && !missing.is_empty())?;
    refuse(
        format!("{} does not meet the Definition of Ready: it lacks {}", goal.id, missing.join(", ")),
        "Give those fields in a plan, and import it with `work-package plan`.",
    )
}
