//! `verdict`: takes in a reviewer's verdict on the latest round.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, held::GoalTransaction};
use crate::{
    Code, Error, Result,
    formats::{
        encoding, forms,
        verdict::{GivenFinding, Submission, VerdictFile},
    },
    model::{
        event::Event,
        files,
        gates::{Attempt, Step},
        goal::{Goal, Status},
        ids::{Actor, Confidence, Digest, GoalId, Invocation},
        limits,
        round::{Finding, Receipt},
        verdict::{Grade, Remark, Severity, Verdict},
    },
    store::Package,
};

/// Take in the verdict on the latest round, from its verdictPath unless told otherwise
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct GiveVerdict {
    /// Read the verdict from this file, which holds JSON or the Markdown form
    #[arg(long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Whether the work does what the brief asks, and no more
    #[arg(long, ignore_case = true)]
    pub spec: Option<Grade>,
    /// Whether the work is well made
    #[arg(long, ignore_case = true)]
    pub quality: Option<Grade>,
    /// With --spec and --quality, a finding such as "BLOCKER src/a.rs:4-9 It panics."; may be repeated
    #[arg(long = "finding", value_name = "TEXT")]
    pub findings: Vec<GivenFinding>,
    /// With --spec and --quality, anything else for the worker to read
    #[arg(long, value_name = "TEXT")]
    pub notes: Option<String>,
    /// The name that the verdict bears, whatever it calls its reviewer. `drive` names its own reviewers.
    #[arg(skip)]
    #[serde(skip)]
    pub reviewer: Option<Actor>,
    /// Refuse unless this is the latest round
    #[arg(long, value_name = "N")]
    pub round: Option<usize>,
    /// The host's id for the agent run that reviewed
    #[arg(long, value_name = "SOURCE:ID")]
    pub invocation: Option<Invocation>,
    /// How sure the reviewer is, where the verdict does not say
    #[arg(long, value_name = "0..10")]
    pub confidence: Option<Confidence>,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// A verdict that is on the record.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VerdictTaken {
    /// The goal.
    pub goal_id: GoalId,
    /// Where it stands.
    pub status: Status,
    /// The round.
    pub round: usize,
    /// Who gave it.
    pub reviewer: Option<Actor>,
    /// Whether the work does what the brief asks.
    pub spec: Grade,
    /// Whether it is well made.
    pub quality: Grade,
    /// Whether the round passes: both do, and no finding blocks.
    pub passed: bool,
    /// The same in words, with the reasons if it failed.
    pub outcome: String,
    /// The open findings, of this round and earlier ones.
    pub findings: Vec<Finding>,
    /// How many more rounds may fail, if there is a limit.
    pub rounds_left: Option<usize>,
}

impl Operation for GiveVerdict {
    type Outcome = VerdictTaken;

    fn run(self, context: &Context) -> Result<VerdictTaken> {
        let mut held = context.hold(&self.who)?;
        require_latest_round(held.goal(), self.round)?;
        let handed_in = self.handed_in(&mut held)?;
        // A failing form that nobody handed in must not be buried by this verdict.
        if let Ok(Some(form)) = held.package.waiting_form()
            && form.digest != handed_in.digest
        {
            held.take_if_failing(form)?;
        }
        held.take_verdict(handed_in, Receipt { invocation: self.invocation, confidence: self.confidence })?;
        held.save()?;

        let goal = held.goal();
        let judged = goal.rounds.last().and_then(|round| round.verdicts.last());
        let judged = judged.expect("the round has just been judged");
        Ok(VerdictTaken {
            goal_id: goal.id.clone(),
            status: goal.status,
            round: goal.rounds.len(),
            reviewer: judged.verdict.reviewer.clone(),
            spec: judged.verdict.spec,
            quality: judged.verdict.quality,
            passed: judged.passing,
            outcome: judged.verdict.outcome(&goal.spec.policy.blocking),
            findings: goal.open_findings().cloned().collect(),
            rounds_left: goal.rounds_left(),
        })
    }
}

