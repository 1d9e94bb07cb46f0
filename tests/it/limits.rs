//! Input past a limit is refused quickly.

use crate::harness::{CommandOutput, TestRepo};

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
