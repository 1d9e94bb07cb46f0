//! Landing on a target that has moved. The merge must agree with the one that git would make.

use serde_json::json;

use crate::harness::{CONFLICTING_EDIT, EDIT, MERGEABLE_EDIT, TestRepo, read, strings};

/// `landed` is what `git diff --name-status` should show for the new commit.
fn a_moved_target_is_merged_within_the_scope(work: &str, on_target: &str, landed: &str) {
    let repo = TestRepo::new();
    let worktree = repo.create_verified("g", "--path src", work);
    repo.commit(on_target);
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("git diff --name-status HEAD~; git status --porcelain"), landed);
    repo.on_goal("g", "clean").ok();
    assert!(!worktree.exists());
}

test_cases! {
    a_moved_target_is_merged_within_the_scope;
    edits_far_apart: (EDIT, MERGEABLE_EDIT, "M\tsrc/a.txt"),
    target_renames_the_file: (EDIT, "git mv src/a.txt src/moved.txt", "M\tsrc/moved.txt"),
    goal_renames_the_file: (
        "git mv src/a.txt src/moved.txt",
        MERGEABLE_EDIT,
        "R100\tsrc/a.txt\tsrc/moved.txt",
    ),
    target_changes_the_mode: (EDIT, "chmod +x src/a.txt", "M\tsrc/a.txt"),
    both_make_the_same_edit: ("echo same > src/b.txt; touch src/new", "echo same > src/b.txt", "A\tsrc/new"),
}

fn a_conflict_or_a_rename_out_of_scope_changes_nothing(work: &str, on_target: &str) {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", work);
    repo.commit(on_target);
    let before = repo.checkout_state();
    let output = repo.on_goal("g", "land");
    assert_eq!(
        output.json()["error"]["code"],
        "conflict",
        "{work} against {on_target}: {}",
        output.stdout_text()
    );
    assert_eq!(repo.checkout_state(), before);
    repo.on_goal("g", "clean").refused(4, "unlanded_work");
}

test_cases! {
    a_conflict_or_a_rename_out_of_scope_changes_nothing;
    same_line: (EDIT, CONFLICTING_EDIT),
    edited_file_is_deleted: (EDIT, "git rm -q src/a.txt"),
    edited_file_leaves_the_scope: (EDIT, "git mv src/a.txt lib/a.txt"),
    deleted_file_leaves_the_scope: ("rm src/a.txt", "git mv src/a.txt lib/a.txt"),
    renamed_file_leaves_the_scope: ("git mv src/a.txt src/c.txt", "git mv src/a.txt lib/a.txt"),
    both_add_a_file: ("echo ours > src/new", "echo theirs > src/new"),
    file_against_a_directory: ("echo file > src/new", "mkdir src/new; echo below > src/new/f"),
    directory_against_a_file: ("mkdir src/new; echo below > src/new/f", "echo file > src/new"),
    directory_becomes_a_link: ("echo new > src/new", "git rm -qr src; ln -s lib src"),
}

#[test]
fn the_merged_tree_is_verified_before_the_branch_moves() {
    let repo = TestRepo::new();
    repo.configure_and_trust(json!({"setup": ["touch setup.log"]}));
    repo.create_verified("g", "--path src --verify 'test -e setup.log -a ! -e lib/breaks'", EDIT);
    repo.commit("touch lib/breaks");
    let before = repo.checkout_state();
    repo.on_goal("g", "land").refused(4, "verification_failed");
    assert_eq!(repo.checkout_state(), before);
    repo.commit("git mv lib/breaks lib/mended");
    repo.on_goal("g", "land").ok();
    repo.on_goal("g", "log --check").ok();
}

