//! New files that an ignore rule matches.

use crate::harness::{TestRepo, strings};

/// Runs `script` as the worker, with `src` and the flags in `scope` as the scope. Asserts which paths
/// `review` lists as changed and as ignored. An edit to `src/a.txt` keeps the round from being empty, and
/// is left out.
#[track_caller]
fn assert_review_lists(scope: &str, script: &str, changed: &[&str], ignored: &[&str]) {
    let repo = TestRepo::new();
    repo.create_and_edit("g", &format!("--path src {scope}"), &format!("echo x >> src/a.txt; {script}"));
    let frozen = repo.on_goal("g", "review").ok();
    let mut paths = strings(&frozen["changedPaths"]);
    paths.retain(|path| *path != "src/a.txt");
    assert_eq!(paths, changed);
    assert_eq!(strings(&frozen["ignoredPaths"]), ignored);
}

#[test]
fn what_was_always_ignored_is_no_part_of_the_change() {
    assert_review_lists("", "mkdir build; echo x | tee build/o src/x.log lib/x.log", &[], &[]);
}

#[test]
fn a_directory_in_scope_that_is_only_named_like_build_output_is_listed() {
    assert_review_lists("", "mkdir src/build; echo x > src/build/o", &[], &["src/build/"]);
}

#[test]
fn an_ignored_file_counts_if_the_worker_adds_it_or_the_scope_names_it() {
    assert_review_lists(
        "",
        "mkdir src/build; echo x | tee src/x.log src/build/o; git add -f src",
        &["src/build/o", "src/x.log"],
        &[],
    );
    assert_review_lists(
        "--path build/o --path x.log",
        "mkdir build; echo x | tee build/o build/p x.log",
        &["build/o", "x.log"],
        &[],
    );
}

#[test]
fn a_new_directory_that_later_rules_hide_is_listed() {
    let script = "mkdir .venv src/cache; echo '*' > .venv/.gitignore; echo cache/ > src/.gitignore; echo x | tee .venv/a src/cache/b";
    assert_review_lists("", script, &["src/.gitignore"], &[".venv/", "src/cache/"]);
}

#[test]
fn a_file_in_scope_that_later_rules_hide_is_listed() {
    assert_review_lists("", "echo hid > src/.gitignore; echo x > src/hid", &["src/.gitignore"], &["src/hid"]);
}

#[test]
fn a_file_that_is_no_longer_ignored_counts() {
    assert_review_lists(
        "",
        "echo '!x.log' > src/.gitignore; echo x > src/x.log",
        &["src/.gitignore", "src/x.log"],
        &[],
    );
}

#[test]
fn what_an_agent_host_drops_is_not_the_workers_edit() {
    let dropped = r"mkdir -p .claude .opencode/node_modules; touch .bashrc .mcp.json .claude/agents .opencode/node_modules/x
        chmod 444 .bashrc .mcp.json .claude/agents; echo {} > .opencode/package.json
        printf 'node_modules\npackage.json\n.gitignore' > .opencode/.gitignore";
    assert_review_lists("", dropped, &[], &[]);
    assert_review_lists("--path .", &format!("{dropped}; touch own"), &["own"], &[]);

    for workers_own in [
        "touch .bashrc",
        "echo x > .bashrc; chmod 444 .bashrc",
        "mkdir .opencode; echo x > .opencode/package.json",
    ] {
        let repo = TestRepo::new();
        repo.create_and_edit("g", "--path src", workers_own);
        repo.on_goal("g", "review").refused(3, "out_of_scope");
    }
}
