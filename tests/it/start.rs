//! `start`: claiming a goal, and making a missing worktree again.

use std::process::Stdio;

use serde_json::json;

use crate::harness::{CommandOutput, EDIT, TestRepo, as_path, as_str, strings};

#[test]
fn of_racing_claims_one_wins() {
    let repo = TestRepo::with_planned_goal();
    let claim = |worker| {
        let mut command = repo.wp_command(&repo.main, &format!("start --run r --goal a --worker {worker}"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let racers = ["w1", "w2", "w3", "w4"].map(|worker| (worker, claim(worker)));
    let outputs =
        racers.map(|(worker, racer)| CommandOutput::new(worker.into(), racer.wait_with_output().unwrap()));
    let (won, lost): (Vec<_>, Vec<_>) = outputs.iter().partition(|output| output.exit == Some(0));
    assert_eq!(won.len(), 1);
    assert_eq!(as_str(&repo.goal_status("a")["worker"]), won[0].label.as_str());
    for output in lost {
        output.refused(4, "already_claimed");
    }
}

#[test]
fn a_missing_worktree_is_made_again_from_the_last_round() {
    let repo = TestRepo::new();
    let worktree =
        repo.create_and_edit("g", "--path src", "echo one >> src/a.txt; git commit -qam x; echo two > src/n");
    let frozen = repo.on_goal("g", "review").ok();
    repo.sh("rm -r ~/repo.worktrees");
    repo.on_goal("g", "review").refused(4, "worktree_missing");
    assert_eq!(as_path(&repo.on_goal("g", "start").ok()["worktreePath"]), worktree);
    assert_eq!(repo.on_goal("g", "review").ok(), frozen);
    assert_eq!(repo.sh_in(worktree, "git log -1 --format=%s"), "x");
}

/// `later` runs in the worktree after its round is frozen and before the worktree is deleted.
fn start_makes_a_missing_worktree_again_with_its_work_and_provisions(later: &str, changed: &[&str]) {
    let repo = TestRepo::new();
    repo.configure_and_trust(json!({"setup": ["touch made"]}));
    let worktree = repo.create_and_edit("g", "--path src", EDIT);
    repo.on_goal("g", "review").ok();
    repo.sh_in(&worktree, later);
    std::fs::remove_dir_all(&worktree).unwrap();
    repo.on_goal("g", "review").refused(4, "worktree_missing");
    repo.on_goal("g", "start").ok();
    assert!(worktree.join("made").exists());
    assert_eq!(strings(&repo.on_goal("g", "review").ok()["changedPaths"]), changed);
}

test_cases! {
    start_makes_a_missing_worktree_again_with_its_work_and_provisions;
    nothing_after_the_round: ("", &["src/a.txt"]),
    commit_of_another_file: (
        "echo later > src/b.txt; git commit -qm later src/b.txt",
        &["src/a.txt", "src/b.txt"],
    ),
    commit_of_everything: ("echo later > src/b.txt; git commit -qam later", &["src/a.txt", "src/b.txt"]),
}
