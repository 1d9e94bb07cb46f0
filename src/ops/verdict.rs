//! `verdict`: takes in a reviewer's verdict on the latest round.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, held::Held};
use crate::{
    Code, Error, Result,
    model::{
        event::Event,
        forms,
        gates::{Attempt, Step},
        goal::Status,
        ids::{Actor, Confidence, Digest, GoalId, Invocation},
        limits,
        round::Finding,
        text,
        verdict::{self, Grade, Verdict},
    },
};

/// Take in the verdict on the latest round, from its verdictPath unless told otherwise
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct GiveVerdict {
    /// Read the verdict from this file
    #[arg(long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Whether the work does what the brief asks, and no more
    #[arg(long, ignore_case = true)]
    pub spec: Option<Grade>,
    /// Whether the work is well made
    #[arg(long, ignore_case = true)]
    pub quality: Option<Grade>,
    /// With --spec and --quality, a finding such as "BLOCKER src/a.rs:4 It panics."; may be repeated
    #[arg(long = "finding", value_name = "TEXT")]
    pub findings: Vec<String>,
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
    /// The open findings, of this round and earlier ones.
    pub findings: Vec<Finding>,
    /// How many more rounds may fail, if there is a limit.
    pub rounds_left: Option<usize>,
}

impl Operation for GiveVerdict {
    type Outcome = VerdictTaken;

    fn run(self, context: &Context) -> Result<VerdictTaken> {
        let mut held = context.hold(&self.who)?;
        let number = held.goal().rounds.len();
        if let Some(meant) = self.round.filter(|meant| *meant != number) {
            return Err(Error::new(
                Code::StaleReview,
                format!("the latest round is {number}, not {meant}"),
                "Review the latest round.",
            ));
        }
        let (bytes, name) = self.source(&mut held)?;
        let from_form = self.file.is_none() && self.spec.is_none();
        if held.filled_form()?.is_some_and(|form| form != bytes) {
            held.take_failing_verdict()?;
        }
        let taken = held.take_verdict(bytes, from_form, self.invocation, self.confidence);
        taken.map_err(|error| match error.code() {
            Code::BadVerdict | Code::BadInput => error.about(name.display()),
            _ => error,
        })?;
        held.save()?;
        let goal = held.goal();
        let judged = goal
            .rounds
            .last()
            .and_then(|round| round.verdicts.last())
            .expect("the round has just been judged");
        Ok(VerdictTaken {
            goal_id: goal.id.clone(),
            status: goal.status,
            round: number,
            reviewer: judged.verdict.reviewer.clone(),
            spec: judged.verdict.spec,
            quality: judged.verdict.quality,
            passed: judged.passing,
            findings: goal.open_findings().cloned().collect(),
            rounds_left: goal.rounds_left(),
        })
    }
}

impl GiveVerdict {
    /// The verdict's text, and what to call it in an error.
    fn source(&self, held: &mut Held) -> Result<(Vec<u8>, PathBuf)> {
        match (&self.file, self.spec, self.quality, self.findings.is_empty()) {
            (Some(file), None, None, true) => Ok((held.context.read(file, limits::VERDICT)?, file.clone())),
            (None, Some(spec), Some(quality), _) => {
                Ok((verdict::file_of(spec, quality, &self.findings).into_bytes(), "the verdict".into()))
            }
            (None, None, None, true) => held.require_filled_form(),
            _ => Err(Error::usage(
                "a verdict comes from a file, or from both --spec and --quality",
                "Pass one or the other.",
            )),
        }
    }
}

impl Held<'_> {
    fn require_filled_form(&mut self) -> Result<(Vec<u8>, PathBuf)> {
        let number = self.goal().rounds.len();
        let path = self.package.round_path(number, forms::VERDICT);
        if let Some(bytes) = self.filled_form()? {
            return Ok((bytes, path));
        }
        if number == 0 {
            // With no round there is no form, and the gates say so.
            self.pass(Step::Judge, Attempt::default())?;
        }
        let hint = "Have the reviewer fill it in, or pass --spec and --quality.";
        Err(Error::new(Code::VerdictRequired, format!("{} is not filled in", path.display()), hint))
    }

    /// The latest round's verdict form, unless it is as it was handed out.
    pub(super) fn filled_form(&self) -> Result<Option<Vec<u8>>> {
        let name = forms::round_file(self.goal().rounds.len(), forms::VERDICT);
        let blank = self.package.entries.iter().find_map(|entry| entry.files.get(&name));
        Ok(self.package.form(&name, limits::VERDICT)?.filter(|bytes| {
            !bytes.trim_ascii().is_empty() && blank.is_some_and(|blank| *blank != Digest::of(bytes))
        }))
    }

    /// Whether the latest round has taken in a verdict with exactly this text.
    pub(super) fn has_taken(&self, bytes: &[u8]) -> bool {
        let digest = Digest::of(bytes);
        self.goal()
            .rounds
            .last()
            .is_some_and(|round| round.verdicts.iter().any(|judged| judged.source.as_ref() == Some(&digest)))
    }

    /// Takes in a failing verdict that was written and never handed in, so that no new round, other
    /// verdict or landing buries its findings.
    pub(super) fn take_failing_verdict(&mut self) -> Result<()> {
        let Some(bytes) = self.filled_form()?.filter(|bytes| !self.has_taken(bytes)) else { return Ok(()) };
        let parsed = text::decode(&bytes).and_then(|text| Verdict::parse(&text));
        if parsed.is_ok_and(|verdict| !verdict.passes(&self.goal().spec.policy.blocking))
            && let Err(refusal) = self.take_verdict(bytes, true, None, None)
        {
            let path = self.package.round_path(self.goal().rounds.len(), forms::VERDICT);
            self.context
                .progress()
                .warn(&format!("the failing verdict in {} is not on the record: {refusal}", path.display()));
        }
        self.save()
    }

    /// Adds a verdict to the latest round, unless it is that round's last word already.
    pub(super) fn take_verdict(
        &mut self,
        bytes: Vec<u8>,
        from_form: bool,
        invocation: Option<Invocation>,
        confidence: Option<Confidence>,
    ) -> Result<()> {
        let text = text::decode(&bytes)?;
        if let Some(title) = forms::title_of_another_verdict(&text, self.goal()) {
            let latest = format!("round {} of {}", self.goal().rounds.len(), self.goal().id);
            return Err(Error::new(
                Code::StaleReview,
                format!("this is the verdict on {title}, not on {latest}"),
                format!("Review {latest}, and fill in its verdictPath."),
            ));
        }
        let mut verdict = Verdict::parse(&text)?;
        verdict.confidence = verdict.confidence.or(confidence);
        let signed = verdict.reviewer.is_some();
        verdict.reviewer = verdict.reviewer.or(self.author.actor.clone());
        let (goal, source) = (self.goal(), Some(Digest::of(&bytes)));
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
        let mut names = vec![forms::round_file(number, &forms::taken_verdict(given.len() + 1))];
        names.extend(from_form.then(|| forms::round_file(number, forms::VERDICT)));
        let passing = verdict.passes(&goal.spec.policy.blocking);
        self.pass(
            Step::Judge,
            Attempt {
                named: verdict.reviewer.clone(),
                invocation: invocation.clone(),
                passing,
                ..Attempt::default()
            },
        )?;
        self.package.attach(&names.iter().map(String::as_str).collect::<Vec<_>>(), bytes);
        self.record(Event::Judged { verdict, invocation, source })
    }
}
