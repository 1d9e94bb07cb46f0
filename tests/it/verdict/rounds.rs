//! What a verdict does to a round, and to the rounds after it.

use serde_json::json;

use crate::harness::{EDIT, FAIL, PASS, TestRepo, as_path, as_str, field_of_each, read};

#[test]
fn a_failed_round_returns_to_the_worker_and_the_next_closes_its_findings() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", EDIT);
    let first = repo.review_with_verdict("g", FAIL);
    for _ in 0..2 {
        let recorded = repo.on_goal("g", "verdict").ok();
        assert_eq!(as_str(&recorded["status"]), "in-progress");
        assert_eq!(field_of_each(&recorded["findings"], "id"), vec!["F1"]);
    }
    repo.on_goal("g", "scope --add docs --reason wider").ok();
    repo.sh_in(&worktree, "echo fixed > src/b.txt");
    let second = repo.on_goal("g", "review").ok();
    let form = read(as_path(&second["verdictPath"]));
    assert!(form.contains("F1 BLOCKER src/a.txt:41 Wrong."), "{form}");
    assert!(form.contains("+docs (wider)"), "{form}");
    let interdiff = read(as_path(&second["interdiffPath"]));
    assert!(interdiff.contains("+fixed"), "{interdiff}");
    assert!(!interdiff.contains("+two"), "{interdiff}");
    assert_eq!(repo.on_goal("g", "diff --since 1").stdout_text(), interdiff);
    assert!(!read(as_path(&first["patchPath"])).contains("fixed"));

    repo.record_verified("g").refused(4, "verdict_required");
    repo.write(as_path(&second["verdictPath"]), form.replace("PASS | FAIL", "PASS"));
    repo.record_verified("g").ok();
    assert_eq!(repo.goal_status("g")["openFindings"], json!([]));
}

#[test]
fn a_failed_tree_cannot_pass_by_asking_again() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", EDIT);
    repo.review_with_verdict("g", FAIL);
    repo.record_verified("g").refused(4, "verdict_failed");
    let pass = "verdict --spec pass --quality pass --actor third";
    repo.on_goal("g", pass).refused(4, "verdict_failed");
    for script in ["touch src/detour", "rm src/detour"] {
        repo.sh_in(&worktree, script);
        repo.on_goal("g", "review").ok();
    }
    repo.on_goal("g", pass).refused(4, "verdict_failed");
    repo.on_goal("g", "decide --waive f1 --reason mistaken").ok();
    repo.on_goal("g", pass).ok();
    repo.record_verified("g").ok();
}

#[test]
fn only_a_blocking_finding_fails_two_passing_grades() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", EDIT);
    assert_eq!(repo.submit_new_round(&format!("{PASS}## Findings\n- IMPORTANT It panics."))["passed"], false);
    repo.on_goal("g", "decide --waive F1 --reason 'it cannot'").ok();
    repo.record_verified("g").ok();
    assert_eq!(repo.submit_new_round(&format!("{PASS}## Suggestions\n- Rename it."))["passed"], true);
    repo.record_verified("g").ok();
    assert_eq!(field_of_each(&repo.goal_status("g")["openFindings"], "id"), ["F2"]);
}

#[test]
fn a_failing_verdict_reopens_a_verified_goal() {
    let repo = TestRepo::new();
    repo.create_verified("g", "--path src", EDIT);
    assert_eq!(repo.on_goal("g", "verdict --spec fail --quality pass").ok()["status"], "in-progress");
    repo.on_goal("g", "land").refused(4, "not_verified");
    repo.record_verified("g").refused(4, "verdict_failed");
}

#[test]
fn a_worker_cannot_judge_accept_or_land_its_own_work() {
    let repo = TestRepo::new();
    let worktree = repo.create_verified("g", "--path src --worker ann", EDIT);
    for line in ["verdict --spec pass --quality pass", "decide --accept --reason x", "land"] {
        repo.on_goal("g", &format!("{line} --actor Ann")).refused(4, "own_work");
        repo.wp_in(&worktree, line).refused(4, "own_work");
    }
    repo.write("signed.md", PASS.replace("second", "ann"));
    repo.on_goal("g", "verdict --file ~/signed.md --actor lead").refused(4, "own_work");
}
