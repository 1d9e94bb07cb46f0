//! A goal's next step, found by asking the gates.

use serde::Serialize;

use super::{Facts, Step, delivery, order, review, shut};
use crate::{
    Code, ShutGate,
    model::{event::AgentRole, goal::Status, round::Round, ui::Role},
};

/// What moves a goal on.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Next {
    /// The command to run, with capitals where a value is to be filled in. A goal that is done, or
    /// waits only for other goals, has none.
    #[serde(rename = "next")]
    pub command: Option<String>,
    /// The gates that are shut.
    pub reasons: Vec<ShutGate>,
}

/// What was seen on disk that bears on the next step, and that no journal holds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Signs {
    /// The goal has no workspace on disk.
    pub no_workspace: bool,
    /// Its claim has gone without a heartbeat for too long.
    pub stale_claim: bool,
    /// Its verified work does not merge with its target.
    pub conflicts: bool,
}

/// The next step of a goal.
pub fn next(facts: Facts, signs: Signs) -> Next {
    let (Facts { goal, board, .. }, guide) = (facts, Guide { facts, signs });
    match goal.status {
        Status::Cancelled => guide.tidy("clean --force"),
        _ if board.landed.contains(&goal.id) => guide.tidy("clean"),
        _ if order::awaits_cancelled(goal, board) => guide.orphaned(),
        _ if goal.failed_brief.is_some() => guide.run(NEW_BRIEF, guide.shut(Step::Requeue)),
        _ if goal.exhausted => guide.run("decide --rounds 1 --reason TEXT", guide.shut(Step::Freeze)),
        Status::Blocked | Status::Failed => guide.run("record --status ready", guide.shut(Step::Start)),
        Status::Ready => guide.ready(),
        Status::InProgress | Status::Implemented | Status::Verified => guide.started(),
    }
}

const NEW_BRIEF: &str = "record --status ready --brief FILE";

struct Guide<'a> {
    facts: Facts<'a>,
    signs: Signs,
}

