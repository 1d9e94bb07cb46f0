//! Reads the UI delivery fields of a plan or an issue pointer.

use super::markdown::words;
use crate::model::ui::{Milestone, Role, Slice};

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
