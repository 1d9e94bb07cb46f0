//! Describes the events of goals and runs in words, for `log` and the HTML page.

use super::{
    run::{describe_contract, describe_uat_item},
    text::{BOLD, BUSY, DIM, GOOD, Render, Text},
};
use crate::{
    model::{
        agent::AgentRun,
        event::Event,
        ids::{Confidence, Invocation},
        journal::Entry,
        run::RunEvent,
        text::{counted, joined},
        verdict::Severity,
    },
    ops::log::{Timeline, TimelineEvent},
};

/// Describes a goal's event in one sentence. `blocking` lists the severities that fail the goal's rounds.
pub fn describe(event: &Event, blocking: &[Severity]) -> String {
    match event {
        Event::Created { spec } => format!("created: {}", spec.title),
        Event::Respecified { reason, .. } => format!("changed: {reason}"),
        Event::Started { worker, base, .. } => {
            format!("started on {}{}", base.commit.short(), optional_phrase("by", worker))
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
        Event::SetupFailed { command, log } => format!("the setup command `{command}` failed; see {log}"),
        Event::Frozen { round, frozen, receipt } => {
            format!(
                "round {round} frozen as tree {}{}",
                frozen.tree.short(),
                describe_receipt(&receipt.invocation, receipt.confidence)
            )
        }
        Event::Refrozen { receipt } => {
            format!(
                "the same round frozen again{}",
                describe_receipt(&receipt.invocation, receipt.confidence)
            )
        }
        Event::Judged { verdict, invocation, .. } => {
            let reviewer = optional_phrase("from", &verdict.reviewer);
            let receipt = describe_receipt(invocation, verdict.confidence);
            format!(
                "verdict{reviewer}{receipt}: SPEC {}, QUALITY {}, {}; the round {}",
                verdict.spec,
                verdict.quality,
                counted(verdict.findings.len(), "finding"),
                verdict.outcome(blocking)
            )
        }
        Event::Tested { run } => {
            let caches = if run.clean { " with no caches" } else { "" };
            format!("verification{caches}: {}", joined(&run.results, "; "))
        }
        Event::Decided { rounds, waived, accepted, reason } => {
            let mut decisions = Vec::new();
            if let Some(granted) = rounds {
                decisions.push(format!("granted {}", counted(*granted as usize, "round")));
            }
            if !waived.is_empty() {
                decisions.push(format!("waived {}", waived.join(", ")));
            }
            if *accepted {
                decisions.push("accepted the round".to_owned());
            }
            format!("{}: {reason}", decisions.join(", "))
        }
        Event::Verified { proof } => format!("verified{}", reason_suffix(&proof.verification)),
        Event::Blocked { halt } => format!("blocked: {}", halt.reason),
        Event::Failed { halt } => format!("failed: {}", halt.reason),
        Event::Requeued { reason } => format!("requeued{}", reason_suffix(reason)),
        Event::Resumed { reason } => format!("returned to its worker{}", reason_suffix(reason)),
        Event::Returned { reason } => format!("returned to the worker: {reason}"),
        Event::Cancelled { reason } => format!("cancelled{}", reason_suffix(reason)),
        Event::Commented { text } => format!("comment: {text}"),
        Event::Executed(run) => describe_agent_run(run),
        Event::Landed { commit, target, .. } => format!("landed on {target} as {}", commit.short()),
        Event::Released { saved_ref } => {
            format!("workspace released{}", optional_phrase("and its work saved at", saved_ref))
        }
    }
}

fn describe_agent_run(run: &AgentRun) -> String {
    let AgentRun { role, invocation, program, exit, millis, .. } = run;
    let name = run.agent.as_ref().map_or(program.as_str(), |name| name.as_str());
    let unconfined = if run.confined { "" } else { " unconfined" };
    let mut text =
        format!("{role} {name} ran{unconfined} as {invocation}, and exited {exit} after {millis} ms");
    if !run.usage.is_empty() {
        text += &format!(" ({})", run.usage);
    }
    text += &optional_phrase("because it", &run.fault);
    for refusal in &run.refused_by_host {
        text += &format!("\nits host refused {refusal}");
    }
    text
}

/// Returns `: REASON`, or nothing if no reason was given.
fn reason_suffix(reason: &Option<String>) -> String {
    reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
}

/// Returns a phrase such as ` by alice`, or nothing if there is no value.
fn optional_phrase(words: &str, value: &Option<impl std::fmt::Display>) -> String {
    value.as_ref().map(|value| format!(" {words} {value}")).unwrap_or_default()
}

/// Returns ` in INVOCATION with confidence N`, leaving out the parts that are unknown.
fn describe_receipt(invocation: &Option<Invocation>, confidence: Option<Confidence>) -> String {
    optional_phrase("in", invocation) + &optional_phrase("with confidence", &confidence)
}

/// Describes a run's event in one sentence.
pub fn describe_run_event(event: &RunEvent) -> String {
    match event {
        RunEvent::Contract { name, state } => format!("contract {}", describe_contract(name, state)),
        RunEvent::Uat { item, reason } => {
            format!("acceptance item {}{}", describe_uat_item(item), reason_suffix(reason))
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
            match moment {
                TimelineEvent::Goal { goal_id, entry, blocking, .. } => {
                    put_prefix(text, entry, goal_id.as_str());
                    put_description(text, &describe(&entry.event, blocking));
                }
                TimelineEvent::Run(entry) => {
                    put_prefix(text, entry, self.run_id.as_str());
                    put_description(text, &describe_run_event(&entry.event));
                }
            }
        }
        if self.checked {
            text.put(GOOD, "Every journal and every file matches its seal").line("");
        }
    }
}

/// Starts an event's line with its time, the goal or run that it happened to, and its actor.
fn put_prefix<E>(text: &mut Text, entry: &Entry<E>, subject: &str) {
    text.put(DIM, format!("{:.0}  ", entry.at)).put(BOLD, format!("{subject}  "));
    text.put(BUSY, entry.actor.as_ref().map(|actor| format!("{actor}  ")).unwrap_or_default());
}

/// Indents every line after the first, so that no line of a comment can be mistaken for another event.
fn put_description(text: &mut Text, description: &str) {
    for (index, line) in description.lines().enumerate() {
        let indent = if index == 0 { "" } else { "    " };
        text.line(format!("{indent}{line}"));
    }
}
