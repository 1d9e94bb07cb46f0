//! What workers, reviewers and people tell each other under `drive`.

use serde_json::json;

use crate::harness::{APPROVING_REVIEWER, NO_SANDBOX, TestRepo, WRITES_OWN_FILE, as_str, plan_goal, read};

/// A worker that asks for `path` until it has it, and then edits it. It keeps its earlier report.
fn worker_that_needs(path: &str) -> String {
    format!(
        r#"if grep -qF "{path}" "${{WORK_PACKAGE_BRIEF%/*}}/review-paths.json"; then echo more >> "{path}"
           else echo "Needs scope: \`{path}\`, because it has the table" >> "$WORK_PACKAGE_REPORT"; fi"#
    )
}

#[test]
fn a_request_for_scope_pauses_the_goal_for_free_and_the_command_shown_resumes_it() {
    let repo = TestRepo::with_plan(json!({"maxRounds": 1}), &[plan_goal("a", json!({}))]);
    let worker = worker_that_needs("lib/it's a; file");
    let output = repo.drive(NO_SANDBOX, &worker, APPROVING_REVIEWER);
    output.refused(4, "incomplete");
    let paused = &output.json()["goals"][0];
    assert_eq!(paused["needsScope"], json!(["lib/it's a; file"]));
    assert!(as_str(&paused["reason"]).contains("because it has the table"));
    assert_eq!(repo.goal_status("a")["next"], paused["next"]);
    assert_eq!(repo.wp("record --run r --status ready").ok()["skipped"][0]["goalId"], "a");

    repo.sh(as_str(&paused["next"]));
    assert_eq!(repo.statuses(), ["in-progress"]);
    assert!(repo.on_goal("a", "handoff --role worker").stdout_text().contains("scope: +lib/it's a; file ("));
    repo.drive("--no-sandbox --land", &worker, APPROVING_REVIEWER).ok();
    assert_eq!(read(repo.main.join("lib/it's a; file")), "more\n");
}

