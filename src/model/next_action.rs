//! What should happen to a goal next. This is the only state machine: `status` prints the action as a
//! command, and `drive` performs it.

use super::{
    event::AgentRole,
    gates::{self, Caller, OtherGoals, Refusal, Step},
    goal::{Goal, LastStep, Status},
    policy::Budget,
    round::Round,
    ui::Proof,
};

/// How often a worker may try where the policy gives no number.
const DEFAULT_ATTEMPTS: usize = 3;

/// A goal's next action, and the refusals that explain why it is not a later one.
#[derive(Debug, Clone, PartialEq)]
pub struct NextAction {
    pub action: Action,
    pub refusals: Vec<Refusal>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// The goal is done, and its workspace is released.
    Nothing,
    /// There is no step to take on this goal. The refusals say what it waits for.
    Wait,
    /// Start the goal, or make its missing worktree again.
    Start,
    /// It is the worker's turn.
    Work,
    /// Freeze what the worker has done as a round, with the verb `review`.
    Freeze,
    /// Run the verification commands again. They failed, but the worker has had a turn since.
    Verify,
    /// The work needs another change, so it goes back to the worker.
    ReturnToWorker(Setback),
    /// The worker has used up its attempts, so the goal has failed.
    GiveUp,
    /// Get a verdict. If the round is `untested`, it saves a review to run its commands first.
    Verdict {
        untested: bool,
    },
    /// Record the goal as verified. If the round is `untested`, that runs its commands.
    RecordVerified {
        untested: bool,
    },
    Rebase,
    Land,
    /// Release the workspace.
    Clean,
    /// The goal cannot go on until a person acts.
    AskPerson(Request),
}

/// Why work goes back to its worker.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Setback {
    /// A rebase has left conflicts.
    Conflicts,
    /// The worker has frozen a tree that has failed review before.
    SameFailedTree,
    /// The refusals say why.
    Refused,
}

/// What only a person can decide.
#[derive(Debug, Clone, PartialEq)]
pub enum Request {
    Requeue,
    RequeueWithNewBrief,
    GrantRounds,
    /// Add the paths that the worker has asked for to the scope.
    GrantScope,
    /// Give the goal to another worker, since its own has gone silent.
    Transfer,
    /// Have this agent state a higher confidence, if it has one.
    RestateConfidence(AgentRole),
    Cancel,
    /// Correct the plan, and import it again.
    Replan,
    /// Record that the UI contract of this name is ready.
    RecordContract(String),
    /// Pin the goal to the current revision of the UI contract of this name.
    RepinContract(String),
}

/// The facts that bear on the next action and that no journal holds. They come from the disk, from git
/// and from the configuration.
#[derive(Debug, Clone)]
pub struct Observed {
    pub has_workspace: bool,
    /// Whether the worker has sent no heartbeat for longer than `staleAfter`.
    pub claim_is_stale: bool,
    pub edited_since_round: bool,
    /// Whether the verified work would conflict if it landed now.
    pub conflicts_with_target: bool,
    /// Whether the project's commands or the target's tip have changed since the goal's work failed.
    pub project_has_changed: bool,
    /// Whether a goal that starts over after a failure lacks commits of its target.
    pub starts_over_on_old_base: bool,
    /// Whether the goal has any verification commands.
    pub has_commands: bool,
    /// The user's checkout that the goal would start in or land on.
    pub checkout: Option<String>,
}

pub fn next_action(goal: &Goal, others: &OtherGoals, observed: &Observed) -> NextAction {
    let situation = Situation { goal, others, observed };
    if goal.status == Status::Cancelled || others.landed.contains(&goal.id) {
        return just(if goal.workspace.is_some() { Action::Clean } else { Action::Nothing });
    }
    if others.any_cancelled(&goal.spec.after) {
        return situation.when_dependency_is_cancelled();
    }
    if goal.failure.is_some() {
        return situation.when_work_has_failed();
    }
    if goal.exhausted {
        let review = Step::Review { invocation: None, report_is_blank: false, checkout: None };
        return ask(Request::GrantRounds, situation.refusals(review));
    }
    match goal.status {
        Status::Blocked if !goal.requested_scope().is_empty() => ask(Request::GrantScope, Vec::new()),
        Status::Blocked | Status::Failed => ask(Request::Requeue, situation.refusals_to_start()),
        Status::Ready => situation.when_ready(),
        _ => situation.when_started(),
    }
}

struct Situation<'a> {
    goal: &'a Goal,
    others: &'a OtherGoals,
    observed: &'a Observed,
}

