//! A run that a released version wrote opens whole. `fixtures/stored/<format>` holds all of its
//! refs, its run directory, the files that only its machine kept, and what `log` said of it.

use std::{fs, path::Path};

use serde_json::Value;

use crate::harness::{TestRepo, field_of_each, read};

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

#[test]
fn each_stored_run_opens_whole_and_can_be_finished() {
    let stored = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/stored")).unwrap();
    let stored: Vec<_> = stored.map(|entry| entry.unwrap().path()).collect();
    assert!(!stored.is_empty());
    for fixture in stored {
        let repo = TestRepo::empty();
        repo.sh(&format!(
            "f='{}'; git init -q; git fetch -qu \"$f/refs.bundle\" 'refs/*:refs/*'; git reset -q --hard
             mkdir -p .git/work-package .scratch/work-packages; echo '*' > .scratch/work-packages/.gitignore
             cp -r \"$f/kept\" .git/work-package; cp -r \"$f/r\" .scratch/work-packages",
            fixture.display()
        ));
        let then: Value = serde_json::from_str(&read(fixture.join("log.json"))).unwrap();
        assert!(
            keeps(&repo.wp("log --run r --check").ok()["events"], &then["events"]),
            "{}",
            fixture.display()
        );
        // The seal alone gives the same directory back.
        repo.sh("git clean -qffdx");
        let status = repo.wp("status --run r").ok();
        repo.sh(&format!("diff -r .scratch/work-packages/r '{}/r'", fixture.display()));
        assert_eq!(
            field_of_each(&status["goals"], "goalId"),
            ["landed", "failed", "dropped", "verified", "waiting"]
        );
        assert_eq!(
            field_of_each(&status["goals"], "status"),
            ["verified", "failed", "cancelled", "verified", "ready"]
        );
        assert!(repo.on_goal("landed", "diff --since 1").stdout_text().contains("+second"));
        repo.on_goal("verified", "land").ok();
        assert_eq!(repo.sh("tail -n1 src/b.txt"), "on top");
        repo.on_goal("waiting", "start").ok();
    }
}
