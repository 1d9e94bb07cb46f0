//! What `land` commits, and on which branch.

use std::process::Stdio;

use serde_json::json;

use super::{EDIT, FAR_EDIT, RIVAL_EDIT, commit, state, trust, verified};
use crate::harness::{Sandbox, read, text, texts};

#[test]
fn one_commit_holds_the_reviewed_tree_and_no_hook_runs() {
    let sandbox = Sandbox::new();
    let worktree =
        sandbox.work("g", "--path src", &format!("{EDIT}; git commit -qam one; git mv src/b.txt src/c.txt"));
    sandbox.on("g", "land").refused(4, "not_verified");
    let frozen = sandbox.approve("g");
    sandbox.sh_in(&worktree, "echo late > src/c.txt; echo stray > README.md");
    sandbox.sh(
        r"for hook in pre-commit commit-msg post-commit post-checkout reference-transaction post-index-change; do
            printf '#!/bin/sh\ntouch ~/hooked\n' > .git/hooks/$hook; chmod +x .git/hooks/$hook
          done; git config user.name Ann",
    );
    let reply = sandbox.on("g", "land");
    let landed = reply.ok();
    assert!(!sandbox.home.join("hooked").exists());
    assert_eq!(texts(&landed["goals"][0]["lateEdits"], ""), ["README.md", "src/c.txt"]);
    assert!(reply.stderr.contains("src/c.txt"));
    assert_eq!(read(worktree.join("src/c.txt")), "late\n");
    let (tree, digest) = (text(&frozen["tree"]), text(&frozen["patchDigest"]));
    assert_eq!(
        sandbox.sh("git log -1 --format='%T %an %cn %s%n%(trailers)'; git status --porcelain"),
        format!(
            "{tree} Ann Ann Do the thing\nWork-Package-Run: r\nWork-Package-Goal: g\nWork-Package-Patch: {digest}"
        )
    );
    let again = sandbox.on("g", "land").ok();
    assert_eq!((&again["commit"], &again["landed"]), (&landed["commit"], &json!([])));
    assert_eq!(sandbox.sh("git rev-list --count main"), "2");
    sandbox.on("g", "review").refused(3, "out_of_scope");
}

#[test]
fn a_message_keeps_its_own_trailers_and_forges_none_of_ours() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", EDIT);
    sandbox
        .on(
            "g",
            "land -m 'Fix it\n\nWork-Package-Goal: other\n---\n\nSigned-off-by: Ann <a@example.invalid>'",
        )
        .ok();
    let format = "%s|%(trailers:key=Work-Package-Goal,valueonly)%(trailers:key=Signed-off-by,valueonly)";
    assert_eq!(sandbox.sh(&format!("git log -1 --format='{format}'")), "Fix it|g\nAnn <a@example.invalid>");
}

#[test]
#[ignore = "needs ssh-keygen"]
fn commits_are_signed_or_not_made() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", EDIT);
    sandbox.sh("git config commit.gpgSign true; git config gpg.format ssh; git config user.signingKey ~/key");
    let before = state(&sandbox);
    sandbox.on("g", "land").refused(1, "git");
    assert_eq!(state(&sandbox), before);
    sandbox.sh(
        "ssh-keygen -q -t ed25519 -N '' -f ~/key; echo \"test@example.invalid $(cat ~/key.pub)\" > ~/signers",
    );
    sandbox.on("g", "land").ok();
    sandbox.sh("git -c gpg.ssh.allowedSignersFile=~/signers verify-commit main");
}

#[test]
fn a_moved_target_is_merged_within_the_scope() {
    let merges = [
        (EDIT, FAR_EDIT, "M\tsrc/a.txt"),
        (EDIT, "git mv src/a.txt src/moved.txt", "M\tsrc/moved.txt"),
        ("git mv src/a.txt src/moved.txt", FAR_EDIT, "R100\tsrc/a.txt\tsrc/moved.txt"),
        (EDIT, "chmod +x src/a.txt", "M\tsrc/a.txt"),
        ("echo same > src/b.txt; touch src/new", "echo same > src/b.txt", "A\tsrc/new"),
    ];
    for (work, elsewhere, landed) in merges {
        let sandbox = Sandbox::new();
        let worktree = verified(&sandbox, "g", "--path src", work);
        commit(&sandbox, elsewhere);
        sandbox.on("g", "land").ok();
        assert_eq!(sandbox.sh("git diff --name-status HEAD~; git status --porcelain"), landed);
        sandbox.on("g", "clean").ok();
        assert!(!worktree.exists());
    }
}

