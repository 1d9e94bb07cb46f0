//! Runs verification commands on one commit, for a goal or for a whole run.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::{confinement, context::Context, inspection, project, transaction::GoalTransaction, workspace};
use crate::{
    Code, Detail, Error, Result,
    formats::{commands::command_for, hints, secret},
    landing::merging,
    model::{
        event::Event,
        files,
        goal::Goal,
        ids::{GoalId, ObjectId, RunId},
        path::RepoPath,
        round::{TestResult, TestRun},
        text::joined,
        tree,
    },
    os::shell::CommandOutcome,
    scan::Keep,
    store::{LeaseHolder, Package},
    verification::{TestCheckout, TestCheckoutRequest},
};

/// How many changed files a result lists. A command may write thousands, and the journal keeps the result for good.
const MAX_CHANGED_PATHS: usize = 5;
/// How many ignored paths a failure lists as its possible cause.
const MAX_IGNORED_PATHS: usize = 10;

/// The results of the verification commands. If a command has failed, the error carries this as its outcome.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Verified {
    /// The goal whose round was tested, or `None` if the whole run was.
    pub goal_id: Option<GoalId>,
    /// Whether every command passed.
    pub passed: bool,
    /// The git tree that the commands ran on.
    pub tree: ObjectId,
    /// The result of each command, in the order in which they ran.
    pub results: Vec<LoggedResult>,
    /// The goals whose commands failed.
    pub failed_goals: Vec<GoalId>,
}

/// One command's result, and where to find its output.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LoggedResult {
    /// The result as the journal has it.
    #[serde(flatten)]
    pub result: TestResult,
    /// The absolute path of the file that holds the command's output.
    pub log_path: PathBuf,
}

/// A verification command, and who needs it to pass.
#[derive(Clone)]
pub(super) struct CommandToRun {
    pub command: String,
    /// In a verification of the whole run, the goals that the command runs for. A command of the suite may
    /// have none.
    pub goals: Vec<GoalId>,
    /// Whether the command comes from the configuration, and so has to be approved with `init --trust`.
    pub is_configured: bool,
}

/// The work that the commands are to test.
pub(super) struct WorkUnderTest<'a> {
    pub run: &'a RunId,
    /// `None` if the whole run is tested.
    pub goal: Option<&'a Goal>,
    pub contents: TestCheckoutRequest<'a>,
}

/// Runs `commands` on the goal's latest round and commits the result. Refuses if one of them failed.
pub fn verify_round(tx: &mut GoalTransaction, commands: Vec<String>, clean: bool) -> Result<Verified> {
    let commit = tx.goal().rounds.last().expect("the gates require a round").frozen.commit;
    let run = test_commit(tx, commit, commands, clean)?;
    tx.record(Event::Tested { run: run.clone() })?;
    tx.commit()?;
    require_passed(&tx.package, &run)
}

/// Runs `commands` on `commit`, which must contain the work of the goal's latest round. With `clean`, the
/// caches of earlier verifications are deleted first.
///
/// This records no event. It attaches the logs to the package, so they are stored with the caller's next event.
pub fn test_commit(
    tx: &mut GoalTransaction,
    commit: ObjectId,
    commands: Vec<String>,
    clean: bool,
) -> Result<TestRun> {
    let context = tx.context;
    let goal = tx.goal().clone();
    let round = goal.rounds.last().expect("the gates require a round");
    let changed = tree::paths(&merging::changes_of(&context.repo, &round.frozen)?);
    let work = WorkUnderTest {
        run: &goal.run,
        goal: Some(&goal),
        contents: TestCheckoutRequest { commit, changed: &changed, clean },
    };
    let mut to_run = Vec::new();
    for command in commands {
        let is_configured = !goal.spec.verify.contains(&command);
        to_run.push(CommandToRun { command, goals: Vec::new(), is_configured });
    }

    let log_prefix = files::round_file(round.number, "verify-");
    let mut log_count = goal.files.keys().filter(|name| name.starts_with(&log_prefix)).count();
    run_commands(context, &work, &to_run, |output| {
        log_count += 1;
        let name = format!("{log_prefix}{log_count}.log");
        tx.package.attach(&[&name], output);
        Ok(name)
    })
}

/// Turns the results of a goal's commands into an outcome, or into an error if a command failed.
pub fn require_passed(package: &Package, run: &TestRun) -> Result<Verified> {
    let goal = &package.goal;
    let with_log_path =
        |result: &TestResult| LoggedResult { log_path: package.path(&result.log), result: result.clone() };
    let mut outcome = Verified {
        goal_id: Some(goal.id.clone()),
        passed: run.passed(),
        tree: run.tree,
        results: run.results.iter().map(with_log_path).collect(),
        failed_goals: Vec::new(),
    };
    if outcome.passed {
        return Ok(outcome);
    }
    outcome.failed_goals.push(goal.id.clone());
    let failed = outcome.results.iter().filter(|logged| !logged.result.passed);
    let hint = format!(
        "{}Read {}. Then fix the work and freeze a new round, or run `{}` to try again. A wrong command is replaced by `decide --verify CMD`.",
        hints::advice_on_environment(run),
        joined(failed.map(|logged| logged.log_path.display()), " and "),
        command_for(goal, "verify")
    );
    let error = Error::new(Code::VerificationFailed, run.failure(), hint);
    Err(error.with_detail(Detail::IgnoredPaths(run.ignored_paths.clone())).with_outcome(outcome))
}