impl GiveVerdict {
    fn handed_in(&self, held: &mut GoalTransaction) -> Result<HandedIn> {
        let has_details = !self.findings.is_empty() || self.notes.is_some();
        let mut handed_in = match (&self.file, self.spec, self.quality) {
            (Some(file), None, None) if !has_details => {
                let bytes = held.context.read(file, limits::VERDICT)?;
                HandedIn::read(&bytes, held.goal()).map_err(|error| error.about(file.display()))?
            }
            (None, Some(spec), Some(quality)) => {
                let typed = VerdictFile {
                    schema: None,
                    round: None,
                    reviewer: None,
                    spec,
                    quality,
                    confidence: None,
                    findings: Some(self.findings.clone()),
                    notes: self.notes.clone(),
                };
                let submission = typed.submission()?;
                limits::VERDICT.check(submission.text.len())?;
                HandedIn { digest: Digest::of(&submission.text), submission, form: None }
            }
            (None, None, None) if !has_details => held.require_filled_form()?,
            _ => {
                let cause = "a verdict comes from a file, or from both --spec and --quality";
                return Err(Error::usage(cause, "Pass one or the other."));
            }
        };
        if self.reviewer.is_some() {
            handed_in.submission.verdict.reviewer = self.reviewer.clone();
        }
        Ok(handed_in)
    }
}

/// A verdict that has been read, and is not yet on the record.
pub(crate) struct HandedIn {
    submission: Submission,
    /// The digest of what was handed in, by which a repeat is known.
    digest: Digest,
    /// The bytes of the round's form, if it came from there.
    form: Option<Vec<u8>>,
}

impl HandedIn {
    /// Reads a verdict file on the latest round of `goal`.
    pub fn read(bytes: &[u8], goal: &Goal) -> Result<Self> {
        let text = encoding::decode(bytes)?;
        if let Some(title) = forms::title_of_another_verdict(&text, goal) {
            let latest = format!("round {} of {}", goal.rounds.len(), goal.id);
            let cause = format!("this is the verdict on {title}, not on {latest}");
            return Err(Error::new(
                Code::StaleReview,
                cause,
                format!("Review {latest}, and fill in its verdictPath."),
            ));
        }
        let submission = Submission::parse(&text, &goal.spec.policy.blocking)?;
        require_latest_round(goal, submission.round)?;
        Ok(Self { submission, digest: Digest::of(bytes), form: None })
    }

    /// Whether it would fail the round.
    pub fn fails(&self, goal: &Goal) -> bool {
        !self.submission.verdict.passes(&goal.spec.policy.blocking)
    }
}

fn require_latest_round(goal: &Goal, meant: Option<usize>) -> Result<()> {
    let latest = goal.rounds.len();
    let Some(meant) = meant.filter(|meant| *meant != latest) else { return Ok(()) };
    Err(Error::new(
        Code::StaleReview,
        format!("the latest round is {latest}, not {meant}"),
        "Review the latest round.",
    ))
}

impl Package {
    fn form_path(&self) -> PathBuf {
        self.round_path(self.goal.rounds.len(), files::VERDICT)
    }

    /// The latest round's verdict form, unless it is empty or as it was handed out.
    fn filled_form(&self) -> Result<Option<Vec<u8>>> {
        let name = files::round_file(self.goal.rounds.len(), files::VERDICT);
        let Some(blank) = self.entries.iter().find_map(|entry| entry.files.get(&name)) else {
            return Ok(None);
        };
        // An editor may have saved the blank form again, with other line endings.
        let is_filled = |bytes: &Vec<u8>| {
            let text = encoding::decode_lossy(bytes);
            !text.trim().is_empty() && Digest::of(&text) != *blank
        };
        Ok(self.form(&name, limits::VERDICT)?.filter(is_filled))
    }

