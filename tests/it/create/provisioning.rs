//! What a new worktree gets besides its tracked files: `.worktreeinclude` and `setup`.

use serde_json::json;

use crate::harness::{EDIT, TestRepo, field_of_each, read, strings};

#[test]
fn only_files_that_match_and_are_ignored_are_copied() {
    let repo = TestRepo::with_files("echo tracked > kept.log; git add -f kept.log");
    repo.sh(
        r"printf '\357\273\277.env\r\n# comment\r\n*.log\r\n!skip.log\r\nbuild/\r\nloose.txt\r\n' > .worktreeinclude
          mkdir build; echo A=1 > .env; chmod 600 .env; echo B=1 > src/.env; echo edited > kept.log
          touch skip.log loose.txt build/out; ln -s .env link.log",
    );
    let worktree = repo.create_and_edit("g", "--path src", EDIT);
    let copied = repo.sh_in(&worktree, "git ls-files --others; readlink link.log; find .env -perm 600");
    assert_eq!(copied, ".env\nbuild/out\nlink.log\nsrc/.env\n.env\n.env");
    assert_eq!(read(worktree.join("kept.log")), "tracked\n");
    assert_eq!(strings(&repo.on_goal("g", "review").ok()["changedPaths"]), ["src/a.txt"]);
}

#[test]
fn a_copied_file_that_the_scope_names_is_work_only_once_it_is_edited() {
    let repo = TestRepo::with_files("echo local.log > .worktreeinclude; echo mine > local.log");
    let worktree = repo.create_and_edit("g", "--path src --path local.log", EDIT);
    assert_eq!(strings(&repo.on_goal("g", "review").ok()["changedPaths"]), ["src/a.txt"]);
    repo.sh_in(worktree, "echo edited > local.log");
    assert_eq!(strings(&repo.on_goal("g", "review").ok()["changedPaths"]), ["local.log", "src/a.txt"]);
}

#[test]
fn what_setup_leaves_is_not_the_workers_edit() {
    let repo = TestRepo::new();
    let setup = "echo lock >> lib/o.txt; rm docs/guide.md; touch made src/made; mkdir .venv; echo '*' > .venv/.gitignore";
    repo.configure_and_trust(json!({"setup": [setup]}));
    let worktree = repo.create_and_edit("g", "--path src", "");
    repo.on_goal("g", "review").refused(4, "no_changes");
    repo.sh_in(&worktree, &format!("{EDIT}; git add -A; git commit -qm all; echo more >> lib/o.txt"));
    assert_eq!(
        field_of_each(&repo.on_goal("g", "review").refused(3, "out_of_scope")["violations"], "path"),
        ["lib/o.txt"]
    );
    repo.sh_in(&worktree, "git checkout -q lib");
    repo.approve("g");
    assert_eq!(repo.on_goal("g", "land").ok()["goals"][0]["lateEdits"], json!([]));
    assert_eq!(repo.sh("git diff --name-only HEAD~"), "src/a.txt");
    repo.on_goal("g", "clean").ok();
}

#[test]
fn setup_runs_only_as_approved_and_its_failure_leaves_nothing() {
    let repo = TestRepo::new();
    repo.configure_and_trust(json!({"setup": ["echo no such package >&2; test -e ~/online"]}));
    let failed = repo.create("g", "--path src");
    assert_eq!(strings(&failed.refused(1, "setup_failed")["log"]), ["no such package"]);
    assert!(failed.stderr.contains("no such package"));
    assert_eq!(repo.sh("git worktree list | grep -c .; git branch --list 'wp/*'"), "1");
    assert!(!repo.main.join(".scratch/work-packages/r/g").exists());
    repo.write("online", "");
    repo.create("g", "--path src").ok();

    repo.configure(json!({"setup": ["touch ~/ran"]}));
    repo.create("h", "--path lib").refused(4, "untrusted");
    assert!(!repo.home.join("ran").exists());
}