impl Situation<'_> {
    fn when_dependency_is_cancelled(&self) -> NextAction {
        if self.goal.base.is_none() {
            return ask(Request::Replan, self.refusals_to_start());
        }
        // No plan can change the dependencies of a goal that has started.
        let mut refusals = self.refusals_to_land();
        refusals.retain(|refusal| *refusal != Refusal::NotVerified);
        ask(Request::Cancel, refusals)
    }

    fn when_work_has_failed(&self) -> NextAction {
        let project_has_changed = self.observed.project_has_changed;
        let refusals = self.refusals(Step::RecordReady { new_brief: None, project_has_changed });
        let needs_brief = refusals.contains(&Refusal::SameBrief);
        ask(if needs_brief { Request::RequeueWithNewBrief } else { Request::Requeue }, refusals)
    }

    fn when_ready(&self) -> NextAction {
        let refusals = self.refusals_to_start();
        if refusals.is_empty() {
            just(Action::Start)
        } else if refusals.contains(&Refusal::NotReady) {
            ask(Request::Replan, refusals)
        } else if refusals.contains(&Refusal::BriefBlocked) {
            ask(Request::RequeueWithNewBrief, refusals)
        } else if refusals.iter().any(|refusal| matches!(refusal, Refusal::DependencyUnmet { .. })) {
            because(Action::Wait, refusals)
        } else {
            settle_contract_or_wait(refusals)
        }
    }

    /// The goal is in progress, implemented or verified.
    fn when_started(&self) -> NextAction {
        let goal = self.goal;
        let refusals = self.refusals_to_land();
        let needs_worker = refusals.iter().any(Refusal::needs_worker);
        let is_stale = |refusal: &&Refusal| matches!(refusal, Refusal::StaleDependency { .. });
        let stale: Vec<_> = refusals.iter().filter(is_stale).cloned().collect();
        let needs_rebase = !stale.is_empty() || (goal.status == Status::Verified && self.fails_on_target());

        let needs_workspace = goal.status.is_active() || needs_rebase || needs_worker;
        if needs_workspace && !self.observed.has_workspace {
            return because(Action::Start, stale);
        }
        if goal.unfinished_rebase().is_some() {
            return just(Action::Rebase);
        }
        if needs_rebase {
            return self.rebase_or_wait(stale);
        }
        if self.observed.starts_over_on_old_base && self.refusals(Step::Rebase).is_empty() {
            return just(Action::Rebase);
        }
        match goal.status {
            Status::InProgress => self.when_in_progress(),
            Status::Implemented => self.when_implemented(),
            _ if needs_worker => self.reopen_or_wait(refusals),
            _ if refusals.is_empty() => just(Action::Land),
            _ => because(Action::Wait, refusals),
        }
    }

    /// Whether the work conflicts with its target, or failed its tests when a landing merged the two.
    fn fails_on_target(&self) -> bool {
        let Some(round) = self.goal.current_round() else { return false };
        let test_of_merge = round.tests.last().filter(|run| run.tree != round.frozen.tree);
        self.observed.conflicts_with_target || test_of_merge.is_some_and(|run| !run.passed())
    }

    /// A verified goal has given up its scope and its seat, and needs both back before its worker can go on.
    fn reopen_or_wait(&self, refusals: Vec<Refusal>) -> NextAction {
        let in_the_way = self.refusals(Step::RecordInProgress);
        if in_the_way.is_empty() {
            because(Action::ReturnToWorker(Setback::Refused), refusals)
        } else {
            because(Action::Wait, [in_the_way, refusals].concat())
        }
    }

    fn rebase_or_wait(&self, stale: Vec<Refusal>) -> NextAction {
        let refusals = self.refusals(Step::Rebase);
        // A rebase onto a goal that is stale itself would have to be done, and reviewed, twice.
        let is_too_early = self.goal.prerequisites().into_iter().any(|below| self.others.is_stale(below));
        if refusals.is_empty() && !is_too_early {
            because(Action::Rebase, stale)
        } else {
            because(Action::Wait, [stale, refusals].concat())
        }
    }

    fn when_in_progress(&self) -> NextAction {
        let goal = self.goal;
        if self.observed.claim_is_stale && goal.worker.is_some() {
            return ask(Request::Transfer, Vec::new());
        }
        just(match goal.attempts.last_step {
            LastStep::Rebased if goal.conflicts().next().is_some() => {
                Action::ReturnToWorker(Setback::Conflicts)
            }
            LastStep::Rebased | LastStep::WorkDone => Action::Freeze,
            LastStep::Frozen if goal.tree_has_failed() => Action::ReturnToWorker(Setback::SameFailedTree),
            _ if self.attempts_are_used_up() => Action::GiveUp,
            _ => Action::Work,
        })
    }

    /// Work that is returned uses up the budget just as a round that fails does.
    fn attempts_are_used_up(&self) -> bool {
        let attempts = &self.goal.attempts;
        match self.goal.spec.policy.max_rounds {
            // With no limit, we give up only on a worker that has stopped changing anything.
            Budget::Unlimited => attempts.returns_since_round >= DEFAULT_ATTEMPTS,
            Budget::Rounds(_) => {
                attempts.returns.len() >= self.goal.rounds_left().unwrap_or(DEFAULT_ATTEMPTS).max(1)
            }
        }
    }

    fn when_implemented(&self) -> NextAction {
        let goal = self.goal;
        let Observed { edited_since_round, has_commands, .. } = *self.observed;
        let refusals =
            self.refusals(Step::RecordVerified { edited_since_round, has_commands, proof: Proof::default() });
        let Some(round) = goal.current_round().filter(|_| !edited_since_round) else {
            return because(Action::Freeze, refusals);
        };
        if let Some(action) = self.way_to_mend(round, &refusals) {
            return because(action, refusals);
        }
        let untested = has_commands && round.last_test().is_none();
        let doubter = refusals.iter().find_map(|refusal| match refusal {
            Refusal::LowConfidence { of, .. } => Some(*of),
            _ => None,
        });
        if self.needs_verdict(round) {
            because(Action::Verdict { untested }, refusals)
        } else if let Some(role) = doubter {
            ask(Request::RestateConfidence(role), refusals)
        } else if refusals.is_empty() {
            just(Action::RecordVerified { untested })
        } else {
            settle_contract_or_wait(refusals)
        }
    }

    /// Even where the policy asks for no verdicts, only a verdict closes what an earlier one has found.
    fn needs_verdict(&self, round: &Round) -> bool {
        let is_asked_for =
            self.goal.spec.policy.requires_verdict() || self.goal.blocking_findings().next().is_some();
        round.awaits_verdict() && (is_asked_for || round.has_failing_grade())
    }

    /// What to do about a round that cannot pass as it is, for example because it has failed its review or its tests.
    fn way_to_mend(&self, round: &Round, refusals: &[Refusal]) -> Option<Action> {
        let goal = self.goal;
        if refusals.contains(&Refusal::VerdictFailed) && goal.tree_has_failed() {
            return Some(Action::ReturnToWorker(Setback::SameFailedTree));
        }
        refusals.iter().find_map(|refusal| match refusal {
            // After `decide --waive`, a round with a FAIL gets another verdict, and needs no change.
            Refusal::VerdictFailed if self.needs_verdict(round) => None,
            Refusal::OpenFindings(_) if round.verdicts.is_empty() => None,
            Refusal::VerificationFailed(_) if goal.attempts.refrozen_since_test => Some(Action::Verify),
            _ => refusal.needs_worker().then_some(Action::ReturnToWorker(Setback::Refused)),
        })
    }

    fn refusals(&self, step: Step) -> Vec<Refusal> {
        gates::refusals(&step, self.goal, self.others, &Caller::Preview)
    }

    fn refusals_to_start(&self) -> Vec<Refusal> {
        self.refusals(Step::Start { worker: None, checkout: self.observed.checkout.clone() })
    }

    fn refusals_to_land(&self) -> Vec<Refusal> {
        self.refusals(Step::Land { checkout: self.observed.checkout.clone() })
    }
}

/// Some gates on UI contracts have a command that opens them. At any other gate the goal waits, and the
/// refusal's hint says for what.
fn settle_contract_or_wait(refusals: Vec<Refusal>) -> NextAction {
    let request = refusals.iter().find_map(|refusal| match refusal {
        Refusal::ContractNotReady { contract, .. } => Some(Request::RecordContract(contract.clone())),
        Refusal::StaleContract { contract, .. } => Some(Request::RepinContract(contract.clone())),
        Refusal::FirstSliceUnverified { is_planned: false, .. } => Some(Request::Replan),
        _ => None,
    });
    because(request.map_or(Action::Wait, Action::AskPerson), refusals)
}

fn just(action: Action) -> NextAction {
    because(action, Vec::new())
}

fn because(action: Action, refusals: Vec<Refusal>) -> NextAction {
    NextAction { action, refusals }
}

fn ask(request: Request, refusals: Vec<Refusal>) -> NextAction {
    because(Action::AskPerson(request), refusals)
}
