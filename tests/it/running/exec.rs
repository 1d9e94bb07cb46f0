//! `exec` apart from its confinement.

use serde_json::json;

use super::*;
use crate::harness::{path, text};

const OPEN: &str = "--no-sandbox";

fn started(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.work("g", &format!("--path src {flags}"), "echo more >> src/a.txt");
    sandbox
}

#[test]
fn the_command_runs_in_the_worktree_with_its_streams_and_status_and_leaves_a_receipt() {
    let sandbox = started("--worker ada");
    let script = r#"pwd; echo "$WORK_PACKAGE_RUN $WORK_PACKAGE_GOAL $WORK_PACKAGE_ACTOR"; head -1 "$WORK_PACKAGE_BRIEF"; cat; exit 7"#;
    let mut command = exec_command(&sandbox, "--no-sandbox --invocation host:1", script);
    command.stdin(std::fs::File::open(sandbox.write("input", "typed\n")).unwrap());
    let reply = finish(spawn(command));
    let worktree = sandbox.status("g")["worktreePath"].take();
    assert_eq!(reply.text(), format!("{}\nr g ada\n# Do the thing\ntyped\n", text(&worktree)));
    assert_eq!(reply.exit, Some(7));
    let receipt = &events(&sandbox, "g", "executed")[0];
    let seen = ["actor", "role", "invocation", "exit", "confined"].map(|key| receipt[key].clone());
    assert_eq!(json!(seen), json!(["ada", "worker", "host:1", 7, false]));
    assert_eq!(sandbox.on("g", "exec --no-sandbox -- no-such-program").exit, Some(127));
    assert_eq!(exec(&sandbox, OPEN, "kill -s KILL $$").exit, Some(137));
}

