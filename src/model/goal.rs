//! A goal's state: the fold of its events.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    event::{Amendment, Base, Event, Halt, LocalWorkspace, Rebase, Spec},
    files,
    ids::{Actor, Branch, Digest, GoalId, Invocation, ObjectId, RunId},
    journal::Entry,
    path::RepoPath,
    policy::Budget,
    round::{Finding, FindingState, Judged, Round, TestRun},
    text::counted,
    ui::Proof,
};
use crate::{Error, Result};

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

    /// Whether nothing is left to do but land and clean.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Verified | Self::Cancelled)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// All that is known of a goal.
#[derive(Debug, Clone)]
pub struct Goal {
    /// Its run.
    pub run: RunId,
    /// Its id.
    pub id: GoalId,
    /// What it is asked to do.
    pub spec: Spec,
    /// Where it stands.
    pub status: Status,
    /// Who does the work.
    pub worker: Option<Actor>,
    /// Everyone who has been its worker.
    pub workers: Vec<Actor>,
    /// The agent runs that have worked on it.
    pub worker_invocations: BTreeSet<Invocation>,
    /// When it last passed to its worker.
    pub claimed_at: Option<Timestamp>,
    /// What its changes are measured from, once it has started.
    pub base: Option<Base>,
    /// The bases that it had before, oldest first.
    pub earlier_bases: Vec<Base>,
    /// Its workspace, until that is released.
    pub workspace: Option<LocalWorkspace>,
    /// Its rounds, oldest first.
    pub rounds: Vec<Round>,
    /// Every finding, in the order of its id.
    pub findings: Vec<Finding>,
    /// The changes to its scope.
    pub amendments: Vec<Amendment>,
    /// The fingerprints of its allowed secrets, by file.
    pub allowed_secrets: BTreeMap<RepoPath, Vec<Digest>>,
    /// Why it is blocked or has failed.
    pub halt: Option<Halt>,
    /// Whether it has used up its rounds and waits for a decision.
    pub exhausted: bool,
    /// How many rounds may fail in all, once a decision or a new brief has changed that.
    pub round_limit: Option<usize>,
    /// The brief that it failed with, until it is requeued.
    pub failed_brief: Option<Digest>,
    /// How often it was requeued.
    pub retries: u32,
    /// A rebase since the last round, and whether it is done.
    pub rebase: Option<(Rebase, bool)>,
    /// The files in which a rebase has put conflict markers.
    pub marked: BTreeSet<RepoPath>,
    /// What it was verified with.
    pub proof: Option<Proof>,
    /// The commit that landed it, and the branch.
    pub landed: Option<(ObjectId, Branch)>,
    /// The verifications that passed when it landed.
    pub landing_tests: Vec<TestRun>,
    /// The refs under which `clean --force` saved its work.
    pub saved_refs: Vec<String>,
    /// The digest of each file of its package.
    pub files: BTreeMap<String, Digest>,
}

impl Goal {
    /// Whether the scheduler has let this secret be frozen.
    pub fn allows(&self, secret: &crate::formats::secret::Secret) -> bool {
        self.allowed_secrets.get(&secret.path).is_some_and(|known| known.contains(&secret.fingerprint))
    }

    /// The message of a round's commit.
    pub fn round_message(&self, number: usize) -> String {
        format!("Round {number} of {}/{}", self.run, self.id)
    }

    /// A goal with no events yet.
    pub fn new(run: RunId, id: GoalId) -> Self {
        Self {
            run,
            id,
            spec: Spec::default(),
            status: Status::Ready,
            worker: None,
            workers: Vec::new(),
            worker_invocations: BTreeSet::new(),
            claimed_at: None,
            base: None,
            earlier_bases: Vec::new(),
            workspace: None,
            rounds: Vec::new(),
            findings: Vec::new(),
            amendments: Vec::new(),
            allowed_secrets: BTreeMap::new(),
            halt: None,
            exhausted: false,
            round_limit: None,
            failed_brief: None,
            retries: 0,
            rebase: None,
            marked: BTreeSet::new(),
            proof: None,
            landed: None,
            landing_tests: Vec::new(),
            saved_refs: Vec::new(),
            files: BTreeMap::new(),
        }
    }

