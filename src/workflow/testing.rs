//! Runs verification commands on one commit, for a goal or for a whole run.

use std::path::{Path, PathBuf};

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
    scan::Keep,
    store::Package,
    verification::{TestCheckout, TestCheckoutRequest},
    worktree::CommandOutcome,
};

/// A command may write thousands of files, and its result is on the record for good.
const FILES_NAMED: usize = 5;
const IGNORED_NAMED: usize = 10;

/// How the verification commands went. If one failed, this stands beside the error.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verified {
    /// The goal, unless the whole run was verified.
    pub goal_id: Option<GoalId>,
    /// Whether all passed.
    pub passed: bool,
    /// The tree that they ran on.
    pub tree: ObjectId,
    /// Each that ran.
    pub results: Vec<Logged>,
    /// The goals whose commands failed.
    pub failed_goals: Vec<GoalId>,
}

impl Verified {
    pub(crate) fn empty(goal_id: Option<GoalId>, tree: ObjectId) -> Self {
        Self { goal_id, passed: true, tree, results: Vec::new(), failed_goals: Vec::new() }
    }
}

/// One command's result.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Logged {
    /// How it went.
    #[serde(flatten)]
    pub result: TestResult,
    /// Its output.
    pub log_path: PathBuf,
}

/// One command to run.
#[derive(Clone)]
pub(crate) struct CommandToRun {
    pub command: String,
    /// The goals that it runs for. For a command of the project's suite there may be none.
    pub goals: Vec<GoalId>,
    /// Whether it comes from the configuration, and so needs `init --trust`.
    pub is_configured: bool,
}

/// What to test.
pub(crate) struct Subject<'a> {
    pub run: &'a RunId,
    /// The goal, unless the whole run is tested.
    pub goal: Option<&'a Goal>,
    pub contents: TestCheckoutRequest<'a>,
}

/// Runs `checks` in a test checkout. `keep_log` stores a command's output, and gives its name.
pub(crate) fn run_checks(
    context: &Context,
    subject: &Subject,
    checks: &[CommandToRun],
    mut keep_log: impl FnMut(Vec<u8>) -> Result<String>,
) -> Result<TestRun> {
    let site = project::worktree_root(context)?;
    let from_configuration = checks.iter().filter(|check| check.is_configured).map(|check| &check.command);
    project::require_trusted(context, site.config.setup.iter().chain(from_configuration))?;
    let workspace = subject.goal.map(|goal| workspace::find(context, goal)).transpose()?.flatten();
    let worktree = workspace.map(|workspace| workspace.checkout.dir);
    let sandbox = confinement::sandbox_for(context, subject.run)?;
    // The files may have changed since the goal started, and the commands may print them.
    let included = project::note_included_files(context, subject.run)?;
    let mut checkout = TestCheckout::open(
        &site,
        project::scheduler_checkout(context)?,
        included,
        worktree,
        sandbox.as_ref(),
        &subject.contents,
    )?;

    let mut result_of = |command: &str, ran: CommandOutcome, changes: Vec<RepoPath>| -> Result<TestResult> {
        Ok(TestResult {
            command: secret::redact(command),
            setup: false,
            goals: Vec::new(),
            passed: changes.is_empty() && ran.succeeded(),
            exit_code: ran.status.and_then(|status| status.code()),
            timed_out: ran.status.is_none(),
            changed_tree: !changes.is_empty(),
            changed_paths: changes.into_iter().take(FILES_NAMED).collect(),
            duration_ms: ran.elapsed.as_millis() as u64,
            log: keep_log(secret::redact_bytes(&ran.log))?,
        })
    };
    let own_id = subject.goal.map(|goal| &goal.id);
    let mut results = Vec::new();
    if let Some((command, ran)) = checkout.set_up(&project::shell(context, subject.run, own_id)?)? {
        results.push(TestResult { setup: true, ..result_of(command, ran, Vec::new())? });
    } else {
        for check in checks {
            context.progress().phase(&format!("Verifying: {}", check.command));
            let ran = checkout.run(
                &project::shell(context, subject.run, own_id.or(check.goals.first()))?,
                &check.command,
            )?;

            let result = TestResult {
                goals: check.goals.clone(),
                ..result_of(&check.command, ran, checkout.changes()?)?
            };
            let changed_tree = result.changed_tree;
            results.push(result);
            // What ran after that would not be a test of this tree.
            if changed_tree {
                break;
            }
        }
    }
    let tree = context.repo.tree_of(subject.contents.commit)?;
    let mut run = TestRun { tree, clean: subject.contents.clean, results, ignored_paths: Vec::new() };
    if let Some(goal) =
        subject.goal.filter(|_| run.results.iter().any(|result| !result.passed && !result.changed_tree))
    {
        // This only adds advice to a failure, which must reach the record even if the worktree cannot be read.
        run.ignored_paths = ignored_only_in_workspace(context, goal, checkout.dir()).unwrap_or_default();
    }
    Ok(run)
}

