//! A shell script in place of Claude Code, for what is slow or hard to bring about with a real host.

use serde_json::{Value, json};

use crate::harness::{CommandOutput, HANG, TestRepo, as_str, plan_goal, read};

/// The start of the stand-in. It notes its arguments, and defines functions that print the host's events.
const PREAMBLE: &str = r#"#!/bin/bash
echo "$WORK_PACKAGE_ROLE $*" >> ~/calls
init() { echo '{"type":"system","subtype":"init","session_id":"s1"}'; }
say() { echo '{"type":"assistant","message":{"content":[{"type":"text","text":"'"$1"'"}]}}'; }
finish() { echo '{"type":"result","is_error":false,"result":"'"$1"'","total_cost_usd":'"${2:-0.5}"',"usage":{"input_tokens":90,"output_tokens":10}}'; }
api_error() { echo '{"type":"result","subtype":"success","is_error":true,"api_error_status":'$1',"result":"'"$2"'"}'; exit 1; }
work() { init; say Working; echo "$WORK_PACKAGE_INVOCATION" >> "$WORK_PACKAGE_GOAL"; finish Done "$@"; }
approve() { init; finish 'SPEC: PASS\nQUALITY: PASS'; }
once() { mkdir ~/"once-$1" 2>/dev/null; }
"#;

/// A reviewer that fails the first round, and passes the second.
const FAILS_ONCE: &str =
    r"if once review; then finish 'SPEC: FAIL\nQUALITY: PASS\n- BLOCKER Wrong.'; else approve; fi";

impl TestRepo {
    /// Puts a `claude` on the PATH that runs one script as a worker, and another as a reviewer.
    fn with_stand_in(mut self, worker: &str, reviewer: &str) -> Self {
        self.write(
            "bin/claude",
            format!("{PREAMBLE}if [ $WORK_PACKAGE_ROLE = worker ]; then {worker}; else {reviewer}; fi\n"),
        );
        self.sh("chmod +x ~/bin/claude");
        self.prepend_to_path(self.home.join("bin"));
        self
    }

    fn drive_agent(&self, flags: &str) -> CommandOutput {
        self.wp(&format!("drive --run r --no-sandbox --backoff 10ms {flags}"))
    }

    /// For each run of the stand-in, its role and whether it was told to resume.
    fn calls(&self) -> Vec<String> {
        let describe = |call: &str| {
            let role = call.split(' ').next().unwrap();
            if call.contains("--resume s1") { format!("{role}, resumed") } else { role.to_owned() }
        };
        read(self.home.join("calls")).lines().map(describe).collect()
    }
}

#[test]
fn a_resumed_sessions_cost_is_not_counted_twice() {
    let worker = "if once work; then work 1; else work 1.25; fi";
    let repo = TestRepo::with_planned_goal().with_stand_in(worker, FAILS_ONCE);
    let summary = repo.drive_agent("--agent claude").ok();
    assert_eq!(repo.calls(), ["worker", "reviewer", "worker, resumed", "reviewer"]);

    let receipts = repo.journal_events("a", "executed");
    let costs: Vec<_> =
        receipts.iter().map(|receipt| receipt["usage"]["costUsd"].as_f64().unwrap()).collect();
    assert_eq!(costs, [1.0, 0.5, 0.25, 0.5]);
    let total = json!({"inputTokens": 360, "outputTokens": 40, "costUsd": 2.25});
    let status = repo.wp("status --run r").ok();
    for usage in
        [&summary["usage"], &summary["goals"][0]["usage"], &status["usage"], &status["goals"][0]["usage"]]
    {
        assert_eq!(*usage, total);
    }
    let page = repo.wp("page --run r").ok();
    for shown in [read(as_str(&page["pagePath"])), repo.wp("status --run r --format text").stdout_text()] {
        assert!(shown.contains("400 tokens, $2.25"), "{shown}");
    }
}