/// Runs `setup` and then `commands` in a test checkout. `save_log` stores one command's output, and returns
/// the name of the log.
///
/// If the options ask for a second try after a failure, the checkout is reset and all the commands run again.
pub(super) fn run_commands(
    context: &Context,
    work: &WorkUnderTest,
    commands: &[CommandToRun],
    mut save_log: impl FnMut(Vec<u8>) -> Result<String>,
) -> Result<TestRun> {
    let first = run_commands_once(context, work, commands, &mut save_log)?;
    if first.passed() || !context.options.retry_failed_tests {
        return Ok(first);
    }
    let mut second = run_commands_once(context, work, commands, &mut save_log)?;
    for (earlier, later) in first.results.iter().zip(&mut second.results) {
        later.flaky = later.passed && !earlier.passed && !earlier.setup;
    }
    Ok(second)
}

fn run_commands_once(
    context: &Context,
    work: &WorkUnderTest,
    commands: &[CommandToRun],
    save_log: &mut impl FnMut(Vec<u8>) -> Result<String>,
) -> Result<TestRun> {
    let root = project::worktree_root(context)?;
    let configured = commands.iter().filter(|to_run| to_run.is_configured).map(|to_run| &to_run.command);
    project::require_trusted(context, root.config.setup.iter().chain(configured))?;
    let goal_worktree = match work.goal {
        Some(goal) => workspace::find(context, goal)?.map(|workspace| workspace.checkout.dir),
        None => None,
    };
    let sandbox = confinement::sandbox_for(context, work.run)?;
    // The included files may have gained a secret since the goal started, and a command may print it.
    let included_files = project::note_included_files(context, work.run)?;
    let mut checkout = TestCheckout::open(
        &root,
        project::scheduler_checkout(context)?,
        included_files,
        goal_worktree,
        sandbox.as_ref(),
        &work.contents,
    )?;

    let results = run_in_checkout(context, work, &mut checkout, commands, save_log)?;

    let tree = context.repo.tree_of(work.contents.commit)?;
    let may_lack_a_file = results.iter().any(|result| !result.passed && !result.changed_tree);
    let ignored_paths = match work.goal {
        // These paths are only advice. The failure must be recorded even if the workspace cannot be read.
        Some(goal) if may_lack_a_file => {
            ignored_only_in_workspace(context, goal, checkout.dir()).unwrap_or_default()
        }
        _ => Vec::new(),
    };
    Ok(TestRun { tree, clean: work.contents.clean, results, ignored_paths })
}

/// Returns the result of each command that ran. If `setup` fails, its failure is the only result.
fn run_in_checkout(
    context: &Context,
    work: &WorkUnderTest,
    checkout: &mut TestCheckout,
    commands: &[CommandToRun],
    save_log: &mut impl FnMut(Vec<u8>) -> Result<String>,
) -> Result<Vec<TestResult>> {
    let goal_id = work.goal.map(|goal| &goal.id);
    let holder = LeaseHolder::TestCheckout(checkout.slot_number);
    let shell_for = |goal| project::shell(context, holder, Some(work.run), goal);
    if let Some((command, outcome)) = checkout.set_up(&shell_for(goal_id)?)? {
        let log = save_log(secret::redact_bytes(&outcome.log))?;
        return Ok(vec![TestResult { setup: true, ..test_result(command, &outcome, Vec::new(), log) }]);
    }

    let mut results = Vec::new();
    for CommandToRun { command, goals, .. } in commands {
        context.progress().phase(&format!("Verifying: {command}"));
        let shell = shell_for(goal_id.or(goals.first()))?;
        let outcome = checkout.run(&shell, command)?;
        let changed_paths = checkout.changes()?;
        let changed_tree = !changed_paths.is_empty();
        let log = save_log(secret::redact_bytes(&outcome.log))?;
        results
            .push(TestResult { goals: goals.clone(), ..test_result(command, &outcome, changed_paths, log) });
        // Once a command has changed the files, the later ones would be testing some other tree.
        if changed_tree {
            break;
        }
    }
    Ok(results)
}

/// A command passes only if it succeeds and leaves the files of the tree as they were.
fn test_result(
    command: &str,
    outcome: &CommandOutcome,
    changed_paths: Vec<RepoPath>,
    log: String,
) -> TestResult {
    let changed_tree = !changed_paths.is_empty();
    TestResult {
        command: secret::redact(command),
        setup: false,
        goals: Vec::new(),
        passed: outcome.succeeded() && !changed_tree,
        flaky: false,
        exit_code: outcome.status.and_then(|status| status.code()),
        timed_out: outcome.status.is_none(),
        changed_tree,
        changed_paths: changed_paths.into_iter().take(MAX_CHANGED_PATHS).collect(),
        duration_ms: outcome.elapsed.as_millis() as u64,
        log,
    }
}

/// Lists the ignored paths that the goal's workspace has and the test checkout lacks. They may be why a
/// command passes for the worker and fails here. Paths in the goal's scope come first.
fn ignored_only_in_workspace(context: &Context, goal: &Goal, test_dir: &Path) -> Result<Vec<String>> {
    let inspection = inspection::inspect(context, goal, Keep::Nothing)?;
    let mut paths = inspection.workspace.ignored_paths_missing_from(&inspection.scan, test_dir)?;
    paths.sort_by_key(|(path, _)| !goal.spec.paths.contains(path));
    let mut names = Vec::new();
    for (path, is_directory) in paths.into_iter().take(MAX_IGNORED_PATHS) {
        names.push(if is_directory { format!("{path}/") } else { path.to_string() });
    }
    Ok(names)
}
