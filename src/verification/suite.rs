//! Which verification commands a goal is held to, and which of them have passed.
//!
//! Throughout, `configured` is the configuration's `verify`: the project's suite.

use crate::{
    formats::secret,
    model::{goal::Goal, ids::ObjectId, round::TestResult},
};

/// The suite, without the commands that a decision has waived for this goal.
pub fn suite_of(goal: &Goal, configured: &[String]) -> Vec<String> {
    if goal.spec.report_only {
        return Vec::new();
    }
    // Emptying the configuration's list does not free a goal that was created under it.
    let suite = if configured.is_empty() { &goal.spec.default_verify } else { configured };
    suite.iter().filter(|command| !goal.spec.waived_verify.contains(command)).cloned().collect()
}

/// What must have passed on the tree that the target moves to: the goal's own commands and the suite.
pub fn commands_for_landing(goal: &Goal, configured: &[String]) -> Vec<String> {
    let own = &goal.spec.verify;
    let rest_of_suite = suite_of(goal, configured).into_iter().filter(|command| !own.contains(command));
    own.iter().cloned().chain(rest_of_suite).collect()
}

/// What `verify` runs: the goal's own commands, or the suite if it has none. A command of the suite
/// that has failed in a landing is run too, so that the fix is tested before it is reviewed.
pub fn commands_for_round(goal: &Goal, configured: &[String]) -> Vec<String> {
    let own = &goal.spec.verify;
    let has_ever_failed =
        |command: &str| goal.results().any(|(_, result)| !result.passed && is_result_of(result, command));
    let mut commands = commands_for_landing(goal, configured);
    commands.retain(|command| own.is_empty() || own.contains(command) || has_ever_failed(command));
    commands
}

/// Whether the latest result of `command` on `tree` is a pass.
pub fn has_passed(goal: &Goal, command: &str, tree: ObjectId) -> bool {
    let latest = goal.results().rfind(|(tested, result)| *tested == tree && is_result_of(result, command));
    latest.is_some_and(|(_, result)| result.passed)
}

/// A result holds its command with any secret redacted.
pub fn is_result_of(result: &TestResult, command: &str) -> bool {
    !result.setup && (result.command == command || result.command == secret::redact(command))
}
