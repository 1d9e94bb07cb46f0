//! How `exec` runs a command and collects its report or verdict. These tests need no sandbox.

use serde_json::json;

use crate::harness::{
    APPROVING_REVIEWER, HANG, NO_SANDBOX, TestRepo, as_path, as_str, read, spawn_piped, wait_for_output,
    wait_until,
};

/// Makes a run whose goal `g` is in progress, with one edit.
fn with_edited_goal(flags: &str) -> TestRepo {
    let repo = TestRepo::new();
    repo.create_and_edit("g", &format!("--path src {flags}"), "echo more >> src/a.txt");
    repo
}

#[test]
fn the_command_runs_in_the_worktree_with_its_streams_and_status_and_leaves_a_receipt() {
    let repo = with_edited_goal("--worker ada");
    let script = r#"pwd; echo "$WORK_PACKAGE_RUN $WORK_PACKAGE_GOAL $WORK_PACKAGE_ACTOR"; head -1 "$WORK_PACKAGE_BRIEF"; cat; exit 7"#;
    let mut command = repo.exec_command("--no-sandbox --invocation host:1", script);
    command.stdin(std::fs::File::open(repo.write("input", "typed\n")).unwrap());
    let output = wait_for_output(spawn_piped(command));
    let worktree = repo.goal_status("g")["worktreePath"].take();
    assert_eq!(output.stdout_text(), format!("{}\nr g ada\n# Do the thing\ntyped\n", as_str(&worktree)));
    assert_eq!(output.exit, Some(7));
    let receipt = &repo.journal_events("g", "executed")[0];
    let seen = ["actor", "role", "invocation", "exit", "confined"].map(|key| receipt[key].clone());
    assert_eq!(json!(seen), json!(["ada", "worker", "host:1", 7, false]));
    assert_eq!(repo.on_goal("g", "exec --no-sandbox -- no-such-program").exit, Some(127));
    assert_eq!(repo.exec(NO_SANDBOX, "kill -s KILL $$").exit, Some(137));
}

