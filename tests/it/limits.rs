//! Input past a limit is refused quickly, and a damaged journal never causes a panic.

use fastrand::Rng;
use work_package::model::{event::Event, goal::Goal, journal};

use crate::harness::{CommandOutput, FAIL, TestRepo, read, scaled};

/// Runs a command on the goal `g`, with at most 256 MB of data and 10 seconds of CPU time.
fn run_with_ulimits(repo: &TestRepo, line: &str) -> CommandOutput {
    let script = format!("ulimit -d 262144 -t 10; exec work-package {line} --run r --goal g");
    CommandOutput::new(
        line.to_owned(),
        repo.command("bash", &repo.main).args(["-c", &script]).output().unwrap(),
    )
}

#[test]
fn input_past_a_limit_is_refused_under_a_cap_on_memory_and_time() {
    let repo = TestRepo::new();
    repo.sh("truncate -s 20G ~/huge");
    let list = |count: usize, entry: fn(usize) -> String| {
        serde_json::json!((0..count).map(entry).collect::<Vec<_>>()).to_string()
    };
    for (scope, code) in [
        (list(50_001, |number| format!("f{number}")), "too_large"),
        (list(2_001, |number| format!("f{number}/*")), "too_large"),
        (list(1, |_| "x".repeat(5_000)), "too_large"),
        (list(1, |_| "{a,b}".repeat(32)), "too_large"),
        (list(1, |_| "*a".repeat(1_000)), "too_large"),
        ("[".repeat(1 << 20), "bad_input"),
    ] {
        repo.write("scope.json", scope);
        run_with_ulimits(&repo, "create --brief ~/brief.md --paths-file ~/scope.json").refused(2, code);
    }
    run_with_ulimits(&repo, "create --brief ~/huge --path src").refused(2, "too_large");
    run_with_ulimits(&repo, "create --brief ~/brief.md --paths-file ~/huge").refused(2, "too_large");
    repo.write("scope.json", list(50_000, |number| format!("src/{number}")));
    repo.create_and_edit("g", "--paths-file ~/scope.json", "echo x > src/49999");
    run_with_ulimits(&repo, "review").ok();
    for line in ["verdict --file ~/huge", "comment --file ~/huge"] {
        run_with_ulimits(&repo, line).refused(2, "too_large");
    }
    repo.sh("cd .scratch/work-packages/r/g; truncate -s 20G report.md");
    run_with_ulimits(&repo, "review").refused(2, "too_large");
    repo.sh("cd .scratch/work-packages/r/g; chmod u+w brief.md; truncate -s 20G events.jsonl brief.md");
    run_with_ulimits(&repo, "check").refused(3, "tampered");
}

/// Joins between one and `most` random items of `pieces`.
fn pieces(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(1..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn fuzzed_journals_are_replayed_or_refused() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src --verify true", "echo x >> src/a.txt");
    repo.review_with_verdict("g", FAIL);
    repo.on_goal("g", "verdict").ok();
    repo.on_goal("g", "decide --rounds 2 --waive F1 --reason why").ok();
    repo.sh_in(worktree, "echo y >> src/a.txt; git -C ~/repo commit -q --allow-empty -m later");
    repo.on_goal("g", "rebase").ok();
    repo.approve("g");
    repo.on_goal("g", "land").ok();
    let intact = read(repo.main.join(".scratch/work-packages/r/g/events.jsonl"));
    let replay = |bytes: &[u8]| {
        let mut goal = Goal::new("r".parse().unwrap(), "g".parse().unwrap());
        journal::parse::<Event>(bytes)?
            .iter()
            .try_for_each(|entry| goal.apply(entry))
            .map(|()| goal.current_round().is_some())
    };
    assert!(replay(intact.as_bytes()).unwrap());
    assert_eq!(
        replay(intact.replacen("\"v\":1", "\"v\":2", 1).as_bytes()).unwrap_err().code(),
        work_package::Code::NewerFormat
    );
    let mut rng = Rng::with_seed(3);
    let lines = intact.split_inclusive('\n').collect::<Vec<_>>();
    for _ in 0..scaled(500, 100_000) {
        let mut bytes = pieces(&mut rng, &lines, 12).into_bytes();
        for _ in 0..rng.usize(..3) {
            let at = rng.usize(..bytes.len());
            bytes[at] = if rng.bool() { rng.u8(..) } else { b"09-{}[]\":,\n"[rng.usize(..11)] };
        }
        if let Err(error) = replay(&bytes) {
            assert!(
                matches!(error.code(), work_package::Code::Tampered | work_package::Code::NewerFormat),
                "{error}"
            );
        }
    }
}
