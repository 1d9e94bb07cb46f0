//! `drive`, one situation at a time.

use serde_json::{Value, json};

use crate::harness::{
    APPROVING_REVIEWER, CommandOutput, HANG, NO_SANDBOX, TestRepo, as_str, read, spawn_piped, wait_for_output,
};

const EDIT: &str = "echo $WORK_PACKAGE_INVOCATION >> src/a.txt";

fn one_goal(flags: &str) -> TestRepo {
    let repo = TestRepo::new();
    repo.create("g", &format!("--path src --no-start {flags}")).ok();
    repo
}

fn planned(plan: Value) -> TestRepo {
    let repo = TestRepo::new();
    repo.write("plan.json", plan.to_string());
    repo.wp("plan --run r --file ~/plan.json").ok();
    repo
}

/// Checks that the run is incomplete, and how its first goal was left.
#[track_caller]
fn assert_left(reply: &CommandOutput, status: &str, reason: &str) {
    reply.refused(4, "incomplete");
    let goal = &reply.json()["goals"][0];
    assert!(goal["status"] == status && as_str(&goal["reason"]).contains(reason), "{goal}");
}

#[test]
fn a_goal_starts_when_it_is_ready_and_not_when_its_wave_is() {
    let goal =
        |id: &str, after: &[&str]| json!({"id": id, "objective": "Do it.", "paths": [id], "after": after});
    let repo = planned(json!({"goals": [goal("slow", &[]), goal("quick", &[]), goal("last", &["quick"])]}));
    let worker = "touch ~/$WORK_PACKAGE_GOAL.began; echo x > $WORK_PACKAGE_GOAL
        while test $WORK_PACKAGE_GOAL = slow && ! test -e ~/last.began; do sleep 0.05; done";
    repo.drive("--no-sandbox --jobs 2 --timeout 3m", worker, APPROVING_REVIEWER).ok();
    assert_eq!(repo.sh("git rev-list --count main"), "1", "nothing lands unasked");
}

#[test]
fn no_more_agents_run_than_jobs_or_max_parallel_allow() {
    let goals = ["a", "b", "c"].map(|id| json!({"id": id, "objective": "Do it.", "paths": [id]}));
    for (policy, flags) in [(json!({}), "--jobs 1"), (json!({"maxParallel": 1}), "--jobs 3")] {
        let repo = planned(json!({"policy": policy, "goals": goals}));
        let worker = "mkdir ~/seat && echo x > $WORK_PACKAGE_GOAL && sleep 0.3 && rmdir ~/seat";
        repo.drive(&format!("--no-sandbox {flags}"), worker, APPROVING_REVIEWER).ok();
    }
}

#[test]
fn failed_tests_and_findings_reach_the_worker_as_text_and_are_never_run() {
    let repo = one_goal("--verify 'test -e ~/tested || { touch ~/tested; echo boom-$((6*7)); exit 1; }'");
    let finding = "'; touch ~/ran; $(touch ~/ran) `touch ~/ran`";
    repo.write(
        "fail.md",
        format!("SPEC: FAIL\nQUALITY: PASS\n## Findings\n- BLOCKER It says {finding} here.\n"),
    );
    let reviewer = format!("mv ~/fail.md \"$WORK_PACKAGE_VERDICT\" || {APPROVING_REVIEWER}");
    repo.drive(NO_SANDBOX, &format!("cat >> ~/heard; {EDIT}"), &reviewer).ok();
    let heard = read(repo.home.join("heard"));
    assert!(heard.contains("boom-42") && heard.contains(finding), "{heard}");
    assert!(heard.contains("outbox/worker/report.md"), "{heard}");
    assert!(!repo.home.join("ran").exists());
}

#[test]
fn a_worker_that_never_mends_its_work_runs_out_of_tries_under_any_budget() {
    let reject = r#"printf 'SPEC: FAIL\nQUALITY: PASS\n' > "$WORK_PACKAGE_VERDICT""#;
    for (budget, worker, reviewer, reason) in [
        (json!(2), "echo x > lib/stray", APPROVING_REVIEWER, "after 2 attempts"),
        (json!(0), "echo x > lib/stray", APPROVING_REVIEWER, "after 3 attempts"),
        (json!(3), "echo same > src/a.txt", reject, "has to change"),
        (json!("unlimited"), "echo same > src/a.txt", reject, "has to change"),
    ] {
        let goals = json!([{"id": "g", "objective": "Do it.", "paths": ["src"]}]);
        let repo = planned(json!({"policy": {"maxRounds": budget}, "goals": goals}));
        assert_left(&repo.drive("--no-sandbox --land", worker, reviewer), "failed", reason);
        assert_eq!(repo.sh("git rev-list --count main"), "1");
    }
}

