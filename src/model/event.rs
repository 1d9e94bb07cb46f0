//! What can happen to a goal. These types are the journal's format.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    guard::Baseline,
    ids::{Actor, Branch, Digest, GoalId, Invocation, ObjectId},
    path::RepoPath,
    policy::Policy,
    round::{Frozen, Receipt, TestRun},
    scope::Scope,
    ui::{Proof, Slice},
    verdict::Verdict,
};

/// What a goal is asked to do, and under which rules.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The brief's title.
    pub title: String,
    /// What it may change.
    pub paths: Scope,
    /// The goals that must be verified first.
    pub after: Vec<GoalId>,
    /// Its own verification commands.
    pub verify: Vec<String>,
    /// The configuration's verification commands when it was created.
    pub default_verify: Vec<String>,
    /// The commands of the project's suite that `decide --verify` has set aside for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waived_verify: Vec<String>,
    /// The branch that it lands on. On a detached HEAD there is none.
    pub target: Option<Branch>,
    /// The commit to start from, in place of the target's tip.
    pub base: Option<ObjectId>,
    /// The commit that stands in for the tip of a target that does not exist.
    pub created_at_commit: Option<ObjectId>,
    /// Who is meant to do it.
    pub worker: Option<Actor>,
    /// Who is meant to review it.
    pub reviewer: Option<Actor>,
    /// Whether it works in the checkout that it is started from.
    pub in_place: bool,
    /// Whether its report is all of its work.
    pub report_only: bool,
    /// Why its brief says that it cannot start.
    pub holds: Vec<String>,
    /// The fields of the Definition of Ready that it lacks.
    pub unready: Vec<String>,
    /// Its part in delivering a UI contract.
    pub ui: Option<Slice>,
    /// The digest of the input to `create`, by which a repeat of it is known.
    pub input: Option<Digest>,
    /// The rules.
    pub policy: Policy,
}

/// What a goal's changes are measured from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Base {
    /// The anchor plus the work that the goal stands on.
    pub commit: ObjectId,
    /// The commit of the target that the base is built on.
    #[serde(rename = "anchor")]
    pub fork_point: ObjectId,
    /// The unlanded goals whose work is in the base, with the frozen tree of each.
    #[serde(rename = "standsOn")]
    pub stacked_on: BTreeMap<GoalId, ObjectId>,
}

/// Where a goal is worked on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LocalWorkspace {
    /// The directory, relative to the main checkout.
    pub path: PathBuf,
    /// Git's name for the worktree. The main checkout's is empty.
    pub name: String,
    /// Whether the target existed when the goal started.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_target: bool,
    /// The ref that the target followed when the goal started.
    pub upstream: Option<String>,
    /// The settings that changes are judged under.
    pub settings: PinnedSettings,
    /// What was dirty before the worker came.
    #[serde(rename = "forgiven")]
    pub baseline: Baseline,
}

/// The settings from outside the tree that decide what counts as a change. A worker can edit
/// the originals, so they are pinned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PinnedSettings {
    /// `core.fileMode`.
    pub file_mode: bool,
    /// `core.symlinks`.
    pub symlinks: bool,
    /// `core.ignoreCase`.
    pub ignore_case: bool,
    /// `core.autocrlf`.
    pub autocrlf: String,
    /// `core.eol`.
    pub eol: String,
    /// The digest of the user's attributes file and `info/attributes`.
    pub attributes: Digest,
    /// Whether those might filter a file, as Git LFS does.
    pub may_filter: bool,
    /// The text of the user's excludes file and `info/exclude`.
    pub excludes: String,
    /// The text of each `.gitignore` that differed from the base's, by directory.
    pub ignore_files: BTreeMap<RepoPath, String>,
}

/// A change of scope.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Amendment {
    /// The entries added.
    pub added: Vec<String>,
    /// The entries removed.
    pub removed: Vec<String>,
    /// Why.
    pub reason: String,
}

impl std::fmt::Display for Amendment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let changes = self
            .added
            .iter()
            .map(|entry| format!("+{entry}"))
            .chain(self.removed.iter().map(|entry| format!("-{entry}")));
        write!(f, "{} ({})", super::text::joined(changes, " "), self.reason)
    }
}

/// Why a goal is blocked or has failed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    /// What stops it.
    pub reason: String,
    /// Who can do something about that.
    pub owner: Option<Actor>,
    /// The action that would unblock it.
    pub next: Option<String>,
    /// Whether it was the reviewer that failed, so that neither the brief nor the work is at fault.
    #[serde(default, rename = "inReview", skip_serializing_if = "std::ops::Not::not")]
    pub in_review: bool,
}

/// The move of a goal's work onto a new base.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rebase {
    /// The new base.
    pub base: Base,
    /// A commit of the work as it was, with the worker's own commits behind it.
    pub from: ObjectId,
    /// A commit of the work on the new base, with its conflicts marked.
    pub to: ObjectId,
    /// The paths in conflict, and whether each has markers in it.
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

/// One thing that happened to a goal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Event {
    /// The package was made.
    Created { spec: Box<Spec> },
    /// A plan, a new brief or a new contract revision changed what is asked.
    Respecified { spec: Box<Spec>, reason: String },
    /// It was claimed, or its missing worktree was made again.
    Started { worker: Option<Actor>, base: Base, place: Box<LocalWorkspace> },
    /// Its claim went to another worker.
    Transferred { to: Actor },
    /// Its scope became `paths`.
    ScopeAmended { paths: Scope, amendment: Amendment },
    /// The secrets with these fingerprints may be frozen.
    SecretAllowed { path: RepoPath, fingerprints: Vec<Digest> },
    /// Its base moved, and no file did.
    BaseMoved { base: Base },
    /// Its work is about to be moved onto a new base.
    RebaseBegan { rebase: Rebase },
    /// That move is done.
    Rebased,
    /// `setup` ran again in its worktree, and changed what is forgiven there.
    SetUp { place: Box<LocalWorkspace> },
    /// A round was frozen.
    Frozen { round: usize, frozen: Box<Frozen>, receipt: Receipt },
    /// The latest round was frozen again, with another receipt.
    Vouched { receipt: Receipt },
    /// The latest round got a verdict, from the file with the digest `source` if any.
    Judged { verdict: Verdict, invocation: Option<Invocation>, source: Option<Digest> },
    /// The latest round's verification commands ran.
    Tested { run: TestRun },
    /// Someone granted more rounds, waived findings or accepted the latest round.
    Decided { rounds: Option<u32>, waived: Vec<String>, accepted: bool, reason: String },
    /// It was recorded as verified.
    Verified { proof: Proof },
    /// It was blocked.
    Blocked { halt: Halt },
    /// It was quarantined.
    Failed { halt: Halt },
    /// It went back to `ready`.
    Requeued { reason: Option<String> },
    /// It went back to its worker.
    Resumed { reason: Option<String> },
    /// It was ended.
    Cancelled { reason: Option<String> },
    /// Someone said something.
    Commented { text: String },
    /// An agent ran in its workspace. `exit` is as a shell reports it.
    Executed {
        role: AgentRole,
        invocation: Invocation,
        program: String,
        exit: i32,
        millis: u64,
        confined: bool,
    },
    /// Its work is on `target`, as of `commit`. `tests` are the commands that ran for the landing.
    Landed { commit: ObjectId, target: Branch, tests: Option<TestRun> },
    /// Its workspace was given up.
    Released { saved_ref: Option<String>, rescued_path: Option<PathBuf> },
}

impl Event {
    /// The commits that must outlive `git gc` for this event to make sense.
    pub fn commits(&self) -> Vec<ObjectId> {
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
}
