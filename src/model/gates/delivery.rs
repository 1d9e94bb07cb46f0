//! The UI delivery gates.

use super::{Facts, Refusal, Step, board::Slices, refuse};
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

/// The first contract that is not as ready as the goal needs, and what it lacks.
pub(super) fn unready_contract(facts: Facts<'_>) -> Option<(&str, String)> {
    contracts(facts).find_map(|(slice, named, state)| {
        let fault = match state {
            None => "is not recorded".to_owned(),
            Some(state) if state.readiness != Readiness::ReadyForSlice => format!("is {}", state.readiness),
            Some(state) if slice.role == Role::ScaleOutSlice && !state.baseline_validated => {
                "has no validated baseline".to_owned()
            }
            Some(_) => return None,
        };
        Some((named.contract.as_str(), fault))
    })
}

pub fn contract_not_ready(_: Step, facts: Facts) -> Refusal {
    let (contract, fault) = unready_contract(facts)?;
    let record = format!("work-package contract --run {} --name {contract}", facts.goal.run);
    refuse(
        format!("contract {contract} {fault}"),
        format!("When it is ready, record that with `{record}` and --revision, --readiness or --baseline."),
    )
}

/// The first contract that has moved on, with the revision that the goal pins and the current one.
pub(super) fn revised_contract(facts: Facts<'_>) -> Option<(&str, &str, &str)> {
    contracts(facts).find_map(|(_, named, state)| {
        let (pinned, current) = (named.revision.as_deref()?, state?.revision.as_str());
        (pinned != current).then_some((named.contract.as_str(), pinned, current))
    })
}

pub fn stale_contract(_: Step, facts: Facts) -> Refusal {
    let (contract, pinned, current) = revised_contract(facts)?;
    let repin = facts.goal.command(&format!("contract --name {contract} --repin --reason TEXT"));
    refuse(
        format!("{} was planned against {contract}@{pinned}, which is now at {current}", facts.goal.id),
        format!("Check the goal against the new revision, then run `{repin}`."),
    )
}

/// The contracts whose current revision the goal needs a first slice at, and which have none yet.
fn unproven(facts: Facts<'_>) -> impl Iterator<Item = (&str, &str, &Slices)> {
    contracts(facts).filter_map(move |(slice, named, state)| {
        let (revision, slices) = (&state?.revision, facts.board.slices(&named.contract)?);
        let lacking =
            slice.gate == Milestone::FirstVerticalSliceVerified && !slices.proven.contains(revision);
        lacking.then_some((named.contract.as_str(), revision.as_str(), slices))
    })
}

/// Whether the goal waits for a first slice that no goal of the run is going to deliver.
pub(super) fn lacks_first_slice(facts: Facts) -> bool {
    unproven(facts).any(|(_, _, slices)| !slices.first_is_pending)
}

pub fn slice_unverified(_: Step, facts: Facts) -> Refusal {
    if let Some((contract, revision, slices)) = unproven(facts).next() {
        let hint = match slices.first_is_pending {
            true => "Verify its FIRST_VERTICAL_SLICE goal first.",
            false => "Plan a FIRST_VERTICAL_SLICE goal for that revision, or reopen one that has not landed.",
        };
        return refuse(format!("no first slice of {contract} is verified at revision {revision}"), hint);
    }
    contracts(facts).filter(|(slice, ..)| slice.role == Role::Hardening).find_map(|(_, named, _)| {
        let others = &facts.board.slices(&named.contract)?.unverified;
        others.first()?;
        refuse(
            format!("other slices of {} are not verified: {}", named.contract, some_of(others)),
            "Hardening comes last: verify or cancel those first.",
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