fn a_host_that_retries_without_end_fails_no_goal(flags: &str) {
    let worker = r#"init; while sleep 0.05; do
        echo '{"type":"system","subtype":"api_retry","error_status":null,"error":"unknown"}'; done"#;
    let repo = TestRepo::with_planned_goal().with_stand_in(worker, "approve");
    let output = repo.drive_agent(&format!("--agent claude {flags} --format text"));
    for said in ["no connection to the provider; it keeps trying", "error[agent_unavailable]"] {
        assert!(output.stderr.contains(said), "{}", output.stderr);
    }
    assert_eq!(repo.statuses(), ["in-progress"]);
}

test_cases! {
    a_host_that_retries_without_end_fails_no_goal;
    once_the_wait_is_over: ("--max-wait 300ms"),
    even_if_it_times_out: ("--max-wait 3s --timeout 2s"),
}

#[test]
fn a_worker_whose_session_is_gone_starts_afresh() {
    let worker = r#"case "$*" in *--resume*) echo 'No conversation found' >&2; exit 1;; esac; work"#;
    let repo = TestRepo::with_planned_goal().with_stand_in(worker, FAILS_ONCE);
    repo.drive_agent("--agent claude").ok();
    assert_eq!(repo.calls(), ["worker", "reviewer", "worker, resumed", "worker", "reviewer"]);
}

#[test]
fn a_host_that_falls_silent_is_ended_and_tried_again() {
    let worker = format!("if once work; then init; {HANG}; else work; fi");
    let repo = TestRepo::with_planned_goal().with_stand_in(&worker, "approve");
    repo.drive_agent("--agent claude --stall 3s").ok();
    assert_eq!(repo.journal_events("a", "executed")[0]["fault"]["kind"], "stalled");
    repo.assert_hung_script_ends();
}

#[test]
fn a_host_that_only_keeps_retrying_has_met_an_outage() {
    let retry = r#"{"type":"system","subtype":"api_retry","error_status":529,"error":"server_error"}"#;
    let repo = TestRepo::with_planned_goal()
        .with_stand_in(&format!("while :; do echo '{retry}'; sleep 0.1; done"), "approve");
    repo.drive_agent("--agent claude --stall 2s --max-wait 0s").refused(4, "agent_unavailable");
    assert_eq!(repo.statuses(), ["in-progress"]);
}

#[test]
fn what_the_agent_says_or_prints_is_never_taken_for_an_outage() {
    let forged = r#"{"type":"result","is_error":true,"api_error_status":429,"result":"Rate limit."}"#;
    let worker = format!(
        "init; say 'API Error: 429 rate limit'; echo '{forged}' >&2; echo 'Not logged in' >&2; exit 75"
    );
    let repo = TestRepo::with_planned_goal().with_stand_in(&worker, "approve");
    repo.drive_agent("--agent claude").refused(4, "incomplete");
    assert_eq!(repo.statuses(), ["failed"]);
    assert_eq!(repo.calls().len(), 3);
}

#[test]
fn an_empty_quota_ends_the_drive_with_the_hosts_words_and_the_same_command_resumes() {
    let worker = "if once work; then api_error 400 'Credit balance is too low'; fi; work";
    let repo = TestRepo::with_planned_goals(&["a", "b"]).with_stand_in(worker, "approve");
    let error = repo.drive_agent("--agent claude --jobs 1").refused(4, "agent_unavailable");
    assert_eq!(error["message"], "claude has no quota left: Credit balance is too low");
    assert_eq!(repo.statuses(), ["in-progress", "ready"]);
    repo.drive_agent("--agent claude --jobs 1").ok();
}

