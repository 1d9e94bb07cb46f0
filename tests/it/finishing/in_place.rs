//! Goals that work in the user's own checkout.

use serde_json::json;

use super::{EDIT, FAR_EDIT, RIVAL_EDIT, commit, state, verified};
use crate::harness::{Sandbox, texts};

const FLAGS: &str = "--path src --in-place";

#[test]
fn work_lands_however_the_worker_left_it() {
    let ways = [
        (EDIT.to_owned(), "2"),
        (format!("{RIVAL_EDIT}; git add src; seq 1 40 > src/a.txt; {EDIT}"), "2"),
        ("rm src/b.txt; mkdir src/b.txt; echo f > src/b.txt/f; git mv src/a.txt src/c.txt".to_owned(), "2"),
        ("rm -r src; echo file > src".to_owned(), "2"),
        ("touch src/new; git add -N src/new; echo text > src/new".to_owned(), "2"),
        (format!("{EDIT}; git commit -qm own src"), "2"),
        (format!("{RIVAL_EDIT}; git commit -qm own src; seq 1 40 > src/a.txt; {EDIT}"), "3"),
        (format!("{EDIT}; git commit -qm own src; seq 1 40 > src/a.txt; touch src/new"), "3"),
    ];
    for (work, commits) in ways {
        let sandbox = Sandbox::new();
        sandbox.sh("echo mine > lib/o.txt");
        sandbox.work("g", FLAGS, &work);
        let frozen = sandbox.approve("g");
        let reply = sandbox.on("g", "land");
        assert_eq!(reply.exit, Some(0), "{work}: {}", reply.stderr);
        assert_eq!(frozen["tree"], sandbox.sh("git rev-parse main^{tree}"), "{work}");
        assert_eq!(
            sandbox.sh("git rev-list --count main; git status --porcelain"),
            format!("{commits}\n M lib/o.txt")
        );
        let before = state(&sandbox);
        assert_eq!(sandbox.on("g", "clean").ok()["released"], json!(["g"]));
        assert_eq!(state(&sandbox), before);
    }
}

#[test]
fn two_in_a_row_land_as_two_commits_and_no_file_is_touched() {
    let pairs = [
        (EDIT, FAR_EDIT),
        (EDIT, "echo draft > src/a.txt; git add src; echo final > src/a.txt"),
        (EDIT, "seq 1 40 > src/a.txt; touch src/new"),
        ("echo first > src/new", "rm src/new; touch src/other"),
        ("echo first > src/new", "rm src/new; mkdir src/new; touch src/new/f"),
    ];
    for (first, second) in pairs {
        let sandbox = Sandbox::new();
        let mut trees = Vec::new();
        for (goal, work) in [("a", first), ("b", second)] {
            sandbox.work(goal, FLAGS, work);
            trees.push(sandbox.approve(goal)["tree"].take());
        }
        let files = || sandbox.sh("find src -type f -exec cksum {} + | sort");
        let before = files();
        for (goal, tree) in ["a", "b"].into_iter().zip(trees) {
            let reply = sandbox.on(goal, "land");
            assert_eq!(reply.exit, Some(0), "{second}: {}", reply.stderr);
            assert_eq!(tree, sandbox.sh("git rev-parse main^{tree}"));
            assert_eq!(files(), before, "{second}");
            assert_eq!(reply.json()["goals"][0]["lateEdits"], json!([]), "{second}");
        }
        assert_eq!(sandbox.sh("git status --porcelain"), "");
    }
}

#[test]
fn a_later_edit_is_never_landed_or_overwritten() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", FLAGS, EDIT);
    sandbox.sh(&format!("echo late > src/b.txt; cp src/a.txt ~/a.txt; {FAR_EDIT}"));
    let before = state(&sandbox);
    sandbox.on("g", "land").refused(4, "conflict");
    sandbox.on("g", "clean").refused(4, "unlanded_work");
    assert_eq!(state(&sandbox), before);
    sandbox.sh("cp ~/a.txt src");
    assert_eq!(texts(&sandbox.on("g", "land").ok()["goals"][0]["lateEdits"], ""), ["src/b.txt"]);
    assert_eq!(sandbox.sh("git show main:src/b.txt; cat src/b.txt"), "bee\nlate");
}

#[test]
fn other_goals_wait_for_the_checkout_and_then_merge() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "other", "--path lib", "touch lib/new");
    sandbox.work("g", FLAGS, EDIT);
    sandbox.on("other", "land").refused(4, "checkout_busy");
    sandbox.approve("g");
    sandbox.on("other", "land").ok();
    sandbox.on("g", "land").ok();
    assert_eq!(sandbox.sh("git diff --name-only HEAD~2; git status --porcelain"), "lib/new\nsrc/a.txt");
}

#[test]
fn a_rebase_forgives_commits_outside_the_scope_and_keeps_the_rest_under_review() {
    let sandbox = Sandbox::new();
    sandbox.work("g", FLAGS, EDIT);
    commit(&sandbox, "touch lib/new");
    sandbox.on("g", "review").refused(3, "out_of_scope");
    sandbox.on("g", "rebase").ok();
    sandbox.sh("touch src/new");
    assert_eq!(texts(&sandbox.approve("g")["changedPaths"], ""), ["src/a.txt", "src/new"]);
    sandbox.on("g", "land").ok();
    assert_eq!(sandbox.sh("git diff --name-only HEAD~; git status --porcelain"), "src/new");
}

#[test]
fn a_file_that_only_a_sparse_index_holds_lands() {
    let sandbox = Sandbox::new();
    sandbox.sh("git sparse-checkout set src");
    sandbox.create("g", "--in-place --path src --path docs").ok();
    sandbox.sh("git mv --sparse src/b.txt docs/b.txt");
    sandbox.approve("g");
    sandbox.on("g", "land").ok();
    assert_eq!(sandbox.sh("git status --porcelain; git show main:docs/b.txt"), "bee");
}
