//! The plans of fixtures/drive, taken to their end.

use serde_json::json;

use super::*;
use crate::harness::{text, texts};

/// Each goal of plan.yaml, and how often its worker has to run.
const RUNS: [(&str, usize); 8] = [
    ("schema", 1),
    ("parser", 2),
    ("config", 2),
    ("survey", 1),
    ("api", 2),
    ("store", 1),
    ("cli", 1),
    ("manual", 1),
];

fn planned(plan: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("plan.yaml", plan);
    sandbox.wp("plan --run r --actor planner --file ~/plan.yaml").ok();
    sandbox
}

fn plan() -> String {
    read(fixture_path("plan.yaml"))
}

fn script(name: &str) -> String {
    format!("sh {}", shlex::try_quote(&fixture_path(name)).unwrap())
}

fn drive_fixture(sandbox: &Sandbox, flags: &str) -> Reply {
    drive(sandbox, flags, &script("worker.sh"), &script("reviewer.sh"))
}

fn finished_runs(sandbox: &Sandbox, goal: &str) -> usize {
    events(sandbox, goal, "executed").iter().filter(|run| run["role"] == "worker" && run["exit"] == 0).count()
}

/// Checks that main has the work of plan.yaml, mended, each goal's once, and nothing else.
#[track_caller]
fn assert_landed(sandbox: &Sandbox) {
    let goals = ["api", "cli", "config", "manual", "parser", "schema", "store"];
    let files = goals.map(|goal| format!("shop/{goal}/work.txt")).join("\n");
    assert_eq!(sandbox.sh("git diff --name-only main~7 main"), files);
    assert_eq!(sandbox.sh("git rev-list --count main; git status --short; sort -u shop/*/*"), "8\ndone");
    sandbox.wp("log --run r --check").ok();
}

#[track_caller]
fn assert_nothing_redone(sandbox: &Sandbox) {
    assert_eq!(RUNS.map(|(goal, _)| (goal, finished_runs(sandbox, goal))), RUNS);
}

fn ends_well(plan: &str, flags: &str) -> Sandbox {
    let sandbox = planned(plan);
    let driven = drive_fixture(&sandbox, &format!("--land {flags}")).ok();
    let waves = json!([["schema", "parser", "config", "survey"], ["api", "store"], ["cli"], ["manual"]]);
    assert_eq!((&driven["complete"], &driven["waves"]), (&json!(true), &waves));
    assert_landed(&sandbox);
    assert_nothing_redone(&sandbox);
    sandbox
}

