//! `record`: changes a goal's status.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Context, Operation, Who,
    create::specify,
    held::Held,
    input::{reason, said},
};
use crate::{
    Code, Error, Result, disk,
    model::{
        brief::Brief,
        event::{Event, Halt, Spec},
        forms,
        gates::{Attempt, Step},
        goal::Status,
        ids::{Actor, Confidence, Digest, GoalId, Invocation},
        limits,
        plan::Resolved,
        ui::{Backend, Proof, is_token},
    },
};

/// Change a goal's status
#[derive(Debug, Clone, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Record {
    /// The new status
    #[arg(long, ignore_case = true)]
    pub status: Status,
    /// What goes on the record with it.
    #[command(flatten)]
    #[serde(flatten)]
    pub details: Details,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// What goes on the record with a status.
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Details {
    /// Verified: how it was tested. Needed where the goal has no verification commands
    #[arg(long, value_name = "TEXT")]
    pub verification: Option<String>,
    /// Why. Needed for blocked and failed
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// Blocked or failed: who can do something about it
    #[arg(long, value_name = "NAME")]
    pub owner: Option<Actor>,
    /// Blocked or failed: the action that would unblock it
    #[arg(long, value_name = "TEXT")]
    pub next: Option<String>,
    /// Ready: a new brief. Needed after failed
    #[arg(long, value_name = "FILE")]
    pub brief: Option<PathBuf>,
    /// Verified: the reviewer's agent run, if verdictPath is taken in now
    #[arg(long, value_name = "SOURCE:ID")]
    pub invocation: Option<Invocation>,
    /// Verified: the reviewer's confidence, if verdictPath is taken in now and does not say
    #[arg(long, value_name = "0..10")]
    pub confidence: Option<Confidence>,
    /// Verified: a file to copy into the round; may be repeated
    #[arg(long, value_name = "KIND=PATH")]
    pub evidence: Vec<String>,
    /// Verified: what the evidence was gathered against
    #[arg(long, ignore_case = true)]
    pub backend: Option<Backend>,
    /// Verified: where a hardening goal's final verification is recorded; may be repeated
    #[arg(long = "final-ref", value_name = "REF")]
    pub final_refs: Vec<String>,
    /// Verified: who accepts a hardening goal for the business
    #[arg(long, value_name = "NAME")]
    pub business_owner: Option<String>,
}

/// A goal's status.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Recorded {
    /// The run's summary.
    pub ledger_path: PathBuf,
    /// The goal.
    pub goal_id: GoalId,
    /// Where it stands.
    pub status: Status,
    /// Whether it is verified with no verdict, as `maxRounds` 0 allows.
    pub unreviewed: bool,
}

impl Operation for Record {
    type Outcome = Recorded;

    fn run(self, context: &Context) -> Result<Recorded> {
        let (mut held, details) = (context.hold(&self.who)?, self.details);
        let (before, why) = (held.goal().status, said(details.reason.clone()));
        if details.brief.is_some() && self.status != Status::Ready {
            return Err(Error::usage(
                "--brief goes with --status ready",
                "Requeue the goal to give it a new brief.",
            ));
        }
        match self.status {
            Status::Ready => held.requeue(details.brief.as_deref(), why)?,
            same if same == before => {}
            Status::Verified => held.mark_verified(details)?,
            Status::InProgress if before == Status::Ready => held.start(None)?,
            Status::InProgress => held
                .pass(Step::Resume, Attempt::default())
                .and_then(|()| held.record(Event::Resumed { reason: why }))?,
            Status::Cancelled => held
                .pass(Step::Cancel, Attempt::default())
                .and_then(|()| held.record(Event::Cancelled { reason: why }))?,
            Status::Implemented => {
                let hint = format!("Run `{}`.", held.goal().command("review"));
                return Err(Error::new(
                    Code::NotReviewed,
                    "a goal becomes implemented when a round is frozen",
                    hint,
                ));
            }
            Status::Blocked | Status::Failed => {
                let halt = Halt {
                    reason: reason(why, &format!("--status {}", self.status))?,
                    owner: details.owner,
                    next: said(details.next),
                };
                held.pass(Step::Halt, Attempt::default())?;
                held.record(if self.status == Status::Blocked {
                    Event::Blocked { halt }
                } else {
                    Event::Failed { halt }
                })?;
            }
        }
        held.save()?;
        let (goal, ledger_path) = (held.goal(), disk::parent(&held.package.dir).join(forms::LEDGER));
        Ok(Recorded {
            ledger_path,
            goal_id: goal.id.clone(),
            status: goal.status,
            unreviewed: goal.is_unreviewed(),
        })
    }
}

