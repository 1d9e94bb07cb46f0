//! Verifies a whole run: runs every goal's commands and the project's suite on the combined work.
//!
//! Each goal is tested before it lands, but a later goal can still break an earlier goal's tests.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use super::{
    context::Context,
    testing::{self, CommandToRun, LoggedResult, Verified, WorkUnderTest},
    transaction,
};
use crate::{
    Code, Detail, Error, Result,
    git::{ObjectBatch, Repo},
    landing::{landed::LandingFinder, stacking},
    model::{
        goal::{Goal, Status},
        ids::{Branch, Digest, GoalId, ObjectId, RunId},
        path::RepoPath,
        round::{TestResult, TestRun},
        run::RunEvent,
        text::{joined, some_of},
        tree,
    },
    os::disk::SyncBatch,
    store::{self, Author, Run, RunChange},
    verification::{TestCheckoutRequest, suite},
};

/// Which commands a verification of the whole run has to run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CommandSelection {
    /// Every command. With `clean`, the caches of earlier verifications are deleted first.
    All { clean: bool },
    /// Only the commands that have not passed on the combined work yet.
    NotYetPassed,
}

/// The verified goals of a run that land on the same branch, and so are tested together. Nearly every run
/// has only one such group.
struct TargetGroup {
    target: Option<Branch>,
    /// Never empty.
    goals: Vec<Goal>,
    commands: Vec<CommandToRun>,
    /// The commit that the goals' work is combined on. See [`tip_to_combine_on`].
    tip: ObjectId,
    /// The recorded results for each tree: first those of the goals, then those of the whole run, each
    /// oldest first.
    past_results: HashMap<ObjectId, Vec<PastResult>>,
}

/// A result from the journal of a goal or of the run.
struct PastResult {
    /// The goal that the command ran for, which it saw as `WORK_PACKAGE_GOAL`.
    ran_for: Option<GoalId>,
    result: TestResult,
}

/// What the recorded results say about one tree.
enum Evidence {
    /// The latest result of every command is a pass.
    Passed,
    /// These commands failed when they last ran.
    Failed(Vec<TestResult>),
    /// No command has failed, but not all have run.
    Untested,
}

/// Runs the commands on the combined work, and refuses if one fails. Returns `None` if there was no command to run.
pub(crate) fn verify(
    context: &Context,
    author: &Author,
    id: &RunId,
    selection: CommandSelection,
) -> Result<Option<Verified>> {
    let _lock = context.store().local().lock_run_verification(id)?;
    let mut test_runs = Vec::new();
    for group in TargetGroup::all(context, &context.store().open(id)?)? {
        transaction::require_may_note(context, author, &group.goals[0])?;
        if selection == CommandSelection::NotYetPassed && matches!(group.evidence(context)?, Evidence::Passed)
        {
            continue;
        }
        test_runs.push(group.test_and_record(context, author, selection)?);
    }

    let Some(tree) = test_runs.last().map(|test_run| test_run.tree) else { return Ok(None) };
    let passed = test_runs.iter().all(TestRun::passed);
    let run_dir = context.store().run_dir(id);
    let results = test_runs
        .into_iter()
        .flat_map(|test_run| test_run.results)
        .map(|result| LoggedResult { log_path: run_dir.join(&result.log), result })
        .collect();
    let outcome = Verified { goal_id: None, passed, tree, results, failed_goals: Vec::new() };
    if passed { Ok(Some(outcome)) } else { Err(failure_error(id, outcome)) }
}

/// Verifies the run if all of its goals are finished. A command that has already passed on the combined
/// work does not run again.
pub(crate) fn verify_if_finished(context: &Context, author: &Author, id: &RunId) -> Result<()> {
    let ledger = context.store().open(id)?.ledger()?;
    let is_finished = ledger.goals.values().all(|goal| goal.status.is_finished());
    if is_finished {
        verify(context, author, id, CommandSelection::NotYetPassed)?;
    }
    Ok(())
}

