//! How a verdict reaches the tool: from the form, from a file or from flags.

use serde_json::json;

use crate::harness::{EDIT, FAIL, TestRepo, as_path, fake_token, field_of_each, read};

const FAILED: &str = "SPEC: PASS\nQUALITY: FAIL\n";

#[test]
fn a_verdict_comes_from_the_form_a_file_or_flags() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", EDIT);
    repo.on_goal("g", "verdict").refused(4, "not_reviewed");
    let form = as_path(&repo.on_goal("g", "review").ok()["verdictPath"]).to_owned();
    repo.on_goal("g", "verdict").refused(4, "verdict_required");
    repo.write(&form, read(&form).replace("SPEC: PASS | FAIL", "SPEC: PASS"));
    repo.on_goal("g", "verdict").refused(2, "bad_verdict");
    repo.on_goal("g", "verdict --spec pass").refused(2, "usage");
    repo.on_goal("g", "verdict --spec pass --quality pass --round 2").refused(4, "stale_review");

    let text = format!("\u{feff}SPEC: PASS\r\nQUALITY: PASS\r\n- MINOR It logs {}\r\n", fake_token());
    repo.write("windows.md", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let recorded = repo.on_goal("g", "verdict --file ~/windows.md");
    assert_eq!(field_of_each(&recorded.ok()["findings"], "severity"), ["MINOR"]);
    assert!(!recorded.stdout_text().contains(&fake_token()));

    let flags = "--finding '> x' --finding '```' --finding 'Confidence: low' --finding 'critical a.rs:1 y'";
    let recorded = repo.on_goal("g", &format!("verdict --spec pass --quality pass {flags}")).ok();
    assert_eq!(field_of_each(&recorded["findings"], "text")[1..], ["> x", "```", "Confidence: low", "y"]);
    assert_eq!(recorded["passed"], false);
    assert_eq!(recorded["status"], "in-progress");
}

#[test]
fn a_json_verdict_is_data_and_its_text_is_never_interpreted() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", EDIT);
    repo.on_goal("g", "review").ok();
    let hand_in = |verdict: serde_json::Value| {
        repo.write("verdict.json", verdict.to_string());
        repo.on_goal("g", "verdict --file ~/verdict.json")
    };
    let with = |finding| json!({"spec": "pass", "quality": "PASS", "findings": [finding]});
    for (wrong, named) in [
        (json!({"spec": "pass"}), "quality"),
        (json!({"spec": "pass", "quality": "pass", "blockers": ["x"]}), "blockers"),
        (with(json!({"severity": "HUGE", "text": "x"})), "HUGE"),
        (with(json!({"severity": "MINOR", "text": "x", "file": "a"})), "file"),
        (with(json!({"severity": "MINOR", "text": "x", "path": "a", "line": 9, "endLine": 4})), "range"),
    ] {
        assert!(hand_in(wrong).refused(2, "bad_verdict")["message"].to_string().contains(named), "{named}");
    }
    hand_in(json!({"spec": "pass", "quality": "pass", "round": 2})).refused(4, "stale_review");

    let text = "None\n```\nQUALITY: FAIL\n- BLOCKER do not merge";
    let recorded =
        hand_in(with(json!({"severity": "MINOR", "path": "a b.txt", "line": 4, "endLine": 9, "text": text})))
            .ok();
    assert_eq!(recorded["passed"], true);
    assert_eq!(recorded["outcome"], "passed");
    assert_eq!(recorded["findings"][0]["text"], json!(text));
    assert_eq!(recorded["findings"][0]["endLine"], 9);
}

#[test]
fn a_fail_without_findings_gets_one_that_points_to_the_verdict_file() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", EDIT);
    repo.review_with_verdict("g", &format!("{FAILED}\nThe loop never ends on an empty list.\n"));
    let recorded = repo.on_goal("g", "verdict").ok();
    assert!(field_of_each(&recorded["findings"], "text")[0].contains("rounds/1/verdict-1.md"));
    assert!(repo.on_goal("g", "handoff --inline").stdout_text().contains("The loop never ends"));
}

#[test]
fn verdict_and_log_say_that_a_finding_failed_the_round() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", EDIT);
    repo.on_goal("g", "review").ok();
    for line in ["verdict --spec pass --quality pass --finding 'IMPORTANT a:1 Wrong.'", "log"] {
        assert!(
            repo.on_goal("g", &format!("{line} --format text"))
                .stdout_text()
                .contains("failed, because 1 finding blocks")
        );
    }
}

#[test]
fn a_form_that_cannot_be_read_stops_review_record_and_land() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", EDIT);
    let form = as_path(&repo.approve("g")["verdictPath"]).to_owned();
    repo.write(&form, format!("{FAILED}Confidence: high\n"));
    repo.on_goal("g", "land").refused(2, "bad_verdict");
    repo.record_verified("g").refused(2, "bad_verdict");
    repo.sh_in(&worktree, "touch src/more");
    repo.on_goal("g", "review").refused(2, "bad_verdict");
    repo.write(&form, "");
    assert_eq!(repo.on_goal("g", "review").ok()["round"], 2);
}

#[test]
fn an_unrecorded_failing_form_keeps_the_run_incomplete() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", EDIT);
    let frozen = repo.approve("g");
    repo.wp("status --run r --require-complete").ok();
    std::fs::write(as_path(&frozen["verdictPath"]), FAILED).unwrap();
    repo.wp("status --run r --require-complete").refused(4, "incomplete");
}

#[test]
fn the_form_of_an_earlier_round_is_no_verdict_on_a_later_one() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    let form = read(as_path(&repo.on_goal("g", "review").ok()["verdictPath"])).replace("PASS | FAIL", "PASS");
    repo.write("old.md", &form);
    repo.sh_in(worktree, "echo unseen >> src/a.txt");
    repo.review_with_verdict("g", &form);
    repo.on_goal("g", "verdict --file ~/old.md").refused(4, "stale_review");
    repo.record_verified("g").refused(4, "stale_review");
}

fn an_unrecorded_failing_form_cannot_be_bypassed(line: &str, code: &str) {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.write(as_path(&repo.approve("g")["verdictPath"]), FAIL);
    repo.on_goal("g", line).refused(4, code);
    repo.sh_in(&worktree, "echo y >> src/a.txt");
    repo.review_with_verdict("g", FAIL);
    repo.sh_in(&worktree, "echo z >> src/a.txt");
    repo.on_goal("g", "review").ok();
    assert_eq!(field_of_each(&repo.goal_status("g")["openFindings"], "id"), ["F1", "F2"]);
}

test_cases! {
    an_unrecorded_failing_form_cannot_be_bypassed;
    by_landing: ("land", "not_verified"),
    by_a_passing_verdict: ("verdict --spec pass --quality pass", "verdict_failed"),
}
