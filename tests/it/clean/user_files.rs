//! `clean` tells files that a person made from files that it may delete.

use serde_json::json;

use crate::harness::{EDIT, TestRepo, as_path, read, strings};

#[test]
fn ignored_source_is_shown_and_rescued_and_build_output_is_not() {
    let repo = TestRepo::with_files("printf 'data/\\n*.local\\n__pycache__\\n' >> .gitignore");
    repo.configure_and_trust(json!({"setup": ["mkdir src/data; echo made > src/data/made"]}));
    let work = "mkdir build src/build src/__pycache__ lib/data; echo mine > src/data/mine
                touch build/a src/build/tool.py src/__pycache__/a src/a.local src/run.log lib/data/notes";
    repo.create_and_edit("g", "--path src", &format!("{EDIT}; {work}"));
    let shown = ["src/a.local", "src/build/", "src/data/mine"];
    assert_eq!(strings(&repo.on_goal("g", "check").ok()["ignoredPaths"]), shown);
    let frozen = repo.approve("g");
    assert_eq!(strings(&frozen["ignoredPaths"]), shown);
    repo.on_goal("g", "land").ok();
    let rescued =
        repo.sh_in(as_path(&repo.on_goal("g", "clean").ok()["rescuedPath"]), "find * -type f | sort");
    assert_eq!(rescued, "lib/data/notes\nsrc/a.local\nsrc/build/tool.py\nsrc/data/mine\nsrc/run.log");
}

#[test]
fn clean_deletes_no_temporary_directory_that_it_did_not_make() {
    let repo = TestRepo::new();
    repo.configure(json!({"worktreeRoot": ".."}));
    let mine = repo.write(".tmp/notes/file", "mine");
    repo.create_and_edit("g", "--path src", "true");
    repo.on_goal("g", "clean").ok();
    repo.wp("pool drain").ok();
    assert_eq!(read(mine), "mine");
}
