//! `--verbose` and `WORK_PACKAGE_LOG`.

use serde_json::json;

use crate::harness::{Reply, Sandbox, token};

fn with_filter(sandbox: &Sandbox, filter: &str, line: &str) -> Reply {
    let output = sandbox.prepare(&sandbox.main, line).env("WORK_PACKAGE_LOG", filter).output().unwrap();
    Reply::of(line.to_owned(), output)
}

/// The messages of the timing events, without their milliseconds.
fn timed(reply: &Reply) -> Vec<&str> {
    let events = reply.stderr.lines().filter_map(|line| line.split_once("s DEBUG work_package::time: "));
    events
        .map(|(seconds, event)| {
            let (message, ms) = event.rsplit_once(" ms=").unwrap();
            assert!(seconds.trim().parse::<f64>().is_ok() && ms.parse::<u64>().is_ok(), "{}", reply.stderr);
            message
        })
        .collect()
}

fn with_work() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.work("g", "--path src", "echo more >> src/a.txt");
    sandbox
}

#[test]
fn verbose_times_each_phase_and_the_whole_command() {
    let reply = with_work().on("g", "review --verbose");
    reply.ok();
    let timed = timed(&reply);
    assert!(timed.contains(&"Scanning") && timed.contains(&"Freezing"), "{timed:?}");
    assert_eq!(timed.last(), Some(&"the whole command"));
}

#[test]
fn tracing_is_off_by_default_and_leaves_stdout_alone() {
    let sandbox = with_work();
    let quiet = sandbox.on("g", "check");
    assert_eq!(quiet.stderr, "");
    assert_eq!(sandbox.wp("--verbose check --run r --goal g").stdout, quiet.stdout);
}

#[test]
fn a_command_that_fails_is_timed_too() {
    let reply = Sandbox::new().wp("status --run none --verbose");
    assert_eq!(reply.json()["error"]["code"], "unknown_run");
    assert_eq!(timed(&reply), ["the whole command"]);
}

#[test]
fn the_variable_selects_by_level_and_target() {
    let sandbox = Sandbox::new();
    for filter in ["debug", "work_package=trace", "work_package::git=off,work_package::time=debug"] {
        assert_eq!(timed(&with_filter(&sandbox, filter, "status")), ["the whole command"], "{filter}");
    }
    for filter in ["", "off", "info", "work_package::git=debug"] {
        assert!(timed(&with_filter(&sandbox, filter, "status")).is_empty(), "{filter}");
    }
    assert_eq!(timed(&with_filter(&sandbox, "off", "status --verbose")), ["the whole command"]);
}

#[test]
fn a_malformed_filter_is_a_usage_error() {
    let reply = with_filter(&Sandbox::new(), "work_package=loud", "status");
    reply.refused(2, "usage");
    assert!(
        reply.stderr.contains("WORK_PACKAGE_LOG") && reply.stderr.contains("`debug`"),
        "{}",
        reply.stderr
    );
}

#[test]
fn the_server_reports_a_malformed_filter_only_on_stderr() {
    let reply = with_filter(&Sandbox::new(), "work_package=loud", "mcp");
    assert_eq!((reply.exit, reply.text().as_str()), (Some(2), ""));
    assert!(reply.stderr.contains("WORK_PACKAGE_LOG"), "{}", reply.stderr);
}

#[test]
fn the_hook_ignores_a_malformed_filter() {
    let sandbox = Sandbox::new();
    sandbox.write("payload.json", r#"{"tool_name": "Write", "tool_input": {"file_path": "a.txt"}}"#);
    for hook in ["hook", "-C . hook"] {
        let script = format!("WORK_PACKAGE_LOG=work_package=loud work-package {hook} < ~/payload.json 2>&1");
        assert_eq!(sandbox.sh(&script), "");
    }
}

#[test]
fn traced_text_has_no_secret_control_character_or_workflow_command() {
    let sandbox = Sandbox::new();
    let token = token();
    sandbox.configure(json!({"setup": [format!("true '##[error]' {token} '\u{202e}'")]}));
    sandbox.wp("init --trust").ok();
    let stderr = sandbox.sh("export GITHUB_ACTIONS=true WORK_PACKAGE_NO_SANDBOX=1
        work-package create --run r --goal g --brief ~/brief.md --path src --verbose 2>&1 >/dev/null");
    assert!(stderr.contains(r"Setting up: true '##\[error]'") && stderr.contains(r"\u{202e}"), "{stderr}");
    assert!(!stderr.contains(&token) && !stderr.contains("##[") && !stderr.contains('\u{202e}'), "{stderr}");
}

#[test]
fn exec_leaves_a_later_verbose_to_its_command() {
    let reply = with_work().on("g", "exec --no-sandbox printf %s --verbose");
    assert_eq!(reply.text(), "--verbose", "{}", reply.stderr);
    assert!(timed(&reply).is_empty());
}
