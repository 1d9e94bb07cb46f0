//! The branch that `create --onto` names.

use crate::harness::TestRepo;

#[test]
fn a_target_that_only_the_remote_has_gets_a_warning() {
    let repo = TestRepo::new();
    repo.sh("git update-ref refs/remotes/origin/next HEAD; git commit -q --allow-empty -m later");
    assert!(repo.create("a", "--path src --onto next").stderr.contains("git branch next origin/next"));
    assert_eq!(repo.create("b", "--path lib --onto other").stderr, "");
}

#[test]
fn a_target_that_git_cannot_make_is_refused_at_the_start() {
    let repo = TestRepo::new();
    repo.sh("git branch feature/x");
    for onto in ["main/x", "feature"] {
        repo.create("g", &format!("--path src --onto {onto}")).refused(2, "usage");
    }
}