    fn read_form(&self, bytes: Vec<u8>) -> Result<HandedIn> {
        let read =
            HandedIn::read(&bytes, &self.goal).map_err(|error| error.about(self.form_path().display()))?;
        Ok(HandedIn { form: Some(bytes), ..read })
    }

    /// The verdict in the latest round's form, if that is filled in and nobody has handed it in.
    /// A form that cannot be read is an error, since it may be meant to fail the round.
    pub(crate) fn waiting_form(&self) -> Result<Option<HandedIn>> {
        let Some(bytes) = self.filled_form()? else { return Ok(None) };
        let digest = Some(Digest::of(&bytes));
        if self
            .goal
            .rounds
            .last()
            .is_some_and(|round| round.verdicts.iter().any(|taken| taken.source == digest))
        {
            return Ok(None);
        }
        self.read_form(bytes).map(Some).map_err(|error| {
            let hint = format!("{} Or empty that form, if its verdict is not to count.", error.hint());
            error.with_hint(hint)
        })
    }
}

impl GoalTransaction<'_> {
    fn require_filled_form(&mut self) -> Result<HandedIn> {
        if let Some(bytes) = self.package.filled_form()? {
            return self.package.read_form(bytes);
        }
        if self.goal().rounds.is_empty() {
            // With no round there is no form, and the gates say so.
            self.pass(Step::Judge, Attempt::default())?;
        }
        let hint = "Have the reviewer fill it in, or pass --spec and --quality.";
        Err(Error::new(
            Code::VerdictRequired,
            format!("{} is not filled in", self.package.form_path().display()),
            hint,
        ))
    }

    /// Puts a waiting form on the record if it fails the round, so that no new round or other verdict
    /// buries its findings. A caller who may not hand it in, such as the worker, gets a warning.
    pub(crate) fn take_if_failing(&mut self, form: HandedIn) -> Result<()> {
        if form.fails(self.goal())
            && let Err(refusal) = self.take_verdict(form, Receipt::default())
        {
            let path = self.package.form_path();
            let warning =
                format!("the failing verdict in {} is not on the record: {refusal}", path.display());
            self.context.progress().warn(&warning);
        }
        self.save()
    }

    /// Adds a verdict to the latest round, unless it is that round's last word already.
    pub(crate) fn take_verdict(&mut self, handed_in: HandedIn, receipt: Receipt) -> Result<()> {
        let HandedIn { submission, digest, form } = handed_in;
        let Receipt { invocation, confidence } = receipt;
        let (goal, source) = (self.goal(), Some(digest));
        let mut verdict = crate::formats::verdict::redacted(submission.verdict);
        verdict.confidence = verdict.confidence.or(confidence);
        let signed = verdict.reviewer.is_some();
        verdict.reviewer = verdict.reviewer.or(self.author.actor.clone());

        let (number, given) =
            goal.rounds.last().map_or((0, &[][..]), |round| (round.number, &round.verdicts));
        let same_reviewer =
            |last: &Verdict| signed || verdict.reviewer.is_none() || last.reviewer == verdict.reviewer;
        let repeats = given.last().is_some_and(|last| {
            last.source == source
                && same_reviewer(&last.verdict)
                && (invocation.is_none() || last.invocation == invocation)
                && last.verdict.confidence >= verdict.confidence
        });
        if repeats {
            return Ok(());
        }
        let copy = files::round_file(number, &files::taken_verdict(given.len() + 1));
        if verdict.fails_an_axis() && verdict.findings.is_empty() && submission.has_notes {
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
        let attempt = Attempt {
            named: verdict.reviewer.clone(),
            invocation: invocation.clone(),
            passing: verdict.passes(&goal.spec.policy.blocking),
            ..Attempt::default()
        };
        self.pass(Step::Judge, attempt)?;
        self.package.attach(&[&copy], submission.text);
        if let Some(bytes) = form {
            self.package.attach(&[&files::round_file(number, files::VERDICT)], bytes);
        }
        self.record(Event::Judged { verdict, invocation, source })
    }
}
