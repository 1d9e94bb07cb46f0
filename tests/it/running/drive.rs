//! `drive`, one situation at a time.

use serde_json::json;

use super::*;
use crate::harness::text;

const OPEN: &str = "--no-sandbox";
const EDIT: &str = "echo $WORK_PACKAGE_INVOCATION >> src/a.txt";

fn one_goal(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.create("g", &format!("--path src --no-start {flags}")).ok();
    sandbox
}

fn planned(plan: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("plan.json", plan.to_string());
    sandbox.wp("plan --run r --file ~/plan.json").ok();
    sandbox
}

/// Checks that the run is incomplete, and how its first goal was left.
#[track_caller]
fn assert_left(reply: &Reply, status: &str, reason: &str) {
    reply.refused(4, "incomplete");
    let goal = &reply.json()["goals"][0];
    assert!(goal["status"] == status && text(&goal["reason"]).contains(reason), "{goal}");
}

#[test]
fn a_goal_starts_when_it_is_ready_and_not_when_its_wave_is() {
    let goal =
        |id: &str, after: &[&str]| json!({"id": id, "objective": "Do it.", "paths": [id], "after": after});
    let sandbox =
        planned(json!({"goals": [goal("slow", &[]), goal("quick", &[]), goal("last", &["quick"])]}));
    let worker = "touch ~/$WORK_PACKAGE_GOAL.began; echo x > $WORK_PACKAGE_GOAL
        while test $WORK_PACKAGE_GOAL = slow && ! test -e ~/last.began; do sleep 0.05; done";
    drive(&sandbox, "--no-sandbox --jobs 2 --timeout 3m", worker, APPROVE).ok();
    assert_eq!(sandbox.sh("git rev-list --count main"), "1", "nothing lands unasked");
}

#[test]
fn no_more_agents_run_than_jobs_or_max_parallel_allow() {
    let goals = ["a", "b", "c"].map(|id| json!({"id": id, "objective": "Do it.", "paths": [id]}));
    for (policy, flags) in [(json!({}), "--jobs 1"), (json!({"maxParallel": 1}), "--jobs 3")] {
        let sandbox = planned(json!({"policy": policy, "goals": goals}));
        let worker = "mkdir ~/seat && echo x > $WORK_PACKAGE_GOAL && sleep 0.3 && rmdir ~/seat";
        drive(&sandbox, &format!("--no-sandbox {flags}"), worker, APPROVE).ok();
    }
}

#[test]
fn failed_tests_and_findings_reach_the_worker_as_text_and_are_never_run() {
    let sandbox = one_goal("--verify 'test -e ~/tested || { touch ~/tested; echo boom-$((6*7)); exit 1; }'");
    let finding = "'; touch ~/ran; $(touch ~/ran) `touch ~/ran`";
    sandbox.write(
        "fail.md",
        format!("SPEC: FAIL\nQUALITY: PASS\n## Findings\n- BLOCKER It says {finding} here.\n"),
    );
    let reviewer = format!("mv ~/fail.md \"$WORK_PACKAGE_VERDICT\" || {APPROVE}");
    drive(&sandbox, OPEN, &format!("cat >> ~/heard; {EDIT}"), &reviewer).ok();
    let heard = read(sandbox.home.join("heard"));
    assert!(heard.contains("boom-42") && heard.contains(finding), "{heard}");
    assert!(heard.contains("outbox/worker/report.md"), "{heard}");
    assert!(!sandbox.home.join("ran").exists());
}

