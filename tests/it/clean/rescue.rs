//! What `clean` does with files that git does not track.

use serde_json::json;

use crate::harness::{EDIT, TestRepo, as_path, read, strings};

#[test]
fn loose_ignored_files_are_kept_outside_git_and_no_link_is_followed() {
    let repo = TestRepo::with_files("echo copied.log > .worktreeinclude; echo same > copied.log");
    let script = "echo hand-made > .env; chmod 600 .env; echo n > lib/notes.log; mkdir build; touch build/out
        mkdir ~/outside; touch ~/outside/f; ln -s ~/outside link.log; ln -s ~/outside build/link
        mkdir src/data src/.pytest_cache; echo rows > src/data/rows; touch src/.pytest_cache/x
        printf 'data/\\n.pytest_cache/\\n' > src/.gitignore";
    repo.create_and_edit("g", "--path src", &format!("{EDIT}; {script}"));
    let cleaned = repo.on_goal("g", "clean --force").ok();
    assert_eq!(strings(&cleaned["goals"][0]["rescued"]), [".env", "lib/notes.log", "link.log", "src/data"]);
    assert_eq!(strings(&cleaned["goals"][0]["deleted"]), ["build", "src/.pytest_cache"]);
    let kept = repo.sh_in(
        as_path(&cleaned["rescuedPath"]),
        "cat $(find .env -perm 600) src/data/rows; test -L link.log",
    );
    assert_eq!(kept, "hand-made\nrows");
    repo.sh("test -e ~/outside/f; ! git cat-file -e $(echo hand-made | git hash-object --stdin)");
}

#[test]
fn more_than_the_limit_is_unlanded_unless_disposable() {
    let repo = TestRepo::new();
    repo.configure(json!({"rescueLimit": 100}));
    for (goal, scope) in [("a", "src"), ("b", "lib")] {
        repo.create_and_edit(goal, &format!("--path {scope}"), "seq 1 100 > big.log; echo A=1 > .env");
        repo.on_goal(goal, "clean").refused(4, "unlanded_work");
    }
    assert_eq!(strings(&repo.on_goal("a", "clean --force").ok()["goals"][0]["rescued"]), [".env", "big.log"]);
    repo.configure(json!({"rescueLimit": 100, "disposable": ["*.log"]}));
    assert_eq!(strings(&repo.on_goal("b", "clean").ok()["goals"][0]["rescued"]), [".env"]);
}

#[test]
fn a_failed_rescue_keeps_the_worktree() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo A=1 > .env");
    repo.sh("touch .git/work-package/rescued");
    repo.on_goal("g", "clean").refused(1, "io");
    assert!(worktree.join(".env").exists());
}

#[test]
fn a_nested_repository_is_rescued_whole() {
    let repo = TestRepo::new();
    let script = "git init -q src/inner; cd src/inner; git commit -q --allow-empty -m precious; git gc -q";
    repo.create_and_edit("g", "--path src", script);
    repo.on_goal("g", "clean").refused(4, "unlanded_work");
    let cleaned = repo.on_goal("g", "clean --force").ok();
    assert_eq!(
        repo.sh_in(as_path(&cleaned["rescuedPath"]), "git --git-dir src/inner/.git log --format=%s"),
        "precious"
    );
}

/// If `listed`, the directory is only listed for the reviewer, and `clean` rescues it. Otherwise its file
/// is part of the work and lands.
fn an_ignored_directory_that_the_scope_names_is_listed_and_kept(entry: &str, listed: bool) {
    let repo = TestRepo::with_files("echo build/ >> .gitignore");
    let script = format!("{EDIT}; mkdir src/build; echo work > src/build/lib.sh");
    repo.create_and_edit("g", &format!("--path src --path {entry}"), &script);
    let form = read(as_path(&repo.on_goal("g", "review").ok()["verdictPath"]));
    assert_eq!(form.contains("> - src/build/"), listed);
    let ignored_paths = if listed { json!(["src/build/"]) } else { json!([]) };
    assert_eq!(repo.approve("g")["ignoredPaths"], ignored_paths);
    repo.on_goal("g", "land").ok();
    let rescued = repo.on_goal("g", "clean").ok()["rescuedPath"].take();
    assert_eq!(
        repo.sh_in(if listed { as_path(&rescued) } else { &repo.main }, "cat src/build/lib.sh"),
        "work"
    );
}

test_cases! {
    an_ignored_directory_that_the_scope_names_is_listed_and_kept;
    named_as_a_directory: ("src/build", true),
    named_by_a_pattern: ("'src/build/*.sh'", true),
    file_named_exactly: ("src/build/lib.sh", false),
}

#[test]
fn a_repository_in_an_ignored_directory_is_kept_if_it_has_work() {
    let repo = TestRepo::new();
    let script =
        "for name in fetched edited committed; do git clone -q ~/repo build/deps/$name; done; cd build/deps
        echo x >> edited/README.md; git -C committed commit -q --allow-empty -m precious";
    repo.create_and_edit("g", "--path src", script);
    let cleaned = repo.on_goal("g", "clean").ok();
    let mut rescued = strings(&cleaned["goals"][0]["rescued"]);
    rescued.sort();
    assert_eq!(rescued, ["build/deps/committed", "build/deps/edited"]);
    let log = "git --git-dir build/deps/committed/.git log -1 --format=%s";
    assert_eq!(repo.sh_in(as_path(&cleaned["rescuedPath"]), log), "precious");
}
