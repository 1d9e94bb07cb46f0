//! What `land` commits, and on which branch.

use std::process::Stdio;

use serde_json::json;

use crate::harness::{CONFLICTING_EDIT, EDIT, TestRepo, as_str, field_of_each, read, strings};

#[test]
fn one_commit_holds_the_reviewed_tree_and_no_hook_runs() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit(
        "g",
        "--path src",
        &format!("{EDIT}; git commit -qam one; git mv src/b.txt src/c.txt"),
    );
    repo.on_goal("g", "land").refused(4, "not_verified");
    let frozen = repo.approve("g");
    repo.sh_in(&worktree, "echo late > src/c.txt; echo stray > README.md");
    repo.sh(
        r"for hook in pre-commit commit-msg post-commit post-checkout reference-transaction post-index-change; do
            printf '#!/bin/sh\ntouch ~/hooked\n' > .git/hooks/$hook; chmod +x .git/hooks/$hook
          done; git config user.name Ann",
    );
    let output = repo.on_goal("g", "land");
    let landed = output.ok();
    assert!(!repo.home.join("hooked").exists());
    assert_eq!(strings(&landed["goals"][0]["lateEdits"]), ["README.md", "src/c.txt"]);
    assert!(output.stderr.contains("src/c.txt"));
    assert_eq!(read(worktree.join("src/c.txt")), "late\n");
    let tree = as_str(&frozen["tree"]);
    let digest = as_str(&frozen["patchDigest"]);
    assert_eq!(
        repo.sh("git log -1 --format='%T %an %cn %s%n%(trailers)'; git status --porcelain"),
        format!(
            "{tree} Ann Ann Do the thing\nWork-Package-Run: r\nWork-Package-Goal: g\nWork-Package-Patch: {digest}"
        )
    );
    let again = repo.on_goal("g", "land").ok();
    assert_eq!(again["commit"], landed["commit"]);
    assert_eq!(again["landed"], json!([]));
    assert_eq!(repo.sh("git rev-list --count main"), "2");
    repo.on_goal("g", "review").refused(3, "out_of_scope");
}

#[test]
fn a_message_keeps_its_own_trailers_and_forges_none_of_ours() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    repo.on_goal(
        "g",
        "land -m 'Fix it\n\nWork-Package-Goal: other\n---\n\nSigned-off-by: Ann <a@example.invalid>'",
    )
    .ok();
    let format = "%s|%(trailers:key=Work-Package-Goal,valueonly)%(trailers:key=Signed-off-by,valueonly)";
    assert_eq!(repo.sh(&format!("git log -1 --format='{format}'")), "Fix it|g\nAnn <a@example.invalid>");
}

#[test]
#[ignore = "needs ssh-keygen"]
fn commits_are_signed_or_not_made() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    repo.sh("git config commit.gpgSign true; git config gpg.format ssh; git config user.signingKey ~/key");
    let before = repo.checkout_state();
    repo.on_goal("g", "land").refused(1, "git");
    assert_eq!(repo.checkout_state(), before);
    repo.sh(
        "ssh-keygen -q -t ed25519 -N '' -f ~/key; echo \"test@example.invalid $(cat ~/key.pub)\" > ~/signers",
    );
    repo.on_goal("g", "land").ok();
    repo.sh("git -c gpg.ssh.allowedSignersFile=~/signers verify-commit main");
}

