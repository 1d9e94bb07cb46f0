use std::path::PathBuf;

use serde_json::json;

use super::host::{ask, ask_write, denies, passes, set, write_of};
use crate::harness::{BINARY, Sandbox, path, text};

/// The goal `g`, which may change `src`, with its worktree and its package.
fn goal() -> (Sandbox, PathBuf, PathBuf) {
    let sandbox = Sandbox::new();
    let worktree = sandbox.work("g", "--path src", "true");
    let package = sandbox.main.join(".scratch/work-packages/r/g");
    (sandbox, worktree, package)
}

#[test]
fn each_host_is_understood() {
    let (sandbox, worktree, _) = goal();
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
            let reply = ask(&sandbox, &sandbox.home, format!("\u{feff}{payload}"));
            if allowed {
                passes(reply)
            } else {
                denies(reply, "scope --run r --goal g --add lib/o.txt --reason")
            }
        }
        let cursor = json!({"workspace_roots": [worktree], "hook_event_name": "preToolUse", "tool_name": "Write", "tool_input": {"file_path": file}});
        let reply = ask(&sandbox, &sandbox.home, cursor);
        let wanted = if allowed { (Some(0), "allow") } else { (Some(2), "deny") };
        assert_eq!((reply.exit, text(&reply.json()["permission"])), wanted);
    }
}

#[test]
fn the_rest_of_the_repository_is_denied() {
    let (sandbox, worktree, package) = goal();
    let other = sandbox.work("h", "--path lib", "true");
    sandbox.sh("git worktree add -q --detach ../mine");
    for (file, reason) in [
        (sandbox.main.join("src/a.txt"), "main checkout"),
        (sandbox.main.join(".env"), "main checkout"),
        (other.join("lib/o.txt"), "another goal, r/h"),
        (sandbox.home.join("mine/src/a.txt"), "another worktree"),
        (sandbox.main.join(".git/hooks/pre-commit"), "git's own"),
        (worktree.join(".git"), "git's own"),
        (worktree.join("src/.git/config"), "git's own"),
        (package.join("brief.md"), "pinned"),
        (package.join("review-paths.json"), "pinned"),
        (package.join("events.jsonl"), "pinned"),
        (package.join("rounds/1/verdict.md"), "pinned"),
        (package.join("../ledger.json"), "run's state"),
        (package.join("../h/report.md"), "run's state"),
    ] {
        denies(ask_write(&sandbox, &worktree.join("docs"), file), reason);
    }
    for file in
        [package.join("report.md"), sandbox.home.join("notes.md"), "lib/x.log".into(), "build/a/b".into()]
    {
        passes(ask_write(&sandbox, &worktree, file));
    }
}

#[test]
fn dots_and_links_are_resolved() {
    let (sandbox, worktree, _) = goal();
    let links =
        "ln -s ../lib src/dir; ln -s ../lib/new src/dangling; ln -s loop src/loop; ln -s ~/repo src/main
        mkdir -p src/x/y; ln -s x/y src/deep; ln -s \"$PWD\" ~/alias";
    sandbox.sh_in(&worktree, links);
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
        denies(ask_write(&sandbox, &worktree, file), reason);
    }
    passes(ask_write(&sandbox, &worktree, "lib/../src/./a.txt"));
    passes(ask_write(&sandbox, &sandbox.home.join("alias"), "src/a.txt"));
    denies(ask_write(&sandbox, &sandbox.home.join("alias"), "README.md"), "README.md");
    let removal =
        json!({"tool_name": "apply_patch", "tool_input": {"command": "*** Delete File: src/dangling"}});
    passes(ask(&sandbox, &worktree, removal));
}

#[test]
fn the_path_finds_the_goal_and_what_has_none_passes() {
    let (sandbox, worktree, package) = goal();
    for cwd in [&sandbox.main, &sandbox.home] {
        denies(ask_write(&sandbox, cwd, worktree.join("lib/o.txt")), "its scope is src");
        denies(ask_write(&sandbox, cwd, package.join("brief.md")), "pinned");
        for file in [worktree.join("src/a.txt"), package.join("report.md"), sandbox.main.join("lib/o.txt")] {
            passes(ask_write(&sandbox, cwd, file));
        }
        passes(ask(&sandbox, cwd, "not json"));
    }
    let untouched = Sandbox::new();
    passes(ask_write(&untouched, &untouched.main, "lib/o.txt"));
    assert!(!untouched.main.join(".git/work-package").exists());
}

