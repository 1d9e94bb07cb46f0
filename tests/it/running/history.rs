//! A confined worker's own objects and stash.

use super::*;

fn started(sandbox: Sandbox) -> (Sandbox, std::path::PathBuf) {
    let worktree = sandbox.work("g", "--path src", "");
    (sandbox, worktree)
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_worker_that_deletes_the_home_directory_destroys_no_history() {
    let (sandbox, _) = started(Sandbox::new());
    sandbox.sh("git gc -q; echo x >> README.md; git commit -qam unpushed; echo y >> README.md; git stash -q");
    exec(&sandbox, "", &format!("rm -rf '{}'/", sandbox.home.display()));
    assert_eq!(
        sandbox.sh("git fsck --no-dangling; git log -1 --format=%s; git stash list | wc -l"),
        "unpushed\n1"
    );
    assert!(sandbox.home.join("brief.md").exists());
    sandbox.wp("log --run r --check").ok();
}

#[test]
#[ignore = "needs bubblewrap"]
fn packed_and_staged_objects_come_over_with_the_branch() {
    let (sandbox, worktree) = started(Sandbox::new());
    let script = "seq 9000 > src/big; git -c core.bigFileThreshold=1k add src/big; git commit -qm big
        ls $(git rev-parse --git-common-dir)/objects/pack/*.pack; echo staged > src/new; git add src/new";
    exec_ok(&sandbox, "", script);
    let script = "git fsck --no-dangling; git show wp/r/g:src/big | wc -l; git show :src/new";
    assert_eq!(sandbox.sh_in(worktree, script), "9000\nstaged");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_branch_does_not_move_to_a_commit_whose_objects_are_gone() {
    let (sandbox, _) = started(Sandbox::new());
    let script = r#"tree=$(printf '100644 blob %040d\tx\n' 1 | git mktree --missing)
        git update-ref HEAD $(git commit-tree -p HEAD -m broken $tree)"#;
    assert!(exec_ok(&sandbox, "", script).stderr.contains("stays where it is"));
    assert_eq!(sandbox.sh("git rev-list --count main..wp/r/g"), "0");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_next_command_brings_over_the_commit_of_a_killed_exec() {
    let (sandbox, _) = started(Sandbox::new());
    let mut child = spawn(exec_command(
        &sandbox,
        OPEN_HOME,
        &format!("echo x >> src/a.txt; git commit -qam one; {HANG}"),
    ));
    wait_for_hang(&sandbox);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_hung_script_ends(&sandbox);
    sandbox.on("g", "review").ok();
    assert_eq!(sandbox.sh("git fsck --no-dangling; git log -1 --format=%s wp/r/g"), "one");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_worker_has_its_own_stash_from_one_turn_to_the_next() {
    let (sandbox, _) = started(Sandbox::new());
    sandbox.sh("echo mine >> README.md; git stash -q; git pack-refs --all");
    let script = "git stash list; git stash clear; echo first > src/b.txt; git stash -q; echo second > src/b.txt; git stash -q";
    assert_eq!(exec_ok(&sandbox, "", script).text(), "");
    let saved = "git gc -q --prune=now; for ref in $(git for-each-ref --format='%(refname)' refs/work-package-saved); do git show $ref:src/b.txt; done | sort";
    assert_eq!(sandbox.sh(saved), "first\nsecond");
    let script = "git stash drop -q; git stash pop -q; cat src/b.txt; git stash list";
    assert_eq!(exec_ok(&sandbox, "", script).text(), "first\n");
    assert_eq!(sandbox.sh("git stash pop -q; tail -1 README.md; git stash list"), "mine");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_branch_that_the_worker_makes_beside_its_own_is_saved() {
    let (sandbox, worktree) = started(Sandbox::new());
    sandbox.create("other", "--path lib").ok();
    let script = "git commit -q --allow-empty -m first; git branch wp/r/g-backup; git reset -q --hard main
        git switch -qc wp/r/g-again; echo x >> src/a.txt; git commit -qam second";
    exec_ok(&sandbox, "", script);
    let saved = sandbox.sh("git for-each-ref --format='%(subject)' refs/work-package-saved | sort");
    assert_eq!(saved, "first\nsecond");
    assert_eq!(sandbox.sh_in(worktree, "git log -1 --format=%s; git status --short"), "second");
    sandbox.on("g", "review").ok();
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_workers_stash_outlives_its_worktree_and_keeps_its_run_from_being_removed() {
    let (sandbox, _) = started(Sandbox::new());
    let stash = |content: &str| format!("echo {content} > src/new; git stash -uq");
    let script = format!("{}; {}; echo x >> src/a.txt", stash("kept"), stash(&crate::harness::token()));
    exec_ok(&sandbox, "", &script);
    sandbox.approve("g");
    sandbox.on("g", "land").ok();
    let said = sandbox.on("g", "clean").stderr;
    assert!(said.contains("set aside stays in") && said.contains("held a secret"), "{said}");
    assert_eq!(
        sandbox.sh("git show $(git for-each-ref --format='%(refname)' refs/work-package-saved)^3:src/new"),
        "kept"
    );
    sandbox.wp("doctor --remove-run r").refused(4, "unlanded_work");
}

#[test]
#[ignore = "needs bubblewrap and git-lfs"]
fn a_worker_reads_the_lfs_files_and_adds_to_them_but_cannot_delete_them() {
    let (sandbox, _) =
        started(Sandbox::with("git lfs install --local; git lfs track '*.bin'; echo old > src/a.bin"));
    let script =
        "rm -rf $(git rev-parse --git-common-dir)/lfs/* src/a.bin; git checkout -q src; cat src/a.bin
        echo new > src/b.bin; git add src; git -c core.hooksPath=/dev/null commit -qm new";
    assert_eq!(exec_ok(&sandbox, "", script).text(), "old\n");
    assert_eq!(sandbox.sh("cat .git/lfs/objects/*/*/* | sort"), "new\nold");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_worker_can_commit_in_a_repository_with_a_relative_alternate() {
    let sandbox = Sandbox::new();
    sandbox.sh("mv .git/objects ~/lent; mkdir -p .git/objects/info; echo ../../../lent > .git/objects/info/alternates");
    let (sandbox, _) = started(sandbox);
    assert_eq!(exec_ok(&sandbox, "", "echo x >> src/a.txt; git commit -qam one").stderr, "");
    assert_eq!(sandbox.sh("git rev-list --count wp/r/g"), "2");
}
