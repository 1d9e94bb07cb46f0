//! `handoff`: the message that dispatches a worker or a reviewer.

use std::{fs, path::Path};

use serde_json::json;

use crate::harness::{FAIL, TestRepo, as_path, as_str, fake_token, plan_goal, read};

/// Returns the message for the goal `g`. Asserts that it is short, unless it was asked to include its
/// documents.
#[track_caller]
fn handoff(repo: &TestRepo, flags: &str) -> String {
    let output = repo.on_goal("g", &format!("handoff {flags}"));
    assert_eq!(output.exit, Some(0), "{}", output.stderr);
    assert!(
        flags.contains("--inline") || output.stdout_text().lines().count() <= 15,
        "{}",
        output.stdout_text()
    );
    output.stdout_text()
}

/// Returns the text of every file that a message names. Panics if one is missing.
fn read_cited_files(message: &str) -> String {
    let paths = message.lines().filter_map(|line| line.find(": /").map(|at| Path::new(&line[at + 2..])));
    paths.filter(|path| !path.is_dir()).map(read).collect()
}

#[test]
fn a_worker_gets_paths_and_rules() {
    let repo = TestRepo::new();
    let created = repo.create("g", "--path src").ok();
    let message = handoff(&repo, "--role worker");
    for key in ["worktreePath", "briefPath", "pathsPath", "reportPath"] {
        assert!(message.contains(as_str(&created[key])), "{key} in {message}");
    }
    for rule in ["Stay in scope", "Others work beside you", "evidence", "reply briefly"] {
        assert!(message.contains(rule), "{rule} in {message}");
    }
    assert!(!message.contains("Change what the scope allows"));
    let elsewhere =
        message.replace(as_str(&created["packageDir"]), "").replace(as_str(&created["worktreePath"]), "");
    assert!(!elsewhere.contains(repo.main.to_str().unwrap()));
    assert_eq!(repo.on_goal("g", "handoff --format json").ok()["text"], message);
}

#[test]
fn a_failed_round_points_at_its_findings_and_its_log() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src --verify 'echo the-$((6*7))nd-test; false'", "echo x >> src/a.txt");
    repo.on_goal("g", "review").ok();
    repo.on_goal("g", "verify").refused(4, "verification_failed");
    let findings: String = (1..=30).map(|number| format!(" --finding 'BLOCKER fault-{number}'")).collect();
    repo.on_goal("g", &format!("verdict --spec pass --quality fail{findings}"));
    let message = handoff(&repo, "--role worker");
    assert!(message.contains("F1, F2"), "{message}");
    assert!(!message.contains("fault-"), "{message}");
    for whole in [read_cited_files(&message), handoff(&repo, "--inline")] {
        assert!(whole.contains("fault-30"), "{whole}");
        assert!(whole.contains("the-42nd-test"), "{whole}");
    }
}

#[test]
fn a_worker_that_has_everything_to_be_told_still_gets_a_short_message() {
    let goals = [plan_goal("a", json!({})), plan_goal("g", json!({"after": ["a"], "verify": "false"}))];
    let repo = TestRepo::with_plan(json!({}), &goals);
    repo.configure(json!({"reviewChecklist": "docs/guide.md"}));
    repo.start_and_approve("a");
    repo.start_and_edit("g");
    repo.on_goal("g", "scope --add lib --reason 'Only the header'").ok();
    repo.on_goal("g", "review").ok();
    repo.on_goal("g", "verify").refused(4, "verification_failed");
    repo.on_goal("g", "verdict --spec pass --quality fail --finding 'BLOCKER Wrong'");
    let message = handoff(&repo, "--role worker");
    for told in ["+lib (Only the header)", "depends on", "checklist", "F1", "Verdict that", "Log of"] {
        assert!(message.contains(told), "{told} in {message}");
    }
}

#[test]
fn a_reviewer_gets_the_latest_round() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo first >> src/a.txt");
    repo.on_goal("g", "handoff --role reviewer").refused(4, "not_reviewed");
    repo.review_with_verdict("g", FAIL);
    repo.on_goal("g", "verdict");
    repo.sh_in(&worktree, "echo second >> src/a.txt");
    let frozen = repo.on_goal("g", "review").ok();
    let message = handoff(&repo, "--role reviewer");
    for key in ["reviewPackagePath", "interdiffPath", "verdictPath"] {
        assert!(message.contains(as_str(&frozen[key])), "{key} in {message}");
    }
    assert!(message.contains("F1"));
    assert!(!message.contains("+second"));
    assert!(read_cited_files(&message).contains("+second"));
}

