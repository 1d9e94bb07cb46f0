//! `scope`: amending a goal's scope.

use serde_json::json;

use crate::harness::{TestRepo, as_path, read};

#[test]
fn an_amendment_is_on_the_record_and_keeps_the_base() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo x >> lib/o.txt");
    let base = repo.sh("git rev-parse HEAD; git commit -q --allow-empty -m later");
    repo.create("h", "--path docs").ok();
    repo.on_goal("g", "scope --add lib").refused(2, "usage");
    repo.on_goal("g", "scope --add docs --reason x").refused(4, "scope_overlap");
    repo.wp_in(&worktree, "scope --add lib --reason x").refused(4, "own_work");
    assert_eq!(
        repo.on_goal("g", "scope --add lib/ --remove src --reason 'it lives there'").ok()["paths"],
        json!(["lib"])
    );
    repo.write("old.json", r#"["src"]"#);
    repo.on_goal("g", "review --paths-file ~/old.json").refused(3, "tampered");
    let frozen = repo.on_goal("g", "review --paths-file .scratch/work-packages/r/g/review-paths.json").ok();
    assert_eq!(frozen["baseCommit"], base);
    assert!(read(as_path(&frozen["verdictPath"])).contains("it lives there"));
}