#[test]
fn a_reviewer_that_crashes_babbles_or_says_nothing_passes_nothing() {
    for (reviewer, reason, reviews) in [
        (format!("{APPROVING_REVIEWER}; exit 3"), "exited 3", 2),
        (r#"echo 'Looks fine!' > "$WORK_PACKAGE_VERDICT""#.to_owned(), "cannot be taken in", 3),
        ("echo 'SPEC: PASS'; echo 'QUALITY: PASS'".to_owned(), "gave no verdict", 2),
    ] {
        let repo = one_goal("");
        assert_left(
            &repo.drive(NO_SANDBOX, &format!("{EDIT}; {APPROVING_REVIEWER}"), &reviewer),
            "failed",
            reason,
        );
        assert_eq!(repo.journal_events("g", "executed").len(), 1 + reviews);
        repo.on_goal("g", "record --status ready").ok();
        repo.drive(NO_SANDBOX, "false", APPROVING_REVIEWER).ok();
        assert_eq!(repo.journal_events("g", "frozen").len(), 1, "the work is not done again");
    }
}

#[test]
fn an_agent_that_hangs_and_ignores_signals_is_killed() {
    let repo = one_goal("");
    repo.on_goal("g", "start").ok();
    repo.exec_ok(NO_SANDBOX, EDIT);
    repo.on_goal("g", "review").ok();
    let reply = repo.drive(
        "--no-sandbox --timeout 3s",
        "false",
        &format!("trap '' TERM; {APPROVING_REVIEWER}; {HANG}"),
    );
    assert_left(&reply, "failed", "the reviewer timed out");
    repo.assert_hung_script_ends();
}

#[test]
fn a_worker_that_leaves_politely_on_ctrl_c_has_not_finished() {
    let repo = one_goal("");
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
    let repo = one_goal(&format!("--verify '{HANG}'"));
    let child = spawn_piped(repo.drive_command(NO_SANDBOX, EDIT, APPROVING_REVIEWER));
    repo.wait_for_hang();
    repo.signal(&child, "INT");
    wait_for_output(child).refused(130, "incomplete");
    repo.assert_hung_script_ends();
    assert_eq!(repo.goal_status("g")["status"], "implemented");
}

#[test]
fn a_mistyped_or_missing_command_quarantines_nothing() {
    let repo = one_goal("");
    repo.wp("drive --run r --no-sandbox --worker true").refused(2, "usage");
    assert_left(&repo.drive(NO_SANDBOX, "./no-such-script", APPROVING_REVIEWER), "in-progress", "exited 127");
    repo.drive(NO_SANDBOX, EDIT, APPROVING_REVIEWER).ok();
}

#[test]
fn another_workers_goal_is_left_alone_until_it_is_handed_over() {
    let repo = one_goal("");
    repo.on_goal("g", "start --worker ada").ok();
    assert_left(&repo.drive(NO_SANDBOX, EDIT, APPROVING_REVIEWER), "in-progress", "claimed by ada");
    repo.on_goal("g", "transfer --to drive-worker").ok();
    repo.drive(NO_SANDBOX, EDIT, APPROVING_REVIEWER).ok();
}

#[test]
fn a_conflict_with_the_target_goes_to_the_worker_and_through_a_new_review() {
    let repo = one_goal("");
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
    let repo = one_goal("");
    repo.sh("echo mine >> src/a.txt");
    assert_left(&repo.drive("--no-sandbox --land", EDIT, APPROVING_REVIEWER), "verified", "src/a.txt");
    assert_eq!(repo.sh("tail -1 src/a.txt"), "mine");
}

#[test]
fn goals_that_overlap_build_on_each_other_on_the_branch_named() {
    let goals = ["a", "b"].map(|id| json!({"id": id, "objective": "Do it.", "paths": ["src"]}));
    let repo = planned(json!({"policy": {"maxRounds": 0}, "goals": goals}));
    let line =
        "drive --run r --no-sandbox --land --onto next --worker 'echo $WORK_PACKAGE_GOAL >> src/b.txt'";
    assert_eq!(repo.wp(line).ok()["goals"][0]["unreviewed"], true);
    assert_eq!(repo.sh("git show next:src/b.txt; git rev-list --count main"), "bee\na\nb\n1");
}

#[test]
fn the_goal_in_the_environment_is_the_only_one_driven() {
    let mut repo = one_goal("");
    repo.create("other", "--path lib --no-start").ok();
    repo.set_env("WORK_PACKAGE_GOAL", "g");
    repo.drive(NO_SANDBOX, EDIT, APPROVING_REVIEWER);
    assert_eq!(
        [repo.goal_status("g")["status"].take(), repo.goal_status("other")["status"].take()],
        ["verified", "ready"]
    );
}

#[test]
fn a_verification_that_is_cut_off_is_asked_to_end() {
    let repo = one_goal("--verify 'sh ~/check'");
    repo.write("check", format!("trap ': > ~/tidied; exit' TERM; {HANG}"));
    let child = spawn_piped(repo.drive_command(NO_SANDBOX, EDIT, APPROVING_REVIEWER));
    repo.wait_for_hang();
    repo.signal(&child, "INT");
    assert_eq!(wait_for_output(child).exit, Some(130));
    repo.assert_hung_script_ends();
    assert!(repo.home.join("tidied").exists());
}

#[test]
fn a_goal_that_failed_a_mistyped_command_goes_on_with_the_right_one() {
    let repo = one_goal("--verify 'tesst -e src'");
    assert_left(&repo.drive(NO_SANDBOX, EDIT, APPROVING_REVIEWER), "failed", "127");
    repo.on_goal("g", "decide --verify 'test -e src' --reason typo").ok();
    repo.on_goal("g", "record --status ready").ok();
    repo.drive(NO_SANDBOX, EDIT, APPROVING_REVIEWER).ok();
}

#[test]
fn a_failing_verdict_counts_though_its_reviewer_fails_too() {
    let repo = one_goal("");
    repo.write("fail.md", "SPEC: PASS\nQUALITY: PASS\n- BLOCKER It drops a table.");
    let reviewer = format!(r#"mv ~/fail.md "$WORK_PACKAGE_VERDICT" && exit 1; {APPROVING_REVIEWER}"#);
    repo.drive(NO_SANDBOX, EDIT, &reviewer).ok();
    assert_eq!(repo.journal_events("g", "frozen").len(), 2);
}

#[test]
fn a_round_whose_findings_are_waived_is_judged_again() {
    let repo = one_goal("");
    repo.on_goal("g", "start").ok();
    repo.exec_ok(NO_SANDBOX, EDIT);
    repo.on_goal("g", "review").ok();
    repo.on_goal("g", "verdict --spec pass --quality fail --finding 'BLOCKER x'").ok();
    repo.on_goal("g", "decide --waive F1 --reason why").ok();
    assert!(as_str(&repo.goal_status("g")["next"]).contains(" verdict "));
    repo.drive(NO_SANDBOX, "false", APPROVING_REVIEWER).ok();
}

#[test]
fn a_report_declares_a_block_as_models_write_one() {
    for report in [
        "**Final status:** ⛔ `BLOCKED` no database",
        "## Status\n\n**Blocked**: no database",
        "```\nnever closed\nStatus: blocked, no database",
    ] {
        let repo = one_goal("");
        repo.write("report.md", report);
        let worker = format!(r#"{EDIT}; test ! -e ~/report.md || mv ~/report.md "$WORK_PACKAGE_REPORT""#);
        assert_left(&repo.drive(NO_SANDBOX, &worker, APPROVING_REVIEWER), "blocked", "no database");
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
    let repo = one_goal("");
    let reviewer = format!(
        r#"if grep -q 'PASS once it is tested' && test -e ~/asked; then {APPROVING_REVIEWER}
           else touch ~/asked; printf 'SPEC: PASS\nQUALITY: PASS once it is tested\n' > "$WORK_PACKAGE_VERDICT"; fi"#
    );
    repo.drive(NO_SANDBOX, EDIT, &reviewer).ok();
    assert_eq!((repo.journal_events("g", "judged").len(), repo.journal_events("g", "frozen").len()), (1, 1));
}

#[test]
fn work_that_breaks_the_suite_goes_back_to_its_worker() {
    let repo =
        planned(json!({"goals": [{"id": "g", "objective": "Do", "paths": ["src"], "verify": "true"}]}));
    repo.configure(json!({"verify": ["test ! -e src/breaks"]}));
    repo.wp("init --trust").ok();
    let worker = "if grep -q 'came back: `test ! -e src/breaks`'; then mv src/breaks src/fine; else touch src/breaks; fi";
    repo.drive("--no-sandbox --land", worker, APPROVING_REVIEWER).ok();
    assert_eq!(repo.sh("git diff --name-only HEAD~"), "src/fine");
}

#[test]
fn the_whole_run_is_verified_when_its_last_goal_is_done() {
    let goal = |id, verify| json!({"id": id, "objective": "Do", "paths": ["last"], "verify": verify});
    let repo = planned(json!({"goals": [goal("a", "grep a last"), goal("b", "true")]}));
    let driven =
        repo.drive("--no-sandbox --land --onto feat", "echo $WORK_PACKAGE_GOAL > last", APPROVING_REVIEWER);
    assert!(driven.refused(4, "incomplete")["message"].to_string().contains("(a command of a)"));
    repo.on_goal("a", "decide --verify 'grep b last' --reason obsolete").ok();
    repo.drive("--no-sandbox --land", "false", "false").ok();
    assert_eq!(repo.sh("git rev-list --count main; git rev-list --count feat"), "1\n3");
}
