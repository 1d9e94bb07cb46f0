//! `drive`, one situation at a time.

use serde_json::{Value, json};

use crate::harness::{
    APPROVING_REVIEWER, CommandOutput, HANG, NO_SANDBOX, TestRepo, as_str, read, spawn_piped, wait_for_output,
};

const REJECTING_REVIEWER: &str = r#"printf 'SPEC: FAIL\nQUALITY: PASS\n' > "$WORK_PACKAGE_VERDICT""#;

/// A worker that makes a different edit each time it runs.
const EDITING_WORKER: &str = "echo $WORK_PACKAGE_INVOCATION >> src/a.txt";

/// Makes a run whose one goal, `g`, has not started.
fn with_waiting_goal(flags: &str) -> TestRepo {
    let repo = TestRepo::new();
    repo.create("g", &format!("--path src --no-start {flags}")).ok();
    repo
}

fn with_json_plan(plan: Value) -> TestRepo {
    let repo = TestRepo::new();
    repo.write("plan.json", plan.to_string());
    repo.wp("plan --run r --file ~/plan.json").ok();
    repo
}

/// Asserts that `drive` ended with the run incomplete, and left the first goal with this status and reason.
#[track_caller]
fn assert_stopped_at(output: &CommandOutput, status: &str, reason: &str) {
    output.refused(4, "incomplete");
    let goal = &output.json()["goals"][0];
    assert!(goal["status"] == status, "{goal}");
    assert!(as_str(&goal["reason"]).contains(reason), "{goal}");
}

#[test]
fn a_goal_starts_when_it_is_ready_and_not_when_its_wave_is() {
    let goal =
        |id: &str, after: &[&str]| json!({"id": id, "objective": "Do it.", "paths": [id], "after": after});
    let repo =
        with_json_plan(json!({"goals": [goal("slow", &[]), goal("quick", &[]), goal("last", &["quick"])]}));
    let worker = "touch ~/$WORK_PACKAGE_GOAL.began; echo x > $WORK_PACKAGE_GOAL
        while test $WORK_PACKAGE_GOAL = slow && ! test -e ~/last.began; do sleep 0.05; done";
    repo.drive("--no-sandbox --jobs 2 --timeout 3m", worker, APPROVING_REVIEWER).ok();
    assert_eq!(repo.sh("git rev-list --count main"), "1", "nothing lands unasked");
}

#[test]
fn no_more_agents_run_than_jobs_or_max_parallel_allow() {
    let goals = ["a", "b", "c"].map(|id| json!({"id": id, "objective": "Do it.", "paths": [id]}));
    for (policy, flags) in [(json!({}), "--jobs 1"), (json!({"maxParallel": 1}), "--jobs 3")] {
        let repo = with_json_plan(json!({"policy": policy, "goals": goals}));
        let worker = "mkdir ~/seat && echo x > $WORK_PACKAGE_GOAL && sleep 0.3 && rmdir ~/seat";
        repo.drive(&format!("--no-sandbox {flags}"), worker, APPROVING_REVIEWER).ok();
    }
}

#[test]
fn failed_tests_and_findings_reach_the_worker_as_text_and_are_never_run() {
    let repo = with_waiting_goal("--verify 'grep -q boom-42 ~/heard || { echo boom-$((6*7)); exit 1; }'");
    let finding = "'; touch ~/ran; $(touch ~/ran) `touch ~/ran`";
    repo.write(
        "fail.md",
        format!("SPEC: FAIL\nQUALITY: PASS\n## Findings\n- BLOCKER It says {finding} here.\n"),
    );
    let reviewer = format!("mv ~/fail.md \"$WORK_PACKAGE_VERDICT\" || {APPROVING_REVIEWER}");
    repo.drive(NO_SANDBOX, &format!("cat >> ~/heard; {EDITING_WORKER}"), &reviewer).ok();
    let prompts = read(repo.home.join("heard"));
    assert!(prompts.contains("boom-42"), "{prompts}");
    assert!(prompts.contains(finding), "{prompts}");
    assert!(prompts.contains("outbox/worker/report.md"), "{prompts}");
    assert!(!repo.home.join("ran").exists());
}