impl Held<'_> {
    fn requeue(&mut self, brief: Option<&Path>, reason: Option<String>) -> Result<()> {
        let goal = self.goal().clone();
        let brief = brief.map(|path| self.context.read_brief(path)).transpose()?;
        let old = String::from_utf8_lossy(
            &disk::read_regular(&self.package.path(forms::BRIEF))?.unwrap_or_default(),
        )
        .into_owned();
        let brief = brief.filter(|new| !new.split_whitespace().eq(old.split_whitespace()));
        if goal.status == Status::Ready && brief.is_none() {
            return Ok(());
        }
        self.pass(Step::Requeue, Attempt { brief: brief.as_ref().map(Digest::of), ..Attempt::default() })?;
        if let Some(brief) = brief {
            let declared = Brief::parse(&brief);
            let hint = "A new brief keeps the goal's dependencies and UI role. To change those, import the plan again, or create a new goal.";
            let unknown = declared
                .after
                .iter()
                .find(|id| !goal.spec.after.contains(id))
                .map(|id| format!("the brief adds the dependency {id}"));
            let slice = declared.ui.resolve().is_ok_and(|slice| slice.is_none() || slice == goal.spec.ui);
            let fault =
                declared.faults.first().map(|(header, cause)| format!("{header}: {cause}")).or(unknown);
            if let Some(fault) =
                fault.or((!slice).then(|| "the brief changes the UI delivery headers".to_owned()))
            {
                return Err(Error::new(Code::BadInput, fault, hint));
            }
            let spec = Spec { title: declared.title, holds: declared.holds, ..goal.spec };
            specify(
                &mut self.package,
                &self.author,
                Resolved { id: goal.id, spec, brief },
                Some("a new brief"),
            )?;
        }
        if goal.status == Status::Ready { Ok(()) } else { self.record(Event::Requeued { reason }) }
    }

    fn mark_verified(&mut self, details: Details) -> Result<()> {
        let (context, number) = (self.context, self.goal().rounds.len());
        let mut proof = Proof {
            verification: said(details.verification),
            backend: details.backend,
            final_refs: details.final_refs.into_iter().filter_map(|text| said(Some(text))).collect(),
            business_owner: said(details.business_owner),
            ..Proof::default()
        };
        let mut evidence = Vec::new();
        for pair in &details.evidence {
            let parts = pair.split_once('=').filter(|(kind, _)| is_token(kind) && !kind.contains(['/', '.']));
            let (kind, path) = parts.ok_or_else(|| {
                Error::usage(format!("{pair:?} is not KIND=PATH"), "Write it as in auth=logs/login.txt.")
            })?;
            let bytes =
                Some(context.read(Path::new(path), limits::EVIDENCE)?).filter(|bytes| !bytes.is_empty());
            let name = Path::new(&forms::round_file(number, &format!("evidence/{}", kind.to_lowercase())))
                .with_extension(Path::new(path).extension().unwrap_or_default());
            proof.evidence.insert(kind.to_lowercase(), name.display().to_string());
            evidence.push((
                name.display().to_string(),
                bytes.ok_or_else(|| {
                    Error::new(Code::BadInput, format!("{path} is empty"), "Evidence must hold something.")
                })?,
            ));
        }
        let edited = self.is_edited()?;
        let taken = match self.filled_form()?.filter(|bytes| !self.has_taken(bytes)) {
            None => Ok(()),
            Some(bytes) => self.take_verdict(bytes, true, details.invocation, details.confidence),
        };
        let commands = context.verification_of(self.goal())?;
        let untested = !commands.is_empty()
            && self.goal().rounds.last().is_some_and(|round| round.last_test().is_none());
        let attempt = Attempt { edited, commands, proof: Some(proof.clone()), ..Attempt::default() };
        let open = match taken {
            Err(error) if error.code().exit() == 2 && !edited => Err(error
                .coded(Code::VerdictRequired)
                .about(self.package.round_path(number, forms::VERDICT).display())),
            Err(error) if !edited => Err(error),
            _ => self.pass(Step::Verify, attempt.clone()),
        };
        // A verdict that was taken in stays on the record, whatever comes of the rest.
        if open.is_err() || untested {
            self.save()?;
        }
        open?;
        if untested {
            let run = self.test_workspace()?;
            self.commit(Event::Tested { run: run.clone() })?;
            self.require_passed(run)?;
            self.pass(Step::Verify, attempt)?;
        }
        if let Some(slice) = &self.goal().spec.ui {
            let contracts = context.store().open(&self.goal().run)?.state()?.contracts;
            proof.revisions.extend(slice.refs.iter().filter_map(|named| {
                Some((named.contract.clone(), contracts.get(&named.contract)?.revision.clone()))
            }));
        }
        evidence.into_iter().for_each(|(name, bytes)| drop(self.package.attach(&[&name], bytes)));
        self.record(Event::Verified { proof })
    }
}
