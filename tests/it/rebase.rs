//! `rebase`, and a worker that merges the target itself.

use serde_json::json;

use crate::harness::{CONFLICTING_EDIT, EDIT, MERGEABLE_EDIT, TestRepo, as_path, as_str, read, strings};

/// How a goal's base comes to move.
enum Update {
    /// The worker merges the target with git.
    GitMerge,
    /// The scheduler runs `work-package rebase`.
    Rebase,
}

#[test]
fn committed_staged_and_unstaged_work_moves_and_needs_a_new_round() {
    let repo = TestRepo::new();
    let work = format!(
        "{EDIT}; git commit -qam own; echo staged > src/b.txt; git add src; echo last > src/b.txt; touch src/new a.log"
    );
    let worktree = repo.create_verified("g", "--path src", &work);
    assert_eq!(repo.on_goal("g", "rebase").ok()["status"], "verified");
    repo.commit(MERGEABLE_EDIT);
    repo.commit("git mv lib/o.txt lib/p.txt");
    assert_eq!(repo.goal_status("g")["behind"], 2);

    repo.sh_in(&worktree, "echo stray > README.md");
    let rebased = repo.on_goal("g", "rebase").ok();
    assert_eq!(rebased["conflicts"], json!([]));
    assert_eq!(rebased["status"], "in-progress");
    assert_eq!(rebased["baseCommit"], repo.sh("git rev-parse main"));
    assert_eq!(repo.goal_status("g")["behind"], 0);
    let files = "grep -E 'two|far' src/a.txt; cat src/b.txt README.md lib/p.txt a.log; git checkout -q HEAD README.md";
    assert_eq!(repo.sh_in(&worktree, files), "two\nfar\nlast\nstray\nother");
    repo.sh(&format!(
        "git log -p {0} | grep -x +staged; git log --format=%s {0} | grep own",
        as_str(&rebased["savedRef"])
    ));

    repo.on_goal("g", "land").refused(4, "not_verified");
    repo.record_verified("g").refused(4, "stale_review");
    let frozen = repo.approve("g");
    repo.assert_round_matches_worktree(&worktree, &frozen);
    assert!(!read(as_path(&frozen["interdiffPath"])).contains("p.txt"));
    repo.on_goal("g", "land").ok();
    repo.on_goal("g", "clean").ok();
}

/// `resolution` checks what the rebase left in the worktree, and resolves the conflict as a worker would.
fn conflicts_are_left_for_the_worker_and_cannot_be_frozen(work: &str, on_target: &str, resolution: &str) {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", work);
    repo.commit(on_target);
    let conflicts = repo.on_goal("g", "rebase").ok()["conflicts"].take();
    assert_ne!(conflicts, json!([]), "{work}");
    assert_eq!(repo.goal_status("g")["conflicts"], conflicts);
    repo.on_goal("g", "review").refused(4, "conflict");
    repo.sh_in(&worktree, resolution);
    repo.assert_round_matches_worktree(&worktree, &repo.approve("g"));
    repo.on_goal("g", "land").ok();
    repo.on_goal("g", "clean").ok();
}

test_cases! {
    conflicts_are_left_for_the_worker_and_cannot_be_frozen;
    same_line: (
        EDIT,
        CONFLICTING_EDIT,
        "grep -x rival src/a.txt; grep -x two src/a.txt; echo both > src/a.txt",
    ),
    same_line_and_a_new_mode: (
        EDIT,
        &format!("{CONFLICTING_EDIT}; chmod +x src/a.txt"),
        "test -x src/a.txt; echo both > src/a.txt",
    ),
    both_add_a_file: (
        "echo ours > src/new",
        "echo theirs > src/new",
        "grep '<<<<<<<' src/new; echo both > src/new",
    ),
    target_deletes_an_edited_file: (EDIT, "git rm -q src/a.txt", "grep two src/a.txt; git add src"),
    goal_deletes_an_edited_file: ("rm src/a.txt", MERGEABLE_EDIT, "grep far src/a.txt; git rm -q src/a.txt"),
    binary_file: (
        r"printf 'a\0' > src/b.txt",
        r"printf 'b\0' > src/b.txt",
        "git checkout -q --theirs src/b.txt; git add src",
    ),
    file_against_a_directory: (
        "echo mine > src/new",
        "mkdir src/new; touch src/new/f",
        "grep mine src/new~*; git add -A",
    ),
    directory_against_a_file: (
        "mkdir src/new; echo mine > src/new/f",
        "echo x > src/new",
        "grep mine src/new/f; git add -A",
    ),
    two_renames: (
        "git mv src/a.txt src/x.txt",
        "git mv src/a.txt src/y.txt",
        "test -e src/x.txt; git add -A",
    ),
    rename_and_same_line: (
        &format!("{EDIT}; git mv src/a.txt src/x.txt"),
        CONFLICTING_EDIT,
        "grep -r two src; grep -r rival src; rm -f src/a.txt; echo both > src/x.txt; git add -A",
    ),
}