#[test]
fn the_environment_finds_the_goal() {
    let (mut sandbox, worktree, _) = goal();
    sandbox.create("later", "--path docs --no-start").ok();
    set(&mut sandbox, "RUN", "r");
    passes(ask_write(&sandbox, &sandbox.main, "src/a.txt"));
    set(&mut sandbox, "GOAL", "g");
    for cwd in [&sandbox.main, &sandbox.home] {
        denies(ask_write(&sandbox, cwd, sandbox.main.join("src/a.txt")), "main checkout");
        passes(ask_write(&sandbox, cwd, worktree.join("src/a.txt")));
    }
    for (goal, reason) in
        [("later", "has no worktree"), ("none", "not to be found"), ("no id", "WORK_PACKAGE_GOAL")]
    {
        set(&mut sandbox, "GOAL", goal);
        denies(ask_write(&sandbox, &sandbox.main, "docs/guide.md"), reason);
    }
}

#[test]
fn inside_a_goal_what_cannot_be_judged_is_denied() {
    let (sandbox, worktree, package) = goal();
    denies(ask(&sandbox, &worktree, "not json"), "not JSON");
    denies(sandbox.wp_in(&worktree, "hook"), "not JSON");
    for input in [json!({}), json!({"file_path": 7}), json!({"command": "*** Begin Patch"}), json!("text")] {
        denies(ask(&sandbox, &worktree, json!({"tool_name": "Write", "tool_input": input})), "cannot tell");
    }
    passes(ask(&sandbox, &worktree, json!({"tool_name": "Read", "tool_input": {"file_path": "lib/o.txt"}})));
    sandbox.sh_in(&package, "rm review-paths.json; echo '[\"**\"]' > review-paths.json");
    denies(ask_write(&sandbox, &worktree, "src/a.txt"), "tampered");
    sandbox.sh("git update-ref -d refs/work-package/seals/r");
    denies(ask_write(&sandbox, &worktree, "src/a.txt"), "no seal");
}

#[test]
fn the_verdict_is_the_reviewers() {
    let mut sandbox = Sandbox::new();
    let worktree = sandbox.work("g", "--path src --worker w", "echo x >> src/a.txt");
    let frozen = sandbox.on("g", "review").ok();
    let verdict = path(&frozen["verdictPath"]);
    passes(ask_write(&sandbox, &sandbox.main, verdict));
    denies(ask_write(&sandbox, &sandbox.main, path(&frozen["patchPath"])), "pinned");
    denies(ask_write(&sandbox, &worktree, verdict), "own_work");
    set(&mut sandbox, "ACTOR", "second");
    passes(ask_write(&sandbox, &worktree, verdict));
    set(&mut sandbox, "ACTOR", "w");
    denies(ask_write(&sandbox, &sandbox.main, verdict), "own_work");
}

#[test]
fn an_in_place_goal_has_its_checkout_until_it_ends() {
    let sandbox = Sandbox::new();
    let other = sandbox.work("h", "--path lib", "true");
    let created = sandbox.create("g", "--path src --in-place").ok();
    passes(ask_write(&sandbox, &sandbox.main, "src/a.txt"));
    passes(ask_write(&sandbox, &sandbox.main, path(&created["reportPath"])));
    denies(ask_write(&sandbox, &sandbox.main, "README.md"), "its scope is src");
    denies(ask_write(&sandbox, &sandbox.main, path(&created["briefPath"])), "pinned");
    denies(ask_write(&sandbox, &sandbox.main, other.join("lib/o.txt")), "another goal");
    sandbox.sh("git worktree add -q --detach build/mine");
    passes(ask_write(&sandbox, &sandbox.main.join("build/mine"), "README.md"));
    sandbox.on("g", "record --status cancelled --reason no").ok();
    passes(ask_write(&sandbox, &sandbox.main, "README.md"));
}

