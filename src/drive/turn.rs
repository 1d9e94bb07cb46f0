//! Whose turn it is on a goal. The journal alone says, so a `drive` that was killed picks up there.

use crate::model::{
    event::{AgentRole, Event},
    goal::{Goal, Status},
    ids::Invocation,
    journal::Entry,
    policy::Budget,
    text::{counted, some_of},
};

/// The source of the invocations that `drive` makes.
pub const SOURCE: &str = "drive";
/// Opens the comment by which work goes back to its worker.
pub const RETURNED: &str = "Returned to the worker: ";
/// How often a worker may try where the policy gives no number.
const TRIES: usize = 3;

/// What moves a goal on.
#[derive(Debug, PartialEq)]
pub enum Turn {
    Start,
    /// Run the worker, and tell it why the work came back if it did.
    Work(Option<String>),
    /// Put on the record why the work goes back.
    Return(String),
    Freeze,
    Verify,
    Review,
    Record,
    /// Land it if that is asked for.
    Deliver,
    Quarantine(String),
    /// Nothing, until a person acts.
    Rest,
}

/// The turn of a goal with this journal. `has_commands` says whether it has verification commands.
pub fn of(goal: &Goal, entries: &[Entry<Event>], has_commands: bool) -> Turn {
    match goal.status {
        Status::Ready => return Turn::Start,
        Status::Verified => return Turn::Deliver,
        Status::Blocked | Status::Failed | Status::Cancelled => return Turn::Rest,
        Status::InProgress | Status::Implemented => {}
    }
    let mut newest_first = entries.iter().rev().map(|entry| &entry.event);
    match newest_first.find(|event| ends_a_turn(event)) {
        Some(Event::Executed { .. }) => Turn::Freeze,
        Some(Event::Started { .. }) if only_lacks_review(entries) => Turn::Freeze,
        Some(event @ Event::Commented { .. }) => work(goal, entries, returned(event)),
        Some(Event::Rebased) => match &goal.conflicts().collect::<Vec<_>>()[..] {
            [] => Turn::Freeze,
            paths => Turn::Return(format!(
                "the target has moved, and the work conflicts with it in {}",
                some_of(paths)
            )),
        },
        Some(Event::Frozen { .. } | Event::Vouched { .. }) if goal.tree_has_failed() => {
            Turn::Return("this very tree has failed review, and has to change".to_owned())
        }
        _ if goal.status == Status::InProgress => work(goal, entries, None),
        _ => match goal.current_round() {
            None => Turn::Freeze,
            Some(round) if has_commands && !round.last_test().is_some_and(|run| run.passed()) => Turn::Verify,
            Some(round) if goal.spec.policy.wants_verdict() && round.awaits_verdict() => Turn::Review,
            Some(_) => Turn::Record,
        },
    }
}

/// The latest run of a worker that came to a good end.
pub fn last_work(entries: &[Entry<Event>]) -> Option<&Invocation> {
    entries.iter().rev().find_map(|entry| match &entry.event {
        Event::Executed { role: AgentRole::Worker, exit: 0, invocation, .. } => Some(invocation),
        _ => None,
    })
}

/// Whether the goal was set aside for its reviewer's failure, and nothing has changed since.
fn only_lacks_review(entries: &[Entry<Event>]) -> bool {
    let mut since = entries.iter().rev().map(|entry| &entry.event);
    let last = since.find(|event| {
        !matches!(event, Event::Started { .. } | Event::Requeued { .. } | Event::Commented { .. })
    });
    matches!(last, Some(Event::Failed { halt }) if halt.in_review)
}

fn ends_a_turn(event: &Event) -> bool {
    match event {
        // Someone's own `exec` may have been a look around.
        Event::Executed { role: AgentRole::Worker, exit: 0, invocation, .. } => {
            invocation.as_str().split(':').next() == Some(SOURCE)
        }
        Event::Commented { .. } => returned(event).is_some(),
        Event::Started { .. }
        | Event::Rebased
        | Event::Frozen { .. }
        | Event::Vouched { .. }
        | Event::Judged { .. }
        | Event::Decided { .. }
        | Event::Resumed { .. }
        | Event::Verified { .. } => true,
        _ => false,
    }
}

fn returned(event: &Event) -> Option<&str> {
    match event {
        Event::Commented { text } => text.strip_prefix(RETURNED),
        _ => None,
    }
}

/// The worker's turn, if the budget has one left. Work that came back counts as a failed round does.
fn work(goal: &Goal, entries: &[Entry<Event>], why: Option<&str>) -> Turn {
    let is_fresh_start = |event: &&Event| matches!(event, Event::Requeued { .. } | Event::Decided { .. });
    let attempt = entries.iter().rev().map(|entry| &entry.event).take_while(|event| !is_fresh_start(event));
    let spent = match goal.spec.policy.max_rounds {
        // With no limit, only a worker that has stopped changing anything is given up on.
        Budget::Unlimited => {
            let since_round = attempt.clone().take_while(|event| !matches!(event, Event::Frozen { .. }));
            since_round.filter_map(returned).count() >= TRIES
        }
        Budget::Rounds(_) => {
            attempt.clone().filter_map(returned).count() >= goal.rounds_left().unwrap_or(TRIES).max(1)
        }
    };
    if !spent {
        return Turn::Work(why.map(str::to_owned));
    }
    let runs = entries
        .iter()
        .filter(|entry| matches!(entry.event, Event::Executed { role: AgentRole::Worker, exit: 0, .. }));
    let last = why.and_then(|why| why.lines().next()).unwrap_or("the last round failed review");
    // The later returns may only follow from the first, as when a test leaves a file behind.
    let first =
        attempt.filter_map(returned).last().and_then(|why| why.lines().next()).filter(|first| *first != last);
    let first = first.map(|first| format!("; at first: {first}")).unwrap_or_default();
    Turn::Quarantine(format!(
        "the round budget is spent after {}: {last}{first}",
        counted(runs.count(), "attempt")
    ))
}
