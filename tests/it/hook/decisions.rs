//! Which edits the hook allows, and the reason that it gives for each denial.

use std::path::PathBuf;

use serde_json::json;

use crate::harness::{
    BINARY, TestRepo, as_path, as_str, ask_hook, ask_hook_about_write, assert_allowed, assert_denied,
    write_payload,
};

/// Starts the goal `g`, which may change `src`. Returns the repository, the worktree and the package
/// directory.
fn with_started_goal() -> (TestRepo, PathBuf, PathBuf) {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "true");
    let package = repo.main.join(".scratch/work-packages/r/g");
    (repo, worktree, package)
}

#[test]
fn each_host_is_understood() {
    let (repo, worktree, _) = with_started_goal();
    for (file, allowed) in [("src/new/n.txt", true), ("lib/o.txt", false)] {
        let patch = format!(
            "*** Begin Patch\n*** Update File: src/a.txt\n@@\n+x\n  *** Add File: {file} \n*** End Patch"
        );
        let moved =
            format!("*** Begin Patch\n*** Update File: src/a.txt\n*** Move to: {file}\n*** End Patch");
        for (event, tool, input) in [
            ("PreToolUse", "Edit", json!({"file_path": worktree.join(file)})),
            ("PreToolUse", "NotebookEdit", json!({"notebook_path": worktree.join(file)})),
            ("PreToolUse", "apply_patch", json!({"command": patch})),
            ("PreToolUse", "apply_patch", json!({"command": moved})),
            ("BeforeTool", "replace", json!({"file_path": file})),
        ] {
            let payload =
                json!({"cwd": worktree, "hook_event_name": event, "tool_name": tool, "tool_input": input});
            let output = ask_hook(&repo, &repo.home, format!("\u{feff}{payload}"));
            if allowed {
                assert_allowed(output)
            } else {
                assert_denied(output, "scope --run r --goal g --add lib/o.txt --reason")
            }
        }
        let cursor = json!({"workspace_roots": [worktree], "hook_event_name": "preToolUse", "tool_name": "Write", "tool_input": {"file_path": file}});
        let output = ask_hook(&repo, &repo.home, cursor);
        let expected = if allowed { (Some(0), "allow") } else { (Some(2), "deny") };
        assert_eq!((output.exit, as_str(&output.json()["permission"])), expected);
    }
}

#[test]
fn copilot_gets_its_denial_as_json_and_may_send_a_bare_patch() {
    let (repo, worktree, _) = with_started_goal();
    let inputs_for =
        |file: &str| [json!({"path": file}), json!(format!("*** Begin Patch\n*** Add File: {file}\n+x"))];
    let ask = |input| {
        let payload = json!({"hook_event_name": "PreToolUse", "timestamp": "now", "cwd": worktree, "tool_name": "Edit", "tool_input": input});
        ask_hook(&repo, &repo.home, payload)
    };
    for input in inputs_for("src/new.txt") {
        assert_allowed(ask(input));
    }
    for input in inputs_for("lib/new.txt") {
        let answer = ask(input).ok()["hookSpecificOutput"].take();
        assert_eq!(answer["permissionDecision"], "deny");
        assert!(as_str(&answer["permissionDecisionReason"]).contains("Needs scope: lib/new.txt"));
    }
}

#[test]
fn the_rest_of_the_repository_is_denied() {
    let (repo, worktree, package) = with_started_goal();
    let other = repo.create_and_edit("h", "--path lib", "true");
    repo.sh("git worktree add -q --detach ../mine");
    for (file, reason) in [
        (repo.main.join("src/a.txt"), "main checkout"),
        (repo.main.join(".env"), "main checkout"),
        (other.join("lib/o.txt"), "another goal, r/h"),
        (repo.home.join("mine/src/a.txt"), "another worktree"),
        (repo.main.join(".git/hooks/pre-commit"), "git's own"),
        (worktree.join(".git"), "git's own"),
        (worktree.join("src/.git/config"), "git's own"),
        (package.join("brief.md"), "pinned"),
        (package.join("review-paths.json"), "pinned"),
        (package.join("events.jsonl"), "pinned"),
        (package.join("rounds/1/verdict.md"), "pinned"),
        (package.join("../ledger.json"), "run's state"),
        (package.join("../h/report.md"), "run's state"),
    ] {
        assert_denied(ask_hook_about_write(&repo, &worktree.join("docs"), file), reason);
    }
    for file in
        [package.join("report.md"), repo.home.join("notes.md"), "lib/x.log".into(), "build/a/b".into()]
    {
        assert_allowed(ask_hook_about_write(&repo, &worktree, file));
    }
}

