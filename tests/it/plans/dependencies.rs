//! Goals that stand on work which has not landed.

use serde_json::json;

use super::{finish, goal, import, next_step, planned, shut, work};
use crate::harness::{Sandbox, path, read};

/// `a`, then `b` and `c`, then `d`.
fn diamond() -> Sandbox {
    let after = |id, after| goal(id, json!({"after": after}));
    planned(
        json!({}),
        &[after("d", vec!["b", "c"]), after("c", vec!["a"]), after("b", vec!["a"]), after("a", vec![])],
    )
}

#[test]
fn a_diamond_stacks_and_each_patch_is_its_own() {
    let sandbox = diamond();
    for id in ["a", "b", "c"] {
        finish(&sandbox, id);
    }
    let worktree = work(&sandbox, "d");
    assert_eq!(sandbox.sh_in(&worktree, "cat a b c"), "work\nwork\nwork");
    let frozen = sandbox.approve("d");
    assert_eq!(frozen["changedPaths"], json!(["d"]));
    sandbox.assert_exact(&worktree, &frozen);
    assert_eq!(sandbox.wp("land --run r").ok()["landed"][3], "d");
    assert_eq!(frozen["tree"], sandbox.sh("git rev-parse HEAD^{tree}"));
}

#[test]
fn rework_makes_all_above_it_stale_and_they_rebase_in_order() {
    let sandbox = diamond();
    let worktrees = ["a", "b", "c", "d"].map(|id| finish(&sandbox, id));
    sandbox.sh_in(&worktrees[0], "echo rework > a");
    sandbox.on("a", "review").ok();
    assert_eq!(shut(&sandbox, "b"), ["stale_dependency", "dependency_unmet"]);
    sandbox.approve("a");
    sandbox.wp("status --run r --require-complete").refused(4, "incomplete");
    for id in ["b", "c"] {
        assert_eq!(next_step(&sandbox, "d"), None);
        assert_eq!(next_step(&sandbox, id).unwrap(), "rebase");
        sandbox.on(id, "rebase").ok();
        sandbox.approve(id);
    }
    sandbox.wp("land --run r").refused(4, "stale_dependency");
    sandbox.on("d", "rebase").ok();
    assert_eq!(sandbox.approve("d")["changedPaths"], json!(["d"]));
    sandbox.on("d", "land").ok();
    assert_eq!(sandbox.sh("cat a d"), "rework\nwork");
}

#[test]
fn a_goal_does_not_start_on_a_stale_dependency() {
    let sandbox = diamond();
    let worktrees = ["a", "b", "c"].map(|id| finish(&sandbox, id));
    sandbox.sh_in(&worktrees[0], "echo rework > a");
    sandbox.approve("a");
    sandbox.on("d", "start").refused(4, "stale_dependency");
}

#[test]
fn a_cancelled_dependency_satisfies_nothing() {
    let sandbox = diamond();
    finish(&sandbox, "a");
    finish(&sandbox, "b");
    sandbox.on("a", "record --status cancelled").ok();
    let refusal = sandbox.on("b", "land").refused(4, "stale_dependency");
    assert!(refusal["hint"].to_string().contains("cancel this one too"));
    assert_eq!(next_step(&sandbox, "b").unwrap(), "record --status cancelled --reason TEXT");
    sandbox.on("c", "start").refused(4, "dependency_unmet");
    assert_eq!(next_step(&sandbox, "c").unwrap(), "plan --file FILE");
    import(&sandbox, "goals: [{id: c, objective: Do without a., paths: c}]", "").ok();
    assert!(!work(&sandbox, "c").join("a").exists());

    let saved = sandbox.on("a", &next_step(&sandbox, "a").unwrap()).ok()["savedRef"].take();
    assert_eq!(sandbox.sh(&format!("git show {}:a", saved.as_str().unwrap())), "work");
    assert_eq!(next_step(&sandbox, "a"), None);
}

#[test]
fn an_overlapping_goal_builds_on_the_earlier_one_unless_that_is_cancelled() {
    let sandbox = planned(json!({}), &[goal("a", json!({})), goal("b", json!({"paths": ["a", "b"]}))]);
    finish(&sandbox, "a");
    let worktree = finish(&sandbox, "b");
    assert_eq!(read(worktree.join("a")), "work\n");
    sandbox.on("b", "land").refused(4, "dependency_unlanded");
    let wave_of_b = || sandbox.wp("status --run r").ok()["goals"][1]["wave"].take();
    assert_eq!(wave_of_b(), 2);
    sandbox.on("a", "record --status cancelled").ok();
    assert_eq!(wave_of_b(), 1);
    sandbox.on("b", &next_step(&sandbox, "b").unwrap()).ok();
    sandbox.approve("b");
    sandbox.on("b", "land").ok();
    assert_eq!(sandbox.sh("git diff --name-only HEAD~"), "b");
}

#[test]
fn a_dependency_that_was_squashed_in_by_hand_has_landed() {
    let sandbox = diamond();
    finish(&sandbox, "a");
    sandbox.sh("echo work > a; git add a; git commit -qm squashed");
    assert_eq!(sandbox.status("a")["landedCommit"], sandbox.sh("git rev-parse HEAD"));
    let started = sandbox.on("b", "start").ok();
    assert_eq!(started["baseCommit"], sandbox.sh("git rev-parse HEAD"));
    assert!(path(&started["worktreePath"]).join("a").exists());
}

#[test]
fn stale_goals_that_share_a_scope_do_not_wait_for_each_other() {
    let above = |id| goal(id, json!({"after": "a", "paths": ["b", "c"]}));
    let sandbox = planned(json!({}), &[goal("a", json!({})), above("b"), above("c")]);
    let worktrees = ["a", "b"].map(|id| finish(&sandbox, id));
    work(&sandbox, "c");
    sandbox.sh_in(&worktrees[0], "echo rework > a");
    sandbox.approve("a");
    for id in ["b", "c"] {
        assert_eq!(next_step(&sandbox, id).unwrap(), "rebase");
        sandbox.on(id, "rebase").ok();
        assert_eq!(sandbox.approve(id)["changedPaths"], json!([id]));
    }
    assert_eq!(sandbox.wp("land --run r").ok()["landed"], json!(["a", "b", "c"]));
}