fn a_worker_that_never_fixes_its_work_runs_out_of_attempts(
    max_rounds: Value,
    worker: &str,
    reviewer: &str,
    reason: &str,
) {
    let goals = json!([{"id": "g", "objective": "Do it.", "paths": ["src"]}]);
    let repo = with_json_plan(json!({"policy": {"maxRounds": max_rounds}, "goals": goals}));
    assert_stopped_at(&repo.drive("--no-sandbox --land", worker, reviewer), "failed", reason);
    assert_eq!(repo.sh("git rev-list --count main"), "1");
}

test_cases! {
    a_worker_that_never_fixes_its_work_runs_out_of_attempts;
    out_of_scope_with_two_rounds: (json!(2), "echo x > lib/stray", APPROVING_REVIEWER, "after 2 attempts"),
    out_of_scope_without_review: (json!(0), "echo x > lib/stray", APPROVING_REVIEWER, "after 3 attempts"),
    same_work_with_three_rounds: (json!(3), "echo same > src/a.txt", REJECTING_REVIEWER, "has to change"),
    same_work_with_unlimited_rounds: (
        json!("unlimited"),
        "echo same > src/a.txt",
        REJECTING_REVIEWER,
        "has to change",
    ),
}

/// `reviews` is how often `drive` should run the reviewer before it gives up.
fn a_reviewer_that_gives_no_usable_verdict_passes_nothing(reviewer: &str, reason: &str, reviews: usize) {
    let repo = with_waiting_goal("");
    assert_stopped_at(
        &repo.drive(NO_SANDBOX, &format!("{EDITING_WORKER}; {APPROVING_REVIEWER}"), reviewer),
        "failed",
        reason,
    );
    assert_eq!(repo.journal_events("g", "executed").len(), 1 + reviews);
    repo.on_goal("g", "record --status ready").ok();
    repo.drive(NO_SANDBOX, "false", APPROVING_REVIEWER).ok();
    assert_eq!(repo.journal_events("g", "frozen").len(), 1, "the work is not done again");
}

