//! What counts as landed, what a goal stands on, and merges that agree with git's.

use serde_json::json;

use super::{EDIT, commit, verified};
use crate::harness::{Sandbox, read, texts};

/// Three verified goals, each built on the one before, that all change `docs/guide.md`.
fn chain(sandbox: &Sandbox, edits: [&str; 3]) {
    for (goal, edit) in ["a", "b", "c"].into_iter().zip(edits) {
        verified(sandbox, goal, &format!("--path docs --path {goal}"), &format!("touch {goal}; {edit}"));
    }
}

fn landed(sandbox: &Sandbox) -> [bool; 3] {
    ["a", "b", "c"].map(|goal| sandbox.status(goal)["landedCommit"].is_string())
}

const APPENDS: [&str; 3] = ["echo a >> docs/guide.md", "echo b >> docs/guide.md", "echo c >> docs/guide.md"];

#[test]
fn a_squash_of_goals_that_share_a_file_counts_for_all() {
    let rewrites = ["echo a > docs/guide.md", "echo b > docs/guide.md", "echo c > docs/guide.md"];
    let undoes = ["echo a > docs/new", "rm docs/new", "echo c > docs/guide.md"];
    for edits in [APPENDS, rewrites, undoes] {
        for squash in [
            "work-package land --run r; git reset -q --soft HEAD~3",
            "git merge -q --squash refs/work-package/rounds/r/c/1",
        ] {
            let sandbox = Sandbox::new();
            chain(&sandbox, edits);
            commit(&sandbox, squash);
            assert_eq!(landed(&sandbox), [true; 3], "{edits:?} by {squash}");
            sandbox.wp("clean --run r").ok();
        }
    }
}

#[test]
fn a_squash_counts_for_goals_that_each_landed_before_the_next_began() {
    let sandbox = Sandbox::new();
    for (goal, edit) in ["a", "b", "c"].into_iter().zip(APPENDS) {
        verified(&sandbox, goal, "--path docs", edit);
        sandbox.on(goal, "land").ok();
    }
    commit(&sandbox, "git reset -q --soft HEAD~3");
    assert_eq!(landed(&sandbox), [true; 3]);
}

#[test]
fn a_later_goals_change_alone_does_not_count_for_the_goal_below() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "a", "--path src", EDIT);
    verified(&sandbox, "b", "--path src", super::FAR_EDIT);
    commit(&sandbox, super::FAR_EDIT);
    assert_eq!(["a", "b"].map(|goal| sandbox.status(goal)["landedCommit"].is_string()), [false, true]);
}

#[test]
fn a_goal_starts_with_the_work_of_indirect_dependencies_that_landed_elsewhere() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "a", "--path a --onto feat", "touch a");
    sandbox.on("a", "land").ok();
    verified(&sandbox, "b", "--path b --after a --onto feat", "touch b");
    sandbox.on("b", "land").ok();
    sandbox.work("c", "--path c --after b", "test -e a -a -e b");
    // With b alone on main, a is still missing there.
    commit(&sandbox, "touch b");
    sandbox.work("d", "--path d --after b", "test -e a");
    sandbox.create("e", "--path e --after b --in-place").refused(4, "dependency_unlanded");
}

#[test]
fn onto_sets_the_target_of_the_whole_run_for_good() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "early", "--path src", EDIT);
    sandbox.write(
        "plan.json",
        json!({"goals": [{"id": "planned", "objective": "Do", "paths": ["lib"]}]}).to_string(),
    );
    sandbox.wp("plan --run r --file ~/plan.json --onto feat").ok();
    sandbox.wp("plan --run r --file ~/plan.json").ok();
    sandbox.create("late", "--path docs --no-start").ok();
    let status = sandbox.wp("status --run r").ok();
    assert_eq!((&status["target"], texts(&status["goals"], "target")), (&json!("feat"), vec!["feat"; 3]));
    sandbox.on("early", "land").ok();
    assert_eq!(sandbox.sh("git rev-list --count main; git rev-list --count feat"), "1\n2");
}

#[test]
fn a_file_added_to_a_renamed_directory_is_a_conflict_as_in_git() {
    let sandbox = Sandbox::new();
    let worktree = verified(&sandbox, "g", "--path src --path core", "echo new > src/new");
    commit(&sandbox, "git mv src core");
    assert_eq!(texts(&sandbox.on("g", "land").refused(4, "conflict")["conflicts"], ""), ["core/new"]);
    assert_eq!(texts(&sandbox.on("g", "rebase").ok()["conflicts"], ""), ["core/new"]);
    sandbox.sh_in(&worktree, "git add core/new");
    sandbox.approve("g");
    sandbox.on("g", "land").ok();
    assert_eq!(sandbox.sh("cat core/new; test ! -e src"), "new");
}

#[test]
fn a_goal_that_renames_a_directory_takes_the_targets_new_file_along_as_git_is_configured() {
    let sandbox = Sandbox::new();
    sandbox.sh("git config merge.directoryRenames true");
    verified(&sandbox, "g", "--path src --path core", "git mv src core");
    commit(&sandbox, "echo new > src/new");
    sandbox.on("g", "land").ok();
    assert_eq!(sandbox.sh("cat core/new; test ! -e src"), "new");
}

#[test]
fn an_edit_follows_a_file_among_very_many_renames() {
    let sandbox = Sandbox::with("mkdir old; for n in $(seq 1200); do seq -f \"$n %g\" 20 > old/f$n; done");
    verified(&sandbox, "g", "--path old --path new", "sed -i.bak '1s/.*/edited/' old/f7; rm old/f7.bak");
    commit(&sandbox, "mkdir new; for n in $(seq 1200); do seq -f \"$n %g\" 21 > new/g$n; done; rm -r old");
    sandbox.on("g", "land").ok();
    assert_eq!(sandbox.sh("head -n1 new/g7; tail -n1 new/g7"), "edited\n7 21");
}

#[test]
fn a_custom_merge_driver_runs_and_never_makes_work_look_landed() {
    let sandbox = Sandbox::with("echo 'guide.md merge=sorted' > .gitattributes");
    sandbox.sh("git config merge.sorted.driver 'sort -u -o %A %A %B'");
    verified(&sandbox, "g", "--path docs", "echo zebra >> docs/guide.md");
    commit(&sandbox, "echo apple >> docs/guide.md");
    sandbox.sh("git config merge.sorted.driver true");
    assert_eq!(sandbox.status("g")["landedCommit"], json!(null));
    sandbox.sh("git config merge.sorted.driver 'sort -u -o %A %A %B'");
    sandbox.on("g", "land").ok();
    assert_eq!(read(sandbox.main.join("docs/guide.md")), "apple\nguide\nzebra\n");
}
