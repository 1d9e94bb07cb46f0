//! A goal's state, and the questions that can be asked of it. `apply.rs` builds the state from the journal.

mod apply;
mod attempts;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::attempts::{Attempts, DRIVE, LastStep};
use super::{
    agent::AgentRun,
    event::{AgentRole, Amendment, Base, Halt, RebasePlan, Spec},
    files,
    ids::{Actor, Branch, Digest, GoalId, Invocation, ObjectId, RunId},
    local::LocalWorkspace,
    path::RepoPath,
    policy::Budget,
    round::{Finding, FindingState, Round, TestResult, TestRun},
    ui::Proof,
    usage::Usage,
};

/// Where a goal stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It waits to be started.
    Ready,
    /// Its worker has it.
    InProgress,
    /// A round is frozen.
    Implemented,
    /// Its round has passed every gate.
    Verified,
    /// Something outside it stops it.
    Blocked,
    /// It is quarantined.
    Failed,
    /// It is ended.
    Cancelled,
}

impl Status {
    /// Whether someone is working on the goal or reviewing it.
    pub fn is_active(self) -> bool {
        matches!(self, Self::InProgress | Self::Implemented)
    }

    /// Whether nothing is left to do but to land and clean.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Verified | Self::Cancelled)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Everything that a goal's journal says about it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Goal {
    /// The run that the goal belongs to.
    pub run: RunId,
    /// The goal's id, which is unique in its run.
    pub id: GoalId,
    /// What the goal is asked to do.
    pub spec: Spec,
    /// Where the goal stands.
    pub status: Status,
    /// The current worker.
    pub worker: Option<Actor>,
    /// What the goal's changes are measured from, once it has started.
    pub base: Option<Base>,
    /// The frozen rounds, oldest first.
    pub rounds: Vec<Round>,
    /// The findings of all rounds, in the order of their ids.
    pub findings: Vec<Finding>,
    /// The changes to the scope, oldest first.
    pub amendments: Vec<Amendment>,
    /// The fingerprints of the secrets that the scheduler has allowed, by file.
    pub allowed_secrets: BTreeMap<RepoPath, Vec<Digest>>,
    /// Why the goal is blocked or has failed.
    pub halt: Option<Halt>,
    /// What the goal was recorded as verified with.
    pub proof: Option<Proof>,
    /// Where `land` has put the latest round.
    pub landed: Option<LandedAt>,
    /// The verifications that passed when the goal landed.
    pub landing_tests: Vec<TestRun>,
    /// The receipt for each run of an agent, oldest first.
    pub agent_runs: Vec<AgentRun>,
    /// The digest of each file in the package.
    pub files: BTreeMap<String, Digest>,

    /// Everyone who has been the worker.
    pub(crate) workers: Vec<Actor>,
    /// The agent runs that have worked on the goal.
    pub(crate) worker_invocations: BTreeSet<Invocation>,
    /// When the goal last passed to its worker.
    pub(crate) claimed_at: Option<Timestamp>,
    pub(crate) attempts: Attempts,
    /// The bases before the current one, oldest first.
    pub(crate) earlier_bases: Vec<Base>,
    /// The digest of the local facts that describe the workspace, until that is released.
    pub(crate) workspace_digest: Option<Digest>,
    /// The workspace, if this machine has those facts. The store fills it in.
    pub(crate) workspace: Option<LocalWorkspace>,
    /// Whether the target has changed since those facts were recorded.
    retargeted: bool,
    /// Whether the goal has used up its rounds, and waits for a decision.
    pub(crate) exhausted: bool,
    /// How many rounds may fail in all, once a decision or a new brief has changed the policy's number.
    round_limit: Option<usize>,
    /// What the work itself failed with, until the goal is requeued. An agent's crash is no such failure.
    pub(crate) failure: Option<WorkFailure>,
    /// How often the goal was requeued.
    pub(crate) retries: u32,
    /// The rebase since the latest round, if there was one.
    pub(crate) rebase: Option<RebaseState>,
    /// The files that a rebase has put conflict markers in.
    pub(crate) marked: BTreeSet<RepoPath>,
    /// The refs under which `clean --force` saved the work.
    pub(crate) saved_refs: Vec<String>,
}

/// Where a goal has landed.
#[derive(Debug, Clone, PartialEq)]
pub struct LandedAt {
    /// The commit that brought the work to the branch.
    pub commit: ObjectId,
    /// The branch, which `land --onto` can make another than the goal's target.
    pub branch: Branch,
}

/// What a goal's work failed with. Trying again makes sense only if some of it has changed.
#[derive(Debug, Clone)]
pub(crate) struct WorkFailure {
    pub brief: Option<Digest>,
    /// See [`Halt::project_state`].
    pub project_state: Option<Digest>,
    /// Whether the goal's scope or its own commands have changed since.
    pub is_amended: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct RebaseState {
    pub plan: RebasePlan,
    /// Whether the working files have been updated.
    pub is_finished: bool,
}

impl Goal {
    /// The latest round, unless the base or the brief has changed since it was frozen.
    pub fn current_round(&self) -> Option<&Round> {
        let round = self.rounds.last()?;
        let report = self.files.get(&files::round_file(round.number, files::REPORT));
        let is_current = self.base.as_ref().is_some_and(|base| base.commit == round.frozen.base_commit)
            && self.rebase.is_none()
            && round.frozen.subject == self.subject(report);
        is_current.then_some(round)
    }

