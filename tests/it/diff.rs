//! `diff`, piped and on a terminal.

use std::{fs, io::Read, process::Stdio};

use serde_json::Value;

use crate::harness::{CommandOutput, TestRepo, as_path};

const DIFF: &str = "work-package diff --run r --goal g";

/// Freezes a round with one changed word, and a file whose name and content hold terminal escapes. Returns
/// the repository and the output of `review`.
fn with_frozen_round() -> (TestRepo, Value) {
    let repo = TestRepo::with_files("echo 'the quick fox' > src/b.txt");
    let script =
        r"echo 'the brown fox' > src/b.txt; printf '\033[2J\t\342\200\256caf\351\r\n' > src/$'\e]0;x\a'";
    repo.create_and_edit("g", "--path src", script);
    let frozen = repo.on_goal("g", "review").ok();
    (repo, frozen)
}

/// Runs a shell command in a pseudo-terminal, asserts that it succeeds, and returns what it printed.
#[track_caller]
fn on_terminal(repo: &TestRepo, command: &str) -> String {
    let mut script = repo.command("script", &repo.main);
    script.env("TERM", "xterm").args(["-qec", command, "/dev/null"]);
    let output = CommandOutput::new(command.to_owned(), script.output().unwrap());
    assert_eq!(output.exit, Some(0), "`{command}`: {}", output.stdout_text());
    output.stdout_text().replace("\r\n", "\n")
}

#[test]
fn piped_it_is_the_patch_byte_for_byte() {
    let (mut repo, frozen) = with_frozen_round();
    repo.set_env("GIT_PAGER", "false");
    repo.set_env("CLICOLOR_FORCE", "1");
    for line in ["diff", "diff --format text"] {
        assert_eq!(repo.on_goal("g", line).stdout, fs::read(as_path(&frozen["patchPath"])).unwrap());
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "seq 1 100000 > src/b.txt");
    repo.on_goal("g", "review").ok();
    let mut command = repo.wp_command(&repo.main, "diff --run r --goal g");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = CommandOutput::new(DIFF.to_owned(), child.wait_with_output().unwrap());
    assert_eq!(output.exit, Some(0));
    assert_eq!(output.stderr.as_str(), "");
}

#[test]
fn git_compares_rounds_by_their_refs() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo one > src/b.txt; echo kept >> src/a.txt");
    repo.on_goal("g", "review").ok();
    repo.sh_in(worktree, "echo two > src/b.txt");
    repo.on_goal("g", "review").ok();
    let rounds = "refs/work-package/rounds/r/g/1 work-package/rounds/r/g/2";
    let ours = repo.on_goal("g", "diff --since 1").stdout_text();
    assert!(ours.ends_with("-one\n+two\n"), "{ours}");
    assert_eq!(repo.sh(&format!("git diff --full-index {rounds}")), ours.trim());
    assert_eq!(repo.sh(&format!("git difftool --no-prompt --extcmd cat {rounds}")), "one\ntwo");
}

#[test]
#[ignore = "needs util-linux's script"]
fn a_terminal_gets_colour_and_changed_words_and_no_escape_from_the_patch() {
    let (repo, _) = with_frozen_round();
    let coloured = on_terminal(&repo, &format!("GIT_PAGER=cat {DIFF}"));
    assert!(coloured.contains("\x1b[32m+the \x1b[0m\x1b[7m\x1b[32mbrown\x1b[0m"), "{coloured:?}");
    let plain = on_terminal(&repo, &format!("NO_COLOR=1 GIT_PAGER='cat -' {DIFF}"));
    assert!(plain.contains("+\\u{1b}[2J\t\\u{202e}caf\\xe9\\r\n"), "{plain:?}");
    assert!(!plain.contains(['\x1b', '\x07', '\r', '\u{202e}']));
    assert!(!coloured.contains("\x1b[2J"));
    assert!(!coloured.contains("\x1b]"));
    assert_eq!(anstream::adapter::strip_str(&coloured).to_string(), plain);
}

#[test]
#[ignore = "needs util-linux's script"]
fn it_uses_gits_pager_as_git_does() {
    let (repo, _) = with_frozen_round();
    repo.sh(r#"git config core.pager 'echo "LESS=$LESS"; grep -c "m+"'"#);
    assert_eq!(on_terminal(&repo, DIFF), "LESS=FRX\n4\n");
    assert_eq!(on_terminal(&repo, &format!("LESS=S {DIFF}")), "LESS=S\n4\n");
    assert_eq!(on_terminal(&repo, &format!("GIT_PAGER=true {DIFF}")), "");
    let without = on_terminal(&repo, &format!("GIT_PAGER=no-such-pager {DIFF}"));
    assert!(without.contains("could not be run"), "{without}");
    assert!(without.contains("brown"), "{without}");
}
