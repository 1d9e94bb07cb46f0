//! Takes a goal through its steps. All of these helpers use the run `r`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{CommandOutput, TestRepo, as_path, as_str, read};

/// A verdict that passes.
pub const PASS: &str = "Reviewer: second\nSPEC: PASS\nQUALITY: PASS\n";
/// A verdict that fails, with one blocking finding.
pub const FAIL: &str =
    "Reviewer: second\nSPEC: PASS\nQUALITY: FAIL\n\n## Findings\n- BLOCKER src/a.txt:41 Wrong.\n";

/// Changes line 2 of `src/a.txt` to `two`. The file starts with the numbers 1 to 40, one on each line.
pub const EDIT: &str = "sed -i.bak 's/^2$/two/' src/a.txt; rm src/a.txt.bak";
/// Changes line 39 of the same file to `far`, which merges cleanly with [`EDIT`].
pub const MERGEABLE_EDIT: &str = "sed -i.bak 's/^39$/far/' src/a.txt; rm src/a.txt.bak";
/// Changes line 2 of the same file to `rival`, which conflicts with [`EDIT`].
pub const CONFLICTING_EDIT: &str = "sed -i.bak 's/^2$/rival/' src/a.txt; rm src/a.txt.bak";

impl TestRepo {
    /// Runs `work-package` with `--run r --goal <goal>` inserted after the first word of `line`.
    pub fn on_goal(&self, goal: &str, line: &str) -> CommandOutput {
        let (command, flags) = line.split_once(' ').unwrap_or((line, ""));
        self.wp(&format!("{command} --run r --goal {goal} {flags}"))
    }

    /// Runs `create` with `~/brief.md` as the brief.
    pub fn create(&self, goal: &str, flags: &str) -> CommandOutput {
        self.on_goal(goal, &format!("create --brief ~/brief.md {flags}"))
    }

    /// Creates a goal, runs `script` in its worktree as the worker, and returns the worktree.
    #[track_caller]
    pub fn create_and_edit(&self, goal: &str, flags: &str, script: &str) -> PathBuf {
        let created = self.create(goal, flags).ok();
        let worktree = as_path(&created["worktreePath"]).to_owned();
        self.sh_in(&worktree, script);
        worktree
    }

    /// Like [`Self::create_and_edit`], and then takes the goal to `verified`.
    #[track_caller]
    pub fn create_verified(&self, goal: &str, flags: &str, script: &str) -> PathBuf {
        let worktree = self.create_and_edit(goal, flags, script);
        self.approve(goal);
        worktree
    }

    /// Runs `review`, writes `verdict` over the round's form, and returns the output of `review`.
    ///
    /// The verdict is not recorded yet. The next command that needs it reads the form.
    #[track_caller]
    pub fn review_with_verdict(&self, goal: &str, verdict: &str) -> Value {
        let frozen = self.on_goal(goal, "review").ok();
        fs::write(as_path(&frozen["verdictPath"]), verdict).unwrap();
        frozen
    }

    /// Edits `src/b.txt` in the goal `g`, freezes a round, and returns the output of `verdict` on it.
    #[track_caller]
    pub fn submit_new_round(&self, verdict: &str) -> Value {
        self.sh_in(as_path(&self.goal_status("g")["worktreePath"]), "echo more >> src/b.txt");
        self.review_with_verdict("g", verdict);
        self.on_goal("g", "verdict").ok()
    }

    /// Runs `record --status verified`, which a gate may refuse.
    pub fn record_verified(&self, goal: &str) -> CommandOutput {
        self.on_goal(goal, "record --status verified --verification ok")
    }

    /// Freezes a round, passes it and records the goal as verified. Returns the output of `review`.
    #[track_caller]
    pub fn approve(&self, goal: &str) -> Value {
        let frozen = self.review_with_verdict(goal, PASS);
        assert_eq!(self.record_verified(goal).ok()["status"], "verified");
        frozen
    }

    /// Returns the goal's entry in the output of `status`.
    #[track_caller]
    pub fn goal_status(&self, goal: &str) -> Value {
        self.on_goal(goal, "status").ok()["goals"][0].take()
    }

    /// Returns the goal's events as `log` prints them.
    #[track_caller]
    pub fn logged_events(&self, goal: &str) -> Value {
        self.on_goal(goal, "log").ok()["events"].take()
    }

    /// Returns the directory that holds the goal's brief, report, journal and rounds.
    pub fn package_dir(&self, goal: &str) -> PathBuf {
        self.main.join(".scratch/work-packages/r").join(goal)
    }

    /// Reads the goal's journal file, and returns the events of one kind.
    pub fn journal_events(&self, goal: &str, kind: &str) -> Vec<Value> {
        let journal = read(self.package_dir(goal).join("events.jsonl"));
        let events = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["event"] == kind).collect()
    }

    /// Asserts that a round's tree is what `git add -A` would stage in `worktree`, and that applying the
    /// round's patch to the base gives the same tree. `frozen` is the output of `review`.
    #[track_caller]
    pub fn assert_round_matches_worktree(&self, worktree: &Path, frozen: &Value) {
        let base = as_str(&frozen["baseCommit"]);
        let expected = self.tree_after(worktree, base, "git add -A");
        assert_eq!(frozen["tree"], expected, "the frozen tree is not the worktree");

        let apply = format!("git apply --cached --whitespace=nowarn '{}'", as_str(&frozen["patchPath"]));
        assert_eq!(
            self.tree_after(worktree, base, &apply),
            expected,
            "the patch does not reproduce the worktree"
        );
    }
}
