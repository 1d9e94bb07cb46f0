//! Events, in words.

use super::{
    run::{contract, item},
    text::{BOLD, BUSY, DIM, GOOD, Render, Text},
};
use crate::{
    model::{
        event::{AgentRole, Event},
        run::RunEvent,
        text::{counted, joined},
    },
    ops::log::{Moment, Timeline},
};

/// What happened to a goal, in a sentence.
pub fn describe(event: &Event) -> String {
    let because =
        |reason: &Option<String>| reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let by =
        |word: &str, name: Option<String>| name.map(|name| format!(" {word} {name}")).unwrap_or_default();
    match event {
        Event::Created { spec } => format!("created: {}", spec.title),
        Event::Respecified { reason, .. } => format!("changed: {reason}"),
        Event::Started { worker, base, .. } => format!(
            "started on {}{}",
            base.commit.short(),
            by("by", worker.as_ref().map(|name| name.to_string()))
        ),
        Event::Transferred { to } => format!("transferred to {to}"),
        Event::ScopeAmended { amendment, .. } => format!("scope amended: {amendment}"),
        Event::SecretAllowed { path, fingerprints } => {
            format!("{} allowed in {path}", counted(fingerprints.len(), "secret"))
        }
        Event::BaseMoved { base } => format!("base moved to {}", base.commit.short()),
        Event::RebaseBegan { rebase } => format!(
            "rebase onto {} began, with {}",
            rebase.base.commit.short(),
            counted(rebase.conflicts.len(), "conflict")
        ),
        Event::Rebased => "rebased".to_owned(),
        Event::Frozen { round, frozen, receipt } => {
            format!(
                "round {round} frozen as tree {}{}",
                frozen.tree.short(),
                by("from", receipt.invocation.as_ref().map(|id| id.to_string()))
            )
        }
        Event::Vouched { .. } => "the same round frozen again".to_owned(),
        Event::Judged { verdict, .. } => {
            let reviewer = by("from", verdict.reviewer.as_ref().map(|name| name.to_string()));
            format!(
                "verdict{reviewer}: SPEC {}, QUALITY {}, {}",
                verdict.spec,
                verdict.quality,
                counted(verdict.findings.len(), "finding")
            )
        }
        Event::Tested { run } => format!(
            "verification{}: {}",
            if run.clean { " in a pristine checkout" } else { "" },
            joined(&run.results, "; ")
        ),
        Event::Decided { rounds, waived, accepted, reason } => {
            let parts = [
                rounds.map(|more| format!("granted {}", counted(more as usize, "round"))),
                (!waived.is_empty()).then(|| format!("waived {}", waived.join(", "))),
                accepted.then(|| "accepted the round".to_owned()),
            ];
            format!("{}: {reason}", joined(parts.into_iter().flatten(), ", "))
        }
        Event::Verified { proof } => format!("verified{}", because(&proof.verification)),
        Event::Blocked { halt } => format!("blocked: {}", halt.reason),
        Event::Failed { halt } => format!("failed: {}", halt.reason),
        Event::Requeued { reason } => format!("requeued{}", because(reason)),
        Event::Resumed { reason } => format!("returned to its worker{}", because(reason)),
        Event::Cancelled { reason } => format!("cancelled{}", because(reason)),
        Event::Commented { text } => format!("comment: {text}"),
        Event::Executed { role, invocation, program, exit, millis, confined } => {
            let role = if *role == AgentRole::Worker { "worker" } else { "reviewer" };
            format!(
                "{role} {program} ran{} as {invocation}, and exited {exit} after {millis} ms",
                if *confined { "" } else { " unconfined" }
            )
        }
        Event::Landed { commit, target, .. } => format!("landed on {target} as {}", commit.short()),
        Event::Released { saved_ref, .. } => {
            format!("workspace released{}", by("and its work saved at", saved_ref.clone()))
        }
    }
}

/// What happened to a run, in a sentence.
pub fn describe_run_event(event: &RunEvent) -> String {
    match event {
        RunEvent::Contract { name, state } => format!("contract {}", contract(name, state)),
        RunEvent::Uat { item: changed, reason } => format!(
            "acceptance item {}{}",
            item(changed),
            reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
        ),
        RunEvent::Commented { text } => format!("comment: {text}"),
    }
}

impl Render for Timeline {
    fn render(&self, text: &mut Text) {
        for moment in &self.events {
            let (at, subject, actor, what) = match moment {
                Moment::Goal { goal_id, entry } => {
                    (entry.at, goal_id.as_str(), &entry.actor, describe(&entry.event))
                }
                Moment::Run(entry) => {
                    (entry.at, self.run_id.as_str(), &entry.actor, describe_run_event(&entry.event))
                }
            };
            text.put(DIM, format!("{at:.0}  ")).put(BOLD, format!("{subject}  "));
            text.put(BUSY, actor.as_ref().map(|actor| format!("{actor}  ")).unwrap_or_default());
            // Later lines are indented, so that none can pose as an event.
            for (number, line) in what.lines().enumerate() {
                text.line(if number == 0 { line.to_owned() } else { format!("    {line}") });
            }
        }
        if self.checked {
            text.put(GOOD, "Every journal and every file matches its seal").line("");
        }
    }
}
