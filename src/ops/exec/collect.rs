//! Moves an agent's report or verdict from its outbox into the goal's package, after the agent has ended.

use std::path::Path;

use super::{outbox::Outbox, supervise::EXIT_TIMED_OUT};
use crate::{
    Result,
    formats::{encoding, forms, report, verdict},
    model::{
        agent::AgentRun,
        event::{AgentRole, Event, Halt},
        files,
        gates::Step,
        goal::Status,
        ids::Invocation,
    },
    ops::{Context, Operation, Who, verdict::GiveVerdict},
    os::disk,
    store::Package,
    workflow::{scope_requests, transaction, verdicts::ReadVerdict},
};

/// Collects the form of one agent.
pub(super) struct FormCollector<'a> {
    pub context: &'a Context,
    /// The goal, and the agent's name if it has one.
    pub who: &'a Who,
    pub role: AgentRole,
    pub invocation: &'a Invocation,
    /// The package as it was when the agent started.
    pub package: &'a Package,
    pub outbox: &'a Outbox,
    /// The directory that the agent ran in.
    pub workspace: &'a Path,
    /// Whether the agent may have been handed the package's own form, and could write there.
    pub may_use_package_form: bool,
    /// Whether a verdict is recorded under the name in `who`, whatever name the reviewer wrote in it.
    /// `drive` needs this, because it chooses the names of its reviewers.
    pub overrides_reviewer: bool,
}

/// A report or verdict that was accepted.
pub(super) struct CollectedForm {
    /// The path relative to the package.
    pub name: String,
    pub bytes: Vec<u8>,
}

impl FormCollector<'_> {
    /// Collects the form of an agent that has ended, perhaps with a final `answer`. Returns `None` if the agent
    /// wrote nothing that counts, and an error if what it wrote is refused.
    pub fn collect(&self, run: &AgentRun, answer: Option<&str>) -> Result<Option<CollectedForm>> {
        let mut form = self.outbox.read_filled_form()?;
        if form.is_none() && self.may_use_package_form {
            form = self.outbox.read_filled_form_in_package()?;
        }
        match self.role {
            AgentRole::Worker => form.map(|report| self.accept_report(report)).transpose(),
            AgentRole::Reviewer => {
                let verdict =
                    self.choose_verdict(form, answer).filter(|verdict| self.verdict_counts(verdict, run));
                verdict.map(|verdict| self.accept_verdict(verdict)).transpose()
            }
        }
    }

    /// A reviewer may give a verdict in the form, in its answer, or in both. The form counts, unless only
    /// the answer fails the round.
    fn choose_verdict(&self, form: Option<Vec<u8>>, answer: Option<&str>) -> Option<Vec<u8>> {
        let answer = answer.and_then(verdict::answer::verdict_in).map(|text| text.as_bytes().to_vec());
        match (form, answer) {
            (Some(form), Some(answer)) if self.fails_round(&answer) && !self.fails_round(&form) => {
                Some(answer)
            }
            (form, answer) => form.or(answer),
        }
    }

    fn fails_round(&self, verdict: &[u8]) -> bool {
        let goal = &self.package.goal;
        ReadVerdict::parse(verdict, goal).is_ok_and(|verdict| verdict.fails(goal))
    }

    /// A verdict normally counts only if the reviewer has finished. But a reviewer that fails the work may
    /// say so in its exit status too, so a failing verdict also counts after an ordinary failure.
    fn verdict_counts(&self, verdict: &[u8], run: &AgentRun) -> bool {
        // From 124 up, a status means a timeout, a command that could not be run, or a signal.
        run.has_finished() || (run.exit < EXIT_TIMED_OUT && self.fails_round(verdict))
    }

    /// Writes the report to the package, and blocks the goal if the worker asks for scope or says that it is blocked.
    fn accept_report(&self, bytes: Vec<u8>) -> Result<CollectedForm> {
        disk::replace(&self.package.path(files::REPORT), &bytes, 0o666)?;
        let text = encoding::decode_lossy(&bytes);
        let blocker = report::blocker(&text).map(|reason| Halt { reason, ..Halt::default() });
        if blocker.is_some() || !report::scope_requests(&text).is_empty() {
            // The scope may have grown while the worker ran, so the request is judged against the latest.
            transaction::on_goal(self.context, self.who, |tx| {
                let request = scope_requests::unmet_request(tx.goal(), self.workspace, &text);
                let halt = match (request, blocker.clone()) {
                    // Workers often declare a block only because they lack the scope, so a grant ends both.
                    (Some(request), Some(blocker)) if report::scope_requests(&blocker.reason).is_empty() => {
                        let reason = format!(
                            "{}; it also says that it is blocked: {}",
                            request.reason, blocker.reason
                        );
                        Some(Halt { reason, ..request })
                    }
                    (request, blocker) => request.or(blocker),
                };
                if let Some(halt) = halt.filter(|_| tx.goal().status != Status::Blocked) {
                    tx.require(Step::RecordBlockedOrFailed)?;
                    tx.record(Event::Blocked { halt })?;
                }
                tx.commit()
            })?;
        }
        Ok(CollectedForm { name: files::REPORT.to_owned(), bytes })
    }

    /// Records the verdict for the round that was the latest when the reviewer started.
    fn accept_verdict(&self, mut bytes: Vec<u8>) -> Result<CollectedForm> {
        let round = self.package.goal.rounds.len();
        let mut reviewer = None;
        if self.overrides_reviewer {
            bytes = quote_reviewer_lines(&bytes)?;
            reviewer = self.who.actor.clone();
        }
        let file = self.outbox.verdict_path();
        disk::replace(&file, &bytes, 0o666)?;
        let request = GiveVerdict {
            file: Some(file),
            round: Some(round),
            reviewer,
            invocation: Some(self.invocation.clone()),
            who: self.who.clone(),
            ..GiveVerdict::default()
        };
        request.run(self.context)?;

        // The round's form is written only now that the gates have accepted the verdict. If a refused
        // verdict were left there, `record` would pick it up later under another reviewer's name.
        let name = files::round_file(round, files::VERDICT);
        disk::replace(&self.package.path(&name), &bytes, 0o666)?;
        Ok(CollectedForm { name, bytes })
    }
}

/// Turns the `Reviewer:` lines of a Markdown verdict into quotations, which the verdict reader ignores.
fn quote_reviewer_lines(bytes: &[u8]) -> Result<Vec<u8>> {
    let text = encoding::decode(bytes)?;
    if verdict::is_json(&text) {
        return Ok(text.into_bytes());
    }
    Ok(forms::quote_field(&text, "reviewer").into_bytes())
}
