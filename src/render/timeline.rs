//! Events, in words.

use super::{
    run::{describe_contract, describe_uat_item},
    text::{BOLD, BUSY, DIM, GOOD, Render, Text},
};
use crate::{
    model::{
        event::Event,
        ids::{Confidence, Invocation},
        run::RunEvent,
        text::{counted, joined},
        verdict::Severity,
    },
    ops::log::{Moment, Timeline},
};

/// What happened to a goal, in a sentence. `blocking` are the severities that fail its rounds.
pub fn describe(event: &Event, blocking: &[Severity]) -> String {
    match event {
        Event::Created { spec } => format!("created: {}", spec.title),
        Event::Respecified { reason, .. } => format!("changed: {reason}"),
        Event::Started { worker, base, .. } => {
            format!("started on {}{}", base.commit.short(), phrase("by", worker))
        }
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
        Event::SetUp => "setup ran again".to_owned(),
        Event::Frozen { round, frozen, receipt } => {
            format!(
                "round {round} frozen as tree {}{}",
                frozen.tree.short(),
                receipted(&receipt.invocation, receipt.confidence)
            )
        }
        Event::Refrozen { receipt } => {
            format!("the same round frozen again{}", receipted(&receipt.invocation, receipt.confidence))
        }
        Event::Judged { verdict, invocation, .. } => {
            let reviewer = phrase("from", &verdict.reviewer);
            let receipt = receipted(invocation, verdict.confidence);
            format!(
                "verdict{reviewer}{receipt}: SPEC {}, QUALITY {}, {}; the round {}",
                verdict.spec,
                verdict.quality,
                counted(verdict.findings.len(), "finding"),
                verdict.outcome(blocking)
            )
        }
        Event::Tested { run } => format!(
            "verification{}: {}",
            if run.clean { " with no caches" } else { "" },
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
        Event::Returned { reason } => format!("returned to the worker: {reason}"),
        Event::Cancelled { reason } => format!("cancelled{}", because(reason)),
        Event::Commented { text } => format!("comment: {text}"),
        Event::Executed { role, invocation, program, exit, millis, confined } => {
            format!(
                "{role} {program} ran{} as {invocation}, and exited {exit} after {millis} ms",
                if *confined { "" } else { " unconfined" }
            )
        }
        Event::Landed { commit, target, .. } => format!("landed on {target} as {}", commit.short()),
        Event::Released { saved_ref } => {
            format!("workspace released{}", phrase("and its work saved at", saved_ref))
        }
    }
}

fn because(reason: &Option<String>) -> String {
    reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
}

/// ` by alice`, or nothing if there is no value.
fn phrase(words: &str, value: &Option<impl std::fmt::Display>) -> String {
    value.as_ref().map(|value| format!(" {words} {value}")).unwrap_or_default()
}

fn receipted(invocation: &Option<Invocation>, confidence: Option<Confidence>) -> String {
    phrase("in", invocation) + &phrase("with confidence", &confidence)
}

/// What happened to a run, in a sentence.
pub fn describe_run_event(event: &RunEvent) -> String {
    match event {
        RunEvent::Contract { name, state } => format!("contract {}", describe_contract(name, state)),
        RunEvent::Uat { item: changed, reason } => {
            format!("acceptance item {}{}", describe_uat_item(changed), because(reason))
        }
        RunEvent::Targeted { target } => format!("the run lands on {target}"),
        RunEvent::Tested { run, .. } => {
            format!("verification of the whole run: {}", joined(&run.results, "; "))
        }
        RunEvent::Commented { text } => format!("comment: {text}"),
    }
}

impl Render for Timeline {
    fn render(&self, text: &mut Text) {
        for moment in &self.events {
            let (at, subject, actor, what) = match moment {
                Moment::Goal { goal_id, entry, blocking, .. } => {
                    (entry.at, goal_id.as_str(), &entry.actor, describe(&entry.event, blocking))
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