    /// A digest of what a verdict judges besides the tree: the brief, and the report if that is the work.
    pub(crate) fn subject(&self, report: Option<&Digest>) -> Digest {
        let report = if self.spec.report_only { report } else { None };
        Digest::of_json((self.files.get(files::BRIEF), report))
    }

    /// How many rounds have failed review.
    pub fn failed_rounds(&self) -> usize {
        self.rounds.iter().filter(|round| round.has_failed()).count()
    }

    /// How many more rounds may fail, if there is a limit.
    pub fn rounds_left(&self) -> Option<usize> {
        let Budget::Rounds(most @ 1..) = self.spec.policy.max_rounds else { return None };
        Some(self.round_limit.unwrap_or(most as usize).saturating_sub(self.failed_rounds()))
    }

    /// Whether the latest round's tree has failed a review, in this round or an earlier one, with no
    /// decision since.
    pub(crate) fn tree_has_failed(&self) -> bool {
        let Some(latest) = self.rounds.last() else { return false };
        for round in self.rounds.iter().rev() {
            if round.frozen.tree != latest.frozen.tree || round.frozen.subject != latest.frozen.subject {
                continue;
            }
            if round.failure_overruled {
                return false;
            }
            if round.has_failed() {
                return true;
            }
        }
        false
    }

    /// If the last round that was judged has failed: its number, and the path in the package of the
    /// failing verdict. That is the read-only copy, since the reviewer's form may have been edited since.
    pub(crate) fn last_failing_verdict(&self) -> Option<(usize, String)> {
        let round = self.rounds.iter().rfind(|round| !round.verdicts.is_empty())?;
        let index = round.verdicts.iter().rposition(|judged| !judged.passing)?;
        Some((round.number, files::round_file(round.number, &files::recorded_verdict_file(index + 1))))
    }

    /// The findings that no verdict has closed and no decision has waived.
    pub fn open_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.state == FindingState::Open)
    }

    /// The open findings that are severe enough to stop the goal from being verified.
    pub fn blocking_findings(&self) -> impl Iterator<Item = &Finding> {
        self.open_findings().filter(|finding| self.spec.policy.blocking.contains(&finding.remark.severity))
    }

    /// The result of every verification command so far, with the tree that it ran on, oldest first.
    pub fn results(&self) -> impl DoubleEndedIterator<Item = (ObjectId, &TestResult)> {
        let runs = self.rounds.iter().flat_map(|round| &round.tests).chain(&self.landing_tests);
        runs.flat_map(|run| run.results.iter().map(|result| (run.tree, result)))
    }

    /// The files that a rebase has left in conflict since the latest round.
    pub fn conflicts(&self) -> impl Iterator<Item = &RepoPath> {
        self.rebase.iter().flat_map(|rebase| rebase.plan.conflicts.keys())
    }

    /// The rebase that has begun and not finished, if there is one.
    pub(crate) fn unfinished_rebase(&self) -> Option<&RebasePlan> {
        self.rebase.as_ref().filter(|rebase| !rebase.is_finished).map(|rebase| &rebase.plan)
    }

    /// Whether other goals must keep out of this one's scope.
    pub(crate) fn holds_scope(&self) -> bool {
        self.base.is_some() && !self.status.is_finished()
    }

    /// Git's name for the checkout that the goal works in, if the goal is in place on this machine.
    pub(crate) fn in_place_checkout(&self) -> Option<&str> {
        let workspace = self.workspace.as_ref()?;
        self.spec.in_place.then_some(&workspace.name)
    }

    /// Whether `name` is or has been the goal's worker.
    pub(crate) fn was_worked_on_by(&self, name: &Actor) -> bool {
        self.worker.iter().chain(&self.workers).any(|worker| worker.is(name))
    }

    /// Whether the scheduler has allowed the secret with this fingerprint in the file `path`.
    pub(crate) fn allows_secret(&self, path: &RepoPath, fingerprint: &Digest) -> bool {
        self.allowed_secrets.get(path).is_some_and(|allowed| allowed.contains(fingerprint))
    }

    /// Whether the goal is verified with no verdict, as `maxRounds: 0` allows.
    pub fn is_unreviewed(&self) -> bool {
        self.status == Status::Verified && self.rounds.last().is_none_or(|round| round.verdicts.is_empty())
    }

    /// The branch that the goal has landed on, or else its target.
    pub fn destination(&self) -> Option<&Branch> {
        self.landed.as_ref().map(|landed| &landed.branch).or(self.spec.target.as_ref())
    }

    /// The goals that must land before this one: its dependencies, and those that it is stacked on.
    pub fn prerequisites(&self) -> BTreeSet<&GoalId> {
        let stacked_on = self.base.iter().flat_map(|base| base.stacked_on.keys());
        self.spec.after.iter().chain(stacked_on).collect()
    }

    /// What all of the goal's agents have used.
    pub fn usage(&self) -> Usage {
        self.agent_runs.iter().map(|run| run.usage).sum()
    }

    /// The receipt of the last agent that ran in this role.
    pub fn last_agent_run(&self, role: AgentRole) -> Option<&AgentRun> {
        self.agent_runs.iter().rfind(|run| run.role == role)
    }

    /// The scope entries that the goal is paused for.
    pub fn requested_scope(&self) -> &[String] {
        self.halt.as_ref().map_or(&[], |halt| &halt.needs_scope)
    }

    /// The message of a round's commit.
    pub(crate) fn round_message(&self, number: usize) -> String {
        format!("Round {number} of {}/{}", self.run, self.id)
    }
}
