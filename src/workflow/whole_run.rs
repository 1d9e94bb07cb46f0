//! The verification of a whole run: every goal's commands and the project's suite, on the combined work.
//!
//! Each goal is tested before it lands, but a later goal can still break an earlier goal's tests.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use super::{
    context::Context,
    testing::{CommandToRun, Logged, Subject, Verified, run_checks},
    transaction,
};
use crate::{
    Code, Detail, Error, Result,
    git::ObjectBatch,
    landing::{landed::LandingFinder, stacking},
    model::{
        goal::{Goal, Status},
        ids::{Branch, Digest, GoalId, ObjectId, RunId},
        round::{TestResult, TestRun},
        run::RunEvent,
        text::{joined, some_of},
        tree,
    },
    os::disk::SyncBatch,
    store::{self, Author, Run, RunChange},
    verification::{TestCheckoutRequest, suite},
};

/// Which commands a verification of the whole run leaves out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Repeat {
    /// None. With `clean`, caches are dropped first.
    All { clean: bool },
    /// Those that have already passed on the combined work.
    Unproven,
}

/// The verified goals of a run that land on one branch. Nearly every run has only one such part.
struct Part {
    target: Option<Branch>,
    goals: Vec<Goal>,
    checks: Vec<CommandToRun>,
    /// The tip of the target, or what stands in for it.
    tip: ObjectId,
    /// The results on each tree, oldest first, with the goal that each was run for.
    results: HashMap<ObjectId, Vec<(Option<GoalId>, TestResult)>>,
}

/// What is known of one tree.
enum Evidence {
    Passed,
    Failed(Vec<TestResult>),
    Untested,
}

/// Runs the commands, and refuses if one fails. Gives nothing if there was none to run.
pub(crate) fn verify(
    context: &Context,
    author: &Author,
    id: &RunId,
    repeat: Repeat,
) -> Result<Option<Verified>> {
    let _turn = context.store().local().lock_run_verification(id)?;
    let mut outcome: Option<Verified> = None;
    for part in Part::all(context, &context.store().open(id)?)? {
        transaction::require_may_note(context, author, &part.goals[0])?;
        if repeat == Repeat::Unproven && matches!(part.evidence(context)?, Evidence::Passed) {
            continue;
        }
        let run = part.test(context, author, repeat)?;
        let verified = outcome.get_or_insert(Verified::empty(None, run.tree));
        verified.tree = run.tree;
        verified.passed &= run.passed();
        let dir = context.store().run_dir(id);
        verified
            .results
            .extend(run.results.into_iter().map(|result| Logged { log_path: dir.join(&result.log), result }));
    }
    match outcome {
        Some(verified) if !verified.passed => Err(refusal(id, verified)),
        outcome => Ok(outcome),
    }
}

/// Verifies the run if its last goal is done, unless that has been done on this very work.
pub(crate) fn verify_if_finished(context: &Context, author: &Author, id: &RunId) -> Result<()> {
    let ledger = context.store().open(id)?.ledger()?;
    let is_finished = ledger.goals.values().all(|goal| goal.status.is_finished());
    if is_finished {
        verify(context, author, id, Repeat::Unproven)?;
    }
    Ok(())
}

/// Why the run's combined work does not count as verified. With no reasons, it does. This writes nothing.
pub(crate) fn why_unverified(context: &Context, run: &Run) -> Result<Vec<String>> {
    let mut reasons = Vec::new();
    for part in Part::all(context, run)? {
        match part.evidence(context) {
            Ok(Evidence::Passed) => {}
            Ok(Evidence::Failed(results)) => reasons.push(describe_failures(&results)),
            Ok(Evidence::Untested) => reasons.push("its goals have not been verified together".to_owned()),
            Err(error) if error.code() == Code::Conflict => reasons.push(error.to_string()),
            Err(error) => return Err(error),
        }
    }
    Ok(reasons)
}

fn describe_failures(results: &[TestResult]) -> String {
    let failure = |result: &TestResult| match &result.goals[..] {
        [] if result.setup => result.to_string(),
        [] => format!("{result} (the project's suite)"),
        goals => format!("{result} (a command of {})", some_of(goals)),
    };
    format!("on the combined work, {}", joined(results.iter().map(failure), "; "))
}