#[test]
fn concurrent_landings_all_arrive_once() {
    let repo = TestRepo::new();
    let goals = ["a", "b", "c", "d"];
    for goal in goals {
        repo.create_verified(goal, &format!("--path {goal}.txt"), &format!("echo {goal} > {goal}.txt"));
    }
    let lines = goals
        .map(|goal| format!("land --run r --goal {goal}"))
        .into_iter()
        .chain(["land --run r".to_owned()]);
    let spawn = |line: String| repo.wp_command(&repo.main, &line).stdout(Stdio::null()).spawn().unwrap();
    for mut child in lines.map(spawn).collect::<Vec<_>>() {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(repo.sh("git rev-list --count main; cat ?.txt; git status --porcelain"), "5\na\nb\nc\nd");
}

#[test]
fn a_run_lands_in_order_and_a_refusal_stops_only_the_goals_stacked_on_it() {
    let repo = TestRepo::new();
    repo.create_verified("z", "--path src", EDIT);
    repo.create_verified("y", "--path src --after z", "git checkout -q main -- src; touch src/new");
    repo.create_verified("x", "--path lib", "touch lib/new");
    repo.on_goal("y", "land").refused(4, "dependency_unlanded");
    repo.sh(CONFLICTING_EDIT);
    let partly = repo.wp("land --run r");
    assert_eq!(
        field_of_each(&partly.refused(4, "conflict")["refusals"], "code"),
        ["conflict", "dependency_unlanded"]
    );
    assert_eq!(strings(&partly.json()["landed"]), ["x"]);
    repo.sh("git checkout -q src");
    assert_eq!(strings(&repo.wp("land --run r").ok()["landed"]), ["z", "y"]);
    assert_eq!(repo.sh("git diff --name-only HEAD~3"), "lib/new\nsrc/new");
    assert_eq!(strings(&repo.wp("clean --run r").ok()["released"]), ["z", "y", "x"]);
}

#[test]
fn onto_creates_its_branch_and_works_from_a_detached_head() {
    let repo = TestRepo::new();
    repo.sh("git checkout -q --detach");
    repo.create_verified("a", "--path src", EDIT);
    repo.create_verified("b", "--path lib", "touch lib/new");
    let before = repo.checkout_state();
    repo.on_goal("a", "land").refused(2, "usage");
    assert_eq!(repo.wp("land --run r --onto pr/one").ok()["target"], "pr/one");
    assert_eq!(repo.sh("git diff --name-only main pr/one"), "lib/new\nsrc/a.txt");
    assert_eq!(repo.checkout_state(), before);
    assert_eq!(repo.wp("land --run r").ok()["landed"], json!([]));
    repo.wp("clean --run r").ok();
}

#[test]
fn a_deleted_branch_is_made_again_only_when_it_is_named() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    repo.on_goal("g", "land --onto pr").ok();
    repo.sh("git branch -qD pr");
    assert_eq!(repo.on_goal("g", "land").ok()["landed"], json!([]));
    assert_eq!(repo.on_goal("g", "land --onto pr").ok()["landed"], json!(["g"]));
    repo.sh("git show pr:src/a.txt | grep two");
}

#[test]
fn a_goals_own_branch_stays_if_it_landed_there() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    let landed = repo.on_goal("g", "land --onto wp/r/g").ok();
    repo.on_goal("g", "clean").ok();
    assert_eq!(landed["commit"], repo.sh("git rev-parse wp/r/g"));
}

#[test]
fn a_renamed_target_is_not_silently_recreated() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.approve("g");
    repo.sh("git branch -m trunk");
    repo.on_goal("g", "land").refused(2, "unknown_revision");
    repo.on_goal("g", "land --onto trunk").ok();
    assert_eq!(repo.sh("git branch --list main; tail -n1 src/a.txt"), "x");
}

#[test]
fn onto_permanently_sets_the_target_of_the_whole_run() {
    let repo = TestRepo::new();
    repo.create_verified("early", "--path src", EDIT);
    repo.write(
        "plan.json",
        json!({"goals": [{"id": "planned", "objective": "Do", "paths": ["lib"]}]}).to_string(),
    );
    repo.wp("plan --run r --file ~/plan.json --onto feat").ok();
    repo.wp("plan --run r --file ~/plan.json").ok();
    repo.create("late", "--path docs --no-start").ok();
    let status = repo.wp("status --run r").ok();
    assert_eq!(status["target"], "feat");
    assert_eq!(field_of_each(&status["goals"], "target"), vec!["feat"; 3]);
    repo.on_goal("early", "land").ok();
    assert_eq!(repo.sh("git rev-list --count main; git rev-list --count feat"), "1\n2");
}
