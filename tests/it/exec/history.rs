//! A confined worker has its own object directory and stash. Its commits are kept, and it cannot damage
//! the user's.

use crate::harness::{HANG, TestRepo, WRITABLE_HOME, fake_token, spawn_piped};

/// Starts the goal `g`, and returns the repository with its worktree.
fn with_started_goal(repo: TestRepo) -> (TestRepo, std::path::PathBuf) {
    let worktree = repo.create_and_edit("g", "--path src", "");
    (repo, worktree)
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_worker_that_deletes_the_home_directory_destroys_no_history() {
    let (repo, _) = with_started_goal(TestRepo::new());
    repo.sh("git gc -q; echo x >> README.md; git commit -qam unpushed; echo y >> README.md; git stash -q");
    repo.exec("", &format!("rm -rf '{}'/", repo.home.display()));
    assert_eq!(
        repo.sh("git fsck --no-dangling; git log -1 --format=%s; git stash list | wc -l"),
        "unpushed\n1"
    );
    assert!(repo.home.join("brief.md").exists());
    repo.wp("log --run r --check").ok();
}

#[test]
#[ignore = "needs bubblewrap"]
fn packed_and_staged_objects_are_imported_with_the_branch() {
    let (repo, worktree) = with_started_goal(TestRepo::new());
    let script = "seq 9000 > src/big; git -c core.bigFileThreshold=1k add src/big; git commit -qm big
        ls $(git rev-parse --git-common-dir)/objects/pack/*.pack; echo staged > src/new; git add src/new";
    repo.exec_ok("", script);
    let script = "git fsck --no-dangling; git show wp/r/g:src/big | wc -l; git show :src/new";
    assert_eq!(repo.sh_in(worktree, script), "9000\nstaged");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_branch_does_not_move_to_a_commit_whose_objects_are_gone() {
    let (repo, _) = with_started_goal(TestRepo::new());
    let script = r#"tree=$(printf '100644 blob %040d\tx\n' 1 | git mktree --missing)
        git update-ref HEAD $(git commit-tree -p HEAD -m broken $tree)"#;
    assert!(repo.exec_ok("", script).stderr.contains("stays where it is"));
    assert_eq!(repo.sh("git rev-list --count main..wp/r/g"), "0");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_next_command_imports_the_commit_of_a_killed_exec() {
    let (repo, _) = with_started_goal(TestRepo::new());
    let mut child = spawn_piped(
        repo.exec_command(WRITABLE_HOME, &format!("echo x >> src/a.txt; git commit -qam one; {HANG}")),
    );
    repo.wait_for_hang();
    child.kill().unwrap();
    child.wait().unwrap();
    repo.assert_hung_script_ends();
    repo.on_goal("g", "review").ok();
    assert_eq!(repo.sh("git fsck --no-dangling; git log -1 --format=%s wp/r/g"), "one");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_worker_has_its_own_stash_from_one_turn_to_the_next() {
    let (repo, _) = with_started_goal(TestRepo::new());
    repo.sh("echo mine >> README.md; git stash -q; git pack-refs --all");
    let script = "git stash list; git stash clear; echo first > src/b.txt; git stash -q; echo second > src/b.txt; git stash -q";
    assert_eq!(repo.exec_ok("", script).stdout_text(), "");
    let saved = "git gc -q --prune=now; for ref in $(git for-each-ref --format='%(refname)' refs/work-package-saved); do git show $ref:src/b.txt; done | sort";
    assert_eq!(repo.sh(saved), "first\nsecond");
    let script = "git stash drop -q; git stash pop -q; cat src/b.txt; git stash list";
    assert_eq!(repo.exec_ok("", script).stdout_text(), "first\n");
    assert_eq!(repo.sh("git stash pop -q; tail -1 README.md; git stash list"), "mine");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_branch_that_the_worker_makes_beside_its_own_is_saved() {
    let (repo, worktree) = with_started_goal(TestRepo::new());
    repo.create("other", "--path lib").ok();
    let script = "git commit -q --allow-empty -m first; git branch wp/r/g-backup; git reset -q --hard main
        git switch -qc wp/r/g-again; echo x >> src/a.txt; git commit -qam second";
    repo.exec_ok("", script);
    let saved = repo.sh("git for-each-ref --format='%(subject)' refs/work-package-saved | sort");
    assert_eq!(saved, "first\nsecond");
    assert_eq!(repo.sh_in(worktree, "git log -1 --format=%s; git status --short"), "second");
    repo.on_goal("g", "review").ok();
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_workers_stash_outlives_its_worktree_and_keeps_its_run_from_being_removed() {
    let (repo, _) = with_started_goal(TestRepo::new());
    let stash = |content: &str| format!("echo {content} > src/new; git stash -uq");
    let script = format!("{}; {}; echo x >> src/a.txt", stash("kept"), stash(&fake_token()));
    repo.exec_ok("", &script);
    repo.approve("g");
    repo.on_goal("g", "land").ok();
    let printed = repo.on_goal("g", "clean").stderr;
    assert!(printed.contains("set aside stays in"), "{printed}");
    assert!(printed.contains("held a secret"), "{printed}");
    assert_eq!(
        repo.sh("git show $(git for-each-ref --format='%(refname)' refs/work-package-saved)^3:src/new"),
        "kept"
    );
    repo.wp("doctor --remove-run r").refused(4, "unlanded_work");
}

#[test]
#[ignore = "needs bubblewrap and git-lfs"]
fn a_worker_reads_the_lfs_files_and_adds_to_them_but_cannot_delete_them() {
    let (repo, _) = with_started_goal(TestRepo::with_files(
        "git lfs install --local; git lfs track '*.bin'; echo old > src/a.bin",
    ));
    let script =
        "rm -rf $(git rev-parse --git-common-dir)/lfs/* src/a.bin; git checkout -q src; cat src/a.bin
        echo new > src/b.bin; git add src; git -c core.hooksPath=/dev/null commit -qm new";
    assert_eq!(repo.exec_ok("", script).stdout_text(), "old\n");
    assert_eq!(repo.sh("cat .git/lfs/objects/*/*/* | sort"), "new\nold");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_worker_can_commit_in_a_repository_with_a_relative_alternate() {
    let repo = TestRepo::new();
    repo.sh("mv .git/objects ~/lent; mkdir -p .git/objects/info; echo ../../../lent > .git/objects/info/alternates");
    let (repo, _) = with_started_goal(repo);
    assert_eq!(repo.exec_ok("", "echo x >> src/a.txt; git commit -qam one").stderr, "");
    assert_eq!(repo.sh("git rev-list --count wp/r/g"), "2");
}