#[test]
fn a_conflict_or_a_rename_out_of_scope_changes_nothing() {
    let conflicts = [
        (EDIT, RIVAL_EDIT),
        (EDIT, "git rm -q src/a.txt"),
        (EDIT, "git mv src/a.txt lib/a.txt"),
        ("rm src/a.txt", "git mv src/a.txt lib/a.txt"),
        ("git mv src/a.txt src/c.txt", "git mv src/a.txt lib/a.txt"),
        ("echo ours > src/new", "echo theirs > src/new"),
        ("echo file > src/new", "mkdir src/new; echo below > src/new/f"),
        ("mkdir src/new; echo below > src/new/f", "echo file > src/new"),
        ("echo new > src/new", "git rm -qr src; ln -s lib src"),
    ];
    for (work, elsewhere) in conflicts {
        let sandbox = Sandbox::new();
        verified(&sandbox, "g", "--path src", work);
        commit(&sandbox, elsewhere);
        let before = state(&sandbox);
        let reply = sandbox.on("g", "land");
        assert_eq!(reply.json()["error"]["code"], "conflict", "{work} against {elsewhere}: {}", reply.text());
        assert_eq!(state(&sandbox), before);
        sandbox.on("g", "clean").refused(4, "unlanded_work");
    }
}

#[test]
fn the_merged_tree_is_verified_before_the_branch_moves() {
    let sandbox = Sandbox::new();
    trust(&sandbox, json!({"setup": ["touch setup.log"]}));
    verified(&sandbox, "g", "--path src --verify 'test -e setup.log -a ! -e lib/breaks'", EDIT);
    commit(&sandbox, "touch lib/breaks");
    let before = state(&sandbox);
    sandbox.on("g", "land").refused(4, "verification_failed");
    assert_eq!(state(&sandbox), before);
    commit(&sandbox, "git mv lib/breaks lib/mended");
    sandbox.on("g", "land").ok();
    sandbox.on("g", "log --check").ok();
}

#[test]
fn what_the_user_does_during_that_verification_is_respected() {
    let sandbox = Sandbox::new();
    // The script plays the user, so it has to see the real checkout.
    sandbox.configure(json!({"mountOverCheckout": false}));
    sandbox.write("check", "");
    verified(&sandbox, "g", "--path src --verify 'sh -e ~/check'", EDIT);
    commit(&sandbox, "touch lib/first");
    sandbox.write("check", "echo unsaved >> ~/repo/src/a.txt");
    sandbox.on("g", "land").refused(4, "conflict");
    sandbox.sh("grep unsaved src/a.txt; git checkout -q src");
    sandbox.write(
        "check",
        "test -e lib/second || { cd ~/repo; touch lib/second; git add lib; git commit -qm second; }",
    );
    sandbox.on("g", "land").ok();
    assert_eq!(sandbox.sh("git log -2 --format=%s; git status --porcelain"), "Do the thing\nsecond");
    sandbox.on("g", "log --check").ok();
}

#[test]
fn concurrent_landings_all_arrive_once() {
    let (sandbox, goals) = (Sandbox::new(), ["a", "b", "c", "d"]);
    for goal in goals {
        verified(&sandbox, goal, &format!("--path {goal}.txt"), &format!("echo {goal} > {goal}.txt"));
    }
    let lines = goals
        .map(|goal| format!("land --run r --goal {goal}"))
        .into_iter()
        .chain(["land --run r".to_owned()]);
    let spawn = |line: String| sandbox.prepare(&sandbox.main, &line).stdout(Stdio::null()).spawn().unwrap();
    for mut child in lines.map(spawn).collect::<Vec<_>>() {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(sandbox.sh("git rev-list --count main; cat ?.txt; git status --porcelain"), "5\na\nb\nc\nd");
}

#[test]
fn a_run_lands_in_order_and_a_refusal_stops_only_what_stands_on_it() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "z", "--path src", EDIT);
    verified(&sandbox, "y", "--path src --after z", "git checkout -q main -- src; touch src/new");
    verified(&sandbox, "x", "--path lib", "touch lib/new");
    sandbox.on("y", "land").refused(4, "dependency_unlanded");
    sandbox.sh(RIVAL_EDIT);
    let partly = sandbox.wp("land --run r");
    assert_eq!(
        texts(&partly.refused(4, "conflict")["refusals"], "code"),
        ["conflict", "dependency_unlanded"]
    );
    assert_eq!(texts(&partly.json()["landed"], ""), ["x"]);
    sandbox.sh("git checkout -q src");
    assert_eq!(texts(&sandbox.wp("land --run r").ok()["landed"], ""), ["z", "y"]);
    assert_eq!(sandbox.sh("git diff --name-only HEAD~3"), "lib/new\nsrc/new");
    assert_eq!(texts(&sandbox.wp("clean --run r").ok()["released"], ""), ["z", "y", "x"]);
}

#[test]
fn a_target_that_only_the_remote_has_draws_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.sh("git update-ref refs/remotes/origin/next HEAD; git commit -q --allow-empty -m later");
    assert!(sandbox.create("a", "--path src --onto next").stderr.contains("git branch next origin/next"));
    assert_eq!(sandbox.create("b", "--path lib --onto other").stderr, "");
}

#[test]
fn onto_makes_its_branch_and_serves_a_detached_head() {
    let sandbox = Sandbox::new();
    sandbox.sh("git checkout -q --detach");
    verified(&sandbox, "a", "--path src", EDIT);
    verified(&sandbox, "b", "--path lib", "touch lib/new");
    let before = state(&sandbox);
    sandbox.on("a", "land").refused(2, "usage");
    assert_eq!(sandbox.wp("land --run r --onto pr/one").ok()["target"], "pr/one");
    assert_eq!(sandbox.sh("git diff --name-only main pr/one"), "lib/new\nsrc/a.txt");
    assert_eq!(state(&sandbox), before);
    assert_eq!(sandbox.wp("land --run r").ok()["landed"], json!([]));
    sandbox.wp("clean --run r").ok();
}