#[test]
fn a_report_saved_by_renaming_is_recorded_and_survives_git_clean() {
    let repo = with_edited_goal("");
    repo.exec_ok(NO_SANDBOX, r#"r=$WORK_PACKAGE_REPORT; echo evidence > "$r.tmp"; mv "$r.tmp" "$r""#);
    repo.sh("git clean -fdxq");
    assert_eq!(repo.exec_ok(NO_SANDBOX, r#"cat "$WORK_PACKAGE_REPORT""#).stdout_text(), "evidence\n");
}

#[test]
fn a_report_blocks_its_goal_once_however_it_is_saved() {
    let report = "Status: blocked\r\nNo key.\r\n";
    let utf16 = format!("\u{feff}{report}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [report.as_bytes().to_vec(), utf16, [report.as_bytes(), b"\xe9\0\n"].concat()] {
        let repo = with_edited_goal("");
        repo.write("saved", saved);
        repo.exec_ok(NO_SANDBOX, r#"cp ~/saved "$WORK_PACKAGE_REPORT""#);
        let status = repo.goal_status("g");
        assert_eq!(json!([status["status"], status["halt"]["reason"]]), json!(["blocked", "No key."]));
        repo.on_goal("g", "record --status in-progress").ok();
        repo.exec_ok(NO_SANDBOX, r#"echo 'Got the key.' >> "$WORK_PACKAGE_REPORT""#);
        assert_eq!(repo.goal_status("g")["status"], "in-progress");
    }
}

#[test]
fn a_link_or_a_fifo_in_the_outbox_is_not_followed() {
    let repo = with_edited_goal("");
    repo.write("private", "not for the record");
    for make in ["ln -s ~/private", "mkfifo", "mkdir"] {
        let output =
            repo.exec(NO_SANDBOX, &format!(r#"rm "$WORK_PACKAGE_REPORT"; {make} "$WORK_PACKAGE_REPORT""#));
        assert_eq!(output.exit, Some(2), "{make}");
        assert!(output.stderr.contains("not a regular file"), "{}", output.stderr);
        assert!(read(repo.package_dir("g").join("report.md")).starts_with("# Report"));
    }
    assert_eq!(repo.journal_events("g", "executed").len(), 3);
}

#[test]
fn only_a_reviewer_that_exits_0_and_is_not_the_worker_gives_a_verdict() {
    let repo = with_edited_goal("--worker ada");
    repo.exec("--no-sandbox --role reviewer", APPROVING_REVIEWER).refused(4, "not_reviewed");
    let frozen = repo.on_goal("g", "review").ok();
    repo.exec_ok(NO_SANDBOX, APPROVING_REVIEWER);
    assert!(read(as_path(&frozen["verdictPath"])).contains("PASS | FAIL"));
    assert_eq!(
        repo.exec("--no-sandbox --role reviewer", &format!("{APPROVING_REVIEWER}; exit 1")).exit,
        Some(1)
    );
    assert_eq!(repo.exec("--no-sandbox --role reviewer --actor ada", APPROVING_REVIEWER).exit, Some(4));
    repo.record_verified("g").refused(4, "verdict_required");

    let script = format!(r#"grep -q '^+more' "$WORK_PACKAGE_PATCH"; {APPROVING_REVIEWER}"#);
    repo.exec_ok("--no-sandbox --role reviewer --actor bo --invocation host:2", &script);
    assert_eq!(repo.journal_events("g", "judged")[0]["invocation"], "host:2");
    assert_eq!(repo.record_verified("g").ok()["status"], "verified");
}

#[test]
fn the_heartbeat_is_kept_and_a_signal_is_passed_on() {
    let repo = TestRepo::new();
    repo.configure(json!({"policy": {"staleAfter": "2s"}}));
    repo.create("g", "--path src").ok();
    let child = spawn_piped(repo.exec_command(NO_SANDBOX, &format!("trap 'exit 9' TERM; {HANG}")));
    repo.wait_for_hang();
    let first = repo.goal_status("g")["heartbeatAt"].take();
    wait_until("another beat", || repo.goal_status("g")["heartbeatAt"] != first);
    repo.exec(NO_SANDBOX, "true").refused(4, "already_claimed");
    repo.signal(&child, "TERM");
    assert_eq!(wait_for_output(child).exit, Some(9));
    repo.assert_hung_script_ends();
}

#[test]
fn a_killed_exec_takes_its_command_along_and_loses_no_report() {
    let repo = with_edited_goal("");
    let script = format!(r#"sleep 0.1; echo halfway > "$WORK_PACKAGE_REPORT"; {HANG}"#);
    let mut child = spawn_piped(repo.exec_command(NO_SANDBOX, &script));
    repo.wait_for_hang();
    child.kill().unwrap();
    child.wait().unwrap();
    repo.assert_hung_script_ends();
    repo.exec_ok(NO_SANDBOX, "true");
    assert_eq!(read(repo.package_dir("g").join("report.md")), "halfway\n");
}

#[test]
fn without_a_working_bubblewrap_nothing_runs() {
    let mut repo = with_edited_goal("");
    repo.write("bin/bwrap", "#!/bin/sh\necho 'bwrap: no namespaces here' >&2; exit 1\n");
    repo.sh("chmod +x ~/bin/bwrap");
    repo.prepend_to_path(repo.home.join("bin"));
    for output in [repo.exec("", "touch ~/ran"), repo.drive("", "touch ~/ran", APPROVING_REVIEWER)] {
        let error = output.refused(1, "no_sandbox");
        assert!(as_str(&error["message"]).contains("no namespaces here"));
        assert!(as_str(&error["hint"]).contains("--no-sandbox"));
        assert!(as_str(&error["hint"]).contains("install"));
    }
    assert!(!repo.home.join("ran").exists());
}

#[test]
fn an_unconfined_worker_cannot_widen_its_own_scope() {
    let repo = with_edited_goal("");
    repo.exec(NO_SANDBOX, "work-package scope --add lib --reason mine").refused(2, "confined");
    assert_eq!(repo.exec(NO_SANDBOX, "work-package check").ok()["changedPaths"], json!(["src/a.txt"]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_that_left_the_group_ends_with_an_unconfined_command_and_with_a_killed_exec() {
    for is_killed in [false, true] {
        let repo = with_edited_goal("");
        let rest = if is_killed { "sleep 600" } else { "until test -e ~/hanging; do sleep 0.05; done" };
        let mut child = spawn_piped(
            repo.exec_command(NO_SANDBOX, &format!("setsid sh -c '{HANG}' >/dev/null 2>&1 & {rest}")),
        );
        repo.wait_for_hang();
        if is_killed {
            child.kill().unwrap();
        }
        child.wait().unwrap();
        repo.assert_hung_script_ends();
    }
}