fn refusal(run: &RunId, mut verified: Verified) -> Error {
    let failed: Vec<_> = verified.results.iter().filter(|logged| !logged.result.passed).cloned().collect();
    verified.failed_goals = failed.iter().flat_map(|logged| logged.result.goals.clone()).collect();
    let logs: Vec<_> = failed.iter().map(|logged| logged.log_path.display()).collect();
    let hint = format!(
        "Read {}. Mend work that has not landed in its own goal, with a new round, and landed work in a new goal. \
         Then run `work-package verify --run {run}` again. If a later goal made a test \
         obsolete on purpose, replace it with `work-package decide --run {run} --goal GOAL --verify CMD --reason TEXT`.",
        some_of(&logs)
    );
    let results: Vec<_> = failed.into_iter().map(|logged| logged.result).collect();
    Error::new(Code::VerificationFailed, describe_failures(&results), hint)
        .with_detail(Detail::FailedGoals(verified.failed_goals.clone()))
        .with_outcome(verified)
}

impl Part {
    /// The parts of `run` that have any command to run.
    fn all(context: &Context, run: &Run) -> Result<Vec<Self>> {
        let mut by_target: IndexMap<_, Vec<Goal>> = IndexMap::new();
        for (id, _) in run.ledger()?.goals.iter().filter(|(_, goal)| goal.status == Status::Verified) {
            let goal = run.goal(id)?;
            by_target.entry(goal.destination().cloned()).or_default().push(goal);
        }
        let (earlier_runs, mut parts) = (run.state()?.tests, Vec::new());
        for (target, goals) in by_target {
            let checks = distinct_checks(&goals, &context.config()?.verify);
            if checks.is_empty() {
                continue;
            }
            let tip = match target.as_ref().map(|branch| context.repo.tip(branch)).transpose()?.flatten() {
                Some(tip) => tip,
                None => {
                    let landed =
                        goals.iter().filter_map(|goal| goal.landed.as_ref().map(|landed| landed.commit));
                    let anchors =
                        goals.iter().filter_map(|goal| goal.base.as_ref().map(|base| base.fork_point));
                    let known = anchors.chain(landed).filter(|commit| context.repo.has(*commit));
                    context.repo.newest(known)?.expect("a verified goal has a base, which its seal keeps")
                }
            };
            let mut results = HashMap::<_, Vec<_>>::new();
            for goal in &goals {
                goal.results().for_each(|(tree, result)| {
                    results.entry(tree).or_default().push((Some(goal.id.clone()), result.clone()))
                });
            }
            for run in &earlier_runs {
                results
                    .entry(run.tree)
                    .or_default()
                    .extend(run.results.iter().map(|result| (None, result.clone())));
            }
            parts.push(Self { target, goals, checks, tip, results });
        }
        Ok(parts)
    }

    /// The target with the goals that have not landed merged into it.
    fn combined_tree(&self, context: &Context, objects: &mut ObjectBatch) -> Result<ObjectId> {
        stacking::combine(context.store(), objects, &self.goals[0].run, self.tip, &self.goals)
    }

    /// What the record says of the combined work as it is now.
    fn evidence(&self, context: &Context) -> Result<Evidence> {
        let (repo, mut finder) = (&context.repo, LandingFinder::new(context.store()));
        let with_work = self.goals.iter().filter(|goal| !goal.spec.report_only);
        let landed =
            with_work.map(|goal| finder.in_history_of(goal, self.tip)).collect::<Result<Option<Vec<_>>>>()?;
        let trees = match landed {
            // Once all has landed, other people's later commits do not make the run incomplete again.
            Some(commits) => finder.trees_with_all(&commits, self.tip)?,
            None => vec![self.combined_tree(context, &mut ObjectBatch::new(repo))?],
        };
        let mut known = trees.into_iter().map(|tree| self.evidence_on(tree));
        Ok(known.find(|evidence| !matches!(evidence, Evidence::Untested)).unwrap_or(Evidence::Untested))
    }