#[test]
fn dots_and_links_are_resolved() {
    let (repo, worktree, _) = with_started_goal();
    let links =
        "ln -s ../lib src/dir; ln -s ../lib/new src/dangling; ln -s loop src/loop; ln -s ~/repo src/main
        mkdir -p src/x/y; ln -s x/y src/deep; ln -s \"$PWD\" ~/alias";
    repo.sh_in(&worktree, links);
    for (file, reason) in [
        ("src/../lib/o.txt", "lib/o.txt"),
        ("src/none/../../README.md", "README.md"),
        ("src/dir/o.txt", "lib/o.txt"),
        ("src/dangling", "lib/new"),
        ("src/dir/../README.md", "README.md"),
        ("src/deep/../../README.md", "README.md"),
        ("src/main/src/a.txt", "main checkout"),
        ("src/loop", "loop of links"),
    ] {
        assert_denied(ask_hook_about_write(&repo, &worktree, file), reason);
    }
    assert_allowed(ask_hook_about_write(&repo, &worktree, "lib/../src/./a.txt"));
    assert_allowed(ask_hook_about_write(&repo, &repo.home.join("alias"), "src/a.txt"));
    assert_denied(ask_hook_about_write(&repo, &repo.home.join("alias"), "README.md"), "README.md");
    let removal =
        json!({"tool_name": "apply_patch", "tool_input": {"command": "*** Delete File: src/dangling"}});
    assert_allowed(ask_hook(&repo, &worktree, removal));
}

#[test]
fn the_edited_path_selects_the_goal_and_paths_of_no_goal_pass() {
    let (repo, worktree, package) = with_started_goal();
    for cwd in [&repo.main, &repo.home] {
        assert_denied(ask_hook_about_write(&repo, cwd, worktree.join("lib/o.txt")), "its scope is src");
        assert_denied(ask_hook_about_write(&repo, cwd, package.join("brief.md")), "pinned");
        for file in [worktree.join("src/a.txt"), package.join("report.md"), repo.main.join("lib/o.txt")] {
            assert_allowed(ask_hook_about_write(&repo, cwd, file));
        }
        assert_allowed(ask_hook(&repo, cwd, "not json"));
    }
    let untouched = TestRepo::new();
    assert_allowed(ask_hook_about_write(&untouched, &untouched.main, "lib/o.txt"));
    assert!(!untouched.main.join(".git/work-package").exists());
}

#[test]
fn the_environment_finds_the_goal() {
    let (mut repo, worktree, _) = with_started_goal();
    repo.create("later", "--path docs --no-start").ok();
    repo.set_env("WORK_PACKAGE_RUN", "r");
    assert_allowed(ask_hook_about_write(&repo, &repo.main, "src/a.txt"));
    repo.set_env("WORK_PACKAGE_GOAL", "g");
    for cwd in [&repo.main, &repo.home] {
        assert_denied(ask_hook_about_write(&repo, cwd, repo.main.join("src/a.txt")), "main checkout");
        assert_allowed(ask_hook_about_write(&repo, cwd, worktree.join("src/a.txt")));
    }
    for (goal, reason) in
        [("later", "has no worktree"), ("none", "not to be found"), ("no id", "WORK_PACKAGE_GOAL")]
    {
        repo.set_env("WORK_PACKAGE_GOAL", goal);
        assert_denied(ask_hook_about_write(&repo, &repo.main, "docs/guide.md"), reason);
    }
}

