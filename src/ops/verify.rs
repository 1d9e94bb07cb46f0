//! `verify`: runs a goal's verification commands on its frozen tree.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Operation, Who, held::Held};
use crate::{
    Code, Error, Result,
    git::Checkout,
    model::{
        event::Event,
        forms,
        gates::{Attempt, Step},
        guard::Forgiven,
        ids::{GoalId, ObjectId},
        path::RepoPath,
        round::{TestResult, TestRun},
        scope::Scope,
        secret,
        text::joined,
    },
    workspace::{Keep, Look, Workspace},
};

/// A command may write thousands of files, and its result is on the record for good.
const FILES_NAMED: usize = 5;

/// Run the goal's verification commands, and keep the result
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Verify {
    /// Run them in a pristine checkout of the frozen tree
    #[arg(long)]
    pub clean: bool,
    /// The goal.
    #[command(flatten)]
    #[serde(flatten)]
    pub who: Who,
}

/// How the verification commands went. If one failed, this stands beside the error.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verified {
    /// The goal.
    pub goal_id: GoalId,
    /// Whether all passed.
    pub passed: bool,
    /// The tree that they ran on.
    pub tree: ObjectId,
    /// Each that ran.
    pub results: Vec<Logged>,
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

impl Operation for Verify {
    type Outcome = Verified;

    fn run(self, context: &Context) -> Result<Verified> {
        let mut held = context.hold(&self.who)?;
        let mut attempt = Attempt { commands: context.verification_of(held.goal())?, ..Attempt::default() };
        if !self.clean {
            attempt.edited = held.is_edited()?;
        }
        held.pass(Step::Test, attempt)?;
        let frozen = held.goal().rounds.last().expect("the gates want a round").frozen.clone();
        let run = if self.clean { held.test_pristine(frozen.commit)? } else { held.test_workspace()? };
        held.commit(Event::Tested { run: run.clone() })?;
        held.require_passed(run)
    }
}

impl Held<'_> {
    /// Whether the workspace differs from the latest round. What the guard refuses is an error.
    pub(super) fn is_edited(&self) -> Result<bool> {
        let Some(round) = self.goal().current_round() else { return Ok(false) };
        Ok(!self.context.guard(self.goal(), Keep::Stamps, false)?.equals(&self.package, round)?)
    }

    /// Runs the commands in the goal's workspace, which equals the latest round.
    pub(super) fn test_workspace(&mut self) -> Result<TestRun> {
        let checkout = self.context.workspace(self.goal())?.checkout;
        let frozen = self.goal().rounds.last().expect("the gates want a round").frozen.clone();
        let changed = |held: &Held| match held.is_edited() {
            Ok(false) => Ok(None),
            Err(error) if error.code().exit() < 3 => Err(error),
            // The guard passed before the command, so what it refuses now is the command's doing.
            _ => Ok(Some(held.context.late_edits(held.goal(), &frozen).unwrap_or_default())),
        };
        Ok(TestRun { tree: frozen.tree, clean: false, results: self.run_commands(&checkout, changed)? })
    }

    /// Runs the commands in a checkout of `commit` that has had nothing but its provisions.
    pub(super) fn test_pristine(&mut self, commit: ObjectId) -> Result<TestRun> {
        let (context, goal) = (self.context, self.goal().clone());
        let (tree, site) = (context.repo.tree_of(commit)?, context.site()?);
        self.trusted_commands()?;
        let results = site.borrow(commit, false, site.config.spares, |workspace| {
            let forgiven =
                context.provision(&goal, workspace, tree, |_| false, context.options.launcher.clone())?;
            self.run_commands(&workspace.checkout, |_| changes_in(workspace, tree, &forgiven))
        })?;
        Ok(TestRun { tree, clean: true, results })
    }

    fn trusted_commands(&self) -> Result<Vec<String>> {
        let commands = self.context.verification_of(self.goal())?;
        if self.goal().spec.verify.is_empty() {
            self.context.require_trusted(&commands)?;
        }
        Ok(commands)
    }

    /// `changed` gives the files that differ after a command, if the tree does.
    fn run_commands(
        &mut self,
        checkout: &Checkout,
        changed: impl Fn(&Held) -> Result<Option<Vec<RepoPath>>>,
    ) -> Result<Vec<TestResult>> {
        let (context, commands) = (self.context, self.trusted_commands()?);
        let shell = context.shell(self.goal(), context.options.launcher.clone())?;
        let round = self.goal().rounds.len();
        let stem = forms::round_file(round, "verify-");
        let earlier = self.goal().files.keys().filter(|name| name.starts_with(&stem)).count();
        context.progress().phase("Waiting for another verification");
        let _turn = context.store().local().lock_verification(context.config()?.parallel_verifications)?;
        let mut results: Vec<TestResult> = Vec::new();
        for command in commands {
            context.progress().phase(&format!("Verifying: {command}"));
            let ran = shell.run(checkout, &command)?;
            let (changes, log) = (changed(self)?, format!("{stem}{}.log", earlier + results.len() + 1));
            let changed_tree = changes.is_some();
            self.package.attach(&[&log], ran.log);
            results.push(TestResult {
                command: secret::redact(&command),
                passed: !changed_tree && ran.status.is_some_and(|status| status.success()),
                exit_code: ran.status.and_then(|status| status.code()),
                timed_out: ran.status.is_none(),
                changed_tree,
                changed_paths: changes.into_iter().flatten().take(FILES_NAMED).collect(),
                duration_ms: ran.elapsed.as_millis() as u64,
                log,
            });
            // What ran after that would not be a test of the frozen tree.
            if changed_tree {
                break;
            }
        }
        Ok(results)
    }

    /// The outcome of a run, or the refusal if it failed.
    pub(super) fn require_passed(&self, run: TestRun) -> Result<Verified> {
        let (passed, TestRun { tree, results, .. }) = (run.passed(), run);
        let results: Vec<_> = results
            .into_iter()
            .map(|result| Logged { log_path: self.package.path(&result.log), result })
            .collect();
        let failed: Vec<_> = results.iter().filter(|logged| !logged.result.passed).cloned().collect();
        let outcome = Verified { goal_id: self.goal().id.clone(), passed, tree, results };
        if passed {
            return Ok(outcome);
        }
        let logs = joined(failed.iter().map(|logged| logged.log_path.display()), " and ");
        let hint = format!(
            "Read {logs}. Then fix the work and freeze a new round, or run `{}` to try again. A wrong command is replaced by `decide --verify CMD`.",
            self.goal().command("verify")
        );
        Err(Error::new(
            Code::VerificationFailed,
            joined(failed.iter().map(|logged| &logged.result), "; "),
            hint,
        )
        .beside(outcome))
    }
}

/// The files in which a pristine checkout differs from `tree`, if it does.
fn changes_in(workspace: &Workspace, tree: ObjectId, forgiven: &Forgiven) -> Result<Option<Vec<RepoPath>>> {
    let scan =
        workspace.scan(Look { base: tree, scope: &Scope::default(), keep: Keep::Nothing, rehash: false })?;
    let paths: Vec<_> = scan.seen.edits(forgiven).map(|change| change.path.clone()).collect();
    Ok(Some(paths).filter(|paths| !paths.is_empty()))
}
