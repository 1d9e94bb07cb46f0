//! How `land` updates a checkout that has the target branch checked out.

use crate::harness::{EDIT, MERGEABLE_EDIT, TestRepo, strings};

/// Edits, adds and deletes files, turns a file into a directory, and turns a directory into a file.
const WORK: &str =
    "echo new > src/b.txt; rm src/a.txt; echo f > src/new.txt; echo l > src/new.log; git add -f src/new.log
    mkdir src/sub.log; echo d > src/sub.log/f; git add -f src/sub.log
    rm -r docs; echo now a file > docs; rm README.md; mkdir README.md; echo now a directory > README.md/f";
const SCOPE: &str = "--path src --path docs --path README.md";

#[test]
fn the_checkout_follows_and_unrelated_edits_stay() {
    let repo = TestRepo::new();
    let worktree = repo.create_verified("g", SCOPE, WORK);
    repo.sh("echo staged > lib/o.txt; git add lib; echo unsaved > lib/o.txt; touch src/mine src/mine.log
         touch -t 203001010000 src/b.txt; echo f > src/new.txt");
    repo.on_goal("g", "land").ok();
    assert_eq!(
        repo.sh("git status --porcelain --ignored -- . ':!.scratch' | grep -v scratch"),
        "MM lib/o.txt\n?? src/mine\n!! src/mine.log"
    );
    assert_eq!(repo.sh("git show :lib/o.txt; cat docs README.md/f"), "staged\nnow a file\nnow a directory");
    repo.on_goal("g", "clean").ok();
    assert!(!worktree.exists());
}

#[test]
fn whatever_is_in_the_way_is_named_and_nothing_changes() {
    let repo = TestRepo::new();
    repo.create_verified("g", SCOPE, WORK);
    let obstacles = [
        ("echo mine > src/b.txt", "src/b.txt"),
        ("echo mine > src/a.txt", "src/a.txt"),
        ("rm src/b.txt", "src/b.txt"),
        ("chmod +x src/b.txt", "src/b.txt"),
        ("echo mine > src/b.txt; git add src; echo bee > src/b.txt", "src/b.txt"),
        ("echo mine > src/b.txt; git add src; echo new > src/b.txt", "src/b.txt"),
        ("echo mine > src/a.txt; git add src; rm src/a.txt", "src/a.txt"),
        ("git update-index --assume-unchanged src/b.txt; echo mine > src/b.txt", "src/b.txt"),
        ("echo mine > src/new.txt", "src/new.txt"),
        ("echo mine > src/new.log", "src/new.log"),
        ("ln -s nowhere src/new.log", "src/new.log"),
        ("mkdir src/new.log; touch src/new.log/mine", "src/new.log/mine"),
        ("echo mine > src/sub.log", "src/sub.log"),
        ("ln -s ../lib src/sub.log", "src/sub.log"),
        ("echo mine > docs/notes.log", "docs/notes.log"),
        ("echo mine > README.md", "README.md"),
        ("echo mine > src/sub.log; git add -f src/sub.log; rm src/sub.log", "src/sub.log"),
        ("mkdir src/new.txt; echo mine > src/new.txt/f; git add src; rm -r src/new.txt", "src/new.txt/f"),
    ];
    for (script, path) in obstacles {
        repo.sh(script);
        let before = repo.checkout_state();
        let output = repo.on_goal("g", "land");
        assert_eq!(output.exit, Some(4), "{script}: {}", output.stderr);
        assert_eq!(strings(&output.refused(4, "conflict")["conflicts"]), [path], "{script}");
        assert_eq!(repo.checkout_state(), before, "{script}");
        repo.sh(
            "git update-index --no-assume-unchanged src/b.txt; git reset -q --hard; git clean -qfdx src docs",
        );
    }
    repo.on_goal("g", "land").ok();
}

#[test]
fn an_unfinished_merge_rebase_or_cherry_pick_stops_a_landing() {
    let repo = TestRepo::new();
    repo.sh("git checkout -qb side; echo side > lib/o.txt; git commit -qam side; git checkout -q main");
    repo.commit("echo main > lib/o.txt");
    repo.create_verified("g", "--path src", EDIT);
    for operation in ["merge", "rebase", "cherry-pick"] {
        repo.sh(&format!("git {operation} side || git add lib"));
        let before = repo.checkout_state();
        repo.on_goal("g", "land").refused(4, "conflict");
        assert_eq!(repo.checkout_state(), before);
        repo.sh(&format!("git {operation} --abort"));
    }
    repo.on_goal("g", "land").ok();
}

#[test]
fn a_stale_ref_lock_changes_nothing_and_is_left_alone() {
    let repo = TestRepo::new();
    repo.create_verified("g", SCOPE, WORK);
    repo.sh("touch .git/refs/heads/main.lock");
    let before = repo.checkout_state();
    let output = repo.on_goal("g", "land");
    output.refused(1, "git");
    assert!(output.stderr.contains("main.lock"), "{}", output.stderr);
    assert_eq!(repo.checkout_state(), before);
    repo.sh("rm .git/refs/heads/main.lock");
    repo.on_goal("g", "land").ok();
}

#[test]
fn the_target_is_followed_in_whichever_checkout_has_it() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    repo.sh(&format!("git checkout -qb other; {MERGEABLE_EDIT}; git worktree add -q ../second main"));
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("cd ../second; grep two src/a.txt; git status --porcelain"), "two");
    repo.sh("grep far src/a.txt && ! grep two src/a.txt");
}

