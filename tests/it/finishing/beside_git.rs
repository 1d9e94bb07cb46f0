//! Landing and freezing beside a person who is using git.

use super::{EDIT, verified};
use crate::harness::{Sandbox, read, text, texts};

/// Has the user run `script` in the checkout, once, just before a landing moves the branch.
fn before_the_branch_moves(sandbox: &mut Sandbox, script: &str) {
    let git = sandbox.sh("command -v git");
    let shim = format!(
        "#!/bin/sh\ncase \"$*\" in *'work-package: land'*) test -e ~/user.log || (
           unset GIT_DIR; cd ~/repo; {script}; echo \"exit $?\") > ~/user.log 2>&1 < /dev/null;; esac\nexec {git} \"$@\"\n"
    );
    sandbox.write("bin/git", shim);
    sandbox.sh("chmod +x ~/bin/git");
    sandbox.env[0].1.insert_str(0, &format!("{}/bin:", sandbox.home.display()));
}

#[test]
fn a_commit_stash_or_switch_during_a_landing_fails_cleanly() {
    for (start, script) in [
        ("true", "git commit -qam mine"),
        ("true", "git stash -q"),
        ("git branch other", "git switch -q other"),
        ("git switch -qc other", "git switch -q main"),
    ] {
        let mut sandbox = Sandbox::new();
        verified(&sandbox, "g", "--path src", EDIT);
        sandbox.sh(&format!("{start}; echo mine >> README.md"));
        before_the_branch_moves(&mut sandbox, script);
        sandbox.on("g", "land").ok();
        assert!(!read(sandbox.home.join("user.log")).contains("exit 0"), "{script}");
        assert_eq!(
            sandbox.sh("git status --porcelain; git log -1 --format=%s main"),
            "M README.md\nDo the thing"
        );
    }
}

#[test]
fn an_edit_made_while_the_commit_is_signed_is_a_conflict() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", EDIT);
    let signer = "#!/bin/sh\ncat > /dev/null; echo mine >> ~/repo/src/a.txt; printf '\\n[GNUPG:] SIG_CREATED D\\n' >&2; echo signature";
    sandbox.write("signer", signer);
    sandbox.sh("chmod +x ~/signer; git config gpg.program ~/signer; git config commit.gpgSign true");
    assert_eq!(texts(&sandbox.on("g", "land").refused(4, "conflict")["conflicts"], ""), ["src/a.txt"]);
    assert_eq!(sandbox.sh("git diff --cached --stat; tail -1 src/a.txt"), "mine");
}

#[test]
fn a_commit_that_is_being_tested_survives_a_gc() {
    let sandbox = Sandbox::new();
    let gc = "--verify 'test ! -e ~/landing || git -C ~/repo/.git gc -q --prune=now'";
    verified(&sandbox, "g", &format!("--path src {gc}"), EDIT);
    super::commit(&sandbox, "echo more >> README.md; touch ~/landing");
    sandbox.on("g", "land").ok();
    sandbox.sh("git fsck --no-dangling; grep two src/a.txt; test -z \"$(ls .git/objects/pack | grep keep)\"");
}

#[test]
fn a_shared_repository_stays_writable_by_its_group() {
    let sandbox = Sandbox::new();
    sandbox.sh("git gc -q; git config core.sharedRepository group; chmod -R g+rwX .git");
    verified(&sandbox, "g", "--path src", "for n in $(seq 20); do echo $n > src/$n; done");
    sandbox.on("g", "land").ok();
    assert_eq!(sandbox.sh("find .git/objects .git/refs -type d ! -perm -g+w -o -type f ! -perm -g+r"), "");
}

#[test]
fn a_submodule_commit_that_only_the_worktree_has_is_brought_along() {
    let library = "git init -q ~/library; git -C ~/library commit -q --allow-empty -m one; git submodule -q add ~/library sub";
    let sandbox = Sandbox::with(library);
    let work = "git submodule -q update --init; git -C sub commit -q --allow-empty -m two";
    let commit = sandbox.sh_in(verified(&sandbox, "g", "--path sub", work), "git -C sub rev-parse HEAD");
    sandbox.sh("git submodule -q deinit sub");
    assert!(text(&sandbox.on("g", "land").refused(4, "unlanded_work")["message"]).contains(&commit));
    sandbox.sh("git submodule -q update --init");
    sandbox.on("g", "land").ok();
    sandbox.on("g", "clean").ok();
    sandbox.sh(&format!("git -C sub gc -q --prune=now; git -C sub cat-file -e {commit}"));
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
        let sandbox = Sandbox::with(libraries);
        sandbox.sh_in(verified(&sandbox, "g", "--path sub", work), afterwards);
        sandbox.on("g", "land").ok();
        let subject =
            sandbox.sh("git submodule -q update --init --recursive; git -C sub/in log -1 --format=%s");
        assert_eq!(subject, "new", "after `{afterwards}`");
    }
}

