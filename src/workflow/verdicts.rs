//! Reads verdicts and puts them on the record, for `verdict` and for the verbs that find a filled-in form.

use std::path::PathBuf;

use super::transaction::GoalTransaction;
use crate::{
    Code, Error, Result,
    formats::{
        encoding, forms,
        verdict::{Submission, redacted},
    },
    model::{
        event::Event,
        files,
        gates::Step,
        goal::Goal,
        ids::Digest,
        limits,
        round::Receipt,
        verdict::{Remark, Severity},
    },
    store::Package,
};

/// A verdict that has been read, and is not on the record yet.
pub struct ReadVerdict {
    pub submission: Submission,
    /// The digest of what it was read from, which recognises a repeat.
    pub digest: Digest,
    /// The bytes of the round's form, if it was read from there.
    form: Option<Vec<u8>>,
}

impl ReadVerdict {
    /// Reads a verdict file, which must be about the latest round of `goal`.
    pub fn parse(bytes: &[u8], goal: &Goal) -> Result<Self> {
        let text = encoding::decode(bytes)?;
        if let Some(title) = forms::title_of_another_verdict(&text, goal) {
            let latest = format!("round {} of {}", goal.rounds.len(), goal.id);
            let message = format!("this is the verdict on {title}, not on {latest}");
            return Err(Error::new(
                Code::StaleReview,
                message,
                format!("Review {latest}, and fill in its verdictPath."),
            ));
        }
        let submission = Submission::parse(&text, &goal.spec.policy.blocking)?;
        require_latest_round(goal, submission.round)?;
        Ok(Self { submission, digest: Digest::of(bytes), form: None })
    }

    /// A verdict that was given as flags.
    pub fn typed(submission: Submission) -> Self {
        Self { digest: Digest::of(&submission.text), submission, form: None }
    }

    /// Whether it would fail the round.
    pub fn fails(&self, goal: &Goal) -> bool {
        !self.submission.verdict.passes(&goal.spec.policy.blocking)
    }
}

/// Refuses if the verdict is `meant` for another round than the latest.
pub fn require_latest_round(goal: &Goal, meant: Option<usize>) -> Result<()> {
    let latest = goal.rounds.len();
    match meant {
        Some(meant) if meant != latest => Err(Error::new(
            Code::StaleReview,
            format!("the latest round is {latest}, not {meant}"),
            "Review the latest round.",
        )),
        _ => Ok(()),
    }
}

/// The form for the verdict on the latest round.
pub fn form_path(package: &Package) -> PathBuf {
    package.round_path(package.goal.rounds.len(), files::VERDICT)
}

/// The verdict in the latest round's form, if someone has filled that in.
pub fn filled_form(package: &Package) -> Result<Option<ReadVerdict>> {
    bytes_of_filled_form(package)?.map(|bytes| parse_form(package, bytes)).transpose()
}

/// The verdict in the latest round's form, if that is filled in and not on the record yet. A form that
/// cannot be read is an error, since it may be meant to fail the round.
pub fn waiting_form(package: &Package) -> Result<Option<ReadVerdict>> {
    let Some(bytes) = bytes_of_filled_form(package)? else { return Ok(None) };
    let digest = Digest::of(&bytes);
    let mut on_record = package.goal.rounds.last().into_iter().flat_map(|round| &round.verdicts);
    if on_record.any(|judged| judged.source.as_ref() == Some(&digest)) {
        return Ok(None);
    }
    parse_form(package, bytes).map(Some).map_err(suggest_emptying_form)
}

pub fn suggest_emptying_form(error: Error) -> Error {
    let hint = format!("{} Or empty that form, if its verdict is not to count.", error.hint());
    error.with_hint(hint)
}

fn bytes_of_filled_form(package: &Package) -> Result<Option<Vec<u8>>> {
    let name = files::round_file(package.goal.rounds.len(), files::VERDICT);
    let Some(blank_digest) = package.entries.iter().find_map(|entry| entry.files.get(&name)) else {
        return Ok(None);
    };
    let Some(bytes) = package.form(&name, limits::VERDICT)? else { return Ok(None) };
    // The text is compared, since an editor may have saved the blank form with other line endings.
    let text = encoding::decode_lossy(&bytes);
    let is_blank = text.trim().is_empty() || Digest::of(&text) == *blank_digest;
    Ok(if is_blank { None } else { Some(bytes) })
}

fn parse_form(package: &Package, bytes: Vec<u8>) -> Result<ReadVerdict> {
    let read = ReadVerdict::parse(&bytes, &package.goal)
        .map_err(|error| error.about(form_path(package).display()))?;
    Ok(ReadVerdict { form: Some(bytes), ..read })
}

/// Commits a waiting form if it fails the round, so that a new round or another verdict cannot bury its
/// findings. A caller who may not give verdicts, such as the worker, only gets a warning.
pub fn commit_if_failing(tx: &mut GoalTransaction, form: ReadVerdict) -> Result<()> {
    if form.fails(tx.goal())
        && let Err(error) = record(tx, form, Receipt::default())
    {
        let path = form_path(&tx.package);
        tx.context
            .progress()
            .warn(&format!("the failing verdict in {} is not on the record: {error}", path.display()));
    }
    tx.commit()
}

/// Adds a verdict to the latest round, unless it only repeats that round's last verdict.
pub fn record(tx: &mut GoalTransaction, read: ReadVerdict, receipt: Receipt) -> Result<()> {
    let ReadVerdict { submission, digest, form } = read;
    let Receipt { invocation, confidence } = receipt;
    let round = tx.goal().rounds.len();
    let earlier = tx.goal().rounds.last().map_or(&[][..], |round| &round.verdicts);

    let mut verdict = redacted(submission.verdict);
    let is_signed = verdict.reviewer.is_some();
    verdict.confidence = verdict.confidence.or(confidence);
    verdict.reviewer = verdict.reviewer.or(tx.author.actor.clone());
    let is_repeat = earlier.last().is_some_and(|last| {
        last.source.as_ref() == Some(&digest)
            && (is_signed || verdict.reviewer.is_none() || last.verdict.reviewer == verdict.reviewer)
            && (invocation.is_none() || last.invocation == invocation)
            && last.verdict.confidence >= verdict.confidence
    });
    if is_repeat {
        return Ok(());
    }

    let copy = files::round_file(round, &files::recorded_verdict_file(earlier.len() + 1));
    if verdict.has_failing_grade() && verdict.findings.is_empty() && submission.has_notes {
        // The worker is pointed at the open findings, and must not be left with none.
        let text = format!(
            "The review failed the work and marks no finding. Read all of it, in the package's {copy}."
        );
        verdict.findings.push(Remark {
            severity: Severity::Important,
            path: None,
            line: None,
            end_line: None,
            text,
        });
    }
    let passing = verdict.passes(&tx.goal().spec.policy.blocking);
    tx.require(Step::Verdict {
        reviewer: verdict.reviewer.clone(),
        invocation: invocation.clone(),
        passing,
    })?;
    tx.package.attach(&[&copy], submission.text);
    if let Some(bytes) = form {
        tx.package.attach(&[&files::round_file(round, files::VERDICT)], bytes);
    }
    tx.record(Event::Judged { verdict, invocation, source: Some(digest) })
}
