//! `diff`, piped and on a terminal.

use std::{fs, io::Read, process::Stdio};

use serde_json::Value;

use crate::harness::{Reply, Sandbox, path};

const DIFF: &str = "work-package diff --run r --goal g";

/// A frozen round with one changed word, and lines that would drive a terminal.
fn frozen() -> (Sandbox, Value) {
    let sandbox = Sandbox::with("echo 'the quick fox' > src/b.txt");
    let script =
        r"echo 'the brown fox' > src/b.txt; printf '\033[2J\t\342\200\256caf\351\r\n' > src/$'\e]0;x\a'";
    sandbox.work("g", "--path src", script);
    let frozen = sandbox.on("g", "review").ok();
    (sandbox, frozen)
}

/// What a command that must succeed puts on a terminal.
#[track_caller]
fn on_terminal(sandbox: &Sandbox, command: &str) -> String {
    let mut script = sandbox.command("script", &sandbox.main);
    script.env("TERM", "xterm").args(["-qec", command, "/dev/null"]);
    let reply = Reply::of(command.to_owned(), script.output().unwrap());
    assert_eq!(reply.exit, Some(0), "`{command}`: {}", reply.text());
    reply.text().replace("\r\n", "\n")
}

#[test]
fn piped_it_is_the_patch_byte_for_byte() {
    let (mut sandbox, frozen) = frozen();
    sandbox.env.extend([("GIT_PAGER".into(), "false".into()), ("CLICOLOR_FORCE".into(), "1".into())]);
    for line in ["diff", "diff --format text"] {
        assert_eq!(sandbox.on("g", line).stdout, fs::read(path(&frozen["patchPath"])).unwrap());
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let sandbox = Sandbox::new();
    sandbox.work("g", "--path src", "seq 1 100000 > src/b.txt");
    sandbox.on("g", "review").ok();
    let mut command = sandbox.prepare(&sandbox.main, "diff --run r --goal g");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let reply = Reply::of(DIFF.to_owned(), child.wait_with_output().unwrap());
    assert_eq!((reply.exit, reply.stderr.as_str()), (Some(0), ""));
}

#[test]
fn git_compares_rounds_by_their_refs() {
    let sandbox = Sandbox::new();
    let worktree = sandbox.work("g", "--path src", "echo one > src/b.txt; echo kept >> src/a.txt");
    sandbox.on("g", "review").ok();
    sandbox.sh_in(worktree, "echo two > src/b.txt");
    sandbox.on("g", "review").ok();
    let rounds = "refs/work-package/rounds/r/g/1 work-package/rounds/r/g/2";
    let ours = sandbox.on("g", "diff --since 1").text();
    assert!(ours.ends_with("-one\n+two\n"), "{ours}");
    assert_eq!(sandbox.sh(&format!("git diff --full-index {rounds}")), ours.trim());
    assert_eq!(sandbox.sh(&format!("git difftool --no-prompt --extcmd cat {rounds}")), "one\ntwo");
}

#[test]
#[ignore = "needs util-linux's script"]
fn a_terminal_gets_colour_and_words_and_obeys_nothing_else() {
    let (sandbox, _) = frozen();
    let coloured = on_terminal(&sandbox, &format!("GIT_PAGER=cat {DIFF}"));
    assert!(coloured.contains("\x1b[32m+the \x1b[0m\x1b[7m\x1b[32mbrown\x1b[0m"), "{coloured:?}");
    let plain = on_terminal(&sandbox, &format!("NO_COLOR=1 GIT_PAGER='cat -' {DIFF}"));
    assert!(plain.contains("+\\u{1b}[2J\t\\u{202e}caf\\xe9\\r\n"), "{plain:?}");
    assert!(!plain.contains(['\x1b', '\x07', '\r', '\u{202e}']));
    assert!(!coloured.contains("\x1b[2J") && !coloured.contains("\x1b]"));
    assert_eq!(anstream::adapter::strip_str(&coloured).to_string(), plain);
}

#[test]
#[ignore = "needs util-linux's script"]
fn it_uses_gits_pager_as_git_does() {
    let (sandbox, _) = frozen();
    sandbox.sh(r#"git config core.pager 'echo "LESS=$LESS"; grep -c "m+"'"#);
    assert_eq!(on_terminal(&sandbox, DIFF), "LESS=FRX\n4\n");
    assert_eq!(on_terminal(&sandbox, &format!("LESS=S {DIFF}")), "LESS=S\n4\n");
    assert_eq!(on_terminal(&sandbox, &format!("GIT_PAGER=true {DIFF}")), "");
    let without = on_terminal(&sandbox, &format!("GIT_PAGER=no-such-pager {DIFF}"));
    assert!(without.contains("could not be run") && without.contains("brown"), "{without}");
}
