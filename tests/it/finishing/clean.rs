//! What `clean` releases, refuses and saves.

use serde_json::json;

use super::{EDIT, FAR_EDIT, commit, verified};
use crate::harness::{Sandbox, text, texts};

#[test]
fn an_unchanged_goal_is_released_and_can_start_again() {
    let sandbox = Sandbox::new();
    let worktree = sandbox.work("g", "--path src", "mkdir src/empty");
    assert_eq!(sandbox.wp("clean --run r").ok()["released"], json!([]));
    assert_eq!(sandbox.on("g", "clean --dry-run").ok()["released"], json!(["g"]));
    assert!(worktree.exists());
    assert_eq!(sandbox.on("g", "clean").ok()["released"], json!(["g"]));
    assert_eq!(sandbox.sh("git worktree list | grep -c .; git branch --list 'wp/*'"), "1");
    assert_eq!(sandbox.on("g", "clean").ok()["released"], json!([]));
    assert!(sandbox.main.join(".scratch/work-packages/r/g/brief.md").exists() && !worktree.exists());
    sandbox.on("g", "start").ok();
    assert!(worktree.join("src/a.txt").exists());
}

/// Each leaves the line `precious` somewhere that only the worktree or its branch holds.
const UNLANDED: &[&str] = &[
    "echo precious > src/b.txt",
    "echo precious > stray.txt",
    "git update-index --assume-unchanged lib/o.txt; echo precious > lib/o.txt",
    "echo precious > src/b.txt; git add src/b.txt; echo bee > src/b.txt",
    "echo precious > src/x; git add src/x; git commit -qm x; git rm -q src/x; git commit -qm undone",
    "git checkout -q --detach; echo precious > lib/x; git add lib; git commit -qm detached",
    "echo precious > lib/x; git add lib; git commit -qm left; git checkout -q --detach HEAD~",
    "git commit -q --allow-empty -m precious",
    "echo precious >> src/a.txt; git commit -qam tried; git revert --no-edit HEAD",
];

#[test]
fn unlanded_work_is_refused_and_force_saves_it() {
    for has_landed in [false, true] {
        let sandbox = Sandbox::new();
        for (at, script) in UNLANDED.iter().enumerate() {
            let goal = format!("g{at}");
            let worktree = sandbox.work(&goal, "--path src", "");
            if has_landed {
                sandbox
                    .sh_in(&worktree, &format!("echo {goal} >> src/a.txt; git add src; git commit -qm work"));
                sandbox.approve(&goal);
                sandbox.on(&goal, "land").ok();
            } else {
                sandbox.on(&goal, "record --status cancelled").ok();
            }
            sandbox.sh_in(&worktree, script);
            assert_eq!(sandbox.on(&goal, "clean").json()["error"]["code"], "unlanded_work", "{script}");
            assert_eq!(sandbox.on(&goal, "clean --force --dry-run").ok()["savedRef"], json!(null));
            let cleaned = sandbox.on(&goal, "clean --force").ok();
            sandbox.sh(&format!(
                "git gc -q --prune=now; git log -p -m {} | grep precious",
                text(&cleaned["savedRef"])
            ));
            assert!(!worktree.exists());
        }
    }
}

#[test]
fn work_merged_without_a_verdict_is_released_only_if_all_of_it_was() {
    let sandbox = Sandbox::new();
    let worktree = sandbox.work("g", "--path src", &format!("{EDIT}; git commit -qam one; touch src/new"));
    commit(&sandbox, &format!("{EDIT}; {FAR_EDIT}"));
    sandbox.on("g", "clean").refused(4, "unlanded_work");
    commit(&sandbox, "touch src/new");
    commit(&sandbox, "echo rewritten > src/a.txt");
    assert_eq!(sandbox.on("g", "clean").ok()["savedRef"], json!(null));
    assert!(!worktree.exists());
}