impl Guide<'_> {
    fn tidy(&self, clean: &str) -> Next {
        if self.facts.goal.workspace.is_some() { self.run(clean, vec![]) } else { Next::default() }
    }

    /// A goal whose dependency is cancelled. Once it has started, no plan can change it.
    fn orphaned(&self) -> Next {
        match self.facts.goal.base {
            None => self.replan(self.shut(Step::Start)),
            Some(_) => {
                let mut reasons = self.shut(Step::Land);
                reasons.retain(|gate| gate.code != Code::NotVerified);
                self.run("record --status cancelled --reason TEXT", reasons)
            }
        }
    }

    fn ready(&self) -> Next {
        let (goal, reasons) = (self.facts.goal, self.shut(Step::Start));
        if reasons.is_empty() {
            let unnamed = goal.worker.is_none() && goal.spec.policy.wants_actor();
            self.run(if unnamed { "start --worker NAME" } else { "start" }, reasons)
        } else if has(&reasons, Code::NotReady) {
            self.replan(reasons)
        } else if has(&reasons, Code::BriefBlocked) {
            self.run(NEW_BRIEF, reasons)
        } else if has(&reasons, Code::DependencyUnmet) {
            wait(reasons)
        } else {
            self.past_delivery_gates(reasons)
        }
    }

    fn started(&self) -> Next {
        let goal = self.facts.goal;
        let mut stale = self.shut(Step::Land);
        stale.retain(|gate| gate.code == Code::StaleDependency);
        let needs_rebase = !stale.is_empty() || (goal.status == Status::Verified && self.fails_on_target());
        let needs_work = goal.status.is_active() || needs_rebase || self.tests_failed();
        match goal.status {
            _ if needs_work && self.signs.no_workspace => self.run("start", stale),
            _ if matches!(goal.rebase, Some((_, false))) => self.run("rebase", vec![]),
            _ if needs_rebase => self.rebase(stale),
            Status::Verified => self.verified(),
            Status::Implemented => self.implemented(),
            _ if self.signs.stale_claim && goal.worker.is_some() => self.run("transfer --to NAME", vec![]),
            _ => self.review(vec![]),
        }
    }

    fn tests_failed(&self) -> bool {
        has(&self.shut(Step::Land), Code::VerificationFailed)
    }

    /// Whether the work conflicts with its target, or failed its tests when a landing merged the two.
    fn fails_on_target(&self) -> bool {
        let Some(round) = self.facts.goal.current_round() else { return false };
        let merged_test = round.tests.last().filter(|run| run.tree != round.frozen.tree);
        self.signs.conflicts || merged_test.is_some_and(|run| !run.passed())
    }

    fn rebase(&self, stale: Vec<ShutGate>) -> Next {
        let Facts { goal, board, .. } = self.facts;
        let gates = self.shut(Step::Rebase);
        // A rebase onto a goal that is itself stale would have to be done, and reviewed, twice.
        let is_turn = order::stale_among(board, goal.prerequisites()).is_none();
        if gates.is_empty() && is_turn { self.run("rebase", stale) } else { wait([stale, gates].concat()) }
    }

    fn implemented(&self) -> Next {
        let reasons = self.shut(Step::Verify);
        let needs_round =
            [Code::StaleReview, Code::VerificationFailed, Code::VerdictFailed, Code::OpenFindings];
        let is_rejudged = has(&reasons, Code::VerdictFailed)
            && !self.facts.goal.tree_has_failed()
            && self.facts.goal.current_round().is_some_and(Round::awaits_verdict);
        let doubter = has(&reasons, Code::LowConfidence).then(|| self.doubter()).flatten();
        if reasons.is_empty() {
            self.record_verified()
        } else if needs_round
            .into_iter()
            .any(|code| has(&reasons, code) && !(is_rejudged && code == Code::VerdictFailed))
        {
            self.review(reasons)
        } else if doubter == Some(AgentRole::Worker) {
            self.run(&format!("review{} --confidence N", self.invocation()), reasons)
        } else if doubter.is_some() || is_rejudged || has(&reasons, Code::VerdictRequired) {
            let confidence = flag(self.facts.goal.spec.policy.min_confidence.is_some(), " --confidence N");
            self.run(&format!("verdict{}{confidence}", self.invocation()), reasons)
        } else {
            self.past_delivery_gates(reasons)
        }
    }

    fn doubter(&self) -> Option<AgentRole> {
        let goal = self.facts.goal;
        review::doubter(goal.current_round()?, goal.spec.policy.min_confidence?).map(|(who, _)| who)
    }

    fn record_verified(&self) -> Next {
        let words = flag(self.facts.attempt.commands.is_empty(), " --verification TEXT");
        let proof = match self.facts.goal.spec.ui.as_ref().map(|slice| slice.role) {
            Some(Role::FirstVerticalSlice) => {
                " --backend real --evidence auth=PATH --evidence success=PATH --evidence failure=PATH"
            }
            Some(Role::Hardening) => " --final-ref REF --business-owner NAME",
            _ => "",
        };
        self.run(&format!("record --status verified{words}{proof}"), vec![])
    }

    fn verified(&self) -> Next {
        let reasons = self.shut(Step::Land);
        match self.facts.goal.spec.target {
            _ if has(&reasons, Code::VerificationFailed) => self.review(reasons),
            _ if !reasons.is_empty() => wait(reasons),
            Some(_) => self.run("land", reasons),
            None => self.run("land --onto BRANCH", reasons),
        }
    }

    /// What opens a UI delivery gate. If none needs a command, the goal waits for others.
    fn past_delivery_gates(&self, reasons: Vec<ShutGate>) -> Next {
        if let Some((contract, _)) = delivery::unready_contract(self.facts) {
            let state = "--revision REVISION --readiness READINESS --baseline BASELINE";
            self.on_run("contract", &format!("--name {contract} {state}"), reasons)
        } else if let Some((contract, ..)) = delivery::revised_contract(self.facts) {
            self.run(&format!("contract --name {contract} --repin --reason TEXT"), reasons)
        } else if delivery::lacks_first_slice(self.facts) {
            self.replan(reasons)
        } else {
            wait(reasons)
        }
    }

    fn review(&self, reasons: Vec<ShutGate>) -> Next {
        self.run(&format!("review{}", self.invocation()), reasons)
    }

    fn replan(&self, reasons: Vec<ShutGate>) -> Next {
        self.on_run("plan", "--file FILE", reasons)
    }

    fn shut(&self, step: Step) -> Vec<ShutGate> {
        shut(step, self.facts)
    }

    fn run(&self, verb_and_flags: &str, reasons: Vec<ShutGate>) -> Next {
        Next { command: Some(self.facts.goal.command(verb_and_flags) + self.actor()), reasons }
    }

    fn on_run(&self, verb: &str, flags: &str, reasons: Vec<ShutGate>) -> Next {
        let command = format!("work-package {verb} --run {} {flags}{}", self.facts.goal.run, self.actor());
        Next { command: Some(command), reasons }
    }

    fn actor(&self) -> &'static str {
        flag(self.facts.goal.spec.policy.wants_actor(), " --actor NAME")
    }

    fn invocation(&self) -> &'static str {
        flag(self.facts.goal.spec.policy.require_invocation, " --invocation SOURCE:ID")
    }
}

fn wait(reasons: Vec<ShutGate>) -> Next {
    Next { command: None, reasons }
}

fn has(reasons: &[ShutGate], code: Code) -> bool {
    reasons.iter().any(|gate| gate.code == code)
}

fn flag(needed: bool, text: &'static str) -> &'static str {
    if needed { text } else { "" }
}
