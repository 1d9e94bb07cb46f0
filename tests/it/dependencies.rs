//! Goals that are stacked on work that has not landed.

use serde_json::json;

use crate::harness::{TestRepo, as_path, plan_goal, read};

/// Makes a run in which `b` and `c` depend on `a`, and `d` depends on both `b` and `c`.
fn diamond() -> TestRepo {
    let after = |id, after| plan_goal(id, json!({"after": after}));
    TestRepo::with_plan(
        json!({}),
        &[after("d", vec!["b", "c"]), after("c", vec!["a"]), after("b", vec!["a"]), after("a", vec![])],
    )
}

#[test]
fn a_diamond_stacks_and_each_patch_is_its_own() {
    let repo = diamond();
    for id in ["a", "b", "c"] {
        repo.start_and_approve(id);
    }
    let worktree = repo.start_and_edit("d");
    assert_eq!(repo.sh_in(&worktree, "cat a b c"), "work\nwork\nwork");
    let frozen = repo.approve("d");
    assert_eq!(frozen["changedPaths"], json!(["d"]));
    repo.assert_round_matches_worktree(&worktree, &frozen);
    assert_eq!(repo.wp("land --run r").ok()["landed"][3], "d");
    assert_eq!(frozen["tree"], repo.sh("git rev-parse HEAD^{tree}"));
}

#[test]
fn rework_makes_all_above_it_stale_and_they_rebase_in_order() {
    let repo = diamond();
    let worktrees = ["a", "b", "c", "d"].map(|id| repo.start_and_approve(id));
    repo.sh_in(&worktrees[0], "echo rework > a");
    repo.on_goal("a", "review").ok();
    assert_eq!(repo.closed_gates("b"), ["stale_dependency", "dependency_unmet"]);
    repo.approve("a");
    repo.wp("status --run r --require-complete").refused(4, "incomplete");
    for id in ["b", "c"] {
        assert_eq!(repo.next_step("d"), None);
        assert_eq!(repo.next_step(id).unwrap(), "rebase");
        repo.on_goal(id, "rebase").ok();
        repo.approve(id);
    }
    repo.wp("land --run r").refused(4, "stale_dependency");
    repo.on_goal("d", "rebase").ok();
    assert_eq!(repo.approve("d")["changedPaths"], json!(["d"]));
    repo.on_goal("d", "land").ok();
    assert_eq!(repo.sh("cat a d"), "rework\nwork");
}

#[test]
fn a_goal_does_not_start_on_a_stale_dependency() {
    let repo = diamond();
    let worktrees = ["a", "b", "c"].map(|id| repo.start_and_approve(id));
    repo.sh_in(&worktrees[0], "echo rework > a");
    repo.approve("a");
    repo.on_goal("d", "start").refused(4, "stale_dependency");
}

#[test]
fn a_cancelled_dependency_satisfies_nothing() {
    let repo = diamond();
    repo.start_and_approve("a");
    repo.start_and_approve("b");
    repo.on_goal("a", "record --status cancelled").ok();
    let refusal = repo.on_goal("b", "land").refused(4, "stale_dependency");
    assert!(refusal["hint"].to_string().contains("cancel this one too"));
    assert_eq!(repo.next_step("b").unwrap(), "record --status cancelled --reason TEXT");
    repo.on_goal("c", "start").refused(4, "dependency_unmet");
    assert_eq!(repo.next_step("c").unwrap(), "plan --file FILE");
    repo.import_plan("goals: [{id: c, objective: Do without a., paths: c}]", "").ok();
    assert!(!repo.start_and_edit("c").join("a").exists());

    let saved = repo.on_goal("a", &repo.next_step("a").unwrap()).ok()["savedRef"].take();
    assert_eq!(repo.sh(&format!("git show {}:a", saved.as_str().unwrap())), "work");
    assert_eq!(repo.next_step("a"), None);
}

#[test]
fn an_overlapping_goal_builds_on_the_earlier_one_unless_that_is_cancelled() {
    let repo = TestRepo::with_plan(
        json!({}),
        &[plan_goal("a", json!({})), plan_goal("b", json!({"paths": ["a", "b"]}))],
    );
    repo.start_and_approve("a");
    let worktree = repo.start_and_approve("b");
    assert_eq!(read(worktree.join("a")), "work\n");
    repo.on_goal("b", "land").refused(4, "dependency_unlanded");
    let wave_of_b = || repo.wp("status --run r").ok()["goals"][1]["wave"].take();
    assert_eq!(wave_of_b(), 2);
    repo.on_goal("a", "record --status cancelled").ok();
    assert_eq!(wave_of_b(), 1);
    repo.on_goal("b", &repo.next_step("b").unwrap()).ok();
    repo.approve("b");
    repo.on_goal("b", "land").ok();
    assert_eq!(repo.sh("git diff --name-only HEAD~"), "b");
}

#[test]
fn a_dependency_that_was_squashed_in_by_hand_has_landed() {
    let repo = diamond();
    repo.start_and_approve("a");
    repo.sh("echo work > a; git add a; git commit -qm squashed");
    assert_eq!(repo.goal_status("a")["landedCommit"], repo.sh("git rev-parse HEAD"));
    let started = repo.on_goal("b", "start").ok();
    assert_eq!(started["baseCommit"], repo.sh("git rev-parse HEAD"));
    assert!(as_path(&started["worktreePath"]).join("a").exists());
}

#[test]
fn stale_goals_that_share_a_scope_do_not_wait_for_each_other() {
    let above = |id| plan_goal(id, json!({"after": "a", "paths": ["b", "c"]}));
    let repo = TestRepo::with_plan(json!({}), &[plan_goal("a", json!({})), above("b"), above("c")]);
    let worktrees = ["a", "b"].map(|id| repo.start_and_approve(id));
    repo.start_and_edit("c");
    repo.sh_in(&worktrees[0], "echo rework > a");
    repo.approve("a");
    for id in ["b", "c"] {
        assert_eq!(repo.next_step(id).unwrap(), "rebase");
        repo.on_goal(id, "rebase").ok();
        assert_eq!(repo.approve(id)["changedPaths"], json!([id]));
    }
    assert_eq!(repo.wp("land --run r").ok()["landed"], json!(["a", "b", "c"]));
}

#[test]
fn a_goal_starts_with_the_work_of_indirect_dependencies_that_landed_elsewhere() {
    let repo = TestRepo::new();
    repo.create_verified("a", "--path a --onto feat", "touch a");
    repo.on_goal("a", "land").ok();
    repo.create_verified("b", "--path b --after a --onto feat", "touch b");
    repo.on_goal("b", "land").ok();
    repo.create_and_edit("c", "--path c --after b", "test -e a -a -e b");
    // Main now has b's change but not a's, so a goal after b still needs a's work.
    repo.commit("touch b");
    repo.create_and_edit("d", "--path d --after b", "test -e a");
    repo.create("e", "--path e --after b --in-place").refused(4, "dependency_unlanded");
}
