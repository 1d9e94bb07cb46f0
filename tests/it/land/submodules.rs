//! Landing a change to a submodule.

use crate::harness::{TestRepo, as_str};

#[test]
fn a_submodule_commit_that_only_the_worktree_has_is_brought_along() {
    let library = "git init -q ~/library; git -C ~/library commit -q --allow-empty -m one; git submodule -q add ~/library sub";
    let repo = TestRepo::with_files(library);
    let work = "git submodule -q update --init; git -C sub commit -q --allow-empty -m two";
    let commit = repo.sh_in(repo.create_verified("g", "--path sub", work), "git -C sub rev-parse HEAD");
    repo.sh("git submodule -q deinit sub");
    assert!(as_str(&repo.on_goal("g", "land").refused(4, "unlanded_work")["message"]).contains(&commit));
    repo.sh("git submodule -q update --init");
    repo.on_goal("g", "land").ok();
    repo.on_goal("g", "clean").ok();
    repo.sh(&format!("git -C sub gc -q --prune=now; git -C sub cat-file -e {commit}"));
}

#[test]
fn commits_of_nested_submodules_are_brought_along_even_if_their_files_are_gone() {
    let libraries =
        "for name in outer inner; do git init -q ~/$name; git -C ~/$name commit -q --allow-empty -m one; done
        git -C ~/outer submodule -q add ~/inner in; git -C ~/outer commit -qm two
        git submodule -q add ~/outer sub; git submodule -q update --init --recursive";
    let work = "git submodule -q update --init --recursive; git -C sub/in commit -q --allow-empty -m new
        git -C sub commit -qam moved; git commit -qam moved";
    for afterwards in ["", "git submodule -q deinit -f sub", "rm -rf \"$PWD\""] {
        let repo = TestRepo::with_files(libraries);
        repo.sh_in(repo.create_verified("g", "--path sub", work), afterwards);
        repo.on_goal("g", "land").ok();
        let subject = repo.sh("git submodule -q update --init --recursive; git -C sub/in log -1 --format=%s");
        assert_eq!(subject, "new", "after `{afterwards}`");
    }
}

#[test]
fn a_submodule_and_a_directory_trade_places() {
    for work in [
        "git rm -q src/m; mkdir src/m; echo own > src/m/own",
        "git rm -qr lib; git submodule -q add ~/sub lib",
    ] {
        let repo = TestRepo::with_submodule();
        let worktree =
            repo.create_verified("g", "--path .", &format!("{work}; git add -A; git commit -qm trade"));
        repo.on_goal("g", "land").ok();
        assert_eq!(repo.sh("git rev-parse main:"), repo.sh_in(&worktree, "git rev-parse HEAD:"));
        repo.on_goal("g", "clean").ok();
    }
}