#[test]
fn a_repack_after_a_landing_that_started_again_leaves_the_commit_graph_sound() {
    let sandbox = Sandbox::new();
    super::trust(&sandbox, serde_json::json!({"verify": ["test ! -e ~/broken"]}));
    verified(&sandbox, "g", "--path src", "echo x >> src/a.txt");
    super::commit(&sandbox, "touch ~/broken; echo one >> README.md");
    sandbox.on("g", "land").refused(4, "verification_failed");
    sandbox.sh("git repack -adq; git commit-graph write --reachable");
    super::commit(&sandbox, "rm ~/broken; echo two >> README.md");
    sandbox.on("g", "land").ok();
    sandbox.sh("git repack -adq; git fsck --no-dangling");
}

#[test]
fn a_landing_waits_for_a_worktree_that_git_is_still_making() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", "echo x >> src/a.txt");
    sandbox.sh("git worktree add -q --detach ~/other; mv .git/worktrees/other/HEAD ~/head");
    let finish = "sleep 0.5; mv ~/head .git/worktrees/other/HEAD";
    sandbox.sh(&format!("{{ {finish}; }} & work-package land --run r --goal g; wait"));
}

/// Commits, stashes, switches branch and repacks until `~/stop` is there. Each git may fail on a lock.
///
/// Each stash is kept under a ref. A newer git may list it in the commit-graph, and `git fsck` would then fail
/// once the repack had dropped it, through no fault of ours.
const BUSY_USER: &str = r#"
git branch side
while test ! -e ~/stop; do
  n=$((${n:-0} + 1))
  echo $n >> README.md; git commit -qam "mine $n" && echo "mine $n" >> ~/commits
  echo $n >> docs/guide.md; git stash -q && {
    until git update-ref refs/stashed/$n refs/stash; do :; done
    until git stash pop -q; do git checkout -q docs; done
  }
  until git checkout -q HEAD -- .; do :; done
  git switch -q side; until git switch -q main; do :; done
  git repack -adq; sleep 0.05
done 2> ~/user.log
"#;

#[test]
fn sixteen_goals_land_while_the_user_commits_stashes_switches_and_repacks() {
    let sandbox = Sandbox::new();
    let goal =
        |n| format!("- {{id: g{n}, objective: Goal {n}, paths: [g{n}], verify: [test -f g{n}/file]}}\n");
    sandbox.write("plan.yaml", format!("goals:\n{}", (1..=16).map(goal).collect::<String>()));
    sandbox.wp("plan --run r --file ~/plan.yaml").ok();
    let mut user = sandbox.command("bash", &sandbox.main).args(["-c", BUSY_USER]).spawn().unwrap();
    let worker = "mkdir $WORK_PACKAGE_GOAL; for n in $(seq 20); do echo $n$WORK_PACKAGE_GOAL > $WORK_PACKAGE_GOAL/$n; done; touch $WORK_PACKAGE_GOAL/file";
    let reviewer = r#"printf "SPEC: PASS\nQUALITY: PASS\n" > $WORK_PACKAGE_VERDICT"#;
    let drive =
        sandbox.wp(&format!("drive --run r --land --no-sandbox --worker '{worker}' --reviewer '{reviewer}'"));
    sandbox.write("stop", "");
    user.wait().unwrap();
    drive.ok();

    sandbox.sh("git fsck --no-dangling");
    assert_eq!(sandbox.sh("git status --porcelain; ls g*/file | wc -l"), "16");
    // Each goal has one commit, and no commit of the user's touches a goal's files or is lost.
    let landings = sandbox.sh("git log --format=%s main -- 'g[0-9]*'");
    assert!(landings.lines().count() == 16 && !landings.contains("mine"), "{landings}");
    assert_eq!(
        sandbox.sh("git log --reverse --format=%s main | grep mine"),
        read(sandbox.home.join("commits")).trim()
    );
}
