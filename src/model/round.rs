//! A round: one frozen tree, and all that hangs on it.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    ids::{Confidence, Digest, GoalId, Invocation, ObjectId},
    path::RepoPath,
    text::joined,
    verdict::{Remark, Verdict},
};

/// What `review` froze.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Frozen {
    /// The base plus the changes in scope.
    pub tree: ObjectId,
    /// A commit of that tree on the base.
    pub commit: ObjectId,
    /// The base.
    pub base_commit: ObjectId,
    /// The worker's HEAD at the time.
    pub head: Option<ObjectId>,
    /// Versions in the worker's index and HEAD that the working files had moved on from.
    pub superseded: Vec<ObjectId>,
    /// The digest of the patch.
    pub patch_digest: Digest,
    /// The size of the patch.
    pub bytes: usize,
    /// The digest of the brief, and of the report if that is the work.
    pub subject: Digest,
    /// What later ignore rules hide.
    pub ignored_paths: Vec<String>,
}

/// Which agent run did a piece of work, and how sure it was.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// The host's id for the run.
    pub invocation: Option<Invocation>,
    /// How sure it was.
    pub confidence: Option<Confidence>,
}

/// One run of a goal's verification commands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TestRun {
    /// The tree that they ran on.
    pub tree: ObjectId,
    /// Whether they ran with no cache from an earlier verification.
    pub clean: bool,
    /// How each went.
    pub results: Vec<TestResult>,
    /// After a failure, ignored paths that the goal's workspace has and the test checkout lacked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_paths: Vec<String>,
}

impl TestRun {
    /// Whether every command passed.
    pub fn passed(&self) -> bool {
        !self.results.is_empty() && self.results.iter().all(|result| result.passed)
    }

    /// Says which commands failed, and names the ignored files that could explain it.
    pub fn failure(&self) -> String {
        let failures = joined(self.results.iter().filter(|result| !result.passed), "; ");
        if self.ignored_paths.is_empty() {
            return failures;
        }
        format!(
            "{failures}; the workspace has ignored files that the tested tree lacks: {}",
            self.ignored_paths.join(", ")
        )
    }
}

/// How one verification command went.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TestResult {
    /// The command.
    pub command: String,
    /// Whether it is a `setup` command, whose failure kept the verification commands from running.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub setup: bool,
    /// In a verification of the whole run, the goals whose command it is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub goals: Vec<GoalId>,
    /// Whether it exited 0 in time and left the tree as it was.
    pub passed: bool,
    /// Its exit status, unless a signal ended it.
    pub exit_code: Option<i32>,
    /// Whether it passed its time limit.
    pub timed_out: bool,
    /// Whether it changed the tree.
    pub changed_tree: bool,
    /// The first of the files that it changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_paths: Vec<RepoPath>,
    /// How long it ran.
    pub duration_ms: u64,
    /// Its output, by path in the package.
    pub log: String,
}

impl fmt::Display for TestResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}`{}` ", if self.setup { "the setup command " } else { "" }, self.command)?;
        match self.exit_code {
            _ if self.passed => f.write_str("passed"),
            _ if self.timed_out => f.write_str("timed out"),
            Some(0) if self.changed_paths.is_empty() => f.write_str("changed the frozen tree"),
            Some(0) => write!(f, "changed the frozen tree, in {}", joined(&self.changed_paths, ", ")),
            Some(code) => write!(f, "exited {code}"),
            None => f.write_str("was ended by a signal"),
        }
    }
}

/// A verdict as it was taken in.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Judged {
    /// What it says.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// The agent run that gave it.
    pub invocation: Option<Invocation>,
    /// The digest of its file.
    pub source: Option<Digest>,
    /// Whether both axes pass and no finding of its own blocks.
    pub passing: bool,
}

/// A frozen tree, with its verdicts and test results.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Round {
    /// Its number, from 1.
    pub number: usize,
    /// When it was frozen.
    pub at: Timestamp,
    /// What was frozen.
    #[serde(flatten)]
    pub frozen: Frozen,
    /// The worker's receipt.
    pub receipt: Receipt,
    /// Its verdicts. The last one counts.
    pub verdicts: Vec<Judged>,
    /// Its verification runs.
    pub tests: Vec<TestRun>,
    /// How many of the first of those ran commands that have since been replaced.
    #[serde(skip)]
    pub outdated_tests: usize,
    /// Whether a decision has lifted the last failure of its tree.
    pub pardoned: bool,
    /// Whether a decision accepted it as it is.
    pub accepted: bool,
}

impl Round {
    /// The latest verification run on its own tree. A landing also tests the merged one.
    pub fn last_test(&self) -> Option<&TestRun> {
        self.tests[self.outdated_tests..].iter().rfind(|run| run.tree == self.frozen.tree)
    }

    /// Whether its last verdict has a FAIL.
    pub fn has_failing_grade(&self) -> bool {
        self.verdicts.last().is_some_and(|last| last.verdict.has_failing_grade())
    }

    /// Whether a verdict is still to come: the first, or another after a decision has set the last one's findings aside.
    pub fn awaits_verdict(&self) -> bool {
        !self.accepted && (self.verdicts.is_empty() || (self.pardoned && self.has_failing_grade()))
    }

    /// Whether any verdict failed it.
    pub fn has_failed(&self) -> bool {
        self.verdicts.iter().any(|verdict| !verdict.passing)
    }
}

/// Where a finding stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FindingState {
    /// Nothing has settled it.
    Open,
    /// A later verdict passed.
    Closed,
    /// A decision set it aside.
    Waived,
}

/// A reviewer's remark, followed until it is settled.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    /// `F1`, `F2` and so on, across the goal's rounds.
    pub id: String,
    /// The round that it was raised on.
    pub round: usize,
    /// What it says.
    #[serde(flatten)]
    pub remark: Remark,
    /// Where it stands.
    pub state: FindingState,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.id, self.remark)
    }
}
