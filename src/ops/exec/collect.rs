//! Moves an agent's report or verdict from its outbox into the goal's package, after the agent has ended.

use super::{outbox::Outbox, supervise::EXIT_TIMED_OUT};
use crate::{
    Result,
    formats::{encoding, forms, verdict},
    model::{event::AgentRole, files, goal::Status, ids::Invocation},
    ops::{
        Context, Operation, Who,
        record::{Details, Record},
        verdict::GiveVerdict,
    },
    os::disk,
    store::Package,
    workflow::verdicts::ReadVerdict,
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
    /// Collects the form of an agent that ended with the status `exit`. Returns `None` if the agent wrote
    /// nothing that counts, and an error if what it wrote is refused.
    pub fn collect(&self, exit: i32) -> Result<Option<CollectedForm>> {
        let Some(form) = self.outbox.read_filled_form()? else { return Ok(None) };
        match self.role {
            AgentRole::Worker => Ok(Some(self.accept_report(form)?)),
            AgentRole::Reviewer if self.verdict_counts(&form, exit) => Ok(Some(self.accept_verdict(form)?)),
            AgentRole::Reviewer => Ok(None),
        }
    }

    /// A verdict normally counts only if the reviewer exited with 0. But a reviewer that fails the work may
    /// say so in its exit status too, so a failing verdict also counts after an ordinary failure.
    fn verdict_counts(&self, verdict: &[u8], exit: i32) -> bool {
        if exit == 0 {
            return true;
        }
        // From 124 up, a status means a timeout, a command that could not be run, or a signal.
        let is_ordinary_failure = exit < EXIT_TIMED_OUT;
        let goal = &self.package.goal;
        is_ordinary_failure && ReadVerdict::parse(verdict, goal).is_ok_and(|verdict| verdict.fails(goal))
    }

    /// Writes the report to the package, and blocks the goal if the report says that the worker is blocked.
    fn accept_report(&self, bytes: Vec<u8>) -> Result<CollectedForm> {
        disk::replace(&self.package.path(files::REPORT), &bytes, 0o666)?;
        if let Some(reason) = forms::report_blocker(&encoding::decode_lossy(&bytes)) {
            let details = Details { reason: Some(reason), ..Details::default() };
            Record { status: Status::Blocked, details, who: self.who.clone() }.run(self.context)?;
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
