//! `drive` takes the plans in fixtures/drive to their end.

use std::{
    io::{BufRead, BufReader},
    process::Child,
};

use serde_json::json;

use crate::harness::{
    CommandOutput, HANG, TestRepo, as_str, field_of_each, project_file, read, spawn_piped, wait_for_output,
};

/// Each goal of plan.yaml, and how many times its worker has to run.
const WORKER_RUNS: [(&str, usize); 8] = [
    ("schema", 1),
    ("parser", 2),
    ("config", 2),
    ("survey", 1),
    ("api", 2),
    ("store", 1),
    ("cli", 1),
    ("manual", 1),
];

fn with_yaml_plan(plan: &str) -> TestRepo {
    let repo = TestRepo::new();
    repo.write("plan.yaml", plan);
    repo.wp("plan --run r --actor planner --file ~/plan.yaml").ok();
    repo
}

fn example_plan() -> String {
    read(fixture_path("plan.yaml"))
}

/// Returns a shell command that runs a script in fixtures/drive.
fn fixture_script(name: &str) -> String {
    format!("sh {}", shlex::try_quote(&fixture_path(name)).unwrap())
}

fn drive_fixture(repo: &TestRepo, flags: &str) -> CommandOutput {
    repo.drive(flags, &fixture_script("worker.sh"), &fixture_script("reviewer.sh"))
}

fn successful_worker_runs(repo: &TestRepo, goal: &str) -> usize {
    repo.journal_events(goal, "executed")
        .iter()
        .filter(|run| run["role"] == "worker" && run["exit"] == 0)
        .count()
}

/// Asserts that main has one commit for each goal of plan.yaml, with the corrected work and nothing else.
#[track_caller]
fn assert_landed(repo: &TestRepo) {
    let goals = ["api", "cli", "config", "manual", "parser", "schema", "store"];
    let files = goals.map(|goal| format!("shop/{goal}/work.txt")).join("\n");
    assert_eq!(repo.sh("git diff --name-only main~7 main"), files);
    assert_eq!(repo.sh("git rev-list --count main; git status --short; sort -u shop/*/*"), "8\ndone");
    repo.wp("log --run r --check").ok();
}

#[track_caller]
fn assert_nothing_redone(repo: &TestRepo) {
    assert_eq!(WORKER_RUNS.map(|(goal, _)| (goal, successful_worker_runs(repo, goal))), WORKER_RUNS);
}

/// Imports `plan`, drives it, and asserts that all of its work lands and that none is done twice.
fn assert_completes(plan: &str, flags: &str) -> TestRepo {
    let repo = with_yaml_plan(plan);
    let driven = drive_fixture(&repo, &format!("--land {flags}")).ok();
    let waves = json!([["schema", "parser", "config", "survey"], ["api", "store"], ["cli"], ["manual"]]);
    assert_eq!(driven["complete"], true);
    assert_eq!(driven["waves"], waves);
    assert_landed(&repo);
    assert_nothing_redone(&repo);
    repo
}