#[test]
fn a_request_that_is_turned_down_does_not_pause_the_goal_again() {
    let repo = TestRepo::with_planned_goal();
    repo.drive(NO_SANDBOX, &worker_that_needs("README.md"), APPROVING_REVIEWER).refused(4, "incomplete");
    repo.on_goal("a", "record --status in-progress").ok();
    let worker = format!(r#"{WRITES_OWN_FILE}; echo 'I did without.' >> "$WORK_PACKAGE_REPORT""#);
    repo.drive(NO_SANDBOX, &worker, APPROVING_REVIEWER).ok();
}

#[test]
fn drive_grants_what_the_policy_lists_and_nothing_else() {
    let policy = json!({"grant": ["docs/**"]});
    let repo = TestRepo::with_plan(policy.clone(), &[plan_goal("a", json!({}))]);
    let reviewer = format!(r#"cp "$WORK_PACKAGE_VERDICT" ~/form; {APPROVING_REVIEWER}"#);
    repo.drive(NO_SANDBOX, &worker_that_needs("docs/guide.md"), &reviewer).ok();
    assert_eq!(repo.journal_events("a", "scope-amended")[0]["actor"], "drive");
    assert!(read(repo.home.join("form")).contains("+docs/guide.md (granted by the policy"));

    let repo = TestRepo::with_plan(policy, &[plan_goal("a", json!({}))]);
    repo.drive(NO_SANDBOX, &worker_that_needs("docs/../README.md"), APPROVING_REVIEWER)
        .refused(4, "incomplete");
    assert_eq!(repo.on_goal("a", "scope").ok()["paths"], json!(["a"]));
}

#[test]
fn a_grant_waits_for_the_goal_that_holds_the_path() {
    let goals = [plan_goal("a", json!({})), plan_goal("b", json!({"paths": ["docs"]}))];
    let repo = TestRepo::with_plan(json!({"grant": ["docs"]}), &goals);
    let worker = format!(
        "if [ $WORK_PACKAGE_GOAL = a ]; then until [ -e ~/began ]; do sleep 0.05; done; {}; touch ~/asked
         else touch ~/began; until [ -e ~/asked ]; do sleep 0.05; done; sleep 0.5; echo b > docs/b.md; fi",
        worker_that_needs("docs/guide.md")
    );
    repo.drive("--no-sandbox --land", &worker, APPROVING_REVIEWER).ok();
    assert_eq!(repo.sh("git diff --name-only HEAD~"), "docs/guide.md");
}

#[test]
fn both_agents_get_comments_the_reports_of_dependencies_and_the_checklist() {
    let goals =
        [plan_goal("a", json!({})), plan_goal("b", json!({"after": ["a"], "expectedFiles": ["b", "b.md"]}))];
    let repo = TestRepo::with_plan(json!({}), &goals);
    repo.configure(json!({"reviewChecklist": "docs/guide.md"}));
    repo.on_goal("b", "comment --actor ada 'Keep the old route'").ok();
    repo.wp("comment --run r 'No new dependencies'").ok();
    let save_handoff = "cat > ~/$WORK_PACKAGE_GOAL-$WORK_PACKAGE_ROLE";
    repo.drive(
        NO_SANDBOX,
        &format!("{save_handoff}; {WRITES_OWN_FILE}"),
        &format!("{save_handoff}; {APPROVING_REVIEWER}"),
    )
    .ok();

    let report = repo.package_dir("a").join("report.md");
    let checklist = repo.main.join("docs/guide.md");
    for handoff in ["b-worker", "b-reviewer"].map(|name| read(repo.home.join(name))) {
        for text in ["ada commented", "Keep the old route", "No new dependencies"] {
            assert!(handoff.contains(text), "{text} in {handoff}");
        }
        assert!(
            [&report, &checklist].iter().all(|path| handoff.contains(path.to_str().unwrap())),
            "{handoff}"
        );
    }
    assert!(!read(repo.home.join("a-worker")).contains("old route"));
    let for_reviewer = read(repo.home.join("b-reviewer"));
    assert!(for_reviewer.contains("they are missing: b.md."), "{for_reviewer}");
    assert!(for_reviewer.contains("report, which was left blank"), "{for_reviewer}");
    assert_eq!(repo.goal_status("b")["comments"][0]["text"], "Keep the old route");
    assert!(repo.wp("status --run r --format text").stdout_text().contains("No new dependencies"));
}

#[test]
fn a_checklist_outside_the_checkout_is_refused() {
    let repo = TestRepo::with_planned_goal();
    for checklist in ["../.gitconfig", ".git/config", "missing.md"] {
        repo.configure(json!({"reviewChecklist": checklist}));
        repo.drive(NO_SANDBOX, WRITES_OWN_FILE, APPROVING_REVIEWER).refused(2, "bad_config");
    }
}

#[test]
fn the_workers_confidence_comes_from_its_report_and_has_to_be_high_enough() {
    let goals = ["sure", "unsure", "vague"].map(|id| plan_goal(id, json!({})));
    let repo = TestRepo::with_plan(json!({"minConfidence": 8, "maxRounds": 1}), &goals);
    let worker = format!(
        r#"{WRITES_OWN_FILE}; case $WORK_PACKAGE_GOAL in sure) n=9;; unsure) n=4;; *) n=low;; esac
           echo "**Confidence:** $n" > "$WORK_PACKAGE_REPORT""#
    );
    let reviewer = format!(r#"{APPROVING_REVIEWER}; echo 'Confidence: 10' >> "$WORK_PACKAGE_VERDICT""#);
    let text = repo.drive("--no-sandbox --format text", &worker, &reviewer).stdout_text();
    assert_eq!(repo.statuses(), ["verified", "implemented", "failed"]);
    for line in [
        "worker: drive-worker, confidence 9",
        "reviewer: drive-reviewer-1, confidence 10",
        "the worker's confidence is 4",
        "\"low\", is not a number",
    ] {
        assert!(text.contains(line), "{line} in {text}");
    }
}
