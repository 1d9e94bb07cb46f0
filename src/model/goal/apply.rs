//! How each event changes a goal. A goal's state is its journal's events, applied in order.

use jiff::Timestamp;

use super::{Goal, LandedAt, RebaseState, Status, WorkFailure};
use crate::{
    Error, Result,
    model::{
        event::{AgentRole, Base, Event, Halt, Spec},
        files,
        ids::{Actor, Digest, GoalId, RunId},
        journal::Entry,
        local::LocalWorkspace,
        policy::Budget,
        round::{Finding, FindingState, Frozen, Judged, Receipt, Round},
        text::counted,
    },
};

impl Goal {
    /// A goal with no events yet.
    pub(crate) fn new(run: RunId, id: GoalId) -> Self {
        Self {
            run,
            id,
            spec: Spec::default(),
            status: Status::Ready,
            worker: None,
            base: None,
            rounds: Vec::new(),
            findings: Vec::new(),
            amendments: Vec::new(),
            allowed_secrets: Default::default(),
            halt: None,
            proof: None,
            landed: None,
            landing_tests: Vec::new(),
            agent_runs: Vec::new(),
            files: Default::default(),
            workers: Vec::new(),
            worker_invocations: Default::default(),
            claimed_at: None,
            attempts: Default::default(),
            earlier_bases: Vec::new(),
            workspace_digest: None,
            workspace: None,
            retargeted: false,
            exhausted: false,
            round_limit: None,
            failure: None,
            retries: 0,
            rebase: None,
            marked: Default::default(),
            saved_refs: Vec::new(),
        }
    }

    /// Applies the next entry of the journal. The gates have allowed it, so nothing is checked here.
    pub(crate) fn apply(&mut self, entry: &Entry<Event>) -> Result<()> {
        let status_before = self.status;
        self.files.extend(entry.files.clone());
        self.attempts.apply(&entry.event);
        self.apply_event(entry)?;

        if !matches!(self.status, Status::Blocked | Status::Failed) {
            self.halt = None;
        }
        if self.status != Status::Verified {
            self.proof = None;
        }
        if self.status == Status::InProgress && status_before != Status::InProgress {
            self.claimed_at = Some(entry.at);
        }
        Ok(())
    }

    fn apply_event(&mut self, entry: &Entry<Event>) -> Result<()> {
        match entry.event.clone() {
            Event::Created { spec } | Event::Respecified { spec, .. } => self.respecify(*spec),
            Event::Started { worker, base } => {
                self.assign(worker.or(self.worker.clone()), entry.at);
                self.base = Some(base);
                self.refer_to_workspace(entry.local.clone());
                if self.status == Status::Ready {
                    self.status = Status::InProgress;
                }
            }
            Event::Transferred { to } => self.assign(Some(to), entry.at),
            Event::ScopeAmended { paths, amendment } => {
                self.spec.paths = paths;
                self.amendments.push(amendment);
                self.note_amendment();
            }
            Event::SecretAllowed { path, fingerprints } => {
                self.allowed_secrets.entry(path).or_default().extend(fingerprints);
            }
            Event::BaseMoved { base } => {
                self.move_base(base);
                self.status = Status::InProgress;
            }
            Event::RebaseBegan { rebase } => {
                self.rebase = Some(RebaseState { plan: rebase, is_finished: false });
                self.status = Status::InProgress;
            }
            Event::Rebased => self.finish_rebase()?,
            Event::SetUp => self.refer_to_workspace(entry.local.clone()),
            Event::Frozen { frozen, receipt, .. } => self.add_round(*frozen, receipt, entry.at),
            Event::Refrozen { receipt } => {
                self.worker_invocations.extend(receipt.invocation.clone());
                self.latest_round()?.receipt = receipt;
                if self.status == Status::InProgress && !self.tree_has_failed() {
                    self.status = Status::Implemented;
                }
            }
            Event::Judged { verdict, invocation, source } => {
                let passing = verdict.passes(&self.spec.policy.blocking);
                self.add_verdict(Judged { verdict, invocation, source, passing })?;
            }
            Event::Tested { run } => self.latest_round()?.tests.push(run),
            Event::Decided { rounds, waived, accepted, .. } => self.decide(rounds, &waived, accepted)?,
            Event::Verified { proof } => {
                self.status = Status::Verified;
                self.proof = Some(proof);
            }
            Event::Blocked { halt } => {
                self.status = Status::Blocked;
                self.halt = Some(halt);
            }
            Event::Failed { halt } => {
                let agent_failed = halt.in_review || halt.worker_crashed;
                self.failure = (!agent_failed).then(|| WorkFailure {
                    brief: self.files.get(files::BRIEF).cloned(),
                    project_state: halt.project_state.clone(),
                    is_amended: false,
                });
                self.status = Status::Failed;
                self.halt = Some(halt);
            }
            Event::Requeued { .. } => self.requeue(),
            Event::Resumed { .. } | Event::Returned { .. } => self.status = Status::InProgress,
            Event::Cancelled { .. } => self.status = Status::Cancelled,
            Event::Commented { .. } | Event::SetupFailed { .. } => {}
            Event::Executed(run) => {
                if run.role == AgentRole::Worker {
                    self.worker_invocations.insert(run.invocation.clone());
                }
                self.agent_runs.push(run);
            }
            Event::Landed { commit, target, tests } => {
                self.landed = Some(LandedAt { commit, branch: target });
                self.landing_tests.extend(tests);
            }
            Event::Released { saved_ref } => {
                self.refer_to_workspace(None);
                self.saved_refs.extend(saved_ref);
            }
        }
        Ok(())
    }

    fn refer_to_workspace(&mut self, digest: Option<Digest>) {
        self.workspace_digest = digest;
        self.workspace = None;
        self.retargeted = false;
    }