#[test]
fn a_report_saved_by_renaming_is_taken_in_and_survives_git_clean() {
    let sandbox = started("");
    exec_ok(&sandbox, OPEN, r#"r=$WORK_PACKAGE_REPORT; echo evidence > "$r.tmp"; mv "$r.tmp" "$r""#);
    sandbox.sh("git clean -fdxq");
    assert_eq!(exec_ok(&sandbox, OPEN, r#"cat "$WORK_PACKAGE_REPORT""#).text(), "evidence\n");
}

#[test]
fn a_report_blocks_its_goal_once_however_it_is_saved() {
    let report = "Status: blocked\r\nNo key.\r\n";
    let utf16 = format!("\u{feff}{report}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [report.as_bytes().to_vec(), utf16, [report.as_bytes(), b"\xe9\0\n"].concat()] {
        let sandbox = started("");
        sandbox.write("saved", saved);
        exec_ok(&sandbox, OPEN, r#"cp ~/saved "$WORK_PACKAGE_REPORT""#);
        let status = sandbox.status("g");
        assert_eq!(json!([status["status"], status["halt"]["reason"]]), json!(["blocked", "No key."]));
        sandbox.on("g", "record --status in-progress").ok();
        exec_ok(&sandbox, OPEN, r#"echo 'Got the key.' >> "$WORK_PACKAGE_REPORT""#);
        assert_eq!(sandbox.status("g")["status"], "in-progress");
    }
}

#[test]
fn a_link_or_a_fifo_in_the_outbox_is_not_followed() {
    let sandbox = started("");
    sandbox.write("private", "not for the record");
    for make in ["ln -s ~/private", "mkfifo", "mkdir"] {
        let reply =
            exec(&sandbox, OPEN, &format!(r#"rm "$WORK_PACKAGE_REPORT"; {make} "$WORK_PACKAGE_REPORT""#));
        assert_eq!(reply.exit, Some(2), "{make}");
        assert!(reply.stderr.contains("not a regular file"), "{}", reply.stderr);
        assert!(read(package(&sandbox, "g").join("report.md")).starts_with("# Report"));
    }
    assert_eq!(events(&sandbox, "g", "executed").len(), 3);
}

#[test]
fn only_a_reviewer_that_ends_well_and_is_not_the_worker_gives_a_verdict() {
    let sandbox = started("--worker ada");
    exec(&sandbox, "--no-sandbox --role reviewer", APPROVE).refused(4, "not_reviewed");
    let frozen = sandbox.on("g", "review").ok();
    exec_ok(&sandbox, OPEN, APPROVE);
    assert!(read(path(&frozen["verdictPath"])).contains("PASS | FAIL"));
    assert_eq!(exec(&sandbox, "--no-sandbox --role reviewer", &format!("{APPROVE}; exit 1")).exit, Some(1));
    assert_eq!(exec(&sandbox, "--no-sandbox --role reviewer --actor ada", APPROVE).exit, Some(4));
    sandbox.record("g").refused(4, "verdict_required");

    let script = format!(r#"grep -q '^+more' "$WORK_PACKAGE_PATCH"; {APPROVE}"#);
    exec_ok(&sandbox, "--no-sandbox --role reviewer --actor bo --invocation host:2", &script);
    assert_eq!(events(&sandbox, "g", "judged")[0]["invocation"], "host:2");
    assert_eq!(sandbox.record("g").ok()["status"], "verified");
}

#[test]
fn the_heartbeat_is_kept_and_a_signal_is_passed_on() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"policy": {"staleAfter": "2s"}}));
    sandbox.create("g", "--path src").ok();
    let child = spawn(exec_command(&sandbox, OPEN, &format!("trap 'exit 9' TERM; {HANG}")));
    wait_for_hang(&sandbox);
    let first = sandbox.status("g")["heartbeatAt"].take();
    wait_until("another beat", || sandbox.status("g")["heartbeatAt"] != first);
    exec(&sandbox, OPEN, "true").refused(4, "already_claimed");
    signal(&sandbox, &child, "TERM");
    assert_eq!(finish(child).exit, Some(9));
    assert_hung_script_ends(&sandbox);
}

#[test]
fn a_killed_exec_takes_its_command_along_and_loses_no_report() {
    let sandbox = started("");
    let script = format!(r#"sleep 0.1; echo halfway > "$WORK_PACKAGE_REPORT"; {HANG}"#);
    let mut child = spawn(exec_command(&sandbox, OPEN, &script));
    wait_for_hang(&sandbox);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_hung_script_ends(&sandbox);
    exec_ok(&sandbox, OPEN, "true");
    assert_eq!(read(package(&sandbox, "g").join("report.md")), "halfway\n");
}

#[test]
fn without_a_working_bubblewrap_nothing_runs() {
    let mut sandbox = started("");
    sandbox.write("bin/bwrap", "#!/bin/sh\necho 'bwrap: no namespaces here' >&2; exit 1\n");
    sandbox.sh("chmod +x ~/bin/bwrap");
    let search = sandbox.sh("echo ~/bin:$PATH");
    sandbox.env.push(("PATH".to_owned(), search));
    for reply in [exec(&sandbox, "", "touch ~/ran"), drive(&sandbox, "", "touch ~/ran", APPROVE)] {
        let error = reply.refused(1, "no_sandbox");
        assert!(text(&error["message"]).contains("no namespaces here"));
        assert!(text(&error["hint"]).contains("--no-sandbox") && text(&error["hint"]).contains("install"));
    }
    assert!(!sandbox.home.join("ran").exists());
}

#[test]
fn an_unconfined_worker_cannot_widen_its_own_scope() {
    let sandbox = started("");
    exec(&sandbox, OPEN, "work-package scope --add lib --reason mine").refused(2, "confined");
    assert_eq!(exec(&sandbox, OPEN, "work-package check").ok()["changedPaths"], json!(["src/a.txt"]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_that_left_the_group_ends_with_an_unconfined_command_and_with_a_killed_exec() {
    for is_killed in [false, true] {
        let sandbox = started("");
        let rest = if is_killed { "sleep 600" } else { "until test -e ~/hanging; do sleep 0.05; done" };
        let mut child =
            spawn(exec_command(&sandbox, OPEN, &format!("setsid sh -c '{HANG}' >/dev/null 2>&1 & {rest}")));
        wait_for_hang(&sandbox);
        if is_killed {
            child.kill().unwrap();
        }
        child.wait().unwrap();
        assert_hung_script_ends(&sandbox);
    }
}
