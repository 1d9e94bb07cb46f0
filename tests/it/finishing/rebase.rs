//! `rebase`, and a worker that merges the target itself.

use serde_json::json;

use super::{EDIT, FAR_EDIT, RIVAL_EDIT, commit, trust, verified};
use crate::harness::{Sandbox, path, read, text, texts};

#[test]
fn all_work_is_carried_and_needs_a_new_round() {
    let sandbox = Sandbox::new();
    let work = format!(
        "{EDIT}; git commit -qam own; echo staged > src/b.txt; git add src; echo last > src/b.txt; touch src/new a.log"
    );
    let worktree = verified(&sandbox, "g", "--path src", &work);
    assert_eq!(sandbox.on("g", "rebase").ok()["status"], "verified");
    commit(&sandbox, FAR_EDIT);
    commit(&sandbox, "git mv lib/o.txt lib/p.txt");
    assert_eq!(sandbox.status("g")["behind"], 2);

    sandbox.sh_in(&worktree, "echo stray > README.md");
    let rebased = sandbox.on("g", "rebase").ok();
    assert_eq!((&rebased["conflicts"], &rebased["status"]), (&json!([]), &json!("in-progress")));
    assert_eq!(rebased["baseCommit"], sandbox.sh("git rev-parse main"));
    assert_eq!(sandbox.status("g")["behind"], 0);
    let files = "grep -E 'two|far' src/a.txt; cat src/b.txt README.md lib/p.txt a.log; git checkout -q HEAD README.md";
    assert_eq!(sandbox.sh_in(&worktree, files), "two\nfar\nlast\nstray\nother");
    sandbox.sh(&format!(
        "git log -p {0} | grep -x +staged; git log --format=%s {0} | grep own",
        text(&rebased["savedRef"])
    ));

    sandbox.on("g", "land").refused(4, "not_verified");
    sandbox.record("g").refused(4, "stale_review");
    let frozen = sandbox.approve("g");
    sandbox.assert_exact(&worktree, &frozen);
    assert!(!read(path(&frozen["interdiffPath"])).contains("p.txt"));
    sandbox.on("g", "land").ok();
    sandbox.on("g", "clean").ok();
}

#[test]
fn conflicts_are_left_for_the_worker_and_cannot_be_frozen() {
    let conflicts = [
        (EDIT, RIVAL_EDIT, "grep -x rival src/a.txt; grep -x two src/a.txt; echo both > src/a.txt"),
        (EDIT, &format!("{RIVAL_EDIT}; chmod +x src/a.txt"), "test -x src/a.txt; echo both > src/a.txt"),
        ("echo ours > src/new", "echo theirs > src/new", "grep '<<<<<<<' src/new; echo both > src/new"),
        (EDIT, "git rm -q src/a.txt", "grep two src/a.txt; git add src"),
        ("rm src/a.txt", FAR_EDIT, "grep far src/a.txt; git rm -q src/a.txt"),
        (
            r"printf 'a\0' > src/b.txt",
            r"printf 'b\0' > src/b.txt",
            "git checkout -q --theirs src/b.txt; git add src",
        ),
        ("echo mine > src/new", "mkdir src/new; touch src/new/f", "grep mine src/new~*; git add -A"),
        ("mkdir src/new; echo mine > src/new/f", "echo x > src/new", "grep mine src/new/f; git add -A"),
        ("git mv src/a.txt src/x.txt", "git mv src/a.txt src/y.txt", "test -e src/x.txt; git add -A"),
        (
            &format!("{EDIT}; git mv src/a.txt src/x.txt"),
            RIVAL_EDIT,
            "grep -r two src; grep -r rival src; rm -f src/a.txt; echo both > src/x.txt; git add -A",
        ),
    ];
    for (work, elsewhere, resolution) in conflicts {
        let sandbox = Sandbox::new();
        let worktree = sandbox.work("g", "--path src", work);
        commit(&sandbox, elsewhere);
        let conflicts = sandbox.on("g", "rebase").ok()["conflicts"].take();
        assert_ne!(conflicts, json!([]), "{work}");
        assert_eq!(sandbox.status("g")["conflicts"], conflicts);
        sandbox.on("g", "review").refused(4, "conflict");
        sandbox.sh_in(&worktree, resolution);
        sandbox.assert_exact(&worktree, &sandbox.approve("g"));
        sandbox.on("g", "land").ok();
        sandbox.on("g", "clean").ok();
    }
}

#[test]
fn markers_are_refused_even_when_committed_or_in_a_worktree_made_again() {
    let sandbox = Sandbox::new();
    let worktree = sandbox.work("g", "--path src", EDIT);
    commit(&sandbox, RIVAL_EDIT);
    sandbox.on("g", "rebase").ok();
    sandbox.sh_in(&worktree, "git commit -qam unresolved");
    sandbox.on("g", "review").refused(4, "conflict");
    commit(&sandbox, "touch lib/new");
    sandbox.on("g", "rebase").refused(4, "conflict");
    std::fs::remove_dir_all(&worktree).unwrap();
    sandbox.on("g", "start").ok();
    sandbox.on("g", "review").refused(4, "conflict");
}

