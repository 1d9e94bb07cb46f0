//! What a host's events have told about one run.

use std::collections::HashMap;

use serde_json::Value;

use super::ApiError;
use crate::{
    formats::{pattern::pattern, secret},
    model::{
        agent::{AgentFault, FaultKind},
        text::{one_line, shortened},
        usage::Usage,
    },
};

/// The journal keeps a host's words for good, so there is a limit to them.
const MOST_REFUSALS: usize = 10;
const LONGEST_MESSAGE: usize = 400;

/// The keys of a tool's input that say best what the tool does, in the spellings of all the hosts.
const SUBJECT_KEYS: [&str; 7] = ["command", "file_path", "filePath", "path", "pattern", "url", "description"];

/// Each host's file fills this in from that host's events.
#[derive(Default)]
pub(crate) struct Transcript {
    /// The id to resume this session with.
    pub session: Option<String>,
    /// Whether the model has answered at all, which shows that its provider is up.
    pub has_reached_model: bool,
    /// The tool that the agent used last, and on what.
    pub latest_action: Option<String>,
    /// What the agent has said since it last used a tool.
    pub answer: String,
    /// The actions that the host has refused by its own rules. What our hook denies is not among them.
    pub refusals: Vec<String>,
    /// The last error, unless the model has answered since.
    pub(super) error: Option<ApiError>,
    /// Whether the exit status says that the host has no login.
    pub(super) is_login_missing: bool,
    /// How many events have only said that the host is trying again.
    pub retry_notices: usize,
    /// What the host has reported for this run.
    pub(super) usage: Usage,
    /// What the host has reported for the whole session, earlier runs included.
    pub(super) session_usage: Usage,
    /// The error of each tool call that has failed, by the call's id.
    pub(super) failed_calls: HashMap<String, String>,
}

impl Transcript {
    /// Notes the session's id, if it is one that could not be taken for an option.
    pub(super) fn note_session(&mut self, id: &Value) {
        if let Some(id) = id.as_str().filter(|id| pattern!(r"^[0-9A-Za-z][\w-]{0,99}$").is_match(id)) {
            self.session = Some(id.to_owned());
        }
    }

    pub(super) fn note_tool_use(&mut self, tool: &Value, input: &Value) {
        self.note_model_answered();
        self.answer.clear();
        self.latest_action = Some(describe_tool_use(tool, input));
    }

    /// Replaces the answer so far with `text`.
    pub(super) fn note_message(&mut self, text: &Value) {
        self.note_model_answered();
        if let Some(text) = text.as_str().filter(|text| !text.trim().is_empty()) {
            self.answer = text.to_owned();
        }
    }

    pub(super) fn note_model_answered(&mut self) {
        self.has_reached_model = true;
        self.error = None;
    }

    pub(super) fn note_retry(&mut self, error: ApiError) {
        self.retry_notices += 1;
        self.error = Some(error);
    }

    /// Notes that the host has refused `action`, or if that is not known, the latest action.
    pub(super) fn note_refusal(&mut self, action: Option<String>, reason: &str) {
        let action = action.or(self.latest_action.clone()).unwrap_or_else(|| "a tool".to_owned());
        let refusal = fit_for_receipt(&format!("{action}: {reason}"));
        if self.refusals.len() < MOST_REFUSALS && !self.refusals.contains(&refusal) {
            self.refusals.push(refusal);
        }
    }

    /// What this run has used, in a session whose earlier runs have used `earlier`.
    pub fn usage_after(&self, earlier: Usage) -> Usage {
        self.usage.at_least(self.session_usage.since(earlier))
    }

    /// The fault that the host's last error event shows, if there is one.
    pub fn reported_fault(&self) -> Option<AgentFault> {
        let error = self.error.as_ref()?;
        Some(AgentFault { kind: error.kind(), message: fit_for_receipt(&error.message) })
    }

    /// The fault of a host that has failed with no error event, and has printed `stderr`.
    ///
    /// Once the model has answered, that text may quote the agent or its tools, and is no evidence of the cause.
    pub fn unreported_fault(&self, stderr: &str) -> Option<AgentFault> {
        if self.has_reached_model || stderr.trim().is_empty() {
            return None;
        }
        let is_about_login = self.is_login_missing || ApiError::new(None, stderr).kind() == FaultKind::Login;
        let kind = if is_about_login { FaultKind::Login } else { FaultKind::Crashed };
        let without_colours = anstream::adapter::strip_str(stderr).to_string();
        Some(AgentFault { kind, message: fit_for_receipt(&without_colours) })
    }
}

/// As in `Edit src/api.rs`.
pub(super) fn describe_tool_use(tool: &Value, input: &Value) -> String {
    let subject = SUBJECT_KEYS.iter().find_map(|key| input[key].as_str()).unwrap_or_default();
    fit_for_receipt(&format!("{} {subject}", tool.as_str().unwrap_or("a tool")))
}

/// Secrets are redacted first, since one that was cut short would not be recognised.
fn fit_for_receipt(text: &str) -> String {
    shortened(&one_line(&secret::redact(text)), LONGEST_MESSAGE)
}

/// The sum of the numbers under `keys`.
pub(super) fn count(object: &Value, keys: &[&str]) -> u64 {
    keys.iter().filter_map(|key| object[key].as_u64()).fold(0, u64::saturating_add)
}

/// The items of a list, or the values of an object. Anything else has none.
pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    let values = value.as_object().into_iter().flat_map(|object| object.values());
    value.as_array().into_iter().flatten().chain(values)
}
