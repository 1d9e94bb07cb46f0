//! What counts as landed when the work reached the target without `land`, or left it again.

use serde_json::json;

use crate::harness::{EDIT, FAIL, MERGEABLE_EDIT, TestRepo};

/// Creates the verified goals `a`, `b` and `c`, each stacked on the one before, with one of `edits` each.
fn create_stack(repo: &TestRepo, edits: [&str; 3]) {
    for (goal, edit) in ["a", "b", "c"].into_iter().zip(edits) {
        repo.create_verified(goal, &format!("--path docs --path {goal}"), &format!("touch {goal}; {edit}"));
    }
}

/// Returns whether `status` counts each of `a`, `b` and `c` as landed.
fn have_landed(repo: &TestRepo) -> [bool; 3] {
    ["a", "b", "c"].map(|goal| repo.goal_status(goal)["landedCommit"].is_string())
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
            let repo = TestRepo::new();
            create_stack(&repo, edits);
            repo.commit(squash);
            assert_eq!(have_landed(&repo), [true; 3], "{edits:?} by {squash}");
            repo.wp("clean --run r").ok();
        }
    }
}

#[test]
fn a_squash_counts_for_goals_that_each_landed_before_the_next_began() {
    let repo = TestRepo::new();
    for (goal, edit) in ["a", "b", "c"].into_iter().zip(APPENDS) {
        repo.create_verified(goal, "--path docs", edit);
        repo.on_goal(goal, "land").ok();
    }
    repo.commit("git reset -q --soft HEAD~3");
    assert_eq!(have_landed(&repo), [true; 3]);
}

#[test]
fn a_later_goals_change_alone_does_not_count_for_the_goal_below() {
    let repo = TestRepo::new();
    repo.create_verified("a", "--path src", EDIT);
    repo.create_verified("b", "--path src", MERGEABLE_EDIT);
    repo.commit(MERGEABLE_EDIT);
    assert_eq!(["a", "b"].map(|goal| repo.goal_status(goal)["landedCommit"].is_string()), [false, true]);
}

fn work_that_arrived_another_way_has_landed(way: &str) {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", &format!("{EDIT}; git commit -qam work"));
    repo.sh(way);
    let before = repo.checkout_state();
    assert!(repo.goal_status("g")["landedCommit"].is_string(), "{way}");
    assert_eq!(repo.on_goal("g", "land").ok()["landed"], json!([]));
    repo.on_goal("g", "rebase").refused(4, "already_landed");
    assert_eq!(repo.on_goal("g", "clean").ok()["savedRef"], json!(null));
    assert_eq!(repo.checkout_state(), before);
}

test_cases! {
    work_that_arrived_another_way_has_landed;
    fast_forward: ("git merge -q --ff-only wp/r/g"),
    merge: (&format!("{MERGEABLE_EDIT}; git commit -qam far; git merge -q --no-edit wp/r/g")),
    squash_and_later_rewrite: (
        &format!(
            "git merge -q --squash wp/r/g; {MERGEABLE_EDIT}; git commit -qam squashed; echo new > src/a.txt; git commit -qam on"
        ),
    ),
    cherry_pick_and_later_revert: (
        "git cherry-pick -n wp/r/g; git commit -qm picked; git revert --no-edit HEAD",
    ),
}

#[test]
fn a_landing_that_was_reset_away_is_unlanded_again() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    repo.on_goal("g", "land").ok();
    repo.sh("git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_eq!(repo.goal_status("g")["landedCommit"], json!(null));
    repo.on_goal("g", "clean").refused(4, "unlanded_work");
    assert_eq!(repo.on_goal("g", "land").ok()["landed"], json!(["g"]));
    repo.sh("grep two src/a.txt");
}

#[test]
fn commit_dates_decide_nothing() {
    // All commits have the same date, and the base is amended. A commit from before the base holds the
    // same tree as the goal's work, which must not count as a landing.
    let mut repo = TestRepo::empty();
    repo.set_env("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z");
    let repo = repo.init("", "");
    repo.commit(EDIT);
    repo.commit("touch lib/new");
    repo.create_verified("g", "--path src", "git checkout -q HEAD~2 -- src");
    repo.sh("git commit -q --amend -m amended");
    assert_eq!(repo.goal_status("g")["behind"], 1);
    assert_eq!(repo.on_goal("g", "land").ok()["landed"], json!(["g"]));

    // The base is dated after the commits that follow it. The work among them must still be found.
    let repo = TestRepo::new();
    repo.sh("GIT_COMMITTER_DATE=2090-01-01T00:00:00Z git commit -q --allow-empty -m ahead");
    repo.create_verified("g", "--path src", EDIT);
    repo.commit(EDIT);
    repo.commit("echo rewritten > src/a.txt");
    assert_eq!(repo.on_goal("g", "land").ok()["landed"], json!([]));
}

#[test]
fn a_failing_form_that_comes_after_a_merge_by_hand_only_warns() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    repo.sh("git merge -q --ff-only refs/work-package/rounds/r/g/1");
    std::fs::write(repo.package_dir("g").join("rounds/1/verdict.md"), FAIL).unwrap();

    assert_eq!(repo.wp("status --run r").ok()["complete"], true);
    let landing = repo.on_goal("g", "land");
    assert_eq!(landing.ok()["commit"], repo.sh("git rev-parse main"));
    assert!(landing.stderr.contains("the work is already on the target"), "{landing:?}");
}
