//! Goals that work in the user's own checkout.

use serde_json::json;

use crate::harness::{CONFLICTING_EDIT, EDIT, MERGEABLE_EDIT, TestRepo, as_str, field_of_each, strings};

const FLAGS: &str = "--path src --in-place";

#[test]
fn work_lands_however_the_worker_left_it() {
    let ways = [
        (EDIT.to_owned(), "2"),
        (format!("{CONFLICTING_EDIT}; git add src; seq 1 40 > src/a.txt; {EDIT}"), "2"),
        ("rm src/b.txt; mkdir src/b.txt; echo f > src/b.txt/f; git mv src/a.txt src/c.txt".to_owned(), "2"),
        ("rm -r src; echo file > src".to_owned(), "2"),
        ("touch src/new; git add -N src/new; echo text > src/new".to_owned(), "2"),
        (format!("{EDIT}; git commit -qm own src"), "2"),
        (format!("{CONFLICTING_EDIT}; git commit -qm own src; seq 1 40 > src/a.txt; {EDIT}"), "3"),
        (format!("{EDIT}; git commit -qm own src; seq 1 40 > src/a.txt; touch src/new"), "3"),
    ];
    for (work, commits) in ways {
        let repo = TestRepo::new();
        repo.sh("echo mine > lib/o.txt");
        repo.create_and_edit("g", FLAGS, &work);
        let frozen = repo.approve("g");
        let reply = repo.on_goal("g", "land");
        assert_eq!(reply.exit, Some(0), "{work}: {}", reply.stderr);
        assert_eq!(frozen["tree"], repo.sh("git rev-parse main^{tree}"), "{work}");
        assert_eq!(
            repo.sh("git rev-list --count main; git status --porcelain"),
            format!("{commits}\n M lib/o.txt")
        );
        let before = repo.checkout_state();
        assert_eq!(repo.on_goal("g", "clean").ok()["released"], json!(["g"]));
        assert_eq!(repo.checkout_state(), before);
    }
}

#[test]
fn two_in_a_row_land_as_two_commits_and_no_file_is_touched() {
    let pairs = [
        (EDIT, MERGEABLE_EDIT),
        (EDIT, "echo draft > src/a.txt; git add src; echo final > src/a.txt"),
        (EDIT, "seq 1 40 > src/a.txt; touch src/new"),
        ("echo first > src/new", "rm src/new; touch src/other"),
        ("echo first > src/new", "rm src/new; mkdir src/new; touch src/new/f"),
    ];
    for (first, second) in pairs {
        let repo = TestRepo::new();
        let mut trees = Vec::new();
        for (goal, work) in [("a", first), ("b", second)] {
            repo.create_and_edit(goal, FLAGS, work);
            trees.push(repo.approve(goal)["tree"].take());
        }
        let files = || repo.sh("find src -type f -exec cksum {} + | sort");
        let before = files();
        for (goal, tree) in ["a", "b"].into_iter().zip(trees) {
            let reply = repo.on_goal(goal, "land");
            assert_eq!(reply.exit, Some(0), "{second}: {}", reply.stderr);
            assert_eq!(tree, repo.sh("git rev-parse main^{tree}"));
            assert_eq!(files(), before, "{second}");
            assert_eq!(reply.json()["goals"][0]["lateEdits"], json!([]), "{second}");
        }
        assert_eq!(repo.sh("git status --porcelain"), "");
    }
}

#[test]
fn a_later_edit_is_never_landed_or_overwritten() {
    let repo = TestRepo::new();
    repo.create_verified("g", FLAGS, EDIT);
    repo.sh(&format!("echo late > src/b.txt; cp src/a.txt ~/a.txt; {MERGEABLE_EDIT}"));
    let before = repo.checkout_state();
    repo.on_goal("g", "land").refused(4, "conflict");
    repo.on_goal("g", "clean").refused(4, "unlanded_work");
    assert_eq!(repo.checkout_state(), before);
    repo.sh("cp ~/a.txt src");
    assert_eq!(strings(&repo.on_goal("g", "land").ok()["goals"][0]["lateEdits"]), ["src/b.txt"]);
    assert_eq!(repo.sh("git show main:src/b.txt; cat src/b.txt"), "bee\nlate");
}

