//! Submodules that move, come and go while a goal is under way.

use super::{EDIT, verified};
use crate::harness::{Sandbox, path, texts};

/// A repository whose submodule `src/m` is at the first of two commits.
fn with_submodule() -> Sandbox {
    Sandbox::with(
        "git init -q -b main ~/sub; (cd ~/sub; for n in 1 2; do echo $n > f; git add f; git commit -qm $n; done)
         git submodule -q add ~/sub src/m; git -C src/m checkout -q HEAD~",
    )
}

#[test]
fn a_submodule_that_a_moved_base_leaves_behind_is_never_frozen_as_a_move_back() {
    let forward = "git -C src/m checkout -q main";
    for (theirs, merges, mend) in [
        (forward, false, "git submodule -q update"),
        (forward, true, "rm -r src/m/{f,.git}"),
        ("git rm -q src/m", false, "rm -r src/m"),
    ] {
        let sandbox = with_submodule();
        let worktree = sandbox.work("g", "--path src", &format!("git submodule -q update --init; {EDIT}"));
        sandbox.sh(&format!("{theirs}; git commit -qam theirs"));
        match merges {
            true => drop(sandbox.sh_in(&worktree, "git merge -q main")),
            false => assert!(sandbox.on("g", "rebase").stderr.contains("src/m has stayed behind")),
        }
        sandbox.on("g", "review").refused(4, "conflict");
        sandbox.sh_in(&worktree, mend);
        assert_eq!(texts(&sandbox.approve("g")["changedPaths"], ""), ["src/a.txt"]);
    }
}

#[test]
fn a_submodules_commit_is_unpushed_though_it_is_tagged_or_left() {
    for end in ["git -C src/m tag v2; git submodule -q update", "git submodule -q update"] {
        let sandbox = with_submodule();
        let script =
            format!("git submodule -q update --init; git -C src/m commit -q --allow-empty -m own; {end}");
        sandbox.work("g", "--path src", &script);
        sandbox.on("g", "clean").refused(4, "unlanded_work");
    }
}

#[test]
fn a_loose_file_in_a_submodules_submodule_is_kept() {
    let sandbox = Sandbox::with(
        "for name in inner outer; do git init -q ~/$name; echo .env > ~/$name/.gitignore; done
         (cd ~/inner; git add .; git commit -qm one; cd ~/outer; git submodule -q add ~/inner t; git add .; git commit -qm one)
         git submodule -q add ~/outer m",
    );
    sandbox.work("g", "--path src", "git submodule -q update --init --recursive; echo mine > m/t/.env");
    assert_eq!(texts(&sandbox.on("g", "clean").ok()["goals"][0]["rescued"], ""), ["m/t/.env"]);
}

#[test]
fn a_submodule_and_a_directory_trade_places() {
    for work in [
        "git rm -q src/m; mkdir src/m; echo own > src/m/own",
        "git rm -qr lib; git submodule -q add ~/sub lib",
    ] {
        let sandbox = with_submodule();
        let worktree =
            verified(&sandbox, "g", "--path .", &format!("{work}; git add -A; git commit -qm trade"));
        sandbox.on("g", "land").ok();
        assert_eq!(sandbox.sh("git rev-parse main:"), sandbox.sh_in(&worktree, "git rev-parse HEAD:"));
        sandbox.on("g", "clean").ok();
    }
}

#[test]
fn the_commits_of_a_submodule_that_is_no_longer_checked_out_are_kept() {
    for end in ["git submodule -q deinit src/m", "rm -rf $PWD"] {
        let sandbox = with_submodule();
        let script = "git submodule -q update --init; git -C src/m switch -qc side
            git -C src/m commit -q --allow-empty -m precious; git submodule -q update";
        sandbox.work("g", "--path src", &format!("{script}; {end}"));
        sandbox.on("g", "clean").refused(4, "unlanded_work");
        let cleaned = sandbox.on("g", "clean --force").ok();
        let log = "git --git-dir src/m.git --work-tree . log -1 --format=%s side";
        assert_eq!(sandbox.sh_in(path(&cleaned["rescuedPath"]), log), "precious");
    }
}
