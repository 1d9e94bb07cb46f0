//! Reads the UI delivery fields of a plan or an issue pointer.

use super::markdown::words;
use crate::model::ui::{ContractStage, Role, UiSlice};

/// The UI delivery fields as they are written in a plan or a pointer, before validation.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct UiFields {
    /// The text of `uiDeliveryRole`.
    pub role: Option<String>,
    /// The text of `requiredGate`.
    pub gate: Option<String>,
    /// The items of `contractRefs`.
    pub refs: Vec<String>,
}

impl UiFields {
    /// Validates the fields. Returns `None` if they name no role, and every fault, as `(field, cause)`,
    /// if any is wrong.
    pub fn resolve(&self) -> Result<Option<UiSlice>, Vec<(&'static str, String)>> {
        let mut faults = Vec::new();
        let mut role = None;
        if let Some(text) = &self.role
            && !matches!(&*words(text), "not applicable" | "none" | "n a")
        {
            match parse_variant::<Role>(text) {
                Ok(parsed) => role = Some(parsed),
                Err(cause) => faults.push(("uiDeliveryRole", cause)),
            }
        }

        let weakest_gate = weakest_gate_for(role);
        let mut gate = weakest_gate;
        if let Some(text) = &self.gate {
            match parse_variant(text) {
                Ok(parsed) => gate = parsed,
                Err(cause) => faults.push(("requiredGate", cause)),
            }
        }

        let mut refs = Vec::new();
        for text in &self.refs {
            match text.parse() {
                Ok(parsed) => refs.push(parsed),
                Err(cause) => faults.push(("contractRefs", cause)),
            }
        }

        if gate < weakest_gate {
            let cause =
                format!("it is weaker than the role needs, which is {}", serde_json::json!(weakest_gate));
            faults.push(("requiredGate", cause));
        }
        if role.is_some() && gate > ContractStage::NotApplicable && self.refs.is_empty() {
            faults.push(("contractRefs", "the role needs at least one contract".to_owned()));
        }
        if faults.is_empty() { Ok(role.map(|role| UiSlice { role, gate, refs })) } else { Err(faults) }
    }
}

/// The weakest gate that a goal with this role may have. It is also the default.
fn weakest_gate_for(role: Option<Role>) -> ContractStage {
    match role {
        None | Some(Role::ContractEnabler) => ContractStage::NotApplicable,
        Some(Role::FirstVerticalSlice) => ContractStage::ReadyForSlice,
        Some(Role::ScaleOutSlice | Role::Hardening) => ContractStage::FirstVerticalSliceVerified,
    }
}

/// Parses the name of an enum variant, in any letter case and with any separator between its words.
fn parse_variant<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    let name = words(text).to_uppercase().replace(' ', "_");
    serde_json::from_value(name.into()).map_err(|error| error.to_string())
}
