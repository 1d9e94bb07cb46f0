//! Failed rounds, the budget, decisions, and the statuses off the main road.

use serde_json::{Value, json};

use super::{EDIT, verified};
use crate::harness::{FAIL, PASS, Sandbox, path, read, text, texts};

/// Freezes a new tree, and takes in `verdict` on it.
#[track_caller]
fn round(sandbox: &Sandbox, verdict: &str) -> Value {
    sandbox.sh_in(path(&sandbox.status("g")["worktreePath"]), "echo more >> src/b.txt");
    sandbox.freeze("g", verdict);
    sandbox.on("g", "verdict").ok()
}

fn exhausted() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"policy": {"maxRounds": 2}}));
    sandbox.work("g", "--path src", EDIT);
    assert_eq!(round(&sandbox, FAIL)["roundsLeft"], 1);
    assert_eq!(round(&sandbox, FAIL)["status"], "blocked");
    sandbox
}

#[test]
fn a_failed_round_returns_to_the_worker_and_the_next_closes_its_findings() {
    let sandbox = Sandbox::new();
    let worktree = sandbox.work("g", "--path src", EDIT);
    let first = sandbox.freeze("g", FAIL);
    for _ in 0..2 {
        let taken = sandbox.on("g", "verdict").ok();
        assert_eq!((text(&taken["status"]), texts(&taken["findings"], "id")), ("in-progress", vec!["F1"]));
    }
    sandbox.on("g", "scope --add docs --reason wider").ok();
    sandbox.sh_in(&worktree, "echo fixed > src/b.txt");
    let second = sandbox.on("g", "review").ok();
    let form = read(path(&second["verdictPath"]));
    assert!(form.contains("F1 BLOCKER src/a.txt:41 Wrong.") && form.contains("+docs (wider)"), "{form}");
    let interdiff = read(path(&second["interdiffPath"]));
    assert!(interdiff.contains("+fixed") && !interdiff.contains("+two"), "{interdiff}");
    assert_eq!(sandbox.on("g", "diff --since 1").text(), interdiff);
    assert!(!read(path(&first["patchPath"])).contains("fixed"));

    sandbox.record("g").refused(4, "verdict_required");
    sandbox.write(path(&second["verdictPath"]), form.replace("PASS | FAIL", "PASS"));
    sandbox.record("g").ok();
    assert_eq!(sandbox.status("g")["openFindings"], json!([]));
}

#[test]
fn a_failed_tree_cannot_pass_by_asking_again() {
    let sandbox = Sandbox::new();
    let worktree = sandbox.work("g", "--path src", EDIT);
    sandbox.freeze("g", FAIL);
    sandbox.record("g").refused(4, "verdict_failed");
    let pass = "verdict --spec pass --quality pass --actor third";
    sandbox.on("g", pass).refused(4, "verdict_failed");
    for script in ["touch src/detour", "rm src/detour"] {
        sandbox.sh_in(&worktree, script);
        sandbox.on("g", "review").ok();
    }
    sandbox.on("g", pass).refused(4, "verdict_failed");
    sandbox.on("g", "decide --waive f1 --reason mistaken").ok();
    sandbox.on("g", pass).ok();
    sandbox.record("g").ok();
}

#[test]
fn only_a_blocking_finding_fails_two_passing_grades() {
    let sandbox = Sandbox::new();
    sandbox.work("g", "--path src", EDIT);
    assert_eq!(round(&sandbox, &format!("{PASS}## Findings\n- IMPORTANT It panics."))["passed"], false);
    sandbox.on("g", "decide --waive F1 --reason 'it cannot'").ok();
    sandbox.record("g").ok();
    assert_eq!(round(&sandbox, &format!("{PASS}## Suggestions\n- Rename it."))["passed"], true);
    sandbox.record("g").ok();
    assert_eq!(texts(&sandbox.status("g")["openFindings"], "id"), ["F2"]);
}

