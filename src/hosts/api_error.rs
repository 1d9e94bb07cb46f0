//! Tells from a host's error whether waiting will help.

use serde_json::Value;

use crate::{formats::pattern::pattern, model::agent::FaultKind};

/// An error that a host has reported in one of its own events.
pub(super) struct ApiError {
    /// The provider's HTTP status, if the host gives it.
    pub status: Option<u64>,
    pub message: String,
    /// The host's own name for the error, or the provider's whole answer. It is searched, but not shown.
    pub detail: String,
}

impl ApiError {
    pub fn new(status: Option<u64>, message: &str) -> Self {
        Self { status, message: message.to_owned(), detail: String::new() }
    }

    /// Builds the error from the fields of an event, any of which may be missing.
    pub fn from_fields(status: &Value, message: &Value, detail: &[&Value]) -> Self {
        let detail: Vec<_> = detail.iter().filter_map(|value| value.as_str()).collect();
        let detail = detail.join(" ");
        Self { status: status.as_u64(), message: message.as_str().unwrap_or(&detail).to_owned(), detail }
    }

    pub fn kind(&self) -> FaultKind {
        let text = format!("{} {}", self.message, self.detail).to_lowercase();
        let mentions = |pattern: &regex::Regex| pattern.is_match(&text);
        let quota = pattern!(
            r"credit balance|billing_error|insufficient_quota|quota.exceeded|usage.limit|out of credits",
            r"|exhausted your|exceeded your current quota",
        );
        // Google words a limit per minute just as it does an empty quota.
        let lifts_soon = pattern!(r"retry in [0-9.]+m?s|per minute");
        let login = pattern!(
            r"authentication|autherror|not logged in|log ?in again|sign in again|unauthorized",
            r"|api key (not valid|is missing|expired)|invalid.api.key|missing environment variable",
        );
        let outage = pattern!(
            r"rate.limit|too many requests|overloaded|server.error|high demand|at capacity|unavailable",
            r"|(not|unable to) connect|connection|network|fetch failed|timed out|disconnected|socket",
            r"|econn|etimedout|enotfound|eai_again|getaddrinfo|\bdns\b",
        );
        match self.status {
            Some(500..) => FaultKind::Outage,
            Some(402) => FaultKind::Quota,
            _ if mentions(quota) && !mentions(lifts_soon) => FaultKind::Quota,
            Some(408 | 429) => FaultKind::Outage,
            Some(401 | 403) => FaultKind::Login,
            _ if mentions(login) => FaultKind::Login,
            None if mentions(outage) || mentions(lifts_soon) => FaultKind::Outage,
            _ => FaultKind::Crashed,
        }
    }
}