    /// Folds in the next event.
    pub fn apply(&mut self, entry: &Entry<Event>) -> Result<()> {
        self.files.extend(entry.files.clone());
        let before = self.status;
        match entry.event.clone() {
            Event::Created { spec } | Event::Respecified { spec, .. } => {
                if self.base.is_none() {
                    self.worker = spec.worker.clone();
                }
                let has_other_tests =
                    spec.verify != self.spec.verify || spec.waived_verify != self.spec.waived_verify;
                if let Some(round) = self.rounds.last_mut().filter(|_| has_other_tests) {
                    round.outdated_tests = round.tests.len();
                    // With other tests, the same brief need not fail again.
                    self.failed_brief.take_if(|_| !self.exhausted);
                }
                if let Some(place) = self.workspace.as_mut().filter(|_| spec.target != self.spec.target) {
                    // Both were facts about the old target.
                    place.had_target = false;
                    place.upstream = None;
                }
                self.spec = *spec;
            }
            Event::Started { worker, base, place } => {
                self.assign(worker.or(self.worker.clone()), entry.at);
                (self.base, self.workspace) = (Some(base), Some(*place));
                if self.status == Status::Ready {
                    self.status = Status::InProgress;
                }
            }
            Event::Transferred { to } => self.assign(Some(to), entry.at),
            Event::ScopeAmended { paths, amendment } => {
                self.spec.paths = paths;
                self.amendments.push(amendment);
            }
            Event::SecretAllowed { path, fingerprints } => {
                self.allowed_secrets.entry(path).or_default().extend(fingerprints);
            }
            Event::BaseMoved { base } => {
                self.earlier_bases.extend(self.base.replace(base));
                self.status = Status::InProgress;
            }
            Event::RebaseBegan { rebase } => {
                (self.rebase, self.status) = (Some((rebase, false)), Status::InProgress)
            }
            Event::Rebased => {
                let (rebase, done) = self
                    .rebase
                    .as_mut()
                    .ok_or_else(|| Error::tampered("the journal ends a rebase that never began"))?;
                self.marked.extend(
                    rebase.conflicts.iter().filter(|(_, marked)| **marked).map(|(path, _)| path.clone()),
                );
                self.earlier_bases.extend(self.base.replace(rebase.base.clone()));
                *done = true;
            }
            Event::SetUp { place } => self.workspace = Some(*place),
            Event::Frozen { frozen, receipt, .. } => {
                self.worker_invocations.extend(receipt.invocation.clone());
                self.rounds.push(Round {
                    number: self.rounds.len() + 1,
                    at: entry.at,
                    frozen: *frozen,
                    receipt,
                    verdicts: Vec::new(),
                    tests: Vec::new(),
                    outdated_tests: 0,
                    pardoned: false,
                    accepted: false,
                });
                (self.status, self.rebase, self.landed) = (Status::Implemented, None, None);
            }
            Event::Vouched { receipt } => {
                self.worker_invocations.extend(receipt.invocation.clone());
                self.latest()?.receipt = receipt;
                if self.status == Status::InProgress && !self.tree_has_failed() {
                    self.status = Status::Implemented;
                }
            }
            Event::Judged { verdict, invocation, source } => {
                let passing = verdict.passes(&self.spec.policy.blocking);
                self.judge(Judged { verdict, invocation, source, passing })?;
            }
            Event::Tested { run } => self.latest()?.tests.push(run),
            Event::Decided { rounds, waived, accepted, .. } => self.decide(rounds, &waived, accepted)?,
            Event::Verified { proof } => (self.status, self.proof) = (Status::Verified, Some(proof)),
            Event::Blocked { halt } => (self.status, self.halt) = (Status::Blocked, Some(halt)),
            Event::Failed { halt } => {
                self.failed_brief = self.files.get(files::BRIEF).filter(|_| !halt.in_review).cloned();
                (self.status, self.halt) = (Status::Failed, Some(halt));
            }
            Event::Requeued { .. } => {
                // A new brief is a new attempt, with a whole budget.
                if let (Some(_), Budget::Rounds(most)) =
                    (self.failed_brief.take(), self.spec.policy.max_rounds)
                {
                    (self.round_limit, self.exhausted) = (Some(self.failed_rounds() + most as usize), false);
                }
                (self.status, self.retries) = (Status::Ready, self.retries + 1);
            }
            Event::Resumed { .. } => self.status = Status::InProgress,
            Event::Cancelled { .. } => self.status = Status::Cancelled,
            Event::Commented { .. } => {}
            Event::Executed { role, invocation, .. } => {
                self.worker_invocations
                    .extend((role == super::event::AgentRole::Worker).then_some(invocation));
            }
            Event::Landed { commit, target, tests } => {
                self.landed = Some((commit, target));
                self.landing_tests.extend(tests);
            }
            Event::Released { saved_ref, .. } => {
                self.workspace = None;
                self.saved_refs.extend(saved_ref);
            }
        }
        if !matches!(self.status, Status::Blocked | Status::Failed) {
            self.halt = None;
        }
        if self.status != Status::Verified {
            self.proof = None;
        }
        if self.status == Status::InProgress && before != Status::InProgress {
            self.claimed_at = Some(entry.at);
        }
        Ok(())
    }