#[test]
fn a_spent_budget_blocks_until_rounds_are_granted() {
    let sandbox = exhausted();
    assert_eq!(texts(&sandbox.status("g")["openFindings"], "id"), ["F1", "F2"]);
    for way_round in ["review", "record --status ready", "record --status in-progress", "rebase"] {
        sandbox.on("g", way_round).refused(4, "rounds_exhausted");
    }
    for bad in ["decide --rounds 1", "decide --reason x", "decide --waive F9 --reason x"] {
        sandbox.on("g", bad).refused(2, "usage");
    }
    for _ in 0..2 {
        assert_eq!(sandbox.on("g", "decide --rounds 1 --reason close").ok()["roundsLeft"], 1);
    }
    assert_eq!(round(&sandbox, FAIL)["status"], "blocked");
    sandbox.on("g", "decide --rounds 1 --reason close").ok();
    round(&sandbox, PASS);
    sandbox.record("g").ok();
}

#[test]
fn accepting_covers_that_round_alone() {
    let sandbox = exhausted();
    assert_eq!(texts(&sandbox.on("g", "decide --waive F1 --reason old").ok()["findings"], "id"), ["F2"]);
    assert_eq!(sandbox.on("g", "decide --accept --reason enough").ok()["status"], "implemented");
    sandbox.record("g").ok();
    sandbox.sh_in(path(&sandbox.status("g")["worktreePath"]), "echo unseen > src/b.txt");
    sandbox.on("g", "review").ok();
    sandbox.record("g").refused(4, "verdict_required");
    sandbox.on("g", "decide --accept --reason again").refused(4, "verdict_required");
    sandbox.on("g", "land").refused(4, "not_verified");
}

#[test]
fn a_failing_verdict_reopens_a_verified_goal() {
    let sandbox = Sandbox::new();
    verified(&sandbox, "g", "--path src", EDIT);
    assert_eq!(sandbox.on("g", "verdict --spec fail --quality pass").ok()["status"], "in-progress");
    sandbox.on("g", "land").refused(4, "not_verified");
    sandbox.record("g").refused(4, "verdict_failed");
}

#[test]
fn a_worker_rules_on_nothing_of_its_own() {
    let sandbox = Sandbox::new();
    let worktree = verified(&sandbox, "g", "--path src --worker ann", EDIT);
    for line in ["verdict --spec pass --quality pass", "decide --accept --reason x", "land"] {
        sandbox.on("g", &format!("{line} --actor Ann")).refused(4, "own_work");
        sandbox.wp_in(&worktree, line).refused(4, "own_work");
    }
    sandbox.write("signed.md", PASS.replace("second", "ann"));
    sandbox.on("g", "verdict --file ~/signed.md --actor lead").refused(4, "own_work");
}

#[test]
fn halted_goals_keep_their_work() {
    let sandbox = Sandbox::new();
    let worktree = sandbox.work("g", "--path src", "echo kept > src/b.txt");
    sandbox.on("g", "record --status blocked").refused(2, "usage");
    sandbox.on("g", "record --status blocked --reason key --owner bob --next 'issue one'").ok();
    assert_eq!(sandbox.status("g")["halt"], json!({"reason": "key", "owner": "bob", "next": "issue one"}));
    sandbox.on("g", "record --status ready").ok();
    sandbox.on("g", "start").ok();
    sandbox.on("g", "record --status failed --reason stuck").ok();
    sandbox.on("g", "record --status ready").refused(4, "same_brief");
    sandbox.write("better.md", "# Do it another way\n");
    sandbox.on("g", "record --status ready --brief ~/better.md").ok();
    sandbox.on("g", "start").ok();
    assert_eq!(sandbox.status("g")["retries"], 2);
    sandbox.on("g", "record --status cancelled").ok();
    sandbox.on("g", "clean").refused(4, "unlanded_work");
    assert_eq!(read(worktree.join("src/b.txt")), "kept\n");
}