#[test]
fn a_worker_that_never_mends_its_work_runs_out_of_tries_under_any_budget() {
    let reject = r#"printf 'SPEC: FAIL\nQUALITY: PASS\n' > "$WORK_PACKAGE_VERDICT""#;
    for (budget, worker, reviewer, reason) in [
        (json!(2), "echo x > lib/stray", APPROVE, "after 2 attempts"),
        (json!(0), "echo x > lib/stray", APPROVE, "after 3 attempts"),
        (json!(3), "echo same > src/a.txt", reject, "has to change"),
        (json!("unlimited"), "echo same > src/a.txt", reject, "has to change"),
    ] {
        let goals = json!([{"id": "g", "objective": "Do it.", "paths": ["src"]}]);
        let sandbox = planned(json!({"policy": {"maxRounds": budget}, "goals": goals}));
        assert_left(&drive(&sandbox, "--no-sandbox --land", worker, reviewer), "failed", reason);
        assert_eq!(sandbox.sh("git rev-list --count main"), "1");
    }
}

#[test]
fn a_reviewer_that_crashes_babbles_or_says_nothing_passes_nothing() {
    for (reviewer, reason, reviews) in [
        (format!("{APPROVE}; exit 3"), "exited 3", 2),
        (r#"echo 'Looks fine!' > "$WORK_PACKAGE_VERDICT""#.to_owned(), "cannot be taken in", 3),
        ("echo 'SPEC: PASS'; echo 'QUALITY: PASS'".to_owned(), "gave no verdict", 2),
    ] {
        let sandbox = one_goal("");
        assert_left(&drive(&sandbox, OPEN, &format!("{EDIT}; {APPROVE}"), &reviewer), "failed", reason);
        assert_eq!(events(&sandbox, "g", "executed").len(), 1 + reviews);
        sandbox.on("g", "record --status ready").ok();
        drive(&sandbox, OPEN, "false", APPROVE).ok();
        assert_eq!(events(&sandbox, "g", "frozen").len(), 1, "the work is not done again");
    }
}

#[test]
fn an_agent_that_hangs_and_ignores_signals_is_killed() {
    let sandbox = one_goal("");
    sandbox.on("g", "start").ok();
    exec_ok(&sandbox, OPEN, EDIT);
    sandbox.on("g", "review").ok();
    let reply =
        drive(&sandbox, "--no-sandbox --timeout 3s", "false", &format!("trap '' TERM; {APPROVE}; {HANG}"));
    assert_left(&reply, "failed", "the reviewer timed out");
    assert_hung_script_ends(&sandbox);
}

#[test]
fn a_worker_that_leaves_politely_on_ctrl_c_has_not_finished() {
    let sandbox = one_goal("");
    let child = spawn(drive_command(
        &sandbox,
        OPEN,
        &format!("trap 'exit 0' INT; echo half > src/a.txt; {HANG}"),
        APPROVE,
    ));
    wait_for_hang(&sandbox);
    signal(&sandbox, &child, "INT");
    finish(child).refused(130, "incomplete");
    drive(&sandbox, "--no-sandbox --land", "echo whole >> src/a.txt", APPROVE).ok();
    assert_eq!(read(sandbox.main.join("src/a.txt")), "half\nwhole\n");
}

#[test]
fn ctrl_c_ends_a_verification_too() {
    let sandbox = one_goal(&format!("--verify '{HANG}'"));
    let child = spawn(drive_command(&sandbox, OPEN, EDIT, APPROVE));
    wait_for_hang(&sandbox);
    signal(&sandbox, &child, "INT");
    finish(child).refused(130, "incomplete");
    assert_hung_script_ends(&sandbox);
    assert_eq!(sandbox.status("g")["status"], "implemented");
}

#[test]
fn a_mistyped_or_missing_command_quarantines_nothing() {
    let sandbox = one_goal("");
    sandbox.wp("drive --run r --no-sandbox --worker true").refused(2, "usage");
    assert_left(&drive(&sandbox, OPEN, "./no-such-script", APPROVE), "in-progress", "exited 127");
    drive(&sandbox, OPEN, EDIT, APPROVE).ok();
}

#[test]
fn another_workers_goal_is_left_alone_until_it_is_handed_over() {
    let sandbox = one_goal("");
    sandbox.on("g", "start --worker ada").ok();
    assert_left(&drive(&sandbox, OPEN, EDIT, APPROVE), "in-progress", "claimed by ada");
    sandbox.on("g", "transfer --to drive-worker").ok();
    drive(&sandbox, OPEN, EDIT, APPROVE).ok();
}

#[test]
fn a_conflict_with_the_target_goes_to_the_worker_and_through_a_new_review() {
    let sandbox = one_goal("");
    drive(&sandbox, OPEN, "echo ours > src/b.txt", APPROVE).ok();
    sandbox.sh("echo theirs > src/b.txt; git commit -qam moved");
    drive(
        &sandbox,
        "--no-sandbox --land",
        "grep -q 'conflicts with it in src/b.txt' && echo both > src/b.txt",
        APPROVE,
    )
    .ok();
    assert_eq!(sandbox.sh("git show main:src/b.txt"), "both");
    assert_eq!(events(&sandbox, "g", "judged").len(), 2);
}

#[test]
fn the_users_own_edit_stops_a_landing_and_the_run_is_incomplete() {
    let sandbox = one_goal("");
    sandbox.sh("echo mine >> src/a.txt");
    assert_left(&drive(&sandbox, "--no-sandbox --land", EDIT, APPROVE), "verified", "src/a.txt");
    assert_eq!(sandbox.sh("tail -1 src/a.txt"), "mine");
}

#[test]
fn goals_that_overlap_build_on_each_other_on_the_branch_named() {
    let goals = ["a", "b"].map(|id| json!({"id": id, "objective": "Do it.", "paths": ["src"]}));
    let sandbox = planned(json!({"policy": {"maxRounds": 0}, "goals": goals}));
    let line =
        "drive --run r --no-sandbox --land --onto next --worker 'echo $WORK_PACKAGE_GOAL >> src/b.txt'";
    assert_eq!(sandbox.wp(line).ok()["goals"][0]["unreviewed"], true);
    assert_eq!(sandbox.sh("git show next:src/b.txt; git rev-list --count main"), "bee\na\nb\n1");
}

#[test]
fn the_goal_in_the_environment_is_the_only_one_driven() {
    let mut sandbox = one_goal("");
    sandbox.create("other", "--path lib --no-start").ok();
    sandbox.env.push(("WORK_PACKAGE_GOAL".to_owned(), "g".to_owned()));
    drive(&sandbox, OPEN, EDIT, APPROVE);
    assert_eq!(
        [sandbox.status("g")["status"].take(), sandbox.status("other")["status"].take()],
        ["verified", "ready"]
    );
}

#[test]
fn a_verification_that_is_cut_off_is_asked_to_end() {
    let sandbox = one_goal("--verify 'sh ~/check'");
    sandbox.write("check", format!("trap ': > ~/tidied; exit' TERM; {HANG}"));
    let child = spawn(drive_command(&sandbox, OPEN, EDIT, APPROVE));
    wait_for_hang(&sandbox);
    signal(&sandbox, &child, "INT");
    assert_eq!(finish(child).exit, Some(130));
    assert_hung_script_ends(&sandbox);
    assert!(sandbox.home.join("tidied").exists());
}

#[test]
fn a_goal_that_failed_a_mistyped_command_goes_on_with_the_right_one() {
    let sandbox = one_goal("--verify 'tesst -e src'");
    assert_left(&drive(&sandbox, OPEN, EDIT, APPROVE), "failed", "127");
    sandbox.on("g", "decide --verify 'test -e src' --reason typo").ok();
    sandbox.on("g", "record --status ready").ok();
    drive(&sandbox, OPEN, EDIT, APPROVE).ok();
}

#[test]
fn a_failing_verdict_counts_though_its_reviewer_fails_too() {
    let sandbox = one_goal("");
    sandbox.write("fail.md", "SPEC: PASS\nQUALITY: PASS\n- BLOCKER It drops a table.");
    let reviewer = format!(r#"mv ~/fail.md "$WORK_PACKAGE_VERDICT" && exit 1; {APPROVE}"#);
    drive(&sandbox, OPEN, EDIT, &reviewer).ok();
    assert_eq!(events(&sandbox, "g", "frozen").len(), 2);
}

#[test]
fn a_round_whose_findings_are_waived_is_judged_again() {
    let sandbox = one_goal("");
    sandbox.on("g", "start").ok();
    exec_ok(&sandbox, OPEN, EDIT);
    sandbox.on("g", "review").ok();
    sandbox.on("g", "verdict --spec pass --quality fail --finding 'BLOCKER x'").ok();
    sandbox.on("g", "decide --waive F1 --reason why").ok();
    assert!(text(&sandbox.status("g")["next"]).contains(" verdict "));
    drive(&sandbox, OPEN, "false", APPROVE).ok();
}

#[test]
fn a_report_declares_a_block_as_models_write_one() {
    for report in
        ["## Status\nBlocked users get a 403.", "## Status\n- Blocked: no", "Status: blocked_users is done"]
    {
        assert_eq!(work_package::formats::forms::report_blocker(report), None, "{report:?}");
    }
    for report in [
        "**Final status:** ⛔ `BLOCKED` no database",
        "## Status\n\n**Blocked**: no database",
        "```\nnever closed\nStatus: blocked, no database",
    ] {
        let sandbox = one_goal("");
        sandbox.write("report.md", report);
        let worker = format!(r#"{EDIT}; test ! -e ~/report.md || mv ~/report.md "$WORK_PACKAGE_REPORT""#);
        assert_left(&drive(&sandbox, OPEN, &worker, APPROVE), "blocked", "no database");
        sandbox.on("g", "record --status ready").ok();
        drive(&sandbox, OPEN, &format!(r#"{worker}; echo Done. >> "$WORK_PACKAGE_REPORT""#), APPROVE).ok();
    }
}

#[test]
fn an_unclear_verdict_goes_back_to_the_reviewer_and_fails_no_round() {
    let sandbox = one_goal("");
    let reviewer = format!(
        r#"if grep -q 'PASS once it is tested' && test -e ~/asked; then {APPROVE}
           else touch ~/asked; printf 'SPEC: PASS\nQUALITY: PASS once it is tested\n' > "$WORK_PACKAGE_VERDICT"; fi"#
    );
    drive(&sandbox, OPEN, EDIT, &reviewer).ok();
    assert_eq!((events(&sandbox, "g", "judged").len(), events(&sandbox, "g", "frozen").len()), (1, 1));
}

#[test]
fn work_that_breaks_the_suite_goes_back_to_its_worker() {
    let sandbox =
        planned(json!({"goals": [{"id": "g", "objective": "Do", "paths": ["src"], "verify": "true"}]}));
    sandbox.configure(json!({"verify": ["test ! -e src/breaks"]}));
    sandbox.wp("init --trust").ok();
    let worker = "if grep -q 'came back: `test ! -e src/breaks`'; then mv src/breaks src/fine; else touch src/breaks; fi";
    drive(&sandbox, "--no-sandbox --land", worker, APPROVE).ok();
    assert_eq!(sandbox.sh("git diff --name-only HEAD~"), "src/fine");
}

#[test]
fn the_whole_run_is_verified_when_its_last_goal_is_done() {
    let goal = |id, verify| json!({"id": id, "objective": "Do", "paths": ["last"], "verify": verify});
    let sandbox = planned(json!({"goals": [goal("a", "grep a last"), goal("b", "true")]}));
    let driven =
        drive(&sandbox, "--no-sandbox --land --onto feat", "echo $WORK_PACKAGE_GOAL > last", APPROVE);
    assert!(driven.refused(4, "incomplete")["message"].to_string().contains("(a command of a)"));
    sandbox.on("a", "decide --verify 'grep b last' --reason obsolete").ok();
    drive(&sandbox, "--no-sandbox --land", "false", "false").ok();
    assert_eq!(sandbox.sh("git rev-list --count main; git rev-list --count feat"), "1\n3");
}