#[test]
fn inside_a_goal_what_cannot_be_judged_is_denied() {
    let (repo, worktree, package) = with_started_goal();
    assert_denied(ask_hook(&repo, &worktree, "not json"), "not JSON");
    assert_denied(repo.wp_in(&worktree, "hook"), "not JSON");
    for input in [json!({}), json!({"file_path": 7}), json!({"command": "*** Begin Patch"}), json!("text")] {
        assert_denied(
            ask_hook(&repo, &worktree, json!({"tool_name": "Write", "tool_input": input})),
            "cannot tell",
        );
    }
    assert_allowed(ask_hook(
        &repo,
        &worktree,
        json!({"tool_name": "Read", "tool_input": {"file_path": "lib/o.txt"}}),
    ));
    repo.sh_in(&package, "rm review-paths.json; echo '[\"**\"]' > review-paths.json");
    assert_denied(ask_hook_about_write(&repo, &worktree, "src/a.txt"), "tampered");
    repo.sh("git update-ref -d refs/work-package/seals/r");
    assert_denied(ask_hook_about_write(&repo, &worktree, "src/a.txt"), "no seal");
}

#[test]
fn only_a_reviewer_may_write_the_verdict() {
    let mut repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src --worker w", "echo x >> src/a.txt");
    let frozen = repo.on_goal("g", "review").ok();
    let verdict = as_path(&frozen["verdictPath"]);
    assert_allowed(ask_hook_about_write(&repo, &repo.main, verdict));
    assert_denied(ask_hook_about_write(&repo, &repo.main, as_path(&frozen["patchPath"])), "pinned");
    assert_denied(ask_hook_about_write(&repo, &worktree, verdict), "own_work");
    repo.set_env("WORK_PACKAGE_ACTOR", "second");
    assert_allowed(ask_hook_about_write(&repo, &worktree, verdict));
    repo.set_env("WORK_PACKAGE_ACTOR", "w");
    assert_denied(ask_hook_about_write(&repo, &repo.main, verdict), "own_work");
}

#[test]
fn an_in_place_goal_has_its_checkout_until_it_ends() {
    let repo = TestRepo::new();
    let other = repo.create_and_edit("h", "--path lib", "true");
    let created = repo.create("g", "--path src --in-place").ok();
    assert_allowed(ask_hook_about_write(&repo, &repo.main, "src/a.txt"));
    assert_allowed(ask_hook_about_write(&repo, &repo.main, as_path(&created["reportPath"])));
    assert_denied(ask_hook_about_write(&repo, &repo.main, "README.md"), "its scope is src");
    assert_denied(ask_hook_about_write(&repo, &repo.main, as_path(&created["briefPath"])), "pinned");
    assert_denied(ask_hook_about_write(&repo, &repo.main, other.join("lib/o.txt")), "another goal");
    repo.sh("git worktree add -q --detach build/mine");
    assert_allowed(ask_hook_about_write(&repo, &repo.main.join("build/mine"), "README.md"));
    repo.on_goal("g", "record --status cancelled --reason no").ok();
    assert_allowed(ask_hook_about_write(&repo, &repo.main, "README.md"));
}

#[test]
fn an_amendment_counts_at_once_and_an_investigation_edits_nothing() {
    let (repo, worktree, _) = with_started_goal();
    repo.on_goal("g", "scope --add lib --reason needed").ok();
    assert_allowed(ask_hook_about_write(&repo, &worktree, "lib/o.txt"));
    let study = repo.create_and_edit("study", "--report-only", "true");
    assert_denied(ask_hook_about_write(&repo, &study, "src/a.txt"), "investigation");
}