#[test]
fn the_plan_ends_verified_and_landed_and_a_repeat_does_nothing() {
    let repo = assert_completes(&example_plan(), "--no-sandbox");
    assert!(
        as_str(&repo.journal_events("manual", "verified")[0]["proof"]["verification"])
            .contains("no verification commands")
    );
    assert_eq!(read(repo.package_dir("api").join("rounds/2/worker-1.log")), "drive-worker acts: Rush\n");
    assert_eq!(repo.sh("git worktree list | wc -l"), "1");
    let refs = repo.sh("git for-each-ref");
    let again = drive_fixture(&repo, "--no-sandbox --land --format text");
    assert_eq!(again.exit, Some(0));
    assert_eq!(repo.sh("git for-each-ref"), refs);
    assert!(again.stdout_text().starts_with("Wave 1\n  schema  verified "), "{}", again.stdout_text());
    assert!(
        again.stdout_text().ends_with("Run r is complete: 8 of 8 goals verified\n"),
        "{}",
        again.stdout_text()
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_plan_completes_in_the_sandbox() {
    assert_completes(&example_plan(), "");
}

#[test]
fn the_plan_completes_under_clean_round_with_a_new_name_for_each_reviewer() {
    let repo = assert_completes(
        &format!("policy: {{preset: clean-round, maxRounds: 2}}\n{}", example_plan()),
        "--no-sandbox",
    );
    let names: Vec<_> = repo
        .journal_events("api", "judged")
        .iter()
        .map(|event| event["verdict"]["reviewer"].clone())
        .collect();
    assert_eq!(names, ["drive-reviewer-1", "drive-reviewer-2"]);
}

#[test]
fn the_plan_completes_under_audited_with_the_receipts_as_invocations() {
    let fields =
        "planRef expectedFiles acceptanceCriteria rollback approvedScope risk stopConditions reviewer";
    let ready: String = fields.split(' ').map(|field| format!("    {field}: given\n")).collect();
    let plan = example_plan()
        .replace("    objective:", &format!("{ready}    objective:"))
        .replace("    reportOnly:", "    verify: [git status]\n    reportOnly:")
        .replace("    after: [cli,", "    verify: [git status]\n    after: [cli,");
    let repo = assert_completes(&format!("policy: {{preset: audited}}\n{plan}"), "--no-sandbox");
    let receipts = json!(repo.journal_events("schema", "executed"));
    let frozen = repo.journal_events("schema", "frozen");
    let judged = repo.journal_events("schema", "judged");
    assert_eq!(
        field_of_each(&receipts, "invocation"),
        [as_str(&frozen[0]["receipt"]["invocation"]), as_str(&judged[0]["invocation"])]
    );
}

#[test]
fn goals_that_fail_or_block_do_not_stop_the_rest() {
    let repo = with_yaml_plan(&example_plan());
    repo.wp(&format!("plan --run r --file '{}'", fixture_path("trouble.yaml"))).ok();
    let output = drive_fixture(&repo, "--no-sandbox --land --timeout 15s");
    output.refused(4, "incomplete");
    assert_landed(&repo);
    let goals = output.json()["goals"].take();
    for (id, status, reason) in [
        ("crasher", "failed", "exited 137"),
        ("sleeper", "failed", "timed out after 15s"),
        ("boaster", "failed", "after 3 attempts"),
        ("mule", "blocked", "3 rounds failed review"),
        ("asker", "blocked", "staging password"),
        ("orphan", "ready", "waits for crasher"),
    ] {
        let goal = goals.as_array().unwrap().iter().find(|goal| goal["goalId"] == id).unwrap();
        assert!(goal["status"] == status, "{goal}");
        assert!(as_str(&goal["reason"]).contains(reason), "{goal}");
    }
    assert_eq!(repo.sh("cat ~/repo.worktrees/r/crasher/shop/crasher/work.txt"), "half");
}

/// Starts `drive`, and returns when the reviewer of `api` hangs. There is one job, so nothing else is
/// running.
fn drive_until_a_reviewer_hangs() -> (TestRepo, Child) {
    let repo = with_yaml_plan(&example_plan());
    let reviewer =
        format!("if test $WORK_PACKAGE_GOAL = api; then {HANG}; fi; {}", fixture_script("reviewer.sh"));
    let child = spawn_piped(repo.drive_command(
        "--no-sandbox --land --jobs 1",
        &fixture_script("worker.sh"),
        &reviewer,
    ));
    repo.wait_for_hang();
    (repo, child)
}

fn a_signal_ends_the_agents_and_drive_resumes_without_redoing_work(name: &str, exit: Option<i32>) {
    let (repo, child) = drive_until_a_reviewer_hangs();
    drive_fixture(&repo, "--no-sandbox").refused(4, "already_claimed");
    repo.signal(&child, name);
    assert_eq!(wait_for_output(child).exit, exit);
    repo.assert_hung_script_ends();
    assert_eq!(repo.goal_status("api")["status"], "implemented");
    drive_fixture(&repo, "--no-sandbox --land").ok();
    assert_landed(&repo);
    assert_nothing_redone(&repo);
    assert_eq!(repo.journal_events("api", "tested").len(), 2);
}

test_cases! {
    a_signal_ends_the_agents_and_drive_resumes_without_redoing_work;
    sigint: ("INT", Some(130)),
    sigkill: ("KILL", None),
}

#[test]
fn the_plan_completes_though_drive_is_killed_ten_times() {
    let repo = with_yaml_plan(&example_plan());
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..10 {
        let command = repo.drive_command(
            "--no-sandbox --land",
            &fixture_script("worker.sh"),
            &fixture_script("reviewer.sh"),
        );
        let mut child = spawn_piped(command);
        let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
        progress.nth(random.usize(2..10));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    drive_fixture(&repo, "--no-sandbox --land").ok();
    assert_landed(&repo);
    assert_nothing_redone(&repo);
}

fn fixture_path(name: &str) -> String {
    project_file("fixtures/drive").join(name).display().to_string()
}
