//! What `clean` does with files that git does not hold.

use serde_json::json;

use super::EDIT;
use crate::harness::{Sandbox, path, read, texts};

#[test]
fn loose_ignored_files_are_kept_outside_git_and_no_link_is_followed() {
    let sandbox = Sandbox::with("echo copied.log > .worktreeinclude; echo same > copied.log");
    let script = "echo hand-made > .env; chmod 600 .env; echo n > lib/notes.log; mkdir build; touch build/out
        mkdir ~/outside; touch ~/outside/f; ln -s ~/outside link.log; ln -s ~/outside build/link
        mkdir src/data src/.pytest_cache; echo rows > src/data/rows; touch src/.pytest_cache/x
        printf 'data/\\n.pytest_cache/\\n' > src/.gitignore";
    sandbox.work("g", "--path src", &format!("{EDIT}; {script}"));
    let cleaned = sandbox.on("g", "clean --force").ok();
    assert_eq!(texts(&cleaned["goals"][0]["rescued"], ""), [".env", "lib/notes.log", "link.log", "src/data"]);
    assert_eq!(texts(&cleaned["goals"][0]["deleted"], ""), ["build", "src/.pytest_cache"]);
    let kept = sandbox
        .sh_in(path(&cleaned["rescuedPath"]), "cat $(find .env -perm 600) src/data/rows; test -L link.log");
    assert_eq!(kept, "hand-made\nrows");
    sandbox.sh("test -e ~/outside/f; ! git cat-file -e $(echo hand-made | git hash-object --stdin)");
}

#[test]
fn more_than_the_limit_is_unlanded_unless_disposable() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"rescueLimit": 100}));
    for (goal, scope) in [("a", "src"), ("b", "lib")] {
        sandbox.work(goal, &format!("--path {scope}"), "seq 1 100 > big.log; echo A=1 > .env");
        sandbox.on(goal, "clean").refused(4, "unlanded_work");
    }
    assert_eq!(texts(&sandbox.on("a", "clean --force").ok()["goals"][0]["rescued"], ""), [".env", "big.log"]);
    sandbox.configure(json!({"rescueLimit": 100, "disposable": ["*.log"]}));
    assert_eq!(texts(&sandbox.on("b", "clean").ok()["goals"][0]["rescued"], ""), [".env"]);
}

#[test]
fn a_failed_rescue_keeps_the_worktree() {
    let sandbox = Sandbox::new();
    let worktree = sandbox.work("g", "--path src", "echo A=1 > .env");
    sandbox.sh("touch .git/work-package/rescued");
    sandbox.on("g", "clean").refused(1, "io");
    assert!(worktree.join(".env").exists());
}

#[test]
fn a_nested_repository_is_rescued_whole() {
    let sandbox = Sandbox::new();
    let script = "git init -q src/inner; cd src/inner; git commit -q --allow-empty -m precious; git gc -q";
    sandbox.work("g", "--path src", script);
    sandbox.on("g", "clean").refused(4, "unlanded_work");
    let cleaned = sandbox.on("g", "clean --force").ok();
    assert_eq!(
        sandbox.sh_in(path(&cleaned["rescuedPath"]), "git --git-dir src/inner/.git log --format=%s"),
        "precious"
    );
}

#[test]
fn nothing_in_a_submodule_is_lost() {
    let sandbox = Sandbox::with(
        "git init -q ~/sub; (cd ~/sub; printf '.env\\nout/\\n' > .gitignore; git add .; git commit -qm sub)
         git submodule add -q ~/sub vendor",
    );
    let cases = [
        ("mkdir out; touch out/o", false, None),
        ("echo precious > .env", false, Some("cat vendor/.env")),
        ("echo precious > new", true, Some("cat vendor/new")),
        ("echo precious > f; git add f; rm f", true, Some("git --git-dir vendor.git --work-tree . show :f")),
        (
            "git checkout -qb side; git commit -q --allow-empty -m precious; git checkout -q --detach HEAD~",
            true,
            Some("git --git-dir vendor.git --work-tree . log -1 --format=%s side"),
        ),
    ];
    for (at, (script, is_unlanded, recovery)) in cases.into_iter().enumerate() {
        let goal = format!("g{at}");
        sandbox.work(
            &goal,
            &format!("--path {goal}"),
            &format!("git submodule -q update --init; cd vendor; {script}"),
        );
        let mut reply = sandbox.on(&goal, "clean");
        if is_unlanded {
            reply.refused(4, "unlanded_work");
            reply = sandbox.on(&goal, "clean --force");
        }
        let rescued = reply.ok()["rescuedPath"].take();
        match recovery {
            Some(recovery) => assert_eq!(sandbox.sh_in(path(&rescued), recovery), "precious"),
            None => assert_eq!(rescued, json!(null)),
        }
    }
}

#[test]
fn an_ignored_directory_that_the_scope_names_is_listed_and_kept() {
    for (entry, listed) in [("src/build", true), ("'src/build/*.sh'", true), ("src/build/lib.sh", false)] {
        let sandbox = Sandbox::with("echo build/ >> .gitignore");
        let script = format!("{EDIT}; mkdir src/build; echo work > src/build/lib.sh");
        sandbox.work("g", &format!("--path src --path {entry}"), &script);
        let form = read(path(&sandbox.on("g", "review").ok()["verdictPath"]));
        assert_eq!(form.contains("> - src/build/"), listed);
        assert_eq!(
            sandbox.approve("g")["ignoredPaths"],
            json!(Vec::from_iter(listed.then_some("src/build/")))
        );
        sandbox.on("g", "land").ok();
        let rescued = sandbox.on("g", "clean").ok()["rescuedPath"].take();
        assert_eq!(
            sandbox.sh_in(if listed { path(&rescued) } else { &sandbox.main }, "cat src/build/lib.sh"),
            "work"
        );
    }
}

#[test]
fn a_repository_in_an_ignored_directory_is_kept_if_it_has_work() {
    let sandbox = Sandbox::new();
    let script =
        "for name in fetched edited committed; do git clone -q ~/repo build/deps/$name; done; cd build/deps
        echo x >> edited/README.md; git -C committed commit -q --allow-empty -m precious";
    sandbox.work("g", "--path src", script);
    let cleaned = sandbox.on("g", "clean").ok();
    let mut rescued = texts(&cleaned["goals"][0]["rescued"], "");
    rescued.sort();
    assert_eq!(rescued, ["build/deps/committed", "build/deps/edited"]);
    let log = "git --git-dir build/deps/committed/.git log -1 --format=%s";
    assert_eq!(sandbox.sh_in(path(&cleaned["rescuedPath"]), log), "precious");
}
