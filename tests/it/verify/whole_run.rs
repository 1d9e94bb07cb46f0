//! The project's suite at each landing, and the verification of a whole run.

use serde_json::json;

use crate::harness::{EDIT, TestRepo, as_path, as_str, read, strings};

/// Returns a command that passes and appends `name` to `~/ran`.
fn logging_command(name: &str) -> String {
    format!("echo {name} >> ~/ran")
}

/// Returns the names in `~/ran`, separated by spaces, and empties the log.
fn take_logged_names(repo: &TestRepo) -> String {
    repo.sh("touch ~/ran; xargs < ~/ran; rm ~/ran")
}

#[test]
fn the_suite_runs_at_landing_and_nothing_runs_twice_on_one_tree() {
    let repo = TestRepo::new();
    repo.configure_and_trust(json!({"verify": [logging_command("suite")]}));
    repo.create_verified("a", &format!("--path src --verify '{}'", logging_command("a")), EDIT);
    repo.create_verified("b", "--path lib", "touch lib/new");
    assert_eq!(take_logged_names(&repo), "a suite");
    repo.on_goal("a", "land").ok();
    assert_eq!(take_logged_names(&repo), "suite");
    repo.wp("land --run r").ok();
    assert_eq!(take_logged_names(&repo), "suite a");
    repo.wp("land --run r").ok();
    repo.wp("status --run r --require-complete").ok();
    assert_eq!(take_logged_names(&repo), "");
}

#[test]
fn a_goals_own_test_does_not_switch_the_suite_off_and_neither_does_correcting_it() {
    let repo = TestRepo::new();
    repo.configure_and_trust(json!({"verify": ["! grep -q two src/a.txt"]}));
    repo.create_verified("g", "--path src --verify true", EDIT);
    repo.on_goal("g", "decide --verify 'test -e src' --reason better").ok();
    repo.on_goal("g", "land").refused(4, "verification_failed");
    repo.on_goal("g", "verify").refused(4, "verification_failed");
    assert_eq!(repo.sh("git rev-list --count main"), "1");
    // A decision can replace the suite only after the suite has been seen to fail, as it now has.
    repo.on_goal("g", "decide --verify 'test -e src' --reason 'the suite is wrong'").ok();
    repo.wp("land --run r").ok();
}

#[test]
fn a_run_in_which_one_goal_breaks_anothers_test_is_not_complete() {
    let repo = TestRepo::new();
    repo.create_verified("a", "--path src --verify 'grep -q two src/a.txt'", EDIT);
    repo.create_verified("b", "--path src --after a --verify true", "echo other > src/a.txt");
    let status = repo.wp("status --run r --require-complete");
    status.refused(4, "incomplete");
    assert_eq!(status.json()["next"], "work-package verify --run r");
    assert_eq!(strings(&repo.wp("verify --run r").refused(4, "verification_failed")["failedGoals"]), ["a"]);

    let landed = repo.wp("land --run r");
    landed.refused(4, "verification_failed");
    assert_eq!(strings(&landed.json()["landed"]), ["a", "b"]);
    repo.wp("clean --run r").ok();
    assert!(
        as_str(&repo.wp("status --run r --require-complete").refused(4, "incomplete")["message"])
            .contains("of a")
    );
    assert_eq!(repo.wp("status").ok()["runs"][0]["complete"], false);

    repo.on_goal("a", "decide --verify 'grep -q other src/a.txt' --reason 'b replaced the file'").ok();
    repo.wp("status --run r --require-complete").refused(4, "incomplete");
    repo.wp("verify --run r").ok();
    repo.commit("touch lib/later");
    repo.wp("status --run r --require-complete").ok();
    repo.wp("log --run r --check").ok();
}

#[test]
fn each_distinct_command_runs_once_on_the_combined_work() {
    let repo = TestRepo::new();
    repo.configure_and_trust(json!({"verify": [logging_command("suite")]}));
    let flags = format!(
        "--verify '{}' --verify '{}'",
        logging_command("$(ls *.new)"),
        logging_command("$WORK_PACKAGE_GOAL")
    );
    for goal in ["a", "b"] {
        repo.create_verified(goal, &format!("--path {goal}.new {flags}"), &format!("touch {goal}.new"));
    }
    take_logged_names(&repo);
    repo.wp("verify --run r").ok();
    assert_eq!(read(repo.home.join("ran")), "a.new b.new\na\nb\nsuite\n");

    let objects = repo.sh("git count-objects");
    repo.wp("status --run r --require-complete").ok();
    assert_eq!(repo.sh("git count-objects"), objects, "status writes nothing");
    repo.commit("touch lib/moved");
    repo.wp("status --run r --require-complete").refused(4, "incomplete");
}

#[test]
fn one_goal_that_has_passed_on_the_combined_tree_needs_no_more() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src --verify true", EDIT);
    repo.wp("status --run r --require-complete").ok();
}

#[test]
fn a_bare_repository_has_the_suite_of_its_head_and_not_that_of_a_worker() {
    let repo = TestRepo::new();
    repo.configure(json!({"verify": ["! grep -q two src/a.txt"]}));
    repo.sh("git add -Af .agent; git commit -q --allow-empty -m suite; git clone -q --bare . ~/bare.git");
    let bare = repo.home.join("bare.git");
    let on_goal = |dir: &std::path::Path, line: &str| repo.wp_in(dir, &format!("{line} --run r --goal g"));
    repo.wp_in(&bare, "init --trust").ok();
    let created = on_goal(&bare, "create --path src --path .agent --brief ../brief.md").ok();
    let worktree = as_path(&created["worktreePath"]);
    repo.sh_in(worktree, &format!("{EDIT}; echo {{}} > .agent/work-package.json; git commit -qam edit"));
    on_goal(&bare, "review").ok();
    on_goal(worktree, "verify").refused(4, "verification_failed");
    on_goal(&bare, "verify").refused(4, "verification_failed");
}