#[test]
fn an_ignored_file_is_in_the_way_and_what_setup_made_is_not() {
    let sandbox = Sandbox::new();
    trust(
        &sandbox,
        json!({"setup": ["echo lock >> lib/o.txt; echo lock >> README.md; echo made > made"], "setupInputs": [".gitignore"]}),
    );
    let worktree = sandbox.work("g", "--path src", &format!("{EDIT}; echo mine > notes.log"));
    commit(&sandbox, "echo theirs | tee notes.log made lib/o.txt; git add -f notes.log");
    assert_eq!(texts(&sandbox.on("g", "rebase").refused(4, "conflict")["conflicts"], ""), ["notes.log"]);
    sandbox.sh_in(&worktree, "grep mine notes.log; grep lock lib/o.txt; rm notes.log");
    sandbox.on("g", "rebase").ok();
    assert_eq!(sandbox.sh_in(&worktree, "cat made lib/o.txt README.md"), "theirs\ntheirs\nreadme\nlock");
    assert_eq!(texts(&sandbox.on("g", "review").ok()["changedPaths"], ""), ["src/a.txt"]);
}

#[test]
fn a_worker_may_take_in_the_target_itself() {
    for way in ["git merge -q --no-edit main", "git rebase -q main"] {
        let sandbox = Sandbox::new();
        let worktree = sandbox.work("g", "--path src", &format!("{EDIT}; git commit -qam own"));
        commit(&sandbox, "touch lib/first");
        sandbox.sh_in(&worktree, way);
        let frozen = sandbox.approve("g");
        assert_eq!(texts(&frozen["changedPaths"], ""), ["src/a.txt"]);
        assert_eq!(frozen["baseCommit"], sandbox.sh("git rev-parse main"));
        commit(&sandbox, "git rm -q lib/first");
        sandbox.on("g", "land").ok();
        assert_eq!(sandbox.sh("git diff --name-only HEAD~3"), "src/a.txt");
        sandbox.sh_in(&worktree, way);
        sandbox.on("g", "clean").ok();
    }
}

#[test]
fn a_goal_built_on_reworked_work_is_stale_until_rebased() {
    let sandbox = Sandbox::new();
    let below = verified(&sandbox, "a", "--path src", EDIT);
    verified(&sandbox, "b", "--path lib --after a", "touch lib/new");
    sandbox.sh_in(below, "seq 1 40 > src/a.txt; touch src/instead");
    sandbox.approve("a");
    sandbox.wp("land --run r").refused(4, "stale_dependency");
    sandbox.on("b", "rebase").ok();
    sandbox.approve("b");
    sandbox.on("b", "land").ok();
    assert_eq!(sandbox.sh("git diff --name-only HEAD~2"), "lib/new\nsrc/instead");
}

#[test]
fn a_worker_that_undoes_a_move_of_its_base_reverts_nobody() {
    for merges in [true, false] {
        let sandbox = Sandbox::new();
        let worktree = sandbox.work("g", "--path src", &format!("{EDIT}; git commit -qam own; git tag own"));
        commit(&sandbox, "echo theirs >> src/b.txt; echo theirs >> README.md");
        match merges {
            true => drop(sandbox.sh_in(&worktree, "git merge -q main")),
            false => drop(sandbox.on("g", "rebase").ok()),
        }
        sandbox.on("g", "review").ok();
        sandbox.sh_in(&worktree, "git reset -q --hard own");
        assert_eq!(texts(&sandbox.approve("g")["changedPaths"], ""), ["src/a.txt"]);
        assert_eq!(sandbox.on("g", "rebase").ok()["baseCommit"], sandbox.sh("git rev-parse main"));
    }
}

#[test]
fn work_that_a_sparse_checkout_leaves_out_is_carried_and_lands() {
    let sandbox = Sandbox::new();
    sandbox.sh("git sparse-checkout set src");
    let work = "mkdir docs; git mv --sparse src/b.txt docs/b.txt; git rm -q --sparse docs/guide.md; git commit -qm move";
    let worktree = sandbox.work("g", "--path src --path docs", work);
    let wanted = ["docs/b.txt", "docs/guide.md", "src/b.txt"];
    assert_eq!(texts(&sandbox.on("g", "review").ok()["changedPaths"], ""), wanted);
    commit(&sandbox, FAR_EDIT);
    sandbox.on("g", "rebase").ok();
    assert_eq!(texts(&sandbox.approve("g")["changedPaths"], ""), wanted);
    sandbox.on("g", "land").ok();
    assert_eq!(sandbox.sh("git ls-tree --name-only main:docs; git status --porcelain"), "b.txt");
    sandbox.on("g", "clean").ok();
    assert!(!worktree.exists());
}

#[test]
fn a_conflict_that_a_sparse_checkout_leaves_out_is_shown() {
    let sandbox = Sandbox::new();
    let work = "echo mine >> docs/guide.md; git commit -qam own; git sparse-checkout set src";
    let worktree = sandbox.work("g", "--path docs", work);
    commit(&sandbox, "echo theirs >> docs/guide.md");
    assert_eq!(sandbox.on("g", "rebase").ok()["conflicts"], json!(["docs/guide.md"]));
    sandbox.on("g", "review").refused(4, "conflict");
    sandbox.sh_in(&worktree, "sed -i '/^[<=>|]/d' docs/guide.md");
    assert!(read(path(&sandbox.approve("g")["patchPath"])).contains("+mine"));
}

#[test]
fn a_dependent_that_undoes_its_rebase_is_stale_again() {
    let sandbox = Sandbox::new();
    let below = verified(&sandbox, "a", "--path src", EDIT);
    let above =
        sandbox.work("b", "--path src --after a", "echo own >> src/b.txt; git commit -qam own; git tag own");
    sandbox.sh_in(&below, FAR_EDIT);
    sandbox.approve("a");
    sandbox.on("b", "rebase").ok();
    sandbox.sh_in(&above, "git reset -q --hard own");
    assert_eq!(texts(&sandbox.approve("b")["changedPaths"], ""), ["src/b.txt"]);
    sandbox.on("a", "land").ok();
    sandbox.on("b", "land").refused(4, "stale_dependency");
}