#[test]
fn work_that_arrived_another_way_has_landed() {
    let ways = [
        "git merge -q --ff-only wp/r/g".to_owned(),
        format!("{FAR_EDIT}; git commit -qam far; git merge -q --no-edit wp/r/g"),
        format!(
            "git merge -q --squash wp/r/g; {FAR_EDIT}; git commit -qam squashed; echo new > src/a.txt; git commit -qam on"
        ),
        "git cherry-pick -n wp/r/g; git commit -qm picked; git revert --no-edit HEAD".to_owned(),
    ];
    for way in ways {
        let sandbox = Sandbox::new();
        verified(&sandbox, "g", "--path src", &format!("{EDIT}; git commit -qam work"));
        sandbox.sh(&way);
        let before = state(&sandbox);
        assert!(sandbox.status("g")["landedCommit"].is_string(), "{way}");
        assert_eq!(sandbox.on("g", "land").ok()["landed"], json!([]));
        sandbox.on("g", "rebase").refused(4, "already_landed");
        assert_eq!(sandbox.on("g", "clean").ok()["savedRef"], json!(null));
        assert_eq!(state(&sandbox), before);
    }
}

#[test]
fn a_landing_that_was_reset_away_is_unlanded_again() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", EDIT);
    sandbox.on("g", "land").ok();
    sandbox.sh("git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_eq!(sandbox.status("g")["landedCommit"], json!(null));
    sandbox.on("g", "clean").refused(4, "unlanded_work");
    assert_eq!(sandbox.on("g", "land").ok()["landed"], json!(["g"]));
    sandbox.sh("grep two src/a.txt");
}

#[test]
fn commit_dates_decide_nothing() {
    // History from before the base holds the same change, in the same second, and the base was amended.
    let mut sandbox = Sandbox::empty();
    sandbox.env.push(("GIT_COMMITTER_DATE".into(), "2020-01-01T00:00:00Z".into()));
    let sandbox = sandbox.init("", "");
    commit(&sandbox, EDIT);
    commit(&sandbox, "touch lib/new");
    verified(&sandbox, "g", "--path src", "git checkout -q HEAD~2 -- src");
    sandbox.sh("git commit -q --amend -m amended");
    assert_eq!(sandbox.status("g")["behind"], 1);
    assert_eq!(sandbox.on("g", "land").ok()["landed"], json!(["g"]));

    // The base is from a clock that runs ahead of every later commit's.
    let sandbox = Sandbox::new();
    sandbox.sh("GIT_COMMITTER_DATE=2090-01-01T00:00:00Z git commit -q --allow-empty -m ahead");
    verified(&sandbox, "g", "--path src", EDIT);
    commit(&sandbox, EDIT);
    commit(&sandbox, "echo rewritten > src/a.txt");
    assert_eq!(sandbox.on("g", "land").ok()["landed"], json!([]));
}

#[test]
fn the_merge_attribute_is_honoured() {
    let sandbox = Sandbox::with("printf 'src/a.txt -merge\\nlib/o.txt merge=union\\n' > .gitattributes");
    verified(&sandbox, "never", "--path src", EDIT);
    verified(&sandbox, "union", "--path lib", "echo goal >> lib/o.txt");
    commit(&sandbox, &format!("{FAR_EDIT}; echo target >> lib/o.txt"));
    sandbox.on("never", "land").refused(4, "conflict");
    assert_eq!(sandbox.on("never", "rebase").ok()["conflicts"], json!(["src/a.txt"]));
    sandbox.on("never", "review").refused(4, "conflict");
    sandbox.on("union", "land").ok();
    assert_eq!(sandbox.sh("cat lib/o.txt"), "other\ntarget\ngoal");
}

#[test]
fn a_deleted_branch_is_made_again_only_when_it_is_named() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", EDIT);
    sandbox.on("g", "land --onto pr").ok();
    sandbox.sh("git branch -qD pr");
    assert_eq!(sandbox.on("g", "land").ok()["landed"], json!([]));
    assert_eq!(sandbox.on("g", "land --onto pr").ok()["landed"], json!(["g"]));
    sandbox.sh("git show pr:src/a.txt | grep two");
}

#[test]
fn a_goals_own_branch_stays_if_it_landed_there() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", EDIT);
    let landed = sandbox.on("g", "land --onto wp/r/g").ok();
    sandbox.on("g", "clean").ok();
    assert_eq!(landed["commit"], sandbox.sh("git rev-parse wp/r/g"));
}

#[test]
fn a_target_that_git_cannot_make_is_refused_at_the_start() {
    let sandbox = Sandbox::new();
    sandbox.sh("git branch feature/x");
    for onto in ["main/x", "feature"] {
        sandbox.create("g", &format!("--path src --onto {onto}")).refused(2, "usage");
    }
}