#[test]
fn an_inline_packet_holds_its_documents() {
    let repo = TestRepo::new();
    let brief = "# Fences\n\n````\ncode\n````\n";
    repo.write("brief.md", brief);
    let created = repo.create("g", "--path src").ok();
    repo.sh_in(as_path(&created["worktreePath"]), "printf 'added\\r\\n' >> src/a.txt");
    fs::write(as_path(&created["reportPath"]), "All 7 tests pass.\n").unwrap();
    let frozen = repo.on_goal("g", "review").ok();
    let worker = handoff(&repo, "--inline");
    let reviewer = handoff(&repo, "--inline --role reviewer");
    for packet in [&worker, &reviewer] {
        assert!(packet.contains(&format!("`````\n{brief}`````\n")), "{packet}");
        assert!(packet.contains("\"src\""), "{packet}");
        assert!(!packet.contains(as_str(&created["packageDir"])), "{packet}");
    }
    for document in [&frozen["patchPath"], &frozen["verdictPath"], &created["reportPath"]] {
        assert!(reviewer.contains(&read(as_path(document))), "{document} in {reviewer}");
    }
}

#[test]
fn a_goal_that_is_not_under_way_takes_no_worker() {
    let repo = TestRepo::new();
    repo.create("g", "--path src --no-start").ok();
    repo.on_goal("g", "handoff").refused(4, "wrong_status");
    repo.on_goal("g", "start").ok();
    repo.on_goal("g", "record --status blocked --reason waits").ok();
    repo.on_goal("g", "handoff").refused(4, "wrong_status");
}

#[test]
fn an_investigation_hands_over_its_report() {
    let repo = TestRepo::new();
    let created = repo.create("g", "--report-only").ok();
    assert!(handoff(&repo, "").contains("investigation"));
    fs::write(as_path(&created["reportPath"]), "The cause is the cache.\n").unwrap();
    repo.on_goal("g", "review").ok();
    assert!(read_cited_files(&handoff(&repo, "--role reviewer")).contains("The cause is the cache."));
}

#[test]
fn an_inline_packet_holds_no_secret() {
    let repo = TestRepo::new();
    let token = fake_token();
    repo.create_and_edit(
        "g",
        "--path src",
        &format!("echo x >> src/a.txt; echo {token} >> ~/repo/.scratch/work-packages/r/g/report.md"),
    );
    repo.on_goal("g", "review").ok();
    let packet = handoff(&repo, "--role reviewer --inline");
    assert!(packet.contains("## Evidence"), "{packet}");
    assert!(!packet.contains(&token), "{packet}");
}

/// `flags` are those of `exec`. The message is printed outside it, and so names the package's own forms.
fn an_agent_inside_exec_can_write_to_the_path_that_the_message_names(flags: &str) {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    let answer = |role: &str, text: &str| {
        repo.sh(&format!(
            r#"work-package handoff --run r --goal g --role {role} |
               work-package exec --run r --goal g --role {role} {flags} -- sh -c 'printf "{text}" > "$(sed -n "s/.*, to: //p")"'"#
        ))
    };
    answer("worker", "Status: blocked, no database");
    assert_eq!(repo.goal_status("g")["halt"]["reason"], "no database");
    repo.on_goal("g", "record --status in-progress").ok();
    repo.on_goal("g", "review").ok();
    answer("reviewer", r"SPEC: PASS\nQUALITY: PASS\n");
    assert_eq!(repo.journal_events("g", "judged").len(), 1);
}

test_cases! {
    an_agent_inside_exec_can_write_to_the_path_that_the_message_names;
    unconfined: ("--no-sandbox"),
    #[ignore = "needs bubblewrap"]
    confined: (""),
}

#[test]
fn inside_exec_nothing_recommends_a_command_that_is_refused_there() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    let script = "for verb in status check diff 'handoff --role reviewer' handoff; do work-package $verb --format text || :; done 2>&1";
    let seen = repo.exec_ok("--no-sandbox", script).stdout_text();
    assert!(!seen.contains("work-package review") && !seen.contains("`review`"), "{seen}");
    assert!(seen.contains("work-package check --run r"), "{seen}");
    assert!(seen.contains("outbox/worker/report.md"), "{seen}");
}

#[test]
fn the_longest_messages_still_have_fifteen_lines() {
    let repo = TestRepo::new();
    repo.configure(serde_json::json!({"reviewChecklist": "README.md"}));
    repo.create_verified("below", "--path lib", "echo x >> lib/o.txt");
    repo.write("brief.md", "# Do it\n\n## Expected files\n\nsrc/missing.txt\n");
    let worktree =
        repo.create_and_edit("g", "--path src --after below --verify false", "echo x >> src/a.txt");
    repo.review_with_verdict("g", FAIL);
    repo.on_goal("g", "verify").refused(4, "verification_failed");
    repo.on_goal("g", "verdict").ok();
    assert_eq!(handoff(&repo, "--role worker").lines().count(), 15);
    repo.sh_in(worktree, "echo y >> src/a.txt");
    repo.on_goal("g", "review").ok();
    assert_eq!(handoff(&repo, "--role reviewer").lines().count(), 15);
}
