//! Runs verification commands on one commit, for a goal or for a whole run.

use std::path::Path;

use super::{Context, held::GoalTransaction};
use crate::{
    Result,
    formats::secret,
    model::{
        files,
        goal::Goal,
        ids::{GoalId, ObjectId, RunId},
        path::RepoPath,
        round::{TestResult, TestRun},
        tree,
    },
    scan::Keep,
    verification::{Contents, TestCheckout},
    worktree::Ran,
};

/// A command may write thousands of files, and its result is on the record for good.
const FILES_NAMED: usize = 5;
const IGNORED_NAMED: usize = 10;

/// One command to run.
#[derive(Clone)]
pub(crate) struct Check {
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
    pub contents: Contents<'a>,
}

/// Runs `checks` in a test checkout. `keep_log` stores a command's output, and gives its name.
pub(crate) fn run_checks(
    context: &Context,
    subject: &Subject,
    checks: &[Check],
    mut keep_log: impl FnMut(Vec<u8>) -> Result<String>,
) -> Result<TestRun> {
    let site = context.site()?;
    let from_configuration = checks.iter().filter(|check| check.is_configured).map(|check| &check.command);
    context.require_trusted(site.config.setup.iter().chain(from_configuration))?;
    let workspace = subject.goal.map(|goal| context.locate(goal)).transpose()?.flatten();
    let worktree = workspace.and_then(|(dir, there)| there.map(|_| dir));
    let sandbox = context.sandbox_for(subject.run)?;
    // The files may have changed since the goal started, and the commands may print them.
    let included = context.note_included(subject.run)?;
    let mut checkout = TestCheckout::open(
        &site,
        context.scheduler()?,
        included,
        worktree,
        sandbox.as_ref(),
        &subject.contents,
    )?;

    let mut result_of = |command: &str, ran: Ran, changes: Vec<RepoPath>| -> Result<TestResult> {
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
    if let Some((command, ran)) = checkout.set_up(&context.shell(subject.run, own_id)?)? {
        results.push(TestResult { setup: true, ..result_of(command, ran, Vec::new())? });
    } else {
        for check in checks {
            context.progress().phase(&format!("Verifying: {}", check.command));
            let ran =
                checkout.run(&context.shell(subject.run, own_id.or(check.goals.first()))?, &check.command)?;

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
    let observed = context.observe(goal, Keep::Nothing, false)?;
    let mut paths = observed.workspace.ignored_and_not_in(&observed.scan, tested)?;
    paths.sort_by_key(|(path, _)| !goal.spec.paths.contains(path));
    let name =
        |(path, is_directory): (RepoPath, bool)| format!("{path}{}", if is_directory { "/" } else { "" });
    Ok(paths.into_iter().take(IGNORED_NAMED).map(name).collect())
}

impl GoalTransaction<'_> {
    /// Runs `commands` on `commit`, which holds the goal's latest round. The logs join the package with the next event.
    pub(crate) fn test(&mut self, commit: ObjectId, commands: Vec<String>, clean: bool) -> Result<TestRun> {
        let (context, goal) = (self.context, self.goal().clone());
        let round = goal.rounds.last().expect("the gates want a round");
        let base_tree = context.repo.tree_of(round.frozen.base_commit)?;
        let changed = tree::paths(&context.repo.diff(base_tree, round.frozen.tree)?);
        let subject = Subject {
            run: &goal.run,
            goal: Some(&goal),
            contents: Contents { commit, changed: &changed, clean },
        };
        let check = |command| Check {
            is_configured: !goal.spec.verify.contains(&command),
            command,
            goals: Vec::new(),
        };
        let checks: Vec<_> = commands.into_iter().map(check).collect();

        let stem = files::round_file(round.number, "verify-");
        let mut logs = goal.files.keys().filter(|name| name.starts_with(&stem)).count();
        run_checks(context, &subject, &checks, |output| {
            logs += 1;
            let name = format!("{stem}{logs}.log");
            self.package.attach(&[&name], output);
            Ok(name)
        })
    }
}