    fn evidence_on(&self, tree: ObjectId) -> Evidence {
        let latest = |check: &CommandToRun| {
            Some(TestResult { goals: check.goals.clone(), ..self.latest_result(check, tree)?.clone() })
        };
        let results: Vec<_> = self.checks.iter().filter_map(latest).collect();
        let failed: Vec<_> = results.iter().filter(|result| !result.passed).cloned().collect();
        match (failed.is_empty(), results.len() == self.checks.len()) {
            (false, _) => Evidence::Failed(failed),
            (true, true) => Evidence::Passed,
            (true, false) => Evidence::Untested,
        }
    }

    fn latest_result(&self, check: &CommandToRun, tree: ObjectId) -> Option<&TestResult> {
        let is_for_its_goal = |by: &Option<GoalId>, result: &TestResult| {
            !depends_on_goal(&check.command) || by.as_ref().or(result.goals.first()) == check.goals.first()
        };
        let mut results = self.results.get(&tree)?.iter();
        results
            .rfind(|(by, result)| suite::is_result_of(result, &check.command) && is_for_its_goal(by, result))
            .map(|(_, result)| result)
    }

    /// Runs the commands on the combined work, and puts the result on the record.
    fn test(&self, context: &Context, author: &Author, repeat: Repeat) -> Result<TestRun> {
        let (repo, store, id) = (&context.repo, context.store(), &self.goals[0].run);
        let tree = repo.write_now(|objects| self.combined_tree(context, objects))?;
        let commit = match tree == repo.tree_of(self.tip)? {
            true => self.tip,
            false => repo.commit(tree, &[self.tip], &format!("The work of run {id}"), context.now())?,
        };
        let mut changed = Vec::new();
        for round in self.goals.iter().filter_map(|goal| goal.rounds.last()) {
            changed
                .extend(tree::paths(&repo.diff(repo.tree_of(round.frozen.base_commit)?, round.frozen.tree)?));
        }
        let has_passed =
            |check: &CommandToRun| self.latest_result(check, tree).is_some_and(|result| result.passed);
        let mut checks = self.checks.clone();
        checks.retain(|check| repeat != Repeat::Unproven || !has_passed(check));

        let contents =
            TestCheckoutRequest { commit, changed: &changed, clean: repeat == Repeat::All { clean: true } };
        let earlier: usize = store.open(id)?.state()?.tests.iter().map(|run| run.results.len()).sum();
        let (mut logs, mut batch) = (BTreeMap::new(), SyncBatch::default());
        let run = run_checks(context, &Subject { run: id, goal: None, contents }, &checks, |output| {
            let name = format!("verify-{}.log", earlier + logs.len() + 1);
            batch.write(&store.run_dir(id).join(&name), &output, 0o444)?;
            logs.insert(name.clone(), Digest::of(output));
            Ok(name)
        })?;
        batch.sync()?;
        let event = RunEvent::Tested { run: run.clone(), target: self.target.clone() };
        let mut entry = author.entry(event)?;
        entry.files = logs;
        store.transact(id, &ObjectBatch::new(repo), |run| match run {
            Some(_) => Ok(RunChange { packages: Vec::new(), run_entries: vec![entry.clone()] }),
            None => Err(store::unknown_run(id)),
        })?;
        Ok(run)
    }
}

/// Whether the command does something else for each goal that has it.
fn depends_on_goal(command: &str) -> bool {
    command.contains("WORK_PACKAGE_GOAL")
}

/// The goals' own commands and then the suite, each once.
fn distinct_checks(goals: &[Goal], configured: &[String]) -> Vec<CommandToRun> {
    let mut checks = IndexMap::new();
    let own = goals
        .iter()
        .flat_map(|goal| goal.spec.verify.iter().map(move |command| (goal, command.clone(), false)));
    let suite = goals.iter().flat_map(|goal| {
        suite::suite_of(goal, configured).into_iter().map(move |command| (goal, command, true))
    });
    for (goal, command, is_configured) in own.chain(suite) {
        let is_for_this_goal = depends_on_goal(&command);
        let key = (command.clone(), is_for_this_goal.then_some(&goal.id));
        let check = checks.entry(key).or_insert(CommandToRun { command, goals: Vec::new(), is_configured });
        if (is_for_this_goal || !is_configured) && check.goals.last() != Some(&goal.id) {
            check.goals.push(goal.id.clone());
        }
    }
    checks.into_values().collect()
}