#[test]
fn an_amendment_counts_at_once_and_an_investigation_edits_nothing() {
    let (sandbox, worktree, _) = goal();
    sandbox.on("g", "scope --add lib --reason needed").ok();
    passes(ask_write(&sandbox, &worktree, "lib/o.txt"));
    let study = sandbox.work("study", "--report-only", "true");
    denies(ask_write(&sandbox, &study, "src/a.txt"), "investigation");
}

#[test]
fn a_nested_repository_or_worktree_root_misleads_nothing() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"worktreeRoot": "trees"}));
    let worktree = sandbox.work("g", "--path src", "git init -q vendor");
    passes(ask_write(&sandbox, &worktree.join("vendor"), "../src/a.txt"));
    denies(ask_write(&sandbox, &worktree.join("vendor"), "x"), "vendor/x");
    denies(ask_write(&sandbox, &worktree, sandbox.main.join("src/a.txt")), "main checkout");
}

#[test]
fn it_needs_no_git_and_no_index_and_writes_nothing() {
    let (mut sandbox, worktree, _) = goal();
    sandbox.sh_in(&worktree, "echo broken > \"$(git rev-parse --git-dir)/index\"");
    let listing = "find ~ -printf '%p %C@\\n' | sort";
    let before = sandbox.sh(listing);
    sandbox.env.push(("PATH".into(), "/nonexistent".into()));
    passes(ask_write(&sandbox, &worktree, "src/a.txt"));
    passes(ask_write(&sandbox, &worktree, "lib/x.log"));
    denies(ask_write(&sandbox, &worktree, "lib/o.txt"), "out_of_scope");
    sandbox.env.pop();
    assert_eq!(sandbox.sh(listing), before);
}

#[test]
#[ignore = "needs bubblewrap"]
fn it_works_inside_exec() {
    let (sandbox, worktree, _) = goal();
    let script = format!(
        r#"for file in "$WORK_PACKAGE_REPORT" "$WORK_PACKAGE_VERDICT" "$WORK_PACKAGE_BRIEF" "$PWD/src/a.txt" "$PWD/lib/o.txt"; do
             echo '{}' | sed "s|/FILE|$file|" | '{BINARY}' hook; printf '%s ' $?
           done"#,
        write_of(&worktree, "/FILE")
    );
    sandbox.write("agent.sh", script);
    let reply = sandbox.on("g", "exec -- bash ~/agent.sh");
    assert_eq!(reply.text().trim(), "0 2 2 0 2", "{}", reply.stderr);
    sandbox.sh_in(&worktree, "echo x >> src/a.txt");
    sandbox.on("g", "review").ok();
    let reply = sandbox.on("g", "exec --role reviewer -- bash ~/agent.sh");
    let answers: Vec<_> = reply.text().split_whitespace().skip(1).map(str::to_owned).collect();
    assert_eq!(answers, ["0", "2", "2", "2"], "{}", reply.stderr);
}

#[test]
fn a_bare_or_sha256_repository_is_guarded_too() {
    let sandbox = Sandbox::empty().init("--object-format=sha256", "");
    sandbox.sh("git clone -q --bare . ~/bare.git");
    for home in [sandbox.main.clone(), sandbox.home.join("bare.git")] {
        let created = sandbox.wp_in(&home, "create --run r --goal g --brief ~/brief.md --path src").ok();
        let worktree = path(&created["worktreePath"]);
        for file in ["src/a.txt", "lib/x.log", text(&created["reportPath"])] {
            passes(ask_write(&sandbox, worktree, file));
        }
        for file in ["lib/o.txt".into(), home.join("config"), path(&created["briefPath"]).to_owned()] {
            denies(ask_write(&sandbox, worktree, file), "hint");
        }
        denies(ask_write(&sandbox, &sandbox.home, path(&created["briefPath"])), "pinned");
    }
}

#[test]
fn an_owner_note_that_cannot_be_read_lets_no_edit_through() {
    let (sandbox, worktree, _) = goal();
    sandbox.sh_in(&worktree, "echo '{' > $(git rev-parse --git-dir)/work-package.json");
    let input = json!({"file_path": worktree.join("lib/o.txt")});
    let payload =
        json!({"cwd": worktree, "hook_event_name": "PreToolUse", "tool_name": "Edit", "tool_input": input});
    denies(ask(&sandbox, &sandbox.home, payload.to_string()), "cannot be read");
}
