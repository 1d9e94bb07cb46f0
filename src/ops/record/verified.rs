//! `record --status verified`: takes in the verdict, runs the tests, and keeps the proof.

use std::{collections::BTreeMap, path::Path};

use super::Details;
use crate::{
    Code, Error, Result,
    model::{
        event::Event,
        files,
        gates::{Attempt, Step},
        limits,
        round::Receipt,
        ui::{Proof, is_token},
    },
    ops::{held::GoalTransaction, input::non_blank},
};

/// A file that is to be copied into the round.
struct Evidence {
    /// Its path in the package.
    name: String,
    bytes: Vec<u8>,
}

impl GoalTransaction<'_> {
    pub(super) fn mark_verified(&mut self, details: Details) -> Result<()> {
        let evidence = self.read_evidence(&details.evidence)?;
        let mut proof = Proof {
            verification: non_blank(details.verification.clone()),
            evidence: evidence.iter().map(|(kind, file)| (kind.clone(), file.name.clone())).collect(),
            backend: details.backend,
            final_refs: details.final_refs.iter().filter_map(|text| non_blank(Some(text.clone()))).collect(),
            business_owner: non_blank(details.business_owner.clone()),
            revisions: BTreeMap::new(),
        };
        let (edited, commands) = (self.is_edited()?, self.context.verification_of(self.goal())?);
        let goal = self.goal();
        let has_passed = |command: &String| {
            goal.rounds.last().is_some_and(|round| goal.has_passed(command, round.frozen.tree))
        };
        let unproven: Vec<_> = commands.iter().filter(|command| !has_passed(command)).cloned().collect();
        let needs_tests = !unproven.is_empty();
        let attempt = Attempt { edited, commands, proof: Some(proof.clone()), ..Attempt::default() };
        let open = match self.take_filled_form(&details) {
            // After an edit, the way out is a new round, whatever is wrong with this one's verdict.
            Err(error) if !edited => Err(error),
            _ => self.pass(Step::Verify, attempt.clone()),
        };
        // A verdict that was taken in stays on the record, whatever comes of the rest.
        if open.is_err() || needs_tests {
            self.save()?;
        }
        open?;
        if needs_tests {
            self.verify_round(unproven, false)?;
            self.pass(Step::Verify, attempt)?;
        }
        proof.revisions = self.contract_revisions()?;
        for Evidence { name, bytes } in evidence.into_values() {
            self.package.attach(&[&name], bytes);
        }
        self.record(Event::Verified { proof })
    }

    /// The files that `KIND=PATH` pairs name, by kind.
    fn read_evidence(&self, pairs: &[String]) -> Result<BTreeMap<String, Evidence>> {
        let mut evidence = BTreeMap::new();
        for pair in pairs {
            let is_kind = |kind: &str| is_token(kind) && !kind.contains(['/', '.']);
            let Some((kind, path)) = pair.split_once('=').filter(|(kind, _)| is_kind(kind)) else {
                return Err(Error::usage(
                    format!("{pair:?} is not KIND=PATH"),
                    "Write it as in auth=logs/login.txt.",
                ));
            };
            let (kind, path) = (kind.to_lowercase(), Path::new(path));
            let bytes = self.context.read(path, limits::EVIDENCE)?;
            if bytes.is_empty() {
                let cause = format!("{} is empty", path.display());
                return Err(Error::new(Code::BadInput, cause, "Evidence must hold something."));
            }
            let copy = Path::new("evidence").join(&kind).with_extension(path.extension().unwrap_or_default());
            let name = files::round_file(self.goal().rounds.len(), &copy.to_string_lossy());
            if evidence.insert(kind.clone(), Evidence { name, bytes }).is_some() {
                return Err(Error::usage(
                    format!("the evidence for {kind} is given twice"),
                    "Give each file its own kind.",
                ));
            }
        }
        Ok(evidence)
    }

    fn take_filled_form(&mut self, details: &Details) -> Result<()> {
        let Some(form) = self.package.waiting_form()? else { return Ok(()) };
        let receipt = Receipt { invocation: details.invocation.clone(), confidence: details.confidence };
        let path = self.package.round_path(self.goal().rounds.len(), files::VERDICT);
        self.take_verdict(form, receipt).map_err(|error| {
            let hint = format!("{} Or empty that form, if its verdict is not to count.", error.hint());
            error.about(path.display()).with_hint(hint)
        })
    }

    /// The current revision of each of the goal's contracts.
    fn contract_revisions(&self) -> Result<BTreeMap<String, String>> {
        let Some(slice) = &self.goal().spec.ui else { return Ok(BTreeMap::new()) };
        let contracts = self.context.store().open(&self.goal().run)?.state()?.contracts;
        let recorded = slice.refs.iter().filter_map(|named| contracts.get_key_value(&named.contract));
        Ok(recorded.map(|(name, state)| (name.clone(), state.revision.clone())).collect())
    }
}
