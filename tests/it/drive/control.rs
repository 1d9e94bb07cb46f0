//! How a person steers and follows a `drive`: `--goal`, `--drain`, `--max-time`, `notify` and the live lines.

use serde_json::{Value, json};

use crate::harness::{
    APPROVING_REVIEWER, BINARY, NO_SANDBOX, TestRepo, WRITES_OWN_FILE, as_str, plan_goal, read, spawn_piped,
    wait_for_output, wait_until,
};

#[test]
fn with_one_goal_only_its_result_decides_the_exit_status() {
    let repo = TestRepo::with_planned_goals(&["a", "b"]);
    let summary = repo.drive("--no-sandbox --land --goal a", WRITES_OWN_FILE, APPROVING_REVIEWER).ok();
    assert_eq!(summary["complete"], false);
    let error =
        repo.drive("--no-sandbox --land --goal b", "true", APPROVING_REVIEWER).refused(4, "incomplete");
    assert!(as_str(&error["message"]).starts_with("b is failed"), "{error}");
    repo.drive("--no-sandbox --land --goal a", "false", "false").ok();
}

#[test]
fn a_drained_drive_finishes_what_is_running_and_the_next_one_goes_on() {
    let repo = TestRepo::with_planned_goals(&["a", "b"]);
    assert_eq!(repo.wp("drive --run r --drain").ok()["draining"], false);
    let worker = format!("touch ~/began; until [ -e ~/go ]; do sleep 0.05; done; {WRITES_OWN_FILE}");
    let drive = spawn_piped(repo.drive_command("--no-sandbox --jobs 1", &worker, APPROVING_REVIEWER));
    wait_until("the worker has begun", || repo.home.join("began").exists());
    assert_eq!(repo.wp("drive --run r --drain").ok()["draining"], true);
    repo.write("go", "");

    let output = wait_for_output(drive);
    output.refused(4, "incomplete");
    assert_eq!(output.json()["stoppedBy"], "drain");
    assert_eq!(repo.statuses(), ["implemented", "ready"]);
    repo.drive(NO_SANDBOX, &worker, APPROVING_REVIEWER).ok();
}

#[test]
fn no_agent_starts_after_the_time_is_up() {
    let repo = TestRepo::with_planned_goal();
    let output = repo.drive("--no-sandbox --max-time 0s", WRITES_OWN_FILE, APPROVING_REVIEWER);
    assert!(as_str(&output.refused(4, "incomplete")["hint"]).contains("--max-time"));
    assert_eq!(repo.statuses(), ["ready"]);
}

#[test]
fn notify_hears_of_a_goal_that_needs_a_person_and_of_the_end() {
    let repo = TestRepo::with_planned_goals(&["a", "b"]);
    repo.configure(json!({"notify": "cat >> ~/notices; false"}));
    let worker = format!(
        r#"{WRITES_OWN_FILE}; [ $WORK_PACKAGE_GOAL = a ] || echo 'Status: blocked $(touch ~/ran)' > "$WORK_PACKAGE_REPORT""#
    );
    repo.drive(NO_SANDBOX, &worker, APPROVING_REVIEWER).refused(4, "untrusted");
    repo.wp("init --trust").ok();
    let output = repo.drive(NO_SANDBOX, &worker, APPROVING_REVIEWER);
    assert!(output.stderr.contains("the notify command failed"), "{}", output.stderr);

    let notices: Vec<Value> =
        read(repo.home.join("notices")).lines().map(|line| line.parse().unwrap()).collect();
    let [goal, end] = &notices[..] else { panic!("{notices:?}") };
    assert_eq!([&goal["event"], &goal["goalId"], &goal["reason"]], ["needs-person", "b", "$(touch ~/ran)"]);
    assert!(as_str(&goal["next"]).ends_with("--status ready"));
    assert_eq!([&end["event"], &end["error"]["code"]], ["run-ended", "incomplete"]);
    assert!(!repo.home.join("ran").exists());
}

#[test]
#[ignore = "needs script, from util-linux"]
fn a_terminal_gets_a_live_line_with_each_goals_step_and_latest_action() {
    let goals = ["a", "b"].map(|id| plan_goal(id, json!({})));
    let mut repo = TestRepo::with_plan(json!({"maxRounds": 0}), &goals);
    repo.set_env("TERM", "xterm");
    let worker = format!(
        r"printf '\033]0;title\007step %s of %s\n' $((6*7)) $WORK_PACKAGE_GOAL
          for _ in $(seq 300); do grep -q 'step 42 of a' ~/screen && grep -q 'step 42 of b' ~/screen && break; sleep 0.1; done
          {WRITES_OWN_FILE}"
    );
    repo.write("worker", worker);
    repo.sh(&format!(
        r#"script -qefc "stty cols 100 rows 24; {BINARY} drive --run r --no-sandbox --worker 'sh ~/worker'" ~/screen"#
    ));
    let screen = read(repo.home.join("screen"));
    for goal in ["a", "b"] {
        let line =
            regex::Regex::new(&format!(r"{goal} working, round 1 .*?\d+s.*?step 42 of {goal}")).unwrap();
        assert!(line.is_match(&screen), "{screen:?}");
    }
    assert!(!screen.contains("\u{1b}]0;"), "{screen:?}");
}
