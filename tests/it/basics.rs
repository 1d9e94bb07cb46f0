//! The shortest path from `create` to a verified goal, and what holds for every command.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::{PASS, TestRepo, as_path, read, strings};

#[test]
fn create_review_and_record_take_a_goal_to_verified() {
    let repo = TestRepo::new();
    let package = repo.create("g", "--path ./src/ --path README.md --path src").ok();
    assert_eq!(package["scopeDigest"], hex::encode(Sha256::digest(r#"["README.md","src"]"#)));
    assert_eq!(as_path(&package["worktreePath"]), repo.home.join("repo.worktrees/r/g"));
    assert_eq!(
        package["branch"],
        repo.sh_in(as_path(&package["worktreePath"]), "echo x >> src/a.txt; git branch --show-current")
    );
    repo.record_verified("g").refused(4, "not_reviewed");
    let frozen = repo.on_goal("g", "review --base main").ok();
    assert_eq!(frozen["baseRef"], "main");
    assert_eq!(frozen["paths"], json!(["README.md", "src"]));
    assert_eq!(
        frozen["patchDigest"],
        hex::encode(Sha256::digest(read(as_path(&package["reviewPackagePath"]))))
    );
    repo.record_verified("g").refused(4, "verdict_required");
    repo.write(as_path(&frozen["verdictPath"]), PASS);
    repo.on_goal("g", "record --status verified").refused(4, "verification_required");
    let ledger: Value =
        serde_json::from_str(&read(as_path(&repo.record_verified("g").ok()["ledgerPath"]))).unwrap();
    assert_eq!(ledger["runId"], "r");
    assert_eq!(ledger["goals"]["g"]["status"], "verified");
    repo.wp("status --run r --require-complete").ok();
}

#[test]
fn commands_work_from_anywhere_and_take_their_defaults_from_there() {
    let mut repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    assert_eq!(repo.wp_in(worktree.join("lib"), "review").ok()["goalId"], "g");
    assert_eq!(repo.wp_in(&repo.home, "-C repo/docs scope --run r --goal g").ok()["goalId"], "g");
    repo.wp("review").refused(2, "usage");
    let inherited = [
        ("WORK_PACKAGE_RUN", "r"),
        ("WORK_PACKAGE_GOAL", "g"),
        ("WORK_PACKAGE_ACTOR", ""),
        ("GIT_DIR", "/none"),
        ("GIT_INDEX_FILE", "/none/i"),
    ];
    for (name, value) in inherited {
        repo.set_env(name, value);
    }
    assert_eq!(strings(&repo.wp("check").ok()["changedPaths"]), ["src/a.txt"]);
    repo.wp("create --goal h --brief ~/brief.md --path lib").ok();
}

#[test]
fn the_users_repository_is_left_alone() {
    let repo = TestRepo::new();
    repo.sh("for hook in post-checkout reference-transaction post-index-change; do printf '#!/bin/sh\ntouch ~/ran' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done");
    repo.sh("echo mine >> README.md; touch .git/index.lock");
    let state = "cat .git/config .git/index .git/HEAD .git/info/exclude | sha256sum; ls .git/hooks; git rev-parse main; git stash list; git --no-optional-locks status -s";
    let before = repo.sh(state);
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.approve("g");
    repo.create_and_edit("h", "--path lib --in-place", "echo x >> lib/o.txt");
    repo.approve("h");
    repo.sh("echo other > lib/o.txt");
    assert_eq!(repo.sh(state), before);
    assert!(!repo.home.join("ran").exists());
}

#[test]
fn the_terminal_shows_control_characters_and_does_not_obey_them() {
    let repo = TestRepo::new();
    repo.write("brief.md", "# A\u{1b}[2Jb\n");
    repo.create_and_edit("g", "--path src", r"echo x > $'evil\e]0;t\a\u202e'");
    let refusal = repo.on_goal("g", "review --format text");
    let printed = refusal.stderr.clone()
        + &repo.wp("status --run r --format text").stdout_text()
        + &repo.on_goal("g", "review").stdout_text();
    assert!(refusal.stdout.is_empty(), "{printed}");
    assert!(printed.contains("evil"), "{printed}");
    assert!(!printed.contains(['\u{1b}', '\u{7}', '\u{202e}']), "{printed}");
}
