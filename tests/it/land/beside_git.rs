//! Landing while a person is using git in the same repository.

use crate::harness::{EDIT, TestRepo, as_str, read, strings};

/// Puts a wrapper around git that runs `script` in the main checkout, once, just before `land` moves the
/// branch. The script's output and exit status go to `~/user.log`.
fn before_the_branch_moves(repo: &mut TestRepo, script: &str) {
    let git = repo.sh("command -v git");
    let shim = format!(
        "#!/bin/sh\ncase \"$*\" in *'work-package: land'*) test -e ~/user.log || (
           unset GIT_DIR; cd ~/repo; {script}; echo \"exit $?\") > ~/user.log 2>&1 < /dev/null;; esac\nexec {git} \"$@\"\n"
    );
    repo.write("bin/git", shim);
    repo.sh("chmod +x ~/bin/git");
    repo.prepend_to_path(repo.home.join("bin"));
}

fn a_commit_stash_or_switch_during_a_landing_fails_cleanly(start: &str, script: &str) {
    let mut repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    repo.sh(&format!("{start}; echo mine >> README.md"));
    before_the_branch_moves(&mut repo, script);
    repo.on_goal("g", "land").ok();
    assert!(!read(repo.home.join("user.log")).contains("exit 0"), "{script}");
    assert_eq!(repo.sh("git status --porcelain; git log -1 --format=%s main"), "M README.md\nDo the thing");
}

test_cases! {
    a_commit_stash_or_switch_during_a_landing_fails_cleanly;
    commit: ("true", "git commit -qam mine"),
    stash: ("true", "git stash -q"),
    switch_away_from_the_target: ("git branch other", "git switch -q other"),
    switch_to_the_target: ("git switch -qc other", "git switch -q main"),
}

#[test]
fn an_edit_made_while_the_commit_is_signed_is_a_conflict() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    let signer = "#!/bin/sh\ncat > /dev/null; echo mine >> ~/repo/src/a.txt; printf '\\n[GNUPG:] SIG_CREATED D\\n' >&2; echo signature";
    repo.write("signer", signer);
    repo.sh("chmod +x ~/signer; git config gpg.program ~/signer; git config commit.gpgSign true");
    assert_eq!(strings(&repo.on_goal("g", "land").refused(4, "conflict")["conflicts"]), ["src/a.txt"]);
    assert_eq!(repo.sh("git diff --cached --stat; tail -1 src/a.txt"), "mine");
}

#[test]
fn a_commit_that_is_being_tested_survives_a_gc() {
    let repo = TestRepo::new();
    let gc = "--verify 'test ! -e ~/landing || git -C ~/repo/.git gc -q --prune=now'";
    repo.create_verified("g", &format!("--path src {gc}"), EDIT);
    repo.commit("echo more >> README.md; touch ~/landing");
    repo.on_goal("g", "land").ok();
    repo.sh("git fsck --no-dangling; grep two src/a.txt; test -z \"$(ls .git/objects/pack | grep keep)\"");
}

#[test]
fn a_shared_repository_stays_writable_by_its_group() {
    let repo = TestRepo::new();
    repo.sh("git gc -q; git config core.sharedRepository group; chmod -R g+rwX .git");
    repo.create_verified("g", "--path src", "for n in $(seq 20); do echo $n > src/$n; done");
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("find .git/objects .git/refs -type d ! -perm -g+w -o -type f ! -perm -g+r"), "");
}

#[test]
fn a_repack_after_a_landing_that_started_again_leaves_the_commit_graph_sound() {
    let repo = TestRepo::new();
    repo.configure_and_trust(serde_json::json!({"verify": ["test ! -e ~/broken"]}));
    repo.create_verified("g", "--path src", "echo x >> src/a.txt");
    repo.commit("touch ~/broken; echo one >> README.md");
    repo.on_goal("g", "land").refused(4, "verification_failed");
    repo.sh("git repack -adq; git commit-graph write --reachable");
    repo.commit("rm ~/broken; echo two >> README.md");
    repo.on_goal("g", "land").ok();
    repo.sh("git repack -adq; git fsck --no-dangling");
}

#[test]
fn a_landing_waits_for_a_worktree_that_git_is_still_making() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", "echo x >> src/a.txt");
    repo.sh("git worktree add -q --detach ~/other; mv .git/worktrees/other/HEAD ~/head");
    let finish = "sleep 0.5; mv ~/head .git/worktrees/other/HEAD";
    repo.sh(&format!("{{ {finish}; }} & work-package land --run r --goal g; wait"));
}

/// Commits, stashes, switches branch and repacks until `~/stop` exists. Any git call may fail on a lock.
///
/// The script keeps a ref to each stash. A newer git may list a stash in the commit-graph, and if a repack
/// then dropped that commit, `git fsck` would fail for a reason that has nothing to do with landing.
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
    let repo = TestRepo::new();
    let goal =
        |n| format!("- {{id: g{n}, objective: Goal {n}, paths: [g{n}], verify: [test -f g{n}/file]}}\n");
    repo.write("plan.yaml", format!("goals:\n{}", (1..=16).map(goal).collect::<String>()));
    repo.wp("plan --run r --file ~/plan.yaml").ok();
    let mut user = repo.command("bash", &repo.main).args(["-c", BUSY_USER]).spawn().unwrap();
    let worker = "mkdir $WORK_PACKAGE_GOAL; for n in $(seq 20); do echo $n$WORK_PACKAGE_GOAL > $WORK_PACKAGE_GOAL/$n; done; touch $WORK_PACKAGE_GOAL/file";
    let reviewer = r#"printf "SPEC: PASS\nQUALITY: PASS\n" > $WORK_PACKAGE_VERDICT"#;
    let drive =
        repo.wp(&format!("drive --run r --land --no-sandbox --worker '{worker}' --reviewer '{reviewer}'"));
    repo.write("stop", "");
    user.wait().unwrap();
    drive.ok();

    repo.sh("git fsck --no-dangling");
    assert_eq!(repo.sh("git status --porcelain; ls g*/file | wc -l"), "16");
    // Each goal has one commit. None of the user's commits touches a goal's files, and none is lost.
    let landings = repo.sh("git log --format=%s main -- 'g[0-9]*'");
    assert!(landings.lines().count() == 16, "{landings}");
    assert!(!landings.contains("mine"), "{landings}");
    assert_eq!(
        repo.sh("git log --reverse --format=%s main | grep mine"),
        read(repo.home.join("commits")).trim()
    );
}

#[test]
fn a_checkout_whose_head_cannot_be_read_stops_a_landing() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    repo.sh(
        "git switch -qc other; git worktree add -q ~/second main; echo torn > .git/worktrees/second/HEAD",
    );
    let before = repo.sh("git rev-parse main");
    assert!(as_str(&repo.on_goal("g", "land").refused(1, "git")["message"]).contains("second"));
    assert_eq!(repo.sh("git rev-parse main"), before);
}
