//! A goal's next step, found by asking the gates.

use serde::Serialize;

use super::{Facts, Shut, Step, shut};
use crate::{
    Code,
    model::{goal::Status, ui::Role},
};

/// What moves a goal on.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Next {
    /// The command to run, with capitals where a value is to be filled in. A goal that only waits,
    /// or is done, has none.
    #[serde(rename = "next")]
    pub command: Option<String>,
    /// The gates that are shut.
    pub reasons: Vec<Shut>,
}

/// The next step of a goal. `worktree_missing` says that its recorded worktree is not on disk.
pub fn next(facts: Facts, worktree_missing: bool) -> Next {
    let Facts { goal, board, .. } = facts;
    let policy = &goal.spec.policy;
    let actor = if policy.require_actor || !policy.actors.is_empty() { " --actor NAME" } else { "" };
    let invocation = if policy.require_invocation { " --invocation SOURCE:ID" } else { "" };
    let run = |verb: &str, reasons| Next { command: Some(goal.command(verb) + actor), reasons };
    let wait = |reasons| Next { command: None, reasons };
    let has = |reasons: &[Shut], code| reasons.iter().any(|gate| gate.code == code);
    let done = goal.status == Status::Cancelled || board.landed.contains(&goal.id);
    let stale: Vec<_> =
        shut(Step::Land, facts).into_iter().filter(|gate| gate.code == Code::StaleDependency).collect();
    match goal.status {
        _ if done && goal.place.is_some() => run("clean", vec![]),
        _ if done => wait(vec![]),
        Status::Ready => match shut(Step::Start, facts) {
            reasons if reasons.is_empty() => run("start", reasons),
            reasons => wait(reasons),
        },
        _ if goal.failed_brief.is_some() => {
            run("record --status ready --brief FILE", shut(Step::Requeue, facts))
        }
        Status::Blocked if goal.exhausted => {
            run("decide --rounds 1 --reason TEXT", shut(Step::Freeze, facts))
        }
        Status::Blocked => run("record --status ready", shut(Step::Start, facts)),
        status if (worktree_missing || goal.place.is_none()) && (status.is_active() || !stale.is_empty()) => {
            run("start", stale)
        }
        _ if matches!(goal.rebase, Some((_, false))) => run("rebase", vec![]),
        _ if !stale.is_empty() => match shut(Step::Rebase, facts) {
            reasons if reasons.is_empty() => run("rebase", stale),
            reasons => wait([stale, reasons].concat()),
        },
        Status::Verified => match shut(Step::Land, facts) {
            reasons if !reasons.is_empty() => wait(reasons),
            reasons if goal.spec.target.is_none() => run("land --onto BRANCH", reasons),
            reasons => run("land", reasons),
        },
        Status::Implemented => match shut(Step::Verify, facts) {
            reasons
                if [Code::StaleReview, Code::VerificationFailed, Code::VerdictFailed]
                    .iter()
                    .any(|&code| has(&reasons, code)) =>
            {
                run(&format!("review{invocation}"), reasons)
            }
            reasons if has(&reasons, Code::VerdictRequired) => run(&format!("verdict{invocation}"), reasons),
            reasons if reasons.is_empty() => {
                let words = if facts.attempt.commands.is_empty() { " --verification TEXT" } else { "" };
                let proof = match goal.spec.ui.as_ref().map(|slice| slice.role) {
                    Some(Role::FirstVerticalSlice) => {
                        " --backend real --evidence auth=PATH --evidence success=PATH --evidence failure=PATH"
                    }
                    Some(Role::Hardening) => " --final-ref REF --business-owner NAME",
                    _ => "",
                };
                run(&format!("record --status verified{words}{proof}"), reasons)
            }
            reasons => wait(reasons),
        },
        _ => run(&format!("review{invocation}"), vec![]),
    }
}
