//! New files under ignore rules, and the dirt that an in-place goal starts with.

use crate::harness::{Sandbox, text, texts};

#[track_caller]
fn assert_sorted(scope: &str, script: &str, changed: &[&str], ignored: &[&str]) {
    let repo = Sandbox::new();
    repo.work("g", &format!("--path src {scope}"), &format!("echo x >> src/a.txt; {script}"));
    let frozen = repo.on("g", "review").ok();
    let mut paths = texts(&frozen["changedPaths"], "");
    paths.retain(|path| *path != "src/a.txt");
    assert_eq!((&paths[..], &texts(&frozen["ignoredPaths"], "")[..]), (changed, ignored));
}

#[test]
fn what_was_always_ignored_is_no_part_of_the_change() {
    assert_sorted("", "mkdir build; echo x | tee build/o src/x.log lib/x.log", &[], &[]);
}

#[test]
fn a_directory_in_scope_that_is_only_named_like_build_output_is_listed() {
    assert_sorted("", "mkdir src/build; echo x > src/build/o", &[], &["src/build/"]);
}

#[test]
fn unless_the_worker_adds_it_or_the_scope_names_it() {
    assert_sorted(
        "",
        "mkdir src/build; echo x | tee src/x.log src/build/o; git add -f src",
        &["src/build/o", "src/x.log"],
        &[],
    );
    assert_sorted(
        "--path build/o --path x.log",
        "mkdir build; echo x | tee build/o build/p x.log",
        &["build/o", "x.log"],
        &[],
    );
}

#[test]
fn a_new_directory_that_later_rules_hide_is_listed() {
    let script = "mkdir .venv src/cache; echo '*' > .venv/.gitignore; echo cache/ > src/.gitignore; echo x | tee .venv/a src/cache/b";
    assert_sorted("", script, &["src/.gitignore"], &[".venv/", "src/cache/"]);
}

#[test]
fn a_file_in_scope_that_later_rules_hide_is_listed() {
    assert_sorted("", "echo hid > src/.gitignore; echo x > src/hid", &["src/.gitignore"], &["src/hid"]);
}

#[test]
fn a_file_that_is_no_longer_ignored_counts() {
    assert_sorted(
        "",
        "echo '!x.log' > src/.gitignore; echo x > src/x.log",
        &["src/.gitignore", "src/x.log"],
        &[],
    );
}

const DIRT: &str = "echo mine >> README.md; echo mine > notes; rm docs/guide.md; echo mine >> lib/o.txt; git add lib; git init -q other
                    echo '*.tmp' >> .gitignore; echo x > a.tmp; echo early >> src/b.txt";

#[test]
fn in_place_dirt_is_forgiven_outside_the_scope_and_is_work_inside_it() {
    let repo = Sandbox::new();
    repo.sh(DIRT);
    assert_eq!(repo.work("g", "--in-place --path src", "echo x >> src/a.txt; echo x > b.tmp"), repo.main);
    assert_eq!(texts(&repo.wp("review").ok()["changedPaths"], ""), ["src/a.txt", "src/b.txt"]);
    repo.approve("g");
}

#[test]
fn in_place_dirt_is_forgiven_only_while_it_stays_as_it_was() {
    for (script, path) in [
        ("echo more >> notes", "notes"),
        ("git checkout -q README.md", "README.md"),
        ("rm notes", "notes"),
        ("git checkout -q docs", "docs/guide.md"),
    ] {
        let repo = Sandbox::new();
        repo.sh(DIRT);
        repo.work("g", "--in-place --path src", script);
        assert_eq!(texts(&repo.on("g", "review").refused(3, "out_of_scope")["violations"], "path"), [path]);
    }
}

#[test]
fn an_in_place_commit_is_still_checked_and_still_reviewed() {
    let repo = Sandbox::new();
    repo.work("g", "--in-place --path src", "echo x >> src/a.txt; git commit -qam mine");
    assert_eq!(texts(&repo.on("g", "review --base main").ok()["changedPaths"], ""), ["src/a.txt"]);
    repo.sh("echo x >> README.md; git commit -qam stray");
    repo.on("g", "review --base main").refused(3, "out_of_scope");
}

#[test]
fn one_in_place_goal_is_under_way_in_a_checkout_at_a_time() {
    let repo = Sandbox::new();
    repo.create("g", "--in-place --path src").ok();
    repo.create("h", "--in-place --path lib").refused(4, "checkout_busy");
    repo.sh("git worktree add -q ~/second");
    repo.wp_in(repo.home.join("second"), "create --run r --goal h --brief ~/brief.md --in-place --path lib")
        .ok();
}

#[test]
fn work_in_the_wrong_checkout_is_pointed_out() {
    let repo = Sandbox::new();
    repo.create("g", "--path src").ok();
    repo.sh("echo x >> README.md");
    assert!(!text(&repo.on("g", "review").refused(4, "no_changes")["hint"]).contains("--in-place"));
    repo.sh("echo x > src/new.txt");
    let error = repo.on("g", "review").refused(4, "no_changes");
    assert!(text(&error["message"]).contains("wrong place") && text(&error["hint"]).contains("--in-place"));
}
