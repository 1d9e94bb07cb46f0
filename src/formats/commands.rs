//! The command lines that hints and `status` suggest. Capitals mark a value that the reader fills in.

use crate::model::{
    event::AgentRole,
    goal::{Goal, Status},
    next_action::{Action, Request},
    text::joined,
    ui::Role,
};

pub const GRANT_ROUNDS: &str = "decide --rounds 1 --reason TEXT";
pub const REQUEUE: &str = "record --status ready";
pub const REQUEUE_WITH_NEW_BRIEF: &str = "record --status ready --brief FILE";

/// The whole command line for a verb and its flags, such as `scope --add PATH`, on `goal`.
pub fn command_for(goal: &Goal, verb_and_flags: &str) -> String {
    let (verb, flags) = verb_and_flags.split_at(verb_and_flags.find(' ').unwrap_or(verb_and_flags.len()));
    format!("work-package {verb} --run {} --goal {}{flags}", goal.run, goal.id)
}

/// The verb and flags that add `entries` to a scope. A worker chose them, so they are quoted for the shell.
pub fn grant_scope(entries: &[String]) -> String {
    let flag = |entry: &String| {
        let separator = if entry.starts_with('-') { '=' } else { ' ' };
        format!("--add{separator}{}", shlex::try_quote(entry).unwrap_or("PATH".into()))
    };
    format!("scope {} --reason 'The worker asked for it'", joined(entries.iter().map(flag), " "))
}

/// The command that a person runs to take `action`, if there is one.
pub fn command_for_action(goal: &Goal, action: &Action, has_commands: bool) -> Option<String> {
    let on_goal = |verb_and_flags: &str| command_for(goal, verb_and_flags);
    let command = match action {
        Action::Nothing | Action::Wait => return None,
        Action::Start
            if goal.status == Status::Ready && goal.worker.is_none() && goal.spec.policy.requires_actor() =>
        {
            on_goal("start --worker NAME")
        }
        Action::Start => on_goal("start"),
        // A worker needs no command. `review` is what comes when it has finished.
        Action::Work | Action::ReturnToWorker(_) | Action::Freeze => on_goal(&review(goal)),
        Action::GiveUp => on_goal("record --status failed --reason TEXT"),
        Action::Verify => on_goal("verify"),
        Action::Verdict { .. } => on_goal(&verdict(goal)),
        Action::RecordVerified { .. } => on_goal(&record_verified(goal, has_commands)),
        Action::Rebase => on_goal("rebase"),
        Action::Land if goal.spec.target.is_none() => on_goal("land --onto BRANCH"),
        Action::Land => on_goal("land"),
        Action::Clean if goal.status == Status::Cancelled => on_goal("clean --force"),
        Action::Clean => on_goal("clean"),
        Action::AskPerson(request) => command_for_request(goal, request),
    };
    Some(if goal.spec.policy.requires_actor() { command + " --actor NAME" } else { command })
}

fn command_for_request(goal: &Goal, request: &Request) -> String {
    let on_goal = |verb_and_flags: &str| command_for(goal, verb_and_flags);
    match request {
        Request::Requeue => on_goal(REQUEUE),
        Request::RequeueWithNewBrief => on_goal(REQUEUE_WITH_NEW_BRIEF),
        Request::GrantRounds => on_goal(GRANT_ROUNDS),
        Request::GrantScope => on_goal(&grant_scope(goal.requested_scope())),
        Request::Transfer => on_goal("transfer --to NAME"),
        Request::RestateConfidence(AgentRole::Worker) => on_goal(&(review(goal) + " --confidence N")),
        Request::RestateConfidence(AgentRole::Reviewer) => on_goal(&verdict(goal)),
        Request::Cancel => on_goal("record --status cancelled --reason TEXT"),
        Request::Replan => format!("work-package plan --run {} --file FILE", goal.run),
        Request::RecordContract(name) => format!(
            "work-package contract --run {} --name {name} --revision REVISION --readiness READINESS --baseline BASELINE",
            goal.run
        ),
        Request::RepinContract(name) => on_goal(&format!("contract --name {name} --repin --reason TEXT")),
    }
}

fn review(goal: &Goal) -> String {
    format!("review{}", invocation_flag(goal))
}

fn verdict(goal: &Goal) -> String {
    let confidence = if goal.spec.policy.min_confidence.is_some() { " --confidence N" } else { "" };
    format!("verdict{}{confidence}", invocation_flag(goal))
}

fn invocation_flag(goal: &Goal) -> &'static str {
    if goal.spec.policy.require_invocation { " --invocation SOURCE:ID" } else { "" }
}

fn record_verified(goal: &Goal, has_commands: bool) -> String {
    let verification = if has_commands { "" } else { " --verification TEXT" };
    let proof = match goal.spec.ui.as_ref().map(|slice| slice.role) {
        Some(Role::FirstVerticalSlice) => {
            " --backend real --evidence auth=PATH --evidence success=PATH --evidence failure=PATH"
        }
        Some(Role::Hardening) => " --final-ref REF --business-owner NAME",
        _ => "",
    };
    format!("record --status verified{verification}{proof}")
}
