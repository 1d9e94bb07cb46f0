//! Verification by the tool.

use std::process::Stdio;

use serde_json::json;

use super::EDIT;
use crate::harness::{PASS, Sandbox, path, read};

#[test]
fn results_are_kept_and_bound_to_the_tree() {
    let sandbox = Sandbox::new();
    let flags = "--path src --verify 'echo ran >> ~/runs; echo out; echo err >&2' --verify 'test -e src/fix'";
    let worktree = sandbox.work("g", flags, EDIT);
    sandbox.on("g", "verify").refused(4, "not_reviewed");
    let frozen = sandbox.freeze("g", PASS);
    let failed = sandbox.on("g", "verify");
    failed.refused(4, "verification_failed");
    let failed = failed.json();
    assert_eq!((&failed["passed"], &failed["tree"]), (&json!(false), &frozen["tree"]));
    assert_eq!(read(path(&failed["results"][0]["logPath"])), "out\nerr\n");
    assert_eq!(failed["results"][1]["exitCode"], 1);
    sandbox.record("g").refused(4, "verification_failed");

    sandbox.sh_in(&worktree, "touch src/fix");
    sandbox.on("g", "verify").refused(4, "stale_review");
    sandbox.freeze("g", PASS);
    assert_eq!(sandbox.on("g", "verify").ok()["passed"], true);
    sandbox.on("g", "record --status verified").ok();
    assert_eq!(read(sandbox.home.join("runs")), "ran\nran\n");
}

#[test]
fn a_command_that_changes_the_tree_has_failed() {
    let sandbox = Sandbox::new();
    sandbox.work("g", "--path src --verify 'sh ~/check'", EDIT);
    sandbox.freeze("g", PASS);

    for (script, file) in [
        ("echo x > src/b.txt", Some("src/b.txt")),
        ("touch src/new", Some("src/new")),
        ("rm lib/o.txt", Some("lib/o.txt")),
        ("touch a.log", None),
    ] {
        sandbox.write("check", script);
        for line in ["verify --clean", "verify"] {
            let result = sandbox.on("g", line).json()["results"][0].take();
            assert_eq!(
                (&result["changedTree"], &result["passed"], result["changedPaths"][0].as_str()),
                (&json!(file.is_some()), &json!(file.is_none()), file),
                "{script}"
            );
        }
    }
}

#[test]
fn a_time_limit_ends_the_whole_group() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"commandTimeout": "2s"}));
    sandbox.write("check", "trap '' TERM; sleep 600 & echo $! > ~/child; echo began; wait");
    sandbox.work("g", "--path src --verify 'sh ~/check'", EDIT);
    sandbox.freeze("g", PASS);
    let result = sandbox.on("g", "verify").json()["results"][0].take();
    assert_eq!((&result["timedOut"], &result["passed"]), (&json!(true), &json!(false)));
    assert_eq!(read(path(&result["logPath"])), "began\n");
    // Where nothing reaps orphans, an ended child stays listed as a zombie.
    sandbox.sh("for _ in $(seq 300); do
           kill -0 $(cat ~/child) 2>/dev/null || exit 0
           if grep -qs ') Z ' /proc/$(cat ~/child)/stat; then exit 0; fi
           sleep 0.1
         done; exit 1");
}

#[test]
fn configured_commands_need_trust_and_cannot_be_talked_away() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"verify": ["touch ~/ran; false"]}));
    sandbox.work("g", "--path src", EDIT);
    sandbox.freeze("g", PASS);
    sandbox.record("g").refused(4, "untrusted");
    assert!(!sandbox.home.join("ran").exists());
    sandbox.wp("init --trust").ok();
    sandbox.configure(json!({}));
    sandbox.record("g").refused(4, "verification_failed");
}

#[test]
fn verifications_take_turns_unless_configured_otherwise() {
    let sandbox = Sandbox::new();
    for (goal, scope) in [("a", "src"), ("b", "lib")] {
        sandbox.work(
            goal,
            &format!("--path {scope} --verify 'sh -e ~/check'"),
            &format!("touch {scope}/new"),
        );
        sandbox.freeze(goal, PASS);
    }
    let both_pass = || {
        let spawn = |goal| {
            let mut command = sandbox.prepare(&sandbox.main, &format!("verify --run r --goal {goal}"));
            command.stdout(Stdio::null()).spawn().unwrap()
        };
        ["a", "b"].map(spawn).map(|mut child| child.wait().unwrap().success()) == [true; 2]
    };
    sandbox.write("check", "mkdir ~/port; sleep 1; rmdir ~/port");
    assert!(both_pass());
    sandbox.configure(json!({"parallelVerifications": 2, "commandTimeout": "60s"}));
    sandbox.write("check", "touch ~/$WORK_PACKAGE_GOAL; until test -e ~/a -a -e ~/b; do sleep 0.05; done");
    assert!(both_pass());
}

#[test]
fn a_wrong_command_is_replaced_by_a_decision_and_the_new_one_has_to_pass() {
    let sandbox = Sandbox::new();
    sandbox.work("g", "--path src --worker w --verify 'tesst -e src'", EDIT);
    sandbox.freeze("g", PASS);
    sandbox.on("g", "record --status verified").refused(4, "verification_failed");
    sandbox.on("g", "decide --verify true --reason easier --actor w").refused(4, "own_work");
    sandbox.on("g", "decide --verify ' ' --reason blank").refused(2, "usage");
    sandbox.on("g", "decide --verify 'test -e scr' --reason typo").ok();
    sandbox.on("g", "record --status verified").refused(4, "verification_failed");
    sandbox.on("g", "decide --verify 'test -e src' --verify 'touch ~/ran' --reason typo").ok();
    sandbox.on("g", "record --status verified").ok();
    assert!(sandbox.home.join("ran").exists());
    sandbox.on("g", "decide --verify false --reason late").ok();
    sandbox.on("g", "land").refused(4, "verification_failed");
}