    fn assign(&mut self, worker: Option<Actor>, at: Timestamp) {
        self.workers.extend(worker.clone());
        (self.worker, self.claimed_at) = (worker, Some(at));
    }

    fn latest(&mut self) -> Result<&mut Round> {
        self.rounds
            .last_mut()
            .ok_or_else(|| Error::tampered("the journal speaks of a round before any is frozen"))
    }

    fn judge(&mut self, judged: Judged) -> Result<()> {
        let round = self.latest()?;
        let (number, retried, passing) = (round.number, round.has_failed(), judged.passing);
        let remarks = judged.verdict.findings.clone();
        round.verdicts.push(judged);
        for finding in self.findings.iter_mut().filter(|finding| finding.state == FindingState::Open) {
            if passing && (finding.round < number || retried) {
                finding.state = FindingState::Closed;
            }
        }
        for remark in remarks {
            let id = format!("F{}", self.findings.len() + 1);
            self.findings.push(Finding { id, round: number, remark, state: FindingState::Open });
        }
        if passing {
            if self.status != Status::Verified {
                self.status = Status::Implemented;
            }
            return Ok(());
        }
        let round = self.latest()?;
        (round.pardoned, round.accepted) = (false, false);
        self.exhausted = self.rounds_left() == Some(0);
        self.status = if self.exhausted { Status::Blocked } else { Status::InProgress };
        self.halt = Some(Halt {
            in_review: false,
            reason: format!("{} failed review", counted(self.failed_rounds(), "round")),
            owner: None,
            next: Some(self.command("decide --rounds 1 --reason TEXT")),
        });
        Ok(())
    }