/// Lists the reasons why the run's combined work does not count as verified. An empty list means that it
/// does count. This runs no command and writes nothing.
pub(crate) fn why_unverified(context: &Context, run: &Run) -> Result<Vec<String>> {
    let mut reasons = Vec::new();
    for group in TargetGroup::all(context, run)? {
        match group.evidence(context) {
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
    let describe = |result: &TestResult| match &result.goals[..] {
        [] if result.setup => result.to_string(),
        [] => format!("{result} (the project's suite)"),
        goals => format!("{result} (a command of {})", some_of(goals)),
    };
    format!("on the combined work, {}", joined(results.iter().map(describe), "; "))
}

fn failure_error(run: &RunId, mut outcome: Verified) -> Error {
    let mut failures = Vec::new();
    let mut logs = Vec::new();
    for LoggedResult { result, log_path } in outcome.results.iter().filter(|logged| !logged.result.passed) {
        outcome.failed_goals.extend_from_slice(&result.goals);
        failures.push(result.clone());
        logs.push(log_path.display());
    }
    let hint = format!(
        "Read {}. Mend work that has not landed in its own goal, with a new round, and landed work in a new goal. \
         Then run `work-package verify --run {run}` again. If a later goal made a test \
         obsolete on purpose, replace it with `work-package decide --run {run} --goal GOAL --verify CMD --reason TEXT`.",
        some_of(&logs)
    );
    Error::new(Code::VerificationFailed, describe_failures(&failures), hint)
        .with_detail(Detail::FailedGoals(outcome.failed_goals.clone()))
        .with_outcome(outcome)
}

impl TargetGroup {
    /// Groups the verified goals of `run` by target. A group with no command to run is left out.
    fn all(context: &Context, run: &Run) -> Result<Vec<Self>> {
        let mut by_target: IndexMap<_, Vec<Goal>> = IndexMap::new();
        for (id, _) in run.ledger()?.goals.iter().filter(|(_, goal)| goal.status == Status::Verified) {
            let goal = run.goal(id)?;
            by_target.entry(goal.destination().cloned()).or_default().push(goal);
        }
        let whole_run_tests = run.state()?.tests;

        let mut groups = Vec::new();
        for (target, goals) in by_target {
            let commands = distinct_commands(&goals, &context.config()?.verify);
            if commands.is_empty() {
                continue;
            }
            let tip = tip_to_combine_on(&context.repo, target.as_ref(), &goals)?;
            let past_results = results_by_tree(&goals, &whole_run_tests);
            groups.push(Self { target, goals, commands, tip, past_results });
        }
        Ok(groups)
    }

    fn run_id(&self) -> &RunId {
        &self.goals[0].run
    }

    /// The tree of the tip, merged with the work of each goal that has not landed.
    fn combined_tree(&self, context: &Context, objects: &mut ObjectBatch) -> Result<ObjectId> {
        stacking::combine(context.store(), objects, self.run_id(), self.tip, &self.goals)
    }

    /// What the recorded results say about the combined work as it is now.
    fn evidence(&self, context: &Context) -> Result<Evidence> {
        for tree in self.trees_with_all_work(context)? {
            match self.evidence_on(tree) {
                Evidence::Untested => {}
                evidence => return Ok(evidence),
            }
        }
        Ok(Evidence::Untested)
    }

    /// The trees whose results count for the combined work, newest first.
    ///
    /// While a goal has not landed, only the combined tree counts. Once all have landed, every tree that the
    /// target has had since then counts, so that other people's later commits do not make the run incomplete.
    fn trees_with_all_work(&self, context: &Context) -> Result<Vec<ObjectId>> {
        let mut finder = LandingFinder::new(context.store());
        let mut landing_commits = Vec::new();
        for goal in self.goals.iter().filter(|goal| !goal.spec.report_only) {
            let Some(commit) = finder.landing_in_history_of(goal, self.tip)? else {
                return Ok(vec![self.combined_tree(context, &mut ObjectBatch::new(&context.repo))?]);
            };
            landing_commits.push(commit);
        }
        finder.trees_since_all_landed(&landing_commits, self.tip)
    }

    fn evidence_on(&self, tree: ObjectId) -> Evidence {
        let mut failures = Vec::new();
        let mut all_have_run = true;
        for to_run in &self.commands {
            match self.latest_result(to_run, tree) {
                Some(result) if result.passed => {}
                Some(result) => failures.push(TestResult { goals: to_run.goals.clone(), ..result.clone() }),
                None => all_have_run = false,
            }
        }
        if !failures.is_empty() {
            Evidence::Failed(failures)
        } else if all_have_run {
            Evidence::Passed
        } else {
            Evidence::Untested
        }
    }

    fn latest_result(&self, to_run: &CommandToRun, tree: ObjectId) -> Option<&TestResult> {
        let is_match = |past: &&PastResult| {
            suite::is_result_of(&past.result, &to_run.command)
                && (!differs_by_goal(&to_run.command) || past.ran_for.as_ref() == to_run.goals.first())
        };
        let latest = self.past_results.get(&tree)?.iter().rfind(is_match)?;
        Some(&latest.result)
    }

    /// Runs the commands on the combined work, and records their results in the run's journal.
    fn test_and_record(
        &self,
        context: &Context,
        author: &Author,
        selection: CommandSelection,
    ) -> Result<TestRun> {
        let repo = &context.repo;
        let store = context.store();
        let id = self.run_id();

        let tree = repo.write_now(|objects| self.combined_tree(context, objects))?;
        let commit = if tree == repo.tree_of(self.tip)? {
            self.tip
        } else {
            repo.commit(tree, &[self.tip], &format!("The work of run {id}"), context.now())?
        };
        let changed = self.changed_paths(repo)?;
        let clean = selection == CommandSelection::All { clean: true };
        let contents = TestCheckoutRequest { commit, changed: &changed, clean };
        let work = WorkUnderTest { run: id, goal: None, contents };

        let mut commands = self.commands.clone();
        if selection == CommandSelection::NotYetPassed {
            commands.retain(|to_run| !self.latest_result(to_run, tree).is_some_and(|result| result.passed));
        }

        let earlier_logs: usize = store.open(id)?.events()?.iter().map(|entry| entry.files.len()).sum();
        let mut log_digests = BTreeMap::new();
        let mut log_writes = SyncBatch::default();
        let test_run = testing::run_commands(context, &work, &commands, |output| {
            let name = format!("verify-{}.log", earlier_logs + log_digests.len() + 1);
            log_writes.write(&store.run_dir(id).join(&name), &output, 0o444)?;
            log_digests.insert(name.clone(), Digest::of(output));
            Ok(name)
        })?;
        log_writes.sync()?;

        let mut entry =
            author.entry(RunEvent::Tested { run: test_run.clone(), target: self.target.clone() })?;
        entry.files = log_digests;
        store.transact(id, &ObjectBatch::new(repo), |run| match run {
            Some(_) => Ok(RunChange { packages: Vec::new(), run_entries: vec![entry.clone()] }),
            None => Err(store::unknown_run(id)),
        })?;
        Ok(test_run)
    }

    /// The paths that the latest round of any goal changes.
    fn changed_paths(&self, repo: &Repo) -> Result<Vec<RepoPath>> {
        let mut paths = Vec::new();
        for round in self.goals.iter().filter_map(|goal| goal.rounds.last()) {
            let base_tree = repo.tree_of(round.frozen.base_commit)?;
            paths.extend(tree::paths(&repo.diff(base_tree, round.frozen.tree)?));
        }
        Ok(paths)
    }
}

/// The tip of `target`. If there is no such branch, this is the newest commit that one of `goals` forked
/// from or landed as.
fn tip_to_combine_on(repo: &Repo, target: Option<&Branch>, goals: &[Goal]) -> Result<ObjectId> {
    if let Some(branch) = target
        && let Some(tip) = repo.tip(branch)?
    {
        return Ok(tip);
    }
    let fork_points = goals.iter().filter_map(|goal| goal.base.as_ref().map(|base| base.fork_point));
    let landing_commits = goals.iter().filter_map(|goal| goal.landed.as_ref().map(|landed| landed.commit));
    let existing = fork_points.chain(landing_commits).filter(|commit| repo.has(*commit));
    Ok(repo.newest(existing)?.expect("a verified goal has a base, which its seal keeps"))
}

fn results_by_tree(goals: &[Goal], whole_run_tests: &[TestRun]) -> HashMap<ObjectId, Vec<PastResult>> {
    let mut by_tree: HashMap<_, Vec<_>> = HashMap::new();
    for goal in goals {
        for (tree, result) in goal.results() {
            let past = PastResult { ran_for: Some(goal.id.clone()), result: result.clone() };
            by_tree.entry(tree).or_default().push(past);
        }
    }
    for test_run in whole_run_tests {
        for result in &test_run.results {
            let past = PastResult { ran_for: result.goals.first().cloned(), result: result.clone() };
            by_tree.entry(test_run.tree).or_default().push(past);
        }
    }
    by_tree
}

/// A command that reads the goal's id may do something different for each goal, so it runs once for each.
fn differs_by_goal(command: &str) -> bool {
    command.contains("WORK_PACKAGE_GOAL")
}

/// The goals' own commands, followed by the suite. A command that several goals share is listed once,
/// unless it [differs by goal](differs_by_goal).
fn distinct_commands(goals: &[Goal], configured: &[String]) -> Vec<CommandToRun> {
    let mut distinct = IndexMap::new();
    let mut add = |goal: &Goal, command: String, is_configured: bool| {
        let only_for = if differs_by_goal(&command) { Some(goal.id.clone()) } else { None };
        // If a command of the suite is the same for all goals, no goal is to blame when it fails.
        let belongs_to_goal = only_for.is_some() || !is_configured;
        let key = (command.clone(), only_for);
        let to_run =
            distinct.entry(key).or_insert(CommandToRun { command, goals: Vec::new(), is_configured });
        if belongs_to_goal && to_run.goals.last() != Some(&goal.id) {
            to_run.goals.push(goal.id.clone());
        }
    };
    for goal in goals {
        for command in &goal.spec.verify {
            add(goal, command.clone(), false);
        }
    }
    for goal in goals {
        for command in suite::suite_of(goal, configured) {
            add(goal, command, true);
        }
    }
    distinct.into_values().collect()
}
