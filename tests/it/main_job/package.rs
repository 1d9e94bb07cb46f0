//! The package, its scope over time, and the user's repository around it.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::{FAIL, PASS, Sandbox, path, read, text, texts};

#[test]
fn three_commands_and_a_verdict_file() {
    let repo = Sandbox::new();
    let package = repo.create("g", "--path ./src/ --path README.md --path src").ok();
    assert_eq!(package["scopeDigest"], hex::encode(Sha256::digest(r#"["README.md","src"]"#)));
    assert_eq!(path(&package["worktreePath"]), repo.home.join("repo.worktrees/r/g"));
    assert_eq!(
        package["branch"],
        repo.sh_in(path(&package["worktreePath"]), "echo x >> src/a.txt; git branch --show-current")
    );
    repo.record("g").refused(4, "not_reviewed");
    let frozen = repo.on("g", "review --base main").ok();
    assert_eq!((&frozen["baseRef"], &frozen["paths"]), (&json!("main"), &json!(["README.md", "src"])));
    assert_eq!(frozen["patchDigest"], hex::encode(Sha256::digest(read(path(&package["reviewPackagePath"])))));
    repo.record("g").refused(4, "verdict_required");
    repo.write(path(&frozen["verdictPath"]), PASS);
    repo.on("g", "record --status verified").refused(4, "verification_required");
    let ledger: Value = serde_json::from_str(&read(path(&repo.record("g").ok()["ledgerPath"]))).unwrap();
    assert_eq!((&ledger["runId"], &ledger["goals"]["g"]["status"]), (&json!("r"), &json!("verified")));
    repo.wp("status --run r --require-complete").ok();
}

#[test]
fn an_edit_after_the_review_needs_a_new_round_and_a_new_verdict() {
    let repo = Sandbox::new();
    let worktree = repo.work("g", "--path src", "echo x >> src/a.txt");
    repo.freeze("g", PASS);
    repo.sh_in(&worktree, "chmod +x src/b.txt");
    repo.record("g").refused(4, "stale_review");
    repo.write("repo/.scratch/work-packages/r/g/rounds/2/verdict.md", PASS);
    assert_eq!(repo.on("g", "review").ok()["round"], 2);
    repo.record("g").refused(4, "verdict_required");
}

#[test]
fn repeats_change_nothing_and_other_input_is_refused() {
    let repo = Sandbox::new();
    let first = repo.create("g", "--path src --base main").ok();
    repo.sh_in(
        path(&first["worktreePath"]),
        "echo x >> src/a.txt; git -C ~/repo commit -q --allow-empty -m later",
    );
    assert_eq!(repo.create("g", "--path src/ --base main").ok(), first);
    repo.create("g", "--path lib --base main").refused(2, "goal_exists");
    repo.approve("g");
    let seals = repo.sh("git for-each-ref refs/work-package");
    repo.on("g", "review").ok();
    repo.record("g").ok();
    assert_eq!(repo.sh("git for-each-ref refs/work-package"), seals);
}

#[test]
fn a_scope_is_held_against_every_run_until_it_is_verified() {
    let repo = Sandbox::new();
    repo.work("g", "--path src", "echo x >> src/a.txt");
    let other = "create --run other --goal h --brief ~/brief.md --path '**/*.txt'";
    let error = repo.wp(other).refused(4, "scope_overlap");
    assert!(
        text(&error["message"]).contains("r/g")
            && ["--after", "--no-start"].iter().all(|flag| text(&error["hint"]).contains(flag))
    );
    assert_eq!(repo.sh("ls .scratch/work-packages ~/repo.worktrees | grep -c other || true"), "0");
    assert_eq!(repo.create("later", "--path src/b.txt --after g").ok()["worktreePath"], Value::Null);
    repo.approve("g");
    repo.wp(other).ok();
}

#[test]
fn an_amendment_is_on_the_record_and_keeps_the_base() {
    let repo = Sandbox::new();
    let worktree = repo.work("g", "--path src", "echo x >> lib/o.txt");
    let base = repo.sh("git rev-parse HEAD; git commit -q --allow-empty -m later");
    repo.create("h", "--path docs").ok();
    repo.on("g", "scope --add lib").refused(2, "usage");
    repo.on("g", "scope --add docs --reason x").refused(4, "scope_overlap");
    repo.wp_in(&worktree, "scope --add lib --reason x").refused(4, "own_work");
    assert_eq!(
        repo.on("g", "scope --add lib/ --remove src --reason 'it lives there'").ok()["paths"],
        json!(["lib"])
    );
    repo.write("old.json", r#"["src"]"#);
    repo.on("g", "review --paths-file ~/old.json").refused(3, "tampered");
    let frozen = repo.on("g", "review --paths-file .scratch/work-packages/r/g/review-paths.json").ok();
    assert_eq!(frozen["baseCommit"], base);
    assert!(read(path(&frozen["verdictPath"])).contains("it lives there"));
}

#[test]
fn commands_work_from_anywhere_and_take_their_defaults_from_there() {
    let mut repo = Sandbox::new();
    let worktree = repo.work("g", "--path src", "echo x >> src/a.txt");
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
    repo.env.extend(inherited.map(|(name, value)| (name.into(), value.into())));
    assert_eq!(texts(&repo.wp("check").ok()["changedPaths"], ""), ["src/a.txt"]);
    repo.wp("create --goal h --brief ~/brief.md --path lib").ok();
}

#[test]
fn the_users_repository_is_left_alone() {
    let repo = Sandbox::new();
    repo.sh("for hook in post-checkout reference-transaction post-index-change; do printf '#!/bin/sh\ntouch ~/ran' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done");
    repo.sh("echo mine >> README.md; touch .git/index.lock");
    let state = "cat .git/config .git/index .git/HEAD .git/info/exclude | sha256sum; ls .git/hooks; git rev-parse main; git stash list; git --no-optional-locks status -s";
    let before = repo.sh(state);
    repo.work("g", "--path src", "echo x >> src/a.txt");
    repo.approve("g");
    repo.work("h", "--path lib --in-place", "echo x >> lib/o.txt");
    repo.approve("h");
    repo.sh("echo other > lib/o.txt");
    assert_eq!(repo.sh(state), before);
    assert!(!repo.home.join("ran").exists());
}

#[test]
fn check_changes_nothing() {
    let repo = Sandbox::new();
    repo.work("g", "--path src", "echo x > src/new");
    let state = "find ~ -type f -printf '%p %C@\n' | sort";
    let before = repo.sh(state);
    repo.on("g", "check").ok();
    assert_eq!(repo.sh(state), before);
}

#[test]
fn a_missing_worktree_is_made_again_from_the_last_round() {
    let repo = Sandbox::new();
    let worktree = repo.work("g", "--path src", "echo one >> src/a.txt; git commit -qam x; echo two > src/n");
    let frozen = repo.on("g", "review").ok();
    repo.sh("rm -r ~/repo.worktrees");
    repo.on("g", "review").refused(4, "worktree_missing");
    assert_eq!(path(&repo.on("g", "start").ok()["worktreePath"]), worktree);
    assert_eq!(repo.on("g", "review").ok(), frozen);
    assert_eq!(repo.sh_in(worktree, "git log -1 --format=%s"), "x");
}

#[test]
fn the_terminal_shows_control_characters_and_does_not_obey_them() {
    let repo = Sandbox::new();
    repo.write("brief.md", "# A\u{1b}[2Jb\n");
    repo.work("g", "--path src", r"echo x > $'evil\e]0;t\a\u202e'");
    let refusal = repo.on("g", "review --format text");
    let said = refusal.stderr.clone()
        + &repo.wp("status --run r --format text").text()
        + &repo.on("g", "review").text();
    assert!(
        refusal.stdout.is_empty() && said.contains("evil") && !said.contains(['\u{1b}', '\u{7}', '\u{202e}']),
        "{said}"
    );
}

#[test]
fn the_form_of_an_earlier_round_is_no_verdict_on_a_later_one() {
    let repo = Sandbox::new();
    let worktree = repo.work("g", "--path src", "echo x >> src/a.txt");
    let form = read(path(&repo.on("g", "review").ok()["verdictPath"])).replace("PASS | FAIL", "PASS");
    repo.write("old.md", &form);
    repo.sh_in(worktree, "echo unseen >> src/a.txt");
    repo.freeze("g", &form);
    repo.on("g", "verdict --file ~/old.md").refused(4, "stale_review");
    repo.record("g").refused(4, "stale_review");
}

#[test]
fn a_failing_form_that_nobody_handed_in_is_not_buried() {
    for (line, code) in [("land", "not_verified"), ("verdict --spec pass --quality pass", "verdict_failed")] {
        let repo = Sandbox::new();
        let worktree = repo.work("g", "--path src", "echo x >> src/a.txt");
        repo.write(path(&repo.approve("g")["verdictPath"]), FAIL);
        repo.on("g", line).refused(4, code);
        repo.sh_in(&worktree, "echo y >> src/a.txt");
        repo.freeze("g", FAIL);
        repo.sh_in(&worktree, "echo z >> src/a.txt");
        repo.on("g", "review").ok();
        assert_eq!(texts(&repo.status("g")["openFindings"], "id"), ["F1", "F2"]);
    }
}

#[test]
fn a_renamed_target_is_not_made_again_unasked() {
    let repo = Sandbox::new();
    repo.work("g", "--path src", "echo x >> src/a.txt");
    repo.approve("g");
    repo.sh("git branch -m trunk");
    repo.on("g", "land").refused(2, "unknown_revision");
    repo.on("g", "land --onto trunk").ok();
    assert_eq!(repo.sh("git branch --list main; tail -n1 src/a.txt"), "x");
}