    fn decide(&mut self, rounds: Option<u32>, waived: &[String], accepted: bool) -> Result<()> {
        let round = self.latest()?;
        (round.pardoned, round.accepted) = (true, round.accepted || accepted);
        for finding in self.findings.iter_mut().filter(|finding| finding.state == FindingState::Open) {
            if accepted || waived.contains(&finding.id) {
                finding.state = FindingState::Waived;
            }
        }
        if let Some(more) = rounds {
            self.round_limit = self.rounds_left().map(|left| self.failed_rounds() + left + more as usize);
        }
        let settled = accepted || (!waived.is_empty() && self.blocking_findings().next().is_none());
        if (self.exhausted || self.status.is_active()) && (settled || rounds.is_some()) {
            if settled && self.current_round().is_some() {
                self.status = Status::Implemented;
            } else if self.exhausted {
                self.status = Status::InProgress;
            }
            self.exhausted = false;
        }
        Ok(())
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

    /// The latest round, unless the base or the brief has changed since.
    pub fn current_round(&self) -> Option<&Round> {
        let round = self.rounds.last()?;
        let report = self.files.get(&files::round_file(round.number, files::REPORT));
        let same_base = self.base.as_ref().is_some_and(|base| base.commit == round.frozen.base_commit);
        (same_base && self.rebase.is_none() && round.frozen.subject == self.subject(report)).then_some(round)
    }

    /// What a verdict is about besides the tree: the brief, and the report if that is the work.
    pub fn subject(&self, report: Option<&Digest>) -> Digest {
        Digest::of_json((self.files.get(files::BRIEF), report.filter(|_| self.spec.report_only)))
    }

    /// Whether the latest round's tree has failed a review, in any round, with no decision since.
    pub fn tree_has_failed(&self) -> bool {
        let Some(latest) = self.rounds.last() else { return false };
        let same = |round: &&Round| {
            round.frozen.tree == latest.frozen.tree && round.frozen.subject == latest.frozen.subject
        };
        let last_word =
            self.rounds.iter().rev().filter(same).find(|round| round.pardoned || round.has_failed());
        last_word.is_some_and(|round| !round.pardoned)
    }

    /// The number of the last round that was judged, and the package's copy of the verdict that failed
    /// it, if one did. The form may have been edited since, but this copy is pinned.
    pub fn last_failing_verdict(&self) -> Option<(usize, String)> {
        let round = self.rounds.iter().rfind(|round| !round.verdicts.is_empty())?;
        let index = round.verdicts.iter().rposition(|judged| !judged.passing)?;
        Some((round.number, files::round_file(round.number, &files::taken_verdict(index + 1))))
    }

    /// The findings that nothing has settled.
    pub fn open_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.state == FindingState::Open)
    }

    /// The open findings that stop it from being verified.
    pub fn blocking_findings(&self) -> impl Iterator<Item = &Finding> {
        self.open_findings().filter(|finding| self.spec.policy.blocking.contains(&finding.remark.severity))
    }

    /// The files that a rebase has left in conflict since the latest round.
    pub fn conflicts(&self) -> impl Iterator<Item = &RepoPath> {
        self.rebase.iter().flat_map(|(rebase, _)| rebase.conflicts.keys())
    }

    /// Whether other goals must keep out of its scope.
    pub fn holds_scope(&self) -> bool {
        self.base.is_some() && !self.status.is_finished()
    }

    /// Whether it is verified with no verdict.
    pub fn is_unreviewed(&self) -> bool {
        self.status == Status::Verified && self.rounds.last().is_none_or(|round| round.verdicts.is_empty())
    }

    /// The branch that it has landed on, or else is meant for.
    pub fn destination(&self) -> Option<&Branch> {
        self.landed.as_ref().map(|(_, branch)| branch).or(self.spec.target.as_ref())
    }

    /// The goals that must land before it.
    pub fn prerequisites(&self) -> BTreeSet<&GoalId> {
        self.spec.after.iter().chain(self.base.iter().flat_map(|base| base.stacked_on.keys())).collect()
    }

    /// The command line for `verb_and_flags` on this goal.
    pub fn command(&self, verb_and_flags: &str) -> String {
        let (verb, flags) = verb_and_flags.split_at(verb_and_flags.find(' ').unwrap_or(verb_and_flags.len()));
        format!("work-package {verb} --run {} --goal {}{flags}", self.run, self.id)
    }
}
