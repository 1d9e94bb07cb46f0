//! What `clean` releases, refuses and saves.

use serde_json::json;

use crate::harness::{EDIT, MERGEABLE_EDIT, TestRepo, as_str, strings};

#[test]
fn an_unchanged_goal_is_released_and_can_start_again() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "mkdir src/empty");
    assert_eq!(repo.wp("clean --run r").ok()["released"], json!([]));
    assert_eq!(repo.on_goal("g", "clean --dry-run").ok()["released"], json!(["g"]));
    assert!(worktree.exists());
    assert_eq!(repo.on_goal("g", "clean").ok()["released"], json!(["g"]));
    assert_eq!(repo.sh("git worktree list | grep -c .; git branch --list 'wp/*'"), "1");
    assert_eq!(repo.on_goal("g", "clean").ok()["released"], json!([]));
    assert!(repo.main.join(".scratch/work-packages/r/g/brief.md").exists());
    assert!(!worktree.exists());
    repo.on_goal("g", "start").ok();
    assert!(worktree.join("src/a.txt").exists());
}

/// Each script leaves the word `precious` in a place that only the worktree or its branch has.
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
        let repo = TestRepo::new();
        for (index, script) in UNLANDED.iter().enumerate() {
            let goal = format!("g{index}");
            let worktree = repo.create_and_edit(&goal, "--path src", "");
            if has_landed {
                repo.sh_in(&worktree, &format!("echo {goal} >> src/a.txt; git add src; git commit -qm work"));
                repo.approve(&goal);
                repo.on_goal(&goal, "land").ok();
            } else {
                repo.on_goal(&goal, "record --status cancelled").ok();
            }
            repo.sh_in(&worktree, script);
            assert_eq!(repo.on_goal(&goal, "clean").json()["error"]["code"], "unlanded_work", "{script}");
            assert_eq!(repo.on_goal(&goal, "clean --force --dry-run").ok()["savedRef"], json!(null));
            let cleaned = repo.on_goal(&goal, "clean --force").ok();
            repo.sh(&format!(
                "git gc -q --prune=now; git log -p -m {} | grep precious",
                as_str(&cleaned["savedRef"])
            ));
            assert!(!worktree.exists());
        }
    }
}

#[test]
fn work_merged_without_a_verdict_is_released_only_if_all_of_it_was() {
    let repo = TestRepo::new();
    let worktree =
        repo.create_and_edit("g", "--path src", &format!("{EDIT}; git commit -qam one; touch src/new"));
    repo.commit(&format!("{EDIT}; {MERGEABLE_EDIT}"));
    repo.on_goal("g", "clean").refused(4, "unlanded_work");
    repo.commit("touch src/new");
    repo.commit("echo rewritten > src/a.txt");
    assert_eq!(repo.on_goal("g", "clean").ok()["savedRef"], json!(null));
    assert!(!worktree.exists());
}

#[test]
fn a_run_is_cleaned_as_far_as_it_can_be() {
    let repo = TestRepo::new();
    let waiting = repo.create_verified("waiting", "--path src", EDIT);
    let landed = repo.create_verified("landed", "--path lib", "touch lib/new");
    let active = repo.create_and_edit("active", "--path docs", "");
    repo.on_goal("landed", "land").ok();
    let output = repo.wp("clean --run r");
    output.refused(4, "unlanded_work");
    assert_eq!(strings(&output.json()["released"]), ["landed"]);
    assert!(waiting.exists());
    assert!(active.exists());
    assert!(!landed.exists());
    // The frozen round outlives the worktree, so the goal can still land.
    repo.wp("clean --run r --force").ok();
    repo.on_goal("waiting", "land").ok();
}

#[test]
fn commits_outlive_a_deleted_worktree() {
    for first in ["", "git checkout -q --detach;"] {
        let repo = TestRepo::new();
        repo.create_and_edit(
            "g",
            "--path src",
            &format!("{first} {EDIT}; git commit -qam precious; rm -rf \"$PWD\""),
        );
        repo.on_goal("g", "clean").refused(4, "unlanded_work");
        let cleaned = repo.on_goal("g", "clean --force").ok();
        repo.sh(&format!("git log {} | grep precious", as_str(&cleaned["savedRef"])));
        assert_eq!(repo.sh("git worktree list | grep -c .; git branch --list 'wp/*'"), "1");
    }
}

#[test]
fn clean_leaves_alone_what_it_did_not_make() {
    let repo = TestRepo::new();
    let script =
        "git worktree add -q --detach build/inner; echo mine > build/inner/mine; git worktree lock .";
    let worktree = repo.create_and_edit("g", "--path src", script);
    repo.on_goal("g", "clean --force").refused(4, "worktree_busy");
    repo.sh_in(&worktree, "git worktree unlock .");
    repo.on_goal("g", "clean --force").refused(4, "worktree_busy");
    repo.sh_in(&worktree, "git worktree move build/inner ~/inner; git checkout -q --detach");
    repo.sh("git checkout -q wp/r/g");
    repo.on_goal("g", "clean").ok();
    repo.sh("git rev-parse --verify HEAD; git -C ~/inner status --porcelain | grep mine");

    let replaced = repo.create_and_edit("h", "--path lib", "");
    repo.sh(&format!("git worktree remove {0}; mkdir {0}; touch {0}/mine", replaced.display()));
    assert_ne!(repo.on_goal("h", "clean --force").exit, Some(0));
    assert!(replaced.join("mine").exists());
}

#[test]
fn a_branch_that_was_rebased_and_squashed_is_released_with_its_drafts() {
    let repo = TestRepo::new();
    let drafts = "for word in draft final; do echo $word > src/b.txt; git commit -qam $word; done";
    let worktree = repo.create_verified("g", "--path src", drafts);
    repo.commit("touch lib/new");
    repo.sh_in(worktree, "git rebase -q main");
    repo.commit("git merge -q --squash wp/r/g");
    repo.commit("echo rewritten > src/b.txt");
    assert_eq!(repo.on_goal("g", "clean").ok()["savedRef"], json!(null));
}

#[test]
fn a_commit_that_only_the_worktree_remembers_is_unlanded() {
    let commit = "echo precious > src/p; git add src; git commit -qm precious";
    for script in [
        format!("git switch -q --detach; {commit}; git switch -q -"),
        format!("{commit}; git update-ref refs/worktree/keep HEAD; git reset -q --hard HEAD~"),
    ] {
        let repo = TestRepo::new();
        repo.create_and_edit("g", "--path src", &script);
        repo.on_goal("g", "clean").refused(4, "unlanded_work");
        let saved = repo.on_goal("g", "clean --force").ok()["savedRef"].take();
        repo.sh(&format!("git log --format=%s {saved} | grep precious"));
    }
    let repo = TestRepo::new();
    let look_around = format!("git switch -qc side; {commit}; git switch -q --detach; git switch -q wp/r/g");
    repo.create_and_edit(
        "g",
        "--path src",
        &format!("{look_around}; git checkout -q side~0; git checkout -q -; git branch -qf side main"),
    );
    repo.on_goal("g", "clean").ok();
}