#[test]
fn the_plan_ends_verified_and_landed_and_a_repeat_does_nothing() {
    let sandbox = ends_well(&plan(), "--no-sandbox");
    assert!(
        text(&events(&sandbox, "manual", "verified")[0]["proof"]["verification"])
            .contains("no verification commands")
    );
    assert_eq!(read(package(&sandbox, "api").join("rounds/2/worker-1.log")), "drive-worker acts: Rush\n");
    assert_eq!(sandbox.sh("git worktree list | wc -l"), "1");
    let refs = sandbox.sh("git for-each-ref");
    let again = drive_fixture(&sandbox, "--no-sandbox --land --format text");
    assert_eq!((again.exit, sandbox.sh("git for-each-ref")), (Some(0), refs));
    assert!(again.text().starts_with("Wave 1\n  schema  verified "), "{}", again.text());
    assert!(again.text().ends_with("Run r is complete: 8 of 8 goals verified\n"), "{}", again.text());
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_plan_ends_well_confined() {
    ends_well(&plan(), "");
}

#[test]
fn the_plan_ends_well_under_clean_round_with_a_new_name_for_each_reviewer() {
    let sandbox =
        ends_well(&format!("policy: {{preset: clean-round, maxRounds: 2}}\n{}", plan()), "--no-sandbox");
    let names: Vec<_> =
        events(&sandbox, "api", "judged").iter().map(|event| event["verdict"]["reviewer"].clone()).collect();
    assert_eq!(names, ["drive-reviewer-1", "drive-reviewer-2"]);
}

#[test]
fn the_plan_ends_well_under_audited_with_the_receipts_as_invocations() {
    let fields =
        "planRef expectedFiles acceptanceCriteria rollback approvedScope risk stopConditions reviewer";
    let ready: String = fields.split(' ').map(|field| format!("    {field}: given\n")).collect();
    let plan = plan()
        .replace("    objective:", &format!("{ready}    objective:"))
        .replace("    reportOnly:", "    verify: [git status]\n    reportOnly:")
        .replace("    after: [cli,", "    verify: [git status]\n    after: [cli,");
    let sandbox = ends_well(&format!("policy: {{preset: audited}}\n{plan}"), "--no-sandbox");
    let receipts = json!(events(&sandbox, "schema", "executed"));
    let (frozen, judged) = (events(&sandbox, "schema", "frozen"), events(&sandbox, "schema", "judged"));
    assert_eq!(
        texts(&receipts, "invocation"),
        [text(&frozen[0]["receipt"]["invocation"]), text(&judged[0]["invocation"])]
    );
}

#[test]
fn the_troubled_goals_are_set_aside_and_the_rest_go_on() {
    let sandbox = planned(&plan());
    sandbox.wp(&format!("plan --run r --file '{}'", fixture_path("trouble.yaml"))).ok();
    let reply = drive_fixture(&sandbox, "--no-sandbox --land --timeout 15s");
    reply.refused(4, "incomplete");
    assert_landed(&sandbox);
    let goals = reply.json()["goals"].take();
    for (id, status, reason) in [
        ("crasher", "failed", "exited 137"),
        ("sleeper", "failed", "timed out after 15s"),
        ("boaster", "failed", "after 3 attempts"),
        ("mule", "blocked", "3 rounds failed review"),
        ("asker", "blocked", "staging password"),
        ("orphan", "ready", "waits for crasher"),
    ] {
        let goal = goals.as_array().unwrap().iter().find(|goal| goal["goalId"] == id).unwrap();
        assert!(goal["status"] == status && text(&goal["reason"]).contains(reason), "{goal}");
    }
    assert_eq!(sandbox.sh("cat ~/repo.worktrees/r/crasher/shop/crasher/work.txt"), "half");
}

/// Starts the plan, and returns when the reviewer of `api` hangs. With one job, nothing else is at work.
fn hung_midway() -> (Sandbox, Child) {
    let sandbox = planned(&plan());
    let reviewer = format!("if test $WORK_PACKAGE_GOAL = api; then {HANG}; fi; {}", script("reviewer.sh"));
    let child =
        spawn(drive_command(&sandbox, "--no-sandbox --land --jobs 1", &script("worker.sh"), &reviewer));
    wait_for_hang(&sandbox);
    (sandbox, child)
}

#[test]
fn after_ctrl_c_or_a_kill_its_children_end_and_it_resumes_without_redoing_work() {
    for (name, exit) in [("INT", Some(130)), ("KILL", None)] {
        let (sandbox, child) = hung_midway();
        drive_fixture(&sandbox, "--no-sandbox").refused(4, "already_claimed");
        signal(&sandbox, &child, name);
        assert_eq!(finish(child).exit, exit);
        assert_hung_script_ends(&sandbox);
        assert_eq!(sandbox.status("api")["status"], "implemented");
        drive_fixture(&sandbox, "--no-sandbox --land").ok();
        assert_landed(&sandbox);
        assert_nothing_redone(&sandbox);
        assert_eq!(events(&sandbox, "api", "tested").len(), 2);
    }
}

#[test]
fn it_ends_well_though_killed_again_and_again() {
    use std::io::BufRead;
    let (sandbox, mut random) = (planned(&plan()), fastrand::Rng::with_seed(6));
    for _ in 0..10 {
        let command =
            drive_command(&sandbox, "--no-sandbox --land", &script("worker.sh"), &script("reviewer.sh"));
        let mut child = spawn(command);
        let mut progress = std::io::BufReader::new(child.stderr.take().unwrap()).lines();
        progress.nth(random.usize(2..10));
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    drive_fixture(&sandbox, "--no-sandbox --land").ok();
    assert_landed(&sandbox);
    assert_nothing_redone(&sandbox);
}
