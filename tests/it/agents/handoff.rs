use std::{fs, path::Path};

use crate::harness::{FAIL, Sandbox, path, read, text};

#[track_caller]
fn handoff(sandbox: &Sandbox, flags: &str) -> String {
    let reply = sandbox.on("g", &format!("handoff {flags}"));
    assert_eq!(reply.exit, Some(0), "{}", reply.stderr);
    assert!(flags.contains("--inline") || reply.text().lines().count() <= 15, "{}", reply.text());
    reply.text()
}

/// The text of every file that a message names. Each path in it must exist.
fn cited(message: &str) -> String {
    let paths = message.lines().filter_map(|line| line.find(": /").map(|at| Path::new(&line[at + 2..])));
    paths.filter(|path| !path.is_dir()).map(read).collect()
}

#[test]
fn a_worker_gets_paths_and_rules() {
    let sandbox = Sandbox::new();
    let created = sandbox.create("g", "--path src").ok();
    let message = handoff(&sandbox, "--role worker");
    for key in ["worktreePath", "briefPath", "pathsPath", "reportPath"] {
        assert!(message.contains(text(&created[key])), "{key} in {message}");
    }
    for rule in ["Stay in scope", "Others work beside you", "evidence", "reply briefly"] {
        assert!(message.contains(rule), "{rule} in {message}");
    }
    assert!(!message.contains("Change what the scope allows"));
    let elsewhere =
        message.replace(text(&created["packageDir"]), "").replace(text(&created["worktreePath"]), "");
    assert!(!elsewhere.contains(sandbox.main.to_str().unwrap()));
    assert_eq!(sandbox.on("g", "handoff --format json").ok()["text"], message);
}

#[test]
fn a_failed_round_points_at_its_findings_and_its_log() {
    let sandbox = Sandbox::new();
    sandbox.work("g", "--path src --verify 'echo the-$((6*7))nd-test; false'", "echo x >> src/a.txt");
    sandbox.on("g", "review").ok();
    sandbox.on("g", "verify").refused(4, "verification_failed");
    let findings: String = (1..=30).map(|number| format!(" --finding 'BLOCKER fault-{number}'")).collect();
    sandbox.on("g", &format!("verdict --spec pass --quality fail{findings}"));
    let message = handoff(&sandbox, "--role worker");
    assert!(message.contains("F1, F2") && !message.contains("fault-"), "{message}");
    for whole in [cited(&message), handoff(&sandbox, "--inline")] {
        assert!(whole.contains("fault-30") && whole.contains("the-42nd-test"), "{whole}");
    }
}

#[test]
fn a_reviewer_gets_the_latest_round() {
    let sandbox = Sandbox::new();
    let worktree = sandbox.work("g", "--path src", "echo first >> src/a.txt");
    sandbox.on("g", "handoff --role reviewer").refused(4, "not_reviewed");
    sandbox.freeze("g", FAIL);
    sandbox.on("g", "verdict");
    sandbox.sh_in(&worktree, "echo second >> src/a.txt");
    let frozen = sandbox.on("g", "review").ok();
    let message = handoff(&sandbox, "--role reviewer");
    for key in ["reviewPackagePath", "interdiffPath", "verdictPath"] {
        assert!(message.contains(text(&frozen[key])), "{key} in {message}");
    }
    assert!(message.contains("F1") && !message.contains("+second"));
    assert!(cited(&message).contains("+second"));
}

#[test]
fn an_inline_packet_holds_its_documents() {
    let sandbox = Sandbox::new();
    let brief = "# Fences\n\n````\ncode\n````\n";
    sandbox.write("brief.md", brief);
    let created = sandbox.create("g", "--path src").ok();
    sandbox.sh_in(path(&created["worktreePath"]), "printf 'added\\r\\n' >> src/a.txt");
    fs::write(path(&created["reportPath"]), "All 7 tests pass.\n").unwrap();
    let frozen = sandbox.on("g", "review").ok();
    let (worker, reviewer) = (handoff(&sandbox, "--inline"), handoff(&sandbox, "--inline --role reviewer"));
    for packet in [&worker, &reviewer] {
        assert!(packet.contains(&format!("`````\n{brief}`````\n")) && packet.contains("\"src\""), "{packet}");
        assert!(!packet.contains(text(&created["packageDir"])), "{packet}");
    }
    for document in [&frozen["patchPath"], &frozen["verdictPath"], &created["reportPath"]] {
        assert!(reviewer.contains(&read(path(document))), "{document} in {reviewer}");
    }
}

#[test]
fn a_goal_that_is_not_under_way_takes_no_worker() {
    let sandbox = Sandbox::new();
    sandbox.create("g", "--path src --no-start").ok();
    sandbox.on("g", "handoff").refused(4, "wrong_status");
    sandbox.on("g", "start").ok();
    sandbox.on("g", "record --status blocked --reason waits").ok();
    sandbox.on("g", "handoff").refused(4, "wrong_status");
}

#[test]
fn an_investigation_hands_over_its_report() {
    let sandbox = Sandbox::new();
    let created = sandbox.create("g", "--report-only").ok();
    assert!(handoff(&sandbox, "").contains("investigation"));
    fs::write(path(&created["reportPath"]), "The cause is the cache.\n").unwrap();
    sandbox.on("g", "review").ok();
    assert!(cited(&handoff(&sandbox, "--role reviewer")).contains("The cause is the cache."));
}

#[test]
fn an_inline_packet_holds_no_secret() {
    let (sandbox, token) = (Sandbox::new(), crate::harness::token());
    sandbox.work(
        "g",
        "--path src",
        &format!("echo x >> src/a.txt; echo {token} >> ~/repo/.scratch/work-packages/r/g/report.md"),
    );
    sandbox.on("g", "review").ok();
    let packet = handoff(&sandbox, "--role reviewer --inline");
    assert!(packet.contains("## Evidence") && !packet.contains(&token), "{packet}");
}