fn sparse_checkouts_and_line_endings_are_no_obstacle(settings: &str, check: &str) {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    repo.sh(settings);
    repo.on_goal("g", "land").ok();
    repo.sh(&format!("{check}; git show main:src/a.txt | grep two; test -z \"$(git status --porcelain)\""));
}

test_cases! {
    sparse_checkouts_and_line_endings_are_no_obstacle;
    sparse_checkout: ("git sparse-checkout set lib", "test ! -e src"),
    autocrlf: ("git config core.autocrlf true; rm -r src; git checkout -q src", "grep $'two\\r' src/a.txt"),
    assume_unchanged: ("git update-index --assume-unchanged src/a.txt", "grep two src/a.txt"),
    skip_worktree: ("git update-index --skip-worktree src/a.txt", "grep two src/a.txt"),
}

#[test]
fn a_retry_after_a_landing_that_wrote_nothing_overwrites_no_edit() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", "echo new >> src/a.txt");
    repo.sh("touch .git/index.lock");
    repo.on_goal("g", "land").refused(4, "worktree_busy");
    repo.sh("rm .git/index.lock; sed -i '21,$d' src/a.txt");
    repo.on_goal("g", "land").refused(4, "conflict");
}

#[test]
fn a_landing_whose_git_was_killed_halfway_is_finished() {
    let repo = TestRepo::with_files("echo 'b.txt filter=fatal' > .gitattributes");
    repo.create_verified(
        "g",
        "--path src --path lib",
        "for f in lib/o.txt src/a.txt src/b.txt; do echo new >> $f; done",
    );
    repo.sh("git config filter.fatal.smudge 'kill -9 $PPID'; git config filter.fatal.required true; git config filter.fatal.clean cat");
    repo.on_goal("g", "land").refused(1, "git");
    repo.sh("test ! -e .git/index.lock -a ! -e src/b.txt; printf othe > lib/o.txt; echo mine > src/a.txt; git config filter.fatal.smudge cat");
    assert_eq!(strings(&repo.on_goal("g", "land").refused(4, "conflict")["conflicts"]), ["src/a.txt"]);
    repo.sh("rm src/a.txt");
    repo.create_verified("other", "--path docs", "echo other >> docs/guide.md");
    repo.on_goal("other", "land").ok();
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("git status --porcelain; tail -qn1 lib/o.txt src/a.txt src/b.txt"), "new\nnew\nnew");
}
