//! `--verbose` and `WORK_PACKAGE_LOG`.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::harness::{CommandOutput, TestRepo, fake_token, spawn_piped, wait_for_output};

fn with_filter(repo: &TestRepo, filter: &str, line: &str) -> CommandOutput {
    let output = repo.wp_command(&repo.main, line).env("WORK_PACKAGE_LOG", filter).output().unwrap();
    CommandOutput::new(line.to_owned(), output)
}

/// The messages of the timing events, without their milliseconds.
fn timed(output: &CommandOutput) -> Vec<&str> {
    let events = output.stderr.lines().filter_map(|line| line.split_once("s DEBUG work_package::time: "));
    events
        .map(|(seconds, event)| {
            let (message, ms) = event.rsplit_once(" ms=").unwrap();
            assert!(seconds.trim().parse::<f64>().is_ok() && ms.parse::<u64>().is_ok(), "{}", output.stderr);
            message
        })
        .collect()
}

fn with_work() -> TestRepo {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "echo more >> src/a.txt");
    repo
}

#[test]
fn verbose_times_each_phase_and_the_whole_command() {
    let output = with_work().on_goal("g", "review --verbose");
    output.ok();
    let timed = timed(&output);
    assert!(timed.contains(&"Scanning") && timed.contains(&"Freezing"), "{timed:?}");
    assert_eq!(timed.last(), Some(&"the whole command"));
}

#[test]
fn tracing_is_off_by_default_and_leaves_stdout_alone() {
    let repo = with_work();
    let quiet = repo.on_goal("g", "check");
    assert_eq!(quiet.stderr, "");
    assert_eq!(repo.wp("--verbose check --run r --goal g").stdout, quiet.stdout);
}

#[test]
fn a_command_that_fails_is_timed_too() {
    let output = TestRepo::new().wp("status --run none --verbose");
    assert_eq!(output.json()["error"]["code"], "unknown_run");
    assert_eq!(timed(&output), ["the whole command"]);
}

#[test]
fn the_variable_selects_by_level_and_target() {
    let repo = TestRepo::new();
    for filter in ["debug", "work_package=trace", "work_package::git=off,work_package::time=debug"] {
        assert_eq!(timed(&with_filter(&repo, filter, "status")), ["the whole command"], "{filter}");
    }
    for filter in ["", "off", "info", "work_package::git=debug"] {
        assert!(timed(&with_filter(&repo, filter, "status")).is_empty(), "{filter}");
    }
    assert_eq!(timed(&with_filter(&repo, "off", "status --verbose")), ["the whole command"]);
}

#[test]
fn a_malformed_filter_is_a_usage_error() {
    let output = with_filter(&TestRepo::new(), "work_package=loud", "status");
    output.refused(2, "usage");
    assert!(
        output.stderr.contains("WORK_PACKAGE_LOG") && output.stderr.contains("`debug`"),
        "{}",
        output.stderr
    );
}

#[test]
fn the_server_reports_a_malformed_filter_only_on_stderr() {
    let output = with_filter(&TestRepo::new(), "work_package=loud", "mcp");
    assert_eq!((output.exit, output.stdout_text().as_str()), (Some(2), ""));
    assert!(output.stderr.contains("WORK_PACKAGE_LOG"), "{}", output.stderr);
}

#[test]
fn the_hook_ignores_a_malformed_filter() {
    let repo = TestRepo::new();
    repo.write("payload.json", r#"{"tool_name": "Write", "tool_input": {"file_path": "a.txt"}}"#);
    for hook in ["hook", "-C . hook"] {
        let script = format!("WORK_PACKAGE_LOG=work_package=loud work-package {hook} < ~/payload.json 2>&1");
        assert_eq!(repo.sh(&script), "");
    }
}

#[test]
fn traced_text_has_no_secret_control_character_or_workflow_command() {
    let repo = TestRepo::new();
    let fake_token = fake_token();
    repo.configure(json!({"setup": [format!("true '##[error]' {fake_token} '\u{202e}'")]}));
    repo.wp("init --trust").ok();
    let stderr = repo.sh("export GITHUB_ACTIONS=true WORK_PACKAGE_NO_SANDBOX=1
        work-package create --run r --goal g --brief ~/brief.md --path src --verbose 2>&1 >/dev/null");
    assert!(stderr.contains(r"Setting up: true '##\[error]'") && stderr.contains(r"\u{202e}"), "{stderr}");
    assert!(
        !stderr.contains(&fake_token) && !stderr.contains("##[") && !stderr.contains('\u{202e}'),
        "{stderr}"
    );
}

#[test]
fn exec_leaves_a_later_verbose_to_its_command() {
    let output = with_work().on_goal("g", "exec --no-sandbox printf %s --verbose");
    assert_eq!(output.stdout_text(), "--verbose", "{}", output.stderr);
    assert!(timed(&output).is_empty());
}

#[test]
fn a_long_wait_for_a_lock_says_what_it_waits_for() {
    let repo = with_work();
    let lock = std::fs::File::open(repo.main.join(".git/work-package/locks/goal.r.g")).unwrap();
    lock.lock().unwrap();
    let mut review = spawn_piped(repo.wp_command(&repo.main, "review --run r --goal g"));
    let mut first_line = String::new();
    BufReader::new(review.stderr.take().unwrap()).read_line(&mut first_line).unwrap();
    assert!(first_line.starts_with("warning: waiting for another command on goal g ("), "{first_line}");
    drop(lock);
    assert_eq!(wait_for_output(review).ok()["round"], 1);
}
