//! What a run leaves in the repository: a seal that other machines could share, and little else.

use crate::harness::{EDIT, TestRepo, as_path, scaled};

/// Prints every file in the seal and in all commits that it descends from.
const ALL_SEALED_TEXT: &str =
    "git rev-list --objects refs/work-package/seals/r | cut -d' ' -f1 | git cat-file --batch | tr -d '\\0'";

#[test]
fn the_seal_holds_no_facts_about_this_machine() {
    let repo = TestRepo::new();
    repo.sh("echo '*.my-own-rule' >> .git/info/exclude; echo draft > my-own-draft");
    repo.create_verified("g", "--path src/a.txt", &format!("{EDIT}; echo KEY=1 > .env"));
    repo.on_goal("g", "land").ok();
    repo.on_goal("g", "clean").ok();
    repo.create_verified("here", "--path src/b.txt --in-place", "echo more >> src/b.txt");

    let local_text = repo.sh("cat .git/work-package/facts/r/*");
    let sealed_text = repo.sh(&format!("{ALL_SEALED_TEXT} | tr -cd '[:print:]\\n'"));
    assert!(sealed_text.contains(r#""event":"started""#));
    for fact in ["my-own-rule", "my-own-draft", "repo.worktrees", "rescued/"] {
        assert!(local_text.contains(fact), "{fact} is not among the local facts");
        assert!(!sealed_text.contains(fact), "{fact} is in the seal");
    }
    assert!(!sealed_text.contains(repo.main.parent().unwrap().to_str().unwrap()));
}

#[test]
fn a_clone_with_only_the_refs_can_finish_a_goal() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", EDIT);
    repo.on_goal("g", "review").ok();
    repo.sh(
        "git clone -q . ~/other; git -C ~/other fetch -q origin 'refs/work-package/*:refs/work-package/*'",
    );

    let other = repo.main.with_file_name("other");
    let in_other = |line: &str| repo.wp_in(&other, &format!("{line} --run r --goal g"));
    in_other("review").refused(4, "worktree_missing");
    let started = in_other("start").ok();
    assert!(as_path(&started["worktreePath"]).ends_with("other.worktrees/r/g"));
    in_other("verdict --spec pass --quality pass").ok();
    in_other("record --status verified --verification ok").ok();
    in_other("land").ok();
    assert_eq!(repo.sh_in(&other, "git show main:src/a.txt | sed -n 2p"), "two");
}

#[test]
fn a_worktree_whose_local_facts_are_lost_is_left_alone() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", EDIT);
    repo.sh("rm -rf .git/work-package/facts");
    repo.on_goal("g", "review").refused(4, "worktree_missing");
    repo.on_goal("g", "start").refused(2, "bad_worktree");
    assert_eq!(repo.sh_in(&worktree, "sed -n 2p src/a.txt"), "two");

    // The way out that docs/formats.md gives.
    repo.sh(&format!("mv '{}' ~/aside; git worktree prune", worktree.display()));
    repo.on_goal("g", "start").ok();
}

#[test]
fn a_finished_goal_leaves_few_loose_objects_and_commits() {
    let goals = scaled(25, 200);
    let repo = TestRepo::new();
    let count = |script: &str| repo.sh(script).parse::<usize>().unwrap();
    let loose_objects = || count("git count-objects | cut -d' ' -f1");
    let commits_not_on_main = || count("git rev-list --count --all ^main");
    let loose_before = loose_objects();

    for number in 0..goals {
        let goal = format!("g{number}");
        repo.create_verified(&goal, &format!("--path src/{goal}"), &format!("echo {goal} > src/{goal}"));
        repo.on_goal(&goal, "land").ok();
        repo.on_goal(&goal, "clean").ok();
    }
    assert!(loose_objects() - loose_before <= 20 * goals, "{}", loose_objects());
    assert!(commits_not_on_main() <= 2 * goals, "{}", commits_not_on_main());
    assert!(count("ls .git/objects/pack/*.pack | wc -l") >= 1, "nothing was packed");

    // Packing has lost nothing, and neither does the strictest collection of garbage.
    repo.assert_healthy();
    repo.sh("git reflog expire --expire=now --all; git gc -q --prune=now; git clean -qffdx");
    assert!(repo.on_goal("g0", "diff").stdout_text().contains("+g0"));
    repo.wp("log --run r --check").ok();
    repo.assert_healthy();
}

/// Moves the seal to a commit in which `script` has edited the files, as another release might have.
fn reseal_after(repo: &TestRepo, script: &str) {
    repo.sh(&format!(
        "seal=refs/work-package/seals/r; export GIT_DIR=$PWD/.git GIT_INDEX_FILE=~/seal.index
         git clean -qffdx; mkdir ~/seal; cd ~/seal; git read-tree $seal; git checkout-index -a; {script}
         git add -A; git update-ref $seal $(git commit-tree -p $seal -m Later $(git write-tree))"
    ));
}

fn what_a_later_release_has_sealed_is_refused_by_name(script: &str) {
    let repo = TestRepo::new();
    repo.create("g", "--path src").ok();
    reseal_after(&repo, script);
    let seal = repo.sh("git rev-parse refs/work-package/seals/r");
    for line in ["status", "review", "log"] {
        repo.on_goal("g", line).refused(2, "newer_format");
    }
    assert_eq!(repo.sh("git rev-parse refs/work-package/seals/r"), seal);
}

test_cases! {
    what_a_later_release_has_sealed_is_refused_by_name;
    an_unknown_event: (r#"echo '{"v":2,"at":"2030-01-01T00:00:00Z","event":"teleported"}' >> $(ls */g/events.jsonl)"#),
    a_newer_journal: (r#"echo '{"v":3}' >> $(ls */g/events.jsonl)"#),
    a_newer_seal: (r#"echo '{"schema":"work_package_ledger_v5"}' > ledger.json"#),
}
