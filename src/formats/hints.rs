//! Puts the gates' refusals into words: what is wrong, and what to do about it.

use super::commands::{REQUEUE, REQUEUE_WITH_NEW_BRIEF, command_for, grant_scope};
use crate::{
    Detail, Error, Result, ShutGate,
    model::{
        event::AgentRole,
        gates::{ContractLacks, EvidenceLacks, Refusal},
        goal::{Goal, Status},
        ids::Actor,
        round::TestRun,
        text::{counted, joined, some_of},
    },
};

/// Fails if there is any refusal. The error has the first one's code, and lists them all.
pub fn require_none(goal: &Goal, refusals: &[Refusal]) -> Result<()> {
    let gates = explain(goal, refusals);
    let Some(first) = gates.first() else { return Ok(()) };
    Err(Error::new(first.code, &first.message, &first.hint).with_detail(Detail::Gates(gates)))
}

pub fn explain(goal: &Goal, refusals: &[Refusal]) -> Vec<ShutGate> {
    let explain = |refusal: &Refusal| ShutGate {
        code: refusal.code(),
        message: message(goal, refusal),
        hint: hint(goal, refusal),
    };
    refusals.iter().map(explain).collect()
}

fn message(goal: &Goal, refusal: &Refusal) -> String {
    let Goal { id, run, status, spec, .. } = goal;
    let round = goal.rounds.len();
    match refusal {
        Refusal::ActorRequired => "the policy wants a named actor".into(),
        Refusal::UnknownActor(name) => format!("{name} is not among the policy's actors"),
        Refusal::OwnWork(Some(name)) => {
            format!("{name} is the worker of {id}, and cannot rule on its own work")
        }
        Refusal::OwnWork(None) => format!("an unnamed actor in the worktree of {id} counts as its worker"),
        Refusal::AlreadyClaimed => {
            format!("{id} is claimed by {}", goal.worker.as_ref().map_or("an unnamed worker", Actor::as_str))
        }
        Refusal::AlreadyLanded => format!("{id} has landed"),
        Refusal::RoundsExhausted => {
            format!("{id} is blocked after {}", counted(goal.failed_rounds(), "failed round"))
        }
        Refusal::NotReviewed => format!("no round of {id} is frozen"),
        Refusal::WrongStatus => match &goal.halt {
            Some(halt) => format!("{id} is {status} ({})", halt.reason),
            None => format!("{id} is {status}"),
        },
        Refusal::NotVerified => format!("{id} is {status}, and only verified work lands"),
        Refusal::SameBrief => {
            format!(
                "{id} failed with this brief, scope, commands and base, and would fail the same way again"
            )
        }
        Refusal::BriefBlocked => format!("the brief blocks {id}: {}", some_of(&spec.holds)),
        Refusal::NotReady => {
            format!("{id} does not meet the Definition of Ready: it lacks {}", spec.unready.join(", "))
        }
        Refusal::StaleDependency { stale, reworked, .. } => {
            format!("{stale} stands on work of {} that was since reworked or cancelled", some_of(reworked))
        }
        Refusal::DependencyUnmet { unmet, .. } => {
            let unmet: Vec<_> = unmet.iter().map(|(other, status)| format!("{other} ({status})")).collect();
            format!("{id} waits for {}", some_of(&unmet))
        }
        Refusal::DependencyUnlanded(unlanded) => format!("{} must land before {id}", some_of(unlanded)),
        Refusal::ScopeOverlap(rivals) => {
            let rivals: Vec<_> = rivals.iter().map(|(run, goal)| format!("{run}/{goal}")).collect();
            format!("the scope of {id} overlaps that of {}, which goes first", some_of(&rivals))
        }
        Refusal::CheckoutBusy(run, other) => {
            format!("the in-place goal {run}/{other} is under way in that checkout")
        }
        Refusal::MaxParallel(most) => {
            format!("run {run} may have {} under way at once", counted(*most, "goal"))
        }
        Refusal::ContractNotReady { contract, lacks } => match lacks {
            ContractLacks::Record => format!("contract {contract} is not recorded"),
            ContractLacks::Readiness(readiness) => format!("contract {contract} is {readiness}"),
            ContractLacks::ValidatedBaseline => format!("contract {contract} has no validated baseline"),
        },
        Refusal::StaleContract { contract, pinned, current } => {
            format!("{id} was planned against {contract}@{pinned}, which is now at {current}")
        }
        Refusal::FirstSliceUnverified { contract, revision, .. } => {
            format!("no first slice of {contract} is verified at revision {revision}")
        }
        Refusal::OtherSlicesUnverified { contract, slices } => {
            format!("other slices of {contract} are not verified: {}", some_of(slices))
        }
        Refusal::ReportRequired => format!("the report of {id} is blank"),
        Refusal::InvocationRequired => "the policy wants the id of the agent run that did this".into(),
        Refusal::InvocationReused(invocation) => {
            format!("{invocation} cannot be both worker and reviewer of {id}")
        }
        Refusal::ReviewerUnnamed => "the policy wants each round's reviewer named".into(),
        Refusal::ReviewerNotFresh { reviewer, judged_round } => {
            format!("{reviewer}, or its invocation, already judged round {judged_round}")
        }
        Refusal::StaleReview => format!("{id} has changed since round {round} was frozen"),
        Refusal::VerdictRequired => format!("round {round} of {id} has no verdict"),
        Refusal::VerdictFailed => format!("the tree of round {round} has failed review"),
        Refusal::OpenFindings(findings) => format!("blocking findings are open: {}", some_of(findings)),
        Refusal::LowConfidence { of, stated, wanted } => {
            let stated = stated.map_or("not stated".to_owned(), |stated| stated.to_string());
            format!("the {of}'s confidence is {stated}, and the policy wants {wanted}")
        }
        Refusal::VerificationRequired => format!("{id} has no verification commands"),
        Refusal::VerificationFailed(run) => run.failure(),
        Refusal::EvidenceRequired(lacks) => match lacks {
            EvidenceLacks::RealBackend => "evidence from a mock proves no first slice".into(),
            EvidenceLacks::Kinds(kinds) => format!("there is no evidence for {}", kinds.join(", ")),
            EvidenceLacks::StatedBackend => "the evidence is not declared to be from a real backend".into(),
            EvidenceLacks::FinalAcceptance => {
                "hardening needs its final verification and a business owner".into()
            }
        },
    }
}

