//! `drive` when something other than the work goes wrong: outages, crashes, flaky tests and the user's own edits.

use serde_json::json;

use crate::harness::{APPROVING_REVIEWER, NO_SANDBOX, TestRepo, WRITES_OWN_FILE, as_str, plan_goal, read};

const FOUR_GOALS: [&str; 4] = ["a", "b", "c", "d"];

#[test]
fn an_outage_costs_no_goal_anything_and_is_probed_by_one_agent_at_a_time() {
    let goals = FOUR_GOALS.map(|id| plan_goal(id, json!({})));
    let repo = TestRepo::with_plan(json!({"maxRounds": 1}), &goals);
    // All four are running when the outage begins. It ends with the fourth probe.
    let worker = format!(
        "if mkdir ~/met-$WORK_PACKAGE_GOAL; then until [ $(ls -d ~/met-* | wc -l) = 4 ]; do sleep 0.05; done; exit 75; fi
         if [ ! -e ~/is-up ]; then
             mkdir ~/probing || touch ~/overlapped; sleep 0.1; echo >> ~/probes; rmdir ~/probing
             [ $(wc -l < ~/probes) = 4 ] || exit 75; touch ~/is-up
         fi; {WRITES_OWN_FILE}"
    );
    repo.drive("--no-sandbox --land", &worker, APPROVING_REVIEWER).ok();
    assert!(!repo.home.join("overlapped").exists());
    assert_eq!(read(repo.home.join("probes")).len(), 4);
    assert!(FOUR_GOALS.iter().all(|goal| repo.journal_events(goal, "returned").is_empty()));
}

#[test]
fn an_outage_that_outlasts_the_wait_fails_no_goal_and_the_same_command_resumes() {
    let repo = TestRepo::with_planned_goals(&["a", "b"]);
    let reviewer =
        format!("[ -e ~/is-up ] || {{ echo 'The model is away'; exit 75; }}; {APPROVING_REVIEWER}");
    let drive = || repo.drive("--no-sandbox --max-wait 500ms", WRITES_OWN_FILE, &reviewer);
    let output = drive();
    assert!(as_str(&output.refused(4, "agent_unavailable")["message"]).contains("The model is away"));
    assert_eq!(output.json()["stoppedBy"], "agent-unavailable");
    assert_eq!(repo.statuses(), ["implemented", "implemented"]);

    repo.write("is-up", "");
    drive().ok();
    assert_eq!(repo.journal_events("a", "frozen").len(), 1);
}

#[test]
fn goals_that_wait_for_one_agent_leave_their_seats_to_goals_with_another() {
    let goals = [("a", "away"), ("b", "away"), ("c", "here")]
        .map(|(id, agent)| plan_goal(id, json!({"agent": agent})));
    let repo = TestRepo::new();
    let alone = format!("mkdir ~/seat || touch ~/overlapped; sleep 0.1; rmdir ~/seat; {WRITES_OWN_FILE}");
    let away = format!("[ -e ~/is-up ] || exit 75; {alone}");
    let here = format!("touch ~/is-up; {alone}");
    repo.configure_and_trust(json!({"agents": {"away": {"command": away}, "here": {"command": here}}}));
    repo.import_plan(&json!({"goals": goals}).to_string(), "").ok();
    repo.drive("--no-sandbox --jobs 1 --max-wait 1m", "false", APPROVING_REVIEWER).ok();
    assert!(!repo.home.join("overlapped").exists());
}

#[test]
fn a_crash_gets_two_more_tries_and_its_goal_needs_no_new_brief() {
    let repo = TestRepo::with_planned_goals(&["bad", "good"]);
    let worker = format!("[ $WORK_PACKAGE_GOAL = good ] || exit 1; {WRITES_OWN_FILE}");
    repo.drive("--no-sandbox --jobs 1", &worker, APPROVING_REVIEWER).refused(4, "incomplete");
    assert_eq!(repo.statuses(), ["failed", "verified"]);
    assert_eq!(repo.journal_events("bad", "executed").len(), 3);

    assert_eq!(repo.next_step("bad").unwrap(), "record --status ready");
    repo.on_goal("bad", "record --status ready").ok();
    repo.drive(NO_SANDBOX, WRITES_OWN_FILE, APPROVING_REVIEWER).ok();
}

fn an_agent_that_crashes_on_every_goal_fails_none(goals: &[&str], jobs: usize, worker: &str, reviewer: &str) {
    let repo = TestRepo::with_planned_goals(goals);
    let error =
        repo.drive(&format!("--no-sandbox --jobs {jobs}"), worker, reviewer).refused(4, "agent_unavailable");
    assert!(as_str(&error["message"]).contains("exited 3"), "{error}");
    assert!(!repo.statuses().contains(&"failed".to_owned()));
    repo.drive(NO_SANDBOX, WRITES_OWN_FILE, APPROVING_REVIEWER).ok();
}

