//! What can happen to a goal. These types are the journal's format.
//!
//! An event holds only facts that are true in every clone. What is true on one machine alone is in
//! `local.rs`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    agent::AgentRun,
    ids::{Actor, AgentName, Branch, Digest, GoalId, Invocation, ObjectId},
    path::RepoPath,
    policy::Policy,
    round::{Frozen, Receipt, TestRun},
    scope::Scope,
    text::joined,
    ui::{Proof, UiSlice},
    verdict::Verdict,
};

/// One thing that happened to a goal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Event {
    /// The goal was created.
    Created { spec: Box<Spec> },
    /// A plan, a new brief, a decision or a new contract revision changed what the goal is asked to do.
    Respecified { spec: Box<Spec>, reason: String },
    /// A worker claimed the goal, or its missing worktree was made again.
    Started { worker: Option<Actor>, base: Base },
    /// The claim went to another worker.
    Transferred { to: Actor },
    /// The scope became `paths`.
    ScopeAmended { paths: Scope, amendment: Amendment },
    /// The scheduler allowed the secrets with these fingerprints in the file `path`.
    SecretAllowed { path: RepoPath, fingerprints: Vec<Digest> },
    /// The base changed, and no working file had to.
    BaseMoved { base: Base },
    /// A rebase is about to change the working files. If it is interrupted, this is enough to finish it.
    RebaseBegan { rebase: RebasePlan },
    /// The rebase has finished.
    Rebased,
    /// `setup` ran again in the worktree, and changed the workspace's baseline.
    SetUp,
    /// A `setup` command failed in the worktree. `log` is the package's file with its output.
    SetupFailed { command: String, log: String },
    /// The work was frozen as a new round.
    Frozen { round: usize, frozen: Box<Frozen>, receipt: Receipt },
    /// `review` found the work equal to the latest round, so only the receipt is new.
    #[serde(rename = "vouched")]
    Refrozen { receipt: Receipt },
    /// The latest round got a verdict. `source` is the digest of the text that the verdict was read from.
    Judged { verdict: Verdict, invocation: Option<Invocation>, source: Option<Digest> },
    /// Verification commands ran on the latest round, or on its merge with the target.
    Tested { run: TestRun },
    /// Someone granted more rounds, waived findings or accepted the latest round.
    Decided { rounds: Option<u32>, waived: Vec<String>, accepted: bool, reason: String },
    /// The goal was recorded as verified.
    Verified { proof: Proof },
    /// The goal was recorded as blocked.
    Blocked { halt: Halt },
    /// The goal was recorded as failed.
    Failed { halt: Halt },
    /// The goal was recorded as ready again.
    Requeued { reason: Option<String> },
    /// Someone recorded the goal as in progress again.
    Resumed { reason: Option<String> },
    /// `drive` sent the work back to the worker, who is shown `reason`. This uses up one attempt.
    Returned { reason: String },
    /// The goal was cancelled.
    Cancelled { reason: Option<String> },
    /// Someone left a comment.
    Commented { text: String },
    /// An agent ran in the workspace.
    Executed(AgentRun),
    /// `commit` brought the work to `target`. `tests` has the commands that had to run for the landing.
    Landed { commit: ObjectId, target: Branch, tests: Option<TestRun> },
    /// `clean` released the workspace. `saved_ref` keeps any work that had not landed.
    Released { saved_ref: Option<String> },
}

impl Event {
    /// The commits that the event refers to, and that `git gc` must therefore keep.
    pub(crate) fn commits(&self) -> Vec<ObjectId> {
        match self {
            Self::Created { spec } | Self::Respecified { spec, .. } => {
                spec.base.into_iter().chain(spec.created_at_commit).collect()
            }
            Self::Started { base, .. } | Self::BaseMoved { base } => vec![base.commit],
            Self::RebaseBegan { rebase } => vec![rebase.base.commit],
            Self::Frozen { frozen, .. } => vec![frozen.commit],
            _ => Vec::new(),
        }
    }

    /// Whether the event only adds to the record. No decision depends on such a note, so one may be
    /// appended while another command is at work on the goal.
    pub(crate) fn is_note(&self) -> bool {
        matches!(self, Self::Commented { .. } | Self::Executed(_) | Self::SetupFailed { .. })
    }
}