fn hint(goal: &Goal, refusal: &Refusal) -> String {
    const OR_QUEUE: &str = "`create` can queue a goal with --after GOAL or --no-start.";
    let run = &goal.run;
    let command = |verb_and_flags: &str| command_for(goal, verb_and_flags);
    match refusal {
        Refusal::ActorRequired => "Pass --actor NAME, or set WORK_PACKAGE_ACTOR.".into(),
        Refusal::UnknownActor(_) => format!("Use one of: {}.", joined(&goal.spec.policy.actors, ", ")),
        Refusal::OwnWork(_) => "Leave this to the scheduler or a reviewer, under their own --actor.".into(),
        Refusal::AlreadyClaimed => format!("To take it over, run `{}`.", command("transfer --to NAME")),
        Refusal::AlreadyLanded => "Create a new goal for further work.".into(),
        Refusal::RoundsExhausted => {
            format!("Run `{}` with --rounds N, --waive ID or --accept.", command("decide --reason TEXT"))
        }
        Refusal::NotReviewed => freeze_first(goal, false),
        Refusal::WrongStatus => match goal.status {
            Status::Ready => format!("Run `{}` first.", command("start")),
            Status::Failed if goal.failure.as_ref().is_some_and(|failure| !failure.is_amended) => {
                format!("Requeue it with `{}`.", command(REQUEUE_WITH_NEW_BRIEF))
            }
            Status::Blocked if !goal.requested_scope().is_empty() => {
                format!("To grant that, run `{}`.", command(&grant_scope(goal.requested_scope())))
            }
            Status::Blocked | Status::Failed => format!("Once it can go on, run `{}`.", command(REQUEUE)),
            Status::Verified => format!("To reopen it, run `{}`.", command("record --status in-progress")),
            _ => "Create a new goal for further work.".into(),
        },
        Refusal::NotVerified => format!("`work-package status --run {run}` shows its next step."),
        Refusal::SameBrief => format!(
            "Change the brief, then run `{}`. After `scope --add`, `decide --verify` or a fix on the target, leave out --brief.",
            command(REQUEUE_WITH_NEW_BRIEF)
        ),
        Refusal::BriefBlocked => {
            format!("Settle that in the brief, then import the plan again or run `{}`.", command(REQUEUE_WITH_NEW_BRIEF))
        }
        Refusal::NotReady => "Give those fields in a plan, and import it with `work-package plan`.".into(),
        Refusal::StaleDependency { dependency_is_cancelled: true, .. }
        | Refusal::DependencyUnmet { dependency_is_cancelled: true, .. }
            if goal.base.is_some() =>
        {
            "A cancelled goal satisfies no dependency: cancel this one too, and plan its work as a new goal.".into()
        }
        Refusal::StaleDependency { stale, .. } => {
            format!("Run `work-package rebase --run {run} --goal {stale}`, and review the result.")
        }
        Refusal::DependencyUnmet { dependency_is_cancelled: true, .. } => {
            "A cancelled goal satisfies no dependency: import the plan again without it, or cancel this one too.".into()
        }
        Refusal::DependencyUnmet { .. } => "It can go on once they are verified.".into(),
        Refusal::DependencyUnlanded(_) => format!(
            "Run `work-package land --run {run}`, which lands them in order. If one has landed on another branch, add `--onto {}`.",
            goal.destination().map_or("BRANCH", |branch| branch.as_str())
        ),
        Refusal::ScopeOverlap(_) => format!("Wait until that is verified or cancelled, or narrow the scope. {OR_QUEUE}"),
        Refusal::CheckoutBusy(..) => format!("Wait until it is verified or cancelled. {OR_QUEUE}"),
        Refusal::MaxParallel(_) => format!("Wait until one is verified. {OR_QUEUE}"),
        Refusal::ContractNotReady { contract, .. } => format!(
            "When it is ready, record that with `work-package contract --run {run} --name {contract}` and --revision, --readiness or --baseline."
        ),
        Refusal::StaleContract { contract, .. } => format!(
            "Check the goal against the new revision, then run `{}`.",
            command(&format!("contract --name {contract} --repin --reason TEXT"))
        ),
        Refusal::FirstSliceUnverified { is_planned: true, .. } => "Verify its FIRST_VERTICAL_SLICE goal first.".into(),
        Refusal::FirstSliceUnverified { is_planned: false, .. } => {
            "Plan a FIRST_VERTICAL_SLICE goal for that revision, or reopen one that has not landed.".into()
        }
        Refusal::OtherSlicesUnverified { .. } => "Hardening comes last: verify or cancel those first.".into(),
        Refusal::ReportRequired => "Have the worker fill in reportPath.".into(),
        Refusal::InvocationRequired => "Pass --invocation SOURCE:ID.".into(),
        Refusal::InvocationReused(_) => "Use a separate agent run for each.".into(),
        Refusal::ReviewerUnnamed | Refusal::ReviewerNotFresh { .. } => {
            "Give the round to a new reviewer, named on the verdict's `Reviewer:` line.".into()
        }
        Refusal::StaleReview => format!("Run `{}`, and get a verdict on the new round.", command("review")),
        Refusal::VerdictRequired => {
            format!("Have a reviewer fill in verdictPath, or run `{}`.", command("verdict --spec pass --quality pass"))
        }
        Refusal::VerdictFailed => format!(
            "Fix it and freeze a new round, or overrule the verdict with `{}`.",
            command("decide --accept --reason TEXT")
        ),
        Refusal::OpenFindings(_) => {
            format!("Fix them in a new round, or run `{}`.", command("decide --waive ID --reason TEXT"))
        }
        Refusal::LowConfidence { of, .. } => {
            let verb = if *of == AgentRole::Worker { "review" } else { "verdict" };
            format!("Settle the doubt, then run `{verb}` again with --confidence.")
        }
        Refusal::VerificationRequired => {
            format!("Say how it was tested, with `{}`.", command("record --status verified --verification TEXT"))
        }
        Refusal::VerificationFailed(run) => format!(
            "{}Read the logs in the round's folder. Fix the work and freeze a new round, or try again with `{}`.",
            advice_on_environment(run),
            command("verify")
        ),
        Refusal::EvidenceRequired(EvidenceLacks::FinalAcceptance) => "Pass --final-ref REF and --business-owner NAME.".into(),
        Refusal::EvidenceRequired(_) => {
            "Pass --evidence KIND=PATH for auth, success and failure, gathered from a real backend, and --backend real.".into()
        }
    }
}

/// Inside `exec`, every command that would change the run is refused, so no hint may name one.
pub const INSIDE_EXEC: &str = "That step is taken after you have ended. Do your own part, and end.";

/// The hint for a command that needs a frozen round, and finds none.
pub fn freeze_first(goal: &Goal, is_inside_exec: bool) -> String {
    if is_inside_exec {
        "The work is frozen after you have ended. Until then, `git diff` and `work-package check` show it."
            .to_owned()
    } else {
        format!("Run `{}` first.", command_for(goal, "review"))
    }
}

/// If a verification may have failed because the test checkout lacks something, the sentences that
/// open the hint. Otherwise this is empty.
pub fn advice_on_environment(run: &TestRun) -> &'static str {
    // A shell exits with 126 or 127 when it cannot run or find a program.
    if run.results.iter().any(|result| matches!(result.exit_code, Some(126 | 127))) {
        "A program was not found. Commands cannot reach into the scheduler's checkout, so have `setup` in \
         .agent/work-package.json install it, or put its virtualenv on PATH. "
    } else if !run.ignored_paths.is_empty() {
        "If the tests need the ignored files, add source with `git add -f`, and have `setup` in \
         .agent/work-package.json make the rest. "
    } else {
        ""
    }
}
