//! `exec` and `drive`, with scripted workers and reviewers.

mod confinement;
mod credentials;
mod drive;
mod exec;
mod fixture;
mod history;
mod setup;

use std::{
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::harness::{Reply, Sandbox, read};

/// A script that passes whatever it is shown.
const APPROVE: &str = r#"printf 'SPEC: PASS\nQUALITY: PASS\n' > "$WORK_PACKAGE_VERDICT""#;

/// Lets a confined script leave signs for its test in the home directory.
const OPEN_HOME: &str = "--writable ~/";

/// `exec` of a shell script on the goal `g`.
fn exec_command(sandbox: &Sandbox, flags: &str, script: &str) -> Command {
    let mut command = sandbox.prepare(&sandbox.main, &format!("exec --run r --goal g {flags} -- sh -ec"));
    command.arg(script);
    command
}

fn exec(sandbox: &Sandbox, flags: &str, script: &str) -> Reply {
    Reply::of(script.to_owned(), exec_command(sandbox, flags, script).output().unwrap())
}

/// `exec` of a script that must succeed.
#[track_caller]
fn exec_ok(sandbox: &Sandbox, flags: &str, script: &str) -> Reply {
    let reply = exec(sandbox, flags, script);
    assert_eq!(reply.exit, Some(0), "`{script}`: {}{}", reply.text(), reply.stderr);
    reply
}

fn drive_command(sandbox: &Sandbox, flags: &str, worker: &str, reviewer: &str) -> Command {
    let mut command = sandbox.prepare(&sandbox.main, &format!("drive --run r {flags}"));
    command.args(["--worker", worker, "--reviewer", reviewer]);
    command
}

fn drive(sandbox: &Sandbox, flags: &str, worker: &str, reviewer: &str) -> Reply {
    Reply::of(format!("drive {flags}"), drive_command(sandbox, flags, worker, reviewer).output().unwrap())
}

fn spawn(mut command: Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(child: Child) -> Reply {
    Reply::of("the child".to_owned(), child.wait_with_output().unwrap())
}

fn signal(sandbox: &Sandbox, child: &Child, name: &str) {
    sandbox.sh(&format!("kill -s {name} {}", child.id()));
}

#[track_caller]
fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(180), "never came to pass: {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// A script that hangs with the FIFO `~/alive` open, so that [`assert_hung_script_ends`] sees it end.
const HANG: &str = "mkfifo ~/alive; exec 3<>~/alive; touch ~/hanging; sleep 600 & wait";

fn wait_for_hang(sandbox: &Sandbox) {
    wait_until("the script hangs", || sandbox.home.join("hanging").exists());
}

/// A FIFO cannot be opened for writing, without waiting, once no process has it open.
fn assert_hung_script_ends(sandbox: &Sandbox) {
    use rustix::fs::{Mode, OFlags, open};
    let probe = || {
        open(sandbox.home.join("alive"), OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
    };
    wait_until("the script and its child end", || probe().err() == Some(rustix::io::Errno::NXIO));
}

fn package(sandbox: &Sandbox, goal: &str) -> std::path::PathBuf {
    sandbox.main.join(".scratch/work-packages/r").join(goal)
}

/// The events of one kind in a goal's journal.
fn events(sandbox: &Sandbox, goal: &str, kind: &str) -> Vec<Value> {
    let journal = read(package(sandbox, goal).join("events.jsonl"));
    let all = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    all.filter(|event| event["event"] == kind).collect()
}

fn fixture_path(name: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/drive").join(name).display().to_string()
}
