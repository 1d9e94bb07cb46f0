//! `pool`, and the reuse of spares. A worker cannot tell a reused worktree from a fresh one.

use std::path::Path;

use fastrand::Rng;
use serde_json::json;

use crate::harness::{TestRepo, as_path, field_of_each, random_edit, read, scaled};

/// Prints everything that a worker could notice about a worktree.
const DESCRIBE_WORKTREE: &str = r"
git diff-files --quiet
find . -path ./.git -prune -o -printf '%p %y %m %U %l\n' | sort
find . -path ./.git -prune -o -type f -links 1 -print0 | sort -z | xargs -0 sha256sum
git ls-files --stage -v; git write-tree; git status --porcelain --ignored; git rev-parse HEAD
git sparse-checkout list 2>&1 || true; ls $(git rev-parse --git-dir) | grep -E 'MERGE|rebase|config' || true
";

fn spare_paths(repo: &TestRepo) -> Vec<String> {
    field_of_each(&repo.wp("pool").ok()["spares"], "path").into_iter().map(str::to_owned).collect()
}

fn inode_and_mtime(repo: &TestRepo, file: &Path) -> String {
    repo.sh(&format!("stat -c '%i %y' '{}'", file.display()))
}

/// Asserts that `worktree` equals one that `git worktree add` has just made. A failure prints `history`.
#[track_caller]
fn assert_fresh(repo: &TestRepo, worktree: &Path, history: &str) {
    repo.sh("git worktree add -q --detach ~/fresh main");
    assert_eq!(
        repo.sh_in(worktree, DESCRIBE_WORKTREE),
        repo.sh_in(repo.home.join("fresh"), DESCRIBE_WORKTREE),
        "{history}"
    );
    repo.sh("git worktree remove --force ~/fresh");
}

/// Like [`random_edit`], but half of the time it leaves something that a plain `git checkout` would not
/// undo.
fn random_damage(rng: &mut Rng) -> String {
    let lines = [
        "mkdir -p empty/deeper lib/empty",
        "chmod 700 lib; chmod 750 .",
        "chmod 555 docs",
        "mkfifo src/pipe",
        "git init -q lib",
        "ln -f README.md ~/linked",
        "touch -d tomorrow README.md",
        "printf 'readme\\r\\n' > README.md",
        "git switch -qc side$$ && echo 1 > README.md && git commit -qam 1 && git switch -q - && echo 2 > README.md && git commit -qam 2 && git merge -",
        "git sparse-checkout set src",
    ];
    if rng.bool() {
        random_edit(rng)
    } else {
        format!("({}) >/dev/null 2>&1 || true\n", lines[rng.usize(..lines.len())])
    }
}

#[test]
fn a_reused_worktree_equals_one_from_git_worktree_add() {
    let mut reused = 0;
    for seed in 0..scaled(4, 100) {
        let repo = TestRepo::with_files("echo kept > still");
        let mut rng = Rng::with_seed(seed);
        let mut history = format!(
            "seed {seed}
"
        );
        let mut previous_stat = String::new();
        for turn in 0..4 {
            let goal = format!("g{turn}");
            let worktree = as_path(&repo.create(&goal, "--path .").ok()["worktreePath"]).to_owned();
            assert_fresh(&repo, &worktree, &history);
            repo.on_goal(&goal, "review").refused(4, "no_changes");
            // No edit touches the file `still`, so it keeps its inode and mtime if the worktree was reused.
            let stat = inode_and_mtime(&repo, &worktree.join("still"));
            if stat == previous_stat {
                reused += 1;
            }
            previous_stat = stat;

            let mut run_random_steps = |dir: &Path, who: &str, step: fn(&mut Rng) -> String, end: &str| {
                let script: String = (0..rng.usize(..6)).map(|_| step(&mut rng)).collect();
                history += &format!("# {who}\n{script}");
                repo.sh_in(dir, &(script + end));
            };
            run_random_steps(&worktree, "the worker", random_damage, "");
            repo.on_goal(&goal, "record --status cancelled").ok();
            repo.on_goal(&goal, "clean --force").ok();
            for spare in spare_paths(&repo) {
                run_random_steps(&Path::new(&spare).join("files"), "while idle", random_damage, "");
            }
            run_random_steps(
                &repo.main,
                "the target",
                random_edit,
                "git read-tree HEAD; git add -A --renormalize 2>/dev/null || true; git add -A; git commit -q --allow-empty -m on",
            );
        }
    }
    println!("{reused} worktrees reused");
    assert!(reused >= scaled(8, 200), "only {reused} were reused");
}

#[test]
fn a_large_checkout_equals_one_from_git_worktree_add() {
    let repo = TestRepo::with_files(
        "git init -q ~/sub; git -C ~/sub commit -q --allow-empty -m one; git submodule -q add ~/sub mod
        for d in a/b/c a/b/d a/e f; do mkdir -p $d; for n in $(seq 800); do echo $n > $d/$n; done; done
        echo '*5 text eol=crlf' > .gitattributes; echo '*7 text eol=crlf' > a/b/.gitattributes
        chmod +x a/e/1; ln -s ../f a/link",
    );
    let worktree = repo.create_and_edit("g", "--path .", r"grep -q $'\r' a/b/d/7 && grep -q $'\r' f/5");
    assert_fresh(&repo, &worktree, "");
    repo.on_goal("g", "review").refused(4, "no_changes");
}

