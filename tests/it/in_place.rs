//! Goals that work in the user's own checkout.

use serde_json::json;

use crate::harness::{CONFLICTING_EDIT, EDIT, MERGEABLE_EDIT, TestRepo, as_str, field_of_each, strings};

const IN_PLACE: &str = "--path src --in-place";

/// `commits` is how many commits main should have afterwards.
fn work_lands_however_the_worker_left_it(work: &str, commits: &str) {
    let repo = TestRepo::new();
    repo.sh("echo mine > lib/o.txt");
    repo.create_and_edit("g", IN_PLACE, work);
    let frozen = repo.approve("g");
    let output = repo.on_goal("g", "land");
    assert_eq!(output.exit, Some(0), "{work}: {}", output.stderr);
    assert_eq!(frozen["tree"], repo.sh("git rev-parse main^{tree}"), "{work}");
    assert_eq!(
        repo.sh("git rev-list --count main; git status --porcelain"),
        format!("{commits}\n M lib/o.txt")
    );
    let before = repo.checkout_state();
    assert_eq!(repo.on_goal("g", "clean").ok()["released"], json!(["g"]));
    assert_eq!(repo.checkout_state(), before);
}

test_cases! {
    work_lands_however_the_worker_left_it;
    unstaged: (EDIT, "2"),
    with_an_older_version_staged: (
        &format!("{CONFLICTING_EDIT}; git add src; seq 1 40 > src/a.txt; {EDIT}"),
        "2",
    ),
    file_turned_directory: (
        "rm src/b.txt; mkdir src/b.txt; echo f > src/b.txt/f; git mv src/a.txt src/c.txt",
        "2",
    ),
    directory_turned_file: ("rm -r src; echo file > src", "2"),
    intent_to_add: ("touch src/new; git add -N src/new; echo text > src/new", "2"),
    committed: (&format!("{EDIT}; git commit -qm own src"), "2"),
    committed_and_then_changed: (
        &format!("{CONFLICTING_EDIT}; git commit -qm own src; seq 1 40 > src/a.txt; {EDIT}"),
        "3",
    ),
    committed_and_then_undone: (
        &format!("{EDIT}; git commit -qm own src; seq 1 40 > src/a.txt; touch src/new"),
        "3",
    ),
}

fn two_in_a_row_land_as_two_commits_and_no_file_is_touched(first: &str, second: &str) {
    let repo = TestRepo::new();
    let mut trees = Vec::new();
    for (goal, work) in [("a", first), ("b", second)] {
        repo.create_and_edit(goal, IN_PLACE, work);
        trees.push(repo.approve(goal)["tree"].take());
    }
    let files = || repo.sh("find src -type f -exec cksum {} + | sort");
    let before = files();
    for (goal, tree) in ["a", "b"].into_iter().zip(trees) {
        let output = repo.on_goal(goal, "land");
        assert_eq!(output.exit, Some(0), "{second}: {}", output.stderr);
        assert_eq!(tree, repo.sh("git rev-parse main^{tree}"));
        assert_eq!(files(), before, "{second}");
        assert_eq!(output.json()["goals"][0]["lateEdits"], json!([]), "{second}");
    }
    assert_eq!(repo.sh("git status --porcelain"), "");
}

test_cases! {
    two_in_a_row_land_as_two_commits_and_no_file_is_touched;
    same_file: (EDIT, MERGEABLE_EDIT),
    second_is_partly_staged: (EDIT, "echo draft > src/a.txt; git add src; echo final > src/a.txt"),
    second_undoes_the_first: (EDIT, "seq 1 40 > src/a.txt; touch src/new"),
    second_deletes_a_new_file: ("echo first > src/new", "rm src/new; touch src/other"),
    second_turns_a_new_file_into_a_directory: (
        "echo first > src/new",
        "rm src/new; mkdir src/new; touch src/new/f",
    ),
}

#[test]
fn a_later_edit_is_never_landed_or_overwritten() {
    let repo = TestRepo::new();
    repo.create_verified("g", IN_PLACE, EDIT);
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
    repo.create_and_edit("g", IN_PLACE, EDIT);
    repo.on_goal("other", "land").refused(4, "checkout_busy");
    repo.approve("g");
    repo.on_goal("other", "land").ok();
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("git diff --name-only HEAD~2; git status --porcelain"), "lib/new\nsrc/a.txt");
}

#[test]
fn a_rebase_accepts_commits_outside_the_scope_and_keeps_the_rest_under_review() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", IN_PLACE, EDIT);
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

/// The user's own edits, which are in the checkout before the goal starts. Those outside the scope become
/// the goal's baseline.
const UNCOMMITTED_EDITS: &str = "echo mine >> README.md; echo mine > notes; rm docs/guide.md; echo mine >> lib/o.txt; git add lib; git init -q other
                    echo '*.tmp' >> .gitignore; echo x > a.tmp; echo early >> src/b.txt";

#[test]
fn earlier_edits_are_baseline_outside_the_scope_and_work_inside_it() {
    let repo = TestRepo::new();
    repo.sh(UNCOMMITTED_EDITS);
    assert_eq!(
        repo.create_and_edit("g", "--in-place --path src", "echo x >> src/a.txt; echo x > b.tmp"),
        repo.main
    );
    assert_eq!(strings(&repo.wp("review").ok()["changedPaths"]), ["src/a.txt", "src/b.txt"]);
    repo.approve("g");
}

fn changing_a_path_in_the_baseline_is_a_violation(script: &str, path: &str) {
    let repo = TestRepo::new();
    repo.sh(UNCOMMITTED_EDITS);
    repo.create_and_edit("g", "--in-place --path src", script);
    assert_eq!(
        field_of_each(&repo.on_goal("g", "review").refused(3, "out_of_scope")["violations"], "path"),
        [path]
    );
}

test_cases! {
    changing_a_path_in_the_baseline_is_a_violation;
    untracked_file_edited: ("echo more >> notes", "notes"),
    edit_reverted: ("git checkout -q README.md", "README.md"),
    untracked_file_deleted: ("rm notes", "notes"),
    deletion_reverted: ("git checkout -q docs", "docs/guide.md"),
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
    assert!(as_str(&error["message"]).contains("wrong place"));
    assert!(as_str(&error["hint"]).contains("--in-place"));
}