#[test]
fn edits_and_commits_made_while_the_merge_is_verified_are_kept() {
    let repo = TestRepo::new();
    // The script plays the user, so it has to see the real checkout.
    repo.configure(json!({"mountOverCheckout": false}));
    repo.write("check", "");
    repo.create_verified("g", "--path src --verify 'sh -e ~/check'", EDIT);
    repo.commit("touch lib/first");
    repo.write("check", "echo unsaved >> ~/repo/src/a.txt");
    repo.on_goal("g", "land").refused(4, "conflict");
    repo.sh("grep unsaved src/a.txt; git checkout -q src");
    repo.write(
        "check",
        "test -e lib/second || { cd ~/repo; touch lib/second; git add lib; git commit -qm second; }",
    );
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("git log -2 --format=%s; git status --porcelain"), "Do the thing\nsecond");
    repo.on_goal("g", "log --check").ok();
}

#[test]
fn the_merge_attribute_is_honoured() {
    let repo = TestRepo::with_files("printf 'src/a.txt -merge\\nlib/o.txt merge=union\\n' > .gitattributes");
    repo.create_verified("never", "--path src", EDIT);
    repo.create_verified("union", "--path lib", "echo goal >> lib/o.txt");
    repo.commit(&format!("{MERGEABLE_EDIT}; echo target >> lib/o.txt"));
    repo.on_goal("never", "land").refused(4, "conflict");
    assert_eq!(repo.on_goal("never", "rebase").ok()["conflicts"], json!(["src/a.txt"]));
    repo.on_goal("never", "review").refused(4, "conflict");
    repo.on_goal("union", "land").ok();
    assert_eq!(repo.sh("cat lib/o.txt"), "other\ntarget\ngoal");
}

#[test]
fn a_file_added_to_a_renamed_directory_is_a_conflict_as_in_git() {
    let repo = TestRepo::new();
    let worktree = repo.create_verified("g", "--path src --path core", "echo new > src/new");
    repo.commit("git mv src core");
    assert_eq!(strings(&repo.on_goal("g", "land").refused(4, "conflict")["conflicts"]), ["core/new"]);
    assert_eq!(strings(&repo.on_goal("g", "rebase").ok()["conflicts"]), ["core/new"]);
    repo.sh_in(&worktree, "git add core/new");
    repo.approve("g");
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("cat core/new; test ! -e src"), "new");
}

#[test]
fn a_goal_that_renames_a_directory_takes_the_targets_new_file_along_as_git_is_configured() {
    let repo = TestRepo::new();
    repo.sh("git config merge.directoryRenames true");
    repo.create_verified("g", "--path src --path core", "git mv src core");
    repo.commit("echo new > src/new");
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("cat core/new; test ! -e src"), "new");
}

#[test]
fn an_edit_follows_a_file_among_very_many_renames() {
    let repo =
        TestRepo::with_files("mkdir old; for n in $(seq 1200); do seq -f \"$n %g\" 20 > old/f$n; done");
    repo.create_verified("g", "--path old --path new", "sed -i.bak '1s/.*/edited/' old/f7; rm old/f7.bak");
    repo.commit("mkdir new; for n in $(seq 1200); do seq -f \"$n %g\" 21 > new/g$n; done; rm -r old");
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("head -n1 new/g7; tail -n1 new/g7"), "edited\n7 21");
}

#[test]
fn a_custom_merge_driver_runs_and_never_makes_work_look_landed() {
    let repo = TestRepo::with_files("echo 'guide.md merge=sorted' > .gitattributes");
    repo.sh("git config merge.sorted.driver 'sort -u -o %A %A %B'");
    repo.create_verified("g", "--path docs", "echo zebra >> docs/guide.md");
    repo.commit("echo apple >> docs/guide.md");
    repo.sh("git config merge.sorted.driver true");
    assert_eq!(repo.goal_status("g")["landedCommit"], json!(null));
    repo.sh("git config merge.sorted.driver 'sort -u -o %A %A %B'");
    repo.on_goal("g", "land").ok();
    assert_eq!(read(repo.main.join("docs/guide.md")), "apple\nguide\nzebra\n");
}
