//! What `land` does to a checkout that has the target.

use super::{EDIT, FAR_EDIT, commit, state, verified};
use crate::harness::{Sandbox, texts};

/// Edits, adds, deletes, and swaps a file and a directory each way.
const WORK: &str =
    "echo new > src/b.txt; rm src/a.txt; echo f > src/new.txt; echo l > src/new.log; git add -f src/new.log
    mkdir src/sub.log; echo d > src/sub.log/f; git add -f src/sub.log
    rm -r docs; echo now a file > docs; rm README.md; mkdir README.md; echo now a directory > README.md/f";
const SCOPE: &str = "--path src --path docs --path README.md";

#[test]
fn the_checkout_follows_and_unrelated_edits_stay() {
    let sandbox = Sandbox::new();
    let worktree = verified(&sandbox, "g", SCOPE, WORK);
    sandbox.sh("echo staged > lib/o.txt; git add lib; echo unsaved > lib/o.txt; touch src/mine src/mine.log
         touch -t 203001010000 src/b.txt; echo f > src/new.txt");
    sandbox.on("g", "land").ok();
    assert_eq!(
        sandbox.sh("git status --porcelain --ignored -- . ':!.scratch' | grep -v scratch"),
        "MM lib/o.txt\n?? src/mine\n!! src/mine.log"
    );
    assert_eq!(
        sandbox.sh("git show :lib/o.txt; cat docs README.md/f"),
        "staged\nnow a file\nnow a directory"
    );
    sandbox.on("g", "clean").ok();
    assert!(!worktree.exists());
}

#[test]
fn whatever_is_in_the_way_is_named_and_nothing_changes() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", SCOPE, WORK);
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
        sandbox.sh(script);
        let before = state(&sandbox);
        let reply = sandbox.on("g", "land");
        assert_eq!(reply.exit, Some(4), "{script}: {}", reply.stderr);
        assert_eq!(texts(&reply.refused(4, "conflict")["conflicts"], ""), [path], "{script}");
        assert_eq!(state(&sandbox), before, "{script}");
        sandbox.sh(
            "git update-index --no-assume-unchanged src/b.txt; git reset -q --hard; git clean -qfdx src docs",
        );
    }
    sandbox.on("g", "land").ok();
}

#[test]
fn an_operation_under_way_on_the_target_is_waited_for() {
    let sandbox = Sandbox::new();
    sandbox.sh("git checkout -qb side; echo side > lib/o.txt; git commit -qam side; git checkout -q main");
    commit(&sandbox, "echo main > lib/o.txt");
    verified(&sandbox, "g", "--path src", EDIT);
    for operation in ["merge", "rebase", "cherry-pick"] {
        sandbox.sh(&format!("git {operation} side || git add lib"));
        let before = state(&sandbox);
        sandbox.on("g", "land").refused(4, "conflict");
        assert_eq!(state(&sandbox), before);
        sandbox.sh(&format!("git {operation} --abort"));
    }
    sandbox.on("g", "land").ok();
}

#[test]
fn a_stale_ref_lock_changes_nothing_and_is_left_alone() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", SCOPE, WORK);
    sandbox.sh("touch .git/refs/heads/main.lock");
    let before = state(&sandbox);
    let reply = sandbox.on("g", "land");
    reply.refused(1, "git");
    assert!(reply.stderr.contains("main.lock"), "{}", reply.stderr);
    assert_eq!(state(&sandbox), before);
    sandbox.sh("rm .git/refs/heads/main.lock");
    sandbox.on("g", "land").ok();
}

#[test]
fn the_target_is_followed_in_whichever_checkout_has_it() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", EDIT);
    sandbox.sh(&format!("git checkout -qb other; {FAR_EDIT}; git worktree add -q ../second main"));
    sandbox.on("g", "land").ok();
    assert_eq!(sandbox.sh("cd ../second; grep two src/a.txt; git status --porcelain"), "two");
    sandbox.sh("grep far src/a.txt && ! grep two src/a.txt");
}

#[test]
fn sparse_checkouts_and_line_endings_are_no_obstacle() {
    for (settings, check) in [
        ("git sparse-checkout set lib", "test ! -e src"),
        ("git config core.autocrlf true; rm -r src; git checkout -q src", "grep $'two\\r' src/a.txt"),
        ("git update-index --assume-unchanged src/a.txt", "grep two src/a.txt"),
        ("git update-index --skip-worktree src/a.txt", "grep two src/a.txt"),
    ] {
        let sandbox = Sandbox::new();
        verified(&sandbox, "g", "--path src", EDIT);
        sandbox.sh(settings);
        sandbox.on("g", "land").ok();
        sandbox.sh(&format!(
            "{check}; git show main:src/a.txt | grep two; test -z \"$(git status --porcelain)\""
        ));
    }
}

#[test]
fn a_landing_that_wrote_nothing_leaves_no_licence_to_overwrite() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", "echo new >> src/a.txt");
    sandbox.sh("touch .git/index.lock");
    sandbox.on("g", "land").refused(4, "worktree_busy");
    sandbox.sh("rm .git/index.lock; sed -i '21,$d' src/a.txt");
    sandbox.on("g", "land").refused(4, "conflict");
}

#[test]
fn a_landing_whose_git_was_killed_halfway_is_finished() {
    let sandbox = Sandbox::with("echo 'b.txt filter=fatal' > .gitattributes");
    verified(
        &sandbox,
        "g",
        "--path src --path lib",
        "for f in lib/o.txt src/a.txt src/b.txt; do echo new >> $f; done",
    );
    sandbox.sh("git config filter.fatal.smudge 'kill -9 $PPID'; git config filter.fatal.required true; git config filter.fatal.clean cat");
    sandbox.on("g", "land").refused(1, "git");
    sandbox.sh("test ! -e .git/index.lock -a ! -e src/b.txt; printf othe > lib/o.txt; echo mine > src/a.txt; git config filter.fatal.smudge cat");
    assert_eq!(texts(&sandbox.on("g", "land").refused(4, "conflict")["conflicts"], ""), ["src/a.txt"]);
    sandbox.sh("rm src/a.txt");
    verified(&sandbox, "other", "--path docs", "echo other >> docs/guide.md");
    sandbox.on("other", "land").ok();
    sandbox.on("g", "land").ok();
    assert_eq!(
        sandbox.sh("git status --porcelain; tail -qn1 lib/o.txt src/a.txt src/b.txt"),
        "new\nnew\nnew"
    );
}
