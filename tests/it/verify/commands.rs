//! Running a goal's verification commands, and recording their results.

use std::process::Stdio;

use serde_json::json;

use crate::harness::{EDIT, PASS, TestRepo, as_path, read};

#[test]
fn results_are_kept_and_bound_to_the_tree() {
    let repo = TestRepo::new();
    let flags = "--path src --verify 'echo ran >> ~/runs; echo out; echo err >&2' --verify 'test -e src/fix'";
    let worktree = repo.create_and_edit("g", flags, EDIT);
    repo.on_goal("g", "verify").refused(4, "not_reviewed");
    let frozen = repo.review_with_verdict("g", PASS);
    let failed = repo.on_goal("g", "verify");
    failed.refused(4, "verification_failed");
    let failed = failed.json();
    assert_eq!(failed["passed"], false);
    assert_eq!(failed["tree"], frozen["tree"]);
    assert_eq!(read(as_path(&failed["results"][0]["logPath"])), "out\nerr\n");
    assert_eq!(failed["results"][1]["exitCode"], 1);
    repo.record_verified("g").refused(4, "verification_failed");

    repo.sh_in(&worktree, "touch src/fix");
    repo.on_goal("g", "verify").refused(4, "stale_review");
    repo.review_with_verdict("g", PASS);
    assert_eq!(repo.on_goal("g", "verify").ok()["passed"], true);
    repo.on_goal("g", "record --status verified").ok();
    assert_eq!(read(repo.home.join("runs")), "ran\nran\n");
}

#[test]
fn a_command_that_changes_the_tree_has_failed() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src --verify 'sh ~/check'", EDIT);
    repo.review_with_verdict("g", PASS);

    for (script, file) in [
        ("echo x > src/b.txt", Some("src/b.txt")),
        ("touch src/new", Some("src/new")),
        ("rm lib/o.txt", Some("lib/o.txt")),
        ("touch a.log", None),
    ] {
        repo.write("check", script);
        for line in ["verify --clean", "verify"] {
            let result = repo.on_goal("g", line).json()["results"][0].take();
            assert_eq!(result["changedTree"], json!(file.is_some()), "{script}");
            assert_eq!(result["passed"], json!(file.is_none()), "{script}");
            assert_eq!(result["changedPaths"][0].as_str(), file, "{script}");
        }
    }
}

#[test]
fn a_time_limit_ends_the_whole_group() {
    let repo = TestRepo::new();
    repo.configure(json!({"commandTimeout": "2s"}));
    repo.write("check", "trap '' TERM; sleep 600 & echo $! > ~/child; echo began; wait");
    repo.create_and_edit("g", "--path src --verify 'sh ~/check'", EDIT);
    repo.review_with_verdict("g", PASS);
    let result = repo.on_goal("g", "verify").json()["results"][0].take();
    assert_eq!(result["timedOut"], true);
    assert_eq!(result["passed"], false);
    assert_eq!(read(as_path(&result["logPath"])), "began\n");
    // In a container with no init process to reap it, the killed child stays listed as a zombie.
    repo.sh("for _ in $(seq 300); do
           kill -0 $(cat ~/child) 2>/dev/null || exit 0
           if grep -qs ') Z ' /proc/$(cat ~/child)/stat; then exit 0; fi
           sleep 0.1
         done; exit 1");
}

#[test]
fn configured_commands_need_trust_and_still_run_after_they_are_removed() {
    let repo = TestRepo::new();
    repo.configure(json!({"verify": ["touch ~/ran; false"]}));
    repo.create_and_edit("g", "--path src", EDIT);
    repo.review_with_verdict("g", PASS);
    repo.record_verified("g").refused(4, "untrusted");
    assert!(!repo.home.join("ran").exists());
    repo.wp("init --trust").ok();
    repo.configure(json!({}));
    repo.record_verified("g").refused(4, "verification_failed");
}

#[test]
fn verifications_take_turns_unless_configured_otherwise() {
    let repo = TestRepo::new();
    for (goal, scope) in [("a", "src"), ("b", "lib")] {
        repo.create_and_edit(
            goal,
            &format!("--path {scope} --verify 'sh -e ~/check'"),
            &format!("touch {scope}/new"),
        );
        repo.review_with_verdict(goal, PASS);
    }
    let both_pass = || {
        let spawn = |goal| {
            let mut command = repo.wp_command(&repo.main, &format!("verify --run r --goal {goal}"));
            command.stdout(Stdio::null()).spawn().unwrap()
        };
        ["a", "b"].map(spawn).map(|mut child| child.wait().unwrap().success()) == [true; 2]
    };
    repo.write("check", "mkdir ~/port; sleep 1; rmdir ~/port");
    assert!(both_pass());
    repo.configure(json!({"parallelVerifications": 2, "commandTimeout": "60s"}));
    repo.write("check", "touch ~/$WORK_PACKAGE_GOAL; until test -e ~/a -a -e ~/b; do sleep 0.05; done");
    assert!(both_pass());
}
