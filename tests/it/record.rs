//! `record`: changing a goal's status. The gates that refuse a change are tested in `gates`.

use serde_json::json;

use crate::harness::{APPROVING_REVIEWER, NO_SANDBOX, PASS, TestRepo, WRITES_OWN_FILE, plan_goal, read};

#[test]
fn an_edit_after_the_review_needs_a_new_round_and_a_new_verdict() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.review_with_verdict("g", PASS);
    repo.sh_in(&worktree, "chmod +x src/b.txt");
    repo.record_verified("g").refused(4, "stale_review");
    repo.write("repo/.scratch/work-packages/r/g/rounds/2/verdict.md", PASS);
    assert_eq!(repo.on_goal("g", "review").ok()["round"], 2);
    repo.record_verified("g").refused(4, "verdict_required");
}

#[test]
fn halted_goals_keep_their_work() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo kept > src/b.txt");
    repo.on_goal("g", "record --status blocked").refused(2, "usage");
    repo.on_goal("g", "record --status blocked --reason key --owner bob --next 'issue one'").ok();
    assert_eq!(repo.goal_status("g")["halt"], json!({"reason": "key", "owner": "bob", "next": "issue one"}));
    repo.on_goal("g", "record --status ready").ok();
    repo.on_goal("g", "start").ok();
    repo.on_goal("g", "record --status failed --reason stuck").ok();
    repo.on_goal("g", "record --status ready").refused(4, "same_brief");
    repo.write("better.md", "# Do it another way\n");
    repo.on_goal("g", "record --status ready --brief ~/better.md").ok();
    repo.on_goal("g", "start").ok();
    assert_eq!(repo.goal_status("g")["retries"], 2);
    repo.on_goal("g", "record --status cancelled").ok();
    repo.on_goal("g", "clean").refused(4, "unlanded_work");
    assert_eq!(read(worktree.join("src/b.txt")), "kept\n");
}

#[test]
fn a_verification_command_that_is_new_since_the_last_test_is_run() {
    let repo = TestRepo::new();
    let trust = |commands| {
        repo.configure(json!({"verify": commands}));
        repo.wp("init --trust").ok();
    };
    trust(vec!["true"]);
    repo.create_and_edit("a", "--path a", "echo work > a");
    repo.review_with_verdict("a", PASS);
    repo.on_goal("a", "verify").ok();
    trust(vec!["true", "false"]);
    repo.record_verified("a").refused(4, "verification_failed");
}

/// Makes a run whose goal `a` has failed under `drive`, because its test needs a file that nobody wrote.
fn with_failed_work() -> TestRepo {
    let repo =
        TestRepo::with_plan(json!({"maxRounds": 1}), &[plan_goal("a", json!({"verify": "test -e needed"}))]);
    repo.drive(NO_SANDBOX, WRITES_OWN_FILE, APPROVING_REVIEWER).refused(4, "incomplete");
    repo.on_goal("a", "record --status ready").refused(4, "same_brief");
    repo
}

fn failed_work_keeps_its_brief_after_another_change(change: &str, worker: &str) {
    let repo = with_failed_work();
    repo.sh(change);
    assert_eq!(repo.next_step("a").unwrap(), "record --status ready");
    repo.on_goal("a", "record --status ready --actor drive-worker").refused(4, "own_work");
    repo.on_goal("a", "record --status ready").ok();
    repo.drive("--no-sandbox --land", worker, APPROVING_REVIEWER).ok();
}

test_cases! {
    failed_work_keeps_its_brief_after_another_change;
    of_the_scope: ("work-package scope --run r --goal a --add needed --reason why", "touch needed"),
    of_its_commands: ("work-package decide --run r --goal a --verify true --reason why", WRITES_OWN_FILE),
    of_the_base: ("touch needed; git add needed; git commit -qm mend", WRITES_OWN_FILE),
    of_the_setup: (
        r#"mkdir .agent; echo '{"setup": ["touch needed"]}' > .agent/work-package.json; work-package init --trust"#,
        WRITES_OWN_FILE,
    ),
}

#[test]
fn without_a_goal_all_that_can_be_are_requeued() {
    let repo = TestRepo::with_planned_goals(&["blocked", "failed", "working"]);
    repo.on_goal("working", "start").ok();
    for status in ["blocked", "failed"] {
        repo.on_goal(status, &format!("record --status {status} --reason why")).ok();
    }
    let outcome = repo.wp("record --run r --status ready").ok();
    assert_eq!(outcome["requeued"], json!(["blocked"]));
    assert_eq!(outcome["skipped"][0]["refusal"]["code"], "same_brief");
    assert_eq!(repo.statuses(), ["ready", "failed", "in-progress"]);
    assert_eq!(repo.wp("record --run r --status ready").ok()["requeued"], json!([]));
}
