//! Input past a limit is refused quickly, and the parsers survive whatever they are given.

use fastrand::Rng;
use work_package::model::{
    event::Event,
    goal::Goal,
    journal,
    overlap::{Footprint, ScopeIndex},
    path::RepoPath,
    scope::Scope,
};

use crate::harness::{FAIL, Reply, Sandbox, read, scaled};

/// Runs the binary with at most 256 MB of data and 10 seconds of processor time.
fn capped(repo: &Sandbox, line: &str) -> Reply {
    let script = format!("ulimit -d 262144 -t 10; exec work-package {line} --run r --goal g");
    Reply::of(line.to_owned(), repo.command("bash", &repo.main).args(["-c", &script]).output().unwrap())
}

#[test]
fn input_past_a_limit_is_refused_under_a_cap_on_memory_and_time() {
    let repo = Sandbox::new();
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
        capped(&repo, "create --brief ~/brief.md --paths-file ~/scope.json").refused(2, code);
    }
    capped(&repo, "create --brief ~/huge --path src").refused(2, "too_large");
    capped(&repo, "create --brief ~/brief.md --paths-file ~/huge").refused(2, "too_large");
    repo.write("scope.json", list(50_000, |number| format!("src/{number}")));
    repo.work("g", "--paths-file ~/scope.json", "echo x > src/49999");
    capped(&repo, "review").ok();
    for line in ["verdict --file ~/huge", "comment --file ~/huge"] {
        capped(&repo, line).refused(2, "too_large");
    }
    repo.sh("cd .scratch/work-packages/r/g; truncate -s 20G report.md");
    capped(&repo, "review").refused(2, "too_large");
    repo.sh("cd .scratch/work-packages/r/g; chmod u+w brief.md; truncate -s 20G events.jsonl brief.md");
    capped(&repo, "check").refused(3, "tampered");
}

fn pieces(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(1..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn fuzzed_scopes_read_back_and_no_overlap_is_missed() {
    let (mut rng, mut shared) = (Rng::with_seed(2), 0);
    let syntax = [
        "a", "b", "a", "b", "/", "/", "*", "**", "?", "{", ",", "}", "{a,b}", "!", ".", "..", "[", "]", " ",
        "é", "\\",
    ];
    let paths: Vec<_> = (0..150)
        .map(|_| {
            RepoPath::new(
                (0..rng.usize(1..4)).map(|_| pieces(&mut rng, &["a", "b"], 2)).collect::<Vec<_>>().join("/"),
            )
        })
        .collect();
    let mut previous = Scope::new(&["a"]).unwrap();
    for _ in 0..scaled(3_000, 300_000) {
        let entries: Vec<_> = (0..rng.usize(1..4)).map(|_| pieces(&mut rng, &syntax, 5)).collect();
        let Ok(scope) = Scope::new(&entries) else { continue };
        assert_eq!(Scope::new(scope.entries()).ok().as_ref(), Some(&scope), "{entries:?}");
        let mut index = ScopeIndex::default();
        index.insert(Footprint::of(&previous), 0);
        if let Some(path) = paths.iter().find(|path| scope.contains(path) && previous.contains(path)) {
            assert!(
                index.highest(&Footprint::of(&scope)).is_some(),
                "{:?} and {:?} share {path}",
                scope.entries(),
                previous.entries()
            );
            shared += 1;
        }
        previous = scope;
    }
    assert!(shared > 10);
}

#[test]
fn fuzzed_journals_are_folded_or_refused() {
    let repo = Sandbox::new();
    let worktree = repo.work("g", "--path src --verify true", "echo x >> src/a.txt");
    repo.freeze("g", FAIL);
    repo.on("g", "verdict").ok();
    repo.on("g", "decide --rounds 2 --waive F1 --reason why").ok();
    repo.sh_in(worktree, "echo y >> src/a.txt; git -C ~/repo commit -q --allow-empty -m later");
    repo.on("g", "rebase").ok();
    repo.approve("g");
    repo.on("g", "land").ok();
    let whole = read(repo.main.join(".scratch/work-packages/r/g/events.jsonl"));
    let fold = |bytes: &[u8]| {
        let mut goal = Goal::new("r".parse().unwrap(), "g".parse().unwrap());
        journal::parse::<Event>(bytes)?
            .iter()
            .try_for_each(|entry| goal.apply(entry))
            .map(|()| goal.current_round().is_some())
    };
    assert!(fold(whole.as_bytes()).unwrap());
    assert_eq!(
        fold(whole.replacen("\"v\":1", "\"v\":2", 1).as_bytes()).unwrap_err().code(),
        work_package::Code::NewerFormat
    );
    let (mut rng, lines) = (Rng::with_seed(3), whole.split_inclusive('\n').collect::<Vec<_>>());
    for _ in 0..scaled(500, 100_000) {
        let mut bytes = pieces(&mut rng, &lines, 12).into_bytes();
        for _ in 0..rng.usize(..3) {
            let at = rng.usize(..bytes.len());
            bytes[at] = if rng.bool() { rng.u8(..) } else { b"09-{}[]\":,\n"[rng.usize(..11)] };
        }
        if let Err(error) = fold(&bytes) {
            assert!(
                matches!(error.code(), work_package::Code::Tampered | work_package::Code::NewerFormat),
                "{error}"
            );
        }
    }
}