/// The ignored paths that the goal's workspace has and the test checkout lacks, those in scope first.
fn ignored_only_in_workspace(context: &Context, goal: &Goal, tested: &Path) -> Result<Vec<String>> {
    let inspection = inspection::inspect(context, goal, Keep::Nothing)?;
    let mut paths = inspection.workspace.ignored_paths_missing_from(&inspection.scan, tested)?;
    paths.sort_by_key(|(path, _)| !goal.spec.paths.contains(path));
    let name =
        |(path, is_directory): (RepoPath, bool)| format!("{path}{}", if is_directory { "/" } else { "" });
    Ok(paths.into_iter().take(IGNORED_NAMED).map(name).collect())
}

/// Runs `commands` on the goal's latest round and commits the result. Refuses if one of them failed.
pub fn verify_round(tx: &mut GoalTransaction, commands: Vec<String>, clean: bool) -> Result<Verified> {
    let commit = tx.goal().rounds.last().expect("the gates require a round").frozen.commit;
    let run = test_commit(tx, commit, commands, clean)?;
    tx.record(Event::Tested { run: run.clone() })?;
    tx.commit()?;
    require_passed(&tx.package, &run)
}

/// Runs `commands` on `commit`, which has the work of the goal's latest round. The logs join the package with the next event.
pub fn test_commit(
    tx: &mut GoalTransaction,
    commit: ObjectId,
    commands: Vec<String>,
    clean: bool,
) -> Result<TestRun> {
    let (context, goal) = (tx.context, tx.goal().clone());
    let round = goal.rounds.last().expect("the gates require a round");
    let changed = tree::paths(&merging::changes_of(&context.repo, &round.frozen)?);
    let subject = Subject {
        run: &goal.run,
        goal: Some(&goal),
        contents: TestCheckoutRequest { commit, changed: &changed, clean },
    };
    let to_check = |command| CommandToRun {
        is_configured: !goal.spec.verify.contains(&command),
        command,
        goals: Vec::new(),
    };
    let checks: Vec<_> = commands.into_iter().map(to_check).collect();

    let log_prefix = files::round_file(round.number, "verify-");
    let mut logs = goal.files.keys().filter(|name| name.starts_with(&log_prefix)).count();
    run_checks(context, &subject, &checks, |output| {
        logs += 1;
        let name = format!("{log_prefix}{logs}.log");
        tx.package.attach(&[&name], output);
        Ok(name)
    })
}

/// The outcome of a goal's verification, which is an error if a command failed.
pub fn require_passed(package: &Package, run: &TestRun) -> Result<Verified> {
    let goal = &package.goal;
    let with_log =
        |result: &TestResult| Logged { log_path: package.path(&result.log), result: result.clone() };
    let mut outcome = Verified::empty(Some(goal.id.clone()), run.tree);
    outcome.results = run.results.iter().map(with_log).collect();
    if run.passed() {
        return Ok(outcome);
    }
    outcome.passed = false;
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
