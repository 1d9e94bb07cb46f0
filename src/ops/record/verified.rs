//! `record --status verified`: takes in the verdict, runs the tests, and keeps the proof.

use std::{collections::BTreeMap, path::Path};

use super::Details;
use crate::{
    Code, Error, Result,
    model::{
        event::Event,
        files,
        gates::Step,
        goal::Goal,
        limits,
        round::Receipt,
        ui::{Proof, is_contract_word},
    },
    scan::Keep,
    verification::suite,
    workflow::{
        context::Context,
        input::{self, non_blank},
        inspection, testing,
        transaction::GoalTransaction,
        verdicts,
    },
};

/// A file that is to be copied into the round.
struct EvidenceFile {
    /// Its path in the package.
    name: String,
    content: Vec<u8>,
}

pub fn record_verified(tx: &mut GoalTransaction, details: &Details) -> Result<()> {
    let context = tx.context;
    let evidence = read_evidence(context, tx.goal(), &details.evidence)?;
    let mut proof = Proof {
        verification: non_blank(details.verification.clone()),
        evidence: evidence.iter().map(|(kind, file)| (kind.clone(), file.name.clone())).collect(),
        backend: details.backend,
        final_refs: details.final_refs.iter().filter_map(|text| non_blank(Some(text.clone()))).collect(),
        business_owner: non_blank(details.business_owner.clone()),
        revisions: BTreeMap::new(),
    };
    let edited_since_round = inspection::is_edited_since_round(context, &tx.package, Keep::StatData)?;
    let commands = suite::commands_for_round(tx.goal(), &context.config()?.verify);
    let step =
        Step::RecordVerified { edited_since_round, has_commands: !commands.is_empty(), proof: proof.clone() };

    let allowed = match record_waiting_form(tx, details) {
        // After an edit, the caller needs a new round, whatever is wrong with this round's verdict.
        Err(error) if !edited_since_round => Err(error),
        _ => tx.require(step.clone()),
    };
    if let Err(error) = allowed {
        // The verdict stays on the record even though the goal is not verified.
        tx.commit()?;
        return Err(error);
    }

    let tree = tx.goal().rounds.last().expect("the gates require a round").frozen.tree;
    let untested: Vec<_> =
        commands.into_iter().filter(|command| !suite::has_passed(tx.goal(), command, tree)).collect();
    if !untested.is_empty() {
        // Tests take long and can fail, so the verdict is committed before them, and the gates are asked again after.
        tx.commit()?;
        testing::verify_round(tx, untested, false)?;
        tx.require(step)?;
    }

    proof.revisions = contract_revisions(context, tx.goal())?;
    for EvidenceFile { name, content } in evidence.into_values() {
        tx.package.attach(&[&name], content);
    }
    tx.record(Event::Verified { proof })
}

/// Reads the files that `KIND=PATH` arguments name, by kind.
fn read_evidence(
    context: &Context,
    goal: &Goal,
    arguments: &[String],
) -> Result<BTreeMap<String, EvidenceFile>> {
    let mut evidence = BTreeMap::new();
    for argument in arguments {
        let is_kind = |kind: &str| is_contract_word(kind) && !kind.contains(['/', '.']);
        let Some((kind, path)) = argument.split_once('=').filter(|(kind, _)| is_kind(kind)) else {
            return Err(Error::usage(
                format!("{argument:?} is not KIND=PATH"),
                "Write it as in auth=logs/login.txt.",
            ));
        };
        let kind = kind.to_lowercase();
        let path = Path::new(path);
        let content = input::read(context, path, limits::EVIDENCE)?;
        if content.is_empty() {
            return Err(Error::new(
                Code::BadInput,
                format!("{} is empty", path.display()),
                "Evidence must hold something.",
            ));
        }
        let copy = Path::new("evidence").join(&kind).with_extension(path.extension().unwrap_or_default());
        let name = files::round_file(goal.rounds.len(), &copy.to_string_lossy());
        if evidence.insert(kind.clone(), EvidenceFile { name, content }).is_some() {
            return Err(Error::usage(
                format!("the evidence for {kind} is given twice"),
                "Give each file its own kind.",
            ));
        }
    }
    Ok(evidence)
}

/// A reviewer only has to fill in the form. If nobody has run `verdict` on it, that happens here.
fn record_waiting_form(tx: &mut GoalTransaction, details: &Details) -> Result<()> {
    let Some(form) = verdicts::waiting_form(&tx.package)? else { return Ok(()) };
    let receipt = Receipt { invocation: details.invocation.clone(), confidence: details.confidence };
    let path = verdicts::form_path(&tx.package);
    verdicts::record(tx, form, receipt)
        .map_err(|error| verdicts::suggest_emptying_form(error.about(path.display())))
}

/// The current revision of each of the goal's contracts.
fn contract_revisions(context: &Context, goal: &Goal) -> Result<BTreeMap<String, String>> {
    let Some(slice) = &goal.spec.ui else { return Ok(BTreeMap::new()) };
    let contracts = context.store().open(&goal.run)?.state()?.contracts;
    let recorded = slice.refs.iter().filter_map(|reference| contracts.get_key_value(&reference.contract));
    Ok(recorded.map(|(name, state)| (name.clone(), state.revision.clone())).collect())
}