#[test]
fn other_goals_wait_for_the_checkout_and_then_merge() {
    let repo = TestRepo::new();
    repo.create_verified("other", "--path lib", "touch lib/new");
    repo.create_and_edit("g", FLAGS, EDIT);
    repo.on_goal("other", "land").refused(4, "checkout_busy");
    repo.approve("g");
    repo.on_goal("other", "land").ok();
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("git diff --name-only HEAD~2; git status --porcelain"), "lib/new\nsrc/a.txt");
}

#[test]
fn a_rebase_forgives_commits_outside_the_scope_and_keeps_the_rest_under_review() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", FLAGS, EDIT);
    repo.commit("touch lib/new");
    repo.on_goal("g", "review").refused(3, "out_of_scope");
    repo.on_goal("g", "rebase").ok();
    repo.sh("touch src/new");
    assert_eq!(strings(&repo.approve("g")["changedPaths"]), ["src/a.txt", "src/new"]);
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("git diff --name-only HEAD~; git status --porcelain"), "src/new");
}

#[test]
fn a_file_that_only_a_sparse_index_holds_lands() {
    let repo = TestRepo::new();
    repo.sh("git sparse-checkout set src");
    repo.create("g", "--in-place --path src --path docs").ok();
    repo.sh("git mv --sparse src/b.txt docs/b.txt");
    repo.approve("g");
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("git status --porcelain; git show main:docs/b.txt"), "bee");
}

const DIRT: &str = "echo mine >> README.md; echo mine > notes; rm docs/guide.md; echo mine >> lib/o.txt; git add lib; git init -q other
                    echo '*.tmp' >> .gitignore; echo x > a.tmp; echo early >> src/b.txt";

#[test]
fn in_place_dirt_is_forgiven_outside_the_scope_and_is_work_inside_it() {
    let repo = TestRepo::new();
    repo.sh(DIRT);
    assert_eq!(
        repo.create_and_edit("g", "--in-place --path src", "echo x >> src/a.txt; echo x > b.tmp"),
        repo.main
    );
    assert_eq!(strings(&repo.wp("review").ok()["changedPaths"]), ["src/a.txt", "src/b.txt"]);
    repo.approve("g");
}

#[test]
fn in_place_dirt_is_forgiven_only_while_it_stays_as_it_was() {
    for (script, path) in [
        ("echo more >> notes", "notes"),
        ("git checkout -q README.md", "README.md"),
        ("rm notes", "notes"),
        ("git checkout -q docs", "docs/guide.md"),
    ] {
        let repo = TestRepo::new();
        repo.sh(DIRT);
        repo.create_and_edit("g", "--in-place --path src", script);
        assert_eq!(
            field_of_each(&repo.on_goal("g", "review").refused(3, "out_of_scope")["violations"], "path"),
            [path]
        );
    }
}

#[test]
fn an_in_place_commit_is_still_checked_and_still_reviewed() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--in-place --path src", "echo x >> src/a.txt; git commit -qam mine");
    assert_eq!(strings(&repo.on_goal("g", "review --base main").ok()["changedPaths"]), ["src/a.txt"]);
    repo.sh("echo x >> README.md; git commit -qam stray");
    repo.on_goal("g", "review --base main").refused(3, "out_of_scope");
}

#[test]
fn one_in_place_goal_is_under_way_in_a_checkout_at_a_time() {
    let repo = TestRepo::new();
    repo.create("g", "--in-place --path src").ok();
    repo.create("h", "--in-place --path lib").refused(4, "checkout_busy");
    repo.sh("git worktree add -q ~/second");
    repo.wp_in(repo.home.join("second"), "create --run r --goal h --brief ~/brief.md --in-place --path lib")
        .ok();
}

#[test]
fn work_in_the_wrong_checkout_is_pointed_out() {
    let repo = TestRepo::new();
    repo.create("g", "--path src").ok();
    repo.sh("echo x >> README.md");
    assert!(!as_str(&repo.on_goal("g", "review").refused(4, "no_changes")["hint"]).contains("--in-place"));
    repo.sh("echo x > src/new.txt");
    let error = repo.on_goal("g", "review").refused(4, "no_changes");
    assert!(
        as_str(&error["message"]).contains("wrong place") && as_str(&error["hint"]).contains("--in-place")
    );
}