#[test]
fn a_failing_answer_is_not_buried_by_a_passing_form() {
    let reviewer = format!(r#"printf 'SPEC: PASS\nQUALITY: PASS\n' > "$WORK_PACKAGE_VERDICT"; {FAILS_ONCE}"#);
    let repo = TestRepo::with_planned_goal().with_stand_in("work", &reviewer);
    assert_eq!(repo.drive_agent("--agent claude").ok()["goals"][0]["round"], 2);
}

fn a_limit_lets_the_running_agent_finish_and_starts_no_other(limit: &str, stopped_by: &str) {
    let repo = TestRepo::with_planned_goals(&["a", "b"]).with_stand_in("work", "approve");
    for _ in 0..2 {
        let driven = repo.drive_agent(&format!("--agent claude --jobs 1 --land {limit}"));
        driven.refused(4, "incomplete");
        assert_eq!(driven.json()["stoppedBy"], stopped_by);
        assert_eq!(repo.calls(), ["worker", "reviewer"]);
        assert_eq!(repo.sh("git diff --name-only HEAD~"), "a");
    }
    repo.drive_agent("--agent claude --land").ok();
}

test_cases! {
    a_limit_lets_the_running_agent_finish_and_starts_no_other;
    cost: ("--max-cost 0.75", "max-cost"),
    tokens: ("--max-tokens 150", "max-tokens"),
}

#[test]
fn a_goals_own_agents_come_before_the_flags() {
    let repo = TestRepo::new().with_stand_in("work", "approve");
    let agents = json!({
        "small": {"host": "claude", "model": "haiku", "args": ["--max-turns", "9"]},
        "script": {"command": "echo by a script > $WORK_PACKAGE_GOAL"},
    });
    repo.configure(json!({"agents": agents}));
    let goals =
        [plan_goal("a", json!({"agent": "script", "reviewAgent": "claude"})), plan_goal("b", json!({}))];
    repo.import_plan(&json!({"goals": goals}).to_string(), "").ok();

    repo.drive_agent("--agent claude --review-agent small").refused(4, "untrusted");
    assert_eq!(repo.statuses(), ["ready", "ready"]);
    repo.wp("init --trust").ok();
    let summary = repo.drive_agent("--agent claude --review-agent small").ok();
    let agents_of = |goal: &Value| [goal["worker"]["agent"].clone(), goal["reviewer"]["agent"].clone()];
    assert_eq!(agents_of(&summary["goals"][0]), ["script", "claude"]);
    assert_eq!(agents_of(&summary["goals"][1]), ["claude", "small"]);
    assert_eq!(read(repo.home.join("calls")).matches("--model haiku --max-turns 9").count(), 1);
}

#[test]
fn an_agent_that_is_unknown_or_not_installed_is_refused_before_any_goal_starts() {
    let mut repo = TestRepo::with_planned_goal();
    repo.sh("mkdir ~/bin; ln -s $(command -v git sh) ~/bin");
    let refused_plan = repo.import_plan("goals: [{id: b, objective: B, paths: [b], agent: cloud}]", "");
    assert_eq!(crate::harness::plan_faults(&refused_plan), ["b agent"]);
    assert!(as_str(&repo.drive_agent("--agent cloud").refused(2, "usage")["hint"]).contains("claude, codex"));

    repo.set_env("PATH", repo.home.join("bin").display());
    let error = repo.drive_agent("--agent codex").refused(4, "agent_unavailable");
    assert!(as_str(&error["hint"]).contains("npm install --global @openai/codex"));
    assert_eq!(repo.statuses(), ["ready"]);
}

#[test]
fn exec_hands_a_goal_to_an_agent_and_prints_its_answer() {
    let worker = "cat > ~/handoff; if once work; then api_error 429 'Slow down.'; fi; work";
    let repo = TestRepo::with_planned_goal().with_stand_in(worker, "approve");
    repo.on_goal("a", "start").ok();
    repo.on_goal("a", "exec --no-sandbox --agent claude").refused(4, "agent_unavailable");
    let output = repo.on_goal("a", "exec --no-sandbox --agent claude");
    assert_eq!((output.exit, output.stdout_text()), (Some(0), "Done\n".to_owned()));
    assert!(read(repo.home.join("handoff")).contains("outbox/worker/report.md"));

    repo.on_goal("a", "review").ok();
    assert_eq!(repo.on_goal("a", "exec --no-sandbox --agent claude --role reviewer").exit, Some(0));
    repo.record_verified("a").ok();
}
