//! UI contracts, and the role that a goal plays in delivering one.

use std::{collections::BTreeMap, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A goal's role in delivering a UI contract.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Role {
    /// The goal makes the contract ready for slices to be built on.
    ContractEnabler,
    /// The goal is the first to prove the contract from end to end.
    FirstVerticalSlice,
    /// The goal repeats the pattern that the first slice proved.
    ScaleOutSlice,
    /// The goal finishes the delivery as a whole.
    Hardening,
}

/// The stage that a contract must have reached before a goal may start. Later variants require more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ContractStage {
    /// The goal does not wait for any contract.
    NotApplicable,
    /// The contract is ready for a slice.
    ReadyForSlice,
    /// The contract's first vertical slice is verified.
    FirstVerticalSliceVerified,
}

/// Whether a contract is ready to be built on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Readiness {
    /// The contract is still being written.
    Draft,
    /// Work on the contract is blocked.
    Blocked,
    /// Slices may be built on the contract.
    ReadyForSlice,
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The recorded state of a UI contract.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Contract {
    /// The current revision, such as `1.1.0`.
    pub revision: String,
    /// Whether slices may be built on that revision.
    pub readiness: Readiness,
    /// Whether the contract's UI baseline has been validated.
    pub baseline_validated: bool,
}

/// A reference to a contract, such as `FSD-SHOP@1.1.0#CONTRACT-001`. The revision and the clause are optional.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ContractRef {
    /// The contract's name.
    pub contract: String,
    /// The revision that the goal was planned against.
    pub revision: Option<String>,
    /// The clause of the contract that the goal refers to.
    pub clause: Option<String>,
}

impl FromStr for ContractRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (rest, clause) = split_off_suffix(text, '#');
        let (contract, revision) = split_off_suffix(rest, '@');
        let is_valid = is_contract_word(contract)
            && revision.is_none_or(is_contract_word)
            && clause.is_none_or(is_contract_word);
        if !is_valid {
            return Err(format!("{text:?} is not a contract ref such as FSD-SHOP@1.1.0#CONTRACT-001"));
        }
        Ok(Self {
            contract: contract.to_owned(),
            revision: revision.map(str::to_owned),
            clause: clause.map(str::to_owned),
        })
    }
}

/// The text before the first `separator`, and the text after it if there is a separator.
fn split_off_suffix(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((before, after)) => (before, Some(after)),
        None => (text, None),
    }
}

/// Whether `text` can be a contract's name, revision or clause.
pub fn is_contract_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "._-+/".contains(c))
}

/// How one goal takes part in a UI delivery.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UiSlice {
    /// What the goal does for its contracts.
    pub role: Role,
    /// The stage that each of the goal's contracts must have reached before the goal starts.
    pub gate: ContractStage,
    /// The contracts that the goal works on.
    pub refs: Vec<ContractRef>,
}

/// The kind of backend that evidence was gathered against.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    /// Against the real backend.
    Real,
    /// Against a mock.
    Mock,
}

/// The evidence that is supplied when a goal is recorded as verified.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Proof {
    /// What was tested, in the words of whoever recorded it.
    pub verification: Option<String>,
    /// For each kind of evidence, the file in the package that holds it.
    pub evidence: BTreeMap<String, String>,
    /// Whether the evidence comes from the real backend or from a mock.
    pub backend: Option<Backend>,
    /// References to the records of the final verification.
    pub final_refs: Vec<String>,
    /// Who accepts the result for the business.
    pub business_owner: Option<String>,
    /// The revision of each of the goal's contracts at the time when the goal was verified.
    pub revisions: BTreeMap<String, String>,
}
