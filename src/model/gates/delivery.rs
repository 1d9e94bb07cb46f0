//! The UI delivery gates.

use super::{Facts, Refusal, Step, refuse};
use crate::model::{
    text::some_of,
    ui::{Backend, Contract, ContractRef, Milestone, Readiness, Role, Slice},
};

/// Each contract that the goal needs anything of, with its recorded state.
fn contracts<'a>(
    facts: Facts<'a>,
) -> impl Iterator<Item = (&'a Slice, &'a ContractRef, Option<&'a Contract>)> {
    let slice = facts.goal.spec.ui.iter().filter(|slice| slice.gate > Milestone::NotApplicable);
    slice.flat_map(move |slice| {
        slice.refs.iter().map(move |named| (slice, named, facts.board.state.contracts.get(&named.contract)))
    })
}

pub fn contract_not_ready(_: Step, facts: Facts) -> Refusal {
    contracts(facts).find_map(|(slice, ContractRef { contract, .. }, state)| {
        let fault = match state {
            None => "is not recorded".to_owned(),
            Some(state) if state.readiness != Readiness::ReadyForSlice => format!("is {}", state.readiness),
            Some(state) if slice.role == Role::ScaleOutSlice && !state.baseline_validated => {
                "has no validated baseline".to_owned()
            }
            Some(_) => return None,
        };
        let hint = format!(
            "When it is ready, record that with `work-package contract --run {} --name {contract}`.",
            facts.goal.run
        );
        refuse(format!("contract {contract} {fault}"), hint)
    })
}

pub fn stale_contract(_: Step, facts: Facts) -> Refusal {
    contracts(facts).find_map(|(_, named, state)| {
        let (pinned, current) = Some((named.revision.as_ref()?, &state?.revision)).filter(|(a, b)| a != b)?;
        let repin = facts.goal.command(&format!("contract --name {} --repin --reason TEXT", named.contract));
        refuse(
            format!(
                "{} was planned against {}@{pinned}, which is now at {current}",
                facts.goal.id, named.contract
            ),
            format!("Check the goal against the new revision, then run `{repin}`."),
        )
    })
}

pub fn slice_unverified(_: Step, facts: Facts) -> Refusal {
    contracts(facts).find_map(|(slice, ContractRef { contract, .. }, state)| {
        let (revision, slices) = (&state?.revision, facts.board.slices(contract)?);
        if slice.gate == Milestone::FirstVerticalSliceVerified && !slices.proven.contains(revision) {
            let hint = "Verify a FIRST_VERTICAL_SLICE goal at that revision first.";
            return refuse(format!("no first slice of {contract} is verified at revision {revision}"), hint);
        }
        (slice.role == Role::Hardening && !slices.unverified.is_empty()).then_some(())?;
        refuse(
            format!("other slices of {contract} are not verified: {}", some_of(&slices.unverified)),
            "Hardening comes last.",
        )
    })
}

pub fn evidence_required(_: Step, Facts { goal, attempt, .. }: Facts) -> Refusal {
    let (slice, proof) = (goal.spec.ui.as_ref()?, attempt.proof.as_ref()?);
    let missing: Vec<_> = ["auth", "success", "failure"]
        .into_iter()
        .filter(|kind| !proof.evidence.contains_key(*kind))
        .collect();
    let hint = "Pass --evidence KIND=PATH for auth, success and failure, gathered from a real backend, and --backend real.";
    match (slice.role, proof.backend) {
        (Role::FirstVerticalSlice, Some(Backend::Mock)) => {
            refuse("evidence from a mock proves no first slice", hint)
        }
        (Role::FirstVerticalSlice, _) if !missing.is_empty() => {
            refuse(format!("there is no evidence for {}", missing.join(", ")), hint)
        }
        (Role::FirstVerticalSlice, None) => {
            refuse("the evidence is not declared to be from a real backend", hint)
        }
        (Role::Hardening, _) if proof.final_refs.is_empty() || proof.business_owner.is_none() => refuse(
            "hardening needs its final verification and a business owner",
            "Pass --final-ref REF and --business-owner NAME.",
        ),
        _ => None,
    }
}
