//! UI contracts, and the part that a goal plays in delivering one.

use std::{collections::BTreeMap, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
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

/// Where evidence was gathered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
