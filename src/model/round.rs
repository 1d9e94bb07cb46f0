//! A round of review: one frozen tree, with its verdicts, findings and test results.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ids::{Confidence, Digest, GoalId, Invocation, ObjectId},
    path::RepoPath,
    text::joined,
    verdict::{Remark, Verdict},
};

/// The snapshot of a goal's work that `review` takes. Verdicts and tests refer to this snapshot.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Frozen {
    /// The base plus the changes in scope.
    pub tree: ObjectId,
    /// A commit of `tree`, whose parent is `base_commit`.
    pub commit: ObjectId,
    /// The commit that the changes were made on.
    pub base_commit: ObjectId,
    /// The commit that the workspace's HEAD pointed to when the round was frozen.
    pub head: Option<ObjectId>,
    /// The versions of files in the worker's index and HEAD that later edits had already replaced.
    pub superseded: Vec<ObjectId>,
    /// The digest of the patch that the reviewer reads.
    pub patch_digest: Digest,
    /// The size of the patch in bytes.
    pub bytes: usize,
    /// The digest of the brief. If the goal's work is its report, the digest covers the report too.
    pub subject: Digest,
    /// The paths that are hidden by ignore rules added after the goal started.
    pub ignored_paths: Vec<String>,
}

/// Identifies the invocation of an agent that did a piece of work, and how confident the agent was.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The agent host's id for the invocation.
    pub invocation: Option<Invocation>,
    /// The agent's own estimate of its confidence.
    pub confidence: Option<Confidence>,
}

/// The results of running the verification commands once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TestRun {
    /// The tree that the commands ran on.
    pub tree: ObjectId,
    /// Whether the commands ran without any cache from an earlier verification.
    pub clean: bool,
    /// The result of each command that ran.
    pub results: Vec<TestResult>,
    /// After a failure, ignored paths that the goal's workspace has and the test checkout lacked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_paths: Vec<String>,
}

impl TestRun {
    /// Whether at least one command ran, and all of them passed.
    pub fn passed(&self) -> bool {
        !self.results.is_empty() && self.results.iter().all(|result| result.passed)
    }

    /// Whether some command passed only on its second try.
    pub fn is_flaky(&self) -> bool {
        self.results.iter().any(|result| result.flaky)
    }

    /// Describes the commands that failed, and names the ignored files whose absence could be the cause.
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

/// The result of one verification command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TestResult {
    /// The command line, as it was passed to the shell.
    pub command: String,
    /// Whether this is a `setup` command that failed, so that the verification commands did not run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub setup: bool,
    /// When the whole run is verified, the goals that have this command.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub goals: Vec<GoalId>,
    /// Whether the command exited 0 within its time limit, and left the tree unchanged.
    pub passed: bool,
    /// Whether the command failed at first, and passed when `drive` ran it again on the same tree.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flaky: bool,
    /// The exit status, or `None` if a signal ended the command.
    pub exit_code: Option<i32>,
    /// Whether the command exceeded its time limit.
    pub timed_out: bool,
    /// Whether the command changed the tree that it was testing.
    pub changed_tree: bool,
    /// The first few files that the command changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_paths: Vec<RepoPath>,
    /// How long the command ran, in milliseconds.
    pub duration_ms: u64,
    /// The path of the file with the command's output, relative to the package.
    pub log: String,
}

impl fmt::Display for TestResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.setup {
            f.write_str("the setup command ")?;
        }
        write!(f, "`{}` ", self.command)?;
        if self.passed {
            return f.write_str(if self.flaky {
                "is flaky: it failed, and passed on the second try"
            } else {
                "passed"
            });
        }
        if self.timed_out {
            return f.write_str("timed out");
        }
        match self.exit_code {
            Some(0) if self.changed_paths.is_empty() => f.write_str("changed the frozen tree"),
            Some(0) => write!(f, "changed the frozen tree, in {}", joined(&self.changed_paths, ", ")),
            Some(code) => write!(f, "exited {code}"),
            None => f.write_str("was ended by a signal"),
        }
    }
}

/// A verdict that has been recorded for a round.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Judged {
    /// The reviewer's grades and findings.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// The invocation of the agent that reviewed the round.
    pub invocation: Option<Invocation>,
    /// The digest of the file that the verdict was read from, if there was one.
    pub source: Option<Digest>,
    /// Whether both grades are PASS, and none of this verdict's own findings is blocking.
    pub passing: bool,
}

/// A frozen tree, with its verdicts and test results.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Round {
    /// The round's position among the goal's rounds, counting from 1.
    pub number: usize,
    /// When the round was frozen.
    pub at: Timestamp,
    /// The snapshot that is under review.
    #[serde(flatten)]
    pub frozen: Frozen,
    /// Which invocation of the worker produced the round.
    pub receipt: Receipt,
    /// The verdicts, oldest first. The last one counts.
    pub verdicts: Vec<Judged>,
    /// The results of each verification, oldest first.
    pub tests: Vec<TestRun>,
    /// How many entries at the start of `tests` ran commands that have since been replaced.
    #[serde(skip)]
    pub outdated_tests: usize,
    /// Whether `decide` was used since this round last failed, so that the same tree may be reviewed again.
    #[serde(rename = "pardoned")]
    pub failure_overruled: bool,
    /// Whether `decide` accepted the round as it is.
    pub accepted: bool,
}

impl Round {
    /// The latest verification of the frozen tree with the current commands. This skips the tests that `land`
    /// ran on a merged tree.
    pub fn last_test(&self) -> Option<&TestRun> {
        self.tests[self.outdated_tests..].iter().rfind(|run| run.tree == self.frozen.tree)
    }

    /// Whether either grade of the last verdict is FAIL.
    pub fn has_failing_grade(&self) -> bool {
        self.verdicts.last().is_some_and(|last| last.verdict.has_failing_grade())
    }

    /// Whether the round needs a verdict. It does if it has none, or if `decide` has overruled a failing grade
    /// without accepting the round.
    pub fn awaits_verdict(&self) -> bool {
        !self.accepted && (self.verdicts.is_empty() || (self.failure_overruled && self.has_failing_grade()))
    }

    /// Whether any of the round's verdicts failed, even if a later one passed.
    pub fn has_failed(&self) -> bool {
        self.verdicts.iter().any(|verdict| !verdict.passing)
    }
}

/// Whether a finding still has to be dealt with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FindingState {
    /// The finding has been neither closed nor waived.
    Open,
    /// A later verdict passed.
    Closed,
    /// `decide` waived the finding, or accepted the round.
    Waived,
}

/// A reviewer's remark, which is tracked across rounds until it is closed or waived.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// `F1`, `F2` and so on, across the goal's rounds.
    pub id: String,
    /// The number of the round in which the reviewer raised the finding.
    pub round: usize,
    /// The reviewer's words, with their severity and location.
    #[serde(flatten)]
    pub remark: Remark,
    /// Whether the finding is still open.
    pub state: FindingState,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.id, self.remark)
    }
}