/// What a goal is asked to do, and under which rules.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Spec {
    /// The brief's title, which becomes the subject of the landed commit.
    pub title: String,
    /// The paths that the goal may change.
    pub paths: Scope,
    /// The goals that must be verified before this one starts.
    pub after: Vec<GoalId>,
    /// The goal's own verification commands.
    pub verify: Vec<String>,
    /// The project's suite as it was when the goal was created.
    pub default_verify: Vec<String>,
    /// The commands of the suite that `decide --verify` has waived for this goal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waived_verify: Vec<String>,
    /// The branch to land on. A goal that was created on a detached HEAD has none.
    pub target: Option<Branch>,
    /// The commit to start from, if that is not the target's tip.
    pub base: Option<ObjectId>,
    /// The commit to start from while the target does not exist.
    pub created_at_commit: Option<ObjectId>,
    /// Who is meant to do the work.
    pub worker: Option<Actor>,
    /// Who is meant to review the work.
    pub reviewer: Option<Actor>,
    /// The agent that `drive` runs as the worker, in place of the one that its flags name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentName>,
    /// The same for the reviewer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review_agent: Option<AgentName>,
    /// Whether the work is done in the checkout that starts the goal, and not in a worktree.
    pub in_place: bool,
    /// Whether the goal is an investigation, whose report is all of its work.
    pub report_only: bool,
    /// The reasons that the brief gives why the goal cannot start.
    pub holds: Vec<String>,
    /// The fields of the Definition of Ready that the plan left out.
    pub unready: Vec<String>,
    /// The goal's part in delivering a UI contract.
    pub ui: Option<UiSlice>,
    /// The digest of the input to `create`, which recognises a repeat of that command.
    pub input: Option<Digest>,
    /// How strict the process is for this goal.
    pub policy: Policy,
}

/// What a goal's changes are measured from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Base {
    /// The fork point, plus the work of the goals in `stacked_on`.
    pub commit: ObjectId,
    /// The commit of the target that the base is built on.
    #[serde(rename = "anchor")]
    pub fork_point: ObjectId,
    /// The unlanded goals whose work is in the base, each with the frozen tree that was used.
    #[serde(rename = "standsOn")]
    pub stacked_on: BTreeMap<GoalId, ObjectId>,
}

/// A change of scope.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Amendment {
    /// The entries that the scope gained.
    pub added: Vec<String>,
    /// The entries that the scope lost.
    pub removed: Vec<String>,
    /// Why. The next round's reviewer is shown this.
    pub reason: String,
}

impl std::fmt::Display for Amendment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let added = self.added.iter().map(|entry| format!("+{entry}"));
        let removed = self.removed.iter().map(|entry| format!("-{entry}"));
        write!(f, "{} ({})", joined(added.chain(removed), " "), self.reason)
    }
}

/// Why a goal is blocked or has failed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Halt {
    /// What stops the goal.
    pub reason: String,
    /// Who can do something about it.
    pub owner: Option<Actor>,
    /// The action that would unblock the goal.
    pub next: Option<String>,
    /// Whether it was the reviewer that failed, so that neither the brief nor the work is at fault.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_review: bool,
    /// Whether the worker crashed or timed out, so that there is no finished work to blame.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub worker_crashed: bool,
    /// If the work itself failed, a digest of the project's commands and the target's tip at that time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project_state: Option<Digest>,
    /// The scope entries that the worker has asked for, if that is what the goal waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs_scope: Vec<String>,
}

/// A rebase that has been worked out in git's objects, before any working file changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RebasePlan {
    /// The base that the goal will have.
    pub base: Base,
    /// A commit of the work before the rebase. The worker's own commits are its parents.
    pub from: ObjectId,
    /// A commit of the work after the rebase, with conflict markers where it conflicts.
    pub to: ObjectId,
    /// The paths that conflict, and for each whether the file has markers in it.
    pub conflicts: BTreeMap<RepoPath, bool>,
}

/// The part that an agent plays in a goal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AgentRole {
    /// It does the work.
    #[default]
    Worker,
    /// It judges a round.
    Reviewer,
}

impl std::fmt::Display for AgentRole {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
