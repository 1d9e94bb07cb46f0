//! The hook denies a write if, and only if, `check` would refuse the result.

use std::{collections::BTreeSet, path::Path};

use crate::harness::{TestRepo, ask_hook_about_write, field_of_each};

const PROJECT: &str = "
mkdir -p build src/gen 'app/[id]' lib/sub
echo kept > build/kept.txt; echo kept > lib/kept.log; git add -f build/kept.txt lib/kept.log
printf '*.tmp\\n!wanted.log\\n' > lib/.gitignore; echo x > lib/sub/x; echo '*.swp' >> .git/info/exclude
";

const SCOPE: &str =
    "--path src --path '!src/gen' --path 'app/[id]/*.tsx' --path .gitignore --path .cache/.gitignore";

const FILES: &[&str] = &[
    "src/a.txt",
    "src/new/n.txt",
    "src/gen/g.txt",
    "src/gen/g.log",
    "src2/a.txt",
    "app/[id]/p.tsx",
    "app/i/p.tsx",
    "README.md",
    "x.log",
    ".env",
    "a.swp",
    "a.tmp",
    "build/kept.txt",
    "build/new.txt",
    "build/deep/new.txt",
    "lib/kept.log",
    "lib/wanted.log",
    "lib/sub/a.tmp",
    "lib/new/a.tmp",
    "lib/later.txt",
    "docs/later/x",
    "docs/new.md",
    "later/x",
    "fresh/later.txt",
    ".cache/x",
    ".cache/deep/x",
];

/// Asks the hook about each of [`FILES`], then writes them all. Asserts that `check` refuses the same
/// files.
fn assert_agreement(repo: &TestRepo, worktree: &Path) {
    let is_denied = |file: &&str| ask_hook_about_write(repo, worktree, file).exit != Some(0);
    let denied: BTreeSet<_> = FILES.iter().copied().filter(is_denied).collect();
    for file in FILES {
        repo.write(worktree.join(file), "changed\n");
    }
    let error = repo.on_goal("g", "check").refused(3, "out_of_scope");
    assert_eq!(denied, field_of_each(&error["violations"], "path").into_iter().collect());
}

#[test]
fn under_the_rules_of_the_base() {
    let repo = TestRepo::with_files(PROJECT);
    assert_agreement(&repo, &repo.create_and_edit("g", SCOPE, "true"));
}

#[test]
fn when_the_worker_adds_rules() {
    let repo = TestRepo::with_files(PROJECT);
    let rules = "printf 'later*\\ndocs/\\n' >> .gitignore; mkdir .cache; echo '*' > .cache/.gitignore";
    assert_agreement(&repo, &repo.create_and_edit("g", SCOPE, rules));
}

#[test]
fn when_the_worker_removes_rules() {
    let repo = TestRepo::with_files(PROJECT);
    assert_agreement(&repo, &repo.create_and_edit("g", SCOPE, ": > .gitignore"));
}

#[test]
fn in_place_under_uncommitted_rules() {
    let repo = TestRepo::with_files(PROJECT);
    repo.sh("echo 'later*' >> lib/.gitignore");
    assert_agreement(&repo, &repo.create_and_edit("g", &format!("{SCOPE} --in-place"), "true"));
}
