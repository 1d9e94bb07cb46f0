//! The project's suite at each landing, and the verification of a whole run.

use serde_json::json;

use super::{EDIT, commit, trust, verified};
use crate::harness::{Sandbox, read, text, texts};

/// A command that passes, and leaves its name in `~/ran`.
fn counted(name: &str) -> String {
    format!("echo {name} >> ~/ran")
}

fn take_runs(sandbox: &Sandbox) -> String {
    sandbox.sh("touch ~/ran; xargs < ~/ran; rm ~/ran")
}

#[test]
fn the_suite_runs_at_landing_and_nothing_runs_twice_on_one_tree() {
    let sandbox = Sandbox::new();
    trust(&sandbox, json!({"verify": [counted("suite")]}));
    verified(&sandbox, "a", &format!("--path src --verify '{}'", counted("a")), EDIT);
    verified(&sandbox, "b", "--path lib", "touch lib/new");
    assert_eq!(take_runs(&sandbox), "a suite");
    sandbox.on("a", "land").ok();
    assert_eq!(take_runs(&sandbox), "suite");
    sandbox.wp("land --run r").ok();
    assert_eq!(take_runs(&sandbox), "suite a");
    sandbox.wp("land --run r").ok();
    sandbox.wp("status --run r --require-complete").ok();
    assert_eq!(take_runs(&sandbox), "");
}

#[test]
fn a_goals_own_test_does_not_switch_the_suite_off_and_neither_does_correcting_it() {
    let sandbox = Sandbox::new();
    trust(&sandbox, json!({"verify": ["! grep -q two src/a.txt"]}));
    verified(&sandbox, "g", "--path src --verify true", EDIT);
    sandbox.on("g", "decide --verify 'test -e src' --reason better").ok();
    sandbox.on("g", "land").refused(4, "verification_failed");
    sandbox.on("g", "verify").refused(4, "verification_failed");
    assert_eq!(sandbox.sh("git rev-list --count main"), "1");
    // Now that the suite is seen to fail, a decision can set it aside.
    sandbox.on("g", "decide --verify 'test -e src' --reason 'the suite is wrong'").ok();
    sandbox.wp("land --run r").ok();
}

#[test]
fn a_run_in_which_one_goal_breaks_anothers_test_is_not_complete() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "a", "--path src --verify 'grep -q two src/a.txt'", EDIT);
    verified(&sandbox, "b", "--path src --after a --verify true", "echo other > src/a.txt");
    let status = sandbox.wp("status --run r --require-complete");
    status.refused(4, "incomplete");
    assert_eq!(status.json()["next"], "work-package verify --run r");
    assert_eq!(
        texts(&sandbox.wp("verify --run r").refused(4, "verification_failed")["failedGoals"], ""),
        ["a"]
    );

    let landed = sandbox.wp("land --run r");
    landed.refused(4, "verification_failed");
    assert_eq!(texts(&landed.json()["landed"], ""), ["a", "b"]);
    sandbox.wp("clean --run r").ok();
    assert!(
        text(&sandbox.wp("status --run r --require-complete").refused(4, "incomplete")["message"])
            .contains("of a")
    );
    assert_eq!(sandbox.wp("status").ok()["runs"][0]["complete"], false);

    sandbox.on("a", "decide --verify 'grep -q other src/a.txt' --reason 'b replaced the file'").ok();
    sandbox.wp("status --run r --require-complete").refused(4, "incomplete");
    sandbox.wp("verify --run r").ok();
    commit(&sandbox, "touch lib/later");
    sandbox.wp("status --run r --require-complete").ok();
    sandbox.wp("log --run r --check").ok();
}

#[test]
fn each_distinct_command_runs_once_on_the_combined_work() {
    let sandbox = Sandbox::new();
    trust(&sandbox, json!({"verify": [counted("suite")]}));
    let flags = format!("--verify '{}' --verify '{}'", counted("$(ls *.new)"), counted("$WORK_PACKAGE_GOAL"));
    for goal in ["a", "b"] {
        verified(&sandbox, goal, &format!("--path {goal}.new {flags}"), &format!("touch {goal}.new"));
    }
    take_runs(&sandbox);
    sandbox.wp("verify --run r").ok();
    assert_eq!(read(sandbox.home.join("ran")), "a.new b.new\na\nb\nsuite\n");

    let objects = sandbox.sh("git count-objects");
    sandbox.wp("status --run r --require-complete").ok();
    assert_eq!(sandbox.sh("git count-objects"), objects, "status writes nothing");
    commit(&sandbox, "touch lib/moved");
    sandbox.wp("status --run r --require-complete").refused(4, "incomplete");
}

#[test]
fn one_goal_that_has_passed_on_the_combined_tree_needs_no_more() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src --verify true", EDIT);
    sandbox.wp("status --run r --require-complete").ok();
}

#[test]
fn a_bare_repository_has_the_suite_of_its_head_and_not_that_of_a_worker() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"verify": ["! grep -q two src/a.txt"]}));
    sandbox.sh("git add -Af .agent; git commit -q --allow-empty -m suite; git clone -q --bare . ~/bare.git");
    let bare = sandbox.home.join("bare.git");
    let on_goal = |dir: &std::path::Path, line: &str| sandbox.wp_in(dir, &format!("{line} --run r --goal g"));
    sandbox.wp_in(&bare, "init --trust").ok();
    let created = on_goal(&bare, "create --path src --path .agent --brief ../brief.md").ok();
    let worktree = crate::harness::path(&created["worktreePath"]);
    sandbox.sh_in(worktree, &format!("{EDIT}; echo {{}} > .agent/work-package.json; git commit -qam edit"));
    on_goal(&bare, "review").ok();
    on_goal(worktree, "verify").refused(4, "verification_failed");
    on_goal(&bare, "verify").refused(4, "verification_failed");
}