#[test]
fn markers_are_refused_even_when_committed_or_in_a_worktree_made_again() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", EDIT);
    repo.commit(CONFLICTING_EDIT);
    repo.on_goal("g", "rebase").ok();
    repo.sh_in(&worktree, "git commit -qam unresolved");
    repo.on_goal("g", "review").refused(4, "conflict");
    repo.commit("touch lib/new");
    repo.on_goal("g", "rebase").refused(4, "conflict");
    std::fs::remove_dir_all(&worktree).unwrap();
    repo.on_goal("g", "start").ok();
    repo.on_goal("g", "review").refused(4, "conflict");
}

#[test]
fn an_ignored_file_is_in_the_way_and_what_setup_made_is_not() {
    let repo = TestRepo::new();
    repo.configure_and_trust(json!({"setup": ["echo lock >> lib/o.txt; echo lock >> README.md; echo made > made"], "setupInputs": [".gitignore"]}),
    );
    let worktree = repo.create_and_edit("g", "--path src", &format!("{EDIT}; echo mine > notes.log"));
    repo.commit("echo theirs | tee notes.log made lib/o.txt; git add -f notes.log");
    assert_eq!(strings(&repo.on_goal("g", "rebase").refused(4, "conflict")["conflicts"]), ["notes.log"]);
    repo.sh_in(&worktree, "grep mine notes.log; grep lock lib/o.txt; rm notes.log");
    repo.on_goal("g", "rebase").ok();
    assert_eq!(repo.sh_in(&worktree, "cat made lib/o.txt README.md"), "theirs\ntheirs\nreadme\nlock");
    assert_eq!(strings(&repo.on_goal("g", "review").ok()["changedPaths"]), ["src/a.txt"]);
}

fn a_worker_may_update_from_the_target_itself(update: &str) {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", &format!("{EDIT}; git commit -qam own"));
    repo.commit("touch lib/first");
    repo.sh_in(&worktree, update);
    let frozen = repo.approve("g");
    assert_eq!(strings(&frozen["changedPaths"]), ["src/a.txt"]);
    assert_eq!(frozen["baseCommit"], repo.sh("git rev-parse main"));
    repo.commit("git rm -q lib/first");
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("git diff --name-only HEAD~3"), "src/a.txt");
    repo.sh_in(&worktree, update);
    repo.on_goal("g", "clean").ok();
}

test_cases! {
    a_worker_may_update_from_the_target_itself;
    by_merging: ("git merge -q --no-edit main"),
    by_rebasing: ("git rebase -q main"),
}

#[test]
fn a_goal_built_on_reworked_work_is_stale_until_rebased() {
    let repo = TestRepo::new();
    let below = repo.create_verified("a", "--path src", EDIT);
    repo.create_verified("b", "--path lib --after a", "touch lib/new");
    repo.sh_in(below, "seq 1 40 > src/a.txt; touch src/instead");
    repo.approve("a");
    repo.wp("land --run r").refused(4, "stale_dependency");
    repo.on_goal("b", "rebase").ok();
    repo.approve("b");
    repo.on_goal("b", "land").ok();
    assert_eq!(repo.sh("git diff --name-only HEAD~2"), "lib/new\nsrc/instead");
}

fn a_worker_that_resets_to_its_old_base_reverts_no_commit_on_the_target(update: Update) {
    let repo = TestRepo::new();
    let worktree =
        repo.create_and_edit("g", "--path src", &format!("{EDIT}; git commit -qam own; git tag own"));
    repo.commit("echo theirs >> src/b.txt; echo theirs >> README.md");
    match update {
        Update::GitMerge => {
            repo.sh_in(&worktree, "git merge -q main");
        }
        Update::Rebase => {
            repo.on_goal("g", "rebase").ok();
        }
    }
    repo.on_goal("g", "review").ok();
    repo.sh_in(&worktree, "git reset -q --hard own");
    assert_eq!(strings(&repo.approve("g")["changedPaths"]), ["src/a.txt"]);
    assert_eq!(repo.on_goal("g", "rebase").ok()["baseCommit"], repo.sh("git rev-parse main"));
}

