//! Gates on goals that deliver a UI contract.

use super::{Caller, ContractLacks, EvidenceLacks, OtherGoals, Refusal};
use crate::model::{
    goal::Goal,
    ui::{Backend, ContractRef, ContractStage, Proof, Readiness, Role, UiSlice},
};

/// The contracts that the goal needs anything of.
fn needed_contracts(goal: &Goal) -> impl Iterator<Item = (&UiSlice, &ContractRef)> {
    let slice = goal.spec.ui.iter().filter(|slice| slice.gate > ContractStage::NotApplicable);
    slice.flat_map(|slice| slice.refs.iter().map(move |reference| (slice, reference)))
}

pub fn contract_not_ready(goal: &Goal, others: &OtherGoals) -> Option<Refusal> {
    needed_contracts(goal).find_map(|(slice, reference)| {
        let lacks = match others.run_state.contracts.get(&reference.contract) {
            None => ContractLacks::Record,
            Some(state) if state.readiness != Readiness::ReadyForSlice => {
                ContractLacks::Readiness(state.readiness)
            }
            Some(state) if slice.role == Role::ScaleOutSlice && !state.baseline_validated => {
                ContractLacks::ValidatedBaseline
            }
            Some(_) => return None,
        };
        Some(Refusal::ContractNotReady { contract: reference.contract.clone(), lacks })
    })
}

pub fn stale_contract(goal: &Goal, others: &OtherGoals) -> Option<Refusal> {
    needed_contracts(goal).find_map(|(_, reference)| {
        let pinned = reference.revision.as_ref()?;
        let current = &others.run_state.contracts.get(&reference.contract)?.revision;
        (pinned != current).then(|| Refusal::StaleContract {
            contract: reference.contract.clone(),
            pinned: pinned.clone(),
            current: current.clone(),
        })
    })
}

pub fn slice_unverified(goal: &Goal, others: &OtherGoals) -> Option<Refusal> {
    first_slice_unverified(goal, others).or_else(|| other_slices_unverified(goal, others))
}

/// A first slice must be verified at each contract's current revision. A slice that no goal is going to
/// deliver is reported first, since waiting does not help there.
fn first_slice_unverified(goal: &Goal, others: &OtherGoals) -> Option<Refusal> {
    let unverified = needed_contracts(goal).filter_map(|(slice, reference)| {
        let revision = &others.run_state.contracts.get(&reference.contract)?.revision;
        let slices = others.slices(&reference.contract)?;
        let is_lacking =
            slice.gate == ContractStage::FirstVerticalSliceVerified && !slices.proven.contains(revision);
        is_lacking.then_some((&reference.contract, revision, slices.first_is_pending))
    });
    let (contract, revision, is_planned) = unverified.min_by_key(|(.., is_planned)| *is_planned)?;
    Some(Refusal::FirstSliceUnverified { contract: contract.clone(), revision: revision.clone(), is_planned })
}

/// Hardening comes after every other slice.
fn other_slices_unverified(goal: &Goal, others: &OtherGoals) -> Option<Refusal> {
    needed_contracts(goal).filter(|(slice, _)| slice.role == Role::Hardening).find_map(|(_, reference)| {
        let slices = others.slices(&reference.contract)?.unverified.clone();
        (!slices.is_empty())
            .then(|| Refusal::OtherSlicesUnverified { contract: reference.contract.clone(), slices })
    })
}

pub fn evidence_required(goal: &Goal, caller: &Caller, proof: &Proof) -> Option<Refusal> {
    if matches!(caller, Caller::Preview) {
        return None;
    }
    let mut missing_kinds = vec!["auth", "success", "failure"];
    missing_kinds.retain(|kind| !proof.evidence.contains_key(*kind));
    let lacks = match goal.spec.ui.as_ref()?.role {
        Role::FirstVerticalSlice if proof.backend == Some(Backend::Mock) => EvidenceLacks::RealBackend,
        Role::FirstVerticalSlice if !missing_kinds.is_empty() => EvidenceLacks::Kinds(missing_kinds),
        Role::FirstVerticalSlice if proof.backend.is_none() => EvidenceLacks::StatedBackend,
        Role::Hardening if proof.final_refs.is_empty() || proof.business_owner.is_none() => {
            EvidenceLacks::FinalAcceptance
        }
        _ => return None,
    };
    Some(Refusal::EvidenceRequired(lacks))
}
