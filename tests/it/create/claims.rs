//! Creating a goal again, and creating one whose scope another goal holds.

use serde_json::Value;

use crate::harness::{TestRepo, as_path, as_str};

#[test]
fn repeats_change_nothing_and_other_input_is_refused() {
    let repo = TestRepo::new();
    let first = repo.create("g", "--path src --base main").ok();
    repo.sh_in(
        as_path(&first["worktreePath"]),
        "echo x >> src/a.txt; git -C ~/repo commit -q --allow-empty -m later",
    );
    assert_eq!(repo.create("g", "--path src/ --base main").ok(), first);
    repo.create("g", "--path lib --base main").refused(2, "goal_exists");
    repo.approve("g");
    let seals = repo.sh("git for-each-ref refs/work-package");
    repo.on_goal("g", "review").ok();
    repo.record_verified("g").ok();
    assert_eq!(repo.sh("git for-each-ref refs/work-package"), seals);
}

#[test]
fn a_scope_is_held_against_every_run_until_it_is_verified() {
    let repo = TestRepo::new();
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    let other = "create --run other --goal h --brief ~/brief.md --path '**/*.txt'";
    let error = repo.wp(other).refused(4, "scope_overlap");
    assert!(as_str(&error["message"]).contains("r/g"));
    assert!(["--after", "--no-start"].iter().all(|flag| as_str(&error["hint"]).contains(flag)));
    assert_eq!(repo.sh("ls .scratch/work-packages ~/repo.worktrees | grep -c other || true"), "0");
    assert_eq!(repo.create("later", "--path src/b.txt --after g").ok()["worktreePath"], Value::Null);
    repo.approve("g");
    repo.wp(other).ok();
}
