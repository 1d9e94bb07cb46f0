//! Many commands at once, a worker that keeps writing, and `git gc` in between.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use crate::harness::{CommandOutput, FAIL, TestRepo, as_str, scaled};

/// Calls `each` with every number below `count`, each call on its own thread, and returns the results.
fn at_once<T: Send>(count: usize, each: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let each = &each;
    thread::scope(|threads| {
        let running: Vec<_> = (0..count).map(|number| threads.spawn(move || each(number))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn assert_32_goals_land_at_once(repo: &TestRepo) {
    at_once(32, |number| {
        let goal = format!("g{number}");
        repo.create_and_edit(
            &goal,
            &format!("--path src/{number}"),
            &format!("echo {number} > src/{number}"),
        );
        repo.approve(&goal);
        repo.on_goal(&goal, "land").ok();
        repo.on_goal(&goal, "clean").ok();
    });
    assert_eq!(
        repo.sh(
            "git rev-list --count main; ls src | wc -l; git status --porcelain; git worktree list | wc -l"
        ),
        "33\n34\n1"
    );
    repo.wp("status --run r --require-complete").ok();
    repo.assert_healthy();
}

#[test]
fn thirty_two_goals_go_through_the_cycle_at_once_and_all_land() {
    for _ in 0..scaled(1, 10) {
        assert_32_goals_land_at_once(&TestRepo::new());
    }
}

#[test]
#[ignore = "needs git 2.45"]
fn thirty_two_goals_land_at_once_in_a_reftable_repository() {
    assert_32_goals_land_at_once(&TestRepo::empty().init("--ref-format=reftable", ""));
}

/// Asserts that exactly `winners` commands succeeded, and that the rest were refused with `code`.
#[track_caller]
fn assert_winners(outputs: &[CommandOutput], winners: usize, code: &str) {
    let (won, lost): (Vec<_>, Vec<_>) = outputs.iter().partition(|output| output.exit == Some(0));
    assert_eq!(won.len(), winners, "{outputs:?}");
    for output in lost {
        output.refused(4, code);
    }
}

#[test]
fn of_sixteen_claims_one_wins() {
    for _ in 0..scaled(1, 20) {
        let repo = TestRepo::new();
        let create = |number| {
            repo.wp(&format!("create --run r{} --goal g{number} --brief ~/brief.md --path src", number % 3))
        };
        assert_winners(&at_once(16, create), 1, "scope_overlap");
        repo.create("one", "--path lib --no-start").ok();
        assert_winners(
            &at_once(16, |number| repo.on_goal("one", &format!("start --worker w{number}"))),
            1,
            "already_claimed",
        );
        assert_eq!(repo.sh("git worktree list | wc -l"), "3");
        repo.assert_healthy();
    }
}

#[test]
fn racing_starts_keep_to_max_parallel() {
    let repo = TestRepo::new();
    repo.configure(serde_json::json!({"policy": {"maxParallel": 3}}));
    assert_winners(
        &at_once(12, |number| repo.create(&format!("g{number}"), &format!("--path p{number}"))),
        3,
        "max_parallel",
    );
}

#[test]
fn racing_repeats_and_comments_are_all_kept_and_readers_see_no_damage() {
    let repo = TestRepo::new();
    assert_winners(&at_once(6, |_| repo.create("g", "--path src")), 6, "");
    at_once(16, |number| {
        if number % 2 == 0 {
            repo.on_goal("g", &format!("comment n{number}")).ok();
        } else {
            for _ in 0..4 {
                repo.wp("log --run r --check").ok();
            }
        }
    });
    assert_eq!(repo.on_goal("g", "log").ok()["events"].as_array().unwrap().len(), 2 + 8);
}

#[test]
fn a_worker_that_is_still_writing_never_yields_a_patch_that_differs_from_its_tree() {
    let repo = TestRepo::new();
    let stop = AtomicBool::new(false);
    let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/b.txt");
    let outputs = thread::scope(|threads| {
        threads.spawn(|| {
            let mut rng = fastrand::Rng::with_seed(1);
            while !stop.load(Ordering::Relaxed) {
                let file = worktree.join(format!("src/f{}", rng.u8(..6)));
                let line = format!("{}{}", rng.u64(..), ["\n", "\r\n"][rng.usize(..2)]);
                let _ = if rng.u8(..8) == 0 {
                    fs::remove_file(file)
                } else {
                    fs::write(file, line.repeat(rng.usize(..200)))
                };
                thread::sleep(std::time::Duration::from_millis(rng.u64(..12)));
            }
        });
        let outputs: Vec<_> = (0..scaled(12, 300)).map(|_| repo.on_goal("g", "review")).collect();
        stop.store(true, Ordering::Relaxed);
        outputs
    });
    for output in outputs.iter().chain([&repo.on_goal("g", "review")]) {
        if output.exit != Some(0) {
            output.refused(4, "worktree_busy");
            continue;
        }
        let frozen = output.ok();
        let apply = format!("git apply --cached --whitespace=nowarn {}", as_str(&frozen["patchPath"]));
        assert_eq!(frozen["tree"], repo.tree_after(&worktree, "main", &apply));
    }
    repo.assert_round_matches_worktree(&worktree, &repo.on_goal("g", "review").ok());
}

#[test]
fn collecting_garbage_between_any_two_commands_loses_nothing() {
    let repo = TestRepo::new();
    let collect_garbage = || repo.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    let step = |goal, line| {
        collect_garbage();
        repo.on_goal(goal, line).ok()
    };
    let first = repo.create_and_edit(
        "g",
        "--path src",
        "echo one >> src/a.txt; for n in $(seq 20); do echo $n > src/$n; done",
    );
    repo.write(as_str(&step("g", "review")["verdictPath"]), FAIL);
    step("g", "verdict");
    repo.sh_in(&first, "sed -i s/one/two/ src/a.txt");
    for line in ["review", "verdict --spec pass --quality pass", "record --status verified --verification ok"]
    {
        step("g", line);
    }
    let second = repo.create_and_edit("h", "--path src --after g --verify true", "echo three >> src/b.txt");
    repo.sh("echo x >> README.md; git commit -qam later");
    for line in [
        "review",
        "rebase",
        "review",
        "verify --clean",
        "verdict --spec pass --quality pass",
        "record --status verified",
    ] {
        step("h", line);
    }
    repo.sh_in(second, "echo late > notes");
    let saved = [("g", "land"), ("g", "clean"), ("h", "land"), ("h", "clean --force")]
        .map(|(goal, line)| step(goal, line));
    collect_garbage();
    repo.sh("git clean -qffdx");
    assert!(repo.on_goal("g", "diff --round 1").stdout_text().contains("+one"));
    assert!(repo.on_goal("g", "diff --since 1").stdout_text().contains("-one"));
    assert_eq!(
        repo.sh(&format!("tail -qn1 src/a.txt src/b.txt; git show {}:notes", as_str(&saved[3]["savedRef"]))),
        "two\nthree\nlate"
    );
    repo.assert_healthy();
}
