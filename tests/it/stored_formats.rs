//! A run that a released version wrote opens whole, and can be finished.
//!
//! Each folder of `fixtures/stored` holds one run: all of its refs, the files that only its machine kept,
//! and what `log` printed for it. `v1` has the run directory too. No fixture has worktrees, so a goal
//! that is under way gets its worktree back with `start`.

use serde_json::Value;

use crate::harness::{PASS, TestRepo, as_path, field_of_each, project_file, read};

pub fn restore_fixture(repo: &TestRepo, name: &str) {
    repo.sh(&format!(
        "f='{}'; rm -rf .git ./*; git init -q -b main
         git fetch -qu \"$f/refs.bundle\" 'refs/*:refs/*'; git reset -q --hard
         mkdir -p .git/work-package .scratch/work-packages; echo '*' > .scratch/work-packages/.gitignore
         cp -r \"$f/kept\" .git/work-package; test ! -d \"$f/r\" || cp -r \"$f/r\" .scratch/work-packages",
        project_file("fixtures/stored").join(name).display()
    ));
}

fn open_fixture(name: &str) -> TestRepo {
    let repo = TestRepo::empty();
    restore_fixture(&repo, name);
    repo
}

/// Whether `now` says all that `then` did. Later versions may say more.
fn keeps(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, value)| now.get(key).is_some_and(|now| keeps(now, value)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| keeps(now, then))
        }
        _ => now == then,
    }
}

/// An event of format 1, with the two changes that the changelog announces for format 2.
fn in_format_2(mut event: Value) -> Value {
    event["v"] = 2.into();
    let text = event["text"].as_str().unwrap_or_default().to_owned();
    if let Some(reason) = text.strip_prefix("Returned to the worker: ") {
        event.as_object_mut().unwrap().shift_remove("text");
        event["event"] = "returned".into();
        event["reason"] = reason.into();
    }
    event
}

#[test]
fn log_prints_all_that_it_printed_for_each_stored_run() {
    let fixtures: Vec<_> = project_file("fixtures/stored").read_dir().unwrap().map(Result::unwrap).collect();
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        let repo = open_fixture(fixture.file_name().to_str().unwrap());
        let mut then: Value = serde_json::from_str(&read(fixture.path().join("log.json"))).unwrap();
        let then: Value = then["events"].as_array_mut().unwrap().drain(..).map(in_format_2).collect();
        let now = repo.wp("log --run r --check").ok()["events"].take();
        assert!(keeps(&now, &then), "{fixture:?}: {now:#}");
    }
}

#[test]
fn the_migration_changes_only_the_journals_and_happens_once() {
    let repo = open_fixture("v1");
    let stored_seal = repo.sh("git rev-parse refs/work-package/seals/r");
    repo.wp("status --run r").ok();
    let stored = project_file("fixtures/stored/v1/r");
    repo.sh(&format!("diff -r -x events.jsonl .scratch/work-packages/r '{}'", stored.display()));
    let migrated_seal = repo.sh("git rev-parse refs/work-package/seals/r");
    assert_ne!(migrated_seal, stored_seal);

    // The seal alone gives the same directory back.
    repo.sh("cp -r .scratch/work-packages/r ~/migrated; git clean -qffdx");
    repo.wp("status --run r").ok();
    repo.sh("diff -r .scratch/work-packages/r ~/migrated");
    assert_eq!(repo.sh("git rev-parse refs/work-package/seals/r"), migrated_seal);
}

#[test]
fn a_run_of_format_1_can_be_finished() {
    let repo = open_fixture("v1");
    let goals = &repo.wp("status --run r").ok()["goals"];
    assert_eq!(field_of_each(goals, "goalId"), ["landed", "failed", "dropped", "verified", "waiting"]);
    assert_eq!(field_of_each(goals, "status"), ["verified", "failed", "cancelled", "verified", "ready"]);
    assert!(repo.on_goal("landed", "diff --since 1").stdout_text().contains("+second"));
    repo.on_goal("verified", "land").ok();
    assert_eq!(repo.sh("tail -n1 src/b.txt"), "on top");
    repo.on_goal("waiting", "start").ok();
}

#[test]
fn goals_of_format_1_that_were_under_way_can_be_finished() {
    let repo = open_fixture("v1-under-way");
    let goals = &repo.wp("status --run r").ok()["goals"];
    assert_eq!(
        field_of_each(goals, "goalId"),
        ["cleaned", "implemented", "blocked", "exhausted", "rebasing", "returned", "here"]
    );
    assert_eq!(
        field_of_each(goals, "status"),
        ["cancelled", "implemented", "blocked", "blocked", "in-progress", "in-progress", "in-progress"]
    );

    // `notes` was dirty when this in-place goal started, so it is not held against the worker.
    repo.sh("echo 'my own edit' >> notes; echo done > here/f");
    assert_eq!(repo.approve("here")["changedPaths"], serde_json::json!(["here/f"]));
    repo.on_goal("here", "land").ok();

    repo.on_goal("blocked", "record --status ready").ok();
    repo.on_goal("exhausted", "decide --rounds 1 --reason again").ok();
    for goal in ["implemented", "blocked", "exhausted", "rebasing", "returned"] {
        let started = repo.on_goal(goal, "start").ok();
        let worktree = as_path(&started["worktreePath"]);
        let earlier_work = repo.sh_in(worktree, &format!("cat {goal}/f; echo done > {goal}/f"));
        match goal {
            "implemented" => assert_eq!(earlier_work, "one\ntwo"),
            "exhausted" => assert_eq!(earlier_work, "one\n1\n2\n3"),
            "rebasing" => assert!(earlier_work.contains("ours") && earlier_work.contains("theirs")),
            _ => assert_eq!(earlier_work, "one"),
        }
        let resolved = if goal == "exhausted" { "\nResolved: F1, F2, F3\n" } else { "" };
        repo.review_with_verdict(goal, &format!("{PASS}{resolved}"));
        assert_eq!(repo.record_verified(goal).ok()["status"], "verified");
        repo.on_goal(goal, "land").ok();
        assert_eq!(repo.sh(&format!("git show main:{goal}/f")), "done");
    }
    assert_eq!(repo.wp("status --run r").ok()["complete"], true);
    assert_eq!(repo.sh("git diff --name-only HEAD"), "notes");
}
