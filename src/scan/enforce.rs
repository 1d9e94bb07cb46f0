//! Turns the guard's judgement into an error that says what to do.
//!
//! The hints name commands, so they live here and not in `model`.

use crate::{
    Code, Detail, Error, Result,
    model::{
        guard::{Judgement, Violation},
        text::{counted, some_of},
        tree::ChangeKind,
    },
};

impl Judgement {
    /// Fails unless the work can be frozen. The error lists every path that has the first of these
    /// problems: it is outside the scope, it is too large, or a patch cannot hold it.
    pub fn enforce(&self) -> Result<()> {
        if !self.violations.is_empty() {
            let hint = "Undo these changes, in commits and the index too, or put `Needs scope: PATH, because \
                        REASON` in the report, so that the scheduler can run `work-package scope --add PATH --reason TEXT`.";
            return Err(refusal(Code::OutOfScope, &self.violations, "changed outside the scope", hint));
        }
        let too_large: Vec<_> =
            self.unfreezable.iter().filter(|found| found.change == ChangeKind::TooLarge).cloned().collect();
        if !too_large.is_empty() {
            let hint = "Take it out of the work, or store it with Git LFS. The scheduler can raise `fileLimit` in \
                        .agent/work-package.json.";
            return Err(refusal(Code::TooLarge, &too_large, "grew past the `fileLimit`", hint));
        }
        if !self.unfreezable.is_empty() {
            let hint = "Commit edits inside a submodule there. Remove a nested repository's `.git`, \
                        or add it with `git submodule add`. Rename a file that git will not store.";
            return Err(refusal(Code::Unfreezable, &self.unfreezable, "cannot be held by a patch", hint));
        }
        Ok(())
    }
}

fn refusal(code: Code, violations: &[Violation], problem: &str, hint: &str) -> Error {
    let paths: Vec<_> = violations.iter().map(|violation| &violation.path).collect();
    let message = format!("{} {problem}: {}", counted(paths.len(), "path"), some_of(&paths));
    Error::new(code, message, hint).with_detail(Detail::Violations(violations.to_vec()))
}