test_cases! {
    a_reviewer_that_gives_no_usable_verdict_passes_nothing;
    crashes: (&format!("{APPROVING_REVIEWER}; exit 3"), "exited 3", 3),
    writes_no_grades: (r#"echo 'Looks fine!' > "$WORK_PACKAGE_VERDICT""#, "cannot be taken in", 3),
    prints_its_verdict_instead_of_saving_it: (
        "echo 'SPEC: PASS'; echo 'QUALITY: PASS'",
        "gave no verdict",
        2,
    ),
}

#[test]
fn an_agent_that_hangs_and_ignores_signals_is_killed() {
    let repo = with_waiting_goal("");
    repo.on_goal("g", "start").ok();
    repo.exec_ok(NO_SANDBOX, EDITING_WORKER);
    repo.on_goal("g", "review").ok();
    let output = repo.drive(
        "--no-sandbox --timeout 3s",
        "false",
        &format!("trap '' TERM; {APPROVING_REVIEWER}; {HANG}"),
    );
    assert_stopped_at(&output, "failed", "the reviewer timed out");
    repo.assert_hung_script_ends();
}

#[test]
fn a_worker_that_exits_0_on_ctrl_c_has_not_finished() {
    let repo = with_waiting_goal("");
    let child = spawn_piped(repo.drive_command(
        NO_SANDBOX,
        &format!("trap 'exit 0' INT; echo half > src/a.txt; {HANG}"),
        APPROVING_REVIEWER,
    ));
    repo.wait_for_hang();
    repo.signal(&child, "INT");
    wait_for_output(child).refused(130, "incomplete");
    repo.drive("--no-sandbox --land", "echo whole >> src/a.txt", APPROVING_REVIEWER).ok();
    assert_eq!(read(repo.main.join("src/a.txt")), "half\nwhole\n");
}

#[test]
fn ctrl_c_ends_a_verification_too() {
    let repo = with_waiting_goal(&format!("--verify '{HANG}'"));
    let child = spawn_piped(repo.drive_command(NO_SANDBOX, EDITING_WORKER, APPROVING_REVIEWER));
    repo.wait_for_hang();
    repo.signal(&child, "INT");
    wait_for_output(child).refused(130, "incomplete");
    repo.assert_hung_script_ends();
    assert_eq!(repo.goal_status("g")["status"], "implemented");
}

#[test]
fn a_mistyped_or_missing_command_fails_no_goal() {
    let repo = with_waiting_goal("");
    repo.wp("drive --run r --no-sandbox --worker true").refused(2, "usage");
    assert_stopped_at(
        &repo.drive(NO_SANDBOX, "./no-such-script", APPROVING_REVIEWER),
        "in-progress",
        "exited 127",
    );
    repo.drive(NO_SANDBOX, EDITING_WORKER, APPROVING_REVIEWER).ok();
}

#[test]
fn another_workers_goal_is_left_alone_until_it_is_handed_over() {
    let repo = with_waiting_goal("");
    repo.on_goal("g", "start --worker ada").ok();
    assert_stopped_at(
        &repo.drive(NO_SANDBOX, EDITING_WORKER, APPROVING_REVIEWER),
        "in-progress",
        "claimed by ada",
    );
    repo.on_goal("g", "transfer --to drive-worker").ok();
    repo.drive(NO_SANDBOX, EDITING_WORKER, APPROVING_REVIEWER).ok();
}

#[test]
fn a_conflict_with_the_target_goes_to_the_worker_and_through_a_new_review() {
    let repo = with_waiting_goal("");
    repo.drive(NO_SANDBOX, "echo ours > src/b.txt", APPROVING_REVIEWER).ok();
    repo.sh("echo theirs > src/b.txt; git commit -qam moved");
    repo.drive(
        "--no-sandbox --land",
        "grep -q 'conflicts with it in src/b.txt' && echo both > src/b.txt",
        APPROVING_REVIEWER,
    )
    .ok();
    assert_eq!(repo.sh("git show main:src/b.txt"), "both");
    assert_eq!(repo.journal_events("g", "judged").len(), 2);
}

#[test]
fn the_users_own_edit_stops_a_landing_and_the_run_is_incomplete() {
    let repo = with_waiting_goal("");
    repo.sh("echo mine >> src/a.txt");
    assert_stopped_at(
        &repo.drive("--no-sandbox --land", EDITING_WORKER, APPROVING_REVIEWER),
        "verified",
        "src/a.txt",
    );
    assert_eq!(repo.sh("tail -1 src/a.txt"), "mine");
}

#[test]
fn goals_that_overlap_build_on_each_other_on_the_branch_named() {
    let goals = ["a", "b"].map(|id| json!({"id": id, "objective": "Do it.", "paths": ["src"]}));
    let repo = with_json_plan(json!({"policy": {"maxRounds": 0}, "goals": goals}));
    let line =
        "drive --run r --no-sandbox --land --onto next --worker 'echo $WORK_PACKAGE_GOAL >> src/b.txt'";
    assert_eq!(repo.wp(line).ok()["goals"][0]["unreviewed"], true);
    assert_eq!(repo.sh("git show next:src/b.txt; git rev-list --count main"), "bee\na\nb\n1");
}

#[test]
fn the_goal_in_the_environment_is_the_only_one_driven() {
    let mut repo = with_waiting_goal("");
    repo.create("other", "--path lib --no-start").ok();
    repo.set_env("WORK_PACKAGE_GOAL", "g");
    repo.drive(NO_SANDBOX, EDITING_WORKER, APPROVING_REVIEWER);
    assert_eq!(
        [repo.goal_status("g")["status"].take(), repo.goal_status("other")["status"].take()],
        ["verified", "ready"]
    );
}

#[test]
fn a_verification_that_is_cut_off_is_asked_to_end() {
    let repo = with_waiting_goal("--verify 'sh ~/check'");
    repo.write("check", format!("trap ': > ~/tidied; exit' TERM; {HANG}"));
    let child = spawn_piped(repo.drive_command(NO_SANDBOX, EDITING_WORKER, APPROVING_REVIEWER));
    repo.wait_for_hang();
    repo.signal(&child, "INT");
    assert_eq!(wait_for_output(child).exit, Some(130));
    repo.assert_hung_script_ends();
    assert!(repo.home.join("tidied").exists());
}

#[test]
fn a_goal_that_failed_a_mistyped_command_goes_on_with_the_right_one() {
    let repo = with_waiting_goal("--verify 'tesst -e src'");
    assert_stopped_at(&repo.drive(NO_SANDBOX, EDITING_WORKER, APPROVING_REVIEWER), "failed", "127");
    repo.on_goal("g", "decide --verify 'test -e src' --reason typo").ok();
    repo.on_goal("g", "record --status ready").ok();
    repo.drive(NO_SANDBOX, EDITING_WORKER, APPROVING_REVIEWER).ok();
}

#[test]
fn a_failing_verdict_counts_though_its_reviewer_fails_too() {
    let repo = with_waiting_goal("");
    repo.write("fail.md", "SPEC: PASS\nQUALITY: PASS\n- BLOCKER It drops a table.");
    let reviewer = format!(r#"mv ~/fail.md "$WORK_PACKAGE_VERDICT" && exit 1; {APPROVING_REVIEWER}"#);
    repo.drive(NO_SANDBOX, EDITING_WORKER, &reviewer).ok();
    assert_eq!(repo.journal_events("g", "frozen").len(), 2);
}

#[test]
fn a_round_whose_findings_are_waived_is_judged_again() {
    let repo = with_waiting_goal("");
    repo.on_goal("g", "start").ok();
    repo.exec_ok(NO_SANDBOX, EDITING_WORKER);
    repo.on_goal("g", "review").ok();
    repo.on_goal("g", "verdict --spec pass --quality fail --finding 'BLOCKER x'").ok();
    repo.on_goal("g", "decide --waive F1 --reason why").ok();
    assert!(as_str(&repo.goal_status("g")["next"]).contains(" verdict "));
    repo.drive(NO_SANDBOX, "false", APPROVING_REVIEWER).ok();
}

#[test]
fn a_report_blocks_its_goal_in_the_forms_that_models_write() {
    for report in [
        "**Final status:** ⛔ `BLOCKED` no database",
        "## Status\n\n**Blocked**: no database",
        "```\nnever closed\nStatus: blocked, no database",
    ] {
        let repo = with_waiting_goal("");
        repo.write("report.md", report);
        let worker =
            format!(r#"{EDITING_WORKER}; test ! -e ~/report.md || mv ~/report.md "$WORK_PACKAGE_REPORT""#);
        assert_stopped_at(&repo.drive(NO_SANDBOX, &worker, APPROVING_REVIEWER), "blocked", "no database");
        repo.on_goal("g", "record --status ready").ok();
        repo.drive(
            NO_SANDBOX,
            &format!(r#"{worker}; echo Done. >> "$WORK_PACKAGE_REPORT""#),
            APPROVING_REVIEWER,
        )
        .ok();
    }
}

#[test]
fn an_unclear_verdict_goes_back_to_the_reviewer_and_fails_no_round() {
    let repo = with_waiting_goal("");
    let reviewer = format!(
        r#"if grep -q 'PASS once it is tested' && test -e ~/asked; then {APPROVING_REVIEWER}
           else touch ~/asked; printf 'SPEC: PASS\nQUALITY: PASS once it is tested\n' > "$WORK_PACKAGE_VERDICT"; fi"#
    );
    repo.drive(NO_SANDBOX, EDITING_WORKER, &reviewer).ok();
    assert_eq!(repo.journal_events("g", "judged").len(), 1);
    assert_eq!(repo.journal_events("g", "frozen").len(), 1);
}

#[test]
fn work_that_breaks_the_suite_goes_back_to_its_worker() {
    let repo = with_json_plan(
        json!({"goals": [{"id": "g", "objective": "Do", "paths": ["src"], "verify": "true"}]}),
    );
    repo.configure(json!({"verify": ["test ! -e src/breaks"]}));
    repo.wp("init --trust").ok();
    let worker = "if grep -q 'came back: `test ! -e src/breaks`'; then mv src/breaks src/fine; else touch src/breaks; fi";
    repo.drive("--no-sandbox --land", worker, APPROVING_REVIEWER).ok();
    assert_eq!(repo.sh("git diff --name-only HEAD~"), "src/fine");
}

#[test]
fn the_whole_run_is_verified_when_its_last_goal_is_done() {
    let goal = |id, verify| json!({"id": id, "objective": "Do", "paths": ["last"], "verify": verify});
    let repo = with_json_plan(json!({"goals": [goal("a", "grep a last"), goal("b", "true")]}));
    let driven =
        repo.drive("--no-sandbox --land --onto feat", "echo $WORK_PACKAGE_GOAL > last", APPROVING_REVIEWER);
    assert!(driven.refused(4, "incomplete")["message"].to_string().contains("(a command of a)"));
    repo.on_goal("a", "decide --verify 'grep b last' --reason obsolete").ok();
    repo.drive("--no-sandbox --land", "false", "false").ok();
    assert_eq!(repo.sh("git rev-list --count main; git rev-list --count feat"), "1\n3");
}