    /// Fills in the workspace that `workspace_digest` refers to.
    pub(crate) fn set_workspace(&mut self, workspace: Option<LocalWorkspace>) {
        self.workspace = workspace;
        if let Some(workspace) = &mut self.workspace
            && self.retargeted
        {
            // Both were facts about the old target.
            workspace.had_target = false;
            workspace.upstream = None;
        }
    }

    fn respecify(&mut self, spec: Spec) {
        if self.base.is_none() {
            self.worker = spec.worker.clone();
        }
        let has_other_commands =
            spec.verify != self.spec.verify || spec.waived_verify != self.spec.waived_verify;
        if has_other_commands && let Some(round) = self.rounds.last_mut() {
            round.outdated_tests = round.tests.len();
        }
        if has_other_commands || spec.paths != self.spec.paths {
            self.note_amendment();
        }
        if spec.target != self.spec.target {
            self.retargeted = true;
            let workspace = self.workspace.take();
            self.set_workspace(workspace);
        }
        self.spec = spec;
    }

    fn note_amendment(&mut self) {
        if let Some(failure) = &mut self.failure {
            failure.is_amended = true;
        }
    }

    fn assign(&mut self, worker: Option<Actor>, at: Timestamp) {
        self.workers.extend(worker.clone());
        self.worker = worker;
        self.claimed_at = Some(at);
    }

    fn move_base(&mut self, base: Base) {
        let old = self.base.replace(base);
        self.earlier_bases.extend(old);
    }

    fn finish_rebase(&mut self) -> Result<()> {
        let Some(rebase) = &mut self.rebase else {
            return Err(Error::tampered("the journal ends a rebase that never began"));
        };
        rebase.is_finished = true;
        let with_markers = rebase.plan.conflicts.iter().filter(|(_, has_markers)| **has_markers);
        self.marked.extend(with_markers.map(|(path, _)| path.clone()));
        let base = rebase.plan.base.clone();
        self.move_base(base);
        Ok(())
    }

    fn add_round(&mut self, frozen: Frozen, receipt: Receipt, at: Timestamp) {
        self.worker_invocations.extend(receipt.invocation.clone());
        self.rounds.push(Round {
            number: self.rounds.len() + 1,
            at,
            frozen,
            receipt,
            verdicts: Vec::new(),
            tests: Vec::new(),
            outdated_tests: 0,
            failure_overruled: false,
            accepted: false,
        });
        self.status = Status::Implemented;
        self.rebase = None;
        self.landed = None;
    }

    fn latest_round(&mut self) -> Result<&mut Round> {
        self.rounds
            .last_mut()
            .ok_or_else(|| Error::tampered("the journal speaks of a round before any is frozen"))
    }

    fn add_verdict(&mut self, judged: Judged) -> Result<()> {
        let passing = judged.passing;
        let remarks = judged.verdict.findings.clone();
        let round = self.latest_round()?;
        let number = round.number;
        let had_failed = round.has_failed();
        round.verdicts.push(judged);

        // A pass closes the findings of earlier rounds, and those of a failing verdict on this round.
        for finding in self.findings.iter_mut().filter(|finding| finding.state == FindingState::Open) {
            if passing && (finding.round < number || had_failed) {
                finding.state = FindingState::Closed;
            }
        }
        for remark in remarks {
            let id = format!("F{}", self.findings.len() + 1);
            self.findings.push(Finding { id, round: number, remark, state: FindingState::Open });
        }
        if !passing {
            self.fail_round()?;
        } else if self.status != Status::Verified {
            self.status = Status::Implemented;
        }
        Ok(())
    }

    /// The work goes back to the worker, unless that was the last round that may fail.
    fn fail_round(&mut self) -> Result<()> {
        let round = self.latest_round()?;
        round.failure_overruled = false;
        round.accepted = false;
        self.exhausted = self.rounds_left() == Some(0);
        if self.exhausted {
            self.status = Status::Blocked;
            let reason = format!("{} failed review", counted(self.failed_rounds(), "round"));
            self.halt = Some(Halt { reason, ..Halt::default() });
        } else {
            self.status = Status::InProgress;
        }
        Ok(())
    }

    fn decide(&mut self, more_rounds: Option<u32>, waived: &[String], accepted: bool) -> Result<()> {
        let round = self.latest_round()?;
        round.failure_overruled = true;
        round.accepted |= accepted;
        for finding in self.findings.iter_mut().filter(|finding| finding.state == FindingState::Open) {
            if accepted || waived.contains(&finding.id) {
                finding.state = FindingState::Waived;
            }
        }
        if let Some(more) = more_rounds {
            self.round_limit = self.rounds_left().map(|left| self.failed_rounds() + left + more as usize);
        }

        let nothing_blocks = accepted || (!waived.is_empty() && self.blocking_findings().next().is_none());
        let may_go_on = nothing_blocks || more_rounds.is_some();
        if may_go_on && (self.exhausted || self.status.is_active()) {
            if nothing_blocks && self.current_round().is_some() {
                self.status = Status::Implemented;
            } else if self.exhausted {
                self.status = Status::InProgress;
            }
            self.exhausted = false;
        }
        Ok(())
    }

    fn requeue(&mut self) {
        // Work that failed is requeued only after a change, and that gets a whole budget of rounds.
        let had_failed = self.failure.take().is_some();
        self.attempts.starts_over |= had_failed;
        if had_failed && let Budget::Rounds(most) = self.spec.policy.max_rounds {
            self.round_limit = Some(self.failed_rounds() + most as usize);
            self.exhausted = false;
        }
        self.status = Status::Ready;
        self.retries += 1;
    }
}
