//! UI contracts, and the part that a goal plays in delivering one.

use std::{collections::BTreeMap, fmt, str::FromStr};

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::markdown::words;

/// A goal's part in delivering a UI contract.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Role {
    /// It makes the contract ready.
    ContractEnabler,
    /// It proves the contract end to end, once.
    FirstVerticalSlice,
    /// It repeats what the first slice proved.
    ScaleOutSlice,
    /// It finishes the whole.
    Hardening,
}

/// What a contract must have reached before a goal starts, weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Milestone {
    /// Nothing.
    NotApplicable,
    /// The contract is ready for a slice.
    ReadyForSlice,
    /// Its first slice is verified.
    FirstVerticalSliceVerified,
}

/// How far a contract has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Readiness {
    /// It is being written.
    Draft,
    /// Something stops it.
    Blocked,
    /// Slices may be built on it.
    ReadyForSlice,
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The recorded state of a UI contract.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contract {
    /// Its current revision.
    pub revision: String,
    /// How far it has come.
    pub readiness: Readiness,
    /// Whether its baseline is validated.
    pub baseline_validated: bool,
}

/// `FSD-SHOP@1.1.0#CONTRACT-001`: a contract, the revision pinned if any, and a clause if any.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ContractRef {
    /// The contract.
    pub contract: String,
    /// The revision that the goal was planned against.
    pub revision: Option<String>,
    /// The part of it.
    pub clause: Option<String>,
}

impl FromStr for ContractRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (rest, clause) = text.split_once('#').map_or((text, None), |(a, b)| (a, Some(b)));
        let (contract, revision) = rest.split_once('@').map_or((rest, None), |(a, b)| (a, Some(b)));
        if ![Some(contract), revision, clause].into_iter().flatten().all(is_token) {
            return Err(format!("{text:?} is not a contract ref such as FSD-SHOP@1.1.0#CONTRACT-001"));
        }
        let (revision, clause) = (revision.map(str::to_owned), clause.map(str::to_owned));
        Ok(Self { contract: contract.to_owned(), revision, clause })
    }
}

/// Whether `text` can be a contract's name, revision or clause.
pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "._-+/".contains(c))
}

/// A goal's role, gate and contracts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    /// Its part.
    pub role: Role,
    /// What its contracts must have reached.
    pub gate: Milestone,
    /// Its contracts.
    pub refs: Vec<ContractRef>,
}

/// The UI fields as a plan or a pointer gives them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct UiFields {
    /// `uiDeliveryRole`.
    pub role: Option<String>,
    /// `requiredGate`.
    pub gate: Option<String>,
    /// `contractRefs`.
    pub refs: Vec<String>,
}

impl UiFields {
    /// The slice that they describe, or each fault with its field.
    pub fn resolve(&self) -> Result<Option<Slice>, Vec<(&'static str, String)>> {
        let mut faults = Vec::new();
        let named =
            self.role.as_deref().filter(|role| !matches!(&*words(role), "not applicable" | "none" | "n a"));
        let role: Option<Role> = named.and_then(|text| noted(variant(text), "uiDeliveryRole", &mut faults));
        let gate = self.gate.as_deref().and_then(|text| noted(variant(text), "requiredGate", &mut faults));
        let refs =
            self.refs.iter().filter_map(|text| noted(text.parse(), "contractRefs", &mut faults)).collect();
        let needed = match role {
            None | Some(Role::ContractEnabler) => Milestone::NotApplicable,
            Some(Role::FirstVerticalSlice) => Milestone::ReadyForSlice,
            Some(Role::ScaleOutSlice | Role::Hardening) => Milestone::FirstVerticalSliceVerified,
        };
        let gate = gate.unwrap_or(needed);
        if gate < needed {
            faults.push((
                "requiredGate",
                format!("it is weaker than the role needs, which is {}", serde_json::json!(needed)),
            ));
        }
        if role.is_some() && gate > Milestone::NotApplicable && self.refs.is_empty() {
            faults.push(("contractRefs", "the role needs at least one contract".to_owned()));
        }
        if faults.is_empty() { Ok(role.map(|role| Slice { role, gate, refs })) } else { Err(faults) }
    }
}

/// The value, if there is one. Otherwise its fault joins `faults`.
fn noted<T>(
    read: Result<T, String>,
    field: &'static str,
    faults: &mut Vec<(&'static str, String)>,
) -> Option<T> {
    read.map_err(|cause| faults.push((field, cause))).ok()
}

/// The variant that `text` names, in any letter case and with any separator.
fn variant<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_value(words(text).to_uppercase().replace(' ', "_").into()).map_err(|e| e.to_string())
}

/// Where evidence was gathered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    /// Against the real backend.
    Real,
    /// Against a mock.
    Mock,
}

/// What a goal offers as proof when it is recorded as verified.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Proof {
    /// What was tested, in the words of whoever recorded it.
    pub verification: Option<String>,
    /// Each kind of evidence, and its file in the package.
    pub evidence: BTreeMap<String, String>,
    /// Where the evidence was gathered.
    pub backend: Option<Backend>,
    /// Where the final verification is recorded.
    pub final_refs: Vec<String>,
    /// Who accepts the result for the business.
    pub business_owner: Option<String>,
    /// The revision that each of the goal's contracts had.
    pub revisions: BTreeMap<String, String>,
}
