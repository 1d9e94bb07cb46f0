//! Runs the configuration's `setup` commands in a worktree, and its `teardown` commands before that is released.

use super::{
    confinement,
    context::Context,
    project,
    transaction::{self, GoalTransaction},
    who::Who,
};
use crate::{
    Code, Error, Result,
    formats::secret,
    git::Checkout,
    model::{event::Event, goal::Goal},
    os::shell::Shell,
    sandbox::Sandbox,
    scan::Workspace,
    store::LeaseHolder,
    worktree::FailedCommand,
};

/// Runs `setup` in the workspace of the transaction's goal. If a command fails, its output is kept in the package.
pub fn set_up(tx: &GoalTransaction, workspace: &Workspace, sandbox: Option<&Sandbox>) -> Result<()> {
    let context = tx.context;
    let commands = &context.config()?.setup;
    if commands.is_empty() {
        return Ok(());
    }
    let shell = shell_of(context, tx.goal())?;
    let Some(failed) = workspace.set_up(commands, &shell, sandbox, context.progress())? else {
        return Ok(());
    };
    let error = failed.setup_error(sandbox);
    // A goal that `create` could not start is not stored at all, so it has no package to keep a log in.
    if tx.package.is_changed() {
        return Err(error);
    }

    let mut package = tx.package.clone();
    let earlier = tx.goal().files.keys().filter(|name| name.starts_with("setup-")).count();
    let log = format!("setup-{}.log", earlier + 1);
    let hint = format!("Its output is in {}. {}", package.path(&log).display(), error.hint());
    package.attach(&[&log], secret::redact_bytes(&failed.outcome.log));
    let who = Who { actor: tx.author.actor.clone(), ..Who::default() };
    transaction::add_note(
        context,
        &who,
        package,
        Event::SetupFailed { command: secret::redact(&failed.command), log },
    )?;
    Err(error.with_hint(hint))
}

/// Runs `teardown` in a goal's worktree.
pub fn tear_down_goal(context: &Context, goal: &Goal, worktree: &Checkout) -> Result<()> {
    if context.config()?.teardown.is_empty() {
        return Ok(());
    }
    let sandbox = confinement::sandbox_for(context, &goal.run)?;
    tear_down(context, worktree, &shell_of(context, goal)?, sandbox.as_ref())
}

/// Runs `teardown` in the test checkout with this number, which has held the work of any run.
pub fn tear_down_test_checkout(context: &Context, number: usize, checkout: &Checkout) -> Result<()> {
    if context.config()?.teardown.is_empty() {
        return Ok(());
    }
    let shell = project::shell(context, LeaseHolder::TestCheckout(number), None, None)?;
    tear_down(context, checkout, &shell, confinement::sandbox_for_any_run(context)?.as_ref())
}

fn shell_of(context: &Context, goal: &Goal) -> Result<Shell> {
    project::shell(context, LeaseHolder::Goal(&goal.run, &goal.id), Some(&goal.run), Some(&goal.id))
}

/// Runs every command, since each may free something else, and reports the first that failed.
fn tear_down(context: &Context, checkout: &Checkout, shell: &Shell, sandbox: Option<&Sandbox>) -> Result<()> {
    let commands = &context.config()?.teardown;
    project::require_trusted(context, commands)?;
    let mut first_error: Option<Error> = None;
    for command in commands {
        context.progress().phase(&format!("Tearing down: {command}"));
        let outcome = match sandbox {
            Some(sandbox) => sandbox.run(&context.repo, checkout, shell, command, |_| {})?,
            None => shell.run(Vec::new(), &checkout.dir, command)?,
        };
        if !outcome.succeeded() && first_error.is_none() {
            let failed = FailedCommand { command: command.clone(), outcome };
            let hint =
                "Mend the command, and repeat this one. `clean --force` releases a worktree all the same.";
            first_error = Some(failed.error(Code::TeardownFailed, "teardown", hint));
        }
    }
    first_error.map_or(Ok(()), Err)
}
