//! The errors that the real hosts gave for each answer of a scripted model, cut down to the keys that we read.

use std::path::Path;

use serde_json::{Value, json};

use super::{Transcript, runner_of};
use crate::model::agent::{
    BuiltInHost::{self, *},
    FaultKind::{self, *},
};

fn read(host: BuiltInHost, events: &[Value], exit: i32) -> Transcript {
    let mut transcript = Transcript::default();
    for event in events {
        runner_of(host).read_event(event, &mut transcript);
    }
    runner_of(host).read_ending(exit, Path::new("/nonexistent"), &mut transcript);
    transcript
}

fn kind(host: BuiltInHost, events: &[Value], exit: i32) -> Option<FaultKind> {
    read(host, events, exit).reported_fault().map(|fault| fault.kind)
}

#[test]
fn claude_names_the_kind_of_error_in_a_message_of_its_own() {
    let error = |name: &str, status: Option<u16>, text: &str| {
        let message = json!({"type": "assistant", "error": name, "message": {"content": [{"text": text}]}});
        let result = json!({"type": "result", "subtype": "success", "is_error": true, "api_error_status": status, "result": text});
        kind(Claude, &[message, result], 1).unwrap()
    };
    assert_eq!(error("rate_limit", Some(429), "API Error: Request rejected (429)"), Outage);
    assert_eq!(error("server_error", None, "API Error: Connection refused"), Outage);
    assert_eq!(error("authentication_failed", None, "Not logged in · Please run /login"), Login);
    assert_eq!(error("billing_error", Some(400), "Credit balance is too low"), Quota);
    assert_eq!(error("unknown", Some(400), "API Error: 400 prompt is too long"), Crashed);

    let offline = json!({"type": "system", "subtype": "api_retry", "error_status": null, "error": "unknown"});
    assert_eq!(kind(Claude, &[offline], 143), Some(Outage));
}

#[test]
fn codex_gives_its_errors_in_prose_and_its_warnings_as_errors() {
    let error =
        |text: &str| kind(Codex, &[json!({"type": "turn.failed", "error": {"message": text}})], 1).unwrap();
    assert_eq!(error("exceeded retry limit, last status: 429 Too Many Requests"), Outage);
    assert_eq!(error("unexpected status 503 Service Unavailable: Overloaded"), Outage);
    assert_eq!(error("unexpected status 401 Unauthorized: invalid key"), Login);
    assert_eq!(error("Missing environment variable: `SOME_KEY`."), Login);
    assert_eq!(error("Quota exceeded. Check your plan and billing details."), Quota);
    assert_eq!(error("You’ve hit your usage limit. Try again later."), Quota);
    assert_eq!(error("unexpected status 404 Not Found: no such model"), Crashed);

    let warning = json!({"type": "item.completed", "item": {"type": "error", "message": "Hooks may run."}});
    let retry = json!({"type": "error", "message": "Reconnecting... waiting for network"});
    assert!(!read(Codex, &[warning], 0).has_reached_model);
    assert_eq!(kind(Codex, std::slice::from_ref(&retry), 143), Some(Outage));
    assert_eq!(kind(Codex, &[retry, json!({"type": "turn.completed"})], 0), None);
}

#[test]
fn gemini_gives_the_http_status_as_its_exit_status() {
    let error = |exit, text: &str| {
        kind(Gemini, &[json!({"type": "result", "status": "error", "error": {"message": text}})], exit)
            .unwrap()
    };
    assert_eq!(error(173, "[API Error: Resource has been exhausted.] Request a quota increase."), Outage);
    assert_eq!(error(173, "[API Error: You exceeded your current quota. Please retry in 12.5s]"), Outage);
    assert_eq!(error(173, "[API Error: You have exhausted your daily quota on this model.]"), Quota);
    assert_eq!(error(247, "[API Error: Busy]"), Outage);
    assert_eq!(error(1, "[API Error: exception TypeError: fetch failed sending request]"), Outage);
    assert_eq!(error(144, "[API Error: API key not valid. Please pass a valid API key.]"), Login);
    assert_eq!(read(Gemini, &[], 41).unreported_fault("Specify GEMINI_API_KEY.").unwrap().kind, Login);
}

#[test]
fn opencode_and_copilot_give_the_http_status_if_there_is_one() {
    let opencode = |name: &str, data: Value| {
        kind(OpenCode, &[json!({"type": "error", "error": {"name": name, "data": data}})], 1).unwrap()
    };
    assert_eq!(opencode("APIError", json!({"message": "Slow down.", "statusCode": 429})), Outage);
    assert_eq!(opencode("APIError", json!({"message": "Cannot connect to API: ECONNREFUSED"})), Outage);
    assert_eq!(opencode("APIError", json!({"statusCode": 429, "responseBody": "insufficient_quota"})), Quota);
    assert_eq!(opencode("APIError", json!({"message": "getaddrinfo EAI_AGAIN provider.invalid"})), Outage);
    assert_eq!(opencode("ProviderAuthError", json!({"message": "No key."})), Login);
    assert_eq!(
        opencode("UnknownError", json!({"message": "Unexpected server error.", "ref": "err_1"})),
        Crashed
    );

    let copilot = |data: Value| kind(Copilot, &[json!({"type": "session.error", "data": data})], 1).unwrap();
    assert_eq!(
        copilot(json!({"errorType": "query", "message": "503 Overloaded", "statusCode": 503})),
        Outage
    );
    assert_eq!(
        copilot(json!({"errorType": "query", "message": "Could not connect to the provider"})),
        Outage
    );
    assert_eq!(
        copilot(
            json!({"errorType": "query", "message": "Your credit balance is too low", "statusCode": 400})
        ),
        Quota
    );
    assert_eq!(
        read(Copilot, &[], 1).unreported_fault("Error: No authentication information found.").unwrap().kind,
        Login
    );
}

#[test]
fn an_event_of_any_shape_is_harmless_and_no_session_id_becomes_an_option() {
    let types =
        ["assistant", "user", "result", "error", "tool_use", "step_finish", "item.completed", "init", "text"];
    for host in BuiltInHost::ALL {
        for odd in [json!(null), json!(-1), json!("--yolo"), json!([[]]), json!({"content": 7})] {
            let keys =
                ["message", "part", "data", "item", "error", "usage", "session_id", "sessionID", "sessionId"];
            let event =
                |name| keys.iter().map(|key| (*key, odd.clone())).chain([("type", json!(name))]).collect();
            assert_eq!(read(host, &types.map(event), 1).session, None);
        }
    }
}