#[test]
fn a_spare_in_a_partial_clone_fetches_what_it_lacks_in_one_request() {
    let mut repo = TestRepo::new();
    repo.sh("git config uploadpack.allowFilter true; git switch -qc far; for n in $(seq 9); do echo $n > src/$n; done
        git add -A; git commit -qm far; git switch -q main; git clone -q --filter=blob:none file://$PWD ~/clone");
    repo.main = repo.home.join("clone");
    repo.wp("pool fill 1").ok();
    repo.set_env("GIT_TRACE", repo.home.join("trace").display());
    repo.create_and_edit("g", "--path src --base origin/far", "grep -qx 9 src/9");
    assert!(spare_paths(&repo).is_empty());
    assert_eq!(read(repo.home.join("trace")).matches("built-in: git fetch").count(), 1);
}

/// Approves, lands and cleans a goal, which offers its worktree to the pool.
fn land_and_clean(repo: &TestRepo, goal: &str) {
    repo.approve(goal);
    repo.on_goal(goal, "land").ok();
    repo.on_goal(goal, "clean").ok();
}

#[test]
fn a_file_that_is_already_right_is_not_rewritten() {
    let repo = TestRepo::new();
    let first = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt; touch README.md");
    let stat_data = |worktree: &Path| {
        ["src/a.txt", "README.md", "lib/o.txt"].map(|file| inode_and_mtime(&repo, &worktree.join(file)))
    };
    let before = stat_data(&first);
    land_and_clean(&repo, "g");
    assert_eq!(stat_data(&repo.create_and_edit("h", "--path src", "")), before);
}

fn new_attributes_and_new_settings_reach_files_that_did_not_change(change: &str) {
    let repo = TestRepo::new();
    repo.wp("pool fill 1").ok();
    repo.sh(change);
    let worktree = repo.create_and_edit("g", "--path src", "");
    assert_eq!(read(worktree.join("lib/o.txt")), "other\r\n");
    assert_fresh(&repo, &worktree, change);
}

test_cases! {
    new_attributes_and_new_settings_reach_files_that_did_not_change;
    committed_attributes: ("echo '*.txt eol=crlf' > .gitattributes; git add .; git commit -qm x"),
    autocrlf: ("git config core.autocrlf true"),
    info_attributes: ("echo '* eol=crlf' > .git/info/attributes"),
}

#[test]
fn only_paths_in_keep_carry_over_and_never_into_verify_clean() {
    let repo = TestRepo::new();
    repo.configure(json!({"keep": ["build/"]}));
    repo.create_and_edit(
        "g",
        "--path src",
        "echo x >> src/a.txt; mkdir build; echo x | tee build/cache .env",
    );
    land_and_clean(&repo, "g");
    assert_eq!(repo.sh("find ~/repo.worktrees -name .env"), "");
    let worktree = repo.create_and_edit("h", "--path src", "echo y >> src/a.txt; test -f build/cache");
    land_and_clean(&repo, "h");
    assert!(!worktree.exists());
    repo.create("i", "--path src --verify 'test ! -e build' --no-start").ok();
    repo.sh("mv ~/repo.worktrees/.spares ~/held");
    repo.sh_in(
        as_path(&repo.on_goal("i", "start").ok()["worktreePath"]),
        "echo z >> src/a.txt; mv ~/held ~/repo.worktrees/.spares",
    );
    repo.on_goal("i", "review").ok();
    repo.on_goal("i", "verify --clean").ok();
}

#[test]
fn a_worktree_in_which_a_process_works_is_not_reused() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    let mut first = repo.command("sleep", worktree.join("lib")).arg("120").spawn().unwrap();
    land_and_clean(&repo, "g");
    let after_clean = spare_paths(&repo);
    repo.wp("pool fill 1").ok();
    let idle = spare_paths(&repo);
    let mut second = repo.command("sleep", Path::new(&idle[0]).join("files")).arg("120").spawn().unwrap();
    repo.create("h", "--path src").ok();
    let after_create = spare_paths(&repo);
    for sleeper in [&mut first, &mut second] {
        sleeper.kill().unwrap();
        sleeper.wait().unwrap();
    }
    assert!(after_clean.is_empty(), "{after_clean:?}");
    assert_eq!(after_create, idle);
}

#[test]
fn the_pool_is_filled_limited_and_drained() {
    let repo = TestRepo::new();
    repo.configure(json!({"spares": 1}));
    let pool = repo.wp("pool fill 2").ok();
    assert!(pool["spares"].as_array().unwrap().len() == 2);
    assert!(pool["bytes"].as_u64().unwrap() > 200);
    assert_eq!(repo.sh("git worktree list | wc -l"), "1");
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    assert_eq!(spare_paths(&repo).len(), 1);
    land_and_clean(&repo, "g");
    assert_eq!(spare_paths(&repo).len(), 1);
    repo.wp("pool drain").ok();
    assert!(!repo.home.join("repo.worktrees").exists());
}

#[test]
fn the_nearest_spare_is_taken() {
    let repo = TestRepo::new();
    repo.wp("pool fill 1").ok();
    repo.sh("echo x >> README.md; git commit -qam later");
    repo.wp("pool fill 2").ok();
    repo.create("g", "--path src --base main^").ok();
    assert_eq!(repo.wp("pool").ok()["spares"][0]["tree"], repo.sh("git rev-parse 'main^{tree}'"));
}

#[test]
fn git_sees_an_edit_made_in_the_second_of_the_checkout() {
    let repo = TestRepo::new();
    for goal in ["cold", "warm"] {
        let worktree =
            repo.create_and_edit(goal, "--path lib", "tr a-z b-za < lib/o.txt > ~/t; cat ~/t > lib/o.txt");
        assert_eq!(repo.sh_in(worktree, "git status --porcelain"), "M lib/o.txt");
        land_and_clean(&repo, goal);
    }
}