#[test]
fn a_nested_repository_or_worktree_root_does_not_confuse_the_hook() {
    let repo = TestRepo::new();
    repo.configure(json!({"worktreeRoot": "trees"}));
    let worktree = repo.create_and_edit("g", "--path src", "git init -q vendor");
    assert_allowed(ask_hook_about_write(&repo, &worktree.join("vendor"), "../src/a.txt"));
    assert_denied(ask_hook_about_write(&repo, &worktree.join("vendor"), "x"), "vendor/x");
    assert_denied(ask_hook_about_write(&repo, &worktree, repo.main.join("src/a.txt")), "main checkout");
}

#[test]
fn it_needs_no_git_and_no_index_and_writes_nothing() {
    let (mut repo, worktree, _) = with_started_goal();
    repo.sh_in(&worktree, "echo broken > \"$(git rev-parse --git-dir)/index\"");
    let listing = "find ~ -printf '%p %C@\\n' | sort";
    let before = repo.sh(listing);
    repo.set_env("PATH", "/nonexistent");
    assert_allowed(ask_hook_about_write(&repo, &worktree, "src/a.txt"));
    assert_allowed(ask_hook_about_write(&repo, &worktree, "lib/x.log"));
    assert_denied(ask_hook_about_write(&repo, &worktree, "lib/o.txt"), "out_of_scope");
    repo.env.pop();
    assert_eq!(repo.sh(listing), before);
}

#[test]
#[ignore = "needs bubblewrap"]
fn it_works_inside_exec() {
    let (repo, worktree, _) = with_started_goal();
    let script = format!(
        r#"for file in "$WORK_PACKAGE_REPORT" "$WORK_PACKAGE_VERDICT" "$WORK_PACKAGE_BRIEF" "$PWD/src/a.txt" "$PWD/lib/o.txt"; do
             echo '{}' | sed "s|/FILE|$file|" | '{BINARY}' hook; printf '%s ' $?
           done"#,
        write_payload(&worktree, "/FILE")
    );
    repo.write("agent.sh", script);
    let output = repo.on_goal("g", "exec -- bash ~/agent.sh");
    assert_eq!(output.stdout_text().trim(), "0 2 2 0 2", "{}", output.stderr);
    repo.sh_in(&worktree, "echo x >> src/a.txt");
    repo.on_goal("g", "review").ok();
    let output = repo.on_goal("g", "exec --role reviewer -- bash ~/agent.sh");
    let answers: Vec<_> = output.stdout_text().split_whitespace().skip(1).map(str::to_owned).collect();
    assert_eq!(answers, ["0", "2", "2", "2"], "{}", output.stderr);
}

#[test]
fn a_bare_or_sha256_repository_is_guarded_too() {
    let repo = TestRepo::empty().init("--object-format=sha256", "");
    repo.sh("git clone -q --bare . ~/bare.git");
    for home in [repo.main.clone(), repo.home.join("bare.git")] {
        let created = repo.wp_in(&home, "create --run r --goal g --brief ~/brief.md --path src").ok();
        let worktree = as_path(&created["worktreePath"]);
        for file in ["src/a.txt", "lib/x.log", as_str(&created["reportPath"])] {
            assert_allowed(ask_hook_about_write(&repo, worktree, file));
        }
        for file in ["lib/o.txt".into(), home.join("config"), as_path(&created["briefPath"]).to_owned()] {
            assert_denied(ask_hook_about_write(&repo, worktree, file), "hint");
        }
        assert_denied(ask_hook_about_write(&repo, &repo.home, as_path(&created["briefPath"])), "pinned");
    }
}

#[test]
fn an_owner_note_that_cannot_be_read_lets_no_edit_through() {
    let (repo, worktree, _) = with_started_goal();
    repo.sh_in(&worktree, "echo '{' > $(git rev-parse --git-dir)/work-package.json");
    let input = json!({"file_path": worktree.join("lib/o.txt")});
    let payload =
        json!({"cwd": worktree, "hook_event_name": "PreToolUse", "tool_name": "Edit", "tool_input": input});
    assert_denied(ask_hook(&repo, &repo.home, payload.to_string()), "cannot be read");
}
