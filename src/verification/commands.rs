//! Which verification commands a goal is held to, and which of them have passed.

use crate::{
    formats::secret,
    model::{goal::Goal, ids::ObjectId, round::TestResult},
};

impl Goal {
    /// The project's suite, less what a decision has waived for this goal. `configured` is the
    /// configuration's `verify`. Emptying that does not free a goal that was created under it.
    pub fn suite(&self, configured: &[String]) -> Vec<String> {
        if self.spec.report_only {
            return Vec::new();
        }
        let suite = if configured.is_empty() { &self.spec.default_verify } else { configured };
        suite.iter().filter(|command| !self.spec.waived_verify.contains(command)).cloned().collect()
    }

    /// What `verify` runs: the goal's own commands, or the suite if it has none. Once a landing has
    /// seen part of the suite fail, that part is run too, so that the fix is tested before it is reviewed.
    pub fn verification(&self, configured: &[String]) -> Vec<String> {
        let has_failed =
            |command: &String| self.results().any(|(_, result)| result.is_of(command) && !result.passed);
        let mut commands = self.landing_verification(configured);
        commands.retain(|command| {
            self.spec.verify.is_empty() || self.spec.verify.contains(command) || has_failed(command)
        });
        commands
    }

    /// What must have passed on the tree that the target moves to: the goal's own commands and the suite.
    pub fn landing_verification(&self, configured: &[String]) -> Vec<String> {
        let suite = self.suite(configured).into_iter().filter(|command| !self.spec.verify.contains(command));
        self.spec.verify.iter().cloned().chain(suite).collect()
    }

    /// Every result so far, with the tree that it is for, oldest first.
    pub fn results(&self) -> impl DoubleEndedIterator<Item = (ObjectId, &TestResult)> {
        let runs = self.rounds.iter().flat_map(|round| &round.tests).chain(&self.landing_tests);
        runs.flat_map(|run| run.results.iter().map(|result| (run.tree, result)))
    }

    /// Whether the latest result of `command` on `tree` is a pass.
    pub fn has_passed(&self, command: &str, tree: ObjectId) -> bool {
        let latest = self.results().rfind(|(tested, result)| *tested == tree && result.is_of(command));
        latest.is_some_and(|(_, result)| result.passed)
    }
}

impl TestResult {
    /// Whether this is a result of the verification command `command`. The record has it with secrets redacted.
    pub fn is_of(&self, command: &str) -> bool {
        !self.setup && (self.command == command || self.command == secret::redact(command))
    }
}