#[test]
fn a_run_is_cleaned_as_far_as_it_can_be() {
    let sandbox = Sandbox::new();
    let waiting = verified(&sandbox, "waiting", "--path src", EDIT);
    let landed = verified(&sandbox, "landed", "--path lib", "touch lib/new");
    let active = sandbox.work("active", "--path docs", "");
    sandbox.on("landed", "land").ok();
    let reply = sandbox.wp("clean --run r");
    reply.refused(4, "unlanded_work");
    assert_eq!(texts(&reply.json()["released"], ""), ["landed"]);
    assert!(waiting.exists() && active.exists() && !landed.exists());
    // The round is in the package, so it lands without its worktree.
    sandbox.wp("clean --run r --force").ok();
    sandbox.on("waiting", "land").ok();
}

#[test]
fn commits_outlive_a_deleted_worktree() {
    for first in ["", "git checkout -q --detach;"] {
        let sandbox = Sandbox::new();
        sandbox.work(
            "g",
            "--path src",
            &format!("{first} {EDIT}; git commit -qam precious; rm -rf \"$PWD\""),
        );
        sandbox.on("g", "clean").refused(4, "unlanded_work");
        let cleaned = sandbox.on("g", "clean --force").ok();
        sandbox.sh(&format!("git log {} | grep precious", text(&cleaned["savedRef"])));
        assert_eq!(sandbox.sh("git worktree list | grep -c .; git branch --list 'wp/*'"), "1");
    }
}

#[test]
fn what_it_did_not_make_is_left_alone() {
    let sandbox = Sandbox::new();
    let script =
        "git worktree add -q --detach build/inner; echo mine > build/inner/mine; git worktree lock .";
    let worktree = sandbox.work("g", "--path src", script);
    sandbox.on("g", "clean --force").refused(4, "worktree_busy");
    sandbox.sh_in(&worktree, "git worktree unlock .");
    sandbox.on("g", "clean --force").refused(4, "worktree_busy");
    sandbox.sh_in(&worktree, "git worktree move build/inner ~/inner; git checkout -q --detach");
    sandbox.sh("git checkout -q wp/r/g");
    sandbox.on("g", "clean").ok();
    sandbox.sh("git rev-parse --verify HEAD; git -C ~/inner status --porcelain | grep mine");

    let replaced = sandbox.work("h", "--path lib", "");
    sandbox.sh(&format!("git worktree remove {0}; mkdir {0}; touch {0}/mine", replaced.display()));
    assert_ne!(sandbox.on("h", "clean --force").exit, Some(0));
    assert!(replaced.join("mine").exists());
}

#[test]
fn a_branch_that_was_rebased_and_squashed_is_released_with_its_drafts() {
    let sandbox = Sandbox::new();
    let drafts = "for word in draft final; do echo $word > src/b.txt; git commit -qam $word; done";
    let worktree = verified(&sandbox, "g", "--path src", drafts);
    commit(&sandbox, "touch lib/new");
    sandbox.sh_in(worktree, "git rebase -q main");
    commit(&sandbox, "git merge -q --squash wp/r/g");
    commit(&sandbox, "echo rewritten > src/b.txt");
    assert_eq!(sandbox.on("g", "clean").ok()["savedRef"], json!(null));
}

#[test]
fn a_commit_that_only_the_worktree_remembers_is_unlanded() {
    let commit = "echo precious > src/p; git add src; git commit -qm precious";
    for script in [
        format!("git switch -q --detach; {commit}; git switch -q -"),
        format!("{commit}; git update-ref refs/worktree/keep HEAD; git reset -q --hard HEAD~"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.work("g", "--path src", &script);
        sandbox.on("g", "clean").refused(4, "unlanded_work");
        let saved = sandbox.on("g", "clean --force").ok()["savedRef"].take();
        sandbox.sh(&format!("git log --format=%s {saved} | grep precious"));
    }
    let sandbox = Sandbox::new();
    let look_around = format!("git switch -qc side; {commit}; git switch -q --detach; git switch -q wp/r/g");
    sandbox.work(
        "g",
        "--path src",
        &format!("{look_around}; git checkout -q side~0; git checkout -q -; git branch -qf side main"),
    );
    sandbox.on("g", "clean").ok();
}