test_cases! {
    a_worker_that_resets_to_its_old_base_reverts_no_commit_on_the_target;
    after_git_merge: (Update::GitMerge),
    after_rebase: (Update::Rebase),
}

#[test]
fn work_that_a_sparse_checkout_leaves_out_is_carried_and_lands() {
    let repo = TestRepo::new();
    repo.sh("git sparse-checkout set src");
    let work = "mkdir docs; git mv --sparse src/b.txt docs/b.txt; git rm -q --sparse docs/guide.md; git commit -qm move";
    let worktree = repo.create_and_edit("g", "--path src --path docs", work);
    let expected = ["docs/b.txt", "docs/guide.md", "src/b.txt"];
    assert_eq!(strings(&repo.on_goal("g", "review").ok()["changedPaths"]), expected);
    repo.commit(MERGEABLE_EDIT);
    repo.on_goal("g", "rebase").ok();
    assert_eq!(strings(&repo.approve("g")["changedPaths"]), expected);
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("git ls-tree --name-only main:docs; git status --porcelain"), "b.txt");
    repo.on_goal("g", "clean").ok();
    assert!(!worktree.exists());
}

#[test]
fn a_conflict_that_a_sparse_checkout_leaves_out_is_shown() {
    let repo = TestRepo::new();
    let work = "echo mine >> docs/guide.md; git commit -qam own; git sparse-checkout set src";
    let worktree = repo.create_and_edit("g", "--path docs", work);
    repo.commit("echo theirs >> docs/guide.md");
    assert_eq!(repo.on_goal("g", "rebase").ok()["conflicts"], json!(["docs/guide.md"]));
    repo.on_goal("g", "review").refused(4, "conflict");
    repo.sh_in(&worktree, "sed -i '/^[<=>|]/d' docs/guide.md");
    assert!(read(as_path(&repo.approve("g")["patchPath"])).contains("+mine"));
}

#[test]
fn a_dependent_that_undoes_its_rebase_is_stale_again() {
    let repo = TestRepo::new();
    let below = repo.create_verified("a", "--path src", EDIT);
    let above = repo.create_and_edit(
        "b",
        "--path src --after a",
        "echo own >> src/b.txt; git commit -qam own; git tag own",
    );
    repo.sh_in(&below, MERGEABLE_EDIT);
    repo.approve("a");
    repo.on_goal("b", "rebase").ok();
    repo.sh_in(&above, "git reset -q --hard own");
    assert_eq!(strings(&repo.approve("b")["changedPaths"]), ["src/b.txt"]);
    repo.on_goal("a", "land").ok();
    repo.on_goal("b", "land").refused(4, "stale_dependency");
}

const ADVANCE_SUBMODULE: &str = "git -C src/m checkout -q main";

fn an_outdated_submodule_is_not_frozen_as_a_revert(on_target: &str, update: Update, repair: &str) {
    let repo = TestRepo::with_submodule();
    let worktree =
        repo.create_and_edit("g", "--path src", &format!("git submodule -q update --init; {EDIT}"));
    repo.sh(&format!("{on_target}; git commit -qam theirs"));
    match update {
        Update::GitMerge => {
            repo.sh_in(&worktree, "git merge -q main");
        }
        Update::Rebase => assert!(repo.on_goal("g", "rebase").stderr.contains("src/m has stayed behind")),
    }
    repo.on_goal("g", "review").refused(4, "conflict");
    repo.sh_in(&worktree, repair);
    assert_eq!(strings(&repo.approve("g")["changedPaths"]), ["src/a.txt"]);
}

test_cases! {
    an_outdated_submodule_is_not_frozen_as_a_revert;
    moved_and_rebased: (ADVANCE_SUBMODULE, Update::Rebase, "git submodule -q update"),
    moved_and_merged: (ADVANCE_SUBMODULE, Update::GitMerge, "rm -r src/m/{f,.git}"),
    removed_and_rebased: ("git rm -q src/m", Update::Rebase, "rm -r src/m"),
}