test_cases! {
    an_agent_that_crashes_on_every_goal_fails_none;
    one_at_a_time: (&FOUR_GOALS, 1, "exit 3", APPROVING_REVIEWER),
    side_by_side: (&FOUR_GOALS, 4, "exit 3", APPROVING_REVIEWER),
    with_only_two_goals: (&["a", "b"], 4, "exit 3", APPROVING_REVIEWER),
    as_the_reviewer: (&FOUR_GOALS, 2, WRITES_OWN_FILE, "exit 3"),
}

#[test]
fn goals_that_crash_are_to_blame_if_a_slower_one_then_succeeds() {
    let repo = TestRepo::with_planned_goals(&FOUR_GOALS);
    let worker = format!(
        "if [ $WORK_PACKAGE_GOAL != a ]; then until [ -e ~/began ]; do sleep 0.05; done; echo >> ~/crashes; exit 1; fi
         touch ~/began ~/crashes; until [ $(wc -l < ~/crashes) = 9 ]; do sleep 0.05; done; sleep 0.5; {WRITES_OWN_FILE}"
    );
    repo.drive(NO_SANDBOX, &worker, APPROVING_REVIEWER).refused(4, "incomplete");
    assert_eq!(repo.statuses(), ["verified", "failed", "failed", "failed"]);
}

#[test]
fn a_test_that_passes_on_its_second_try_is_flaky_and_the_reviewer_is_told() {
    let goal = plan_goal("a", json!({"verify": ["true", "! mkdir ~/failed-once"]}));
    let repo = TestRepo::with_plan(json!({"maxRounds": 1}), &[goal]);
    let summary =
        repo.drive(NO_SANDBOX, WRITES_OWN_FILE, &format!("cat > ~/handoff; {APPROVING_REVIEWER}")).ok();
    assert_eq!(summary["goals"][0]["flaky"], json!(["! mkdir ~/failed-once"]));
    assert_eq!(repo.journal_events("a", "tested")[0]["run"]["results"][1]["flaky"], true);
    assert!(read(repo.home.join("handoff")).contains("`true` passed; `! mkdir ~/failed-once` is flaky"));
}

#[test]
fn a_test_cannot_pass_on_what_its_first_try_left_behind() {
    let goal = plan_goal("a", json!({"verify": "[ -e left.log ] || { touch left.log; false; }"}));
    let repo = TestRepo::with_plan(json!({"maxRounds": 1}), &[goal]);
    repo.drive(NO_SANDBOX, WRITES_OWN_FILE, APPROVING_REVIEWER).refused(4, "incomplete");
    assert_eq!(repo.statuses(), ["failed"]);
}

/// `until` is what the second goal's worker waits for, after it has taken the user's edit out of the way.
fn a_landing_that_meets_the_users_edit_is_tried_again(backoff: &str, until: &str) {
    let goals = [plan_goal("a", json!({"paths": ["README.md"]})), plan_goal("b", json!({"after": ["a"]}))];
    let repo = TestRepo::with_plan(json!({}), &goals);
    repo.sh("echo mine >> README.md");
    let worker = format!(
        "if [ $WORK_PACKAGE_GOAL = a ]; then echo ours >> README.md; exit; fi
         echo readme > ~/repo/README.md; until {until}; do sleep 0.05; done; {WRITES_OWN_FILE}"
    );
    let flags = format!("--no-sandbox --land --timeout 1m --backoff {backoff}");
    let output = repo.drive(&flags, &worker, APPROVING_REVIEWER);
    output.ok();
    assert!(output.stderr.contains("a will land later"), "{}", output.stderr);
    assert_eq!(repo.journal_events("a", "frozen").len(), 1, "it is neither rebased nor reviewed again");
}

test_cases! {
    a_landing_that_meets_the_users_edit_is_tried_again;
    while_other_goals_work: ("500ms", "grep -q ours ~/repo/README.md"),
    before_drive_ends: ("1h", "true"),
}

#[test]
fn a_failed_setup_keeps_its_log() {
    let repo = TestRepo::with_planned_goal();
    repo.configure_and_trust(json!({"setup": ["echo cause-$((6*7)); exit 1"]}));
    let output = repo.drive(NO_SANDBOX, WRITES_OWN_FILE, APPROVING_REVIEWER);
    let log = repo.package_dir("a").join("setup-1.log");
    assert_eq!(read(&log), "cause-42\n");
    assert!(as_str(&output.json()["goals"][0]["next"]).contains(log.to_str().unwrap()));
    assert_eq!(repo.statuses(), ["ready"]);
    repo.assert_healthy();
}
