//! `.worktreeinclude` and `setup`.

use serde_json::json;

use super::{EDIT, trust};
use crate::harness::{Sandbox, read, texts};

#[test]
fn only_files_that_match_and_are_ignored_are_copied() {
    let sandbox = Sandbox::with("echo tracked > kept.log; git add -f kept.log");
    sandbox.sh(
        r"printf '\357\273\277.env\r\n# comment\r\n*.log\r\n!skip.log\r\nbuild/\r\nloose.txt\r\n' > .worktreeinclude
          mkdir build; echo A=1 > .env; chmod 600 .env; echo B=1 > src/.env; echo edited > kept.log
          touch skip.log loose.txt build/out; ln -s .env link.log",
    );
    let worktree = sandbox.work("g", "--path src", EDIT);
    let copied = sandbox.sh_in(&worktree, "git ls-files --others; readlink link.log; find .env -perm 600");
    assert_eq!(copied, ".env\nbuild/out\nlink.log\nsrc/.env\n.env\n.env");
    assert_eq!(read(worktree.join("kept.log")), "tracked\n");
    assert_eq!(texts(&sandbox.on("g", "review").ok()["changedPaths"], ""), ["src/a.txt"]);
}

#[test]
fn a_copied_file_that_the_scope_names_is_work_only_once_it_is_edited() {
    let sandbox = Sandbox::with("echo local.log > .worktreeinclude; echo mine > local.log");
    let worktree = sandbox.work("g", "--path src --path local.log", EDIT);
    assert_eq!(texts(&sandbox.on("g", "review").ok()["changedPaths"], ""), ["src/a.txt"]);
    sandbox.sh_in(worktree, "echo edited > local.log");
    assert_eq!(texts(&sandbox.on("g", "review").ok()["changedPaths"], ""), ["local.log", "src/a.txt"]);
}

#[test]
fn what_setup_leaves_is_not_the_workers_edit() {
    let sandbox = Sandbox::new();
    let setup = "echo lock >> lib/o.txt; rm docs/guide.md; touch made src/made; mkdir .venv; echo '*' > .venv/.gitignore";
    trust(&sandbox, json!({"setup": [setup]}));
    let worktree = sandbox.work("g", "--path src", "");
    sandbox.on("g", "review").refused(4, "no_changes");
    sandbox.sh_in(&worktree, &format!("{EDIT}; git add -A; git commit -qm all; echo more >> lib/o.txt"));
    assert_eq!(
        texts(&sandbox.on("g", "review").refused(3, "out_of_scope")["violations"], "path"),
        ["lib/o.txt"]
    );
    sandbox.sh_in(&worktree, "git checkout -q lib");
    sandbox.approve("g");
    assert_eq!(sandbox.on("g", "land").ok()["goals"][0]["lateEdits"], json!([]));
    assert_eq!(sandbox.sh("git diff --name-only HEAD~"), "src/a.txt");
    sandbox.on("g", "clean").ok();
}

#[test]
fn setup_runs_only_as_approved_and_its_failure_leaves_nothing() {
    let sandbox = Sandbox::new();
    trust(&sandbox, json!({"setup": ["echo no such package >&2; test -e ~/online"]}));
    let failed = sandbox.create("g", "--path src");
    assert_eq!(texts(&failed.refused(1, "setup_failed")["log"], ""), ["no such package"]);
    assert!(failed.stderr.contains("no such package"));
    assert_eq!(sandbox.sh("git worktree list | grep -c .; git branch --list 'wp/*'"), "1");
    assert!(!sandbox.main.join(".scratch/work-packages/r/g").exists());
    sandbox.write("online", "");
    sandbox.create("g", "--path src").ok();

    sandbox.configure(json!({"setup": ["touch ~/ran"]}));
    sandbox.create("h", "--path lib").refused(4, "untrusted");
    assert!(!sandbox.home.join("ran").exists());
}

#[test]
fn start_makes_a_missing_worktree_again_with_its_work_and_provisions() {
    for (later, changed) in [
        ("", &["src/a.txt"][..]),
        ("echo later > src/b.txt; git commit -qm later src/b.txt", &["src/a.txt", "src/b.txt"]),
        ("echo later > src/b.txt; git commit -qam later", &["src/a.txt", "src/b.txt"]),
    ] {
        let sandbox = Sandbox::new();
        trust(&sandbox, json!({"setup": ["touch made"]}));
        let worktree = sandbox.work("g", "--path src", EDIT);
        sandbox.on("g", "review").ok();
        sandbox.sh_in(&worktree, later);
        std::fs::remove_dir_all(&worktree).unwrap();
        sandbox.on("g", "review").refused(4, "worktree_missing");
        sandbox.on("g", "start").ok();
        assert!(worktree.join("made").exists());
        assert_eq!(texts(&sandbox.on("g", "review").ok()["changedPaths"], ""), changed);
    }
}
